/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_evict.h"

#include <ucm/api/ucm.h>

#include <pthread.h>


static UCS_LIST_HEAD(uct_efa_evict_entries);
static pthread_mutex_t uct_efa_evict_lock = PTHREAD_MUTEX_INITIALIZER;

/* Not thread-local, as the first use of such a variable may allocate memory, and
 * handlers run inside free() */
static pthread_t uct_efa_evict_reporter;


void uct_efa_evict_add(uct_efa_evictable_t *entry, uct_efa_range_t range)
{
    entry->range = range;
    pthread_mutex_lock(&uct_efa_evict_lock);
    ucs_list_add_tail(&uct_efa_evict_entries, &entry->list);
    pthread_mutex_unlock(&uct_efa_evict_lock);
}

void uct_efa_evict_remove(uct_efa_evictable_t *entry)
{
    if (entry->range.end != 0) {
        pthread_mutex_lock(&uct_efa_evict_lock);
        ucs_list_del(&entry->list);
        pthread_mutex_unlock(&uct_efa_evict_lock);
    }
}

/* A cache only notes the range here, as the event could come from inside free() */
static void uct_efa_evict_report(uct_efa_range_t range)
{
    __atomic_store_n(&uct_efa_evict_reporter, pthread_self(), __ATOMIC_RELAXED);
    ucm_vm_munmap((void *)range.start, range.end - range.start);
    __atomic_store_n(&uct_efa_evict_reporter, 0, __ATOMIC_RELAXED);
}

void uct_efa_evict_all(uct_efa_range_t refused)
{
    uct_efa_evictable_t *entry;

    pthread_mutex_lock(&uct_efa_evict_lock);
    if (!ucs_list_is_empty(&uct_efa_evict_entries) && (refused.end != 0)) {
        uct_efa_evict_report(refused);
    }

    while (!ucs_list_is_empty(&uct_efa_evict_entries)) {
        entry = ucs_list_extract_head(&uct_efa_evict_entries,
                                      uct_efa_evictable_t, list);
        ucs_list_head_init(&entry->list);
        uct_efa_evict_report(entry->range);
    }

    pthread_mutex_unlock(&uct_efa_evict_lock);
}

int uct_efa_evict_is_reporting(void)
{
    return pthread_equal(__atomic_load_n(&uct_efa_evict_reporter,
                                         __ATOMIC_RELAXED),
                         pthread_self());
}
