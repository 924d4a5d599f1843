/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fabric.h"
#include "member.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The size tells most builds apart that would disagree on the layout */
#define EMU_MAGIC (0xefae000100000000ULL | sizeof(emu_fabric_t))

emu_fabric_t *emu_fabric;

static char emu_dir[PATH_MAX];

/* Link-local, like a real one. The last two bytes number the device. */
static const uint8_t emu_gid_prefix[EMU_GID_SIZE - 2] = {0xfe, 0x80, 0, 0,
                                                         0,    0,    0, 0,
                                                         0x0e, 0xfa, 0, 0xff,
                                                         0xfe, 0};

void emu_log(const char *format, ...)
{
    int saved_errno = errno;
    char text[1024];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    dprintf(STDERR_FILENO, "efa_emu: %s\n", text);
    errno = saved_errno;
}

const char *emu_fabric_dir(void)
{
    return emu_dir;
}

int emu_fabric_open(int flags, const char *format, ...)
{
    char path[PATH_MAX + NAME_MAX + 1];
    char name[NAME_MAX];
    va_list args;

    va_start(args, format);
    vsnprintf(name, sizeof(name), format, args);
    va_end(args);
    snprintf(path, sizeof(path), "%s/%s", emu_dir, name);
    return open(path, flags | O_CLOEXEC, S_IRUSR | S_IWUSR);
}

void *emu_fabric_map(int fd, size_t offset, size_t size)
{
    void *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                         (off_t)offset);

    if (address == MAP_FAILED) {
        return NULL;
    }

    /* A core dump would fill in the holes of the file */
    madvise(address, size, MADV_DONTDUMP);
    return address;
}

static ino_t emu_pid_namespace(void)
{
    struct stat st;

    return (stat("/proc/self/ns/pid", &st) == 0) ? st.st_ino : 0;
}

static emu_fabric_t *emu_fabric_map_state(const char *dir, int flags)
{
    emu_fabric_t *fabric = NULL;
    int fd;

    snprintf(emu_dir, sizeof(emu_dir), "%s", dir);
    fd = emu_fabric_open(O_RDWR | flags, "state");
    if (fd < 0) {
        return NULL;
    }

    /* Also grows a foreign build's file, so that reading it cannot fault */
    errno = posix_fallocate(fd, 0, sizeof(*fabric));
    if (errno == 0) {
        fabric = emu_fabric_map(fd, 0, sizeof(*fabric));
    }

    close(fd);
    return fabric;
}

bool emu_fabric_create(const char *dir)
{
    emu_fabric = emu_fabric_map_state(dir, O_CREAT | O_EXCL);
    if (emu_fabric == NULL) {
        emu_log("cannot create the fabric in %s: %m; set TMPDIR to a "
                "directory with room",
                dir);
        return false;
    }

    emu_fabric->magic         = EMU_MAGIC;
    emu_fabric->launcher      = getpid();
    emu_fabric->pid_namespace = emu_pid_namespace();
    emu_members_init();
    return true;
}

bool emu_fabric_attach(const char *dir)
{
    emu_fabric_t *fabric = emu_fabric_map_state(dir, 0);

    if (fabric == NULL) {
        emu_log("cannot join the fabric in %s: %m; its efa_emu must still be "
                "running, as the same user",
                dir);
        return false;
    }

    if (fabric->magic != EMU_MAGIC) {
        emu_log("the fabric in %s belongs to another build of efa_emu", dir);
    } else if (fabric->pid_namespace != emu_pid_namespace()) {
        emu_log("the fabric in %s is in another PID namespace; start efa_emu "
                "inside this one",
                dir);
    } else {
        emu_fabric = fabric;
        return true;
    }

    munmap(fabric, sizeof(*fabric));
    return false;
}

emu_host_t *emu_fabric_find_host(const char *name)
{
    for (int i = 0; i < emu_fabric->num_hosts; ++i) {
        if (strcmp(emu_fabric->hosts[i].name, name) == 0) {
            return &emu_fabric->hosts[i];
        }
    }

    return NULL;
}

bool emu_fabric_is_at(int device, emu_place_t place)
{
    const emu_device_t *dev = &emu_fabric->devices[device];

    return ((place.host == EMU_ANY) || (place.host == dev->host)) &&
           ((place.number == EMU_ANY) || (place.number == dev->number));
}

static bool emu_device_is_up(int device)
{
    return (device != EMU_ANY) && (device < emu_fabric->num_devices) &&
           !emu_fabric->devices[device].is_lost;
}

bool emu_fabric_has_path(int from, int to)
{
    if (!emu_device_is_up(from) || !emu_device_is_up(to)) {
        return false;
    }

    for (int i = 0; i < emu_fabric->num_rules; ++i) {
        if (emu_fabric_is_at(from, emu_fabric->rules[i].from) &&
            emu_fabric_is_at(to, emu_fabric->rules[i].to)) {
            return false;
        }
    }

    return true;
}

void emu_device_gid(int device, uint8_t gid[EMU_GID_SIZE])
{
    memcpy(gid, emu_gid_prefix, sizeof(emu_gid_prefix));
    gid[EMU_GID_SIZE - 2] = (device + 1) >> 8;
    gid[EMU_GID_SIZE - 1] = (device + 1) & 0xff;
}

int emu_device_from_gid(const uint8_t gid[EMU_GID_SIZE])
{
    int device = ((gid[EMU_GID_SIZE - 2] << 8) | gid[EMU_GID_SIZE - 1]) - 1;

    if ((memcmp(gid, emu_gid_prefix, sizeof(emu_gid_prefix)) != 0) ||
        (device >= EMU_MAX_DEVICES)) {
        return EMU_ANY;
    }

    return device;
}
