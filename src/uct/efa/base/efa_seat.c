/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_seat.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>


/* Returns 0 or an errno */
static int uct_efa_seat_bind(int fd, uct_efa_seat_kind_t kind,
                             const uct_efa_device_t *device, unsigned number)
{
    struct sockaddr_un addr = {.sun_family = AF_UNIX};
    size_t size             = ucs_offsetof(struct sockaddr_un, sun_path) + 1;

    size += snprintf(addr.sun_path + 1, sizeof(addr.sun_path) - 1,
                     "efa_seat/%s/%s/%08x/%s/%u",
                     uct_efa_link_name(device->domain->driver->id),
                     device->desc.name, device->desc.id,
                     (kind == UCT_EFA_SEAT_HOME) ? "home" : "guest", number);
    return (bind(fd, (struct sockaddr *)&addr, size) == 0) ? 0 : errno;
}

ucs_status_t uct_efa_seat_take(uct_efa_seat_kind_t kind,
                               const uct_efa_device_t *const *devices,
                               unsigned count, unsigned limit,
                               unsigned *index_p, int *seat_p)
{
    int fd    = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int error = EADDRINUSE;
    unsigned i;

    if (fd < 0) {
        return UCS_ERR_UNSUPPORTED;
    }

    for (i = 0; (i < (count * limit)) && (error == EADDRINUSE); ++i) {
        error = uct_efa_seat_bind(fd, kind, devices[i % count], i / count);
        if (error == 0) {
            *index_p = i % count;
            *seat_p  = fd;
            return UCS_OK;
        }
    }

    close(fd);
    return (error == EADDRINUSE) ? UCS_ERR_NO_RESOURCE : UCS_ERR_UNSUPPORTED;
}
