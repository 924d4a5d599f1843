/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_message.h"

#include <string.h>

/* Returns how many bytes of the bundle were delivered */
static size_t uct_efa_message_invoke_bundle(uct_efa_receiver_t *receiver,
                                            uct_efa_env_t *env, uint8_t *body,
                                            size_t length)
{
    size_t offset = 0;
    uct_efa_am_rec_t *rec;

    while ((offset < length) && (receiver->inbox.budget > 0)) {
        rec = (uct_efa_am_rec_t *)(body + offset);
        offset += uct_efa_am_rec_size(rec->length);
        uct_efa_message_invoke(receiver, env, rec->id, rec + 1, rec->length);
    }

    return offset;
}

void uct_efa_message_defer(uct_efa_buf_t *buf)
{
    uct_efa_recv_t *recv = buf->recv;

    buf->message.cost  = uct_efa_am_cost(buf->length);
    buf->message.epoch = recv->epoch;
    uct_efa_grant_spend(recv, buf->message.cost);
    ++recv->deferred_count;
    ucs_list_add_tail(&recv->receiver->inbox.deferred, &buf->list);
}

static int uct_efa_message_receive_whole(uct_efa_recv_t *recv,
                                         uct_efa_pkt_type_t type, uint8_t id,
                                         uint8_t *body, size_t length)
{
    uct_efa_receiver_t *receiver = recv->receiver;
    int may_deliver              = uct_efa_message_may_deliver(receiver);
    uct_efa_buf_t *buf           = NULL;

    if (ucs_likely((type == UCT_EFA_PKT_AM) && may_deliver)) {
        uct_efa_message_pass_credit(recv, length);
    } else {
        /* A bundle may outlast the budget, and cannot be dropped once a part of it
         * is delivered. So its buffer is taken first. */
        buf = uct_efa_message_may_keep(recv) ?
                      uct_efa_buf_alloc(recv, type, id, length) :
                      NULL;
        if (buf == NULL) {
            return 0;
        }

        uct_efa_message_defer(buf);
    }

    if (may_deliver) {
        receiver->inbox.fresh.body   = body;
        receiver->inbox.fresh.bundle = buf;
        receiver->inbox.fresh.length = length;
        receiver->inbox.fresh.id     = id;
    } else {
        memcpy(buf->data, body, length);
    }

    return 1;
}

static int uct_efa_message_receive_frag(uct_efa_recv_t *recv, uint8_t id,
                                        const uint8_t *body, size_t length)
{
    const uct_efa_am_frag_t *frag = (const uct_efa_am_frag_t *)body;

    if ((recv->message == NULL) && (frag->offset == 0)) {
        if (uct_efa_message_may_keep(recv)) {
            recv->message = uct_efa_buf_alloc(recv, UCT_EFA_PKT_AM, id,
                                              frag->total);
        }

        if (recv->message == NULL) {
            return 0;
        }
    }

    if (!uct_efa_message_is_continued(recv, body, length)) {
        UCT_EFA_COUNT(recv->env, drop_malformed);
        return 0;
    }

    uct_efa_message_continue(recv, body, length);
    return 1;
}

int uct_efa_message_receive(uct_efa_recv_t *recv, uct_efa_pkt_type_t type,
                            uint8_t id, uint8_t *body, size_t length)
{
    return (type == UCT_EFA_PKT_AM_FRAG) ?
                   uct_efa_message_receive_frag(recv, id, body, length) :
                   uct_efa_message_receive_whole(recv, type, id, body, length);
}

/* The user has had all that the buffer held */
static void uct_efa_message_release(uct_efa_buf_t *buf)
{
    uct_efa_recv_t *recv = buf->recv;

    /* A new epoch starts with credit of its own, and a closed peer needs none */
    if ((buf->message.epoch == recv->epoch) && !recv->window.is_broken) {
        uct_efa_grant_free(recv, buf->message.cost);
    }

    --recv->deferred_count;
    ucs_list_del(&buf->list);
    if (!UCT_EFA_MUTANT(leaked_buffer)) {
        uct_efa_buf_free(buf);
    }
}

void uct_efa_message_deliver_deferred(uct_efa_receiver_t *receiver,
                                      uct_efa_env_t *env)
{
    uct_efa_buf_t *buf;

    while (uct_efa_message_has_deferred(receiver) &&
           (receiver->inbox.budget > 0)) {
        buf = ucs_list_head(&receiver->inbox.deferred, uct_efa_buf_t, list);
        if (buf->type == UCT_EFA_PKT_AM) {
            uct_efa_message_invoke(receiver, env, buf->arg, buf->data,
                                   buf->length);
        } else {
            buf->message.offset += uct_efa_message_invoke_bundle(
                    receiver, env, buf->data + buf->message.offset,
                    buf->length - buf->message.offset);
            if (buf->message.offset < buf->length) {
                return;
            }
        }

        if (env->params.one_peer_per_poll &&
            ((buf->list.next == &receiver->inbox.deferred) ||
             (ucs_list_next(&buf->list, uct_efa_buf_t, list)->recv !=
              buf->recv))) {
            uct_efa_message_set_budget(receiver, 0);
        }

        uct_efa_message_release(buf);
    }
}

void uct_efa_message_deliver_fresh(uct_efa_receiver_t *receiver,
                                   uct_efa_env_t *env)
{
    uct_efa_buf_t *bundle = receiver->inbox.fresh.bundle;
    uint8_t *body         = receiver->inbox.fresh.body;
    size_t length         = receiver->inbox.fresh.length;
    size_t done;

    receiver->inbox.fresh.body = NULL;
    if (bundle == NULL) {
        uct_efa_message_deliver_in_place(receiver, env,
                                         receiver->inbox.fresh.id, body,
                                         length);
        return;
    }

    receiver->inbox.in_use = body;
    done = uct_efa_message_invoke_bundle(receiver, env, body, length);
    receiver->inbox.in_use = NULL;
    if (done == length) {
        uct_efa_message_release(bundle);
    } else {
        bundle->length = length - done;
        memcpy(bundle->data, body + done, bundle->length);
    }
}
