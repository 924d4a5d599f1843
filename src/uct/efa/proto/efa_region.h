/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_REGION_H_
#define UCT_EFA_REGION_H_

/* Registered memory, and the check of each access that a peer makes to it */

#include "efa_wire.h"

BEGIN_C_DECLS

enum {
    UCT_EFA_RIGHT_PUT    = UCS_BIT(0),
    UCT_EFA_RIGHT_GET    = UCS_BIT(1),
    UCT_EFA_RIGHT_ATOMIC = UCS_BIT(2)
};


typedef struct uct_efa_region {
    uint64_t key;
    uint64_t address;
    uint64_t length;
    unsigned rights; /* UCT_EFA_RIGHT_* */
} uct_efa_region_t;


/* The memory that peers may access, by key. Interfaces on several threads share
 * one table. */
typedef struct uct_efa_regions uct_efa_regions_t;


ucs_status_t uct_efa_regions_create(uct_efa_regions_t **regions_p);


void uct_efa_regions_destroy(uct_efa_regions_t *regions);


/**
 * Expose a region.
 *
 * @return UCS_ERR_ALREADY_EXISTS if its key is taken.
 */
ucs_status_t
uct_efa_regions_add(uct_efa_regions_t *regions, const uct_efa_region_t *region);


/** Once this returns, no thread reads or writes the region for a peer. */
void uct_efa_regions_remove(uct_efa_regions_t *regions,
                            const uct_efa_region_t *region);


/** Refuse all later access to memory that is about to be unmapped. Allocates
 * nothing, so that it can be called from inside free(). */
void uct_efa_regions_unmap(uct_efa_regions_t *regions, uint64_t address,
                           uint64_t length);


/** Keep all regions in place, from a check to the end of the access. */
void uct_efa_regions_lock(uct_efa_regions_t *regions);


void uct_efa_regions_unlock(uct_efa_regions_t *regions);


/** The caller holds the lock. */
uct_efa_access_t uct_efa_regions_check(const uct_efa_regions_t *regions,
                                       uint64_t key, uint64_t address,
                                       uint64_t length, unsigned right);


static UCS_F_ALWAYS_INLINE int
uct_efa_range_contains(uint64_t base, uint64_t size, uint64_t address,
                       uint64_t length)
{
    /* No sum here: the values come off the wire, and one could wrap */
    return (address >= base) && (length <= size) &&
           ((address - base) <= (size - length));
}

END_C_DECLS

#endif
