/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_CHAN_H_
#define UCT_EFA_CHAN_H_

/* A channel is the core's side of an endpoint. All channels to one peer share a
 * flow; a channel is the unit that a bad access fails and that a cancel clears.
 *
 * Functions that post return:
 *   UCS_OK               The data was copied, and 'comp' is not used.
 *   UCS_INPROGRESS       The buffers are in use until 'comp', which may be
 *                        NULL, is completed.
 *   UCS_ERR_NO_RESOURCE  Nothing was done; see uct_efa_chan_wait().
 *   another error        The channel has failed, or memory has run out.
 *
 * Callers keep lengths within the limits given here and in efa_wire.h. */

#include "efa_proto.h"

BEGIN_C_DECLS

/* Longest message of uct_efa_chan_am_direct() */
#define UCT_EFA_MAX_DIRECT 472

/* Limits of uct_efa_chan_am_zcopy() */
#define UCT_EFA_MAX_IOV       3
#define UCT_EFA_MAX_AM_HEADER 128

/* Longest put or get through a copy */
#define UCT_EFA_MAX_COPY UCT_EFA_AM_MAX


typedef size_t (*uct_efa_pack_func_t)(void *dest, void *arg);


typedef struct uct_efa_iov {
    void *buffer;
    uint32_t length;
    uint32_t lkey; /* Or UCT_EFA_LINK_NO_KEY */
} uct_efa_iov_t;


/* Memory at the peer */
typedef struct uct_efa_remote {
    uint64_t address;
    uint64_t key;
    uint32_t rkey; /* For native RDMA, or UCT_EFA_LINK_NO_KEY */
} uct_efa_remote_t;


ucs_status_t uct_efa_chan_create(uct_efa_proto_t *proto, uint64_t peer_id,
                                 const uct_efa_link_addr_t *addr, void *owner,
                                 uct_efa_chan_t **chan_p);


/**
 * Messages, puts and atomics that were accepted are still delivered, from
 * copies. Before this returns, outstanding completions are called: a message's
 * with UCS_OK, others' with UCS_ERR_CANCELED. The exception is an operation
 * whose buffer the link still holds, which completes when it is returned.
 */
void uct_efa_chan_destroy(uct_efa_chan_t *chan);


uint64_t uct_efa_chan_peer_id(const uct_efa_chan_t *chan);


/**
 * Add a message to the packet that the channel is filling, if there is one and
 * it has room. That needs no resource and no uct_efa_proto_transmit().
 *
 * @return Where to write the message, or NULL.
 */
void *uct_efa_chan_am_append(uct_efa_chan_t *chan, uint8_t id, size_t length);


/**
 * Send a lone message at once, if the link and the flow allow it, which costs
 * far less than posting it. It needs no uct_efa_proto_transmit().
 *
 * @param head    Its first 8 bytes, which @a rest follows.
 * @param length  Of both.
 *
 * @return 0 if nothing was done.
 */
int uct_efa_chan_am_direct(uct_efa_chan_t *chan, uint8_t id, uint64_t head,
                           const void *rest, size_t length, uint64_t now);


/** Post a message, which the caller must then write to @a dest_p at once. */
ucs_status_t uct_efa_chan_am_short(uct_efa_chan_t *chan, uint8_t id,
                                   size_t length, void **dest_p);


/** @a pack writes at most @a max_length bytes, and only if there is room. */
ucs_status_t uct_efa_chan_am_bcopy(uct_efa_chan_t *chan, uint8_t id,
                                   size_t max_length, uct_efa_pack_func_t pack,
                                   void *arg, size_t *length_p);


/**
 * Send a lone message from the caller's memory, and only then make the copy that
 * is kept for resends. It counts as copied.
 *
 * @return 0 if nothing was done, as the message or the link does not suit.
 */
int uct_efa_chan_am_ahead(uct_efa_chan_t *chan, uint8_t id, const void *header,
                          size_t header_length, const uct_efa_iov_t *iov,
                          uint64_t now);


/** No element of @a iov is empty. */
ucs_status_t uct_efa_chan_am_zcopy(uct_efa_chan_t *chan, uint8_t id,
                                   const void *header, size_t header_length,
                                   const uct_efa_iov_t *iov, unsigned iov_count,
                                   void *comp);


/** Puts and gets are not empty, but for what a pack function makes so. */
ucs_status_t uct_efa_chan_put_short(uct_efa_chan_t *chan,
                                    const uct_efa_remote_t *remote,
                                    const void *data, size_t length);


ucs_status_t uct_efa_chan_put_bcopy(uct_efa_chan_t *chan,
                                    const uct_efa_remote_t *remote,
                                    size_t max_length, uct_efa_pack_func_t pack,
                                    void *arg, size_t *length_p);


/** Completes when the data is in the target's memory. */
ucs_status_t uct_efa_chan_put_zcopy(uct_efa_chan_t *chan,
                                    const uct_efa_remote_t *remote,
                                    const uct_efa_iov_t *iov, void *comp);


/** @a unpack is called just before the completion, on success only. */
ucs_status_t uct_efa_chan_get_bcopy(uct_efa_chan_t *chan,
                                    const uct_efa_remote_t *remote,
                                    size_t length, uct_efa_unpack_func_t unpack,
                                    void *arg, void *comp);


ucs_status_t uct_efa_chan_get_zcopy(uct_efa_chan_t *chan,
                                    const uct_efa_remote_t *remote,
                                    const uct_efa_iov_t *iov, void *comp);


/**
 * Apply an atomic operation to @a size (4 or 8) bytes. If @a result is NULL,
 * the old value is not wanted, and success is UCS_OK.
 */
ucs_status_t
uct_efa_chan_atomic(uct_efa_chan_t *chan, const uct_efa_remote_t *remote,
                    uct_efa_atomic_op_t opcode, size_t size, uint64_t value,
                    uint64_t compare, void *result, void *comp);


/**
 * Complete @a comp once all earlier operations have been applied, or queued in
 * order, at the target. UCS_OK means that they already have.
 */
ucs_status_t uct_efa_chan_flush(uct_efa_chan_t *chan, void *comp);


/**
 * Complete all outstanding operations with UCS_ERR_CANCELED, without waiting
 * for the peer, and then @a comp with UCS_OK. Each operation may still take
 * effect, a put in part; none does that a fence was holding back. What was reported
 * as sent still goes, up to the first fence or zero-copy write, but is not owed.
 */
ucs_status_t uct_efa_chan_cancel(uct_efa_chan_t *chan, void *comp);


/** Fail the channel as if by an error. The flow and its other channels go on. */
void uct_efa_chan_invalidate(uct_efa_chan_t *chan);


/** Whether the device holds requests that use the buffers of its operations. */
int uct_efa_chan_is_on_device(const uct_efa_chan_t *chan);


/** Start no later operation until a flush would complete. */
ucs_status_t uct_efa_chan_fence(uct_efa_chan_t *chan);


/** Have the peer answer, so that the channel fails if it is dead. */
ucs_status_t uct_efa_chan_check(uct_efa_chan_t *chan, void *comp);


/** Whether no operation of any kind would get UCS_ERR_NO_RESOURCE. */
int uct_efa_chan_can_post(const uct_efa_chan_t *chan);


/** Ask for one call to 'resume', when more resources have been freed. */
void uct_efa_chan_wait(uct_efa_chan_t *chan);


/** Whether enough is queued on the flow to fill a burst of the link. */
int uct_efa_chan_has_burst(const uct_efa_chan_t *chan);


/** As uct_efa_proto_transmit(), but keep the packet that @a chan is filling. */
int uct_efa_chan_transmit(uct_efa_chan_t *chan, uint64_t now);


/** Whether destroying the channel may leave data owed, or some was lost. */
int uct_efa_chan_has_debt(const uct_efa_chan_t *chan);


void uct_efa_chan_failure(const uct_efa_chan_t *chan,
                          uct_efa_failure_t *failure);

END_C_DECLS

#endif
