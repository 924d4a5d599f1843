/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* For LD_PRELOAD: refuses Unix sockets, as some sandboxes do. */

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int socket(int domain, int type, int protocol)
{
    if (domain == AF_UNIX) {
        errno = EAFNOSUPPORT;
        return -1;
    }

    return (int)syscall(SYS_socket, domain, type, protocol);
}
