/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_PARTS_H_
#define UCT_EFA_PARTS_H_

/* Reassembly of a packet that came in parts, as the path's MTU fell after the packet
 * had got its sequence number */

#include "efa_ack_policy.h"

BEGIN_C_DECLS

/** Returns the whole packet, which the caller frees, once every part is there. */
uct_efa_buf_t *
uct_efa_parts_receive(uct_efa_recv_t *recv, const uct_efa_view_t *view);


static UCS_F_ALWAYS_INLINE void uct_efa_parts_reset(uct_efa_recv_t *recv)
{
    uct_efa_buf_clear(&recv->parts);
}


/** This packet has come whole: late, or as a no-op. Its parts are not needed. */
static UCS_F_ALWAYS_INLINE void
uct_efa_parts_forget(uct_efa_recv_t *recv, uint32_t psn)
{
    if (ucs_unlikely(recv->parts != NULL) && (recv->parts->psn == psn)) {
        uct_efa_parts_reset(recv);
    }
}

END_C_DECLS

#endif
