#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

# Sets VERBS_CPPFLAGS, VERBS_LIBS, verbs_prefix ("no" if there is none), and
# HAVE_VERBS as a macro and a conditional.
AC_DEFUN([EFA_CHECK_VERBS], [
AC_ARG_WITH([verbs],
    [AS_HELP_STRING([--with-verbs=DIR],
                    [prefix of rdma-core (default: that of UCX if it has one,
                     else the system's); without it only UDP is built])],
    [], [with_verbs=check])

# A process holds one libibverbs, so build against the one that UCX brings
AS_CASE([$with_verbs],
    [no], [verbs_prefix=],
    [yes|check],
    [AS_IF([test -f "$ucx_prefix/include/infiniband/verbs.h"],
           [verbs_prefix=$ucx_prefix], [verbs_prefix=/usr])],
    [verbs_prefix=`cd "$with_verbs" 2>/dev/null && pwd`
     AS_IF([test ! -f "$verbs_prefix/include/infiniband/verbs.h"],
           [AC_MSG_ERROR([--with-verbs: $with_verbs has no include/infiniband/verbs.h])])])

have_verbs=no
AS_IF([test -n "$verbs_prefix"], [EFA_TRY_VERBS])

AS_IF([test "x$have_verbs" = xyes],
    [AC_DEFINE([HAVE_VERBS], [1], [Define if libibverbs and libefa are usable])
     verbs_summary="rdma-core in $verbs_prefix"],
    [AS_CASE([$with_verbs],
         [no], [verbs_summary="disabled; building the UDP link alone"],
         [check], [verbs_summary="missing or too old in $verbs_prefix (package libibverbs-dev); building the UDP link alone"],
         [AC_MSG_ERROR([no usable libibverbs and libefa in $verbs_prefix; install a recent rdma-core with its headers (package libibverbs-dev) or pass --without-verbs])])
     verbs_prefix=no
     VERBS_CPPFLAGS=
     VERBS_LIBS=])

AC_SUBST([VERBS_CPPFLAGS])
AC_SUBST([VERBS_LIBS])
AC_SUBST([verbs_prefix])
AM_CONDITIONAL([HAVE_VERBS], [test "x$have_verbs" = xyes])
])


# Sets have_verbs if the rdma-core in verbs_prefix works.
AC_DEFUN([EFA_TRY_VERBS], [
VERBS_CPPFLAGS=
VERBS_LIBS="-lefa -libverbs"
AS_IF([test "x$verbs_prefix" != x/usr],
    [EFA_FIND_LIBDIR([$verbs_prefix], [libibverbs.so], [verbs_libdir])
     VERBS_CPPFLAGS="-isystem $verbs_prefix/include"
     AS_IF([test -n "$verbs_libdir"],
           [VERBS_LIBS="-L$verbs_libdir -Wl,-rpath,$verbs_libdir $VERBS_LIBS"])])

saved_CPPFLAGS=$CPPFLAGS
saved_LIBS=$LIBS
CPPFLAGS="$VERBS_CPPFLAGS $CPPFLAGS"
LIBS="$VERBS_LIBS $LIBS"

AC_MSG_CHECKING([for libibverbs and libefa in $verbs_prefix])
AC_LINK_IFELSE(
    [AC_LANG_PROGRAM([[#include <infiniband/efadv.h>]],
                     [[return efadv_query_device(ibv_open_device(0), 0,
                           EFADV_DEVICE_ATTR_CAPS_RNR_RETRY);]])],
    [have_verbs=yes])
AC_MSG_RESULT([$have_verbs])

AS_IF([test "x$have_verbs" = xyes],
    [AC_CHECK_DECLS([EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE, ibv_is_fork_initialized,
                     ibv_reg_dmabuf_mr, ibv_query_port_speed],
                    [], [], [[#include <infiniband/efadv.h>]])
     AC_CHECK_MEMBERS([struct efadv_qp_init_attr.sl],
                      [], [], [[#include <infiniband/efadv.h>]])])

CPPFLAGS=$saved_CPPFLAGS
LIBS=$saved_LIBS
])
