/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_POOL_H_
#define UCT_EFA_POOL_H_

/* Memory pools in a few sizes, for everything that the data path allocates. The sizes
 * are a full packet or message with its headroom, which ucs_mpool_set would round up to
 * twice as much. */

#include <uct/efa/wire/efa_wire.h>

#include <ucs/datastruct/list.h>
#include <ucs/debug/assert.h>
#include <ucs/datastruct/mpool.inl>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(_ptr, _size)
#define ASAN_UNPOISON_MEMORY_REGION(_ptr, _size)
#endif

BEGIN_C_DECLS

/* Room for the structure in front of a buffer's data */
#define UCT_EFA_POOL_HEADROOM 208

#define UCT_EFA_POOL_COUNT 5


typedef struct uct_efa_pools {
    ucs_mpool_t mp[UCT_EFA_POOL_COUNT];
    ucs_list_link_t heap;
    size_t in_use; /* Bytes, in the pools */
} uct_efa_pools_t;


static const uint32_t uct_efa_pool_sizes[UCT_EFA_POOL_COUNT] = {
        120, /* With its pool header, two cache lines */
        UCT_EFA_POOL_HEADROOM + 296, UCT_EFA_POOL_HEADROOM + 2304,
        UCT_EFA_POOL_HEADROOM + UCT_EFA_LINK_MAX_MTU,
        UCT_EFA_POOL_HEADROOM + UCT_EFA_AM_MAX};


ucs_status_t uct_efa_pools_init(uct_efa_pools_t *pools);


/** Objects still in use are released too. */
void uct_efa_pools_cleanup(uct_efa_pools_t *pools);


/** Memory of any size, off the data path, that goes away with the pools. */
void *uct_efa_heap_alloc(uct_efa_pools_t *pools, size_t size);


void uct_efa_heap_free(void *ptr);


/** The pool for objects of @a size bytes */
static UCS_F_ALWAYS_INLINE unsigned uct_efa_pool_select(size_t size)
{
    unsigned index = 0;

    while ((index < (UCT_EFA_POOL_COUNT - 1)) &&
           (size > uct_efa_pool_sizes[index])) {
        ++index;
    }

    ucs_assert(size <= uct_efa_pool_sizes[index]);
    return index;
}


static UCS_F_ALWAYS_INLINE void *
uct_efa_pool_get(uct_efa_pools_t *pools, unsigned index)
{
    void *obj = ucs_mpool_get_inline(&pools->mp[index]);

    if (ucs_likely(obj != NULL)) {
        pools->in_use += uct_efa_pool_sizes[index];
        ASAN_UNPOISON_MEMORY_REGION(obj, uct_efa_pool_sizes[index]);
    }

    return obj;
}


static UCS_F_ALWAYS_INLINE void
uct_efa_pool_put(uct_efa_pools_t *pools, unsigned index, void *obj)
{
    pools->in_use -= uct_efa_pool_sizes[index];
    ASAN_POISON_MEMORY_REGION(obj, uct_efa_pool_sizes[index]);
    ucs_mpool_put_inline(obj);
}

END_C_DECLS

#endif
