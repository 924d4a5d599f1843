/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Linked into a program, this counts the bytes that UCX's transports copy with
 * the C library. Copies by the program, the device or rdma-core do not count. */

#define _GNU_SOURCE

#include <dlfcn.h>
#include <string.h>

size_t copied_bytes;


static char *copy(void *dest, const void *src, size_t n, const void *caller)
{
    const volatile char *from = src; /* Or the compiler would call memcpy */
    char *to                  = dest;
    Dl_info info;

    if ((dladdr(caller, &info) != 0) &&
        (strstr(info.dli_fname, "/libuct") != NULL)) {
        copied_bytes += n;
    }

    while (n-- > 0) {
        *(to++) = *(from++);
    }

    return to;
}

void *memcpy(void *restrict dest, const void *restrict src, size_t n)
{
    copy(dest, src, n, __builtin_return_address(0));
    return dest;
}

void *mempcpy(void *restrict dest, const void *restrict src, size_t n)
{
    return copy(dest, src, n, __builtin_return_address(0));
}
