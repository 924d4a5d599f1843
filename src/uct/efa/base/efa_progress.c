/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_progress.h"
#include "efa_pending.h"

/* In one progress call. UCP's probe relies on a limit to messages. */
#define UCT_EFA_PROGRESS_MAX_MESSAGES 128
#define UCT_EFA_PROGRESS_MAX_REPORTS  1024

#define UCT_EFA_PROGRESS_DRAIN_ROUNDS 32


static void
uct_efa_progress_message(void *arg, uint8_t id, void *data, size_t length)
{
    uct_efa_iface_t *iface = arg;
    unsigned depth         = uct_efa_takeover_leave(iface);

    uct_iface_trace_am(&iface->super, UCT_AM_TRACE_TYPE_RECV, id, data, length,
                       "RX: AM");
    /* The data is in a buffer that many messages share, so it is never lent */
    uct_iface_invoke_am(&iface->super, id, data, length, 0);
    uct_efa_takeover_enter(iface, depth);
}

static void
uct_efa_progress_complete(void *arg, void *comp, ucs_status_t status)
{
    unsigned depth = uct_efa_takeover_leave(arg);

    uct_invoke_completion(comp, uct_efa_compat_status(status));
    uct_efa_takeover_enter(arg, depth);
}

static void uct_efa_progress_unpack(void *arg, uct_efa_unpack_func_t func,
                                    void *func_arg, const void *data,
                                    size_t length)
{
    unsigned depth = uct_efa_takeover_leave(arg);

    func(func_arg, data, length);
    uct_efa_takeover_enter(arg, depth);
}

const uct_efa_core_ops_t uct_efa_progress_ops = {
        .message  = uct_efa_progress_message,
        .complete = uct_efa_progress_complete,
        .unpack   = uct_efa_progress_unpack,
        .resume   = uct_efa_pending_resume,
        .fail     = uct_efa_ep_failed};

/* Returns the time at the end. A long transmission takes many round trips, so
 * each batch gets the time anew. */
static UCS_F_ALWAYS_INLINE uint64_t
uct_efa_progress_transmit(uct_efa_iface_t *iface, uint64_t now)
{
    int has_more;

    do {
        has_more = uct_efa_core_transmit(iface->core, now);
        now      = uct_efa_iface_now(iface);
    } while (has_more);

    iface->burst.held = 0;
    return now;
}

static UCS_F_NOINLINE uint64_t
uct_efa_progress_transmit_now(uct_efa_iface_t *iface)
{
    return uct_efa_progress_transmit(iface, uct_efa_iface_now(iface));
}

int uct_efa_progress_drain(uct_efa_iface_t *iface)
{
    int was_held   = iface->burst.held > 0;
    unsigned round = 0;
    unsigned count;
    uint64_t now;

    do {
        count = uct_efa_core_serve(iface->core, uct_efa_iface_now(iface));
        now   = uct_efa_progress_transmit_now(iface);
    } while ((count > 0) && (++round < UCT_EFA_PROGRESS_DRAIN_ROUNDS));

    if (was_held) {
        uct_efa_burst_taken(&iface->burst, now);
    }

    return count > 0;
}

void uct_efa_progress_push(uct_efa_iface_t *iface)
{
    if (!iface->in_progress) {
        uct_efa_takeover_posted(iface, uct_efa_progress_transmit_now(iface));
    }
}

/* An application that streams need not call for progress until it runs out of
 * resources, so acknowledgements are read here. */
static void
uct_efa_progress_send_burst(uct_efa_ep_t *ep, uct_efa_iface_t *iface)
{
    uint64_t start = uct_efa_iface_now(iface);
    uint64_t now   = start;

    while (uct_efa_chan_transmit(ep->chan, now)) {
        now = uct_efa_iface_now(iface);
    }

    if (iface->in_progress) {
        return;
    }

    uct_efa_core_poll(iface->core, uct_efa_iface_now(iface), 0);
    now = uct_efa_iface_now(iface);
    uct_efa_burst_sent(&iface->burst, start, now);
    if (uct_efa_core_has_output(iface->core)) {
        uct_efa_burst_hold(&iface->burst, now);
    }
    uct_efa_takeover_drained(iface, now, 0);
}

void uct_efa_progress_posted(uct_efa_ep_t *ep, int is_held, uint64_t now)
{
    uct_efa_iface_t *iface = uct_efa_ep_iface(ep);

    if (!is_held) {
        uct_efa_progress_sent(iface, now,
                              uct_efa_progress_transmit(iface, now));
    } else if (uct_efa_chan_fills_batch(ep->chan)) {
        uct_efa_progress_send_burst(ep, iface);
    } else if (!iface->in_progress) {
        uct_efa_burst_hold(&iface->burst, now);
        uct_efa_takeover_posted(iface, now);
    }
}

static UCS_F_NOINLINE unsigned uct_efa_progress_report(uct_efa_iface_t *iface)
{
    unsigned count = 0;

    while ((count < UCT_EFA_PROGRESS_MAX_REPORTS) &&
           uct_efa_core_dispatch(iface->core)) {
        ++count;
    }

    return count;
}

unsigned uct_efa_iface_progress(uct_iface_h tl_iface)
{
    uct_efa_iface_t *iface = ucs_derived_of(tl_iface, uct_efa_iface_t);
    unsigned count         = 0;
    uint64_t now;

    uct_efa_takeover_lock(iface);
    if (ucs_likely(!iface->in_progress)) {
        now                  = uct_efa_iface_now(iface);
        iface->burst.ends_at = 0;
        if (ucs_unlikely(iface->burst.held > 0)) {
            uct_efa_burst_progress(&iface->burst, now);
            now = uct_efa_progress_transmit_now(iface);
        }

        iface->in_progress = 1;
        count              = uct_efa_core_poll(iface->core, now,
                                               UCT_EFA_PROGRESS_MAX_MESSAGES);
        if (uct_efa_core_has_reports(iface->core)) {
            count += uct_efa_progress_report(iface);
        }

        uct_efa_pending_dispatch(iface);
        iface->in_progress = 0;
        if (uct_efa_core_has_output(iface->core)) {
            now = uct_efa_progress_transmit_now(iface);
        }

        uct_efa_takeover_polled(iface, now, count);
    }

    uct_efa_takeover_unlock(iface);
    return count;
}
