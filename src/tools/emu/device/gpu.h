/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* The way from the device into the memory of the stand-in CUDA driver */

#ifndef EMU_GPU_H_
#define EMU_GPU_H_

#include "objects.h"

#include <sys/uio.h>


/**
 * Pin whole pages of GPU memory.
 *
 * @param buffer_id That of a dma-buf, or 0 to ask for peer memory.
 * @return Where the device finds them, until munmap; NULL if it cannot.
 */
void *emu_gpu_pin(int device, struct iovec pages, uint64_t buffer_id);

#endif
