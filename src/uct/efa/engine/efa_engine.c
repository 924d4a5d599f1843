/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_engine.h"


ucs_status_t uct_efa_engine_start(uct_efa_engine_t *engine,
                                  ucs_async_context_t *context, int may_hold)
{
    engine->context       = context;
    engine->nsec_per_tick = UCT_EFA_SEC / ucs_time_sec_value();
    engine->in_progress   = 0;
    engine->depth         = 0;
    engine->wakeup        = (uct_efa_wakeup_t){.fd = -1};
    uct_efa_hold_init(&engine->hold, may_hold);
    return uct_efa_async_start(engine);
}

ucs_status_t uct_efa_engine_arm(uct_efa_engine_t *engine, unsigned events)
{
    ucs_status_t status = UCS_ERR_BUSY;

    uct_efa_lock(engine);
    uct_efa_wakeup_clear_signal(&engine->wakeup);
    if (!engine->in_progress && !uct_efa_wakeup_has_news(engine, events)) {
        /* Arm before the link is watched, for a thread that finds the lock taken */
        uct_efa_wakeup_arm(&engine->wakeup, events);
        uct_efa_hold_release(&engine->hold);
        uct_efa_async_take_over(engine);
        status = uct_efa_wakeup_has_news(engine, events) ? UCS_ERR_BUSY :
                                                           UCS_OK;
    }

    if (status != UCS_OK) {
        uct_efa_wakeup_refused(engine);
    }

    uct_efa_unlock(engine);
    return status;
}

void uct_efa_engine_push(uct_efa_engine_t *engine)
{
    if (!engine->in_progress) {
        uct_efa_async_posted(engine, uct_efa_drive_transmit_now(engine));
    }
}

/* An application that streams need not call for progress until it runs out of
 * resources, so acknowledgements are read here. */
static UCS_F_NOINLINE void
uct_efa_engine_send_batch(uct_efa_engine_t *engine, uct_efa_chan_t *chan)
{
    uint64_t start = uct_efa_engine_now(engine);
    uint64_t now   = start;

    while (uct_efa_chan_transmit(chan, now)) {
        now = uct_efa_engine_now(engine);
    }

    if (engine->in_progress) {
        return;
    }

    uct_efa_core_poll(engine->core, uct_efa_engine_now(engine), 0);
    now = uct_efa_engine_now(engine);
    uct_efa_hold_sent(&engine->hold, start, now);
    if (uct_efa_core_has_output(engine->core)) {
        uct_efa_hold_add(&engine->hold, now);
    }

    uct_efa_async_drained(engine, now, 0);
}

void uct_efa_engine_posted(uct_efa_engine_t *engine, uct_efa_chan_t *chan,
                           int is_held, uint64_t now)
{
    if (!is_held) {
        uct_efa_engine_sent(engine, now, uct_efa_drive_transmit(engine, now));
    } else if (uct_efa_chan_fills_batch(chan)) {
        uct_efa_engine_send_batch(engine, chan);
    } else if (!engine->in_progress) {
        uct_efa_hold_add(&engine->hold, now);
        uct_efa_async_posted(engine, now);
    } else if (ucs_unlikely(UCT_EFA_LOAD(engine->async.is_watching))) {
        /* The callback may take long, and an idle engine has no timer */
        uct_efa_async_posted(engine, uct_efa_engine_now(engine));
    }
}
