/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_BUF_H_
#define UCT_EFA_BUF_H_

/* Allocating the copies of received data */

#include "efa_recv_state.h"

BEGIN_C_DECLS

/** Returns NULL, and counts a drop, if memory has run out. */
static UCS_F_ALWAYS_INLINE uct_efa_buf_t *
uct_efa_buf_alloc(uct_efa_recv_t *recv, uint8_t type, uint8_t arg,
                  size_t length)
{
    unsigned pool      = uct_efa_pool_select(sizeof(uct_efa_buf_t) + length);
    uct_efa_buf_t *buf = (uct_efa_buf_t *)uct_efa_pool_get(&recv->env->pools,
                                                           pool);

    if (ucs_unlikely(buf == NULL)) {
        UCT_EFA_COUNT(recv->env, drop_no_memory);
        return NULL;
    }

    buf->recv           = recv;
    buf->length         = length;
    buf->message.offset = 0;
    buf->type           = type;
    buf->arg            = arg;
    buf->pool           = pool;
    return buf;
}


static UCS_F_ALWAYS_INLINE void uct_efa_buf_free(uct_efa_buf_t *buf)
{
    uct_efa_pool_put(&buf->recv->env->pools, buf->pool, buf);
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
