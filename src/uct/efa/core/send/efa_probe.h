/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_PROBE_H_
#define UCT_EFA_PROBE_H_

/* What the sender does when the peer is silent: it probes at doubling intervals, until
 * the timeout. The deadlines follow from the state, so no timer is ever cancelled, and
 * an idle connection has none. */

#include "efa_by_ack.h"
#include "efa_by_device.h"

BEGIN_C_DECLS

/**
 * Probe the peer, if that is due.
 *
 * @param heard_at  When the peer's last packet came.
 *
 * @return When to call again, or UCT_EFA_NEVER.
 */
uint64_t uct_efa_probe_timer(uct_efa_send_t *send, uint64_t heard_at);


/** There is no memory for the packet that a probe wants: resend an old one. */
void uct_efa_probe_without_memory(uct_efa_send_t *send);


static UCS_F_ALWAYS_INLINE int uct_efa_probe_has_timed_out(uct_efa_send_t *send)
{
    return uct_efa_send_is_unanswered(send) &&
           ((send->env->now - send->board.waiting_since) >=
            send->env->params.timeout);
}


/** How long after a transmission the first probe is due. */
static UCS_F_ALWAYS_INLINE uint64_t
uct_efa_probe_delay(const uct_efa_send_t *send)
{
    return send->env->is_reliable ? UCT_EFA_BY_DEVICE_PROBE_DELAY :
                                    uct_efa_by_ack_probe_delay(send);
}


static UCS_F_ALWAYS_INLINE void uct_efa_probe_arm(uct_efa_send_t *send)
{
    uct_efa_send_arm(send, send->env->now + uct_efa_probe_delay(send));
}


/** Packets have left, to which the peer owes an answer. */
static UCS_F_ALWAYS_INLINE void uct_efa_probe_sent(uct_efa_send_t *send)
{
    send->probe.sent_at = send->env->now;
    uct_efa_probe_arm(send);
}


/** The peer has made progress. */
static UCS_F_ALWAYS_INLINE void uct_efa_probe_answered(uct_efa_send_t *send)
{
    /* The timer is set for an interval that has doubled, and must be set anew */
    if (send->probe.count > 0) {
        send->probe.count = 0;
        uct_efa_send_arm(send, send->env->now);
    }
}


static UCS_F_ALWAYS_INLINE void uct_efa_probe_restart(uct_efa_send_t *send)
{
    send->probe.sent_at     = 0;
    send->probe.count       = 0;
    send->probe.close_tries = 0;
}

END_C_DECLS

#endif
