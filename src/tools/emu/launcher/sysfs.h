/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* The part of sysfs in which libibverbs, UCX and libfabric find devices */

#ifndef EMU_SYSFS_H_
#define EMU_SYSFS_H_

#include "fabric/fabric.h"


/** @return false, with errno set, if the tree could not be written. */
bool emu_sysfs_create(const emu_host_t *host);

#endif
