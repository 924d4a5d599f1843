/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* GPU memory for test programs, which need no CUDA toolkit to be built. Each
 * function ends the program if the driver fails. */

#ifndef TEST_GPU_H_
#define TEST_GPU_H_

#include "../../../src/tools/emu/cuda/api.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define GPU_CHECK(_call) gpu_check(_call, #_call)

static inline void gpu_check(CUresult result, const char *call)
{
    if (result != CUDA_SUCCESS) {
        fprintf(stderr, "%s failed with %d\n", call, result);
        exit(EXIT_FAILURE);
    }
}

/* Make that GPU's primary context the calling thread's */
static inline void gpu_use(int ordinal)
{
    CUcontext context;
    CUdevice device;

    GPU_CHECK(cuInit(0));
    GPU_CHECK(cuDeviceGet(&device, ordinal));
    GPU_CHECK(cuDevicePrimaryCtxRetain(&context, device));
    GPU_CHECK(cuCtxSetCurrent(context));
}

static inline void *gpu_alloc(size_t size)
{
    CUdeviceptr address;

    GPU_CHECK(cuMemAlloc_v2(&address, size));
    return (void *)(uintptr_t)address;
}

static inline void gpu_free(void *memory)
{
    GPU_CHECK(cuMemFree_v2((uintptr_t)memory));
}

/* Either side may be the host's. The emulator counts it in gpu_copy_bytes. */
static inline void gpu_copy(void *to, const void *from, size_t size)
{
    GPU_CHECK(cuMemcpy((uintptr_t)to, (uintptr_t)from, size));
}

static inline void gpu_fill(void *to, unsigned char value, size_t size)
{
    GPU_CHECK(cuMemsetD8_v2((uintptr_t)to, value, size));
}

/* The caller closes the result. The range must be whole pages. */
static inline int gpu_export(void *memory, size_t size)
{
    int fd;

    GPU_CHECK(cuMemGetHandleForAddressRange(&fd, (uintptr_t)memory, size,
                                            CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD,
                                            0));
    return fd;
}

#endif
