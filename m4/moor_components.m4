# MOOR_COMPONENTS
# Makes each component a plug-in, builds it into libmoor, or leaves it out.
AC_DEFUN([MOOR_COMPONENTS], [
  AC_ARG_ENABLE([mca-static],
    [AS_HELP_STRING([--enable-mca-static@<:@=LIST@:>@],
      [build all components into libmoor, or those in a list such as mpool,transport-shm])])
  AC_ARG_ENABLE([mca-no-build],
    [AS_HELP_STRING([--enable-mca-no-build=LIST], [leave out the components in such a list])])
  moor_static=`echo "$enable_mca_static" | tr 'A-Z,' 'a-z '`
  moor_left_out=`echo "$enable_mca_no_build" | tr 'A-Z,' 'a-z '`
  AS_IF([test "$moor_left_out" = yes], [AC_MSG_ERROR([--enable-mca-no-build needs a list])])

  moor_known= moor_built_in_wants=
  m4_include([components/all.m4])
  for moor_name in $moor_static $moor_left_out; do
    AS_CASE([" yes no$moor_known "], [*" $moor_name "* | *" $moor_name-"*], [],
      [MOOR_REFUSE_OPTION([there is no framework or component $moor_name; these exist:$moor_known])])
  done
  AC_SUBST([MOOR_BUILT_INS])])

# MOOR_CHOOSE_COMPONENT(FRAMEWORK, NAME, CHECKS)
# autogen.sh writes a call for each component. Its configure.m4 has the checks: MOOR_WANT and the like.
AC_DEFUN([MOOR_CHOOSE_COMPONENT], [
  moor_known="$moor_known $1-$2"
  MOOR_WANT_THAT([! MOOR_LISTS([$moor_left_out], [$1], [$2])], [--enable-mca-no-build])
  $3
  AS_IF([test -n "$moor_why_not"], [
    AS_CASE([" $moor_static "], [*" $1-$2 "*],
      [AC_MSG_ERROR([--enable-mca-static=$1-$2 cannot be met: $moor_why_not])])
    moor_form=none],
  [test -n "$moor_why_not_dlopen" || MOOR_LISTS([$moor_static], [$1], [$2])], [
    moor_form='built in'
    MOOR_BUILT_INS="$MOOR_BUILT_INS each($1, $2)"
    moor_built_in_wants="$moor_built_in_wants$moor_wanted"
    MOOR_PRIVATE_LIBS="$MOOR_PRIVATE_LIBS $moor_libs"],
  [moor_form=plug-in])
  AM_CONDITIONAL([PLUG_IN_$1_$2], [test "$moor_form" = plug-in])
  AM_CONDITIONAL([BUILT_IN_$1_$2], [test "$moor_form" = 'built in'])
  MOOR_SUMMARISE([$1-$2], [$moor_form])])

# MOOR_LISTS(LIST, FRAMEWORK, NAME)
# A command that succeeds if the list takes in the component.
AC_DEFUN([MOOR_LISTS], [echo " $1 " | grep -qF -e ' yes ' -e ' $2 ' -e ' $2-$3 '])
