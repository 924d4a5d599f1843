/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_flow.h"
#include "efa_abort.h"
#include "efa_cause.h"
#include "efa_credit.h"
#include "efa_pkt.h"
#include "efa_rx.h"

#include <ucs/debug/log.h>
#include <ucs/debug/memtrack_int.h>

/* No packet is taken to stay in the network for this long. Until then, a late
 * copy of a first packet must find its flow, or it would be delivered again. */
#define UCT_EFA_FLOW_EXPIRY (60 * UCT_EFA_SEC)

/* Flags that describe one epoch of the sending side */
#define UCT_EFA_FLOW_TX_FLAGS \
    (UCT_EFA_FLOW_SEND_PING | UCT_EFA_FLOW_SEND_PROBE | \
     UCT_EFA_FLOW_SEND_RECLAIM | UCT_EFA_FLOW_SEND_CREDIT | \
     UCT_EFA_FLOW_SEND_CLOSE | UCT_EFA_FLOW_UNCONFIRMED | \
     UCT_EFA_FLOW_UNSOLICITED | UCT_EFA_FLOW_LOSS | UCT_EFA_FLOW_BACKOFF | \
     UCT_EFA_FLOW_STALLED | UCT_EFA_FLOW_INHERITED | UCT_EFA_FLOW_FULL_BURST | \
     UCT_EFA_FLOW_PAUSED)


uint64_t uct_efa_random(uct_efa_proto_t *proto)
{
    /* SplitMix64 */
    uint64_t value = (proto->random += 0x9e3779b97f4a7c15ul);

    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9ul;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebul;
    return value ^ (value >> 31);
}

static void uct_efa_flow_start_epoch(uct_efa_flow_t *flow, uint32_t psn)
{
    uct_efa_proto_t *proto = flow->proto;
    uct_efa_flow_tx_t *tx  = &flow->tx;

    *tx = (uct_efa_flow_tx_t){.q = tx->q};
    uct_efa_cc_init(&tx->cc, proto->is_reliable);

    /* One counter serves all flows, so that a flow which was forgotten and
     * made anew still starts above what its peer remembers. 0 means none. */
    proto->epoch += (proto->epoch == UINT32_MAX) ? 2 : 1;

    tx->epoch         = proto->epoch;
    tx->next_psn      = psn;
    tx->acked_psn     = psn;
    tx->owed_psn      = psn;
    tx->solicited_psn = psn;
    tx->recover_psn   = psn;
    tx->retired_psn   = psn;
    tx->cut_epoch     = flow->rx.epoch;
    /* A cut past what was acknowledged has the peer fail too */
    tx->cut_psn      = flow->rx.next_psn + flow->rx.is_broken;
    tx->credit_limit = UCT_EFA_CREDIT_ALLOWANCE;
    flow->flags = (flow->flags & ~UCT_EFA_FLOW_TX_FLAGS) | UCT_EFA_FLOW_HELLO;
}

static ucs_status_t
uct_efa_flow_attach(uct_efa_flow_t *flow, const uct_efa_link_addr_t *addr)
{
    uct_efa_link_t *link = flow->proto->link;
    ucs_status_t status;

    if (flow->peer != NULL) {
        return UCS_OK;
    }

    status = link->ops->peer_create(link, addr, flow, &flow->peer);
    if (status == UCS_OK) {
        flow->mtu = flow->peer->mtu;
        uct_efa_flow_mark_spare(flow);
    }

    return status;
}

static void uct_efa_flow_detach(uct_efa_flow_t *flow)
{
    uct_efa_link_t *link = flow->proto->link;

    if (flow->peer != NULL) {
        link->ops->peer_destroy(link, flow->peer);
        flow->peer = NULL;
    }
}

static void uct_efa_flow_free(uct_efa_flow_t *flow)
{
    uct_efa_proto_t *proto = flow->proto;

    kh_del(uct_efa_flow_id, &proto->by_flow_id,
           kh_get(uct_efa_flow_id, &proto->by_flow_id, &flow->id));
    kh_del(uct_efa_peer_id, &proto->by_peer_id,
           kh_get(uct_efa_peer_id, &proto->by_peer_id, &flow->peer_id));
    flow->tx.q->flow = NULL;
    proto->last_flow = NULL;
    uct_efa_flow_delist(flow, UCT_EFA_FLOW_READY, &flow->ready);
    uct_efa_flow_delist(flow, UCT_EFA_FLOW_TIMED, &flow->timed);
    uct_efa_flow_delist(flow, UCT_EFA_FLOW_BUSY, &flow->busy);
    uct_efa_flow_delist(flow, UCT_EFA_FLOW_EXPIRING, &flow->expiring);
    uct_efa_rx_reset(flow);
    uct_efa_flow_detach(flow);
    ucs_free(flow);
}

static ucs_status_t uct_efa_flow_index(uct_efa_flow_t *flow)
{
    uct_efa_proto_t *proto = flow->proto;
    khiter_t id_iter;
    int ret;

    do {
        flow->id = uct_efa_random(proto);
    } while ((flow->id == 0) || (uct_efa_flow_find(proto, flow->id) != NULL));

    id_iter = kh_put(uct_efa_flow_id, &proto->by_flow_id, &flow->id, &ret);
    if (ret == UCS_KH_PUT_FAILED) {
        return UCS_ERR_NO_MEMORY;
    }

    kh_put(uct_efa_peer_id, &proto->by_peer_id, &flow->peer_id, &ret);
    if (ret == UCS_KH_PUT_FAILED) {
        kh_del(uct_efa_flow_id, &proto->by_flow_id, id_iter);
        return UCS_ERR_NO_MEMORY;
    }

    return UCS_OK;
}

static ucs_status_t
uct_efa_flow_create(uct_efa_proto_t *proto, uint64_t peer_id,
                    const uct_efa_link_addr_t *addr, uct_efa_flow_t **flow_p)
{
    uct_efa_flow_t *flow = ucs_calloc(1, sizeof(*flow), "efa_flow");
    ucs_status_t status;

    if (flow == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    flow->proto   = proto;
    flow->peer_id = peer_id;
    flow->tx.q    = &proto->no_queues;
    ucs_list_head_init(&flow->chans);
    uct_efa_flow_start_epoch(flow, proto->params.psn);

    status = uct_efa_flow_attach(flow, addr);
    if (status != UCS_OK) {
        goto err_free;
    }

    status = uct_efa_flow_index(flow);
    if (status != UCS_OK) {
        goto err_detach;
    }

    *flow_p = flow;
    return UCS_OK;

err_detach:
    uct_efa_flow_detach(flow);
err_free:
    ucs_free(flow);
    return status;
}

ucs_status_t uct_efa_flow_get(uct_efa_proto_t *proto, uint64_t peer_id,
                              const uct_efa_link_addr_t *addr,
                              uct_efa_flow_t **flow_p)
{
    *flow_p = UCT_EFA_INDEX_FIND(uct_efa_peer_id, &proto->by_peer_id, &peer_id,
                                 uct_efa_flow_t, peer_id);
    return (*flow_p != NULL) ?
                   uct_efa_flow_attach(*flow_p, addr) :
                   uct_efa_flow_create(proto, peer_id, addr, flow_p);
}

static void uct_efa_flow_expire_later(uct_efa_flow_t *flow)
{
    uct_efa_proto_t *proto = flow->proto;

    flow->expire_at = proto->now + UCT_EFA_FLOW_EXPIRY;
    uct_efa_flow_delist(flow, UCT_EFA_FLOW_EXPIRING, &flow->expiring);
    uct_efa_flow_enlist(flow, UCT_EFA_FLOW_EXPIRING, &proto->expiring,
                        &flow->expiring);
}

static void uct_efa_flow_stop_closing(uct_efa_flow_t *flow)
{
    if (flow->flags & UCT_EFA_FLOW_CLOSING) {
        flow->flags &= ~UCT_EFA_FLOW_CLOSING;
        --flow->proto->closing_count;
    }
}

static void uct_efa_flow_restart(uct_efa_flow_t *flow)
{
    uct_efa_pkt_release_all(flow);
    uct_efa_abort_queues(flow);
    uct_efa_flow_delist(flow, UCT_EFA_FLOW_BUSY, &flow->busy);
    /* The gap keeps old packets and acknowledgements out of the new window */
    uct_efa_flow_start_epoch(flow, flow->tx.next_psn + UCT_EFA_EPOCH_GAP);
    uct_efa_credit_wake(flow);
}

void uct_efa_flow_fail(uct_efa_flow_t *flow, uct_efa_cause_t cause)
{
    if ((cause != UCT_EFA_CAUSE_CLOSED) &&
        !(flow->flags & UCT_EFA_FLOW_FAILED)) {
        UCT_EFA_COUNT(flow->proto, peer_failures);
    }

    uct_efa_abort_flow(flow, cause);
    uct_efa_flow_restart(flow);
    uct_efa_credit_write_off(flow);
    uct_efa_flow_stop_closing(flow);
    uct_efa_flow_expire_later(flow);
    flow->flags |= UCT_EFA_FLOW_FAILED |
                   (uct_efa_cause_is_gone(cause) ? UCT_EFA_FLOW_GONE : 0);
}

void uct_efa_flow_break(uct_efa_flow_t *flow)
{
    uct_efa_proto_t *proto = flow->proto;
    char name[UCT_EFA_LINK_NAME_MAX];

    /* There may be no endpoint here to report it */
    proto->link->ops->peer_name(flow->peer, name, sizeof(name));
    uct_efa_error(
            proto->params.name,
            "out of memory for data from peer %s, whose endpoints now fail",
            "give the process more memory", name);

    flow->rx.is_broken = 1;
    uct_efa_flow_fail(flow, UCT_EFA_CAUSE_NOT_KEPT);
    uct_efa_flow_schedule(flow, UCT_EFA_FLOW_SEND_PING);
}

void uct_efa_flow_trim(uct_efa_flow_t *flow)
{
    uct_efa_flow_mark_spare(flow);
    if ((flow->flags & UCT_EFA_FLOW_CLOSED) &&
        ucs_list_is_empty(&flow->chans)) {
        uct_efa_flow_detach(flow);
    }
}

void uct_efa_flow_set_closed(uct_efa_flow_t *flow)
{
    if (!(flow->flags & UCT_EFA_FLOW_CLOSED)) {
        uct_efa_flow_fail(flow, UCT_EFA_CAUSE_CLOSED);
        uct_efa_rx_reset(flow);
        flow->flags |= UCT_EFA_FLOW_CLOSED;
    }

    uct_efa_flow_trim(flow);
}

/* Whether the peer has been heard, and has not failed or closed since */
static int uct_efa_flow_is_known(const uct_efa_flow_t *flow)
{
    return (flow->flags & (UCT_EFA_FLOW_RX_OPEN | UCT_EFA_FLOW_FAILED |
                           UCT_EFA_FLOW_CLOSED)) == UCT_EFA_FLOW_RX_OPEN;
}

void uct_efa_flow_ping(uct_efa_flow_t *flow)
{
    if (uct_efa_flow_is_known(flow)) {
        uct_efa_flow_schedule(flow, UCT_EFA_FLOW_SEND_PING);
    }
}

void uct_efa_flow_close(uct_efa_flow_t *flow)
{
    if ((flow->flags & (UCT_EFA_FLOW_CLOSING | UCT_EFA_FLOW_CLOSED)) ||
        !(uct_efa_flow_is_known(flow) || uct_efa_flow_is_unanswered(flow) ||
          uct_efa_flow_has_backlog(flow))) {
        return;
    }

    flow->tx.polls = 0;
    ++flow->proto->closing_count;
    uct_efa_flow_schedule(flow, UCT_EFA_FLOW_CLOSING | UCT_EFA_FLOW_SEND_CLOSE);
    uct_efa_flow_arm(flow, flow->proto->now);
}

/* Whether the peer, when it gave up its last epoch, may have dropped answers
 * that we wait for: replies, or messages that it sent in return for packets
 * whose acknowledgement did not get through either */
static int
uct_efa_flow_is_answer_cut(uct_efa_flow_t *flow, const uct_efa_hello_t *hello)
{
    uct_efa_op_t *op;

    if (hello->cut_epoch != flow->tx.epoch) {
        return 0;
    }

    if (uct_efa_psn_diff(flow->tx.acked_psn, hello->cut_psn) < 0) {
        return 1;
    }

    ucs_queue_for_each(op, &flow->tx.q->reads, read) {
        if (uct_efa_psn_diff(op->psn, hello->cut_psn) < 0) {
            return 1;
        }
    }

    return 0;
}

/* Whether an outage that the peer has timed out on is about to end our epoch
 * too, and with it what we would answer to the peer's new endpoints. Not if
 * this very packet shows that ours get through again. */
static int
uct_efa_flow_is_doomed(uct_efa_flow_t *flow, const uct_efa_hdr_t *hdr)
{
    uint64_t timeout = flow->proto->params.timeout;
    int is_saved     = (hdr->flow == flow->id) &&
                   uct_efa_flow_is_ack_current(flow, hdr->ack) &&
                   ((hdr->ack != flow->tx.acked_psn) ||
                    (hdr->type_flags & UCT_EFA_HDR_SACK));

    return !is_saved && (flow->flags & UCT_EFA_FLOW_RX_OPEN) &&
           uct_efa_flow_is_unanswered(flow) &&
           ((flow->proto->now - flow->tx.waiting_since) >=
            (timeout - (timeout / 8)));
}

static void uct_efa_flow_follow(uct_efa_flow_t *flow, const uct_efa_hdr_t *hdr,
                                const uct_efa_hello_t *hello)
{
    /* A new id means that the peer has forgotten us, and so our epoch */
    int is_forgotten = !(flow->flags & UCT_EFA_FLOW_HELLO) &&
                       (hello->src_flow != flow->peer_flow);

    if (uct_efa_flow_is_answer_cut(flow, hello) ||
        uct_efa_flow_is_doomed(flow, hdr) ||
        (is_forgotten && (flow->flags & UCT_EFA_FLOW_BUSY))) {
        uct_efa_flow_fail(flow, UCT_EFA_CAUSE_RESET);
    } else if (is_forgotten) {
        uct_efa_flow_restart(flow);
    }

    uct_efa_rx_reset(flow);
    flow->peer_flow   = hello->src_flow;
    flow->rx.epoch    = hello->epoch;
    flow->rx.next_psn = hello->first_psn;
    flow->flags = (flow->flags & ~UCT_EFA_FLOW_FAILED) | UCT_EFA_FLOW_RX_OPEN;
    uct_efa_flow_schedule(flow, 0);

    if (flow->proto->is_closing) {
        uct_efa_flow_close(flow);
    }
}

uct_efa_flow_t *uct_efa_flow_greet(uct_efa_proto_t *proto,
                                   const uct_efa_hdr_t *hdr,
                                   const uct_efa_hello_t *hello)
{
    uct_efa_flow_t *flow;
    ucs_status_t status;

    if (hello->dst_id != proto->params.id) {
        UCT_EFA_COUNT(proto, drop_stale);
        return NULL;
    }

    status = uct_efa_flow_get(proto, hello->src_id, &hello->src_addr, &flow);
    if (status == UCS_ERR_INVALID_ADDR) {
        UCT_EFA_COUNT(proto, drop_malformed);
        return NULL;
    } else if (status != UCS_OK) {
        UCT_EFA_COUNT(proto, drop_no_memory);
        return NULL;
    }

    if ((flow->flags & UCT_EFA_FLOW_CLOSED) ||
        ((hello->epoch == flow->rx.epoch) &&
         (hello->src_flow == flow->peer_flow))) {
        return flow;
    }

    if ((flow->flags & UCT_EFA_FLOW_RX_OPEN) &&
        (uct_efa_psn_diff(hello->epoch, flow->rx.epoch) <= 0)) {
        UCT_EFA_COUNT(proto, drop_stale);
        return NULL;
    }

    uct_efa_flow_follow(flow, hdr, hello);
    return flow;
}

/* Whether no packet has gone either way, so that the peer knows nothing of it */
static int uct_efa_flow_is_blank(const uct_efa_flow_t *flow)
{
    return !(flow->flags & (UCT_EFA_FLOW_RX_OPEN | UCT_EFA_FLOW_FAILED |
                            UCT_EFA_FLOW_CLOSED)) &&
           (flow->tx.next_psn == flow->proto->params.psn);
}

static int uct_efa_flow_is_dead(const uct_efa_flow_t *flow)
{
    if ((flow->flags & UCT_EFA_FLOW_CLOSED) || uct_efa_flow_is_blank(flow)) {
        return 1;
    }

    /* A peer that merely fell silent may come back at any time, and go on from
     * where it was */
    return (flow->flags & UCT_EFA_FLOW_FAILED) &&
           ((flow->flags & UCT_EFA_FLOW_GONE) ||
            !(flow->flags & UCT_EFA_FLOW_RX_OPEN));
}

static int uct_efa_flow_is_used(uct_efa_flow_t *flow)
{
    return !ucs_list_is_empty(&flow->chans) || (flow->op_count > 0) ||
           (flow->reply_count > 0) || (flow->posted > 0) ||
           (flow->parked > 0) || (flow->flags & UCT_EFA_FLOW_CLOSING) ||
           uct_efa_flow_is_unanswered(flow);
}

void uct_efa_flow_drop_unused(uct_efa_flow_t *flow)
{
    if (!uct_efa_flow_is_blank(flow) || !ucs_list_is_empty(&flow->chans)) {
        return;
    }

    /* At once, as an interface that has no traffic does not look at expiry */
    if (uct_efa_flow_is_used(flow)) {
        uct_efa_flow_expire_later(flow);
    } else {
        uct_efa_flow_free(flow);
    }
}

void uct_efa_flow_expire(uct_efa_proto_t *proto)
{
    uct_efa_flow_t *flow, *next;

    ucs_list_for_each_safe(flow, next, &proto->expiring, expiring) {
        if (flow->expire_at > proto->now) {
            return;
        }

        uct_efa_flow_delist(flow, UCT_EFA_FLOW_EXPIRING, &flow->expiring);
        if (!uct_efa_flow_is_dead(flow)) {
            continue;
        }

        if (uct_efa_flow_is_used(flow)) {
            uct_efa_flow_expire_later(flow);
        } else {
            uct_efa_flow_free(flow);
        }
    }
}

void uct_efa_flow_abandon(uct_efa_flow_t *flow)
{
    uct_efa_chan_t *chan, *next;

    uct_efa_abort_warn(flow, "the interface was closed");
    ucs_list_for_each_safe(chan, next, &flow->chans, list) {
        ucs_free(chan);
    }

    uct_efa_flow_detach(flow);
    ucs_free(flow);
}
