/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_REGION_H_
#define UCT_EFA_REGION_H_

/* Registered memory, and the check of each access that a peer makes to it */

#include "efa_pages.h"
#include "efa_span.h"

#include <uct/efa/wire/efa_wire.h>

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
    int is_gpu;      /* Only the device can access it, by these keys */
    uint32_t lkey;
    uint32_t rkey;
} uct_efa_region_t;


/* The memory that peers may access, by key. Interfaces on several threads share
 * one table. */
typedef struct uct_efa_regions uct_efa_regions_t;


/* A question to the system, which alone knows what the memory allows */
typedef struct uct_efa_probe {
    uct_efa_range_t access; /* Is about to be made */
    uct_efa_range_t window; /* Around it; the answer leaves what it holds for */
    int is_write;
    int is_disturbed;
} uct_efa_probe_t;


/* Returns whether the CPU can make the access */
typedef int (*uct_efa_probe_func_t)(void *arg, uct_efa_probe_t *probe);


ucs_status_t uct_efa_regions_create(uct_efa_regions_t **regions_p);


/** Have @a func asked before the first read and the first write of a page, and
 * before each access to a disturbed one. Without it, all memory is trusted. */
void uct_efa_regions_set_probe(uct_efa_regions_t *regions,
                               uct_efa_probe_func_t func, void *arg);


/** Let an access run on from its key's region into those that follow with no gap. */
void uct_efa_regions_join_neighbours(uct_efa_regions_t *regions);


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


/** The marks of a region in the table, which last until it is removed. */
uct_efa_pages_t *
uct_efa_regions_pages(uct_efa_regions_t *regions, uint64_t key);


/** Mark memory as disturbed or as unmapped in every region that has it, and let
 * the accesses end that are under way. This is safe inside free(), also in a
 * forked child. */
void uct_efa_regions_mark(uct_efa_regions_t *regions, uct_efa_range_t range,
                          uct_efa_page_mark_t mark);


/** Keep all regions in place, from a check to the end of the access. */
void uct_efa_regions_lock(uct_efa_regions_t *regions);


void uct_efa_regions_unlock(uct_efa_regions_t *regions);


/** The caller holds the lock. */
uct_efa_access_t uct_efa_regions_check(uct_efa_regions_t *regions, uint64_t key,
                                       uint64_t address, uint64_t length,
                                       unsigned right);


/** The memory of an access that has passed the check. The caller holds the lock. */
uct_efa_span_t uct_efa_regions_span(uct_efa_regions_t *regions, uint64_t key,
                                    uint64_t address, uint32_t length);


/** A length that would wrap ends at the last address. */
static UCS_F_ALWAYS_INLINE uct_efa_range_t uct_efa_range_make(uint64_t address,
                                                              uint64_t length)
{
    uct_efa_range_t range = {address,
                             address + ucs_min(length, UINT64_MAX - address)};

    return range;
}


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
