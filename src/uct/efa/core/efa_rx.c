/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_rx.h"
#include "efa_ack.h"
#include "efa_am.h"
#include "efa_batch.h"
#include "efa_credit.h"
#include "efa_reorder.h"
#include "efa_rma.h"

#include <ucs/debug/log.h>

/* Between two tries of a held packet that has found no memory */
#define UCT_EFA_RX_RETRY_TIME UCT_EFA_MSEC

#define UCT_EFA_RX_GAP_FLAGS (UCT_EFA_FLOW_ACK_GAP | UCT_EFA_FLOW_ACK_GAP_REQ)

#define UCT_EFA_RX_STATE_FLAGS \
    (UCT_EFA_FLOW_RX_OPEN | UCT_EFA_FLOW_HELLO | UCT_EFA_FLOW_FAILED | \
     UCT_EFA_FLOW_GONE | UCT_EFA_FLOW_CLOSED)


void uct_efa_rx_reset(uct_efa_flow_t *flow)
{
    uct_efa_reorder_clear(flow);
    uct_efa_buf_clear(&flow->rx.message);
    uct_efa_buf_clear(&flow->rx.parts);
    uct_efa_credit_reset(flow);
    flow->rx.is_broken  = 0;
    flow->rx.is_starved = 0;
    flow->flags &= ~(UCT_EFA_RX_GAP_FLAGS | UCT_EFA_FLOW_SEND_ACK |
                     UCT_EFA_FLOW_ACK_DELAYED | UCT_EFA_FLOW_ACK_DUP);
}

/* In the hope that data will carry the acknowledgement first */
static UCS_F_ALWAYS_INLINE void uct_efa_rx_ack_later(uct_efa_flow_t *flow)
{
    if (!(flow->flags & UCT_EFA_FLOW_ACK_DELAYED)) {
        flow->flags |= UCT_EFA_FLOW_ACK_DELAYED;
        flow->rx.ack_at = flow->proto->now + UCT_EFA_ACK_DELAY;
        uct_efa_flow_arm(flow, flow->rx.ack_at);
    }
}

static UCS_F_ALWAYS_INLINE int uct_efa_rx_put(uct_efa_flow_t *flow,
                                              uint32_t psn, const uint8_t *body,
                                              size_t length, int do_apply)
{
    uct_efa_access_t access = uct_efa_rma_put(flow, body, length, do_apply);

    if (ucs_unlikely(access != UCT_EFA_ACCESS_OK)) {
        uct_efa_batch_answer(flow, UCT_EFA_PKT_NAK, access, psn);
    }

    return access == UCT_EFA_ACCESS_OK;
}

/* Returns 0 if the packet was dropped or refused, and so has not arrived */
static UCS_F_ALWAYS_INLINE int
uct_efa_rx_apply(uct_efa_flow_t *flow, uct_efa_pkt_type_t type, uint8_t arg,
                 uint32_t psn, uint8_t *body, size_t length)
{
    switch (type) {
    case UCT_EFA_PKT_AM:
    case UCT_EFA_PKT_AM_PACK:
    case UCT_EFA_PKT_AM_FRAG:
        return uct_efa_am_receive(flow, type, arg, body, length);
    case UCT_EFA_PKT_PUT:
        return uct_efa_rx_put(flow, psn, body, length, 1);
    case UCT_EFA_PKT_REPLY:
        return uct_efa_rma_reply(flow, arg, body, length);
    case UCT_EFA_PKT_GET:
        return uct_efa_rma_get(flow, psn, (uct_efa_rma_t *)body);
    case UCT_EFA_PKT_ATOMIC:
        return uct_efa_rma_atomic(flow, psn, arg, (uct_efa_atomic_t *)body);
    case UCT_EFA_PKT_CREDIT:
        if (arg == UCT_EFA_ARG_REQUEST) {
            uct_efa_flow_schedule(flow, UCT_EFA_FLOW_SEND_CREDIT);
        } else {
            uct_efa_credit_repaid(flow, ((uct_efa_credit_t *)body)->units);
        }

        return 1;
    default:
        flow->rx.is_exiting |= (arg == UCT_EFA_NOP_EXITING);
        return 1;
    }
}

/* Apply the packet in turn, which came early. Returns 0 if that failed. */
static int uct_efa_rx_apply_held(uct_efa_flow_t *flow)
{
    uct_efa_buf_t *buf = uct_efa_reorder_head(flow);
    int is_applied;

    if (buf == NULL) {
        is_applied = 1;
    } else if ((buf->type == UCT_EFA_PKT_AM) ||
               (buf->type == UCT_EFA_PKT_AM_PACK)) {
        is_applied = uct_efa_am_adopt(buf);
        buf        = NULL;
    } else {
        is_applied = uct_efa_rx_apply(flow, buf->type, buf->arg, buf->psn,
                                      buf->data, buf->length);
    }

    /* A put whose region has gone since it arrived is dropped as well */
    if (is_applied || ((buf != NULL) && (buf->type == UCT_EFA_PKT_PUT))) {
        uct_efa_reorder_remove(flow, flow->rx.next_psn, buf);
    }

    return is_applied;
}

/* Move past all that was waiting for the gap to close */
static void uct_efa_rx_drain(uct_efa_flow_t *flow)
{
    uct_efa_proto_t *proto = flow->proto;
    uint64_t shortages     = proto->link->stats.drop_no_memory;
    uct_efa_flow_rx_t *rx  = &flow->rx;

    while (uct_efa_reorder_has(flow, rx->next_psn) &&
           uct_efa_rx_apply_held(flow)) {
        ++rx->next_psn;
    }

    /* The sender knows that the packet is here, and may never send another */
    rx->is_starved = (proto->link->stats.drop_no_memory != shortages);
    if (rx->is_starved) {
        uct_efa_flow_arm(flow, proto->now + UCT_EFA_RX_RETRY_TIME);
    }

    if (!flow->proto->is_reliable ||
        ((flow->flags & UCT_EFA_FLOW_ACK_GAP_REQ) &&
         (uct_efa_psn_diff(rx->next_psn, rx->ack_req_psn) > 0))) {
        flow->flags &= ~UCT_EFA_FLOW_ACK_GAP_REQ;
        uct_efa_flow_schedule(flow, UCT_EFA_FLOW_SEND_ACK);
    } else if (flow->flags & UCT_EFA_FLOW_ACK_GAP) {
        uct_efa_rx_ack_later(flow);
    }

    if (uct_efa_reorder_sack_words(flow) == 0) {
        uct_efa_reorder_clear(flow);
        flow->flags &= ~UCT_EFA_RX_GAP_FLAGS;
    }
}

static UCS_F_ALWAYS_INLINE int
uct_efa_rx_needs_ack(const uct_efa_flow_t *flow, const uct_efa_view_t *view)
{
    return !flow->proto->is_reliable || (view->hello != NULL) ||
           !uct_efa_pkt_type_is_plain(view->type);
}

static UCS_F_ALWAYS_INLINE void
uct_efa_rx_in_order(uct_efa_flow_t *flow, const uct_efa_view_t *view)
{
    if (!uct_efa_rx_apply(flow, view->type, view->hdr->arg, view->hdr->psn,
                          view->body, view->length)) {
        return;
    }

    ++flow->rx.next_psn;
    if (view->hdr->type_flags & UCT_EFA_HDR_ACK_REQ) {
        uct_efa_flow_schedule(flow, UCT_EFA_FLOW_SEND_ACK);
    } else if (uct_efa_rx_needs_ack(flow, view)) {
        uct_efa_rx_ack_later(flow);
    }
}

/* One word may tell the reader that the puts before it are done */
static int uct_efa_rx_is_word_reply(const uct_efa_view_t *view)
{
    return (view->type == UCT_EFA_PKT_REPLY) &&
           (view->length <= (sizeof(uct_efa_reply_t) + UCT_EFA_GET_READ_ONCE));
}

static void uct_efa_rx_early(uct_efa_flow_t *flow, const uct_efa_view_t *view)
{
    const uct_efa_hdr_t *hdr = view->hdr;
    uct_efa_buf_t *buf       = NULL;
    int is_ordered_put       = (view->type == UCT_EFA_PKT_PUT) &&
                         (hdr->arg & UCT_EFA_PUT_ORDERED);

    if (!uct_efa_reorder_open(flow)) {
        return;
    }

    if (is_ordered_put &&
        !uct_efa_rx_put(flow, hdr->psn, view->body, view->length, 0)) {
        return;
    }

    if (is_ordered_put || (view->type >= UCT_EFA_PKT_AM) ||
        uct_efa_rx_is_word_reply(view)) {
        buf = uct_efa_buf_alloc(flow, view->type, hdr->arg, view->length);
        if (buf == NULL) {
            return;
        }

        memcpy(buf->data, view->body, view->length);
    } else if (!uct_efa_rx_apply(flow, view->type, hdr->arg, hdr->psn,
                                 view->body, view->length)) {
        return;
    }

    UCT_EFA_COUNT(flow->proto, rx_reordered);
    uct_efa_reorder_add(flow, hdr->psn, buf);

    /* A reliable link will close the gap, and the answer is due only then */
    if (!flow->proto->is_reliable) {
        uct_efa_flow_schedule(flow, UCT_EFA_FLOW_SEND_ACK);
    } else if (hdr->type_flags & UCT_EFA_HDR_ACK_REQ) {
        if (!(flow->flags & UCT_EFA_FLOW_ACK_GAP_REQ) ||
            (uct_efa_psn_diff(hdr->psn, flow->rx.ack_req_psn) > 0)) {
            flow->rx.ack_req_psn = hdr->psn;
        }

        flow->flags |= UCT_EFA_RX_GAP_FLAGS;
    } else if (uct_efa_rx_needs_ack(flow, view)) {
        flow->flags |= UCT_EFA_FLOW_ACK_GAP;
    }
}

static int uct_efa_rx_has(const uct_efa_flow_t *flow, uint32_t psn)
{
    return (uct_efa_psn_diff(psn, flow->rx.next_psn) < 0) ||
           uct_efa_reorder_has(flow, psn);
}

static void uct_efa_rx_duplicate(uct_efa_flow_t *flow)
{
    UCT_EFA_COUNT(flow->proto, rx_duplicates);
    uct_efa_flow_schedule(flow, UCT_EFA_FLOW_SEND_ACK | UCT_EFA_FLOW_ACK_DUP);
}

static UCS_F_ALWAYS_INLINE void
uct_efa_rx_sequenced(uct_efa_flow_t *flow, const uct_efa_view_t *view)
{
    int32_t ahead = uct_efa_psn_diff(view->hdr->psn, flow->rx.next_psn);
    uint8_t flags = view->hdr->type_flags;

    /* An earlier epoch's packets lie a whole gap behind */
    if (ucs_unlikely(flow->rx.is_broken || (ahead >= UCT_EFA_WINDOW) ||
                     (ahead < -(int32_t)(UCT_EFA_EPOCH_GAP / 2)))) {
        UCT_EFA_COUNT(flow->proto, drop_stale);
        return;
    }

    /* It came whole after all: late, or as a no-op */
    if (ucs_unlikely(flow->rx.parts != NULL) &&
        (flow->rx.parts->psn == view->hdr->psn)) {
        uct_efa_buf_clear(&flow->rx.parts);
    }

    if (ucs_unlikely(flags & UCT_EFA_HDR_MORE)) {
        uct_efa_credit_lend(flow);
    }

    if (flags & UCT_EFA_HDR_ACK_REQ) {
        uct_efa_credit_count_sender(flow);
    }

    if (ucs_likely((ahead == 0) && (flow->rx.reorder == NULL))) {
        uct_efa_rx_in_order(flow, view);
        return;
    }

    if (uct_efa_rx_has(flow, view->hdr->psn)) {
        uct_efa_rx_duplicate(flow);
        if (UCT_EFA_MUTANT(no_duplicate_rejection)) {
            uct_efa_rx_apply(flow, view->type, view->hdr->arg, view->hdr->psn,
                             view->body, view->length);
        }

    } else if (ahead == 0) {
        uct_efa_rx_in_order(flow, view);
    } else {
        uct_efa_rx_early(flow, view);
    }

    /* The packet in turn may also be one that could not be applied before */
    if ((flow->rx.reorder != NULL) &&
        ((ahead == 0) || uct_efa_reorder_has(flow, flow->rx.next_psn))) {
        uct_efa_rx_drain(flow);
    }
}

uint64_t uct_efa_rx_retry(uct_efa_flow_t *flow)
{
    if (flow->rx.is_starved) {
        uct_efa_rx_drain(flow);
    }

    return flow->rx.is_starved ? (flow->proto->now + UCT_EFA_RX_RETRY_TIME) :
                                 UCT_EFA_NEVER;
}

static int uct_efa_rx_awaits_rdma(uct_efa_flow_t *flow)
{
    uct_efa_op_t *op;

    ucs_queue_for_each(op, &flow->tx.q->ops, order) {
        if ((op->posted > 0) && !(op->flags & UCT_EFA_OP_STARTED)) {
            return 1;
        }
    }

    return 0;
}

static void uct_efa_rx_close(uct_efa_flow_t *flow, const uct_efa_view_t *view)
{
    /* No acknowledgement covers RDMA, whose completion the close may have
     * overtaken. The peer keeps its port open, and asks again. */
    if (uct_efa_rx_awaits_rdma(flow)) {
        return;
    }

    if (view->hdr->arg == UCT_EFA_ARG_REQUEST) {
        uct_efa_batch_answer(flow, UCT_EFA_PKT_CLOSE, UCT_EFA_ARG_ANSWER, 0);
        uct_efa_flow_set_closed(flow);
    } else if (flow->flags & UCT_EFA_FLOW_CLOSING) {
        uct_efa_flow_set_closed(flow);
    }
}

/* Returns the whole packet, which the caller frees, once every part is there */
static uct_efa_buf_t *
uct_efa_rx_part(uct_efa_flow_t *flow, const uct_efa_view_t *view)
{
    const uct_efa_part_t *part = (const uct_efa_part_t *)view->body;
    uct_efa_buf_t *buf         = flow->rx.parts;

    /* The other parts of a needless resend may never come */
    if (uct_efa_rx_has(flow, view->hdr->psn)) {
        uct_efa_rx_duplicate(flow);
        return NULL;
    }

    /* One packet at a time is enough: there are few, and each is resent. The
     * earliest stays, or parts that arrive mixed would never make a whole. */
    if ((buf != NULL) && (uct_efa_psn_diff(view->hdr->psn, buf->psn) > 0)) {
        UCT_EFA_COUNT(flow->proto, drop_overrun);
        return NULL;
    }

    if ((buf == NULL) || (buf->psn != view->hdr->psn) ||
        (buf->length != part->total) || (buf->cost != part->stride)) {
        uct_efa_buf_clear(&flow->rx.parts);
        buf = uct_efa_buf_alloc(flow, UCT_EFA_PKT_PART, 0, part->total);
        if (buf == NULL) {
            return NULL;
        }

        buf->psn       = view->hdr->psn;
        buf->cost      = part->stride;
        flow->rx.parts = buf;
    }

    memcpy(buf->data + ((size_t)part->index * part->stride), part + 1,
           view->length - sizeof(*part));
    buf->offset |= UCS_BIT(part->index);
    if (buf->offset != UCS_MASK(ucs_div_round_up(part->total, part->stride))) {
        return NULL;
    }

    flow->rx.parts = NULL;
    return buf;
}

static void uct_efa_rx_reject(uct_efa_proto_t *proto, uct_efa_parse_t result,
                              const uct_efa_view_t *view)
{
    if (result == UCT_EFA_PARSE_SHORT) {
        UCT_EFA_COUNT(proto, drop_short);
    } else if (result == UCT_EFA_PARSE_MALFORMED) {
        UCT_EFA_COUNT(proto, drop_malformed);
    } else if (UCT_EFA_COUNT(proto, drop_version) == 1) {
        uct_efa_error(proto->params.name,
                      "refusing a peer that speaks protocol version %u.%u, as "
                      "this is version %u.%u",
                      "install the same release of the plugin on all hosts",
                      view->hello->major, view->hello->minor,
                      UCT_EFA_VERSION_MAJOR, UCT_EFA_VERSION_MINOR);
    }
}

/* The flow that is to take a packet, or NULL if it was dropped */
static UCS_F_ALWAYS_INLINE uct_efa_flow_t *
uct_efa_rx_admit(uct_efa_proto_t *proto, void *packet, size_t length,
                 uct_efa_view_t *view)
{
    uct_efa_parse_t result = uct_efa_wire_parse(packet, length, view);
    uct_efa_flow_t *flow;

    if (ucs_unlikely(result != UCT_EFA_PARSE_OK)) {
        uct_efa_rx_reject(proto, result, view);
        return NULL;
    }

    if (ucs_unlikely(view->hello != NULL)) {
        flow = uct_efa_flow_greet(proto, view->hdr, view->hello);
        if (flow == NULL) {
            return NULL;
        }
    } else {
        flow = uct_efa_flow_find(proto, view->hdr->flow);
    }

    /* The answer to a close has no hello, and may be all that we ever hear */
    if (ucs_unlikely((flow == NULL) || ((flow->flags & (UCT_EFA_FLOW_RX_OPEN |
                                                        UCT_EFA_FLOW_CLOSED)) !=
                                        UCT_EFA_FLOW_RX_OPEN)) &&
        ((flow == NULL) || (view->type != UCT_EFA_PKT_CLOSE))) {
        UCT_EFA_COUNT(proto, drop_stale);
        if (flow != NULL) {
            uct_efa_flow_trim(flow);
        }

        return NULL;
    }

    flow->rx.heard_at = proto->now;
    flow->flags &= ~(UCT_EFA_FLOW_FAILED | UCT_EFA_FLOW_GONE);
    return flow;
}

static UCS_F_ALWAYS_INLINE void
uct_efa_rx_process(uct_efa_flow_t *flow, const uct_efa_view_t *view)
{
    /* Until the peer knows our id, it has nothing of ours to acknowledge */
    int has_ack = (view->hdr->flow == flow->id) &&
                  (flow->flags & UCT_EFA_FLOW_RX_OPEN);

    if (ucs_likely(has_ack)) {
        uct_efa_ack_receive(flow, view->hdr, view->sack);
    }

    if (ucs_likely(view->type >= UCT_EFA_PKT_NOP)) {
        uct_efa_rx_sequenced(flow, view);
    } else if (view->type == UCT_EFA_PKT_CLOSE) {
        uct_efa_rx_close(flow, view);
    } else if ((view->type == UCT_EFA_PKT_NAK) && has_ack) {
        uct_efa_ack_refused(flow, view->hdr->psn, view->hdr->arg);
    } else if (view->type == UCT_EFA_PKT_PART) {
        /* Only a part inside a part gets here */
        UCT_EFA_COUNT(flow->proto, drop_malformed);
    }
}

/* Whether the packet has not been kept, although its sender may have let go of it
 * when the link reported it delivered */
static int
uct_efa_rx_is_at_risk(const uct_efa_flow_t *flow, const uct_efa_view_t *view)
{
    return !uct_efa_rx_needs_ack(flow, view) &&
           !uct_efa_rx_has(flow, view->hdr->psn);
}

static UCS_F_NOINLINE int
uct_efa_rx_any(uct_efa_proto_t *proto, void *packet, size_t length)
{
    uint64_t shortages   = proto->link->stats.drop_no_memory;
    uct_efa_buf_t *whole = NULL;
    uct_efa_flow_t *flow;
    uct_efa_view_t view;

    flow = uct_efa_rx_admit(proto, packet, length, &view);
    if (ucs_unlikely((flow != NULL) && (view.type == UCT_EFA_PKT_PART))) {
        whole = uct_efa_rx_part(flow, &view);
        flow  = (whole != NULL) ? uct_efa_rx_admit(proto, whole->data,
                                                   whole->length, &view) :
                                  NULL;
    }

    if (ucs_likely(flow != NULL)) {
        uct_efa_rx_process(flow, &view);
        if (ucs_unlikely(proto->link->stats.drop_no_memory != shortages) &&
            uct_efa_rx_is_at_risk(flow, &view)) {
            if ((whole == NULL) && uct_efa_flow_may_stall(flow)) {
                return 0;
            }

            uct_efa_flow_break(flow);
        }
    }

    if (proto->fresh.body != NULL) {
        uct_efa_am_deliver_fresh(proto);
    }

    uct_efa_am_deliver_parked(proto);

    /* Not through its flow, which may have expired while a handler ran */
    if (ucs_unlikely(whole != NULL)) {
        uct_efa_pool_put(&proto->pools, whole->pool, whole);
    }

    return 1;
}

/* The flow for which this is the next packet and nothing but a message, and
 * that is in no unusual state; or NULL */
static UCS_F_ALWAYS_INLINE uct_efa_flow_t *
uct_efa_rx_match_message(uct_efa_proto_t *proto, const uct_efa_hdr_t *hdr,
                         size_t length)
{
    uct_efa_flow_t *flow;

    if (!uct_efa_wire_is_bare_message(hdr, length) ||
        (uct_efa_am_budget(proto) == 0)) {
        return NULL;
    }

    flow = uct_efa_flow_find(proto, hdr->flow);
    return ((flow != NULL) &&
            ((flow->flags & UCT_EFA_RX_STATE_FLAGS) == UCT_EFA_FLOW_RX_OPEN) &&
            (hdr->psn == flow->rx.next_psn) && (flow->rx.reorder == NULL) &&
            (flow->rx.parts == NULL) && !flow->rx.is_broken) ?
                   flow :
                   NULL;
}

int uct_efa_rx_packet(uct_efa_proto_t *proto, void *packet, size_t length)
{
    uct_efa_hdr_t *hdr   = packet;
    uct_efa_flow_t *flow = uct_efa_rx_match_message(proto, hdr, length);

    if (flow == NULL) {
        return uct_efa_rx_any(proto, packet, length);
    }

    flow->rx.heard_at = proto->now;
    if ((hdr->ack != flow->tx.acked_psn) ||
        (hdr->credit != flow->tx.credit_limit)) {
        uct_efa_ack_receive(flow, hdr, NULL);
    }

    ++flow->rx.next_psn;
    if (!proto->is_reliable) {
        uct_efa_rx_ack_later(flow);
    }

    uct_efa_am_pass_credit(flow, length - sizeof(*hdr));
    uct_efa_am_lend(proto, hdr->arg, hdr + 1, length - sizeof(*hdr));
    return 1;
}
