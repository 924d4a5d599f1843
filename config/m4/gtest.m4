#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

# Sets GTEST_LIBS and the conditional HAVE_GTEST.
AC_DEFUN([EFA_CHECK_GTEST], [
AC_MSG_CHECKING([for googletest])
AC_LANG_PUSH([C++])
saved_LIBS=$LIBS
LIBS="-lgtest -pthread $LIBS"
AC_LINK_IFELSE(
    [AC_LANG_PROGRAM([[#include <gtest/gtest.h>]],
                     [[return RUN_ALL_TESTS();]])],
    [have_gtest=yes; GTEST_LIBS="-lgtest -pthread"],
    [have_gtest=no])
LIBS=$saved_LIBS
AC_LANG_POP([C++])
AC_MSG_RESULT([$have_gtest])

AC_SUBST([GTEST_LIBS])
AM_CONDITIONAL([HAVE_GTEST], [test "x$have_gtest" = xyes])
])
