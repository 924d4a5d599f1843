/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_wakeup.h"

#include <sys/eventfd.h>

/* Each get or atomic that is answered is one event to an application that sleeps,
 * as on transports that need it to answer them. This many are remembered. */
#define UCT_EFA_WAKEUP_MAX_UNTOLD 4096


int uct_efa_wakeup_has_news(const uct_efa_engine_t *engine, unsigned events)
{
    const uct_efa_wakeup_t *wakeup = &engine->wakeup;

    return uct_efa_core_has_input(engine->core) ||
           (wakeup->told_answers != uct_efa_core_answer_count(engine->core)) ||
           (wakeup->seen_writes != uct_efa_core_write_count(engine->core)) ||
           ((events & UCT_EVENT_SEND_COMP) &&
            (wakeup->seen_retires != uct_efa_core_retire_count(engine->core)));
}

void uct_efa_wakeup_arm(uct_efa_wakeup_t *wakeup, unsigned events)
{
    __atomic_store_n(&wakeup->armed, events | UCT_EVENT_RECV, __ATOMIC_SEQ_CST);
}

int uct_efa_wakeup_disarm(uct_efa_wakeup_t *wakeup)
{
    return __atomic_exchange_n(&wakeup->armed, 0, __ATOMIC_SEQ_CST) != 0;
}

int uct_efa_wakeup_is_due(uct_efa_engine_t *engine)
{
    unsigned armed = UCT_EFA_LOAD(engine->wakeup.armed);

    return (armed != 0) && uct_efa_wakeup_has_news(engine, armed) &&
           uct_efa_wakeup_disarm(&engine->wakeup);
}

void uct_efa_wakeup_signal(uct_efa_wakeup_t *wakeup)
{
    eventfd_write(wakeup->fd, 1);
}

void uct_efa_wakeup_clear_signal(uct_efa_wakeup_t *wakeup)
{
    eventfd_t count;

    eventfd_read(wakeup->fd, &count);
}

void uct_efa_wakeup_refused(uct_efa_engine_t *engine)
{
    uct_efa_wakeup_t *wakeup = &engine->wakeup;
    uint64_t count           = uct_efa_core_answer_count(engine->core);
    uint64_t untold          = ucs_min(count - wakeup->told_answers,
                                       UCT_EFA_WAKEUP_MAX_UNTOLD);

    uct_efa_wakeup_disarm(wakeup);
    uct_efa_wakeup_mark_seen(engine);
    wakeup->told_answers = count - untold + (untold > 0);
}
