/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_MESSAGE_H_
#define UCT_EFA_MESSAGE_H_

/* Active messages at the receiver: reassembly, and delivery now or later. The user
 * is called only between two packets, so that uct_efa_core_serve() finds the core in
 * order for as long as a handler takes. */

#include "efa_grant.h"

BEGIN_C_DECLS

/**
 * Take the body of a message packet whose turn has come. Its messages are then
 * deferred, or are the inbox's fresh ones.
 *
 * @return 0 if the packet was dropped, and counted, so that it must come again.
 */
int uct_efa_message_receive(uct_efa_recv_t *recv, uct_efa_pkt_type_t type,
                            uint8_t id, uint8_t *body, size_t length);


/** Put a whole message or bundle in the inbox, which then owns the buffer. */
void uct_efa_message_defer(uct_efa_buf_t *buf);


/** Deliver the fresh messages, and copy those that exceed the budget. */
void uct_efa_message_deliver_fresh(uct_efa_receiver_t *receiver,
                                   uct_efa_env_t *env);


/** Deliver deferred messages, within the budget. */
void uct_efa_message_deliver_deferred(uct_efa_receiver_t *receiver,
                                      uct_efa_env_t *env);


static UCS_F_ALWAYS_INLINE void
uct_efa_message_init(uct_efa_receiver_t *receiver)
{
    ucs_list_head_init(&receiver->inbox.deferred);
}


/** Drop the message that is being reassembled. */
static UCS_F_ALWAYS_INLINE void uct_efa_message_reset(uct_efa_recv_t *recv)
{
    uct_efa_buf_clear(&recv->message);
}


/** Whether a fragment is the next of that message. It may overlap the one before it. */
static UCS_F_ALWAYS_INLINE int
uct_efa_message_is_continued(const uct_efa_recv_t *recv, const uint8_t *body,
                             size_t length)
{
    const uct_efa_am_frag_t *frag = (const uct_efa_am_frag_t *)body;
    const uct_efa_buf_t *buf      = recv->message;

    return (buf != NULL) && (frag->total == buf->length) &&
           (frag->offset <= buf->message.offset) &&
           ((frag->offset + length - sizeof(*frag)) > buf->message.offset);
}


/** Add such a fragment. The last one defers the message, and returns 1. */
static UCS_F_ALWAYS_INLINE int uct_efa_message_continue(uct_efa_recv_t *recv,
                                                        const uint8_t *body,
                                                        size_t length)
{
    const uct_efa_am_frag_t *frag = (const uct_efa_am_frag_t *)body;
    uct_efa_buf_t *buf            = recv->message;

    length -= sizeof(*frag);
    buf->message.offset = frag->offset + length;
    memcpy(buf->data + frag->offset, frag + 1, length);
    if (buf->message.offset < buf->length) {
        return 0;
    }

    recv->message = NULL;
    uct_efa_message_defer(buf);
    return 1;
}


static UCS_F_ALWAYS_INLINE void
uct_efa_message_set_budget(uct_efa_receiver_t *receiver, unsigned count)
{
    receiver->inbox.budget = count;
}


static UCS_F_ALWAYS_INLINE int
uct_efa_message_has_deferred(const uct_efa_receiver_t *receiver)
{
    return receiver->inbox.deferred.next != &receiver->inbox.deferred;
}


/** Whether a message may go straight to the user, passing none that waits. */
static UCS_F_ALWAYS_INLINE int
uct_efa_message_may_deliver(const uct_efa_receiver_t *receiver)
{
    return !uct_efa_message_has_deferred(receiver) &&
           (receiver->inbox.budget > 0);
}


/** Whether the peer has the credit for one more copy. If not, counts a drop. */
static UCS_F_ALWAYS_INLINE int uct_efa_message_may_keep(uct_efa_recv_t *recv)
{
    if (ucs_unlikely(uct_efa_grant_is_overrun(recv))) {
        UCT_EFA_COUNT(recv->env, drop_overrun);
        return 0;
    }

    return 1;
}


/** A message that stays in its packet takes no memory, so its credit is free at once. */
static UCS_F_ALWAYS_INLINE void
uct_efa_message_pass_credit(uct_efa_recv_t *recv, size_t length)
{
    uint16_t cost = uct_efa_am_cost(length);

    uct_efa_grant_spend(recv, cost);
    uct_efa_grant_free(recv, cost);
}


static UCS_F_ALWAYS_INLINE void
uct_efa_message_invoke(uct_efa_receiver_t *receiver, uct_efa_env_t *env,
                       uint8_t id, void *data, size_t length)
{
    --receiver->inbox.budget;
    env->params.ops->message(env->params.arg, id, data, length);
}


/** Give the user a message that is still in its packet. */
static UCS_F_ALWAYS_INLINE void
uct_efa_message_deliver_in_place(uct_efa_receiver_t *receiver,
                                 uct_efa_env_t *env, uint8_t id, void *data,
                                 size_t length)
{
    receiver->inbox.in_use = data;
    uct_efa_message_invoke(receiver, env, id, data, length);
    receiver->inbox.in_use = NULL;
}

END_C_DECLS

#endif
