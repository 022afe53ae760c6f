AC_INIT([moor], [0.1.0])
AC_CONFIG_AUX_DIR([config])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_CHECK_TOOLS([CXX], [g++ c++ clang++])
AS_IF([test -z "$CXX"], [MOOR_MISSING([a C++20 compiler], [g++]) MOOR_REPORT_MISSING])
AC_PROG_CXX
AC_LANG([C++])
CXX="$CXX -std=c++20"
AC_MSG_CHECKING([whether $CXX compiles C++20])
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <span>]], [[constinit static std::span<int> s;]])],
  [AC_MSG_RESULT([yes])],
  [AC_MSG_RESULT([no]); MOOR_MISSING([a C++20 compiler], [g++]) MOOR_REPORT_MISSING])

AC_ARG_ENABLE([embedded],
  [AS_HELP_STRING([--enable-embedded],
    [build only a library for an enclosing package to absorb, and install nothing])])
AM_CONDITIONAL([EMBEDDED], [test "$enable_embedded" = yes])
AM_COND_IF([EMBEDDED], [pkgincludedir=], [pkgincludedir='${includedir}/moor'])
AC_SUBST([pkgincludedir])
moor_enable_dlopen=$enable_dlopen # Libtool has its own use for that variable.
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG
AS_IF([test -z "$PKG_CONFIG"], [MOOR_MISSING([pkg-config], [pkgconf]) MOOR_REPORT_MISSING])
PKG_INSTALLDIR

AC_ARG_ENABLE([werror],
  [AS_HELP_STRING([--enable-werror], [fail on warnings in moor's own source (for developers)])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

MOOR_REQUIRE_HEADER([boost/version.hpp], [libboost-dev])
MOOR_REQUIRE_MODULE([FMT], [fmt], [libfmt-dev])
MOOR_REQUIRE_MODULE([HWLOC], [hwloc >= 2.5], [libhwloc-dev])
AC_SUBST([MOOR_PRIVATE_LIBS], ["$FMT_LIBS $HWLOC_LIBS -pthread -lstdc++ -lm"])

MOOR_WANT_THAT([test "$enable_embedded" != yes], [--enable-embedded])
MOOR_WANT_THAT([test "$enable_shared" = yes], [--disable-shared])
MOOR_CONCLUDE([shared], [Shared library])

# A plug-in needs libmoor.so, which beside a static copy would be a second moor in the process.
AC_ARG_ENABLE([dlopen],
  [AS_HELP_STRING([--disable-dlopen], [load no plug-ins; all components are built in])])
MOOR_WANT([shared])
MOOR_WANT_THAT([test "$enable_static" = no], [--enable-static])
MOOR_WANT_THAT([test "$moor_enable_dlopen" != no], [--disable-dlopen])
MOOR_CONCLUDE([dlopen], [Loading of plug-ins])

AC_ARG_ENABLE([tools], [AS_HELP_STRING([--disable-tools], [leave out the moor command])])
MOOR_WANT_THAT([test "$enable_embedded" != yes], [--enable-embedded])
MOOR_WANT_THAT([test "$enable_tools" != no], [--disable-tools])
MOOR_CONCLUDE([tools], [The moor command])
AM_COND_IF([WITH_TOOLS], [
  MOOR_REQUIRE_MODULE([CLI11], [CLI11], [libcli11-dev])
  MOOR_REQUIRE_MODULE([JSON], [nlohmann_json], [nlohmann-json3-dev])
  MOOR_REQUIRE_MODULE([SMARTCOLS], [smartcols], [libsmartcols-dev])])

MOOR_WITH([verbs], [RDMA verbs], [
  MOOR_WANT_MODULE([VERBS], [libibverbs], [libibverbs-dev])
  MOOR_WANT_MODULE([UMAD], [libibumad], [libibumad-dev])
  MOOR_WANT_MODULE([RDMACM], [librdmacm], [librdmacm-dev])])
MOOR_WITH([pmix], [PMIx], [MOOR_WANT_MODULE([PMIX], [pmix], [libpmix-dev])])
MOOR_WITH([ompi], [Open MPI], [m4_include([contrib/ompi/configure.m4])])

MOOR_COMPONENTS
AM_CONDITIONAL([VERBS_BUILT_IN], [echo "$moor_built_in_wants" | grep -qw verbs])
AM_COND_IF([VERBS_BUILT_IN], [],
  [AM_COND_IF([WITH_VERBS], [AC_SUBST([MOOR_VERBS_LIBRARY], [-lmoor-verbs])])])

# What moor.pc and the CMake package tell a program to link beside -lmoor.
AS_IF([test "$enable_shared" = yes],
  [MOOR_LIBRARY=libmoor.so], [MOOR_LIBRARY=libmoor.a MOOR_PUBLIC_LIBS=$MOOR_PRIVATE_LIBS])
AS_IF([test "$prefix" != /usr], [MOOR_RPATH='-Wl,-rpath,${libdir}'])
AC_SUBST([MOOR_LIBRARY])
AC_SUBST([MOOR_PUBLIC_LIBS])
AC_SUBST([MOOR_RPATH])

m4_foreach_w([part], [dlopen tools verbs ompi], [MOOR_WANT(part)])
MOOR_CONCLUDE([tests], [Tests])
AM_COND_IF([WITH_TESTS], [m4_include([test/configure.m4])])
MOOR_REPORT_MISSING

AC_CONFIG_FILES([Makefile base/build_options.hpp packaging/moor.pc])
AC_OUTPUT
AC_MSG_NOTICE([moor $PACKAGE_VERSION will be built with:$moor_summary])
