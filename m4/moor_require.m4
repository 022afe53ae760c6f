# MOOR_MISSING(WHAT, DEBIAN-PACKAGE)
# Notes a missing dependency, so that one run of configure names them all.
AC_DEFUN([MOOR_MISSING], [
  moor_missing="$moor_missing
  $1 (Debian package $2)"
  moor_missing_packages="$moor_missing_packages $2"])

# MOOR_CHECK_MODULE(PREFIX, PKG-CONFIG-MODULE, IF-MISSING)
# Sets PREFIX_CFLAGS and PREFIX_LIBS. The module's headers count as the system's, which keeps
# their warnings out of ours.
AC_DEFUN([MOOR_CHECK_MODULE], [
  PKG_CHECK_MODULES([$1], [$2], [$1_CFLAGS=`echo " $$1_CFLAGS" | sed 's/ -I/ -isystem /g'`], [$3])])

# MOOR_REQUIRE_MODULE(PREFIX, PKG-CONFIG-MODULE, DEBIAN-PACKAGE)
AC_DEFUN([MOOR_REQUIRE_MODULE], [MOOR_CHECK_MODULE([$1], [$2], [MOOR_MISSING([$2], [$3])])])

# MOOR_REQUIRE_HEADER(HEADER, DEBIAN-PACKAGE)
AC_DEFUN([MOOR_REQUIRE_HEADER], [
  AC_MSG_CHECKING([for $1])
  AC_PREPROC_IFELSE([AC_LANG_SOURCE([[#include <$1>]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no]); MOOR_MISSING([$1], [$2])])])

# MOOR_REPORT_MISSING
AC_DEFUN([MOOR_REPORT_MISSING], [
  AS_IF([test -n "$moor_missing"], [AC_MSG_ERROR([moor needs:$moor_missing
On Debian: apt-get install$moor_missing_packages])])])
