/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "sysfs.h"
#include "topology.h"

#include "fabric/hw_counters.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static bool emu_sysfs_has_peermem(const emu_config_t *config)
{
    return (config->num_gpus > 0) && (config->gpu_rdma & EMU_GPU_RDMA_PEERMEM);
}

/* The preloaded library gives the present value to whoever opens one */
static void emu_sysfs_add_counters(const emu_dir_t *parent,
                                   const emu_hw_counter_t *counters)
{
    emu_dir_t dir = emu_dir_make(parent, EMU_HW_COUNTERS_DIR);

    for (; counters->name != NULL; ++counters) {
        emu_dir_write(&dir, counters->name, "0\n");
    }
}

static void emu_sysfs_add_port(const emu_dir_t *ib, int device)
{
    emu_dir_t port = emu_dir_make(ib, "ports/1");
    char text[(EMU_GID_SIZE / 2 * 5) + 1];
    uint8_t gid[EMU_GID_SIZE];

    emu_device_gid(device, gid);
    for (size_t i = 0; i < EMU_GID_SIZE / 2; ++i) {
        snprintf(&text[i * 5], sizeof(text) - (i * 5), ":%02x%02x", gid[i * 2],
                 gid[(i * 2) + 1]);
    }

    emu_dir_make(&port, "gids");
    emu_dir_make(&port, "pkeys");
    emu_dir_write(&port, "gids/0", "%s\n", text + 1);
    emu_dir_write(&port, "pkeys/0", "0xffff\n");
    emu_dir_write(&port, "state", "4: ACTIVE\n");
    emu_sysfs_add_counters(&port, emu_hw_port_counters);
}

static void
emu_sysfs_add_verbs(const emu_dir_t *root, const emu_dir_t *pci, int number)
{
    emu_dir_t verbs = emu_dir_make(root, "class/infiniband_verbs/uverbs%d",
                                   number);

    emu_dir_write(&verbs, "ibdev", EMU_DEVICE_NAME "\n", number);
    emu_dir_write(&verbs, "dev", "%d:%d\n", EMU_CDEV_MAJOR,
                  EMU_CDEV_FIRST_MINOR + number);
    emu_dir_write(&verbs, "abi_version", "1\n");
    emu_dir_link(&verbs, pci, "device");
}

static void
emu_sysfs_add_device(const emu_dir_t *root, const emu_host_t *host, int number)
{
    emu_dir_t driver = emu_dir_make(root, "bus/pci/drivers/efa");
    emu_dir_t class  = emu_dir_make(root, "class/infiniband");
    emu_dir_t pci    = emu_topology_add_device(root, &host->config, number);
    emu_dir_t ib = emu_dir_make(&pci, "infiniband/" EMU_DEVICE_NAME, number);

    emu_dir_link(&pci, &driver, "driver");
    emu_dir_write(&pci, "p2p", "%s\n",
                  emu_sysfs_has_peermem(&host->config) ? "NVIDIA peermem" : "");
    emu_dir_link(&class, &ib, EMU_DEVICE_NAME, number);
    emu_dir_link(&ib, &pci, "device");
    emu_dir_write(&ib, "node_type", "7: unspecified\n");
    emu_dir_write(&ib, "node_guid", "0000:0000:0000:0000\n");
    emu_sysfs_add_counters(&ib, emu_hw_device_counters);
    emu_sysfs_add_port(&ib, host->first_device + number);
    emu_sysfs_add_verbs(root, &pci, number);
}

bool emu_sysfs_create(const emu_host_t *host)
{
    int error      = 0;
    emu_dir_t top  = {emu_fabric_open(O_DIRECTORY, "."), &error, ""};
    emu_dir_t root = top;
    emu_dir_t module;

    emu_dir_make(&top, EMU_SYSFS_DIR, host->name);
    root.root_fd = emu_fabric_open(O_DIRECTORY, EMU_SYSFS_DIR, host->name);
    emu_topology_add(&root, &host->config);
    for (int i = 0; i < host->config.num_devices; ++i) {
        emu_sysfs_add_device(&root, host, i);
    }

    emu_dir_write(&root, "class/infiniband_verbs/abi_version", "6\n");
    if (emu_sysfs_has_peermem(&host->config)) {
        module = emu_dir_make(&root, EMU_PEERMEM_MODULE);
        emu_dir_write(&module, "version", "1.0\n");
    }

    close(root.root_fd);
    close(top.root_fd);
    errno = error;
    return error == 0;
}
