/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_pool.h"

#include <ucs/debug/memtrack_int.h>

#define UCT_EFA_POOL_CHUNK_SIZE (128 * UCS_KBYTE)


static void uct_efa_pools_release(uct_efa_pools_t *pools, unsigned count)
{
    while (count-- > 0) {
        ucs_mpool_cleanup(&pools->mp[count], 0);
    }
}

ucs_status_t uct_efa_pools_init(uct_efa_pools_t *pools)
{
    ucs_status_t status;
    unsigned index;
    size_t size;

    pools->in_use = 0;
    ucs_list_head_init(&pools->heap);
    for (index = 0; index < UCT_EFA_POOL_COUNT; ++index) {
        size   = uct_efa_pool_sizes[index];
        status = uct_efa_mpool_init(&pools->mp[index], size,
                                    ucs_max(UCT_EFA_POOL_CHUNK_SIZE / size, 4),
                                    "efa_buffers");
        if (status != UCS_OK) {
            uct_efa_pools_release(pools, index);
            return status;
        }
    }

    return UCS_OK;
}

void uct_efa_pools_cleanup(uct_efa_pools_t *pools)
{
    ucs_list_link_t *link, *next;

    for (link = pools->heap.next; link != &pools->heap; link = next) {
        next = link->next;
        ucs_free(link);
    }

    uct_efa_pools_release(pools, UCT_EFA_POOL_COUNT);
}

void *uct_efa_heap_alloc(uct_efa_pools_t *pools, size_t size)
{
    ucs_list_link_t *link = ucs_malloc(sizeof(*link) + size, "efa_copy");

    if (link == NULL) {
        return NULL;
    }

    ucs_list_add_tail(&pools->heap, link);
    return link + 1;
}

void uct_efa_heap_free(void *ptr)
{
    ucs_list_link_t *link = (ucs_list_link_t *)ptr - 1;

    ucs_list_del(link);
    ucs_free(link);
}
