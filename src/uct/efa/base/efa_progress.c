/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_progress.h"
#include "efa_ep.h"
#include "efa_pending.h"

/* In one progress call. UCP's probe relies on a limit to messages. */
#define UCT_EFA_PROGRESS_MAX_MESSAGES 128
#define UCT_EFA_PROGRESS_MAX_REPORTS  1024


static void
uct_efa_progress_message(void *arg, uint8_t id, void *data, size_t length)
{
    uct_efa_iface_t *iface = arg;
    unsigned depth         = uct_efa_lock_leave(&iface->engine);

    uct_iface_trace_am(&iface->super, UCT_AM_TRACE_TYPE_RECV, id, data, length,
                       "RX: AM");
    /* The data is in a buffer that many messages share, so it is never lent */
    uct_iface_invoke_am(&iface->super, id, data, length, 0);
    uct_efa_lock_enter(&iface->engine, depth);
}

static void
uct_efa_progress_complete(void *arg, void *comp, ucs_status_t status)
{
    uct_efa_iface_t *iface = arg;
    unsigned depth         = uct_efa_lock_leave(&iface->engine);

    uct_invoke_completion(comp, uct_efa_compat_status(status));
    uct_efa_lock_enter(&iface->engine, depth);
}

static void uct_efa_progress_unpack(void *arg, uct_efa_unpack_func_t func,
                                    void *func_arg, const void *data,
                                    size_t length)
{
    uct_efa_iface_t *iface = arg;
    unsigned depth         = uct_efa_lock_leave(&iface->engine);

    func(func_arg, data, length);
    uct_efa_lock_enter(&iface->engine, depth);
}

const uct_efa_core_ops_t uct_efa_progress_ops = {
        .message  = uct_efa_progress_message,
        .complete = uct_efa_progress_complete,
        .unpack   = uct_efa_progress_unpack,
        .resume   = uct_efa_pending_resume,
        .fail     = uct_efa_ep_failed};

static UCS_F_NOINLINE unsigned uct_efa_progress_report(uct_efa_core_t *core)
{
    unsigned count = 0;

    while ((count < UCT_EFA_PROGRESS_MAX_REPORTS) &&
           uct_efa_core_dispatch(core)) {
        ++count;
    }

    return count;
}

unsigned uct_efa_iface_progress(uct_iface_h tl_iface)
{
    uct_efa_iface_t *iface   = ucs_derived_of(tl_iface, uct_efa_iface_t);
    uct_efa_engine_t *engine = &iface->engine;
    unsigned count           = 0;
    uct_efa_core_t *core;
    uint64_t now;

    uct_efa_lock(engine);
    if (ucs_likely(!engine->in_progress)) {
        now   = uct_efa_engine_begin_progress(engine);
        core  = engine->core;
        count = uct_efa_core_poll(core, now, UCT_EFA_PROGRESS_MAX_MESSAGES);
        if (ucs_unlikely(uct_efa_core_has_reports(core))) {
            count += uct_efa_progress_report(core);
        }

        uct_efa_pending_dispatch(iface);
        uct_efa_engine_end_progress(engine, now, count);
    }

    uct_efa_unlock(engine);
    return count;
}
