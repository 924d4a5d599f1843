/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_REORDER_H_
#define UCT_EFA_REORDER_H_

/* What has arrived beyond a gap. All sequence numbers given here are within
 * UCT_EFA_WINDOW of the one that the flow expects. */

#include "efa_buf.h"

BEGIN_C_DECLS

/** Make sure that the flow can record packets. Returns 0 if out of memory. */
int uct_efa_reorder_open(uct_efa_flow_t *flow);


/** Drop all that is recorded. */
void uct_efa_reorder_clear(uct_efa_flow_t *flow);


int uct_efa_reorder_has(const uct_efa_flow_t *flow, uint32_t psn);


/** @a buf holds the packet until its turn; NULL if it has been applied. */
void uct_efa_reorder_add(uct_efa_flow_t *flow, uint32_t psn,
                         uct_efa_buf_t *buf);


/** The buffer held for the packet that the flow expects, or NULL. */
uct_efa_buf_t *uct_efa_reorder_head(uct_efa_flow_t *flow);


/** Forget the packet with this sequence number, which is the earliest. */
void uct_efa_reorder_remove(uct_efa_flow_t *flow, uint32_t psn,
                            uct_efa_buf_t *buf);


/** Length of the bitmap for a selective acknowledgement; 0 without a gap. */
unsigned uct_efa_reorder_sack_words(const uct_efa_flow_t *flow);


void uct_efa_reorder_write_sack(const uct_efa_flow_t *flow, void *dest);

END_C_DECLS

#endif
