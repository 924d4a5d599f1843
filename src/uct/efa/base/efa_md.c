/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_md.h"
#include "efa_quirks.h"

#include <ucs/arch/atomic.h>
#include <ucs/sys/sys.h>

/* Seconds to enter a region in the table and to take it out again */
#define UCT_EFA_MD_REGION_COST 200e-9

#define UCT_EFA_MD_RETIRED_KEYS 1024

/* The widest virtual address that Linux gives a process */
#define UCT_EFA_MD_ADDRESS_BITS 56


/* Open MPI 4 releases a remote key while requests that use it still wait in
 * UCP, which is harmless on tcp. So the keys that were released last are not
 * freed yet. A key belongs to no domain, but without one no request is left. */
static struct {
    uint32_t md_count;
    uint32_t next;
    uct_efa_rkey_t *keys[UCT_EFA_MD_RETIRED_KEYS];
} uct_efa_retired;


static void uct_efa_retired_replace(unsigned index, uct_efa_rkey_t *rkey)
{
    ucs_free(__atomic_exchange_n(
            &uct_efa_retired.keys[index % UCT_EFA_MD_RETIRED_KEYS], rkey,
            __ATOMIC_ACQ_REL));
}

static void uct_efa_retired_md_closed(void)
{
    unsigned i;

    if (ucs_atomic_fsub32(&uct_efa_retired.md_count, 1) == 1) {
        for (i = 0; i < UCT_EFA_MD_RETIRED_KEYS; ++i) {
            uct_efa_retired_replace(i, NULL);
        }
    }
}

ucs_status_t uct_efa_md_open(const uct_efa_driver_t *driver, const char *name,
                             const uct_efa_md_config_t *config, uct_md_h *md_p)
{
    uct_efa_domain_config_t domain_config = {config->ip_version,
                                             UCT_EFA_UCP_REUSES_MEMORY};
    uct_efa_md_t *md = ucs_calloc(1, sizeof(*md), "efa_md");
    ucs_status_t status;

    if (md == NULL) {
        uct_efa_error(NULL, "out of memory for memory domain %s", "", name);
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_efa_regions_create(&md->regions);
    if (status != UCS_OK) {
        goto err_free;
    }

    if (uct_efa_quirk_keys_reach_neighbours()) {
        uct_efa_regions_join_neighbours(md->regions);
    }

    status = driver->domain_open(name, &domain_config, &md->domain);
    if (status != UCS_OK) {
        goto err_destroy_regions;
    }

    status = uct_efa_mappings_init(&md->mappings, md->regions);
    if (status != UCS_OK) {
        uct_efa_error(NULL, "out of memory for memory domain %s", "", name);
        goto err_close_domain;
    }

    ucs_atomic_add32(&uct_efa_retired.md_count, 1);
    pthread_mutex_init(&md->key_lock, NULL);
    ucs_list_head_init(&md->counters);
    uct_efa_copier_init(&md->copier, md->domain);
    md->registers = md->domain->registers &
                    ((config->gpu_direct == UCS_CONFIG_OFF) ?
                             UCT_EFA_DOMAIN_HOST :
                             ~0u);
    *md_p = &md->super;
    return UCS_OK;

err_close_domain:
    driver->domain_close(md->domain);
err_destroy_regions:
    uct_efa_regions_destroy(md->regions);
err_free:
    ucs_free(md);
    return status;
}

void uct_efa_md_close(uct_md_h tl_md)
{
    uct_efa_md_t *md = ucs_derived_of(tl_md, uct_efa_md_t);

    uct_efa_copier_cleanup(&md->copier);
    uct_efa_mappings_cleanup(&md->mappings);
    pthread_mutex_destroy(&md->key_lock);
    md->domain->driver->domain_close(md->domain);
    uct_efa_regions_destroy(md->regions);
    ucs_free(md);
    uct_efa_retired_md_closed();
}

uint64_t uct_efa_md_flags(uct_md_h tl_md)
{
    uct_efa_md_t *md = ucs_derived_of(tl_md, uct_efa_md_t);

    return UCT_MD_FLAG_REG | UCT_MD_FLAG_NEED_RKEY |
           ((md->registers != 0) ? UCT_MD_FLAG_NEED_MEMH : 0);
}

ucs_linear_func_t uct_efa_md_reg_cost(uct_md_h tl_md)
{
    uct_efa_md_t *md = ucs_derived_of(tl_md, uct_efa_md_t);

    return ucs_linear_func_make(UCT_EFA_MD_REGION_COST + md->domain->reg_cost,
                                0);
}

void uct_efa_md_local_cpus(uct_md_h tl_md, ucs_cpu_set_t *cpus)
{
    ucs_sys_cpuset_copy(
            cpus, &ucs_derived_of(tl_md, uct_efa_md_t)->domain->local_cpus);
}

static ucs_status_t uct_efa_md_draw_key(uct_efa_md_t *md, uint64_t *key_p)
{
    ucs_status_t status = UCS_OK;

    if (!UCT_EFA_MUTANT(no_key_lock)) {
        pthread_mutex_lock(&md->key_lock);
    }

    if (md->key_count == 0) {
        status        = uct_efa_entropy(md->keys, sizeof(md->keys));
        md->key_count = (status == UCS_OK) ? UCT_EFA_MD_KEYS : 0;
    }

    if (status == UCS_OK) {
        *key_p = md->keys[--md->key_count];
    }

    if (!UCT_EFA_MUTANT(no_key_lock)) {
        pthread_mutex_unlock(&md->key_lock);
    }

    return status;
}

static ucs_status_t
uct_efa_md_expose(uct_efa_md_t *md, uct_efa_region_t *region)
{
    ucs_status_t status;

    do {
        status = uct_efa_md_draw_key(md, &region->key);
        if (status == UCS_OK) {
            status = uct_efa_regions_add(md->regions, region);
        }
    } while (status == UCS_ERR_ALREADY_EXISTS);

    return status;
}

static unsigned uct_efa_md_rights(unsigned flags)
{
    return ((flags & UCT_MD_MEM_ACCESS_REMOTE_PUT) ? UCT_EFA_RIGHT_PUT : 0) |
           ((flags & UCT_MD_MEM_ACCESS_REMOTE_GET) ? UCT_EFA_RIGHT_GET : 0) |
           ((flags & UCT_MD_MEM_ACCESS_REMOTE_ATOMIC) ? UCT_EFA_RIGHT_ATOMIC :
                                                        0);
}

void uct_efa_md_add_counter(uct_efa_md_t *md, uct_efa_md_counter_t *counter,
                            uct_efa_stats_t *stats)
{
    counter->stats = stats;
    pthread_mutex_lock(&md->key_lock);
    __atomic_store_n(&stats->reg_refusals, md->refusals, __ATOMIC_RELAXED);
    ucs_list_add_tail(&md->counters, &counter->list);
    pthread_mutex_unlock(&md->key_lock);
}

void uct_efa_md_remove_counter(uct_efa_md_t *md, uct_efa_md_counter_t *counter)
{
    pthread_mutex_lock(&md->key_lock);
    ucs_list_del(&counter->list);
    pthread_mutex_unlock(&md->key_lock);
}

static void uct_efa_md_count_refusal(uct_efa_md_t *md)
{
    uct_efa_md_counter_t *counter;

    pthread_mutex_lock(&md->key_lock);
    ++md->refusals;
    ucs_list_for_each(counter, &md->counters, list) {
        __atomic_store_n(&counter->stats->reg_refusals, md->refusals,
                         __ATOMIC_RELAXED);
    }

    pthread_mutex_unlock(&md->key_lock);
}

/* UCP does not always tell a registration the memory's type, and with peer
 * memory the device takes a GPU's address like any other */
static int uct_efa_md_is_gpu(const uct_efa_md_t *md, const uct_efa_mem_t *mem,
                             ucs_ternary_auto_value_t is_gpu)
{
    return (is_gpu == UCS_YES) ||
           (((is_gpu == UCS_TRY) ||
             (md->registers & UCT_EFA_DOMAIN_PEER_MEMORY)) &&
            !uct_efa_mappings_can_read(mem->address) &&
            !uct_efa_mappings_can_read(
                    UCS_PTR_BYTE_OFFSET(mem->address, mem->length - 1)));
}

static ucs_status_t
uct_efa_md_pin(uct_efa_md_t *md, const uct_efa_mem_t *mem, uct_efa_memh_t *memh)
{
    uct_efa_range_t range;
    ucs_status_t status;

    if (mem->is_gpu && !(md->registers & UCT_EFA_DOMAIN_GPU)) {
        uct_efa_problem(mem->error_level, md->domain->name,
                        "this memory domain cannot register GPU memory",
                        "leave it to UCP, which copies it, or see "
                        "UCX_EFA_GPU_DIRECT");
        return UCS_ERR_UNSUPPORTED;
    }

    if ((md->registers == 0) || (mem->length == 0)) {
        return UCS_OK;
    }

    status = md->domain->driver->mem_reg(md->domain, mem, &memh->mr);
    if (status != UCS_OK) {
        /* Too late for this try, as UCP frees its entries only at the next */
        if (UCT_EFA_UCP_CACHES_MEMORY && (status == UCS_ERR_NO_MEMORY)) {
            uct_efa_evict_all((uct_efa_range_t){0, 0});
        }

        return status;
    }

    if (memh->mr.flags & UCT_EFA_MR_REFUSED) {
        uct_efa_md_count_refusal(md);
    }

    /* UCX would take a report about GPU memory to mean that it is the host's now */
    if (!UCT_EFA_UCP_CACHES_MEMORY || mem->is_gpu) {
        return UCS_OK;
    }

    range = uct_efa_range_make((uintptr_t)mem->address, mem->length);
    if (memh->mr.flags & UCT_EFA_MR_CROWDED_OUT) {
        uct_efa_evict_all(range);
    } else if (memh->mr.lkey != UCT_EFA_LINK_NO_KEY) {
        uct_efa_evict_add(&memh->evictable, range);
    }

    return UCS_OK;
}

/* Frees the handle */
static void uct_efa_md_unpin(uct_efa_md_t *md, uct_efa_memh_t *memh,
                             void (*revoked)(void *arg), void *arg)
{
    uct_efa_mr_t mr = memh->mr;

    uct_efa_evict_remove(&memh->evictable);
    ucs_free(memh);
    if (md->registers != 0) {
        md->domain->driver->mem_dereg(md->domain, &mr, revoked, arg);
    } else if (revoked != NULL) {
        revoked(arg);
    }
}

ucs_status_t
uct_efa_md_mem_reg(uct_md_h tl_md, void *address, size_t length, unsigned flags,
                   const uct_efa_md_source_t *source, uct_mem_h *memh_p)
{
    uct_efa_md_t *md     = ucs_derived_of(tl_md, uct_efa_md_t);
    uct_efa_memh_t *memh = ucs_calloc(1, sizeof(*memh), "efa_memh");
    uct_efa_mem_t mem    = {.address       = address,
                            .length        = length,
                            .dmabuf_fd     = source->dmabuf_fd,
                            .dmabuf_offset = source->dmabuf_offset,
                            .error_level   = uct_md_reg_log_lvl(flags)};
    ucs_status_t status  = UCS_ERR_NO_MEMORY;

    if (memh == NULL) {
        goto err_log;
    }

    mem.is_gpu = (length > 0) && uct_efa_md_is_gpu(md, &mem, source->is_gpu);
    memh->mr   = UCT_EFA_MR_NONE;
    status     = uct_efa_md_pin(md, &mem, memh);
    if (status != UCS_OK) {
        ucs_free(memh);
        return status;
    }

    memh->region = (uct_efa_region_t){.address = (uintptr_t)address,
                                      .length  = length,
                                      .rights  = uct_efa_md_rights(flags),
                                      .is_gpu  = mem.is_gpu,
                                      .lkey    = memh->mr.lkey,
                                      .rkey    = memh->mr.rkey};
    status       = uct_efa_md_expose(md, &memh->region);
    if (status != UCS_OK) {
        goto err_unpin;
    }

    memh->pages = uct_efa_regions_pages(md->regions, memh->region.key);
    *memh_p     = memh;
    return UCS_OK;

err_unpin:
    uct_efa_md_unpin(md, memh, NULL, NULL);
err_log:
    if (status == UCS_ERR_NO_MEMORY) {
        uct_md_log_mem_reg_error(flags, "efa: cannot register %zu bytes: %s",
                                 length, ucs_status_string(status));
    }

    return status;
}

static void uct_efa_md_revoked(void *comp)
{
    uct_invoke_completion(comp, UCS_OK);
}

ucs_status_t
uct_efa_md_mem_dereg(uct_md_h tl_md, const uct_md_mem_dereg_params_t *params)
{
    uct_efa_md_t *md       = ucs_derived_of(tl_md, uct_efa_md_t);
    uct_completion_t *comp = NULL;
    uct_efa_memh_t *memh;

    UCT_MD_MEM_DEREG_CHECK_PARAMS(params, 1);

    if (UCT_MD_MEM_DEREG_FIELD_VALUE(params, flags, FIELD_FLAGS, 0) &
        UCT_MD_MEM_DEREG_FLAG_INVALIDATE) {
        comp = UCT_MD_MEM_DEREG_FIELD_VALUE(params, comp, FIELD_COMPLETION,
                                            NULL);
        if (comp == NULL) {
            return UCS_ERR_INVALID_PARAM;
        }
    }

    memh = params->memh;
    uct_efa_regions_remove(md->regions, &memh->region);
    uct_efa_md_unpin(md, memh, (comp != NULL) ? uct_efa_md_revoked : NULL,
                     comp);
    return UCS_OK;
}

void uct_efa_md_mkey_pack(uct_mem_h tl_memh, uct_efa_range_t range,
                          void *buffer)
{
    const uct_efa_memh_t *memh     = tl_memh;
    const uct_efa_region_t *region = &memh->region;
    uct_efa_rkey_t rkey = {region->key, region->address, region->length,
                           memh->mr.rkey, region->rights};

    /* UCP's cache hides that the program has registered the memory again, which
     * it may have made read-only in between */
    uct_efa_pages_unmark(memh->pages, range, UCT_EFA_PAGE_WRITABLE);

    if (uct_efa_memh_is_stale(memh, range)) {
        rkey.device_key = UCT_EFA_LINK_NO_KEY;
    }

    if (memh->mr.flags & UCT_EFA_MR_NO_REMOTE_WRITE) {
        rkey.rights &= UCT_EFA_RIGHT_GET;
    }

    *(uct_efa_rkey_t *)buffer = rkey;
}

int uct_efa_rkey_is_plausible(const uct_efa_rkey_t *rkey)
{
    unsigned all = UCT_EFA_RIGHT_PUT | UCT_EFA_RIGHT_GET | UCT_EFA_RIGHT_ATOMIC;

    /* A key may give the device no right, but then it does not end in 8 zeros */
    return (rkey->key != 0) && !(rkey->rights & ~all) &&
           ((rkey->rights | rkey->device_key) != 0) &&
           (((rkey->address | rkey->length) >> UCT_EFA_MD_ADDRESS_BITS) == 0);
}

ucs_status_t uct_efa_rkey_unpack(const void *buffer, uct_rkey_t *rkey_p)
{
    uct_efa_rkey_t *rkey;

    /* On this status UCP goes on without a key, and sends the access as messages */
    if (!uct_efa_rkey_is_plausible(buffer) &&
        uct_efa_quirk_unpacks_stray_bytes()) {
        uct_efa_diag(NULL, "ignoring a remote key that no peer has made",
                     "with Open MPI 4, attach the regions of a dynamic window "
                     "from the highest address down");
        return UCS_ERR_UNREACHABLE;
    }

    rkey = ucs_malloc(sizeof(*rkey), "efa_rkey");
    if (rkey == NULL) {
        uct_efa_error(NULL, "out of memory for a remote key", "");
        return UCS_ERR_NO_MEMORY;
    }

    memcpy(rkey, buffer, sizeof(*rkey));
    *rkey_p = (uintptr_t)rkey;
    return UCS_OK;
}

ucs_status_t
uct_efa_rkey_release(uct_component_t *component, uct_rkey_t rkey, void *handle)
{
    if (__atomic_load_n(&uct_efa_retired.md_count, __ATOMIC_RELAXED) == 0) {
        ucs_free((void *)rkey);
    } else {
        uct_efa_retired_replace(ucs_atomic_fadd32(&uct_efa_retired.next, 1),
                                (uct_efa_rkey_t *)rkey);
    }

    return UCS_OK;
}
