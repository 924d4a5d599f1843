/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_ack.h"
#include "efa_am.h"
#include "efa_cause.h"
#include "efa_credit.h"
#include "efa_done.h"
#include "efa_proto.inl"
#include "efa_queues.h"
#include "efa_rx.h"
#include "efa_timer.h"
#include "efa_tx.h"

#include <ucs/debug/log.h>
#include <ucs/debug/memtrack_int.h>

/* While the owner is behind with messages, reading more only adds copies, so
 * the link is polled just often enough to keep acknowledgements going */
#define UCT_EFA_PROTO_BACKLOG_POLL (100 * UCT_EFA_USEC)

/* Timers wait this long for a busy link, whose packets may make them moot */
#define UCT_EFA_PROTO_TIMER_SLACK (200 * UCT_EFA_USEC)

/* When to try again if the link is full, or memory has run out */
#define UCT_EFA_PROTO_RETRY_TIME (50 * UCT_EFA_USEC)


ucs_status_t uct_efa_proto_create(const uct_efa_proto_params_t *params,
                                  uct_efa_proto_t **proto_p)
{
    uct_efa_proto_t *proto = ucs_calloc(1, sizeof(*proto), "efa_proto");
    ucs_status_t status;

    if (proto == NULL) {
        uct_efa_error(params->name, "out of memory for an interface", "");
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_efa_pools_init(&proto->pools);
    if (status != UCS_OK) {
        goto err_free;
    }

    status = uct_efa_queues_init(proto);
    if (status != UCS_OK) {
        goto err_cleanup_pools;
    }

    proto->params      = *params;
    proto->link        = params->link;
    proto->random      = params->seed;
    proto->deadline    = UCT_EFA_NEVER;
    proto->is_reliable = !!(params->link->attr.flags &
                            UCT_EFA_LINK_FLAG_RELIABLE);
    ucs_list_head_init(&proto->ready);
    ucs_list_head_init(&proto->timed);
    ucs_list_head_init(&proto->busy);
    ucs_list_head_init(&proto->borrowers);
    ucs_list_head_init(&proto->parked);
    ucs_list_head_init(&proto->events);
    ucs_list_head_init(&proto->expiring);
    ucs_queue_head_init(&proto->done);
    kh_init_inplace(uct_efa_flow_id, &proto->by_flow_id);
    kh_init_inplace(uct_efa_peer_id, &proto->by_peer_id);
    uct_efa_credit_init(proto);

    *proto_p = proto;
    return UCS_OK;

err_cleanup_pools:
    uct_efa_pools_cleanup(&proto->pools);
err_free:
    ucs_free(proto);
    return status;
}

static void uct_efa_proto_for_each_flow(uct_efa_proto_t *proto,
                                        void (*func)(uct_efa_flow_t *))
{
    const uint32_t *id;

    kh_foreach_key(&proto->by_flow_id, id,
                   func(ucs_container_of(id, uct_efa_flow_t, id)))
        ;
}

void uct_efa_proto_destroy(uct_efa_proto_t *proto)
{
    uct_efa_proto_for_each_flow(proto, uct_efa_flow_abandon);
    kh_destroy_inplace(uct_efa_peer_id, &proto->by_peer_id);
    kh_destroy_inplace(uct_efa_flow_id, &proto->by_flow_id);
    uct_efa_queues_cleanup(proto);
    uct_efa_pools_cleanup(&proto->pools);
    ucs_free(proto);
}

static void uct_efa_proto_wake_flow(uct_efa_flow_t *flow)
{
    uct_efa_flow_schedule(flow, 0);
}

/* Returns 0 if the event has to wait for memory */
static UCS_F_ALWAYS_INLINE int
uct_efa_proto_event(uct_efa_proto_t *proto, const uct_efa_link_event_t *event)
{
    uint32_t length = event->length;

    switch (event->type) {
    case UCT_EFA_LINK_EVENT_RECV:
        /* A packet that has stalled was counted at its first try */
        if (ucs_likely(proto->input.stalled_at == 0)) {
            UCT_EFA_COUNT(proto, rx_packets);
            proto->link->stats.rx_bytes += length;
        }

        return uct_efa_rx_packet(proto, event->ptr, length);
    case UCT_EFA_LINK_EVENT_DONE:
        return uct_efa_done_request(event->ptr, event->result);
    case UCT_EFA_LINK_EVENT_GONE:
        uct_efa_done_port_closed(event->ptr, length);
        return 1;
    case UCT_EFA_LINK_EVENT_MTU:
        uct_efa_ack_reduce_mtu(event->ptr, length);
        return 1;
    default:
        proto->is_link_lost = 1;
        uct_efa_proto_for_each_flow(proto, uct_efa_proto_wake_flow);
        return 1;
    }
}

unsigned uct_efa_proto_handle(uct_efa_proto_t *proto)
{
    unsigned count = 0;

    /* While a handler runs, uct_efa_proto_serve() may move the input on */
    proto->polled_at = proto->now;
    while (uct_efa_proto_has_events(proto)) {
        if (ucs_unlikely(!uct_efa_proto_event(proto, proto->input.next++))) {
            --proto->input.next;
            if (proto->input.stalled_at == 0) {
                proto->input.stalled_at = proto->now;
            }

            break;
        }

        proto->input.stalled_at = 0;
        ++count;
    }

    if (ucs_unlikely(proto->now >= proto->deadline) &&
        ((count == 0) ||
         ((proto->now - proto->deadline) >= UCT_EFA_PROTO_TIMER_SLACK))) {
        uct_efa_timer_run(proto);
    }

    /* After the events, which may point to flows */
    if (ucs_unlikely(!ucs_list_is_empty(&proto->expiring)) &&
        !uct_efa_proto_has_events(proto)) {
        uct_efa_flow_expire(proto);
    }

    return count;
}

unsigned uct_efa_proto_catch_up(uct_efa_proto_t *proto)
{
    unsigned budget = proto->message_budget;
    unsigned delivered;

    uct_efa_am_deliver_parked(proto);
    delivered = budget - proto->message_budget;
    if ((delivered > 0) && (proto->message_budget == 0) &&
        ((proto->now - proto->polled_at) < UCT_EFA_PROTO_BACKLOG_POLL)) {
        return delivered;
    }

    proto->polled_at = proto->now;
    return delivered + (uct_efa_proto_has_events(proto) ?
                                uct_efa_proto_handle(proto) :
                                uct_efa_proto_read(proto));
}

unsigned uct_efa_proto_serve(uct_efa_proto_t *proto, uint64_t now)
{
    unsigned budget = proto->message_budget;
    unsigned count;

    if (proto->lent != NULL) {
        proto->link->ops->keep(proto->link, proto->lent);
    }

    count                 = uct_efa_proto_poll(proto, now, 0);
    proto->message_budget = budget;
    return count;
}

int uct_efa_proto_dispatch(uct_efa_proto_t *proto)
{
    uct_efa_chan_t *chan;

    if (!ucs_queue_is_empty(&proto->done)) {
        uct_efa_op_report(ucs_queue_pull_elem_non_empty(&proto->done,
                                                        uct_efa_op_t, done));
        return 1;
    }

    if (ucs_list_is_empty(&proto->events)) {
        return 0;
    }

    chan = ucs_list_extract_head(&proto->events, uct_efa_chan_t, event);
    chan->flags &= ~UCT_EFA_CHAN_EVENT;
    if (chan->cause == UCT_EFA_CAUSE_NONE) {
        proto->params.ops->resume(chan->owner);
    } else if ((chan->flow->parked > 0) && uct_efa_cause_is_peer(chan->cause)) {
        /* The owner would discard the peer's last messages once it is told */
        chan->flow->flags |= UCT_EFA_FLOW_LAST_WORDS;
    } else if (chan->deferred == 0) {
        /* Else it is queued again, behind the last of its completions */
        --proto->unreported;
        chan->flags |= UCT_EFA_CHAN_REPORTED;
        proto->params.ops->fail(chan->owner, uct_efa_cause_status(chan->cause));
    }

    return 1;
}

int uct_efa_proto_transmit(uct_efa_proto_t *proto, uint64_t now)
{
    ucs_list_link_t *last = proto->ready.prev;
    int has_more          = 0;
    uct_efa_cut_t result;
    uct_efa_flow_t *flow;

    uct_efa_proto_set_time(proto, now);
    if (ucs_list_is_empty(&proto->ready)) {
        return 0;
    }

    do {
        flow = ucs_list_head(&proto->ready, uct_efa_flow_t, ready);
        /* Still on the list during its turn, so that it is not added again */
        result = uct_efa_tx_flow(flow);
        uct_efa_flow_delist(flow, UCT_EFA_FLOW_READY, &flow->ready);
        if ((result != UCT_EFA_CUT_IDLE) ||
            ((flow == proto->filling) && (flow->tx.q->pack != NULL))) {
            uct_efa_flow_schedule(flow, 0);
        }

        has_more |= (result == UCT_EFA_CUT_MORE);
    } while ((&flow->ready != last) && (result != UCT_EFA_CUT_RETRY));

    return has_more && (result != UCT_EFA_CUT_RETRY);
}

uint64_t uct_efa_proto_deadline(const uct_efa_proto_t *proto)
{
    return (uct_efa_proto_has_output(proto) ||
            uct_efa_proto_has_events(proto)) ?
                   ucs_min(proto->deadline,
                           proto->now + UCT_EFA_PROTO_RETRY_TIME) :
                   proto->deadline;
}

static ucs_status_t uct_efa_proto_barrier(uct_efa_proto_t *proto,
                                          uct_efa_op_type_t type, void *comp,
                                          unsigned *count_p)
{
    uct_efa_flow_t *flow, *next;
    ucs_status_t status;

    *count_p = 0;
    ucs_list_for_each_safe(flow, next, &proto->busy, busy) {
        status = uct_efa_op_barrier(flow, NULL, type, comp);
        if (status != UCS_OK) {
            return status;
        }

        *count_p += (comp != NULL);
    }

    return UCS_OK;
}

ucs_status_t
uct_efa_proto_flush(uct_efa_proto_t *proto, void *comp, unsigned *count_p)
{
    ucs_status_t status;
    uct_efa_op_t *op;

    /* Success must not reach the owner ahead of the news that data was lost */
    if (proto->unreported > 0) {
        *count_p = 0;
        return (comp != NULL) ? UCS_ERR_NO_RESOURCE : UCS_INPROGRESS;
    }

    status = uct_efa_proto_barrier(proto, UCT_EFA_OP_FLUSH, comp, count_p);
    if (status != UCS_OK) {
        return status;
    }

    if (ucs_queue_is_empty(&proto->done)) {
        return ucs_list_is_empty(&proto->busy) ? UCS_OK : UCS_INPROGRESS;
    }

    /* Only completions are left to report, and this one goes behind them */
    if ((comp != NULL) && (*count_p == 0)) {
        op = ucs_queue_tail_elem_non_empty(&proto->done, uct_efa_op_t, done);
        op = uct_efa_op_alloc(op->flow, UCT_EFA_OP_FLUSH, 0);
        if (op == NULL) {
            return UCS_ERR_NO_MEMORY;
        }

        op->comp = comp;
        *count_p = 1;
        uct_efa_op_complete(op, UCS_OK);
    }

    return UCS_INPROGRESS;
}

ucs_status_t uct_efa_proto_fence(uct_efa_proto_t *proto)
{
    unsigned count;

    return uct_efa_proto_barrier(proto, UCT_EFA_OP_FENCE, NULL, &count);
}

void uct_efa_proto_close(uct_efa_proto_t *proto)
{
    proto->is_closing = 1;
    uct_efa_proto_for_each_flow(proto, uct_efa_flow_close);
}

int uct_efa_proto_is_closed(const uct_efa_proto_t *proto)
{
    return proto->closing_count == 0;
}

void uct_efa_proto_ping(uct_efa_proto_t *proto, int is_exiting)
{
    proto->nop_arg = is_exiting ? UCT_EFA_NOP_EXITING : 0;
    uct_efa_proto_for_each_flow(proto, uct_efa_flow_ping);
}

int uct_efa_proto_is_answered(const uct_efa_proto_t *proto)
{
    uct_efa_flow_t *flow;

    ucs_list_for_each(flow, &proto->timed, timed) {
        if (uct_efa_flow_is_unanswered(flow)) {
            return 0;
        }
    }

    return !uct_efa_proto_has_output(proto);
}

uint64_t uct_efa_proto_last_heard(const uct_efa_proto_t *proto)
{
    uint64_t heard_at = 0;
    uct_efa_flow_t *flow;

    ucs_list_for_each(flow, &proto->timed, timed) {
        if ((flow->flags & UCT_EFA_FLOW_CLOSING) ||
            uct_efa_flow_is_unanswered(flow)) {
            heard_at = ucs_max(heard_at, flow->rx.heard_at);
        }
    }

    return heard_at;
}

int uct_efa_proto_has_operations(const uct_efa_proto_t *proto)
{
    return proto->op_bytes > 0;
}

size_t uct_efa_proto_memory(const uct_efa_proto_t *proto)
{
    return proto->pools.in_use;
}
