# Only the tests need these, so moor builds and installs without them.
PKG_CHECK_MODULES([GTEST], [gmock_main], [],
  [AC_MSG_WARN([make check needs GoogleTest (Debian packages libgtest-dev and libgmock-dev)])])
PKG_CHECK_MODULES([URING], [liburing], [],
  [AC_MSG_WARN([make check needs liburing (Debian package liburing-dev)])])
PKG_CHECK_MODULES([UCS], [ucx-ucs], [],
  [AC_MSG_WARN([make check needs UCX (Debian package libucx-dev)])])
