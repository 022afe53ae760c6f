MOOR_WANT([shared])
MOOR_WANT([pmix])
MOOR_WANT_MODULE([OMPI], [ompi-c >= 4.1 ompi-c < 5.1], [libopenmpi-dev])
MOOR_WANT_THAT([
  MOOR_CAN_INCLUDE([opal/mca/btl/btl.h], [$OMPI_CFLAGS])],
  [needs an Open MPI that was configured --with-devel-headers])
