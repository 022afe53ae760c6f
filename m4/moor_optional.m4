# Parts that moor can do without. While one is checked, $moor_why_not is empty or holds the first
# reason against it, and $moor_libs gathers the libraries that it links.

# MOOR_WANT_THAT(TEST, REASON)
AC_DEFUN([MOOR_WANT_THAT], [
  AS_IF([test -z "$moor_why_not" && ! { $1; }], [moor_why_not="$2"])])

# MOOR_WANT_MODULE(PREFIX, PKG-CONFIG-MODULE, DEBIAN-PACKAGE)
# Like MOOR_REQUIRE_MODULE, but only the part is lost without it.
AC_DEFUN([MOOR_WANT_MODULE], [
  AS_IF([test -z "$moor_why_not"], [
    MOOR_CHECK_MODULE([$1], [$2], [moor_why_not="needs $2 (Debian package $3)"])
    moor_libs="$moor_libs $$1_LIBS"])])

# MOOR_WANT(PART)
# The part needs an earlier one, such as verbs or pmix.
AC_DEFUN([MOOR_WANT], [
  MOOR_WANT_THAT([test -z "$moor_why_not_$1"], [$moor_why_not_$1])
  moor_libs="$moor_libs $moor_libs_$1" moor_wanted="$moor_wanted $1"])

# MOOR_REFUSE_OPTION(MESSAGE)
# An embedded copy is handed its host's options too, which may have the same names.
AC_DEFUN([MOOR_REFUSE_OPTION], [AS_IF([test "$enable_embedded" != yes], [AC_MSG_ERROR([$1])])])

# MOOR_WITH(PACKAGE, TITLE, CHECKS)
# Uses the package if the checks allow. --with-PACKAGE insists, and --without-PACKAGE declines.
AC_DEFUN([MOOR_WITH], [
  AC_ARG_WITH([$1], [AS_HELP_STRING([--without-$1], [build without $2 (default: use it if found)])])
  AS_CASE([$with_$1], [''|yes], [], [no], [moor_why_not=--without-$1],
    [MOOR_REFUSE_OPTION([--with-$1 takes no value; add the folder of its .pc file to PKG_CONFIG_PATH])])
  $3
  AS_IF([test "$with_$1" = yes && test -n "$moor_why_not"],
    [AC_MSG_ERROR([--with-$1 cannot be met: $moor_why_not])])
  MOOR_CONCLUDE([$1], [$2])])

# MOOR_CONCLUDE(PART, TITLE)
# Ends a part's checks. Defines the Automake conditional WITH_PART, and MOOR_HAS_PART as 1 or 0.
AC_DEFUN([MOOR_CONCLUDE], [
  moor_why_not_$1=$moor_why_not moor_libs_$1=$moor_libs
  AM_CONDITIONAL(m4_toupper([WITH_$1]), [test -z "$moor_why_not"])
  AC_SUBST(m4_toupper([MOOR_HAS_$1]), [`test -z "$moor_why_not" && echo 1 || echo 0`])
  MOOR_SUMMARISE([$2], [yes])])

# MOOR_SUMMARISE(TITLE, OUTCOME)
# Adds a line to $moor_summary, with the outcome or the reason against it, and starts the next part.
AC_DEFUN([MOOR_SUMMARISE], [
  AS_IF([test -z "$moor_why_not"], [moor_outcome="$2"], [moor_outcome="no: $moor_why_not"])
  moor_summary="$moor_summary
`printf '  %-22s %s' "$1" "$moor_outcome"`"
  moor_why_not= moor_libs= moor_wanted=])
