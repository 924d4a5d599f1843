/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* The PCI tree and the NUMA nodes in a host's sysfs */

#ifndef EMU_TOPOLOGY_H_
#define EMU_TOPOLOGY_H_

#include "tree.h"


/** Add the GPUs, and the NUMA nodes if the topology has any. */
void emu_topology_add(const emu_dir_t *root, const emu_config_t *config);


/** Add the PCI function of a device. @return Its directory. */
emu_dir_t emu_topology_add_device(const emu_dir_t *root,
                                  const emu_config_t *config, int number);

#endif
