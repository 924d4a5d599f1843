/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "topology.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define EMU_NUM_NODES          2
#define EMU_LOCAL_DISTANCE     10
#define EMU_REMOTE_DISTANCE    21
#define EMU_DEVICES_PER_SWITCH 4 /* On a host without GPUs */
#define EMU_FIRST_ROOT_BUS     0x80
#define EMU_BUSES_PER_SWITCH   3
#define EMU_MAX_CPUS           1024
#define EMU_MASK_WORD_BITS     32

#define EMU_GPU_VENDOR   0x10de
#define EMU_GPU_PART     0x2330
#define EMU_GPU_CLASS    0x030200
#define EMU_DEVICE_CLASS 0x020000

/* A PCI function, and where it hangs in a switched topology */
typedef struct {
    char address[16];
    unsigned vendor;
    unsigned part;
    unsigned class;
    int switch_number;
    int port; /* Of the switch: 0 for the GPU, 1 for all the devices */
} emu_function_t;

static int emu_topology_num_switches(const emu_config_t *config)
{
    return (config->num_gpus > 0) ?
                   config->num_gpus :
                   howmany(config->num_devices, EMU_DEVICES_PER_SWITCH);
}

/* The nodes share the machine's CPUs. @return A node's first one. */
static int emu_topology_first_cpu(int node)
{
    return howmany(node * MIN(sysconf(_SC_NPROCESSORS_CONF), EMU_MAX_CPUS),
                   EMU_NUM_NODES);
}

/* Write the CPUs of a node, or of EMU_ANY, in the kernel's two forms */
static void emu_topology_write_cpus(const emu_dir_t *dir, const char *mask_name,
                                    const char *list_name, int node)
{
    int total = emu_topology_first_cpu(EMU_NUM_NODES);
    int first = (node == EMU_ANY) ? 0 : emu_topology_first_cpu(node);
    int end   = (node == EMU_ANY) ? total : emu_topology_first_cpu(node + 1);
    char mask[(EMU_MAX_CPUS / EMU_MASK_WORD_BITS * 9) + 1] = "";
    uint32_t word                                          = 0;

    for (int cpu = total - 1; cpu >= 0; --cpu) {
        word = (word << 1) | ((cpu >= first) && (cpu < end));
        if (cpu % EMU_MASK_WORD_BITS == 0) {
            snprintf(mask + strlen(mask), sizeof(mask) - strlen(mask), "%08x%c",
                     word, (cpu == 0) ? '\n' : ',');
            word = 0;
        }
    }

    emu_dir_write(dir, mask_name, "%s", mask);
    if (first == end) {
        emu_dir_write(dir, list_name, "\n");
    } else {
        emu_dir_write(dir, list_name, "%d-%d\n", first, end - 1);
    }
}

static void emu_topology_add_node(const emu_dir_t *root, int node)
{
    emu_dir_t dir = emu_dir_make(root, "devices/system/node/node%d", node);
    emu_dir_t cpu_dir;

    emu_topology_write_cpus(&dir, "cpumap", "cpulist", node);
    emu_dir_write(&dir, "distance", "%d %d\n",
                  (node == 0) ? EMU_LOCAL_DISTANCE : EMU_REMOTE_DISTANCE,
                  (node == 1) ? EMU_LOCAL_DISTANCE : EMU_REMOTE_DISTANCE);
    for (int cpu = emu_topology_first_cpu(node);
         cpu < emu_topology_first_cpu(node + 1); ++cpu) {
        cpu_dir = emu_dir_make(root, "devices/system/cpu/cpu%d", cpu);
        emu_dir_link(&cpu_dir, &dir, "node%d", node);
    }
}

/* Each switch has a root of its own: a root port, then the switch's two sides */
static emu_dir_t emu_topology_plug(const emu_dir_t *root,
                                   const emu_function_t *function,
                                   int switch_number)
{
    int bus = EMU_FIRST_ROOT_BUS + (switch_number * EMU_BUSES_PER_SWITCH);
    emu_dir_t links = emu_dir_make(root, "bus/pci/devices");
    emu_dir_t dir   = emu_dir_make(root,
                                   "devices/pci0000:%02x/0000:%02x:00.0/"
                                     "0000:%02x:00.0/0000:%02x:%02x.0/%s",
                                   bus, bus, bus + 1, bus + 2, function->port,
                                   function->address);

    emu_dir_link(&links, &dir, "%s", function->address);
    return dir;
}

static emu_dir_t emu_topology_add_function(const emu_dir_t *root,
                                           const emu_config_t *config,
                                           const emu_function_t *function)
{
    bool is_flat  = (config->topology != EMU_TOPOLOGY_SWITCHED);
    int node      = is_flat ? EMU_ANY :
                              (function->switch_number * EMU_NUM_NODES /
                          emu_topology_num_switches(config));
    emu_dir_t dir = emu_topology_plug(root, function,
                                      is_flat ? 0 : function->switch_number);

    emu_dir_write(&dir, "modalias",
                  "pci:v%08Xd%08Xsv%08Xsd%08Xbc%02Xsc%02Xi00\n",
                  function->vendor, function->part, function->vendor,
                  function->part, function->class >> 16,
                  (function->class >> 8) & 0xff);
    emu_dir_write(&dir, "vendor", "0x%04x\n", function->vendor);
    emu_dir_write(&dir, "device", "0x%04x\n", function->part);
    emu_dir_write(&dir, "class", "0x%06x\n", function->class);
    emu_dir_write(&dir, "numa_node", "%d\n", node);
    emu_dir_write(&dir, "current_link_width", "16\n");
    emu_dir_write(&dir, "current_link_speed", "16.0 GT/s PCIe\n");
    emu_topology_write_cpus(&dir, "local_cpus", "local_cpulist", node);
    return dir;
}

void emu_topology_add(const emu_dir_t *root, const emu_config_t *config)
{
    emu_function_t gpu = {.vendor = EMU_GPU_VENDOR,
                          .part   = EMU_GPU_PART,
                          .class  = EMU_GPU_CLASS};

    for (int i = 0; i < config->num_gpus; ++i) {
        snprintf(gpu.address, sizeof(gpu.address), EMU_GPU_ADDRESS,
                 (uint8_t)(EMU_GPU_FIRST_BUS + i));
        gpu.switch_number = i;
        emu_topology_add_function(root, config, &gpu);
    }

    if (config->topology == EMU_TOPOLOGY_SWITCHED) {
        for (int node = 0; node < EMU_NUM_NODES; ++node) {
            emu_topology_add_node(root, node);
        }
    }
}

emu_dir_t emu_topology_add_device(const emu_dir_t *root,
                                  const emu_config_t *config, int number)
{
    emu_function_t device = {.vendor = EMU_PCI_VENDOR,
                             .part   = emu_profiles[config->profile].part_id,
                             .class  = EMU_DEVICE_CLASS,
                             .switch_number = number *
                                              emu_topology_num_switches(
                                                      config) /
                                              config->num_devices,
                             .port = 1};

    snprintf(device.address, sizeof(device.address), EMU_DEVICE_ADDRESS,
             (uint8_t)number);
    return emu_topology_add_function(root, config, &device);
}
