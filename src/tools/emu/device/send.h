/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Send queues: takes requests from the ring and sees each to its completion */

#ifndef EMU_SEND_H_
#define EMU_SEND_H_

#include "objects.h"


void emu_send_step(emu_qp_t *qp);


/** Complete as flushed the requests that use AH number @a ah, or EMU_ANY. */
void emu_send_flush(emu_qp_t *qp, int ah);


/** Drop every request, without a completion. */
void emu_send_cancel(emu_qp_t *qp);

#endif
