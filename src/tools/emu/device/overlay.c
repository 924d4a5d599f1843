/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "overlay.h"
#include "context.h"

#include "fabric/hw_counters.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define EMU_SYS "/sys"

static bool emu_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* A directory above these stays the machine's, and so lists its entries */
static bool emu_overlay_covers(const char *path)
{
    static const char *const prefixes[] = {"bus/pci/devices/0",
                                           "class/infiniband",
                                           "devices/pci",
                                           "devices/system/cpu/cpu",
                                           "devices/system/node",
                                           EMU_PEERMEM_MODULE};

    if ((path == NULL) || !emu_starts_with(path, EMU_SYS "/")) {
        return false;
    }

    for (size_t i = 0; i < EMU_ARRAY_SIZE(prefixes); ++i) {
        if (emu_starts_with(path + strlen(EMU_SYS "/"), prefixes[i])) {
            return true;
        }
    }

    return false;
}

/* @return The length of the whole path; 0 if it is too long or there is no tree */
static size_t
emu_overlay_join(const char *rest, char buffer[EMU_OVERLAY_MAX_PATH])
{
    const char *dir  = getenv(EMU_ENV_FABRIC);
    const char *host = getenv(EMU_ENV_HOST);
    int length;

    if ((dir == NULL) || (host == NULL)) {
        return 0;
    }

    length = snprintf(buffer, EMU_OVERLAY_MAX_PATH, "%s/" EMU_SYSFS_DIR "%s",
                      dir, host, rest);
    return (length < EMU_OVERLAY_MAX_PATH) ? length : 0;
}

const char *emu_overlay_map(const char *path, char buffer[EMU_OVERLAY_MAX_PATH])
{
    int saved_errno = errno;
    bool is_shown   = emu_overlay_covers(path) &&
                    (emu_overlay_join(path + strlen(EMU_SYS), buffer) > 0) &&
                    (faccessat(AT_FDCWD, buffer, F_OK, 0) == 0);

    errno = saved_errno;
    return is_shown ? buffer : path;
}

void emu_overlay_unmap(char *path)
{
    char root[EMU_OVERLAY_MAX_PATH], rest[PATH_MAX];
    size_t length = emu_overlay_join("/", root);

    if ((length > 0) && emu_starts_with(path, root)) {
        snprintf(rest, sizeof(rest), "%s", path + length);
        sprintf(path, EMU_SYS "/%s", rest);
    }
}

/* @return The device in whose directory a path of the host's tree lies. */
static int emu_overlay_find_device(const char *path)
{
    const emu_host_t *host = emu_context_host();
    char part[EMU_OVERLAY_MAX_PATH];

    if ((host == NULL) || (emu_overlay_join("/", part) == 0) ||
        !emu_starts_with(path, part)) {
        return EMU_ANY;
    }

    for (int i = 0; i < host->config.num_devices; ++i) {
        snprintf(part, sizeof(part), "/" EMU_DEVICE_NAME "/", i);
        if (strstr(path, part) != NULL) {
            return host->first_device + i;
        }
    }

    return EMU_ANY;
}

int emu_overlay_open_counter(const char *path)
{
    static const char part[] = EMU_HW_COUNTERS_DIR "/";
    const char *found        = (path == NULL) ? NULL : strstr(path, part);
    const char *name;
    int device, fd;
    char *real;

    if (found == NULL) {
        return -1;
    }

    name   = found + strlen(part);
    real   = ((*name == '\0') || (*name == '.')) ? NULL :
                                                   canonicalize_file_name(path);
    device = (real == NULL) ? EMU_ANY : emu_overlay_find_device(real);
    free(real);

    fd = (device == EMU_ANY) ? -1 : memfd_create(name, MFD_CLOEXEC);
    if (fd >= 0) {
        dprintf(fd, "%" PRIu64 "\n", emu_hw_counter_read(device, name));
        lseek(fd, 0, SEEK_SET);
    }

    return fd;
}
