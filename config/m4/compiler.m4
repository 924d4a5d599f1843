#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

# Sets BASE_CPPFLAGS, BASE_CFLAGS, BASE_CXXFLAGS and HEAP_LDFLAGS. Libtool links
# with the compiler's flags, so the sanitizers need no linker flags of their own.
AC_DEFUN([EFA_COMPILER_FLAGS], [
AC_ARG_ENABLE([werror],
    [AS_HELP_STRING([--enable-werror], [make compiler warnings errors])],
    [], [enable_werror=no])
AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers=LIST],
                    [build with "address,undefined" or "thread"])],
    [], [enable_sanitizers=no])

base_flags="-Wall -Wextra -Wno-unused-parameter"
AS_IF([test "x$enable_werror" = xyes], [base_flags="$base_flags -Werror"])

AS_CASE([$enable_sanitizers],
    [no], [],
    [yes], [enable_sanitizers=address,undefined],
    [address|undefined|address,undefined|undefined,address|thread], [],
    [AC_MSG_ERROR([--enable-sanitizers takes address, undefined, address,undefined or thread, not '$enable_sanitizers'])])
AS_IF([test "x$enable_sanitizers" != xno],
    [base_flags="$base_flags -fsanitize=$enable_sanitizers"
     base_flags="$base_flags -fno-sanitize-recover=all -fno-omit-frame-pointer"])

# ASan's allocator needs no instrumented code, and counts the heap to the byte
AS_IF([test "x$enable_sanitizers" = xno],
    [saved_LDFLAGS=$LDFLAGS
     LDFLAGS="$LDFLAGS -fsanitize=address"
     AC_LINK_IFELSE([AC_LANG_PROGRAM()], [HEAP_LDFLAGS=-fsanitize=address])
     LDFLAGS=$saved_LDFLAGS])
AC_SUBST([HEAP_LDFLAGS])

BASE_CPPFLAGS='-D_GNU_SOURCE -DHAVE_CONFIG_H -I$(top_builddir) -I$(top_srcdir)/src'
BASE_CPPFLAGS="$BASE_CPPFLAGS -isystem \$(top_builddir)/ucx_include"
BASE_CPPFLAGS="$BASE_CPPFLAGS -isystem $ucx_src/src"
AC_SUBST([BASE_CPPFLAGS])
AC_SUBST([BASE_CFLAGS], ["-std=gnu11 $base_flags"])
AC_SUBST([BASE_CXXFLAGS], ["-std=gnu++17 $base_flags"])
])


# EFA_FIND_LIBDIR(PREFIX, FILE, VARIABLE)
# Sets VARIABLE to the library directory of PREFIX that holds FILE, or to "".
AC_DEFUN([EFA_FIND_LIBDIR], [
$3=
for efa_dir in "lib/`$CC -print-multiarch 2>/dev/null`" lib64 lib; do
    AS_IF([test -f "$1/$efa_dir/$2"], [$3=`cd "$1/$efa_dir" && pwd`; break])
done
])
