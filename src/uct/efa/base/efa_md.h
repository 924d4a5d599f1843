/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_MD_H_
#define UCT_EFA_MD_H_

/* The memory domain: registration and remote keys */

#include "efa_settings.h"

#include <uct/efa/mem/efa_copier.h>
#include <uct/efa/mem/efa_evict.h>
#include <uct/efa/mem/efa_mappings.h>

BEGIN_C_DECLS

/* Random keys fetched from the kernel at a time */
#define UCT_EFA_MD_KEYS 32


typedef struct uct_efa_md {
    uct_md_t super;
    uct_efa_domain_t *domain;
    uct_efa_regions_t *regions;
    uct_efa_mappings_t mappings;
    uct_efa_copier_t copier;
    unsigned registers;       /* The domain's, less what the settings forbid */
    pthread_mutex_t key_lock; /* Guards the rest */
    uint64_t refusals;
    ucs_list_link_t counters;
    unsigned key_count;
    uint64_t keys[UCT_EFA_MD_KEYS];
} uct_efa_md_t;


typedef struct uct_efa_md_counter {
    ucs_list_link_t list;
    uct_efa_stats_t *stats;
} uct_efa_md_counter_t;


typedef struct uct_efa_memh {
    uct_efa_region_t region;
    uct_efa_pages_t *pages; /* Owned by the domain's table */
    uct_efa_mr_t mr;
    uct_efa_evictable_t evictable;
} uct_efa_memh_t;


/* What UCX has said of memory that it asks to register */
typedef struct uct_efa_md_source {
    /* UCS_TRY if probably, UCS_AUTO if nothing */
    ucs_ternary_auto_value_t is_gpu;
    int dmabuf_fd;
    size_t dmabuf_offset;
} uct_efa_md_source_t;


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


void uct_efa_md_local_cpus(uct_md_h tl_md, ucs_cpu_set_t *cpus);


/** Have @a counter show the domain's refused registrations, until it is removed. */
void uct_efa_md_add_counter(uct_efa_md_t *md, uct_efa_md_counter_t *counter,
                            uct_efa_stats_t *stats);


void uct_efa_md_remove_counter(uct_efa_md_t *md, uct_efa_md_counter_t *counter);


ucs_status_t
uct_efa_md_mem_reg(uct_md_h tl_md, void *address, size_t length, unsigned flags,
                   const uct_efa_md_source_t *source, uct_mem_h *memh_p);


ucs_status_t
uct_efa_md_mem_dereg(uct_md_h tl_md, const uct_md_mem_dereg_params_t *params);


/** @a range is the part of the region that the key is meant for, or more. */
void uct_efa_md_mkey_pack(uct_mem_h tl_memh, uct_efa_range_t range,
                          void *buffer);


/** A device keeps the host pages that it has pinned, even when the program has
 * been given others. The mappings of GPU memory say nothing of its pages. */
static UCS_F_ALWAYS_INLINE int
uct_efa_memh_is_stale(const uct_efa_memh_t *memh, uct_efa_range_t range)
{
    return uct_efa_pages_any(memh->pages, range, UCT_EFA_PAGE_DISTURBED) &&
           !memh->region.is_gpu;
}


/** A local buffer. It has no key if the CPU must copy it. */
static UCS_F_ALWAYS_INLINE uct_efa_span_t uct_efa_memh_span(
        const uct_efa_memh_t *memh, void *buffer, size_t length, int is_written)
{
    uct_efa_range_t range = {(uintptr_t)buffer, (uintptr_t)buffer + length};
    uct_efa_span_t span   = {buffer, (uint32_t)length, memh->mr.lkey,
                             (uint8_t)memh->region.is_gpu, memh->mr.rkey};

    if ((is_written && (memh->mr.flags & UCT_EFA_MR_NO_LOCAL_WRITE)) ||
        uct_efa_memh_is_stale(memh, range)) {
        span.lkey = UCT_EFA_LINK_NO_KEY;
    }

    return span;
}


/** Whether some release could have packed these bytes. */
int uct_efa_rkey_is_plausible(const uct_efa_rkey_t *rkey);


ucs_status_t uct_efa_rkey_unpack(const void *buffer, uct_rkey_t *rkey_p);


/** The key stays usable until many more have been released. */
ucs_status_t
uct_efa_rkey_release(uct_component_t *component, uct_rkey_t rkey, void *handle);

END_C_DECLS

#endif
