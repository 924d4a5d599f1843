/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_CHAN_H_
#define UCT_EFA_CHAN_H_

/* A channel is the core's side of an endpoint. All channels to one peer share a connection;
 * a channel is what a bad access fails and what a cancel clears. send/efa_post.h has the
 * operations. This header brings in all that the layers above need of the core. */

#include "efa_core.h"

#include <uct/efa/core/conn/efa_output.h>
#include <uct/efa/core/send/efa_post.h>

BEGIN_C_DECLS

ucs_status_t uct_efa_chan_create(uct_efa_core_t *core, uint64_t peer_id,
                                 const uct_efa_link_addr_t *addr, void *user,
                                 uct_efa_chan_t **chan_p);


/**
 * Messages, puts and atomics that were accepted are still delivered, from copies. Before
 * this returns, outstanding completions are called: a message's with UCS_OK, others' with
 * UCS_ERR_CANCELED. The exception is an operation whose buffer the link still holds,
 * which completes when it is returned.
 */
void uct_efa_chan_destroy(uct_efa_chan_t *chan);


uint64_t uct_efa_chan_peer_id(const uct_efa_chan_t *chan);


/**
 * Send a lone message from the caller's memory, and only then make the copy that is kept
 * for resends. It counts as copied.
 *
 * @return 0 if nothing was done, as the message or the link does not suit.
 */
int uct_efa_chan_am_ahead(uct_efa_chan_t *chan, uint8_t id, const void *header,
                          size_t header_length, const uct_efa_span_t *iov,
                          uint64_t now);


/**
 * Complete all outstanding operations with UCS_ERR_CANCELED, without waiting for the peer,
 * and then @a comp with UCS_OK. Each operation may still take effect, a put in part; none
 * does that a fence was holding back. What was reported as sent still goes, up to the
 * first fence or zero-copy write, but is no longer owed.
 */
ucs_status_t uct_efa_chan_cancel(uct_efa_chan_t *chan, void *comp);


/** Fail the channel as if by an error. The connection and its other channels go on. */
void uct_efa_chan_invalidate(uct_efa_chan_t *chan);


/** Whether the device holds requests that use the buffers of the channel's operations. */
int uct_efa_chan_is_on_device(const uct_efa_chan_t *chan);


/** Ask for one call to 'resume', when more resources have been freed. */
void uct_efa_chan_wait(uct_efa_chan_t *chan);


/** As uct_efa_core_transmit(), but keep the bundle that the channel is filling. */
int uct_efa_chan_transmit(uct_efa_chan_t *chan, uint64_t now);


/** Whether destroying the channel may leave data owed, or some was lost. */
int uct_efa_chan_has_debt(const uct_efa_chan_t *chan);


void uct_efa_chan_failure(const uct_efa_chan_t *chan,
                          uct_efa_failure_t *failure);


/**
 * Send a lone message at once, if the link and the connection allow it, which costs far
 * less than posting it. It needs no uct_efa_core_transmit().
 *
 * @param head    Its first 8 bytes, which @a rest follows.
 * @param length  Of both.
 *
 * @return 0 if nothing was done.
 */
static UCS_F_ALWAYS_INLINE int
uct_efa_chan_am_direct(uct_efa_chan_t *chan, uint8_t id, uint64_t head,
                       const void *rest, size_t length, uint64_t now)
{
    return (chan->cause == UCT_EFA_CAUSE_NONE) &&
           uct_efa_output_direct(uct_efa_conn_of(chan->send), id, head, rest,
                                 length, now);
}


/** Whether enough is queued on the connection to be worth a system call. */
static UCS_F_ALWAYS_INLINE int
uct_efa_chan_fills_batch(const uct_efa_chan_t *chan)
{
    return chan->send->queue.fills_batch;
}


/**
 * Say whether what is posted next belongs to a burst, so that it is worth bundling small
 * operations although the connection is idle.
 */
static UCS_F_ALWAYS_INLINE void
uct_efa_chan_set_burst(uct_efa_chan_t *chan, int is_burst)
{
    uct_efa_notify_mark(chan, UCT_EFA_CHAN_BURST, is_burst);
}


/** Whether uct_efa_post_am_append() has a chance. */
static UCS_F_ALWAYS_INLINE int
uct_efa_chan_is_bundling(const uct_efa_chan_t *chan)
{
    return chan->send->queue.bundle != NULL;
}

END_C_DECLS

#endif
