/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_POST_H_
#define UCT_EFA_POST_H_

/* Accepting operations on a channel. That only queues them; uct_efa_core_transmit() sends.
 *
 * The functions return:
 *   UCS_OK               The data was copied, and 'comp' is not used.
 *   UCS_INPROGRESS       The buffers are in use until 'comp', which may be NULL, is
 *                        completed.
 *   UCS_ERR_NO_RESOURCE  Nothing was done; see uct_efa_chan_wait().
 *   another error        The channel has failed, or memory has run out.
 *
 * Callers keep lengths within the limits of efa_core_def.h and efa_wire.h. */

#include "efa_send_state.h"

BEGIN_C_DECLS

/**
 * Add a message to the bundle that the channel is filling, if there is one and the
 * message fits. That needs no resource.
 *
 * @return Where to write the message, or NULL.
 */
static UCS_F_ALWAYS_INLINE void *
uct_efa_post_am_append(uct_efa_chan_t *chan, uint8_t id, size_t length)
{
    size_t size      = uct_efa_am_rec_size(length);
    uct_efa_op_t *op = chan->send->queue.bundle;
    uct_efa_am_rec_t *rec;

    if ((op == NULL) || (op->chan != chan) ||
        (op->type != UCT_EFA_OP_AM_BUNDLE) ||
        ((op->length + size) > op->capacity)) {
        return NULL;
    }

    rec = (uct_efa_am_rec_t *)(op->data + op->length);
    op->length += size;

    /* The padding must not carry old contents of the buffer away */
    memset(UCS_PTR_BYTE_OFFSET(rec, size - 4), 0, 4);
    *rec = (uct_efa_am_rec_t){(uint16_t)length, id, 0};
    return rec + 1;
}


/** Post a message, which the caller must then write to @a dest_p at once. */
ucs_status_t uct_efa_post_am_short(uct_efa_chan_t *chan, uint8_t id,
                                   size_t length, void **dest_p);


/** @a pack writes at most @a max_length bytes, and is called only if the message is accepted. */
ucs_status_t uct_efa_post_am_bcopy(uct_efa_chan_t *chan, uint8_t id,
                                   size_t max_length, uct_efa_pack_func_t pack,
                                   void *arg, size_t *length_p);


/** No element of @a iov is empty. */
ucs_status_t uct_efa_post_am_zcopy(uct_efa_chan_t *chan, uint8_t id,
                                   const void *header, size_t header_length,
                                   const uct_efa_span_t *iov,
                                   unsigned iov_count, void *comp);


/**
 * Post a message that is sent from the caller's memory, and copied only afterwards, by
 * uct_efa_post_copy_late().
 *
 * @return NULL if nothing was done, as the message or the link does not suit.
 */
uct_efa_op_t *uct_efa_post_am_uncopied(uct_efa_chan_t *chan, uint8_t id,
                                       const void *header, size_t header_length,
                                       const uct_efa_span_t *iov);


void uct_efa_post_copy_late(uct_efa_op_t *op);


/** Puts and gets are not empty, but for what a pack function makes so. */
ucs_status_t uct_efa_post_put_short(uct_efa_chan_t *chan,
                                    const uct_efa_remote_t *remote,
                                    const void *data, size_t length);


ucs_status_t uct_efa_post_put_bcopy(uct_efa_chan_t *chan,
                                    const uct_efa_remote_t *remote,
                                    size_t max_length, uct_efa_pack_func_t pack,
                                    void *arg, size_t *length_p);


/** Completes when the data is in the target's memory. */
ucs_status_t uct_efa_post_put_zcopy(uct_efa_chan_t *chan,
                                    const uct_efa_remote_t *remote,
                                    const uct_efa_span_t *iov, void *comp);


/** @a unpack is called just before the completion, on success only. */
ucs_status_t uct_efa_post_get_bcopy(uct_efa_chan_t *chan,
                                    const uct_efa_remote_t *remote,
                                    size_t length, uct_efa_unpack_func_t unpack,
                                    void *arg, void *comp);


ucs_status_t uct_efa_post_get_zcopy(uct_efa_chan_t *chan,
                                    const uct_efa_remote_t *remote,
                                    const uct_efa_span_t *iov, void *comp);


/**
 * Apply an atomic operation to @a size (4 or 8) bytes. If @a result is NULL, the old
 * value is not wanted, and success is UCS_OK.
 */
ucs_status_t
uct_efa_post_atomic(uct_efa_chan_t *chan, const uct_efa_remote_t *remote,
                    uct_efa_atomic_op_t opcode, size_t size, uint64_t value,
                    uint64_t compare, void *result, void *comp);


/**
 * Complete @a comp once all earlier operations have been applied, or queued in order,
 * at the target. UCS_OK means that they already have.
 */
ucs_status_t uct_efa_post_flush(uct_efa_chan_t *chan, void *comp);


/** Start no later operation until a flush would complete. */
ucs_status_t uct_efa_post_fence(uct_efa_chan_t *chan);


/** Have the peer answer, so that the channel fails if the peer is dead. */
ucs_status_t uct_efa_post_check(uct_efa_chan_t *chan, void *comp);


/** Whether no operation of any kind would get UCS_ERR_NO_RESOURCE. */
int uct_efa_post_is_possible(const uct_efa_chan_t *chan);


/** Whether the channel has nothing that a flush would wait for. */
static UCS_F_ALWAYS_INLINE int
uct_efa_post_is_flushed(const uct_efa_chan_t *chan)
{
    return (chan->refs == 1) && !uct_efa_send_is_unconfirmed(chan->send);
}

END_C_DECLS

#endif
