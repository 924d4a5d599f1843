/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_done.h"
#include "efa_abort.h"
#include "efa_batch.h"
#include "efa_direct.h"

#define UCT_EFA_BACKOFF_MIN       (40 * UCT_EFA_USEC)
#define UCT_EFA_BACKOFF_MAX_SHIFT 11


/* @a pkt is the one that has found the port closed, or NULL. A resend proves no
 * loss: the peer may have taken the first copy, and ended without a word. */
static void
uct_efa_done_peer_gone(uct_efa_flow_t *flow, const uct_efa_pkt_t *pkt)
{
    int has_bounced = (pkt != NULL) && (pkt->op != NULL) &&
                      !(pkt->flags & UCT_EFA_PKT_RESENT) &&
                      uct_efa_op_is_owed(pkt->op);

    if (!(flow->flags & UCT_EFA_FLOW_CLOSED)) {
        uct_efa_flow_fail(flow, has_bounced ? UCT_EFA_CAUSE_BOUNCED :
                                              UCT_EFA_CAUSE_GONE);
    }
}

void uct_efa_done_port_closed(uct_efa_flow_t *flow, size_t length)
{
    const uct_efa_hdr_t *hdr = (const void *)flow->proto->link->quote;

    uct_efa_done_peer_gone(flow, ((length >= sizeof(*hdr)) &&
                                  ((hdr->type_flags & UCT_EFA_HDR_TYPE_MASK) >=
                                   UCT_EFA_PKT_NOP)) ?
                                         uct_efa_pkt_find(flow, hdr->psn) :
                                         NULL);
}

/* Randomized, so that the senders of an incast do not return together */
static void uct_efa_done_back_off(uct_efa_flow_t *flow)
{
    uct_efa_proto_t *proto = flow->proto;
    uint64_t least         = UCT_EFA_BACKOFF_MIN << flow->tx.backoffs;

    if (flow->flags & UCT_EFA_FLOW_BACKOFF) {
        return;
    }

    UCT_EFA_COUNT(proto, tx_backoffs);
    flow->flags |= UCT_EFA_FLOW_BACKOFF;
    flow->tx.backoffs += (flow->tx.backoffs < UCT_EFA_BACKOFF_MAX_SHIFT);
    flow->tx.resume_at = proto->now + least +
                         (uct_efa_random(proto) % (2 * least));
    uct_efa_flow_arm(flow, flow->tx.resume_at);
}

static void
uct_efa_done_control(uct_efa_flow_t *flow, uct_efa_link_result_t result)
{
    if (flow->flags & UCT_EFA_FLOW_CLOSED) {
        return;
    }

    switch (result) {
    case UCT_EFA_LINK_OK:
        flow->tx.backoffs = 0;
        break;
    case UCT_EFA_LINK_GONE:
        uct_efa_done_peer_gone(flow, NULL);
        break;
    case UCT_EFA_LINK_NOT_READY:
    case UCT_EFA_LINK_UNKNOWN:
        /* No timeout covers an acknowledgement, so the retries must end. A peer
         * that is still there, and needs it, will ask again. */
        if (flow->tx.backoffs < UCT_EFA_BACKOFF_MAX_SHIFT) {
            flow->flags |= UCT_EFA_FLOW_SEND_ACK;
            uct_efa_done_back_off(flow);
        }
        break;
    default:
        break;
    }
}

/* The device's word is progress, unless we wait for the target's */
static UCS_F_ALWAYS_INLINE void uct_efa_done_delivered(uct_efa_flow_t *flow)
{
    if (flow->tx.owed_psn == flow->tx.acked_psn) {
        flow->tx.waiting_since = flow->proto->now;
    }
}

static void
uct_efa_done_packet(uct_efa_pkt_t *pkt, uct_efa_link_result_t result)
{
    uct_efa_flow_t *flow = pkt->flow;
    uct_efa_op_t *op     = pkt->op;

    switch (result) {
    case UCT_EFA_LINK_OK:
        flow->tx.backoffs = 0;
        if (ucs_unlikely(flow->tx.cc.cwnd < flow->tx.cc.rwnd) &&
            flow->proto->is_reliable) {
            uct_efa_cc_taken(&flow->tx.cc, uct_efa_pkt_weight(pkt), flow->mtu);
        }

        if (!(pkt->flags & UCT_EFA_PKT_NEEDS_ACK)) {
            uct_efa_done_delivered(flow);
            uct_efa_pkt_release(pkt);
        } else if (flow->proto->is_reliable) {
            uct_efa_pkt_leave_window(pkt);
        }
        break;
    case UCT_EFA_LINK_NOT_READY:
        /* Or each pause would end with a whole burst that is refused again */
        if (!(flow->flags & UCT_EFA_FLOW_BACKOFF)) {
            uct_efa_cc_refused(&flow->tx.cc, flow->tx.in_flight, flow->mtu);
        }
        /* Fall through */
    case UCT_EFA_LINK_UNKNOWN:
        uct_efa_pkt_requeue(pkt);
        uct_efa_done_back_off(flow);
        break;
    case UCT_EFA_LINK_GONE:
        uct_efa_done_peer_gone(flow, pkt);
        break;
    case UCT_EFA_LINK_LOCAL_FAULT:
        /* A put can be replaced by a no-op. A message cannot, and its buffer
         * may not be there to copy. */
        if ((op != NULL) && (op->type == UCT_EFA_OP_PUT)) {
            uct_efa_pkt_requeue(pkt);
            if (!(op->flags & UCT_EFA_OP_ABORTED)) {
                uct_efa_abort_chan(op->chan, UCT_EFA_CAUSE_LOCAL_FAULT);
            }
        } else if ((op != NULL) && (op->flags & UCT_EFA_OP_HEAP)) {
            uct_efa_pkt_requeue(pkt);
        } else {
            uct_efa_flow_fail(flow, UCT_EFA_CAUSE_LOCAL_FAULT);
        }
        break;
    default:
        uct_efa_flow_fail(flow, UCT_EFA_CAUSE_LINK);
        break;
    }
}

/* Its turn in 'sendq' is past, and a fence there may be waiting for it */
static void uct_efa_done_fall_back(uct_efa_op_t *op)
{
    op->flags &= ~UCT_EFA_OP_NATIVE;
    op->flags |= UCT_EFA_OP_FALLBACK | UCT_EFA_OP_QUEUED;
    ucs_queue_push(&op->flow->tx.q->replyq, &op->send);
}

static void uct_efa_done_rdma(uct_efa_op_t *op, uct_efa_link_result_t result)
{
    uct_efa_flow_t *flow = op->flow;

    switch (result) {
    case UCT_EFA_LINK_OK:
        break;
    case UCT_EFA_LINK_UNSUPPORTED:
        flow->peer->flags &= (op->type == UCT_EFA_OP_PUT) ?
                                     ~UCT_EFA_LINK_FLAG_RDMA_WRITE :
                                     ~UCT_EFA_LINK_FLAG_RDMA_READ;
        /* Fall through */
    case UCT_EFA_LINK_NOT_KNOWN:
    case UCT_EFA_LINK_NOT_READY:
        uct_efa_done_fall_back(op);
        break;
    case UCT_EFA_LINK_GONE:
        uct_efa_done_peer_gone(flow, NULL);
        break;
    case UCT_EFA_LINK_UNKNOWN:
        /* A write is never repeated. The first one could still land, after the
         * second has completed and the memory has been put to another use. */
        if (op->type == UCT_EFA_OP_PUT) {
            uct_efa_abort_chan(op->chan, UCT_EFA_CAUSE_RDMA_LOST);
        } else {
            uct_efa_done_fall_back(op);
        }

        break;
    case UCT_EFA_LINK_REMOTE_FAULT:
        uct_efa_abort_chan(op->chan, UCT_EFA_CAUSE_REMOTE_FAULT);
        break;
    case UCT_EFA_LINK_LOCAL_FAULT:
        uct_efa_abort_chan(op->chan, UCT_EFA_CAUSE_LOCAL_FAULT);
        break;
    default:
        uct_efa_abort_chan(op->chan, UCT_EFA_CAUSE_LINK);
        break;
    }
}

static uct_efa_flow_t *
uct_efa_done_returned(uct_efa_pkt_t *pkt, uct_efa_link_result_t result)
{
    uct_efa_flow_t *flow = pkt->flow;

    pkt->flags &= ~UCT_EFA_PKT_POSTED;
    if (pkt->op != NULL) {
        uct_efa_op_returned(pkt->op);
    }

    if (pkt->flags & UCT_EFA_PKT_RDMA) {
        if ((pkt->op != NULL) && !(pkt->op->flags & UCT_EFA_OP_ABORTED)) {
            uct_efa_done_rdma(pkt->op, result);
        }

        uct_efa_pkt_free(pkt);
    } else if (pkt->flags & UCT_EFA_PKT_RELEASED) {
        uct_efa_pkt_free(pkt);
    } else {
        uct_efa_done_packet(pkt, result);
    }

    uct_efa_op_retire(flow);
    return flow;
}

static UCS_F_ALWAYS_INLINE void
uct_efa_done_finish(uct_efa_flow_t *flow, uct_efa_link_result_t result)
{
    if (result == UCT_EFA_LINK_UNKNOWN) {
        flow->flags |= UCT_EFA_FLOW_SUSPECT;
    } else if (ucs_unlikely(flow->flags & UCT_EFA_FLOW_SUSPECT)) {
        flow->flags &= ~UCT_EFA_FLOW_SUSPECT;
        uct_efa_flow_schedule(flow, 0);
    }

    --flow->posted;
    if (uct_efa_flow_has_backlog(flow) ||
        (flow->flags & UCT_EFA_FLOW_SUSPECT) ||
        (flow->flags & UCT_EFA_FLOW_SEND_CLOSE)) {
        uct_efa_flow_schedule(flow, 0);
    }
}

static UCS_F_NOINLINE int
uct_efa_done_other(void *context, uct_efa_link_result_t result)
{
    uct_efa_direct_t *direct;
    uct_efa_flow_t *flow;
    uct_efa_pkt_t *pkt;

    if ((uintptr_t)context & UCT_EFA_BATCH_CONTROL) {
        flow = UCS_PTR_BYTE_OFFSET(context, -(intptr_t)UCT_EFA_BATCH_CONTROL);
        uct_efa_done_control(flow, result);
    } else if ((direct = uct_efa_direct_of(context)) == NULL) {
        flow = uct_efa_done_returned(context, result);
    } else {
        flow = direct->flow;
        if (!uct_efa_direct_revive(direct, &pkt)) {
            if (uct_efa_flow_may_stall(flow)) {
                return 0;
            }

            uct_efa_flow_fail(flow, UCT_EFA_CAUSE_NO_MEMORY);
        }

        uct_efa_direct_free(direct);
        if (pkt != NULL) {
            uct_efa_done_returned(pkt, result);
        }
    }

    uct_efa_done_finish(flow, result);
    return 1;
}

int uct_efa_done_request(void *context, uct_efa_link_result_t result)
{
    uct_efa_direct_t *direct = uct_efa_direct_of(context);
    uct_efa_flow_t *flow;

    if ((direct == NULL) || ucs_unlikely(result != UCT_EFA_LINK_OK)) {
        return uct_efa_done_other(context, result);
    }

    flow = direct->flow;
    ++flow->proto->retire_count;
    if (ucs_likely(direct->epoch == flow->tx.epoch)) {
        flow->tx.backoffs = 0;
        uct_efa_done_delivered(flow);
    }

    uct_efa_direct_free(direct);
    uct_efa_done_finish(flow, UCT_EFA_LINK_OK);
    return 1;
}
