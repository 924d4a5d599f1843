/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_region.h"

#include <ucs/datastruct/khash.h>
#include <ucs/datastruct/list.h>
#include <ucs/debug/log.h>
#include <ucs/debug/memtrack_int.h>

#include <pthread.h>
#include <sched.h>

/* Further ones widen the nearest */
#define UCT_EFA_REGION_MAX_HOLES 4

/* Turns that an unmapping gives to accesses which are under way */
#define UCT_EFA_REGION_MAX_YIELDS 100000


typedef struct {
    uint64_t start;
    uint64_t end;
} uct_efa_hole_t;


/* A cache above us may have joined several buffers into one region, so what is
 * still mapped stays accessible. Holes only grow, and are read atomically. */
typedef struct {
    uct_efa_region_t region;
    ucs_list_link_t list;
    unsigned hole_count;
    uct_efa_hole_t holes[UCT_EFA_REGION_MAX_HOLES];
} uct_efa_region_entry_t;


KHASH_MAP_INIT_INT64(uct_efa_region, uct_efa_region_entry_t *)

struct uct_efa_regions {
    pthread_rwlock_t lock;
    khash_t(uct_efa_region) by_key;
    /* Taken inside free() too, so nothing at all is called under it */
    pthread_mutex_t list_lock;
    ucs_list_link_t list;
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
    pthread_mutex_init(&regions->list_lock, NULL);
    ucs_list_head_init(&regions->list);
    kh_init_inplace(uct_efa_region, &regions->by_key);
    *regions_p = regions;
    return UCS_OK;
}

void uct_efa_regions_destroy(uct_efa_regions_t *regions)
{
    uct_efa_region_entry_t *entry, *next;

    ucs_list_for_each_safe(entry, next, &regions->list, list) {
        ucs_free(entry);
    }

    kh_destroy_inplace(uct_efa_region, &regions->by_key);
    pthread_mutex_destroy(&regions->list_lock);
    pthread_rwlock_destroy(&regions->lock);
    ucs_free(regions);
}

ucs_status_t
uct_efa_regions_add(uct_efa_regions_t *regions, const uct_efa_region_t *region)
{
    uct_efa_region_entry_t *entry = ucs_malloc(sizeof(*entry), "efa_region");
    khiter_t iter;
    int ret;

    if (entry == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    entry->region     = *region;
    entry->hole_count = 0;

    pthread_rwlock_wrlock(&regions->lock);
    iter = kh_put(uct_efa_region, &regions->by_key, region->key, &ret);
    if ((ret == UCS_KH_PUT_FAILED) || (ret == UCS_KH_PUT_KEY_PRESENT)) {
        pthread_rwlock_unlock(&regions->lock);
        ucs_free(entry);
        return (ret == UCS_KH_PUT_FAILED) ? UCS_ERR_NO_MEMORY :
                                            UCS_ERR_ALREADY_EXISTS;
    }

    kh_val(&regions->by_key, iter) = entry;
    pthread_rwlock_unlock(&regions->lock);

    pthread_mutex_lock(&regions->list_lock);
    ucs_list_add_tail(&regions->list, &entry->list);
    pthread_mutex_unlock(&regions->list_lock);
    return UCS_OK;
}

void uct_efa_regions_remove(uct_efa_regions_t *regions,
                            const uct_efa_region_t *region)
{
    uct_efa_region_entry_t *entry;
    khiter_t iter;

    pthread_rwlock_wrlock(&regions->lock);
    iter  = kh_get(uct_efa_region, &regions->by_key, region->key);
    entry = kh_val(&regions->by_key, iter);
    kh_del(uct_efa_region, &regions->by_key, iter);
    pthread_rwlock_unlock(&regions->lock);

    pthread_mutex_lock(&regions->list_lock);
    ucs_list_del(&entry->list);
    pthread_mutex_unlock(&regions->list_lock);
    ucs_free(entry);
}

/* 0 if the range touches the hole */
static uint64_t
uct_efa_hole_distance(const uct_efa_hole_t *hole, uint64_t start, uint64_t end)
{
    if (start > hole->end) {
        return start - hole->end;
    }

    return (end < hole->start) ? (hole->start - end) : 0;
}

static void uct_efa_region_add_hole(uct_efa_region_entry_t *entry,
                                    uint64_t start, uint64_t end)
{
    uct_efa_hole_t *nearest = NULL;
    uint64_t least          = UINT64_MAX;
    uint64_t distance;
    unsigned i;

    for (i = 0; i < entry->hole_count; ++i) {
        distance = uct_efa_hole_distance(&entry->holes[i], start, end);
        if (distance <= least) {
            least   = distance;
            nearest = &entry->holes[i];
        }
    }

    if ((nearest != NULL) &&
        ((least == 0) || (i == UCT_EFA_REGION_MAX_HOLES))) {
        __atomic_store_n(&nearest->start, ucs_min(nearest->start, start),
                         __ATOMIC_RELAXED);
        __atomic_store_n(&nearest->end, ucs_max(nearest->end, end),
                         __ATOMIC_RELAXED);
    } else {
        entry->holes[i] = (uct_efa_hole_t){start, end};
        __atomic_store_n(&entry->hole_count, i + 1, __ATOMIC_RELEASE);
    }
}

/* The wait is bounded, as an unmapping can come from anywhere: from a thread
 * that holds the lock, or holds the allocator's while such a thread wants it. */
static void uct_efa_regions_quiesce(uct_efa_regions_t *regions)
{
    unsigned i;

    for (i = 0; i < UCT_EFA_REGION_MAX_YIELDS; ++i) {
        if (pthread_rwlock_trywrlock(&regions->lock) == 0) {
            pthread_rwlock_unlock(&regions->lock);
            return;
        }

        sched_yield();
    }
}

void uct_efa_regions_unmap(uct_efa_regions_t *regions, uint64_t address,
                           uint64_t length)
{
    uint64_t end = address + length;
    int is_hit   = 0;
    uct_efa_region_entry_t *entry;

    pthread_mutex_lock(&regions->list_lock);
    ucs_list_for_each(entry, &regions->list, list) {
        if ((length > 0) && (entry->region.address < end) &&
            (address < (entry->region.address + entry->region.length))) {
            uct_efa_region_add_hole(entry, address, end);
            is_hit = 1;
        }
    }

    pthread_mutex_unlock(&regions->list_lock);
    if (is_hit) {
        uct_efa_regions_quiesce(regions);
    }
}

void uct_efa_regions_lock(uct_efa_regions_t *regions)
{
    pthread_rwlock_rdlock(&regions->lock);
}

void uct_efa_regions_unlock(uct_efa_regions_t *regions)
{
    pthread_rwlock_unlock(&regions->lock);
}

static int uct_efa_region_has_hole(const uct_efa_region_entry_t *entry,
                                   uint64_t start, uint64_t end)
{
    unsigned i = __atomic_load_n(&entry->hole_count, __ATOMIC_ACQUIRE);

    while (i-- > 0) {
        if ((start < __atomic_load_n(&entry->holes[i].end, __ATOMIC_RELAXED)) &&
            (end > __atomic_load_n(&entry->holes[i].start, __ATOMIC_RELAXED))) {
            return 1;
        }
    }

    return 0;
}

uct_efa_access_t uct_efa_regions_check(const uct_efa_regions_t *regions,
                                       uint64_t key, uint64_t address,
                                       uint64_t length, unsigned right)
{
    khiter_t iter = kh_get(uct_efa_region, &regions->by_key, key);
    const uct_efa_region_entry_t *entry;

    if (iter == kh_end(&regions->by_key)) {
        return UCT_EFA_ACCESS_BAD_KEY;
    }

    entry = kh_val(&regions->by_key, iter);
    if (!uct_efa_range_contains(entry->region.address, entry->region.length,
                                address, length)) {
        return UCT_EFA_ACCESS_BAD_RANGE;
    }

    if (uct_efa_region_has_hole(entry, address, address + length)) {
        return UCT_EFA_ACCESS_BAD_KEY;
    }

    return (entry->region.rights & right) ? UCT_EFA_ACCESS_OK :
                                            UCT_EFA_ACCESS_BAD_RIGHTS;
}
