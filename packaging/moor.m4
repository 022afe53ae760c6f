# serial 1

# MOOR_INIT([FOLDER], [MINIMUM-VERSION])
# Finds moor for a package that uses Automake and Libtool. FOLDER may hold a copy of moor's sources.
# The user chooses with --with-moor:
#
#   internal  that copy, linked in statically with its components; the default if it is there
#   external  an installed moor that pkg-config finds; the default otherwise
#   PREFIX    the one installed there
#
# Sets MOOR_CFLAGS, MOOR_LIBS, and MOOR_SUBDIRS, which belongs first in SUBDIRS.
AC_DEFUN([MOOR_INIT], [
  AC_REQUIRE([PKG_PROG_PKG_CONFIG])
  AC_ARG_WITH([moor], [AS_HELP_STRING([--with-moor=internal|external|PREFIX],
    [use the copy of moor in this package, or an installed one])])
  moor_has_copy=no
  m4_ifval([$1], [test -f "$srcdir/$1/configure" && moor_has_copy=yes])

  AS_CASE([$with_moor:$moor_has_copy],
    [:yes | yes:yes | internal:yes], [
      MOOR_SUBDIRS='$1'
      MOOR_CFLAGS='-I$(top_builddir)/$1/include'
      MOOR_LIBS='$(top_builddir)/$1/libmoor.la -lstdc++'
      m4_ifval([$1], [AC_CONFIG_SUBDIRS([$1])])],
    [internal:no], [AC_MSG_ERROR([--with-moor=internal, but this package has no copy of moor])],
    [:no | yes:no | external:*], [_MOOR_INSTALLED([$2])],
    [/*], [
      moor_folders=`find -H "$with_moor"/lib* -maxdepth 3 -name moor.pc 2>/dev/null | sed 's|/moor.pc$||; 1q'`
      AS_IF([test -z "$moor_folders"], [AC_MSG_ERROR([no moor is installed in $with_moor])])
      moor_saved_path=$PKG_CONFIG_PATH
      export PKG_CONFIG_PATH="$moor_folders"
      _MOOR_INSTALLED([$2])
      PKG_CONFIG_PATH=$moor_saved_path],
    [AC_MSG_ERROR([--with-moor takes internal, external or an absolute path, not $with_moor])])

  AC_SUBST([MOOR_SUBDIRS])
  # Here the option reaches the copy's configure, but not this package's config.status.
  AC_CONFIG_COMMANDS_POST([
    test -z "$MOOR_SUBDIRS" || ac_configure_args="$ac_configure_args --enable-embedded"])])

AC_DEFUN([_MOOR_INSTALLED], [
  PKG_CHECK_MODULES([MOOR], [moor]m4_ifval([$1], [[ >= $1]]), [],
    [AC_MSG_ERROR([$MOOR_PKG_ERRORS
Install moor, or say where it is with --with-moor=PREFIX.])])])
