/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_CORE_H_
#define UCT_EFA_CORE_H_

/* The reliability core: the protocol of docs/protocol.md for one interface. It knows no
 * socket, device or clock: the time comes in as an argument, and packets go through the
 * link. Callers serialize all calls on one core and its channels.
 *
 * Posting an operation on a channel (efa_chan.h) only queues it. The user drives the
 * core with:
 *
 *     uct_efa_core_poll();
 *     while (uct_efa_core_dispatch()) ...;
 *     while (uct_efa_core_transmit()) ...;
 *
 * whenever the link has events or uct_efa_core_deadline() has come, and with the last
 * line after posting. */

#include <uct/efa/core/conn/efa_conn.h>

BEGIN_C_DECLS

struct uct_efa_core {
    uct_efa_conns_t conns;
    uint64_t polled_at;
    /* What is left of the link's last batch of events */
    struct {
        const uct_efa_link_event_t *next;
        const uct_efa_link_event_t *end;
        const uct_efa_link_event_t *stalled; /* Found no memory, or NULL */
        uint64_t stalled_at;
    } input;
};


/** Everything that @a params points to must outlive the core. */
ucs_status_t uct_efa_core_create(const uct_efa_core_params_t *params,
                                 uct_efa_core_t **core_p);


/**
 * Release everything, channels included, without calling the user. Requests
 * that the link still holds are abandoned, so close the link next.
 */
void uct_efa_core_destroy(uct_efa_core_t *core);


/** As uct_efa_core_poll() with no messages, but also while a callback runs. */
unsigned uct_efa_core_serve(uct_efa_core_t *core, uint64_t now);


/**
 * Tell the user of one completed operation, or else of one failed or resumed
 * channel.
 *
 * @return 0 if there was none.
 */
int uct_efa_core_dispatch(uct_efa_core_t *core);


/**
 * Give every connection that has something to send one batch on the link.
 *
 * @return Whether more can be sent at once.
 */
int uct_efa_core_transmit(uct_efa_core_t *core, uint64_t now);


/** When to poll at the latest; UCT_EFA_NEVER if only the link can bring work. */
uint64_t uct_efa_core_deadline(const uct_efa_core_t *core);


/**
 * Flush all channels.
 *
 * @param comp     If not NULL, is completed once for each connection that is busy.
 * @param count_p  Number of completions to expect. Set on errors too.
 *
 * @return UCS_OK if all is acknowledged and reported; UCS_INPROGRESS;
 *         UCS_ERR_NO_RESOURCE, for a flush with @a comp while a failure is yet
 *         to be dispatched; or another error.
 */
ucs_status_t
uct_efa_core_flush(uct_efa_core_t *core, void *comp, unsigned *count_p);


/** Put a fence on all channels. */
ucs_status_t uct_efa_core_fence(uct_efa_core_t *core);


/**
 * Start to close: deliver what was accepted, then say goodbye to each peer.
 * Drive the core until uct_efa_core_is_closed(). That takes up to the timeout;
 * the user may stop earlier unless uct_efa_core_owes_data().
 */
void uct_efa_core_close(uct_efa_core_t *core);


int uct_efa_core_is_closed(const uct_efa_core_t *core);


/**
 * Exchange a packet with each peer, so that all have our last acknowledgements.
 * Unlike closing, this leaves the core usable. Drive it until
 * uct_efa_core_is_answered().
 *
 * @param is_exiting  Tell the peers that the process is ending with success, and
 *                    so wants nothing more.
 */
void uct_efa_core_ping(uct_efa_core_t *core, int is_exiting);


int uct_efa_core_is_answered(const uct_efa_core_t *core);


/** When any of the peers that have yet to answer was last heard; 0 if never. */
uint64_t uct_efa_core_last_heard(const uct_efa_core_t *core);


/** Whether any operation is left, be it one that was cancelled. */
int uct_efa_core_has_operations(const uct_efa_core_t *core);


/** Whether a peer lacks data of which the user has been told that it is sent. */
int uct_efa_core_owes_data(uct_efa_core_t *core);


/** Whether such data was ever lost; and if so, why it first was. */
int uct_efa_core_has_lost_data(const uct_efa_core_t *core,
                               uct_efa_failure_t *failure);


/** Bytes of pooled buffers now in use, for sending and receiving. */
size_t uct_efa_core_memory(const uct_efa_core_t *core);


/** As uct_efa_core_transmit(), but keep the bundle that @a filling is filling. */
int uct_efa_core_transmit_full(uct_efa_core_t *core, uint64_t now,
                               const uct_efa_send_t *filling);


/** The first invariant of any module that does not hold, or NULL. For tests. */
const char *uct_efa_core_check(uct_efa_core_t *core);


/* The parts of uct_efa_core_poll() that an idle one does without */
unsigned uct_efa_core_handle(uct_efa_core_t *core);
unsigned uct_efa_core_catch_up(uct_efa_core_t *core);


static UCS_F_ALWAYS_INLINE const uct_efa_core_params_t *
uct_efa_core_params(const uct_efa_core_t *core)
{
    return &core->conns.env.params;
}


static UCS_F_ALWAYS_INLINE unsigned uct_efa_core_read(uct_efa_core_t *core)
{
    uct_efa_env_t *env = &core->conns.env;
    const uct_efa_link_event_t *events;
    unsigned count = env->link->ops->poll(env->link, &events);

    if (count > 0) {
        core->input.stalled = NULL;
        core->input.next    = events;
        core->input.end     = events + count;
        return uct_efa_core_handle(core);
    }

    return ucs_unlikely(env->now >= env->sched.deadline) ?
                   uct_efa_core_handle(core) :
                   0;
}


/** Whether some of the link's last events have yet to be handled. */
static UCS_F_ALWAYS_INLINE int
uct_efa_core_has_events(const uct_efa_core_t *core)
{
    return core->input.next != core->input.end;
}


/**
 * Take one batch of events from the link, and run the timers that are due.
 *
 * @param max_messages  Most active messages to deliver. The others wait, so
 *                      with 0 the user is not called at all.
 *
 * @return Number of events and waiting messages handled.
 */
static UCS_F_ALWAYS_INLINE unsigned
uct_efa_core_poll(uct_efa_core_t *core, uint64_t now, unsigned max_messages)
{
    uct_efa_env_set_time(&core->conns.env, now);
    uct_efa_message_set_budget(&core->conns.receiver, max_messages);
    if (ucs_unlikely(uct_efa_message_has_deferred(&core->conns.receiver) ||
                     uct_efa_core_has_events(core))) {
        return uct_efa_core_catch_up(core);
    }

    return uct_efa_core_read(core);
}


/** Whether uct_efa_core_transmit() has anything to look at. */
static UCS_F_ALWAYS_INLINE int
uct_efa_core_has_output(const uct_efa_core_t *core)
{
    const ucs_list_link_t *ready = &core->conns.env.sched.ready;

    return ready->next != ready;
}


/** Whether uct_efa_core_dispatch() has anything to tell. */
static UCS_F_ALWAYS_INLINE int
uct_efa_core_has_reports(const uct_efa_core_t *core)
{
    const uct_efa_sender_t *sender = &core->conns.sender;

    return ucs_unlikely(sender->completions.ptail !=
                        &sender->completions.head) ||
           ucs_unlikely(sender->events.next != &sender->events);
}


/** Whether messages, completions or channel events await the user. */
static UCS_F_ALWAYS_INLINE int
uct_efa_core_has_input(const uct_efa_core_t *core)
{
    return uct_efa_core_has_reports(core) ||
           uct_efa_message_has_deferred(&core->conns.receiver);
}


/** Number of packets, so far, with which peers have changed local memory. */
static UCS_F_ALWAYS_INLINE uint64_t
uct_efa_core_write_count(const uct_efa_core_t *core)
{
    return core->conns.receiver.write_count;
}


/** Number of gets and atomics, so far, that peers have had answered. */
static UCS_F_ALWAYS_INLINE uint64_t
uct_efa_core_answer_count(const uct_efa_core_t *core)
{
    return core->conns.receiver.answer_count;
}


/** Number of operations, so far, that have finished. */
static UCS_F_ALWAYS_INLINE uint64_t
uct_efa_core_retire_count(const uct_efa_core_t *core)
{
    return core->conns.sender.retire_count;
}

END_C_DECLS

#endif
