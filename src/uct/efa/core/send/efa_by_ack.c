/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_by_ack.h"

/* A large packet that is lost this often, while others get through, is taken to be too
 * large. Random loss of 30% does that to one packet in two million. */
#define UCT_EFA_BY_ACK_BLACK_HOLE_LOSSES 12

/* A full queue also has room for small packets alone. That is the likelier cause if
 * packets as large have arrived before, and then it takes this many losses. */
#define UCT_EFA_BY_ACK_CROWDED_LOSSES 96

/* This many probes in a row mean that the path was down */
#define UCT_EFA_BY_ACK_OUTAGE_PROBES 8


void uct_efa_by_ack_restart(uct_efa_send_t *send)
{
    send->by_ack.resume_at   = 0;
    send->by_ack.recover_psn = send->board.next_psn;
    send->by_ack.latest_rtt  = 0;
    send->by_ack.has_lost    = 0;
}

void uct_efa_by_ack_sack(uct_efa_send_t *send, const uct_efa_sack_t *sack,
                         uct_efa_acked_t *acked)
{
    uct_efa_cc_set_limit(&send->path->cc, sack->window, send->path->mtu);
    if ((sack->flags & UCT_EFA_SACK_DUPLICATE) && send->by_ack.has_lost) {
        send->by_ack.has_lost = 0;
        uct_efa_cc_reordered(&send->path->cc);
    }

    uct_efa_board_sack(send, sack, acked);
}

/* Whether packets are outstanding for whose losses the window has already shrunk */
static int uct_efa_by_ack_is_recovering(const uct_efa_send_t *send)
{
    return send->by_ack.recover_psn != send->board.acked_psn;
}

void uct_efa_by_ack_received(uct_efa_send_t *send, const uct_efa_acked_t *acked,
                             size_t in_flight)
{
    if (uct_efa_psn_diff(send->by_ack.recover_psn, send->board.acked_psn) < 0) {
        send->by_ack.recover_psn = send->board.acked_psn;
    }

    if (acked->bytes == 0) {
        return;
    }

    if (acked->has_rtt) {
        send->by_ack.latest_rtt = ucs_min(acked->rtt, UCT_EFA_SEC);
    }

    if (!uct_efa_by_ack_is_recovering(send)) {
        uct_efa_cc_acked(&send->path->cc, acked->bytes, in_flight,
                         send->path->mtu);
    }

    uct_efa_send_arm(send, uct_efa_by_ack_detect_loss(send));
}

static void uct_efa_by_ack_congested(uct_efa_send_t *send, int is_outage)
{
    send->by_ack.recover_psn = send->board.next_psn;
    uct_efa_cc_lost(&send->path->cc, send->path->mtu, send->by_ack.latest_rtt,
                    is_outage);
}

void uct_efa_by_ack_link_full(uct_efa_send_t *send)
{
    if ((send->board.in_flight > 0) && !uct_efa_by_ack_is_recovering(send)) {
        uct_efa_by_ack_congested(send, 0);
    }
}

static int uct_efa_by_ack_is_too_large(const uct_efa_pkt_t *pkt)
{
    const uct_efa_send_t *send = pkt->send;

    /* Each loss may take a probe to find, and each probe a sequence number and up to
     * 250 ms */
    int can_wait = (pkt->length <= send->path->widest) &&
                   ((send->board.next_psn - send->board.acked_psn) <
                    (UCT_EFA_WINDOW / 2)) &&
                   ((send->env->now - send->board.waiting_since) <
                    (send->env->params.timeout / 8));

    return pkt->losses >= (can_wait ? UCT_EFA_BY_ACK_CROWDED_LOSSES :
                                      UCT_EFA_BY_ACK_BLACK_HOLE_LOSSES);
}

static void uct_efa_by_ack_lost(uct_efa_send_t *send, uct_efa_pkt_t *pkt)
{
    uct_efa_path_t *path = send->path;
    unsigned more        = pkt->count;

    if (uct_efa_psn_diff(pkt->psn, send->by_ack.recover_psn) >= 0) {
        --more;
        uct_efa_by_ack_congested(send, send->probe.count >=
                                               UCT_EFA_BY_ACK_OUTAGE_PROBES);
        if (!uct_efa_by_ack_is_paced(send)) {
            uct_efa_send_want(send, UCT_EFA_WANT_PROBE);
        }
    }

    while (more-- > 0) {
        uct_efa_cc_lost_more(&path->cc, uct_efa_pkt_weight_each(pkt),
                             path->mtu);
    }

    ++pkt->losses;
    if (uct_efa_by_ack_is_too_large(pkt)) {
        uct_efa_path_black_hole(path, send->env, pkt->length);
        uct_efa_board_forget_losses(send);
    }

    send->by_ack.has_lost = 1;
    if (!UCT_EFA_MUTANT(no_resend)) {
        uct_efa_pkt_requeue(pkt);
    }
}

uint64_t uct_efa_by_ack_detect_loss(uct_efa_send_t *send)
{
    uct_efa_pkt_t *pkt, *next;
    uint64_t overdue_at;

    ucs_list_for_each_safe(pkt, next, &send->board.flight, by_time) {
        if (uct_efa_psn_diff(pkt->serial, send->board.acked_serial) > 0) {
            break;
        }

        overdue_at = pkt->sent_at + send->by_ack.latest_rtt +
                     uct_efa_cc_reorder_time(&send->path->cc);
        if (overdue_at > send->env->now) {
            return overdue_at;
        }

        uct_efa_by_ack_lost(send, pkt);
    }

    return UCT_EFA_NEVER;
}

uct_efa_pkt_t *uct_efa_by_ack_pick_probe(uct_efa_send_t *send)
{
    uct_efa_pkt_t *pkt;

    if (ucs_list_is_empty(&send->board.flight)) {
        return NULL;
    }

    pkt = ucs_list_tail(&send->board.flight, uct_efa_pkt_t, by_time);
    if ((pkt->op == NULL) ||
        ((send->board.next_psn - send->board.acked_psn) >= UCT_EFA_WINDOW)) {
        return pkt;
    }

    /* The answer to a resend could be to any copy, so it measures no round trip and
     * may not show what was lost before it. A large packet is more often late than
     * lost, and a copy would lengthen the queue that it waits in. */
    return ((pkt->flags & UCT_EFA_PKT_RESENT) || (pkt->count > 1) ||
            (pkt->length > UCT_EFA_LINK_MIN_MTU)) ?
                   NULL :
                   pkt;
}

void uct_efa_by_ack_pause(uct_efa_send_t *send, size_t bytes)
{
    send->by_ack.resume_at = ucs_max(
            send->env->now + uct_efa_cc_pause(&send->path->cc, bytes), 1);
    uct_efa_send_arm(send, send->by_ack.resume_at);
}

uint64_t uct_efa_by_ack_timer(uct_efa_send_t *send)
{
    if (send->by_ack.resume_at > send->env->now) {
        return send->by_ack.resume_at;
    }

    if (send->by_ack.resume_at != 0) {
        send->by_ack.resume_at = 0;
        uct_efa_send_wake(send);
    }

    return UCT_EFA_NEVER;
}
