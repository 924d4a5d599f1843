/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_CAUSE_H_
#define UCT_EFA_CAUSE_H_

/* What each cause of failure means to the user */

#include "efa_types.h"

BEGIN_C_DECLS

ucs_status_t uct_efa_cause_status(uct_efa_cause_t cause);


/** Whether it is the peer that is lost, and not just one operation. */
static UCS_F_ALWAYS_INLINE int uct_efa_cause_is_peer(uct_efa_cause_t cause)
{
    return cause <= UCT_EFA_CAUSE_LINK;
}


/** Whether the peer's port was found closed. */
static UCS_F_ALWAYS_INLINE int uct_efa_cause_is_gone(uct_efa_cause_t cause)
{
    return (cause == UCT_EFA_CAUSE_GONE) || (cause == UCT_EFA_CAUSE_BOUNCED);
}


/** Describe a failure, with data outstanding, of the peer that has this name. */
void uct_efa_cause_describe(const uct_efa_proto_t *proto, uct_efa_cause_t cause,
                            const char *peer, uct_efa_failure_t *failure);


/** @a access comes off the wire, where a newer peer may have more reasons. */
uct_efa_cause_t uct_efa_cause_of_access(uint8_t access);

END_C_DECLS

#endif
