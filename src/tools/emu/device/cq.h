/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Completion queues. Only their own process writes to them. */

#ifndef EMU_CQ_H_
#define EMU_CQ_H_

#include "objects.h"


void emu_cq_destroy(emu_object_t *object);


/** @return Which of the CQ's rings takes send, or receive, completions. */
unsigned emu_cq_ring_index(const emu_cq_t *cq, bool is_receive);


/** Add a completion, or drop it and fail the run if the queue is full. */
void emu_cq_push(emu_cq_t *cq, const emu_cqe_t *cqe);


/** Act on the doorbell that the program has just rung to ask for an event. */
void emu_cq_arm(emu_cq_t *cq);

#endif
