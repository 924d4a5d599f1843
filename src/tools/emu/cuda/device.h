/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* The GPUs that the process sees */

#ifndef EMU_CUDA_DEVICE_H_
#define EMU_CUDA_DEVICE_H_

#include "api.h"
#include "bridge.h"

#define EMU_CUDA_MEMORY_SIZE (80ULL << 30)


/* Valid once cuInit has succeeded */
extern emu_gpu_host_t emu_cuda_host;


CUresult emu_cuda_check_init(void);


CUresult emu_cuda_check_device(CUdevice device);

#endif
