/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_BUF_H_
#define UCT_EFA_BUF_H_

/* Copies of received data, which free the link's own buffers */

#include "efa_types.h"

BEGIN_C_DECLS

/** Returns NULL, and counts a drop, if memory has run out. */
static UCS_F_ALWAYS_INLINE uct_efa_buf_t *
uct_efa_buf_alloc(uct_efa_flow_t *flow, uint8_t type, uint8_t arg,
                  size_t length)
{
    unsigned pool = uct_efa_pool_select(sizeof(uct_efa_buf_t) + length);
    uct_efa_buf_t *buf;

    buf = (uct_efa_buf_t *)uct_efa_pool_get(&flow->proto->pools, pool);
    if (ucs_unlikely(buf == NULL)) {
        UCT_EFA_COUNT(flow->proto, drop_no_memory);
        return NULL;
    }

    buf->flow   = flow;
    buf->epoch  = flow->rx.epoch;
    buf->length = length;
    buf->offset = 0;
    buf->type   = type;
    buf->arg    = arg;
    buf->pool   = pool;
    return buf;
}


static UCS_F_ALWAYS_INLINE void uct_efa_buf_free(uct_efa_buf_t *buf)
{
    uct_efa_pool_put(&buf->flow->proto->pools, buf->pool, buf);
}


/** Free the buffer in a slot, if there is one. */
static UCS_F_ALWAYS_INLINE void uct_efa_buf_clear(uct_efa_buf_t **slot)
{
    if (*slot != NULL) {
        uct_efa_buf_free(*slot);
        *slot = NULL;
    }
}

END_C_DECLS

#endif
