/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define EMU_SYSFS_PCI "devices/pci0000:00/" EMU_DEVICE_ADDRESS

#define EMU_SYSFS_MAX_PATH 128

/* A directory of the tree, and where the first error is kept */
typedef struct {
    int fd;
    int *error;
} emu_dir_t;

static void emu_dir_check(emu_dir_t dir, bool is_done)
{
    if (!is_done && (*dir.error == 0)) {
        *dir.error = errno;
    }
}

/* Like mkdir -p. The caller closes the result. */
static EMU_PRINTF(2, 3) emu_dir_t
        emu_dir_make(emu_dir_t parent, const char *format, ...)
{
    char path[EMU_SYSFS_MAX_PATH];
    emu_dir_t dir = parent;
    va_list args;

    va_start(args, format);
    vsnprintf(path, sizeof(path), format, args);
    va_end(args);

    for (char *slash = strchr(path, '/'); slash != NULL;
         slash       = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdirat(parent.fd, path, S_IRWXU);
        *slash = '/';
    }

    mkdirat(parent.fd, path, S_IRWXU);
    dir.fd = openat(parent.fd, path, O_DIRECTORY | O_CLOEXEC);
    emu_dir_check(dir, dir.fd >= 0);
    return dir;
}

static EMU_PRINTF(3, 4) void emu_dir_write(emu_dir_t dir, const char *name,
                                           const char *format, ...)
{
    int fd = openat(dir.fd, name, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR);
    va_list args;

    va_start(args, format);
    emu_dir_check(dir, (fd >= 0) && (vdprintf(fd, format, args) > 0));
    va_end(args);
    close(fd);
}

static EMU_PRINTF(3, 4) void emu_dir_link(emu_dir_t dir, const char *name,
                                          const char *format, ...)
{
    char target[EMU_SYSFS_MAX_PATH];
    va_list args;

    va_start(args, format);
    vsnprintf(target, sizeof(target), format, args);
    va_end(args);
    emu_dir_check(dir, symlinkat(target, dir.fd, name) == 0);
}

static void emu_sysfs_add_pci(emu_dir_t pci, uint16_t part_id)
{
    emu_dir_write(pci, "modalias", "pci:v%08Xd%08Xsv%08Xsd%08Xbc02sc00i00\n",
                  EMU_PCI_VENDOR, part_id, EMU_PCI_VENDOR, part_id);
    emu_dir_write(pci, "vendor", "0x%04x\n", EMU_PCI_VENDOR);
    emu_dir_write(pci, "device", "0x%04x\n", part_id);
    emu_dir_write(pci, "numa_node", "-1\n");
    emu_dir_write(pci, "current_link_width", "16\n");
    emu_dir_write(pci, "current_link_speed", "16.0 GT/s PCIe\n");
    emu_dir_link(pci, "driver", "../../../bus/pci/drivers/efa");
}

static void emu_sysfs_add_port(emu_dir_t ib, int device)
{
    emu_dir_t port = emu_dir_make(ib, "ports/1");
    char text[(EMU_GID_SIZE / 2 * 5) + 1];
    uint8_t gid[EMU_GID_SIZE];

    emu_device_gid(device, gid);
    for (size_t i = 0; i < EMU_GID_SIZE / 2; ++i) {
        snprintf(&text[i * 5], sizeof(text) - (i * 5), ":%02x%02x", gid[i * 2],
                 gid[(i * 2) + 1]);
    }

    close(emu_dir_make(port, "gids").fd);
    close(emu_dir_make(port, "pkeys").fd);
    emu_dir_write(port, "gids/0", "%s\n", text + 1);
    emu_dir_write(port, "pkeys/0", "0xffff\n");
    emu_dir_write(port, "state", "4: ACTIVE\n");
    close(port.fd);
}

static void emu_sysfs_add_verbs(emu_dir_t root, int number)
{
    emu_dir_t verbs = emu_dir_make(root, "class/infiniband_verbs/uverbs%d",
                                   number);

    emu_dir_write(verbs, "ibdev", EMU_DEVICE_NAME "\n", number);
    emu_dir_write(verbs, "dev", "%d:%d\n", EMU_CDEV_MAJOR,
                  EMU_CDEV_FIRST_MINOR + number);
    emu_dir_write(verbs, "abi_version", "1\n");
    emu_dir_link(verbs, "device", "../../../" EMU_SYSFS_PCI, number);
    close(verbs.fd);
}

static void
emu_sysfs_add_device(emu_dir_t root, const emu_host_t *host, int number)
{
    emu_dir_t pci = emu_dir_make(root, EMU_SYSFS_PCI, number);
    emu_dir_t ib  = emu_dir_make(pci, "infiniband/" EMU_DEVICE_NAME, number);
    char link[EMU_SYSFS_MAX_PATH];

    emu_sysfs_add_pci(pci, emu_profiles[host->config.profile].part_id);
    emu_dir_write(pci, "p2p", "%s\n",
                  ((host->config.num_gpus > 0) &&
                   (host->config.gpu_rdma & EMU_GPU_RDMA_PEERMEM)) ?
                          "NVIDIA peermem" :
                          "");
    emu_dir_link(ib, "device", "../..");
    emu_dir_write(ib, "node_type", "7: unspecified\n");
    emu_dir_write(ib, "node_guid", "0000:0000:0000:0000\n");
    emu_sysfs_add_port(ib, host->first_device + number);
    emu_sysfs_add_verbs(root, number);

    snprintf(link, sizeof(link), "class/infiniband/" EMU_DEVICE_NAME, number);
    emu_dir_link(root, link,
                 "../../" EMU_SYSFS_PCI "/infiniband/" EMU_DEVICE_NAME, number,
                 number);
    close(ib.fd);
    close(pci.fd);
}

bool emu_sysfs_create(const emu_host_t *host)
{
    int error      = 0;
    emu_dir_t top  = {emu_fabric_open(O_DIRECTORY, "."), &error};
    emu_dir_t root = emu_dir_make(top, EMU_SYSFS_DIR, host->name);

    close(emu_dir_make(root, "bus/pci/drivers/efa").fd);
    close(emu_dir_make(root, "class/infiniband").fd);
    for (int i = 0; i < host->config.num_devices; ++i) {
        emu_sysfs_add_device(root, host, i);
    }

    emu_dir_write(root, "class/infiniband_verbs/abi_version", "6\n");
    close(root.fd);
    close(top.fd);
    errno = error;
    return error == 0;
}
