/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_ORDER_H_
#define UCT_EFA_ORDER_H_

/* The order among a connection's puts, gets and atomics. docs/reliability.md states
 * the promise. The sender alone keeps it, so it holds with any target.
 *
 * The target applies requests in the order of their sequence numbers, which is
 * enough for most pairs of accesses. The exceptions are native RDMA, which has no
 * sequence number; the reply to a get, which is read again for each resend; and
 * a large put, which is placed as it arrives unless it is marked as ordered. */

#include "efa_op.h"

BEGIN_C_DECLS

/**
 * Decide whether an operation at the head of 'sendq' or 'blockedq' must wait for an
 * earlier one. A put that may go is marked as ordered if it needs to be.
 */
int uct_efa_order_must_wait(uct_efa_op_t *op);


/**
 * Whether the reply to an atomic or a one-word get must wait for a put that was
 * posted before the request came. The word may be a flag or a lock by which the
 * peer learns that the put is done, as in Open MPI 4's shmem_clear_lock().
 */
int uct_efa_order_holds_reply(const uct_efa_op_t *reply);

END_C_DECLS

#endif
