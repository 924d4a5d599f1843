/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_compat.h"


static ucs_mpool_ops_t uct_efa_mpool_ops = {
        .chunk_alloc   = ucs_mpool_chunk_malloc,
        .chunk_release = ucs_mpool_chunk_free};

ucs_status_t uct_efa_mpool_init(ucs_mpool_t *mp, size_t elem_size,
                                unsigned elems_per_chunk, const char *name)
{
#if UCT_EFA_UCX_SINCE(14)
    ucs_mpool_params_t params;

    ucs_mpool_params_reset(&params);
    params.elem_size       = elem_size;
    params.alignment       = UCS_SYS_CACHE_LINE_SIZE;
    params.elems_per_chunk = elems_per_chunk;
    params.ops             = &uct_efa_mpool_ops;
    params.name            = name;
    return ucs_mpool_init(&params, mp);
#else
    return ucs_mpool_init(mp, 0, elem_size, 0, UCS_SYS_CACHE_LINE_SIZE,
                          elems_per_chunk, UINT_MAX, &uct_efa_mpool_ops, name);
#endif
}

ucs_sys_device_t
uct_efa_compat_sys_device(const char *address, const char *name)
{
    ucs_sys_device_t device;

    if (ucs_topo_find_device_by_bdf_name(address, &device) != UCS_OK) {
        return UCS_SYS_DEVICE_ID_UNKNOWN;
    }

#if UCT_EFA_UCX_SINCE(14)
    /* The lowest priority, so that a name from UCX's own transports stays */
    ucs_topo_sys_device_set_name(device, name, 1);
#else
    ucs_topo_sys_device_set_name(device, name);
#endif
    return device;
}

int uct_efa_async_try_block(ucs_async_context_t *async)
{
    if (async->mode == UCS_ASYNC_MODE_THREAD_SPINLOCK) {
        return ucs_recursive_spin_trylock(&async->thread.spinlock);
    }

    if (pthread_mutex_trylock(&async->thread.mutex.lock) != 0) {
        return 0;
    }

    /* The mutex is recursive, and this leaves UCS's own bookkeeping to UCS */
    UCS_ASYNC_BLOCK(async);
    pthread_mutex_unlock(&async->thread.mutex.lock);
    return 1;
}
