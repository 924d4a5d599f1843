/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Registering a dma-buf, the one command that exists only as an ioctl */

#ifndef EMU_DMABUF_H_
#define EMU_DMABUF_H_

#include "objects.h"


/**
 * @return 0 or an errno value. Every other ioctl gets ENOTTY, which makes
 *         libibverbs write its commands.
 */
int emu_dmabuf_ioctl(emu_context_t *context, unsigned long request, void *arg);

#endif
