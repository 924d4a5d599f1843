/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Opening, querying, losing and closing a device */

#ifndef EMU_CONTEXT_H_
#define EMU_CONTEXT_H_

#include "objects.h"


/** @return The host that this process is on, or NULL. */
const emu_host_t *emu_context_host(void);


/** @return The emulated device whose node @a path is, or EMU_ANY. */
int emu_context_find_device(const char *path);


/** @return A new descriptor, or -1 with errno set. */
int emu_context_open(int device);


/** Destroy the context with all its objects. The caller closes the fd. */
void emu_context_close(emu_context_t *context);


/** @return Whether its device has been lost, which is reported once. */
bool emu_context_check_loss(emu_context_t *context);

#endif
