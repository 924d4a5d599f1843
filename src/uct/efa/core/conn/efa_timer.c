/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_timer.h"
#include "efa_input.h"

#include <uct/efa/core/send/efa_probe.h>

/* A timer that is this late shows that the process itself was stopped */
#define UCT_EFA_TIMER_SUSPENDED (100 * UCT_EFA_MSEC)


static uct_efa_cause_t uct_efa_timer_cause(const uct_efa_conn_t *conn)
{
    const uct_efa_env_t *env = conn->recv.env;

    if (!uct_efa_conn_has_heard(conn)) {
        return UCT_EFA_CAUSE_NO_ANSWER;
    }

    return ((env->now - conn->recv.heard_at) < (env->params.timeout / 2)) ?
                   UCT_EFA_CAUSE_ONE_WAY :
                   UCT_EFA_CAUSE_LOST;
}

/* Returns when to look at the connection again, or UCT_EFA_NEVER */
static uint64_t uct_efa_timer_conn(uct_efa_conn_t *conn, uint64_t lateness)
{
    uint64_t next_at = uct_efa_input_timer(conn);
    uint64_t when;

    if (lateness >= UCT_EFA_TIMER_SUSPENDED) {
        uct_efa_board_excuse(&conn->send, lateness);
    }

    if (uct_efa_probe_has_timed_out(&conn->send)) {
        uct_efa_conn_fail(conn, uct_efa_timer_cause(conn));
    }

    when    = uct_efa_send_timer(&conn->send, conn->recv.heard_at);
    next_at = ucs_min(next_at, when);
    when    = uct_efa_ack_policy_timer(&conn->recv);
    return ucs_min(next_at, when);
}

void uct_efa_timer_run(uct_efa_conns_t *conns)
{
    uct_efa_sched_t *sched = &conns->env.sched;
    uint64_t now           = conns->env.now;
    uint64_t lateness      = now - sched->deadline;
    uct_efa_task_t *task;
    uint64_t when;

    while (sched->deadline <= now) {
        task = uct_efa_sched_pop_timer(sched);
        when = uct_efa_timer_conn(ucs_container_of(task, uct_efa_conn_t, task),
                                  lateness);
        uct_efa_task_set_timer(sched, task,
                               ucs_max(when, now + UCT_EFA_TASK_MIN_INTERVAL));
    }
}
