/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_PROTO_H_
#define UCT_EFA_PROTO_H_

/* The reliability core of one interface. It has no clock, thread or socket:
 * the time comes in as an argument, and packets go through the link. Callers
 * serialize all calls on one core and its channels.
 *
 * Posting an operation on a channel (efa_chan.h) only queues it. The owner
 * drives the core with:
 *
 *     uct_efa_proto_poll();
 *     while (uct_efa_proto_dispatch()) ...;
 *     while (uct_efa_proto_transmit()) ...;
 *
 * whenever the link has events or uct_efa_proto_deadline() has come, and with
 * the last line after posting. The calls that must be cheapest are in
 * efa_proto.inl. */

#include <uct/efa/mem/efa_region.h>
#include <uct/efa/wire/efa_wire.h>

BEGIN_C_DECLS

typedef struct uct_efa_proto uct_efa_proto_t;
typedef struct uct_efa_chan uct_efa_chan_t;


typedef void (*uct_efa_unpack_func_t)(void *arg, const void *data,
                                      size_t length);


/* Calls to the owner. Each may post, create and destroy channels, but must not
 * poll or dispatch. While one runs, or a pack function does, the core may be
 * driven by uct_efa_proto_serve() and uct_efa_proto_transmit(). */
typedef struct uct_efa_proto_ops {
    /* An active message; the data lasts until the call returns */
    void (*message)(void *arg, uint8_t id, void *data, size_t length);

    /* The operation that was posted with @a comp has ended */
    void (*complete)(void *arg, void *comp, ucs_status_t status);

    /* Call this unpack function of a get, as it may take any time */
    void (*unpack)(void *arg, uct_efa_unpack_func_t func, void *func_arg,
                   const void *data, size_t length);

    /* The channel that was passed to uct_efa_chan_wait() may have room again */
    void (*resume)(void *chan_owner);

    /* The channel has failed, and its operations have been completed */
    void (*fail)(void *chan_owner, ucs_status_t status);
} uct_efa_proto_ops_t;


typedef struct uct_efa_proto_params {
    const uct_efa_proto_ops_t *ops;
    void *arg;
    const char *name; /* Of the device, for messages */
    uct_efa_link_t *link;
    uct_efa_regions_t *regions;
    uint64_t id;        /* Random: this incarnation */
    uint64_t seed;      /* Random: flow ids and backoff */
    uint32_t psn;       /* Random: where new flows start */
    uint64_t timeout;   /* Or UCT_EFA_NEVER */
    size_t credit_pool; /* Bytes to lend to all senders */
    /* Refuse a copied put while a zero-copy put of its channel is outstanding */
    int puts_end_in_order;
} uct_efa_proto_params_t;


/* Why a channel failed, or data was lost */
typedef struct uct_efa_failure {
    int is_peer_down; /* The peer's process has ended or closed */
    int is_data_lost; /* Accepted data was lost, and not to an orderly close */
    char text[384];   /* The peer and the cause */
    const char *remedy;
} uct_efa_failure_t;


/** Everything that @a params points to must outlive the core. */
ucs_status_t uct_efa_proto_create(const uct_efa_proto_params_t *params,
                                  uct_efa_proto_t **proto_p);


/**
 * Release everything, channels included, without calling the owner. Requests
 * that the link still holds are abandoned, so close the link next.
 */
void uct_efa_proto_destroy(uct_efa_proto_t *proto);


/** As uct_efa_proto_poll() with no messages, but also while a callback runs. */
unsigned uct_efa_proto_serve(uct_efa_proto_t *proto, uint64_t now);


/**
 * Tell the owner of one completed operation, or else of one failed or resumed
 * channel.
 *
 * @return 0 if there was none.
 */
int uct_efa_proto_dispatch(uct_efa_proto_t *proto);


/**
 * Give every flow that has something to send one batch on the link.
 *
 * @return Whether more can be sent at once.
 */
int uct_efa_proto_transmit(uct_efa_proto_t *proto, uint64_t now);


/** When to poll at the latest; UCT_EFA_NEVER if only the link can bring work. */
uint64_t uct_efa_proto_deadline(const uct_efa_proto_t *proto);


/**
 * Flush all channels.
 *
 * @param comp     If not NULL, is completed once for each flow that is busy.
 * @param count_p  Number of completions to expect. Set on errors too.
 *
 * @return UCS_OK if all is acknowledged and reported; UCS_INPROGRESS;
 *         UCS_ERR_NO_RESOURCE, for a flush with @a comp while a failure is yet
 *         to be dispatched; or another error.
 */
ucs_status_t
uct_efa_proto_flush(uct_efa_proto_t *proto, void *comp, unsigned *count_p);


/** Put a fence on all channels. */
ucs_status_t uct_efa_proto_fence(uct_efa_proto_t *proto);


/**
 * Start to close: deliver what was accepted, then say goodbye to each peer.
 * Drive the core until uct_efa_proto_is_closed(). That takes up to the timeout;
 * the owner may stop earlier unless uct_efa_proto_owes_data().
 */
void uct_efa_proto_close(uct_efa_proto_t *proto);


int uct_efa_proto_is_closed(const uct_efa_proto_t *proto);


/**
 * Exchange a packet with each peer, so that all have our last acknowledgements.
 * Unlike closing, this leaves the core usable. Drive it until
 * uct_efa_proto_is_answered().
 *
 * @param is_exiting  Tell the peers that the process is ending with success, and
 *                    so wants nothing more.
 */
void uct_efa_proto_ping(uct_efa_proto_t *proto, int is_exiting);


int uct_efa_proto_is_answered(const uct_efa_proto_t *proto);


/** When any of the peers that have yet to answer was last heard; 0 if never. */
uint64_t uct_efa_proto_last_heard(const uct_efa_proto_t *proto);


/** Whether any operation is left, be it one that was cancelled. */
int uct_efa_proto_has_operations(const uct_efa_proto_t *proto);


/** Whether a peer lacks data of which the owner has been told that it is sent. */
int uct_efa_proto_owes_data(uct_efa_proto_t *proto);


/** Whether such data was ever lost; and if so, why it first was. */
int uct_efa_proto_has_lost_data(const uct_efa_proto_t *proto,
                                uct_efa_failure_t *failure);


/** Bytes of pooled buffers now in use, for sending and receiving. */
size_t uct_efa_proto_memory(const uct_efa_proto_t *proto);

END_C_DECLS

#endif
