MOOR_WANT([shared])
MOOR_WANT([pmix])
MOOR_WANT_MODULE([OMPI], [ompi-c >= 4.1 ompi-c < 5.1], [libopenmpi-dev])
AC_SUBST([MOOR_OMPI_MAJOR], [0])
AS_IF([test -z "$moor_why_not"], [
  AC_SUBST([OPAL_LIBS], ["`$PKG_CONFIG --libs-only-L ompi-c` -lopen-pal"])
  moor_saved_flags=$CPPFLAGS CPPFLAGS="$CPPFLAGS $OMPI_CFLAGS"
  AC_COMPUTE_INT([MOOR_OMPI_MAJOR], [OPAL_MAJOR_VERSION], [[#include <opal_config.h>]],
    [MOOR_OMPI_MAJOR=0 moor_why_not="needs an Open MPI that was configured --with-devel-headers"])
  CPPFLAGS=$moor_saved_flags])
