/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_PROTO_INL_
#define UCT_EFA_PROTO_INL_

/* The part of the core's interface that its owner calls on every progress call
 * or every send */

#include "efa_types.h"

BEGIN_C_DECLS

/* The parts of uct_efa_proto_poll() that an idle one does without */
unsigned uct_efa_proto_handle(uct_efa_proto_t *proto);
unsigned uct_efa_proto_catch_up(uct_efa_proto_t *proto);


static UCS_F_ALWAYS_INLINE void
uct_efa_proto_set_time(uct_efa_proto_t *proto, uint64_t now)
{
    /* The clocks of two cores may differ a little */
    if (ucs_likely(now > proto->now)) {
        proto->now = now;
    }
}


/* Whether some of the link's last events have yet to be handled */
static UCS_F_ALWAYS_INLINE int
uct_efa_proto_has_events(const uct_efa_proto_t *proto)
{
    return proto->input.next != proto->input.end;
}


static UCS_F_ALWAYS_INLINE unsigned uct_efa_proto_read(uct_efa_proto_t *proto)
{
    const uct_efa_link_event_t *events;
    unsigned count = proto->link->ops->poll(proto->link, &events);

    if (count > 0) {
        proto->input.next = events;
        proto->input.end  = events + count;
        return uct_efa_proto_handle(proto);
    }

    return ucs_unlikely(proto->now >= proto->deadline) ?
                   uct_efa_proto_handle(proto) :
                   0;
}


/**
 * Take one batch of events from the link, and run the timers that are due.
 *
 * @param max_messages  Most active messages to deliver. The others wait, so
 *                      with 0 the owner is not called at all.
 *
 * @return Number of events and waiting messages handled.
 */
static UCS_F_ALWAYS_INLINE unsigned
uct_efa_proto_poll(uct_efa_proto_t *proto, uint64_t now, unsigned max_messages)
{
    uct_efa_proto_set_time(proto, now);
    proto->message_budget = max_messages;
    if (ucs_unlikely(!ucs_list_is_empty(&proto->parked) ||
                     uct_efa_proto_has_events(proto))) {
        return uct_efa_proto_catch_up(proto);
    }

    return uct_efa_proto_read(proto);
}


/** Whether uct_efa_proto_transmit() has anything to look at. */
static UCS_F_ALWAYS_INLINE int
uct_efa_proto_has_output(const uct_efa_proto_t *proto)
{
    return proto->ready.next != &proto->ready;
}


/** Whether uct_efa_proto_dispatch() has anything to tell. */
static UCS_F_ALWAYS_INLINE int
uct_efa_proto_has_reports(const uct_efa_proto_t *proto)
{
    return (proto->done.ptail != &proto->done.head) ||
           (proto->events.next != &proto->events);
}


/** Whether messages, completions or channel events await the owner. */
static UCS_F_ALWAYS_INLINE int
uct_efa_proto_has_input(const uct_efa_proto_t *proto)
{
    return uct_efa_proto_has_reports(proto) ||
           (proto->parked.next != &proto->parked);
}


/** Number of packets, so far, with which peers have changed local memory. */
static UCS_F_ALWAYS_INLINE uint64_t
uct_efa_proto_write_count(const uct_efa_proto_t *proto)
{
    return proto->write_count;
}


/** Number of gets and atomics, so far, that peers have had answered. */
static UCS_F_ALWAYS_INLINE uint64_t
uct_efa_proto_answer_count(const uct_efa_proto_t *proto)
{
    return proto->answer_count;
}


/** Number of operations, so far, that have finished. */
static UCS_F_ALWAYS_INLINE uint64_t
uct_efa_proto_retire_count(const uct_efa_proto_t *proto)
{
    return proto->retire_count;
}


/**
 * Say whether what is posted next belongs to a burst, so that it is worth
 * packing small operations together although the flow is idle.
 */
static UCS_F_ALWAYS_INLINE void
uct_efa_chan_set_burst(uct_efa_chan_t *chan, int is_burst)
{
    chan->flags = (chan->flags & ~UCT_EFA_CHAN_BURST) |
                  (is_burst ? UCT_EFA_CHAN_BURST : 0);
}


/** Whether uct_efa_chan_am_append() has a chance. */
static UCS_F_ALWAYS_INLINE int
uct_efa_chan_is_packing(const uct_efa_chan_t *chan)
{
    return chan->flow->tx.q->pack != NULL;
}

END_C_DECLS

#endif
