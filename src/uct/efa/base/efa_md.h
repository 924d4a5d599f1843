/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_MD_H_
#define UCT_EFA_MD_H_

/* The memory domain: registration and remote keys */

#include "efa_settings.h"

#include <uct/efa/mem/efa_mappings.h>

BEGIN_C_DECLS

/* Random keys fetched from the kernel at a time */
#define UCT_EFA_MD_KEYS 32


typedef struct uct_efa_md {
    uct_md_t super;
    uct_efa_domain_t *domain;
    uct_efa_regions_t *regions;
    uct_efa_mappings_t mappings;
    pthread_mutex_t key_lock;
    unsigned key_count;
    uint64_t keys[UCT_EFA_MD_KEYS];
} uct_efa_md_t;


typedef struct uct_efa_memh {
    uct_efa_region_t region;
    uct_efa_pages_t *pages; /* Owned by the domain's table */
    uct_efa_mr_t mr;
} uct_efa_memh_t;


/* As packed, and what a uct_rkey_t points to. Released peers depend on it. */
typedef struct uct_efa_rkey {
    uint64_t key;
    /* A device checks only its own registration, which a cache may have made
     * larger and more permissive, so the initiator needs the region's too */
    uint64_t address;
    uint64_t length;
    uint32_t device_key; /* Or UCT_EFA_LINK_NO_KEY */
    /* For the device; the target's software judges all other accesses */
    uint32_t rights;
} UCS_S_PACKED uct_efa_rkey_t;

UCT_EFA_CHECK_SIZE(uct_efa_rkey_t, 32);


/** The caller sets the ops and the component. */
ucs_status_t uct_efa_md_open(const uct_efa_driver_t *driver, const char *name,
                             const uct_efa_md_config_t *config, uct_md_h *md_p);


void uct_efa_md_close(uct_md_h tl_md);


uint64_t uct_efa_md_flags(uct_md_h tl_md);


ucs_linear_func_t uct_efa_md_reg_cost(uct_md_h tl_md);


ucs_status_t uct_efa_md_query_devices(uct_md_h tl_md,
                                      uct_tl_device_resource_t **devices_p,
                                      unsigned *count_p);


ucs_status_t uct_efa_md_mem_reg(uct_md_h tl_md, void *address, size_t length,
                                unsigned flags, uct_mem_h *memh_p);


ucs_status_t
uct_efa_md_mem_dereg(uct_md_h tl_md, const uct_md_mem_dereg_params_t *params);


/** @a range is the part of the region that the key is meant for, or more. */
void uct_efa_md_mkey_pack(uct_mem_h tl_memh, uct_efa_range_t range,
                          void *buffer);


/** The device's key for a local buffer, or UCT_EFA_LINK_NO_KEY if the CPU must
 * copy it. A device keeps the pages that it has pinned, even when the program
 * has been given others. */
static UCS_F_ALWAYS_INLINE uint32_t
uct_efa_memh_lkey(const uct_efa_memh_t *memh, const void *buffer, size_t length,
                  int is_written)
{
    uct_efa_range_t range = {(uintptr_t)buffer, (uintptr_t)buffer + length};

    return ((is_written && memh->mr.is_read_only) ||
            uct_efa_pages_any(memh->pages, range, UCT_EFA_PAGE_DISTURBED)) ?
                   UCT_EFA_LINK_NO_KEY :
                   memh->mr.lkey;
}


ucs_status_t uct_efa_rkey_unpack(const void *buffer, uct_rkey_t *rkey_p);


/** The key stays usable until many more have been released. */
ucs_status_t
uct_efa_rkey_release(uct_component_t *component, uct_rkey_t rkey, void *handle);

END_C_DECLS

#endif
