/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_region.h"

#include <ucs/datastruct/khash.h>
#include <ucs/debug/log.h>
#include <ucs/debug/memtrack_int.h>

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

/* Bytes on each side of an access that a probe may answer for too */
#define UCT_EFA_REGION_PROBE_REACH (16 * UCS_MBYTE)

/* Turns that an unmapping gives to accesses which are under way */
#define UCT_EFA_REGION_MAX_YIELDS 100000


/* A cache above us may have joined several buffers into one region, so each of
 * its pages has a fate of its own. */
typedef struct {
    uct_efa_interval_t interval;
    uct_efa_region_t region;
    uct_efa_pages_t pages; /* Its storage follows the entry */
} uct_efa_region_entry_t;


typedef struct {
    uct_efa_range_t range;
    uct_efa_page_mark_t mark;
} uct_efa_region_news_t;


KHASH_MAP_INIT_INT64(uct_efa_region, uct_efa_region_entry_t *)

struct uct_efa_regions {
    pthread_rwlock_t lock;
    khash_t(uct_efa_region) by_key;
    uct_efa_probe_func_t probe;
    void *probe_arg;
    pid_t owner;
    int joins_neighbours;
    int has_had_gpu; /* Until then, no access needs a second lookup */
    /* Taken inside free() too, so nothing is allocated or freed under it */
    pthread_mutex_t address_lock;
    uct_efa_interval_t *by_address;
};


ucs_status_t uct_efa_regions_create(uct_efa_regions_t **regions_p)
{
    uct_efa_regions_t *regions = ucs_calloc(1, sizeof(*regions), "efa_regions");

    if (regions == NULL) {
        uct_efa_error(NULL, "out of memory for the table of memory regions",
                      "");
        return UCS_ERR_NO_MEMORY;
    }

    /* Busy readers must not keep a registration waiting for ever */
    regions->lock = (pthread_rwlock_t)
            PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    regions->owner = getpid();
    pthread_mutex_init(&regions->address_lock, NULL);
    kh_init_inplace(uct_efa_region, &regions->by_key);
    *regions_p = regions;
    return UCS_OK;
}

void uct_efa_regions_set_probe(uct_efa_regions_t *regions,
                               uct_efa_probe_func_t func, void *arg)
{
    regions->probe     = func;
    regions->probe_arg = arg;
}

void uct_efa_regions_join_neighbours(uct_efa_regions_t *regions)
{
    regions->joins_neighbours = 1;
}

void uct_efa_regions_destroy(uct_efa_regions_t *regions)
{
    uct_efa_region_entry_t *entry;

    kh_foreach_value(&regions->by_key, entry, ucs_free(entry))
        ;
    kh_destroy_inplace(uct_efa_region, &regions->by_key);
    pthread_mutex_destroy(&regions->address_lock);
    pthread_rwlock_destroy(&regions->lock);
    ucs_free(regions);
}

ucs_status_t
uct_efa_regions_add(uct_efa_regions_t *regions, const uct_efa_region_t *region)
{
    uct_efa_range_t range = uct_efa_range_make(region->address, region->length);
    size_t pages_size     = uct_efa_pages_size(range);
    uct_efa_region_entry_t *entry;
    khiter_t iter;
    int ret;

    entry = ucs_calloc(1, sizeof(*entry) + pages_size, "efa_region");
    if (entry == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    entry->interval.range = range;
    entry->region         = *region;
    uct_efa_pages_init(&entry->pages, range, entry + 1);

    pthread_rwlock_wrlock(&regions->lock);
    iter = kh_put(uct_efa_region, &regions->by_key, region->key, &ret);
    if ((ret == UCS_KH_PUT_FAILED) || (ret == UCS_KH_PUT_KEY_PRESENT)) {
        pthread_rwlock_unlock(&regions->lock);
        ucs_free(entry);
        return (ret == UCS_KH_PUT_FAILED) ? UCS_ERR_NO_MEMORY :
                                            UCS_ERR_ALREADY_EXISTS;
    }

    kh_val(&regions->by_key, iter) = entry;
    regions->has_had_gpu |= region->is_gpu;
    pthread_rwlock_unlock(&regions->lock);

    pthread_mutex_lock(&regions->address_lock);
    uct_efa_intervals_insert(&regions->by_address, &entry->interval);
    pthread_mutex_unlock(&regions->address_lock);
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

    pthread_mutex_lock(&regions->address_lock);
    uct_efa_intervals_remove(&regions->by_address, &entry->interval);
    pthread_mutex_unlock(&regions->address_lock);
    pthread_rwlock_unlock(&regions->lock);
    ucs_free(entry);
}

uct_efa_pages_t *uct_efa_regions_pages(uct_efa_regions_t *regions, uint64_t key)
{
    uct_efa_region_entry_t *entry;

    pthread_rwlock_rdlock(&regions->lock);
    entry = kh_val(&regions->by_key,
                   kh_get(uct_efa_region, &regions->by_key, key));
    pthread_rwlock_unlock(&regions->lock);
    return &entry->pages;
}

/* There, a busy lock may belong to a thread that the fork has left behind. The
 * child serves no peer, so it need not wait for any. */
static int uct_efa_regions_in_child(const uct_efa_regions_t *regions)
{
    return getpid() != regions->owner;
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

        if (uct_efa_regions_in_child(regions)) {
            return;
        }

        sched_yield();
    }
}

static void uct_efa_region_mark(uct_efa_interval_t *interval, void *arg)
{
    const uct_efa_region_news_t *news = arg;

    uct_efa_pages_mark(&ucs_container_of(interval, uct_efa_region_entry_t,
                                         interval)
                                ->pages,
                       news->range, news->mark);
}

void uct_efa_regions_mark(uct_efa_regions_t *regions, uct_efa_range_t range,
                          uct_efa_page_mark_t mark)
{
    uct_efa_region_news_t news = {range, mark};
    size_t count;

    if (pthread_mutex_trylock(&regions->address_lock) != 0) {
        if (uct_efa_regions_in_child(regions)) {
            return;
        }

        pthread_mutex_lock(&regions->address_lock);
    }

    count = uct_efa_intervals_visit(regions->by_address, range,
                                    uct_efa_region_mark, &news);
    pthread_mutex_unlock(&regions->address_lock);
    if (count > 0) {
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

static uct_efa_page_mark_t uct_efa_region_mark_for(unsigned right)
{
    return (right == UCT_EFA_RIGHT_GET) ? UCT_EFA_PAGE_READABLE :
                                          UCT_EFA_PAGE_WRITABLE;
}

/* A refusal is not remembered, as mprotect() may grant the right unseen */
static UCS_F_NOINLINE uct_efa_access_t uct_efa_region_probe(
        const uct_efa_regions_t *regions, uct_efa_region_entry_t *entry,
        uct_efa_range_t access, unsigned right)
{
    uint64_t before = ucs_min(access.start, UCT_EFA_REGION_PROBE_REACH);
    uct_efa_probe_t probe;

    if (uct_efa_pages_any(&entry->pages, access, UCT_EFA_PAGE_UNMAPPED)) {
        return UCT_EFA_ACCESS_BAD_KEY;
    }

    if ((regions->probe == NULL) || (access.start == access.end)) {
        return UCT_EFA_ACCESS_OK;
    }

    probe.access       = access;
    probe.window.start = access.start - before;
    probe.window.end =
            uct_efa_range_make(access.end, UCT_EFA_REGION_PROBE_REACH).end;
    probe.window   = uct_efa_range_overlap(probe.window, entry->interval.range);
    probe.is_write = (right != UCT_EFA_RIGHT_GET);
    probe.is_disturbed = uct_efa_pages_any(&entry->pages, access,
                                           UCT_EFA_PAGE_DISTURBED);
    if (!regions->probe(regions->probe_arg, &probe)) {
        return probe.is_disturbed ? UCT_EFA_ACCESS_BAD_KEY :
                                    UCT_EFA_ACCESS_BAD_RIGHTS;
    }

    uct_efa_pages_mark(&entry->pages, probe.window,
                       uct_efa_region_mark_for(right));
    return UCT_EFA_ACCESS_OK;
}

/* The access lies within the entry's region */
static UCS_F_ALWAYS_INLINE uct_efa_access_t uct_efa_region_check(
        const uct_efa_regions_t *regions, uct_efa_region_entry_t *entry,
        uct_efa_range_t access, unsigned right)
{
    if (!(entry->region.rights & right)) {
        return UCT_EFA_ACCESS_BAD_RIGHTS;
    }

    /* The device has no atomic operations, and judges the rest itself */
    if (ucs_unlikely(entry->region.is_gpu)) {
        return (right == UCT_EFA_RIGHT_ATOMIC) ? UCT_EFA_ACCESS_GPU_ATOMIC :
                                                 UCT_EFA_ACCESS_OK;
    }

    /* A page is called disturbed before it changes, and nothing tells when that
     * is over. So no answer about such a page is final. */
    if (ucs_likely(uct_efa_pages_all(&entry->pages, access,
                                     uct_efa_region_mark_for(right))) &&
        !uct_efa_pages_any(&entry->pages, access, UCT_EFA_PAGE_DISTURBED)) {
        return UCT_EFA_ACCESS_OK;
    }

    return uct_efa_region_probe(regions, entry, access, right);
}

/* Of the regions that follow, the one that starts last is the neighbour. Others
 * are larger registrations that a cache may have kept. */
static void uct_efa_region_pick_next(uct_efa_interval_t *interval, void *arg)
{
    uct_efa_interval_t **next_p = arg;

    if ((*next_p == NULL) || (interval->range.start > (*next_p)->range.start)) {
        *next_p = interval;
    }
}

static UCS_F_NOINLINE uct_efa_access_t uct_efa_region_check_neighbours(
        uct_efa_regions_t *regions, uct_efa_interval_t *interval,
        uct_efa_range_t access, unsigned right)
{
    uct_efa_access_t result = UCT_EFA_ACCESS_OK;
    uct_efa_region_entry_t *entry;
    uct_efa_range_t part, next_byte;

    while (interval != NULL) {
        /* One copy cannot have the keys of two regions */
        entry = ucs_container_of(interval, uct_efa_region_entry_t, interval);
        if (entry->region.is_gpu) {
            break;
        }

        part = uct_efa_range_overlap(interval->range, access);
        if (part.start < part.end) {
            result = uct_efa_region_check(regions, entry, part, right);
        }

        if ((result != UCT_EFA_ACCESS_OK) ||
            (interval->range.end >= access.end)) {
            return result;
        }

        next_byte = uct_efa_range_make(interval->range.end, 1);
        interval  = NULL;
        pthread_mutex_lock(&regions->address_lock);
        uct_efa_intervals_visit(regions->by_address, next_byte,
                                uct_efa_region_pick_next, &interval);
        pthread_mutex_unlock(&regions->address_lock);
    }

    return UCT_EFA_ACCESS_BAD_RANGE;
}

uct_efa_access_t uct_efa_regions_check(uct_efa_regions_t *regions, uint64_t key,
                                       uint64_t address, uint64_t length,
                                       unsigned right)
{
    khiter_t iter          = kh_get(uct_efa_region, &regions->by_key, key);
    uct_efa_range_t access = uct_efa_range_make(address, length);
    uct_efa_region_entry_t *entry;

    if (iter == kh_end(&regions->by_key)) {
        return UCT_EFA_ACCESS_BAD_KEY;
    }

    entry = kh_val(&regions->by_key, iter);
    if (ucs_likely(uct_efa_range_contains(entry->region.address,
                                          entry->region.length, address,
                                          length))) {
        return uct_efa_region_check(regions, entry, access, right);
    }

    return (regions->joins_neighbours && (address >= entry->region.address) &&
            (access.end != UINT64_MAX)) ?
                   uct_efa_region_check_neighbours(regions, &entry->interval,
                                                   access, right) :
                   UCT_EFA_ACCESS_BAD_RANGE;
}

uct_efa_span_t uct_efa_regions_span(uct_efa_regions_t *regions, uint64_t key,
                                    uint64_t address, uint32_t length)
{
    const uct_efa_region_t *region;

    if (ucs_unlikely(regions->has_had_gpu)) {
        region = &kh_val(&regions->by_key,
                         kh_get(uct_efa_region, &regions->by_key, key))
                          ->region;
        if (region->is_gpu) {
            return (uct_efa_span_t){(void *)address, length, region->lkey, 1,
                                    region->rkey};
        }
    }

    return uct_efa_span_host((void *)address, length);
}
