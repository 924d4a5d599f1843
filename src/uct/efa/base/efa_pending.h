/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_PENDING_H_
#define UCT_EFA_PENDING_H_

/* Requests that wait for resources, and take turns when there are some.
 *
 * Messages may wait for credit for as long as their receiver is away, and puts,
 * gets and atomics must complete meanwhile. So those have a queue of their own,
 * and pass pending messages. All else keeps the order in which it was added. */

#include "efa_ep_state.h"

BEGIN_C_DECLS

void uct_efa_pending_init(uct_efa_ep_t *ep);


/** Purges, with a warning, what the user has left. */
void uct_efa_pending_cleanup(uct_efa_ep_t *ep);


ucs_status_t
uct_efa_ep_pending_add(uct_ep_h tl_ep, uct_pending_req_t *req, unsigned flags);


void uct_efa_ep_pending_purge(uct_ep_h tl_ep, uct_pending_purge_callback_t cb,
                              void *arg);


/** Whether a new operation must be refused, as it would pass a pending one. */
static UCS_F_ALWAYS_INLINE int
uct_efa_pending_blocks(uct_efa_ep_t *ep, uct_efa_pending_kind_t kind)
{
    return ucs_unlikely(ep->pending_count > 0) && !ep->has_failed &&
           (uct_efa_ep_iface(ep)->dispatching != ep) &&
           ((kind != UCT_EFA_PENDING_ACCESS) ||
            (ep->accesses_added != ep->accesses_ended) ||
            (ep->barriers_added != ep->barriers_ended));
}


/** The endpoint may have resources again. */
void uct_efa_pending_resume(void *owner);


/** The endpoint has failed: its requests now wait only to be purged. */
void uct_efa_pending_abandon(uct_efa_ep_t *ep);


ucs_arbiter_cb_result_t
uct_efa_pending_run(ucs_arbiter_t *arbiter, ucs_arbiter_group_t *group,
                    ucs_arbiter_elem_t *elem, void *arg);


static UCS_F_ALWAYS_INLINE void uct_efa_pending_dispatch(uct_efa_iface_t *iface)
{
    ucs_arbiter_dispatch(&iface->arbiter, 1, uct_efa_pending_run, iface);
}


/**
 * Put a fence behind the endpoint's pending requests, if it has any. To UCP they
 * are posted already, and its fence must keep later ones from passing them.
 */
ucs_status_t uct_efa_pending_fence(uct_efa_ep_t *ep);

END_C_DECLS

#endif
