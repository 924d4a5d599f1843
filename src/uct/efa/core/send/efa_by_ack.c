/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_by_ack.h"

/* A large packet that is lost this often, while others get through, is taken to be too
 * large. Random loss of 30% does that to one packet in two million. */
#define UCT_EFA_BY_ACK_BLACK_HOLE_LOSSES 12

/* A full queue also has room for small packets alone. That is the likelier cause if
 * packets as large have arrived before. So with a peer that answers no probes, where the
 * MTU could never grow back, it then takes this many losses. */
#define UCT_EFA_BY_ACK_CROWDED_LOSSES 96

/* This many probes in a row mean that the path was down */
#define UCT_EFA_BY_ACK_OUTAGE_PROBES 8

/* By then, searches have tried every path that ever worked */
#define UCT_EFA_BY_ACK_LONG_SILENCE (200 * UCT_EFA_MSEC)

/* Beyond their known difference, one path may overtake another by this much. It doubles
 * with each needless resend, up to the second. */
#define UCT_EFA_BY_ACK_MIN_SKEW (50 * UCT_EFA_USEC)
#define UCT_EFA_BY_ACK_MAX_SKEW (10 * UCT_EFA_MSEC)


void uct_efa_by_ack_restart(uct_efa_send_t *send)
{
    send->by_ack.latest_rtt = 0;
    send->by_ack.marks      = 0;
    send->by_ack.has_lost   = 0;
}

void uct_efa_by_ack_sack(uct_efa_send_t *send, const uct_efa_sack_t *sack,
                         uct_efa_acked_t *acked)
{
    uct_efa_dest_set_buffer(send->dest, sack->window);
    if ((sack->flags & UCT_EFA_SACK_DUPLICATE) && send->by_ack.has_lost) {
        send->by_ack.has_lost = 0;
        uct_efa_rtt_reordered(&send->dest->rtt);
    }

    uct_efa_board_sack(send, sack, acked);
}

static void uct_efa_by_ack_take_marks(uct_efa_send_t *send, uint16_t total)
{
    int16_t marks = total - send->by_ack.marks;

    if (marks <= 0) {
        return;
    }

    send->by_ack.marks = total;
    if ((send->active != NULL) && uct_efa_cc_marked(&send->active->cc, marks)) {
        UCT_EFA_COUNT(send->env, ecn_reductions);
    }
}

/* The round trip of the timed packet, less the time that it and its acknowledgement
 * have waited in the hosts. A clock that was set, or a wrong report, must not make the
 * path look far shorter than it is. */
static uint32_t uct_efa_by_ack_network_rtt(const uct_efa_send_t *send,
                                           const uct_efa_acked_t *acked)
{
    int64_t rtt = uct_efa_env_arrived_at(send->env) - acked->timed.sent_at -
                  ((acked->report != NULL) ? acked->report->delay : 0);

    rtt = ucs_max(rtt, (int64_t)(send->dest->rtt.min / 2) + 1);
    return ucs_min(rtt, (int64_t)UCT_EFA_RTT_MAX);
}

static void
uct_efa_by_ack_measure(uct_efa_send_t *send, const uct_efa_acked_t *acked)
{
    uct_efa_active_t *active = send->active;
    uint64_t now             = send->env->now;
    uint32_t rtt;

    uct_efa_cc_delivered(&active->cc, acked->bytes, acked->packets, now);
    if ((acked->timed.sent_at != 0) &&
        !(acked->timed.is_resent && (active->cc.mean_rtt == 0))) {
        rtt = uct_efa_by_ack_network_rtt(send, acked);

        /* The first copy of a resent packet would make the path look short */
        if (acked->timed.is_resent) {
            rtt = ucs_max(rtt, active->cc.base_rtt);
        }

        /* A packet that was overtaken shows only that its own path is busy */
        if (!acked->timed.is_overtaken) {
            uct_efa_cc_sample(&active->cc, rtt);
        }

        uct_efa_paths_sample(&active->paths, acked->timed.path, rtt, now);
        if (active->cc.window >= (2 * active->cc.packet)) {
            uct_efa_paths_age_one(&active->paths);
        }
    }

    if (uct_efa_cc_is_round_over(&active->cc, send->board.acked_serial, now) &&
        uct_efa_cc_end_round(
                &active->cc,
                &(uct_efa_cc_input_t){.now        = now,
                                      .day_offset = send->env->link->day_offset,
                                      .buffer     = send->dest->buffer,
                                      .small_rtt  = send->dest->rtt.min,
                                      .serial     = send->board.serial})) {
        uct_efa_rtt_raise_min(&send->dest->rtt, active->cc.base_rtt);
    }
}

void uct_efa_by_ack_received(uct_efa_send_t *send, const uct_efa_acked_t *acked)
{
    if (acked->report != NULL) {
        uct_efa_by_ack_take_marks(send, acked->report->marks);
    }

    if (acked->bytes == 0) {
        return;
    }

    if (acked->has_rtt) {
        send->by_ack.latest_rtt = ucs_min(acked->rtt, UCT_EFA_SEC);
    }

    uct_efa_send_arm(send, uct_efa_by_ack_detect_loss(send));
    if (send->active == NULL) {
        return;
    }

    /* After an outage, the network may be another */
    if (send->probe.count >= UCT_EFA_BY_ACK_OUTAGE_PROBES) {
        uct_efa_active_restart_cc(send,
                                  ucs_min(send->active->cc.window,
                                          uct_efa_dest_window(send->dest)));
    } else {
        uct_efa_by_ack_measure(send, acked);
    }
}

static int uct_efa_by_ack_is_too_large(const uct_efa_pkt_t *pkt)
{
    const uct_efa_send_t *send = pkt->send;

    /* Each loss may take a probe to find, and each probe a sequence number and up to
     * 250 ms */
    int can_wait = !(send->dest->caps & UCT_EFA_CAP_PATHS) &&
                   (pkt->length <= send->dest->widest) &&
                   ((send->board.next_psn - send->board.acked_psn) <
                    (UCT_EFA_WINDOW / 2)) &&
                   ((send->env->now - send->board.waiting_since) <
                    (send->env->params.timeout / 8));

    return pkt->losses >= (can_wait ? UCT_EFA_BY_ACK_CROWDED_LOSSES :
                                      UCT_EFA_BY_ACK_BLACK_HOLE_LOSSES);
}

static void uct_efa_by_ack_lost(uct_efa_send_t *send, uct_efa_pkt_t *pkt)
{
    /* The first resend of a round does not wait for the window. */
    if (uct_efa_active_start(send) &&
        uct_efa_cc_lost(&send->active->cc, pkt->count, pkt->serial)) {
        uct_efa_rtt_lost(&send->dest->rtt);
        if (send->active->cc.window >= (2 * send->active->cc.packet)) {
            uct_efa_send_want(send, UCT_EFA_WANT_PROBE);
        }
    }

    ++pkt->losses;
    if (uct_efa_by_ack_is_too_large(pkt)) {
        uct_efa_active_reduce_mtu(
                send, uct_efa_dest_guess_mtu(send->dest, pkt->length), 1);
        uct_efa_board_forget_losses(send);
    }

    send->by_ack.has_lost = 1;
    if (!UCT_EFA_MUTANT(no_resend)) {
        uct_efa_pkt_requeue(pkt);
    }
}

/* Whether nothing has arrived that was sent after the packet on its own path */
static int uct_efa_by_ack_is_last_on_path(const uct_efa_send_t *send,
                                          const uct_efa_pkt_t *pkt)
{
    return (send->active != NULL) &&
           (uct_efa_psn_diff(pkt->serial,
                             send->active->paths.path[pkt->path].acked_serial) >
            0);
}

/* Paths overtake each other all the time. Such a packet is lost only if another has
 * arrived that left much later, and no timer can stand in for that. */
static int uct_efa_by_ack_is_left_behind(const uct_efa_send_t *send,
                                         const uct_efa_pkt_t *pkt)
{
    const uct_efa_active_t *active = send->active;
    uint64_t skew = UCT_EFA_BY_ACK_MIN_SKEW << send->dest->rtt.reorder_shift;

    return active->acked_sent_at >
           (pkt->sent_at + ucs_min(skew, UCT_EFA_BY_ACK_MAX_SKEW) +
            (send->dest->rtt.min / 4) +
            uct_efa_paths_lag(&active->paths, pkt->path, send->dest->rtt.min));
}

uint64_t uct_efa_by_ack_detect_loss(uct_efa_send_t *send)
{
    uct_efa_pkt_t *pkt, *next;
    uint64_t overdue_at;

    ucs_list_for_each_safe(pkt, next, &send->board.flight, by_time) {
        if (uct_efa_psn_diff(pkt->serial, send->board.acked_serial) > 0) {
            break;
        }

        if (uct_efa_by_ack_is_last_on_path(send, pkt)) {
            if (uct_efa_by_ack_is_left_behind(send, pkt)) {
                uct_efa_paths_strike(&send->active->paths, pkt->path,
                                     send->env->now);
                uct_efa_by_ack_lost(send, pkt);
            }

            continue;
        }

        overdue_at = pkt->sent_at + send->by_ack.latest_rtt +
                     uct_efa_rtt_reorder_time(&send->dest->rtt);
        if (overdue_at > send->env->now) {
            return overdue_at;
        }

        uct_efa_by_ack_lost(send, pkt);
    }

    return UCT_EFA_NEVER;
}

/* Whether a later resend was answered, but so soon that the answer was taken to be to
 * its first copy. The least round trip may be wrong, and then each resend fares alike. */
static int uct_efa_by_ack_is_in_doubt(const uct_efa_pkt_t *last)
{
    const uct_efa_send_t *send = last->send;

    return (last->serial != send->board.serial) &&
           (uct_efa_psn_diff(last->serial, send->board.acked_serial) > 0);
}

uct_efa_pkt_t *uct_efa_by_ack_pick_probe(uct_efa_send_t *send)
{
    uct_efa_pkt_t *pkt;

    if (ucs_list_is_empty(&send->board.flight)) {
        return NULL;
    }

    pkt = ucs_list_tail(&send->board.flight, uct_efa_pkt_t, by_time);
    if ((pkt->op == NULL) || ((send->board.next_psn - send->board.acked_psn) >=
                              uct_efa_send_max_psns(send))) {
        return pkt;
    }

    /* The answer to a resend could be to any copy, so it measures no round trip and
     * may not show what was lost before it. A large packet is more often late than
     * lost, and a copy would lengthen the queue that it waits in. */
    return ((pkt->flags & UCT_EFA_PKT_RESENT) || (pkt->count > 1) ||
            (pkt->length > UCT_EFA_LINK_MIN_MTU) ||
            uct_efa_by_ack_is_in_doubt(pkt)) ?
                   NULL :
                   pkt;
}

/* A flow with pauses between its packets seldom sends one just as a drain has emptied the
 * queue. It would keep a base that includes that queue, so a probe goes then. */
static void uct_efa_by_ack_plan_measure(uct_efa_send_t *send)
{
    uct_efa_active_t *active = send->active;
    const uct_efa_cc_t *cc   = &active->cc;

    if ((active->by_ack.measure_at == 0) && (cc->drain_at != UCT_EFA_NEVER) &&
        uct_efa_cc_is_small(cc) && (send->dest->caps & UCT_EFA_CAP_PATHS)) {
        active->by_ack.measure_at = cc->drain_at + cc->mean_rtt -
                                    (cc->mean_rtt / 16);
        uct_efa_send_arm(send, active->by_ack.measure_at);
    }
}

void uct_efa_by_ack_held_back(uct_efa_send_t *send)
{
    uct_efa_active_t *active;

    if (!uct_efa_active_start(send)) {
        return;
    }

    active = send->active;
    uct_efa_cc_limited(&active->cc);
    if (active->cc.send_at > send->env->now) {
        active->by_ack.is_paused = 1;
        uct_efa_send_arm(send, active->cc.send_at);
        uct_efa_by_ack_plan_measure(send);
    }
}

/* A path gets a quantum at a time, so that small messages mostly keep their order */
void uct_efa_by_ack_choose_path(uct_efa_send_t *send, int is_probe)
{
    uct_efa_active_t *active = send->active;
    unsigned last            = send->dest->peer->path;
    uint64_t silence         = send->env->now - send->board.waiting_since;
    uint32_t enough          = ucs_min(active->cc.quantum,
                                       send->env->link->attr.burst_bytes / 2);

    /* The search tries the others. A host whose port has closed says so once a second, to
     * the packet that comes first, and only path 0 is sure to hear it. So in a long
     * silence that path is used even if it was left. */
    if (send->wants & UCT_EFA_WANT_SEARCH) {
        uct_efa_dest_use_path(send->dest,
                              (silence > UCT_EFA_BY_ACK_LONG_SILENCE) ?
                                      0 :
                                      uct_efa_paths_first(&active->paths));
    } else if (is_probe || (active->by_ack.path_bytes >= enough) ||
               !active->paths.path[last].is_working) {
        active->by_ack.path_bytes = 0;
        uct_efa_dest_use_path(
                send->dest,
                uct_efa_paths_choose(&active->paths, last,
                                     !is_probe &&
                                             uct_efa_cc_is_small(&active->cc)));
    }
}

void uct_efa_by_ack_sent(uct_efa_send_t *send, size_t bytes)
{
    send->active->by_ack.path_bytes += bytes;
    uct_efa_cc_sent(&send->active->cc, bytes, send->board.in_flight == bytes,
                    send->env->now);
    uct_efa_active_used(send);
}

static uint64_t uct_efa_by_ack_pace_timer(uct_efa_send_t *send)
{
    uct_efa_active_t *active = send->active;

    if (!active->by_ack.is_paused) {
        return UCT_EFA_NEVER;
    }

    if (active->cc.send_at > send->env->now) {
        return active->cc.send_at;
    }

    active->by_ack.is_paused = 0;
    uct_efa_send_wake(send);
    return UCT_EFA_NEVER;
}

uint64_t uct_efa_by_ack_timer(uct_efa_send_t *send)
{
    uct_efa_active_t *active = send->active;
    uint64_t pace_at;

    if (active == NULL) {
        return UCT_EFA_NEVER;
    }

    pace_at = uct_efa_by_ack_pace_timer(send);
    if (active->by_ack.measure_at > send->env->now) {
        return ucs_min(pace_at, active->by_ack.measure_at);
    }

    if (active->by_ack.measure_at != 0) {
        active->by_ack.measure_at = 0;
        uct_efa_send_want(send, UCT_EFA_WANT_MEASURE);
    }

    return pace_at;
}
