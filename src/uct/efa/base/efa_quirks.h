/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_QUIRKS_H_
#define UCT_EFA_QUIRKS_H_

/* What one MPI library needs beyond UCT's contract, where that would cost other
 * programs speed or protection. */

#include <uct/efa/efa_def.h>

BEGIN_C_DECLS

/**
 * When a put completes at once, MPICH forgets that an earlier one has not, and
 * MPI_Win_flush_local() lets the program reuse that one's buffer.
 */
int uct_efa_quirk_puts_end_in_order(void);


/**
 * MPICH's MPI_Win_start() waits until a count of messages is exactly right, and looks
 * only between progress calls. Async progress lets a peer run ahead and send one more,
 * so messages that have waited must not all be delivered by one call.
 */
int uct_efa_quirk_one_peer_per_poll(void);


/**
 * An access to a dynamic window may span regions that were attached side by side.
 * Open MPI uses the first region's key for all of it.
 */
int uct_efa_quirk_keys_reach_neighbours(void);


/**
 * Open MPI 4 can miss a region of a dynamic window in its table, and then unpacks
 * whatever lies before the table. That is harmless on tcp, which has no keys.
 */
int uct_efa_quirk_unpacks_stray_bytes(void);

END_C_DECLS

#endif
