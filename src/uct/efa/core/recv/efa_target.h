/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_TARGET_H_
#define UCT_EFA_TARGET_H_

/* The target of puts, gets and atomics that come as packets. Each access is checked
 * against the table of regions, and a refusal is counted. */

#include "efa_recv_state.h"

BEGIN_C_DECLS

/** Check all the puts in a packet's body, and if @a do_apply, apply all or none. */
uct_efa_access_t uct_efa_target_put(uct_efa_recv_t *recv, const uint8_t *body,
                                    size_t length, int do_apply);


/** Check a get, and copy its data to @a dest unless that is NULL. */
uct_efa_access_t uct_efa_target_get(uct_efa_recv_t *recv,
                                    const uct_efa_rma_t *request, void *dest);


/** Apply an atomic operation, and write the old value to 8 bytes at @a dest. */
uct_efa_access_t
uct_efa_target_atomic(uct_efa_recv_t *recv, uct_efa_atomic_op_t opcode,
                      const uct_efa_atomic_t *request, void *dest);

END_C_DECLS

#endif
