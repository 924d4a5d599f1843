/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* The cache of efa_rcache.h. It is in this layer because ucs_rcache differs
 * between the releases of UCX. */

#include "efa_compat.h"

#include "efa_rcache.h"

#if !UCT_EFA_UCP_REUSES_MEMORY

#include <ucm/api/ucm.h>
#include <ucs/async/pipe.h>
#include <ucs/memory/rcache.h>
#include <ucs/memory/rcache_int.h>
#include <ucs/sys/sys.h>

/* Of the handler in ucs_rcache. UCM calls those with higher numbers later. */
#define UCT_EFA_RCACHE_PRIORITY 1000

/* Above every address that a process can map */
#define UCT_EFA_RCACHE_ADDRESS_END UCS_BIT(57)


struct uct_efa_rcache {
    uct_efa_rcache_params_t params;
    ucs_rcache_t *rcache;
    ucs_async_pipe_t pipe; /* Has the async thread deregister */
    ucs_list_link_t list;  /* In uct_efa_rcaches */
};


struct uct_efa_rcache_entry {
    ucs_rcache_region_t super;
    void *registration; /* NULL in an entry that is about to be removed */
};


static UCS_LIST_HEAD(uct_efa_rcaches);
static pthread_mutex_t uct_efa_rcaches_lock = PTHREAD_MUTEX_INITIALIZER;


/* UCS would keep a failed region and merge later ones with it, so a failure
 * becomes an empty entry. Only a merged region fails, to be tried unmerged. */
static ucs_status_t
uct_efa_rcache_reg(void *context, ucs_rcache_t *rcache, void *is_wanted,
                   ucs_rcache_region_t *region, uint16_t flags)
{
    const uct_efa_rcache_params_t *params = context;
    uct_efa_rcache_entry_t *entry         = (uct_efa_rcache_entry_t *)region;

    entry->registration = NULL;
    if (is_wanted == NULL) {
        return UCS_OK;
    }

    entry->registration = params->reg(params->arg, (void *)region->super.start,
                                      region->super.end - region->super.start);
    return ((entry->registration == NULL) &&
            (flags & UCS_RCACHE_MEM_REG_HIDE_ERRORS)) ?
                   UCS_ERR_IO_ERROR :
                   UCS_OK;
}

static void uct_efa_rcache_dereg(void *context, ucs_rcache_t *rcache,
                                 ucs_rcache_region_t *region)
{
    const uct_efa_rcache_params_t *params = context;
    uct_efa_rcache_entry_t *entry         = (uct_efa_rcache_entry_t *)region;

    if (entry->registration != NULL) {
        params->dereg(entry->registration);
    }
}

static void uct_efa_rcache_dump(void *context, ucs_rcache_t *rcache,
                                ucs_rcache_region_t *region, char *buffer,
                                size_t max)
{
    snprintf(buffer, max, "registration %p",
             ((uct_efa_rcache_entry_t *)region)->registration);
}

static const ucs_rcache_ops_t uct_efa_rcache_ops = {
        .mem_reg     = uct_efa_rcache_reg,
        .mem_dereg   = uct_efa_rcache_dereg,
        .dump_region = uct_efa_rcache_dump};

static void uct_efa_rcache_ignore(void *arg)
{
}

void uct_efa_rcache_put(uct_efa_rcache_t *cache, uct_efa_rcache_entry_t *entry,
                        void (*revoked)(void *arg), void *arg)
{
    if (revoked != NULL) {
        ucs_rcache_region_invalidate(cache->rcache, &entry->super, revoked,
                                     arg);
    }

    ucs_rcache_region_put(cache->rcache, &entry->super);
}

static uct_efa_rcache_entry_t *
uct_efa_rcache_lookup(uct_efa_rcache_t *cache, void *address, size_t length,
                      int is_wanted)
{
    uct_efa_rcache_entry_t *entry;
    ucs_rcache_region_t *region;

    if (ucs_rcache_get(cache->rcache, address, length, PROT_READ | PROT_WRITE,
                       is_wanted ? cache : NULL, &region) != UCS_OK) {
        return NULL;
    }

    entry = (uct_efa_rcache_entry_t *)region;
    if (is_wanted && (entry->registration != NULL)) {
        return entry;
    }

    uct_efa_rcache_put(cache, entry, uct_efa_rcache_ignore, NULL);
    return NULL;
}

uct_efa_rcache_entry_t *uct_efa_rcache_get(uct_efa_rcache_t *cache,
                                           void *address, size_t length,
                                           void **registration_p)
{
    uct_efa_rcache_entry_t *entry;

    /* UCS asserts that a range does not wrap */
    if (((uintptr_t)address | length) >= UCT_EFA_RCACHE_ADDRESS_END) {
        return NULL;
    }

    entry = uct_efa_rcache_lookup(cache, address, length, 1);
    if (entry != NULL) {
        *registration_p = entry->registration;
    }

    return entry;
}

/* UCS has no call for either, but a miss deregisters all that was unmapped, and
 * evicts all that it overlaps */
static void uct_efa_rcache_sweep(uct_efa_rcache_t *cache, size_t end)
{
    uct_efa_rcache_lookup(cache, NULL, end, 0);
}

static void
uct_efa_rcache_collect(int fd, ucs_event_set_types_t events, void *arg)
{
    uct_efa_rcache_t *cache = arg;

    ucs_async_pipe_drain(&cache->pipe);
    uct_efa_rcache_sweep(cache, 1);
}

/* UCS leaves an unmapped region registered until some later event. This may run
 * inside free(), where deregistering could deadlock. */
static void
uct_efa_rcache_unmapped(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    uct_efa_rcache_t *cache = arg;

    if (__atomic_load_n(&cache->rcache->unreleased_size, __ATOMIC_RELAXED) >
        0) {
        ucs_async_pipe_push(&cache->pipe);
    }
}

static void uct_efa_rcaches_hold(void)
{
    pthread_mutex_lock(&uct_efa_rcaches_lock);
}

static void uct_efa_rcaches_release(void)
{
    pthread_mutex_unlock(&uct_efa_rcaches_lock);
}

void uct_efa_rcache_purge_all(void)
{
    uct_efa_rcache_t *cache;

    uct_efa_rcaches_hold();
    ucs_list_for_each(cache, &uct_efa_rcaches, list) {
        uct_efa_rcache_sweep(cache, UCT_EFA_RCACHE_ADDRESS_END);
    }

    uct_efa_rcaches_release();
}

/* UCS takes a spinlock inside free(), and its holder may not have come along
 * into the child. Taking it before the fork would deadlock with the allocator's
 * own locks. So the child frees it, and drops the lists that it guards. */
static void uct_efa_rcaches_forked(void)
{
    uct_efa_rcache_t *cache;

    ucs_list_for_each(cache, &uct_efa_rcaches, list) {
        if (!ucs_spin_try_lock(&cache->rcache->lock)) {
            ucs_queue_head_init(&cache->rcache->inv_q);
            ucs_list_head_init(&cache->rcache->gc_list);
        }

        ucs_spin_unlock(&cache->rcache->lock);
    }

    uct_efa_rcaches_release();
}

static void uct_efa_rcaches_watch_forks(void)
{
    pthread_atfork(uct_efa_rcaches_hold, uct_efa_rcaches_release,
                   uct_efa_rcaches_forked);
}

static ucs_status_t uct_efa_rcache_open(uct_efa_rcache_t *cache)
{
    ucs_rcache_params_t params = {
            .region_struct_size = sizeof(uct_efa_rcache_entry_t),
            .alignment          = ucs_get_page_size(),
            .max_alignment      = ucs_get_page_size(),
            .ucm_events         = UCM_EVENT_VM_UNMAPPED,
            .ucm_event_priority = UCT_EFA_RCACHE_PRIORITY,
            .ops                = &uct_efa_rcache_ops,
            .context            = &cache->params,
            .max_regions        = cache->params.max_entries,
            .max_size           = cache->params.max_bytes,
            .max_unreleased     = SIZE_MAX,
    };

    if (cache->params.purge_on_fork) {
        params.flags |= UCS_RCACHE_FLAG_PURGE_ON_FORK;
    }

    return ucs_rcache_create(&params, cache->params.name, ucs_stats_get_root(),
                             &cache->rcache);
}

static ucs_status_t uct_efa_rcache_watch(uct_efa_rcache_t *cache)
{
    ucs_status_t status = ucs_async_pipe_create(&cache->pipe);

    if (status != UCS_OK) {
        return status;
    }

    status = ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD,
                                         ucs_async_pipe_rfd(&cache->pipe),
                                         UCS_EVENT_SET_EVREAD,
                                         uct_efa_rcache_collect, cache, NULL);
    if (status != UCS_OK) {
        goto err_destroy_pipe;
    }

    status = ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED,
                                   UCT_EFA_RCACHE_PRIORITY + 1,
                                   uct_efa_rcache_unmapped, cache);
    if (status != UCS_OK) {
        goto err_remove_handler;
    }

    return UCS_OK;

err_remove_handler:
    ucs_async_remove_handler(ucs_async_pipe_rfd(&cache->pipe), 1);
err_destroy_pipe:
    ucs_async_pipe_destroy(&cache->pipe);
    return status;
}

uct_efa_rcache_t *uct_efa_rcache_create(const uct_efa_rcache_params_t *params)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    uct_efa_rcache_t *cache    = ucs_malloc(sizeof(*cache), "efa_rcache");

    if (cache == NULL) {
        return NULL;
    }

    cache->params = *params;
    if (uct_efa_rcache_open(cache) != UCS_OK) {
        goto err_free;
    }

    if (uct_efa_rcache_watch(cache) != UCS_OK) {
        goto err_close;
    }

    pthread_once(&once, uct_efa_rcaches_watch_forks);
    uct_efa_rcaches_hold();
    ucs_list_add_tail(&uct_efa_rcaches, &cache->list);
    uct_efa_rcaches_release();
    return cache;

err_close:
    ucs_rcache_destroy(cache->rcache);
err_free:
    ucs_free(cache);
    return NULL;
}

void uct_efa_rcache_destroy(uct_efa_rcache_t *cache)
{
    uct_efa_rcaches_hold();
    ucs_list_del(&cache->list);
    uct_efa_rcaches_release();

    ucm_unset_event_handler(UCM_EVENT_VM_UNMAPPED, uct_efa_rcache_unmapped,
                            cache);
    ucs_async_remove_handler(ucs_async_pipe_rfd(&cache->pipe), 1);
    ucs_async_pipe_destroy(&cache->pipe);
    ucs_rcache_destroy(cache->rcache);
    ucs_free(cache);
}

#else

/* UCP has the cache. None is made here, so the rest only has to link. */

uct_efa_rcache_t *uct_efa_rcache_create(const uct_efa_rcache_params_t *params)
{
    return NULL;
}

void uct_efa_rcache_destroy(uct_efa_rcache_t *cache)
{
}

uct_efa_rcache_entry_t *uct_efa_rcache_get(uct_efa_rcache_t *cache,
                                           void *address, size_t length,
                                           void **registration_p)
{
    return NULL;
}

void uct_efa_rcache_put(uct_efa_rcache_t *cache, uct_efa_rcache_entry_t *entry,
                        void (*revoked)(void *arg), void *arg)
{
}

void uct_efa_rcache_purge_all(void)
{
}

#endif
