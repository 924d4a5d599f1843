/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Where a host's devices and GPUs are, on PCI and in sysfs */

#ifndef EMU_SHAPE_H_
#define EMU_SHAPE_H_

#define EMU_MAX_GPUS 8

/* A device sits in slot 6 of the bus of its number, and is named after that */
#define EMU_DEVICE_ADDRESS "0000:%02x:06.0"
#define EMU_DEVICE_NAME    "rdmap%ds6"

#define EMU_GPU_ADDRESS   "0000:%02x:00.0"
#define EMU_GPU_FIRST_BUS 0x40

/* A host's sysfs tree, within the fabric's directory */
#define EMU_SYSFS_DIR "sys-%s"

/* Within that tree */
#define EMU_PEERMEM_MODULE "module/efa_nv_peermem"


typedef enum {
    EMU_TOPOLOGY_FLAT,
    EMU_TOPOLOGY_SWITCHED
} emu_topology_t;

#endif
