/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_FUZZ_PEER_H_
#define EFA_FUZZ_PEER_H_

/* The far end. It learns ids and sequence numbers from what the core sends, so
 * that an input of zeros is a packet that fits, and the fuzzer's bytes say how
 * to depart from that. */

#include "mock_link.h"


void peers_reset(fuzz_input_t *input);


/** Note a packet of the core's. */
void peer_observe(unsigned port, const uct_efa_view_t *view);


/**
 * Queue a packet on the link, whole or in parts.
 *
 * @return The name of the type that it has, or of the damage done to it.
 */
const char *peer_send(mock_link_t *link, fuzz_input_t *input);


/** Have a peer start a new epoch, perhaps having forgotten the flow. */
void peer_restart(fuzz_input_t *input);

#endif
