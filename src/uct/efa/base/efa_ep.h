/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_EP_H_
#define UCT_EFA_EP_H_

/* The endpoint: its life, its flushes and its failure */

#include "efa_ep_state.h"

BEGIN_C_DECLS

UCS_CLASS_DECLARE_NEW_FUNC(uct_efa_ep_t, uct_ep_t, const uct_ep_params_t *);
UCS_CLASS_DECLARE_DELETE_FUNC(uct_efa_ep_t, uct_ep_t);


int uct_efa_ep_is_connected(uct_ep_h tl_ep, const uct_iface_addr_t *addr);


ucs_status_t
uct_efa_ep_flush(uct_ep_h tl_ep, unsigned flags, uct_completion_t *comp);


ucs_status_t uct_efa_ep_fence(uct_ep_h tl_ep, unsigned flags);


ucs_status_t
uct_efa_ep_check(uct_ep_h tl_ep, unsigned flags, uct_completion_t *comp);


ucs_status_t uct_efa_ep_invalidate(uct_ep_h tl_ep);


/** Tell the user. Ends the process if data was lost and nobody takes the error. */
void uct_efa_ep_failed(void *owner, ucs_status_t status);

END_C_DECLS

#endif
