/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_CAUSE_H_
#define UCT_EFA_CAUSE_H_

/* Why a channel or a connection failed, and how that is told to people */

#include "efa_env.h"

BEGIN_C_DECLS

typedef enum {
    UCT_EFA_CAUSE_NONE,
    UCT_EFA_CAUSE_NO_ANSWER, /* Timed out, and was never heard */
    UCT_EFA_CAUSE_LOST,      /* Timed out after it had been heard */
    UCT_EFA_CAUSE_ONE_WAY,   /* Timed out while it is still heard */
    UCT_EFA_CAUSE_RDMA_LOST,
    UCT_EFA_CAUSE_GONE,
    UCT_EFA_CAUSE_BOUNCED, /* The same, and data has found its port closed */
    UCT_EFA_CAUSE_CLOSED,
    UCT_EFA_CAUSE_RESET,
    UCT_EFA_CAUSE_LINK,
    UCT_EFA_CAUSE_NO_MEMORY,
    UCT_EFA_CAUSE_NOT_KEPT,
    UCT_EFA_CAUSE_INVALIDATED,
    UCT_EFA_CAUSE_LOCAL_FAULT,
    UCT_EFA_CAUSE_REMOTE_FAULT,
    UCT_EFA_CAUSE_BAD_KEY,
    UCT_EFA_CAUSE_BAD_RANGE,
    UCT_EFA_CAUSE_BAD_RIGHTS,
    UCT_EFA_CAUSE_BAD_ALIGNMENT,
    UCT_EFA_CAUSE_GPU_ATOMIC,
    UCT_EFA_CAUSE_GPU_COPY,
    UCT_EFA_CAUSE_LAST
} uct_efa_cause_t;


ucs_status_t uct_efa_cause_status(uct_efa_cause_t cause);


/** Describe a failure, with data outstanding, of the peer that has this name. */
void uct_efa_cause_describe(const uct_efa_env_t *env, uct_efa_cause_t cause,
                            const char *peer, uct_efa_failure_t *failure);


/** @a access comes off the wire, where a newer peer may have more reasons. */
uct_efa_cause_t uct_efa_cause_of_access(uint8_t access);


/** Whether the peer's port was found closed. */
static UCS_F_ALWAYS_INLINE int uct_efa_cause_is_gone(uct_efa_cause_t cause)
{
    return (cause == UCT_EFA_CAUSE_GONE) || (cause == UCT_EFA_CAUSE_BOUNCED);
}


static UCS_F_ALWAYS_INLINE int uct_efa_cause_is_timeout(uct_efa_cause_t cause)
{
    return (cause == UCT_EFA_CAUSE_NO_ANSWER) ||
           (cause == UCT_EFA_CAUSE_LOST) || (cause == UCT_EFA_CAUSE_ONE_WAY);
}


/** Whether the peer or the way to it has failed, and not one of our operations. */
static UCS_F_ALWAYS_INLINE int uct_efa_cause_is_peer(uct_efa_cause_t cause)
{
    return uct_efa_cause_is_timeout(cause) || uct_efa_cause_is_gone(cause) ||
           (cause == UCT_EFA_CAUSE_RDMA_LOST) ||
           (cause == UCT_EFA_CAUSE_CLOSED) || (cause == UCT_EFA_CAUSE_RESET) ||
           (cause == UCT_EFA_CAUSE_LINK);
}

END_C_DECLS

#endif
