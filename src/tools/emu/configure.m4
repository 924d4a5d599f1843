#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

# Sets EMU_CFLAGS and the conditional HAVE_EMU. The emulator takes headers from
# rdma-core and from Linux, and links with neither those nor UCX.
AC_MSG_CHECKING([whether the EFA emulator can be built])
have_emu="no, it needs rdma-core's headers"
AS_IF([test "x$have_verbs" = xyes],
    [AC_COMPILE_IFELSE(
         [AC_LANG_PROGRAM([[#include <rdma/efa-abi.h>
                            _Static_assert(sizeof(long) == 8, "");]],
                          [[return EFA_CREATE_CQ_WITH_SGID;]])],
         [have_emu=yes],
         [have_emu="no, it needs a 64-bit system and the headers of Linux 6.1"])])
AC_MSG_RESULT([$have_emu])

# No sanitizers: it is preloaded into programs that were built without them
EMU_CFLAGS="-Wall -Wextra"
AS_IF([test "x$enable_werror" = xyes], [EMU_CFLAGS="$EMU_CFLAGS -Werror"])

AC_SUBST([EMU_CFLAGS])
AM_CONDITIONAL([HAVE_EMU], [test "x$have_emu" = xyes])
AC_CONFIG_FILES([test/emu/Makefile])
