/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* What happens when a request reaches its peer: the checks, and the copy */

#ifndef EMU_TRANSFER_H_
#define EMU_TRANSFER_H_

#include "request.h"

/* Not a completion code: call again to go on */
#define EMU_TRANSFER_UNFINISHED (-1)


/**
 * Deliver a send, or move one piece of an RDMA.
 *
 * @return A completion code, or EMU_TRANSFER_UNFINISHED.
 */
int emu_transfer(emu_request_t *request);


/** Copy the payload, to deliver it after its buffer has been given back. */
bool emu_transfer_snapshot(emu_request_t *request);

#endif
