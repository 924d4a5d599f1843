#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

# Sets GTEST_LIBS and the conditional HAVE_GTEST.
AC_DEFUN([EFA_CHECK_GTEST], [
AC_ARG_WITH([gtest],
    [AS_HELP_STRING([--without-gtest],
                    [leave the googletest suites out of "make check"])],
    [], [with_gtest=check])

have_gtest=no
AS_IF([test "x$with_gtest" != xno], [EFA_TRY_GTEST])
AS_IF([test "x$with_gtest$have_gtest" = xyesno],
      [AC_MSG_ERROR([no usable googletest; install it (package libgtest-dev) or pass --without-gtest])])

AC_SUBST([GTEST_LIBS])
AM_CONDITIONAL([HAVE_GTEST], [test "x$have_gtest" = xyes])
])


# Sets have_gtest and GTEST_LIBS if googletest works.
AC_DEFUN([EFA_TRY_GTEST], [
AC_MSG_CHECKING([for googletest])
AC_LANG_PUSH([C++])
saved_LIBS=$LIBS
LIBS="-lgtest -pthread $LIBS"
AC_LINK_IFELSE(
    [AC_LANG_PROGRAM([[#include <gtest/gtest.h>]],
                     [[return RUN_ALL_TESTS();]])],
    [have_gtest=yes; GTEST_LIBS="-lgtest -pthread"])
LIBS=$saved_LIBS
AC_LANG_POP([C++])
AC_MSG_RESULT([$have_gtest])
])
