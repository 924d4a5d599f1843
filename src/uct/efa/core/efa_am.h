/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_AM_H_
#define UCT_EFA_AM_H_

/* Active messages at the receiver: reassembly, and delivery now or later. The
 * owner is called only between two packets, so that uct_efa_proto_serve() finds
 * the core in order for as long as a handler takes. */

#include "efa_buf.h"
#include "efa_credit.h"

BEGIN_C_DECLS

/**
 * Take the body of a message packet whose turn has come. Its messages are then
 * parked, or are the core's 'fresh' ones.
 *
 * @return 0 if it was dropped, and counted, so that it must come again.
 */
int uct_efa_am_receive(uct_efa_flow_t *flow, uct_efa_pkt_type_t type,
                       uint8_t id, uint8_t *body, size_t length);


/** The same for a whole message or pack that was held, which stays in @a buf. */
int uct_efa_am_adopt(uct_efa_buf_t *buf);


/** Deliver the 'fresh' messages, and copy those that exceed the budget. */
void uct_efa_am_deliver_fresh(uct_efa_proto_t *proto);


/** Deliver messages that had to wait, within the core's budget. */
void uct_efa_am_deliver_parked(uct_efa_proto_t *proto);

static UCS_F_ALWAYS_INLINE void
uct_efa_am_invoke(uct_efa_proto_t *proto, uint8_t id, void *data, size_t length)
{
    --proto->message_budget;
    proto->params.ops->message(proto->params.arg, id, data, length);
}


/** How many messages may go straight to the owner, passing none that waits. */
static UCS_F_ALWAYS_INLINE unsigned uct_efa_am_budget(uct_efa_proto_t *proto)
{
    return ucs_list_is_empty(&proto->parked) ? proto->message_budget : 0;
}


/** A message that stays in its packet takes no memory, so its credit is free. */
static UCS_F_ALWAYS_INLINE void
uct_efa_am_pass_credit(uct_efa_flow_t *flow, size_t length)
{
    uint16_t cost = uct_efa_am_cost(length);

    flow->rx.credit_spent += cost;
    uct_efa_credit_free(flow, cost);
}


/** Give the owner a message that is still in its packet. */
static UCS_F_ALWAYS_INLINE void
uct_efa_am_lend(uct_efa_proto_t *proto, uint8_t id, void *data, size_t length)
{
    proto->lent = data;
    uct_efa_am_invoke(proto, id, data, length);
    proto->lent = NULL;
}

END_C_DECLS

#endif
