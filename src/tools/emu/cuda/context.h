/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Contexts, and each thread's stack of them */

#ifndef EMU_CUDA_CONTEXT_H_
#define EMU_CUDA_CONTEXT_H_

#include "api.h"


/** @return An error unless the thread's current context is alive. */
CUresult emu_cuda_check_context(void);

#endif
