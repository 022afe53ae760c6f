# A tiny message-passing library on moor. docs/embedding.md says how to build it.
AC_INIT([stack], [1.0])
AC_CONFIG_AUX_DIR([config])
AC_CONFIG_MACRO_DIRS([config])
AM_INIT_AUTOMAKE([foreign tar-ustar -Wall])
AM_PROG_AR
LT_INIT([disable-static])

MOOR_INIT([moor], [0.1])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
