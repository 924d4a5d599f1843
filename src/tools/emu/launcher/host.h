/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Adding hosts to a fabric, and changing them */

#ifndef EMU_HOST_H_
#define EMU_HOST_H_

#include "options.h"


/**
 * Keep other launchers from changing the fabric, until the result is closed.
 *
 * @return -1 after an error, which is logged.
 */
int emu_hosts_lock(void);


/**
 * Find the host of this name, or add it as @a base changed by the flags.
 *
 * @return NULL after an error, which is logged.
 */
emu_host_t *emu_host_join(const char *name, const emu_config_t *base,
                          const emu_options_t *options);


void emu_host_set_faults(emu_host_t *host,
                         const int64_t faults[EMU_FAULT_LAST]);


void emu_host_set_command_fault(emu_host_t *host, emu_command_fault_t fault);

#endif
