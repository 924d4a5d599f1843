/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/*
 * Decides which faults to inject, and counts them. Each queue has a random
 * stream of its own, so a request's fate depends on the seed and on its place
 * in its queue, not on timing.
 */

#ifndef EMU_FAULT_H_
#define EMU_FAULT_H_

#include "request.h"


/** @return The start of an object's random stream. */
uint64_t emu_fault_seed(const emu_object_t *object, unsigned generation);


emu_fate_t emu_fault_draw_fate(const emu_request_t *request);


bool emu_fault_is_spurious(int device, uint64_t *random);


bool emu_fault_fails_command(int device, uint32_t command);

#endif
