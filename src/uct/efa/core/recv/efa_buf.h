/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_BUF_H_
#define UCT_EFA_BUF_H_

/* Allocating the copies of received data */

#include "efa_recv_state.h"

#include <string.h>

BEGIN_C_DECLS

/* A shorter packet costs less to copy than to retain */
#define UCT_EFA_BUF_RETAIN_MIN 512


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
    buf->data           = buf->copy;
    buf->retained       = NULL;
    buf->length         = length;
    buf->message.offset = 0;
    buf->type           = type;
    buf->arg            = arg;
    buf->pool           = pool;
    return buf;
}


/** Keep the body of a packet from the link's last poll. Fails as uct_efa_buf_alloc(). */
static UCS_F_ALWAYS_INLINE uct_efa_buf_t *
uct_efa_buf_keep(uct_efa_recv_t *recv, const uct_efa_view_t *view)
{
    uct_efa_link_t *link = recv->env->link;
    void *retained       = NULL;
    uct_efa_buf_t *buf;

    if ((view->length >= UCT_EFA_BUF_RETAIN_MIN) &&
        (link->ops->retain != NULL)) {
        retained = link->ops->retain(link, view->body);
    }

    buf = uct_efa_buf_alloc(recv, view->type, view->hdr->arg,
                            (retained != NULL) ? 0 : view->length);
    if (retained == NULL) {
        if (buf != NULL) {
            memcpy(buf->data, view->body, view->length);
        }
    } else if (buf != NULL) {
        buf->data     = view->body;
        buf->length   = view->length;
        buf->retained = retained;
    } else {
        link->ops->release(link, retained);
    }

    return buf;
}


static UCS_F_ALWAYS_INLINE void uct_efa_buf_free(uct_efa_buf_t *buf)
{
    uct_efa_env_t *env = buf->recv->env;

    if (buf->retained != NULL) {
        env->link->ops->release(env->link, buf->retained);
    }

    uct_efa_pool_put(&env->pools, buf->pool, buf);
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
