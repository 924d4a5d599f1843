/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_CLOSE_H_
#define UCT_EFA_CLOSE_H_

/* Delivering what was accepted before an interface closes, or its process exits
 * with the interface still open */

#include "efa_iface.h"

BEGIN_C_DECLS

/** Have the interface looked after if the process exits. */
void uct_efa_close_watch(uct_efa_iface_t *iface);


void uct_efa_close_unwatch(uct_efa_iface_t *iface);


/**
 * Deliver what is owed, and say goodbye to the peers. Nothing else may drive the
 * interface any more. This may end the process; see efa_loss.h.
 */
void uct_efa_close_linger(uct_efa_iface_t *iface);

END_C_DECLS

#endif
