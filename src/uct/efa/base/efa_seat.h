/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_SEAT_H_
#define UCT_EFA_SEAT_H_

/* Counts the workers of a host on each device, with no launcher and no daemon.
 * A seat is a numbered name in the abstract namespace of Unix sockets. Only one
 * socket can have a name, and the kernel frees it however the process ends.
 * Nothing listens on these sockets. */

#include "efa_devices.h"

BEGIN_C_DECLS

typedef enum {
    UCT_EFA_SEAT_HOME, /* The worker prefers this device */
    UCT_EFA_SEAT_GUEST /* The worker has it open beside its home */
} uct_efa_seat_kind_t;


/**
 * Take the lowest seat that is free on any of the devices.
 *
 * @param limit    The seats of this kind that each device has.
 * @param index_p  Gets the index of the device.
 * @param seat_p   Gets a descriptor, which the caller closes to leave the seat.
 *
 * @return UCS_ERR_NO_RESOURCE if all are taken, and UCS_ERR_UNSUPPORTED if the
 *         system refuses such a socket. Nothing is logged.
 */
ucs_status_t uct_efa_seat_take(uct_efa_seat_kind_t kind,
                               const uct_efa_device_t *const *devices,
                               unsigned count, unsigned limit,
                               unsigned *index_p, int *seat_p);

END_C_DECLS

#endif
