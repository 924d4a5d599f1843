/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_RMA_H_
#define UCT_EFA_RMA_H_

/* Put, get and atomics in software: serving them, and taking the replies. Those
 * that return int give 0 if the packet was dropped, so that it must come again. */

#include "efa_op.h"

BEGIN_C_DECLS

/** Check all the puts in a packet; and then, if asked to, apply all or none. */
uct_efa_access_t uct_efa_rma_put(uct_efa_flow_t *flow, const uint8_t *body,
                                 size_t length, int do_apply);


int uct_efa_rma_get(uct_efa_flow_t *flow, uint32_t psn,
                    const uct_efa_rma_t *request);


int uct_efa_rma_atomic(uct_efa_flow_t *flow, uint32_t psn,
                       uct_efa_atomic_op_t opcode,
                       const uct_efa_atomic_t *request);


int uct_efa_rma_reply(uct_efa_flow_t *flow, uint8_t access, const uint8_t *body,
                      size_t length);

END_C_DECLS

#endif
