/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_TURN_H_
#define UCT_EFA_TURN_H_

/* What a connection and its sending side tell each other in one turn on the link */

#include "efa_send_state.h"

BEGIN_C_DECLS

typedef enum {
    UCT_EFA_TURN_IDLE, /* Nothing can go until the connection is woken again */
    UCT_EFA_TURN_MORE, /* Call again */
    UCT_EFA_TURN_RETRY /* The link or the memory is short; try again soon */
} uct_efa_turn_result_t;


typedef struct uct_efa_turn {
    /* From the connection */
    uct_efa_hdr_t hdr; /* Its 'credit', 'flow' and 'ack' are for every packet */
    const uct_efa_hello_t
            *hello; /* Valid if the epoch needs one, or a close is wanted */
    const uct_efa_sack_t *sack; /* NULL unless one is due */
    uint16_t sack_size;
    uint8_t is_ack_due;    /* Worth a packet of its own */
    uint8_t is_peer_known; /* Its hello has come */
    uint8_t keeps_bundle; /* The bundle that is being filled is not to go yet */
    uint8_t nop_arg;

    /* To the connection: what the link has accepted */
    uint8_t has_sent_hdr;
    uint8_t has_sent_sack;
} uct_efa_turn_t;

END_C_DECLS

#endif
