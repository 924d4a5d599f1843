/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_EP_STATE_H_
#define UCT_EFA_EP_STATE_H_

/* An endpoint's state. efa_pending.c owns what concerns pending requests. */

#include "efa_iface.h"

BEGIN_C_DECLS

/* What a pending request is taken to be, from the call that was refused */
typedef enum {
    UCT_EFA_PENDING_BARRIER, /* A fence, or unknown: nothing passes it */
    UCT_EFA_PENDING_MESSAGE, /* Or a flush */
    UCT_EFA_PENDING_ACCESS   /* A put, get or atomic */
} uct_efa_pending_kind_t;


struct uct_efa_ep {
    uct_base_ep_t super;
    uct_efa_chan_t *chan;
    uct_efa_hold_share_t burst;
    unsigned pending_count;
    uint8_t has_failed;
    uint8_t refused; /* The kind that the next pending request is taken for */
    /* Requests so far, by kind; they wrap. Messages are not counted. */
    uint32_t barriers_added, barriers_ended;
    uint32_t accesses_added, accesses_ended;
    ucs_arbiter_group_t pending;
    ucs_arbiter_group_t pending_accesses;
    ucs_list_link_t list;
};


static UCS_F_ALWAYS_INLINE uct_efa_iface_t *uct_efa_ep_iface(uct_efa_ep_t *ep)
{
    return (uct_efa_iface_t *)ep->super.super.iface;
}

END_C_DECLS

#endif
