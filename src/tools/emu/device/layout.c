/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "layout.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static emu_qp_area_t *emu_qp_areas[EMU_MAX_DEVICES][EMU_MAX_QPS];

emu_qp_area_t *emu_qp_area(int device, int qpn)
{
    emu_qp_area_t **area_p = &emu_qp_areas[device][qpn];
    int fd;

    if (*area_p == NULL) {
        fd = emu_fabric_open(O_RDWR, EMU_DEVICE_FILE, device);
        if (fd >= 0) {
            *area_p = emu_fabric_map(fd, EMU_QP_AREA_OFFSET(qpn),
                                     sizeof(**area_p));
            close(fd);
        }
    }

    return *area_p;
}

bool emu_area_prepare(int fd, void *area, size_t area_offset, void *part,
                      size_t size)
{
    off_t offset = (off_t)area_offset + ((char *)part - (char *)area);

    if ((size > 0) && (fallocate(fd, 0, offset, (off_t)size) != 0) &&
        (errno != EOPNOTSUPP)) {
        emu_log("no room for a queue in %s: %m; set TMPDIR to a directory "
                "with room",
                emu_fabric_dir());
        return false;
    }

    memset(part, 0, size);
    return true;
}
