/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_TYPES_H_
#define UCT_EFA_TYPES_H_

/* The core's own structures. A sender's operations are cut into packets as the
 * window opens; a packet is only a reference to a piece of its operation, and
 * gets a fresh header each time that it is sent. */

#include "efa_cc.h"
#include "efa_chan.h"
#include "efa_pool.h"

#include <uct/efa/util/efa_index.h>
#include <ucs/datastruct/list.h>
#include <ucs/datastruct/queue.h>

/* UCS's loops over a queue apply this to the null pointer at its end. They never
 * use the result, but only on an integer is the subtraction defined. */
#undef ucs_container_of
#define ucs_container_of(_ptr, _type, _member) \
    ((_type *)((uintptr_t)(_ptr)-ucs_offsetof(_type, _member)))

BEGIN_C_DECLS

typedef struct uct_efa_flow uct_efa_flow_t;
typedef struct uct_efa_reorder uct_efa_reorder_t;


/* Why a channel or a flow failed */
typedef enum {
    UCT_EFA_CAUSE_NONE,
    UCT_EFA_CAUSE_NO_ANSWER, /* Timed out, and was never heard */
    UCT_EFA_CAUSE_LOST,      /* Timed out after it had been heard */
    UCT_EFA_CAUSE_ONE_WAY,   /* Timed out while it is still heard */
    UCT_EFA_CAUSE_RDMA_LOST,
    UCT_EFA_CAUSE_GONE,
    UCT_EFA_CAUSE_BOUNCED, /* The same, and data has found its port closed */
    UCT_EFA_CAUSE_CLOSED,
    UCT_EFA_CAUSE_RESET,
    UCT_EFA_CAUSE_LINK,
    UCT_EFA_CAUSE_NO_MEMORY,
    UCT_EFA_CAUSE_NOT_KEPT,
    UCT_EFA_CAUSE_INVALIDATED,
    UCT_EFA_CAUSE_LOCAL_FAULT,
    UCT_EFA_CAUSE_REMOTE_FAULT,
    UCT_EFA_CAUSE_BAD_KEY,
    UCT_EFA_CAUSE_BAD_RANGE,
    UCT_EFA_CAUSE_BAD_RIGHTS,
    UCT_EFA_CAUSE_BAD_ALIGNMENT,
    UCT_EFA_CAUSE_LAST
} uct_efa_cause_t;


typedef enum {
    UCT_EFA_OP_AM,
    UCT_EFA_OP_AM_PACK,
    UCT_EFA_OP_PUT,
    UCT_EFA_OP_PUT_PACK,
    UCT_EFA_OP_GET,
    UCT_EFA_OP_ATOMIC,
    UCT_EFA_OP_CHECK,
    UCT_EFA_OP_REPLY,
    /* These send no packet of their own */
    UCT_EFA_OP_FLUSH,
    UCT_EFA_OP_FENCE
} uct_efa_op_type_t;


enum {
    /* Where it is; it is freed when it is nowhere and has no packet */
    UCT_EFA_OP_LISTED   = UCS_BIT(0), /* In the flow's 'ops' */
    UCT_EFA_OP_QUEUED   = UCS_BIT(1), /* In 'sendq', 'waitq' or 'replyq' */
    UCT_EFA_OP_READING  = UCS_BIT(2), /* In 'reads' */
    UCT_EFA_OP_DONE     = UCS_BIT(3), /* In the core's 'done' */
    UCT_EFA_OP_DEFERRED = UCS_BIT(4), /* Done once the link returns a buffer */

    UCT_EFA_OP_STARTED  = UCS_BIT(5),
    UCT_EFA_OP_ABORTED  = UCS_BIT(6),
    UCT_EFA_OP_ZCOPY    = UCS_BIT(7),  /* 'iov' is the user's memory */
    UCT_EFA_OP_HEAP     = UCS_BIT(8),  /* 'iov' is a copy on the heap */
    UCT_EFA_OP_NATIVE   = UCS_BIT(9),  /* To be done by RDMA if possible */
    UCT_EFA_OP_FALLBACK = UCS_BIT(10), /* RDMA declined it; now in 'replyq' */
    UCT_EFA_OP_REVIVED  = UCS_BIT(11), /* A direct message that failed */
    UCT_EFA_OP_WAITING  = UCS_BIT(12), /* Its queue is 'waitq' */
    UCT_EFA_OP_SPARED   = UCS_BIT(13)  /* Aborted, but sent all the same */
};


/* Its payload is the first 'head_length' bytes of 'data', and then 'iov' */
typedef struct uct_efa_op {
    ucs_queue_elem_t order;
    ucs_queue_elem_t send;
    ucs_queue_elem_t read;
    ucs_queue_elem_t done;
    uct_efa_flow_t *flow;
    uct_efa_chan_t *chan; /* NULL once it no longer counts for the channel */
    void *comp;
    uint32_t length;
    uint32_t offset;    /* Bytes cut into packets, or received */
    uint32_t psn;       /* Of its last packet; a reply's request's */
    uint32_t put_count; /* The flow's, once it was queued */
    uint16_t packets;   /* That refer to it */
    uint16_t posted;    /* Of those, the ones that the link holds */
    uint16_t flags;
    uint8_t type;
    uint8_t arg; /* For the header */
    int8_t status;
    uint8_t pool;
    uint8_t head_length;
    uint8_t iov_count;
    uct_efa_iov_t iov[UCT_EFA_MAX_IOV];
    uct_efa_remote_t remote;
    union {
        struct {
            uct_efa_unpack_func_t func;
            void *arg;
        } unpack;
        struct {
            uint64_t value;
            uint64_t compare;
        } atomic;
        uint32_t capacity; /* Of a pack */
    };
    uint8_t data[];
} uct_efa_op_t;


enum {
    UCT_EFA_PKT_IN_FLIGHT = UCS_BIT(0), /* It counts against the window */
    UCT_EFA_PKT_SENT      = UCS_BIT(1),
    UCT_EFA_PKT_RESENT    = UCS_BIT(2),
    UCT_EFA_PKT_NEEDS_ACK = UCS_BIT(3), /* Else the link's word is enough */
    UCT_EFA_PKT_ACK_REQ   = UCS_BIT(4),
    UCT_EFA_PKT_POSTED    = UCS_BIT(5), /* The link holds it */
    UCT_EFA_PKT_RELEASED  = UCS_BIT(6), /* Only the link still holds it */
    UCT_EFA_PKT_RDMA      = UCS_BIT(7)  /* Stands for a native request */
};


/* One packet, or a run of them that differ only in their sequence number, serial
 * and offset. Those are the first one's, and a request for an acknowledgement is
 * the last one's. A link that holds packets gets no runs. */
typedef struct uct_efa_pkt {
    ucs_list_link_t by_psn;
    ucs_list_link_t by_time;
    uct_efa_flow_t *flow;
    uct_efa_op_t *op; /* NULL for the flow's own packets */
    uint64_t sent_at;
    uint32_t psn;
    uint32_t serial; /* Counts transmissions on the flow */
    uint32_t offset; /* In the operation; or the credit given back */
    uint16_t length; /* Of each one's payload */
    uint8_t count;
    uint8_t type;
    uint8_t arg;
    uint8_t flags;
    uint8_t losses; /* Times that a later packet got through instead */
    uint8_t parts;  /* That left before the link was full */
} uct_efa_pkt_t;


/* Received data that has to wait */
typedef struct uct_efa_buf {
    ucs_list_link_t list;
    uct_efa_flow_t *flow;
    uint32_t psn;
    uint32_t epoch; /* The peer's, when it arrived */
    uint32_t length;
    uint32_t offset; /* Consumed, or filled; for parts, a bitmap */
    uint16_t cost;   /* Credit; for parts, the stride */
    uint8_t type;
    uint8_t arg;
    uint8_t pool;
    uint8_t data[] UCS_V_ALIGNED(8);
} uct_efa_buf_t;


enum {
    UCT_EFA_CHAN_BURST    = UCS_BIT(0),
    UCT_EFA_CHAN_WAITING  = UCS_BIT(1),
    UCT_EFA_CHAN_EVENT    = UCS_BIT(2), /* In the core's 'events' */
    UCT_EFA_CHAN_REPORTED = UCS_BIT(3), /* The owner knows of its failure */
    UCT_EFA_CHAN_NO_ROOM  = UCS_BIT(4), /* Why its last operation was refused */
    UCT_EFA_CHAN_LOST     = UCS_BIT(5), /* It failed with data outstanding */
    UCT_EFA_CHAN_ORPHAN   = UCS_BIT(6)  /* Destroyed, but it has operations */
};


struct uct_efa_chan {
    uct_efa_flow_t *flow;
    void *owner;
    ucs_list_link_t list;
    ucs_list_link_t event;
    ucs_queue_head_t flushes; /* That wait for 'deferred' to reach 0 */
    uct_efa_op_t *last_put;   /* See 'puts_end_in_order'; NULL once reported */
    uint32_t refs;            /* Operations, and 1 for the owner */
    uint16_t deferred;        /* Operations whose buffer the link holds */
    uint8_t flags;
    uint8_t cause;
};


enum {
    /* Lists of the core that it is on */
    UCT_EFA_FLOW_READY    = UCS_BIT(0),
    UCT_EFA_FLOW_TIMED    = UCS_BIT(1),
    UCT_EFA_FLOW_BUSY     = UCS_BIT(2),
    UCT_EFA_FLOW_BORROWER = UCS_BIT(3),
    UCT_EFA_FLOW_EXPIRING = UCS_BIT(4),

    /* The peer has yet to acknowledge our epoch */
    UCT_EFA_FLOW_HELLO = UCS_BIT(5),
    /* We know the peer's epoch */
    UCT_EFA_FLOW_RX_OPEN = UCS_BIT(6),
    /* The last thing known of the peer is a failure; that its port was closed */
    UCT_EFA_FLOW_FAILED  = UCS_BIT(7),
    UCT_EFA_FLOW_GONE    = UCS_BIT(8),
    UCT_EFA_FLOW_CLOSING = UCS_BIT(9),
    UCT_EFA_FLOW_CLOSED  = UCS_BIT(10),

    /* To be sent */
    UCT_EFA_FLOW_SEND_ACK     = UCS_BIT(11),
    UCT_EFA_FLOW_SEND_PING    = UCS_BIT(12),
    UCT_EFA_FLOW_SEND_PROBE   = UCS_BIT(13), /* One resend, window or not */
    UCT_EFA_FLOW_SEND_RECLAIM = UCS_BIT(14),
    UCT_EFA_FLOW_SEND_CREDIT  = UCS_BIT(15),
    UCT_EFA_FLOW_SEND_CLOSE   = UCS_BIT(16),

    /* What is owed to the peer: an acknowledgement at 'ack_at'; word of a
     * duplicate; an acknowledgement as the gap closes; one at 'ack_req_psn' */
    UCT_EFA_FLOW_ACK_DELAYED = UCS_BIT(17),
    UCT_EFA_FLOW_ACK_DUP     = UCS_BIT(18),
    UCT_EFA_FLOW_ACK_GAP     = UCS_BIT(19),
    UCT_EFA_FLOW_ACK_GAP_REQ = UCS_BIT(20),

    /* Retired operations may not be in order at the peer until 'confirm_psn' */
    UCT_EFA_FLOW_UNCONFIRMED = UCS_BIT(21),
    /* A message or put has left since we last asked for an acknowledgement */
    UCT_EFA_FLOW_UNSOLICITED = UCS_BIT(22),
    /* A packet was taken for lost since the peer last saw a duplicate */
    UCT_EFA_FLOW_LOSS       = UCS_BIT(23),
    UCT_EFA_FLOW_BACKOFF    = UCS_BIT(24), /* Silent until 'resume_at' */
    UCT_EFA_FLOW_STALLED    = UCS_BIT(25), /* A message found no credit */
    UCT_EFA_FLOW_WAITERS    = UCS_BIT(26), /* A channel is waiting */
    UCT_EFA_FLOW_FULL_BURST = UCS_BIT(27),
    /* What is unconfirmed includes messages of a channel that is gone */
    UCT_EFA_FLOW_INHERITED = UCS_BIT(28),
    /* A failure is to be reported once the parked messages are delivered */
    UCT_EFA_FLOW_LAST_WORDS = UCS_BIT(29),
    /* The link has timed out on the peer, and nothing has succeeded since */
    UCT_EFA_FLOW_SUSPECT = UCS_BIT(30)
};

/* A flag of the flow, too large for an enum: its data waits for 'resume_at' */
#define UCT_EFA_FLOW_PAUSED (1u << 31)


/* What a flow has outstanding. An idle flow gives these up to one that needs
 * them, and then points to the core's 'no_queues', which stay empty. */
typedef struct uct_efa_queues {
    ucs_queue_head_t ops;    /* As posted; they retire in this order */
    ucs_queue_head_t sendq;  /* Not yet wholly cut into packets */
    ucs_queue_head_t waitq;  /* Left 'sendq' to wait for an earlier access */
    ucs_queue_head_t replyq; /* As 'sendq', for what no fence may hold back */
    ucs_queue_head_t reads;  /* Gets and atomics that await a reply */
    ucs_list_link_t packets;
    ucs_list_link_t flight; /* In the order of their last transmission */
    ucs_list_link_t unsent; /* Lost, or refused by the link */
    uct_efa_op_t *pack;     /* Last in 'sendq', and still being filled */
    uct_efa_flow_t *flow;   /* NULL if they are nobody's */
    ucs_queue_elem_t all;
} uct_efa_queues_t;


/* What we send. A failure restarts it in a new epoch, and leaves the other
 * direction alone. */
typedef struct uct_efa_flow_tx {
    uct_efa_queues_t *q;
    uint64_t sent_at;
    uint64_t waiting_since; /* For the peer to make progress */
    uint64_t resume_at;
    uct_efa_cc_t cc;
    uint32_t epoch;
    uint32_t next_psn;
    uint32_t acked_psn;     /* The peer has all before this one */
    uint32_t owed_psn;      /* It owes an acknowledgement up to here */
    uint32_t solicited_psn; /* We asked for one up to here */
    uint32_t confirm_psn;
    uint32_t retired_psn; /* Past the last message that has retired */
    uint32_t put_count;
    uint32_t recover_psn; /* Earlier losses are paid for */
    uint32_t serial;
    uint32_t rack_serial; /* Latest transmission known to have arrived */
    uint32_t rack_rtt;
    uint32_t in_flight;   /* Bytes */
    uint32_t unsolicited; /* Bytes since 'solicited_psn' */
    uint32_t burst;       /* Bytes queued since the last transmit */
    uint32_t cut_epoch;   /* For the hello */
    uint32_t cut_psn;
    uint16_t credit_spent;
    uint16_t credit_limit;
    uint16_t widest;      /* Payload of the largest packet that has arrived */
    uint8_t direct_count; /* Messages without a packet, that the link holds */
    uint8_t read_count;
    uint8_t probes;       /* Since the peer last made progress */
    uint8_t polls;        /* For credit, or for an answer to a close */
    uint8_t backoffs;     /* Since the last send that succeeded */
    uint8_t access_kinds; /* That may be under way; see efa_order.c */
} uct_efa_flow_tx_t;


typedef struct uct_efa_flow_rx {
    uct_efa_reorder_t *reorder; /* Only while there is a gap */
    uct_efa_buf_t *message;     /* Being reassembled */
    uct_efa_buf_t *parts;       /* Likewise, a packet */
    uint64_t heard_at;
    uint64_t ack_at;
    uint32_t epoch;
    uint32_t next_psn;
    uint32_t ack_req_psn;
    uint16_t credit_spent;
    uint16_t credit_freed;
    uint16_t credit_told;
    uint16_t credit_loan;
    uint16_t window_told; /* KiB */
    uint16_t period;      /* In which it last counted as a sender */
    uint8_t is_broken;    /* A packet that will not come again was dropped */
    uint8_t is_exiting; /* The peer's process has said that it is ending well */
    uint8_t is_starved; /* The held packet in turn waits for memory */
} uct_efa_flow_rx_t;


struct uct_efa_flow {
    uct_efa_proto_t *proto;
    uct_efa_link_peer_t *peer; /* NULL if closed, with no channel left */
    uint32_t flags;
    uint32_t id;
    uint32_t peer_flow; /* The peer's id for it, or 0 */
    uint16_t mtu;
    uint32_t op_count;
    uint32_t op_bytes;
    uint32_t reply_count;
    uint32_t posted; /* Requests that the link holds */
    uint32_t parked; /* Buffers that await the owner */
    uct_efa_flow_tx_t tx;
    uct_efa_flow_rx_t rx;
    uint64_t peer_id;
    ucs_list_link_t chans;
    ucs_list_link_t ready;
    ucs_list_link_t timed;
    ucs_list_link_t busy;
    ucs_list_link_t borrower;
    ucs_list_link_t expiring;
    uint64_t expire_at;
};


UCT_EFA_INDEX_INIT(uct_efa_flow_id, uint32_t)
UCT_EFA_INDEX_INIT(uct_efa_peer_id, uint64_t)


struct uct_efa_proto {
    uct_efa_link_t *link;
    uint64_t now;
    uint64_t deadline; /* No timer is due before this */
    uint64_t polled_at;
    int is_reliable;
    int is_closing;
    uint8_t nop_arg;
    int is_link_lost;
    unsigned message_budget;
    /* What is left of the link's last batch of events */
    struct {
        const uct_efa_link_event_t *next;
        const uct_efa_link_event_t *end;
        uint64_t stalled_at; /* When 'next' first found no memory, or 0 */
    } input;
    /* Messages in the packet that is being handled, for the owner to get once
     * the packet has had all its other effects */
    struct {
        uint8_t *body;       /* NULL if there are none */
        uct_efa_buf_t *pack; /* Parked, for what the budget leaves of a pack */
        uint32_t length;
        uint8_t id;
    } fresh;
    const void *lent; /* A packet that the owner is reading, or NULL */
    uct_efa_pools_t pools;
    ucs_list_link_t ready;     /* Flows with something to send */
    ucs_list_link_t timed;     /* Flows that may have a timer */
    ucs_list_link_t busy;      /* Flows that a flush must wait for */
    ucs_list_link_t borrowers; /* The next to be asked to repay comes first */
    ucs_list_link_t expiring;  /* Flows that may be freed, by 'expire_at' */
    ucs_list_link_t parked;    /* Messages, for the owner */
    ucs_queue_head_t done;     /* Operations, for the owner */
    ucs_list_link_t events;    /* Channels, for the owner */
    uct_efa_flow_t *filling;   /* Its pack is not to be sent yet */
    uct_efa_flow_t *last_flow; /* That was looked up, or NULL */
    size_t op_bytes;
    uint64_t write_count;
    uint64_t retire_count;
    uint64_t answer_count;
    unsigned closing_count;
    unsigned unreported; /* Failed channels whose owners do not know yet */
    uint32_t epoch;      /* The last one given out */
    uint64_t random;
    /* The first flow that failed with data owed */
    struct {
        uct_efa_cause_t cause;
        char peer[UCT_EFA_LINK_NAME_MAX];
    } first_loss;
    struct {
        uint32_t pool; /* Units */
        uint32_t lent;
        uint32_t borrowers;
        uint32_t fair_loan;
    } credit;
    struct {
        uint64_t period_end;
        uint16_t period;
        unsigned count;      /* That have asked for acknowledgements */
        unsigned last_count; /* The same, in the period before */
    } senders;
    khash_t(uct_efa_flow_id) by_flow_id;
    khash_t(uct_efa_peer_id) by_peer_id;
    uct_efa_queues_t no_queues;
    ucs_queue_head_t all_queues; /* Those looked at longest ago come first */
    ucs_mpool_t queues_pool;
    uct_efa_proto_params_t params;
};


#define UCT_EFA_COUNT(_proto, _name) (++(_proto)->link->stats._name)

END_C_DECLS

#endif
