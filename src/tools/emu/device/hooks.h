/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/*
 * A doorbell is only memory, so we wrap the function pointers through which a
 * program posts, polls and arms. libefa's own functions still do that work.
 *
 * libefa fills an object's pointers in after the command that creates it, so
 * each object is hooked during a later command.
 */

#ifndef EMU_HOOKS_H_
#define EMU_HOOKS_H_

#include "objects.h"


/** Hook the context of a new CQ. */
void emu_hook_context(const emu_cq_t *cq);


void emu_hook_cq(emu_cq_t *cq);


void emu_hook_qp(emu_qp_t *qp);

#endif
