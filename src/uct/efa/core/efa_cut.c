/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_cut.h"
#include "efa_credit.h"
#include "efa_order.h"
#include "efa_timer.h"

#include <ucs/arch/bitops.h>

/* Sequence numbers kept free for the flow's own packets */
#define UCT_EFA_CUT_RESERVE 16

#define UCT_EFA_CUT_CONTROL_FLAGS \
    (UCT_EFA_FLOW_SEND_PING | UCT_EFA_FLOW_SEND_RECLAIM | \
     UCT_EFA_FLOW_SEND_CREDIT)


static unsigned
uct_efa_cut_free_psns(const uct_efa_flow_t *flow, unsigned reserve)
{
    uint32_t taken = flow->tx.next_psn - flow->tx.acked_psn + reserve;

    return (taken < UCT_EFA_WINDOW) ? (UCT_EFA_WINDOW - taken) : 0;
}

/* Payload from the operation's offset to the end of its current buffer */
static size_t uct_efa_cut_extent(const uct_efa_op_t *op)
{
    size_t end = op->head_length;
    unsigned i = 0;

    while ((i < op->iov_count) && ((i == 0) || (end <= op->offset))) {
        end += op->iov[i++].length;
    }

    return end - op->offset;
}

/* A link sends packets of one size as one, also across messages. So a message
 * in one buffer is cut evenly, and its last fragment repeats a few bytes if it
 * would be short. */
static size_t uct_efa_cut_fragment(uct_efa_op_t *op, size_t extent, size_t room)
{
    size_t length;

    if ((op->iov_count > 1) || (op->length <= room)) {
        return ucs_min(extent, room);
    }

    length = ucs_div_round_up(op->length, ucs_div_round_up(op->length, room));
    if ((extent < length) && ((op->length - length) > op->head_length)) {
        op->offset = op->length - length;
        return length;
    }

    return ucs_min(extent, length);
}

/* The type and the payload length of the operation's next packet */
static UCS_F_ALWAYS_INLINE uct_efa_pkt_type_t
uct_efa_cut_measure(uct_efa_op_t *op, size_t *length_p)
{
    size_t room = uct_efa_flow_room(op->flow);
    size_t extent;

    *length_p = 0;
    switch (op->type) {
    case UCT_EFA_OP_AM:
        extent = uct_efa_cut_extent(op);
        if (ucs_likely((extent == op->length) && (extent <= room))) {
            *length_p = extent;
            return UCT_EFA_PKT_AM;
        }

        *length_p = uct_efa_cut_fragment(op, extent,
                                         room - sizeof(uct_efa_am_frag_t));
        return UCT_EFA_PKT_AM_FRAG;
    case UCT_EFA_OP_AM_PACK:
        *length_p = op->length;
        return UCT_EFA_PKT_AM_PACK;
    case UCT_EFA_OP_PUT:
        *length_p = ucs_min(op->length - op->offset,
                            room - sizeof(uct_efa_rma_t));
        return UCT_EFA_PKT_PUT;
    case UCT_EFA_OP_PUT_PACK:
        *length_p = op->length;
        return UCT_EFA_PKT_PUT;
    case UCT_EFA_OP_REPLY:
        *length_p = ucs_min(op->length - op->offset,
                            room - sizeof(uct_efa_reply_t));
        return UCT_EFA_PKT_REPLY;
    case UCT_EFA_OP_GET:
        return UCT_EFA_PKT_GET;
    case UCT_EFA_OP_ATOMIC:
        return UCT_EFA_PKT_ATOMIC;
    default:
        return UCT_EFA_PKT_NOP;
    }
}

/* How many packets of @a length can be cut as one run. The first of a message
 * with a head is not like the others, and nor is one with a hello. */
static UCS_F_ALWAYS_INLINE unsigned
uct_efa_cut_run(const uct_efa_op_t *op, size_t length, unsigned room)
{
    const uct_efa_flow_t *flow = op->flow;
    size_t count;

    if (ucs_likely((length == op->length) || (length == 0)) ||
        (op->offset < op->head_length) || (flow->flags & UCT_EFA_FLOW_HELLO) ||
        (flow->proto->link->attr.flags & UCT_EFA_LINK_FLAG_COMPLETION)) {
        return 1;
    }

    count = uct_efa_cut_extent(op) / length;
    return ucs_min(count, room);
}

/* Whether a completion is waiting for the acknowledgement of its last packet */
static int
uct_efa_cut_wants_ack(const uct_efa_op_t *op, const uct_efa_pkt_t *pkt)
{
    return (op->type == UCT_EFA_OP_CHECK) ||
           ((op->flags & (UCT_EFA_OP_ZCOPY | UCT_EFA_OP_FALLBACK)) &&
            (pkt->flags & UCT_EFA_PKT_NEEDS_ACK) &&
            (uct_efa_op_is_am(op) || uct_efa_op_is_put(op)));
}

static uct_efa_cut_t
uct_efa_cut_packet(uct_efa_op_t *op, ucs_queue_head_t *queue, unsigned room)
{
    uct_efa_flow_t *flow = op->flow;
    uct_efa_pkt_type_t type;
    uct_efa_pkt_t *pkt;
    size_t length;

    if (op == flow->tx.q->pack) {
        uct_efa_op_seal_pack(flow);
    }

    type = uct_efa_cut_measure(op, &length);
    pkt = uct_efa_pkt_create(flow, op, type, uct_efa_cut_run(op, length, room));
    if (ucs_unlikely(pkt == NULL)) {
        return UCT_EFA_CUT_RETRY;
    }

    pkt->offset = op->offset;
    pkt->length = length;
    pkt->arg    = op->arg;
    op->offset += pkt->count * length;
    op->flags |= UCT_EFA_OP_STARTED;
    if (type != UCT_EFA_PKT_REPLY) {
        op->psn = uct_efa_pkt_end_psn(pkt) - 1;
    }

    if ((type >= UCT_EFA_PKT_GET) && !(op->flags & UCT_EFA_OP_ABORTED)) {
        op->flags |= UCT_EFA_OP_READING;
        ucs_queue_push(&flow->tx.q->reads, &op->read);
        ++flow->tx.read_count;
    } else if (type != UCT_EFA_PKT_REPLY) {
        flow->flags |= UCT_EFA_FLOW_UNSOLICITED;
    }

    /* A reply whose region has gone ends with the packet that says so */
    if ((type >= UCT_EFA_PKT_GET) || (op->offset == op->length) ||
        ((type == UCT_EFA_PKT_REPLY) && (op->arg != UCT_EFA_ACCESS_OK))) {
        ucs_queue_pull_non_empty(queue);
        op->flags &= ~(UCT_EFA_OP_QUEUED | UCT_EFA_OP_WAITING);
        pkt->flags |= uct_efa_cut_wants_ack(op, pkt) ? UCT_EFA_PKT_ACK_REQ : 0;
    }

    return UCT_EFA_CUT_MORE;
}

static uct_efa_cut_t uct_efa_cut_rdma(uct_efa_op_t *op)
{
    uct_efa_flow_t *flow        = op->flow;
    uct_efa_link_t *link        = flow->proto->link;
    uct_efa_link_rdma_t request = {.buffer      = op->iov[0].buffer,
                                   .remote_addr = op->remote.address,
                                   .length      = op->length,
                                   .lkey        = op->iov[0].lkey,
                                   .rkey        = op->remote.rkey,
                                   .is_write    = (op->type == UCT_EFA_OP_PUT)};
    uct_efa_pkt_t *pkt;

    /* The target's device serves only those whom its software knows, and a
     * hello from it shows that it knows us */
    if (!(flow->flags & UCT_EFA_FLOW_RX_OPEN)) {
        if (!uct_efa_flow_is_unanswered(flow)) {
            flow->flags |= UCT_EFA_FLOW_SEND_PING;
        }

        return UCT_EFA_CUT_IDLE;
    }

    pkt = uct_efa_pkt_create_rdma(op);
    if (pkt == NULL) {
        return UCT_EFA_CUT_RETRY;
    }

    request.context = pkt;
    if (!link->ops->rdma(link, flow->peer, &request)) {
        uct_efa_pkt_free(pkt);
        return UCT_EFA_CUT_RETRY;
    }

    link->stats.rdma_writes += request.is_write;
    link->stats.rdma_reads += !request.is_write;
    link->stats.rdma_bytes += request.length;
    uct_efa_pkt_posted(pkt);
    uct_efa_op_dequeue(op);

    /* A request that the link ends by itself signals no event descriptor */
    uct_efa_flow_arm(flow, flow->proto->now + uct_efa_timer_probe_time(flow));
    return UCT_EFA_CUT_MORE;
}

/* Ask for the acknowledgement that an operation is waiting for */
static void uct_efa_cut_solicit(uct_efa_flow_t *flow)
{
    if (flow->flags & UCT_EFA_FLOW_UNSOLICITED) {
        flow->flags |= UCT_EFA_FLOW_SEND_PING;
    }
}

/* Move the operation out of the way of those that need not wait */
static uct_efa_cut_t uct_efa_cut_wait(uct_efa_op_t *op)
{
    uct_efa_queues_t *queues = op->flow->tx.q;

    if (op->flags & UCT_EFA_OP_WAITING) {
        uct_efa_cut_solicit(op->flow);
        return UCT_EFA_CUT_IDLE;
    }

    if (op == queues->pack) {
        uct_efa_op_seal_pack(op->flow);
    }

    ucs_queue_pull_non_empty(&queues->sendq);
    ucs_queue_push(&queues->waitq, &op->send);
    op->flags |= UCT_EFA_OP_WAITING;
    return UCT_EFA_CUT_MORE;
}

/* All that came before the barrier has been cut, so it is time to ask for the
 * acknowledgement. A fence then stays, and holds back the rest. */
static uct_efa_cut_t uct_efa_cut_barrier(uct_efa_op_t *op)
{
    if ((op->type == UCT_EFA_OP_FLUSH) && uct_efa_order_must_wait(op)) {
        return uct_efa_cut_wait(op);
    }

    uct_efa_cut_solicit(op->flow);
    if ((op->type == UCT_EFA_OP_FENCE) && !UCT_EFA_MUTANT(ignored_fence)) {
        return UCT_EFA_CUT_IDLE;
    }

    uct_efa_op_dequeue(op);
    return UCT_EFA_CUT_MORE;
}

/* Take one step with the first operation of 'sendq' or 'waitq' */
static UCS_F_ALWAYS_INLINE uct_efa_cut_t
uct_efa_cut_head(uct_efa_flow_t *flow, ucs_queue_head_t *queue, unsigned room)
{
    uct_efa_flow_tx_t *tx = &flow->tx;
    uct_efa_op_t *op;

    if (ucs_queue_is_empty(queue)) {
        return UCT_EFA_CUT_IDLE;
    }

    op = ucs_queue_head_elem_non_empty(queue, uct_efa_op_t, send);
    if (ucs_unlikely(uct_efa_op_is_barrier(op))) {
        return uct_efa_cut_barrier(op);
    }

    if ((room == 0) ||
        ((op == tx->q->pack) && (flow == flow->proto->filling))) {
        return UCT_EFA_CUT_IDLE;
    }

    /* Packets outlast an outage, and a native write does not */
    if (ucs_unlikely(flow->flags & UCT_EFA_FLOW_SUSPECT)) {
        op->flags &= ~UCT_EFA_OP_NATIVE;
    }

    if (!(op->flags & UCT_EFA_OP_STARTED) && uct_efa_order_must_wait(op)) {
        return uct_efa_cut_wait(op);
    }

    if (op->flags & UCT_EFA_OP_NATIVE) {
        return uct_efa_cut_rdma(op);
    }

    if (uct_efa_op_is_read(op) && (tx->read_count >= UCT_EFA_MAX_READS)) {
        return UCT_EFA_CUT_IDLE;
    }

    return uct_efa_cut_packet(op, queue, room);
}

static uct_efa_cut_t uct_efa_cut_posted(uct_efa_flow_t *flow, unsigned room)
{
    uct_efa_cut_t result = uct_efa_cut_head(flow, &flow->tx.q->waitq, room);

    return (result == UCT_EFA_CUT_IDLE) ?
                   uct_efa_cut_head(flow, &flow->tx.q->sendq, room) :
                   result;
}

/* Brings the first operation that may go to the head of 'replyq'. A get that
 * waits for its turn must not hold replies back: the peer's may do the same. */
static uct_efa_op_t *uct_efa_cut_pick_reply(uct_efa_flow_tx_t *tx)
{
    int are_words_held = 0;
    ucs_queue_iter_t iter;
    uct_efa_op_t *op;

    ucs_queue_for_each_safe(op, iter, &tx->q->replyq, send) {
        if ((op->type == UCT_EFA_OP_REPLY) &&
            (op->length <= UCT_EFA_GET_READ_ONCE) &&
            (are_words_held || uct_efa_order_holds_reply(op))) {
            are_words_held = 1;
        } else if ((op->type != UCT_EFA_OP_GET) ||
                   (tx->read_count < (2 * UCT_EFA_MAX_READS))) {
            ucs_queue_del_iter(&tx->q->replyq, iter);
            ucs_queue_push_head(&tx->q->replyq, &op->send);
            return op;
        }
    }

    return NULL;
}

uct_efa_cut_t uct_efa_cut_next(uct_efa_flow_t *flow, unsigned room)
{
    uct_efa_flow_tx_t *tx = &flow->tx;
    uct_efa_cut_t result  = UCT_EFA_CUT_IDLE;
    uct_efa_op_t *reply   = NULL;
    unsigned psns         = uct_efa_cut_free_psns(flow, UCT_EFA_CUT_RESERVE);

    room = ucs_min(room, psns);
    if ((room > 0) && !ucs_queue_is_empty(&tx->q->replyq)) {
        reply = uct_efa_cut_pick_reply(tx);
    }

    /* The two queues take turns, in runs long enough to be sent as one */
    if ((reply == NULL) || (tx->next_psn & 64)) {
        result = uct_efa_cut_posted(flow, room);
    }

    return ((result == UCT_EFA_CUT_IDLE) && (reply != NULL)) ?
                   uct_efa_cut_packet(reply, &tx->q->replyq, room) :
                   result;
}

/* A packet that has yet to leave can ask for the acknowledgement instead */
static int uct_efa_cut_ping_on_last(uct_efa_flow_t *flow)
{
    uct_efa_pkt_t *pkt;

    /* A probe cannot wait for the window, and has to be small */
    if (ucs_list_is_empty(&flow->tx.q->packets) ||
        (flow->flags & UCT_EFA_FLOW_SEND_PROBE)) {
        return 0;
    }

    pkt = ucs_list_tail(&flow->tx.q->packets, uct_efa_pkt_t, by_psn);
    if ((pkt->flags & UCT_EFA_PKT_SENT) ||
        (uct_efa_pkt_end_psn(pkt) != flow->tx.next_psn)) {
        return 0;
    }

    pkt->flags |= UCT_EFA_PKT_ACK_REQ;
    return 1;
}

uct_efa_cut_t uct_efa_cut_control(uct_efa_flow_t *flow)
{
    uct_efa_pkt_t *pkt;
    uint32_t flag;

    if ((flow->flags & UCT_EFA_FLOW_SEND_PING) &&
        uct_efa_cut_ping_on_last(flow)) {
        flow->flags &= ~UCT_EFA_FLOW_SEND_PING;
    }

    while ((flow->flags & UCT_EFA_CUT_CONTROL_FLAGS) &&
           (uct_efa_cut_free_psns(flow, 0) > 0)) {
        flag = UCS_BIT(ucs_ffs32(flow->flags & UCT_EFA_CUT_CONTROL_FLAGS));
        pkt  = uct_efa_pkt_create(flow, NULL,
                                 (flag == UCT_EFA_FLOW_SEND_PING) ?
                                          UCT_EFA_PKT_NOP :
                                          UCT_EFA_PKT_CREDIT,
                                  1);
        if (pkt == NULL) {
            return UCT_EFA_CUT_RETRY;
        }

        if (flag == UCT_EFA_FLOW_SEND_CREDIT) {
            pkt->arg    = UCT_EFA_ARG_ANSWER;
            pkt->offset = uct_efa_credit_give_back(flow);
        }

        pkt->flags |= UCT_EFA_PKT_ACK_REQ;
        flow->flags &= ~flag;
    }

    return UCT_EFA_CUT_IDLE;
}
