/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_region.h"

#include <ucs/datastruct/khash.h>
#include <ucs/debug/log.h>
#include <ucs/debug/memtrack_int.h>

#include <pthread.h>


KHASH_MAP_INIT_INT64(uct_efa_region, const uct_efa_region_t *)

struct uct_efa_regions {
    pthread_rwlock_t lock;
    khash_t(uct_efa_region) by_key;
};


ucs_status_t uct_efa_regions_create(uct_efa_regions_t **regions_p)
{
    uct_efa_regions_t *regions = ucs_malloc(sizeof(*regions), "efa_regions");

    if (regions == NULL) {
        ucs_error("efa: out of memory for the table of memory regions");
        return UCS_ERR_NO_MEMORY;
    }

    /* Busy readers must not keep a registration waiting for ever */
    regions->lock = (pthread_rwlock_t)
            PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    kh_init_inplace(uct_efa_region, &regions->by_key);
    *regions_p = regions;
    return UCS_OK;
}

void uct_efa_regions_destroy(uct_efa_regions_t *regions)
{
    kh_destroy_inplace(uct_efa_region, &regions->by_key);
    pthread_rwlock_destroy(&regions->lock);
    ucs_free(regions);
}

ucs_status_t
uct_efa_regions_add(uct_efa_regions_t *regions, const uct_efa_region_t *region)
{
    ucs_status_t status = UCS_OK;
    khiter_t iter;
    int ret;

    pthread_rwlock_wrlock(&regions->lock);
    iter = kh_put(uct_efa_region, &regions->by_key, region->key, &ret);
    if (ret == UCS_KH_PUT_FAILED) {
        status = UCS_ERR_NO_MEMORY;
    } else if (ret == UCS_KH_PUT_KEY_PRESENT) {
        status = UCS_ERR_ALREADY_EXISTS;
    } else {
        kh_val(&regions->by_key, iter) = region;
    }

    pthread_rwlock_unlock(&regions->lock);
    return status;
}

void uct_efa_regions_remove(uct_efa_regions_t *regions,
                            const uct_efa_region_t *region)
{
    khiter_t iter;

    pthread_rwlock_wrlock(&regions->lock);
    iter = kh_get(uct_efa_region, &regions->by_key, region->key);
    kh_del(uct_efa_region, &regions->by_key, iter);
    pthread_rwlock_unlock(&regions->lock);
}

void uct_efa_regions_lock(uct_efa_regions_t *regions)
{
    pthread_rwlock_rdlock(&regions->lock);
}

void uct_efa_regions_unlock(uct_efa_regions_t *regions)
{
    pthread_rwlock_unlock(&regions->lock);
}

uct_efa_access_t uct_efa_regions_check(const uct_efa_regions_t *regions,
                                       uint64_t key, uint64_t address,
                                       uint64_t length, unsigned right)
{
    khiter_t iter = kh_get(uct_efa_region, &regions->by_key, key);
    const uct_efa_region_t *region;

    if (iter == kh_end(&regions->by_key)) {
        return UCT_EFA_ACCESS_BAD_KEY;
    }

    region = kh_val(&regions->by_key, iter);
    if (!uct_efa_range_contains(region->address, region->length, address,
                                length)) {
        return UCT_EFA_ACCESS_BAD_RANGE;
    }

    return (region->rights & right) ? UCT_EFA_ACCESS_OK :
                                      UCT_EFA_ACCESS_BAD_RIGHTS;
}
