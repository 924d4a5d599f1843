/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_REPLY_H_
#define UCT_EFA_REPLY_H_

/* Our replies to the peer's gets and atomics */

#include "efa_send_state.h"

BEGIN_C_DECLS

/**
 * Make the reply to the request with this sequence number. The caller writes its
 * 'data' if it is @a is_copied, and then calls uct_efa_reply_send().
 *
 * @return NULL if the request is to be dropped, which has been counted.
 */
uct_efa_op_t *uct_efa_reply_create(uct_efa_send_t *send, uint32_t psn,
                                   const uct_efa_rma_t *request, int is_copied);


void uct_efa_reply_send(uct_efa_op_t *op, uct_efa_access_t access);


/** Whether to answer a get from a copy. If not, each resend reads the memory again. */
int uct_efa_reply_suits_copy(const uct_efa_send_t *send, size_t length);

END_C_DECLS

#endif
