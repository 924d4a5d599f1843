/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Queue pairs: their creation and their states */

#ifndef EMU_QP_H_
#define EMU_QP_H_

#include "objects.h"

#define EMU_RNR_RETRY_FOREVER 7


void emu_qp_destroy(emu_object_t *object);


/** Put it in the error state. The next step flushes what has been posted. */
void emu_qp_fail(emu_qp_t *qp);


void emu_qp_step(emu_qp_t *qp);

#endif
