/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* The variables that put a command on a host of the fabric */

#ifndef EMU_ENVIRONMENT_H_
#define EMU_ENVIRONMENT_H_

#include "options.h"


/** @return false after an error, which is logged. */
bool emu_environment_set(const emu_host_t *host, const emu_options_t *options);

#endif
