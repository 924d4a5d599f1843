/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_LOSS_H_
#define UCT_EFA_LOSS_H_

/* Whether lost data ends the process: UCX_EFA_EXIT_ON_LOSS. Callers hold the
 * worker's lock, or are closing the interface. */

#include "efa_iface.h"

BEGIN_C_DECLS

/** The new endpoint may be the program's first in an error handling mode. */
void uct_efa_loss_ep_created(uct_efa_iface_t *iface);


/** Find out whether the program expects errors, while UCP has its endpoints. */
void uct_efa_loss_prepare(uct_efa_iface_t *iface);


/**
 * Whether an endpoint that has lost data ends the process.
 *
 * @param is_handled  Whether the error handler takes the error.
 */
int uct_efa_loss_is_fatal(uct_efa_iface_t *iface, int is_handled);


/**
 * End the process, if data was lost and the program expects no errors.
 *
 * @param may_ask_ucp  0 if another thread holds the worker's lock, which UCP needs.
 */
void uct_efa_loss_check(uct_efa_iface_t *iface, int may_ask_ucp);


/** @a consequence says what would happen if the process went on. */
void uct_efa_loss_exit(uct_efa_iface_t *iface,
                       const char *consequence) UCS_F_NORETURN;

END_C_DECLS

#endif
