/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_PROGRESS_H_
#define UCT_EFA_PROGRESS_H_

/* Driving the core, and passing on what it reports. Callers hold the lock. */

#include "efa_ep.h"
#include "efa_takeover.inl"

BEGIN_C_DECLS

extern const uct_efa_core_ops_t uct_efa_progress_ops;


/** Takes the lock itself. */
unsigned uct_efa_iface_progress(uct_iface_h tl_iface);


/**
 * Drive the core without calling the user, who gets what has arrived later.
 * What a burst still holds counts as left to the takeover.
 *
 * @return Whether it stopped with work left.
 */
int uct_efa_progress_drain(uct_efa_iface_t *iface);


/** Send all that is queued; from a callback, when the progress call ends. */
void uct_efa_progress_push(uct_efa_iface_t *iface);


/** Send or hold an operation that was posted at @a now. */
void uct_efa_progress_posted(uct_efa_ep_t *ep, int is_held, uint64_t now);

/** An operation has left at once, between @a start and @a end. */
static UCS_F_ALWAYS_INLINE void
uct_efa_progress_sent(uct_efa_iface_t *iface, uint64_t start, uint64_t end)
{
    uct_efa_burst_sent(&iface->burst, start, end);
    uct_efa_takeover_posted(iface, end);
}

END_C_DECLS

#endif
