/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_LOSS_H_
#define UCT_EFA_LOSS_H_

/* Whether lost data ends the process: UCX_EFA_EXIT_ON_LOSS. Callers hold the
 * worker's lock, or are closing the interface. */

#include <uct/efa/compat/efa_compat.h>

BEGIN_C_DECLS

typedef struct uct_efa_iface uct_efa_iface_t;


typedef struct uct_efa_loss {
    ucs_on_off_auto_value_t setting;
    ucs_ternary_auto_value_t expects_errors; /* UCS_AUTO until it is known */
    int has_reported; /* An endpoint has failed, and the error handler knows */
} uct_efa_loss_t;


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
