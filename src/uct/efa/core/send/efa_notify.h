/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_NOTIFY_H_
#define UCT_EFA_NOTIFY_H_

/* The life of a channel, and the news that its user gets: that it may post again, or
 * that it has failed */

#include "efa_send_state.h"

BEGIN_C_DECLS

/** Returns NULL if memory has run out. The caller then attaches it. */
uct_efa_chan_t *uct_efa_notify_create(void *user);


void uct_efa_notify_attach(uct_efa_chan_t *chan, uct_efa_send_t *send);


/** The user has destroyed the channel, and is to hear no more of it. */
void uct_efa_notify_abandon(uct_efa_chan_t *chan);


void uct_efa_notify_free(uct_efa_chan_t *chan);


/** The first cause stays. @a has_lost_data may also come later. */
void uct_efa_notify_fail(uct_efa_chan_t *chan, uct_efa_cause_t cause,
                         int has_lost_data);


/** Queue the channel for uct_efa_notify_deliver(). */
void uct_efa_notify_queue(uct_efa_chan_t *chan);


/**
 * Tell the user of the first channel in 'events'.
 *
 * @param has_messages  Messages of its peer are deferred. The user would discard them
 *                      once it knows of a failure, so that news is postponed.
 */
void uct_efa_notify_deliver(uct_efa_chan_t *chan, int has_messages);


/** Messages have been delivered, so look at the postponed channels again. */
static UCS_F_ALWAYS_INLINE void uct_efa_notify_retry(uct_efa_sender_t *sender)
{
    if (ucs_unlikely(!ucs_list_is_empty(&sender->postponed))) {
        ucs_list_splice_tail(&sender->events, &sender->postponed);
        ucs_list_head_init(&sender->postponed);
    }
}


static UCS_F_ALWAYS_INLINE int
uct_efa_notify_is_unreported(const uct_efa_chan_t *chan)
{
    return (chan->cause != UCT_EFA_CAUSE_NONE) &&
           !(chan->flags & (UCT_EFA_CHAN_REPORTED | UCT_EFA_CHAN_DESTROYED));
}


/** Set or clear those of UCT_EFA_CHAN_* that only record what the user does. */
static UCS_F_ALWAYS_INLINE void
uct_efa_notify_mark(uct_efa_chan_t *chan, unsigned flag, int is_set)
{
    chan->flags = (chan->flags & ~flag) | (is_set ? flag : 0);
}


static UCS_F_ALWAYS_INLINE void uct_efa_notify_hold(uct_efa_chan_t *chan)
{
    ++chan->refs;
}


/** Drop a reference to the channel; the last one frees it. */
static UCS_F_ALWAYS_INLINE void uct_efa_notify_put(uct_efa_chan_t *chan)
{
    ucs_assert(chan->refs > 0);
    if (ucs_unlikely(--chan->refs == 0)) {
        uct_efa_notify_free(chan);
    }
}


/** Whether messages of a channel that is gone have yet to be confirmed. */
static UCS_F_ALWAYS_INLINE int
uct_efa_notify_has_orphans(const uct_efa_send_t *send)
{
    return (send->chans.orphan_psn != send->board.acked_psn) &&
           uct_efa_send_is_current(send, send->chans.orphan_psn);
}


/** The peer has acknowledged all before @a ack. */
static UCS_F_ALWAYS_INLINE void
uct_efa_notify_acked(uct_efa_send_t *send, uint32_t ack)
{
    if (uct_efa_psn_diff(send->chans.orphan_psn, ack) < 0) {
        send->chans.orphan_psn = ack;
    }
}


static UCS_F_ALWAYS_INLINE void
uct_efa_notify_restart(uct_efa_send_t *send, uint32_t psn)
{
    send->chans.orphan_psn = psn;
}

END_C_DECLS

#endif
