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
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG
AS_IF([test -z "$PKG_CONFIG"], [MOOR_MISSING([pkg-config], [pkgconf]) MOOR_REPORT_MISSING])
PKG_INSTALLDIR

AC_ARG_ENABLE([werror],
  [AS_HELP_STRING([--enable-werror], [fail on warnings in moor's own source (for developers)])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

MOOR_REQUIRE_HEADER([boost/dll/config.hpp], [libboost-dev])
MOOR_REQUIRE_MODULE([FMT], [fmt], [libfmt-dev])
MOOR_REQUIRE_MODULE([HWLOC], [hwloc], [libhwloc-dev])
MOOR_REQUIRE_MODULE([VERBS], [libibverbs], [libibverbs-dev])
MOOR_REQUIRE_MODULE([UMAD], [libibumad], [libibumad-dev])
MOOR_REQUIRE_MODULE([RDMACM], [librdmacm], [librdmacm-dev])
MOOR_REQUIRE_MODULE([CLI11], [CLI11], [libcli11-dev])
MOOR_REQUIRE_MODULE([JSON], [nlohmann_json], [nlohmann-json3-dev])
MOOR_REQUIRE_MODULE([OMPI], [ompi-c >= 4.1 ompi-c < 4.2], [libopenmpi-dev])
MOOR_REQUIRE_MODULE([SMARTCOLS], [smartcols], [libsmartcols-dev])
m4_include([components/all.m4])
m4_include([test/configure.m4])
MOOR_REPORT_MISSING

AC_CONFIG_FILES([Makefile moor.pc])
AC_OUTPUT
