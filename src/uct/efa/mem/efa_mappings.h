/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_MAPPINGS_H_
#define UCT_EFA_MAPPINGS_H_

/* Keeps a table of regions informed of the process's mappings. UCM tells which
 * pages may have changed, and the kernel what they allow. */

#include "efa_region.h"

BEGIN_C_DECLS

typedef struct uct_efa_mappings {
    uct_efa_regions_t *regions;
    int fd; /* Of /proc/self/maps, or -1 if the kernel takes no query on it */
} uct_efa_mappings_t;


/** Fails only for lack of memory, and logs nothing. */
ucs_status_t
uct_efa_mappings_init(uct_efa_mappings_t *mappings, uct_efa_regions_t *regions);


void uct_efa_mappings_cleanup(uct_efa_mappings_t *mappings);


/** Ask the kernel whether the CPU can read that byte. */
int uct_efa_mappings_can_read(const void *address);

END_C_DECLS

#endif
