/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/*
 * libcudart.so.13, as far as UCX uses it. Without it UCX cannot load its hooks,
 * and then takes device memory for the host's. ucx_perftest allocates with it.
 * The runtime gives its errors the driver's numbers.
 */

#include "api.h"

#include <stdatomic.h>

#pragma GCC visibility push(default)

CUresult cudaGetDeviceCount(int *count_p)
{
    CUresult result = cuInit(0);

    cuDeviceGetCount(count_p);
    return result;
}

/* The runtime holds each primary context that it has used, once */
CUresult cudaSetDevice(int device)
{
    static atomic_uint held;
    CUresult result = cuInit(0);
    CUcontext context;

    if (result == CUDA_SUCCESS) {
        result = cuDevicePrimaryCtxRetain(&context, device);
    }

    if (result != CUDA_SUCCESS) {
        return result;
    }

    if (atomic_fetch_or(&held, 1U << device) & (1U << device)) {
        cuDevicePrimaryCtxRelease_v2(device);
    }

    return cuCtxSetCurrent(context);
}

/* A thread without a context gets that of the first GPU */
static CUresult emu_runtime_enter(void)
{
    return (cuCtxSynchronize() == CUDA_SUCCESS) ? CUDA_SUCCESS :
                                                  cudaSetDevice(0);
}

#define EMU_RUNTIME(_name, _call, ...) \
    CUresult _name(__VA_ARGS__) \
    { \
        CUresult result = emu_runtime_enter(); \
        return (result == CUDA_SUCCESS) ? (_call) : result; \
    }

EMU_RUNTIME(cudaGetDevice, cuCtxGetDevice(device_p), int *device_p)
EMU_RUNTIME(cudaDeviceSynchronize, cuCtxSynchronize(), void)
EMU_RUNTIME(cudaMalloc, cuMemAlloc_v2(address_p, size), CUdeviceptr *address_p,
            size_t size)
EMU_RUNTIME(cudaMallocManaged, cuMemAllocManaged(address_p, size, flags),
            CUdeviceptr *address_p, size_t size, unsigned flags)
EMU_RUNTIME(cudaFree, cuMemFree_v2(address), CUdeviceptr address)
EMU_RUNTIME(cudaHostAlloc, cuMemHostAlloc(pointer_p, size, flags),
            void **pointer_p, size_t size, unsigned flags)
EMU_RUNTIME(cudaFreeHost, cuMemFreeHost(pointer), void *pointer)
EMU_RUNTIME(cudaHostGetDevicePointer,
            cuMemHostGetDevicePointer_v2(address_p, pointer, flags),
            CUdeviceptr *address_p, void *pointer, unsigned flags)
EMU_RUNTIME(cudaMemcpy, cuMemcpy(to, from, size), CUdeviceptr to,
            CUdeviceptr from, size_t size, int kind)
EMU_RUNTIME(cudaMemset, cuMemsetD8_v2(to, value, size), CUdeviceptr to,
            int value, size_t size)

const char *cudaGetErrorString(CUresult result)
{
    const char *text;

    return (cuGetErrorString(result, &text) == CUDA_SUCCESS) ? text :
                                                               "unknown error";
}

/* A program may carry kernels, which it registers as it starts; none can run */
static _Thread_local CUresult emu_launch_error;

CUresult cudaGetLastError(void)
{
    CUresult result = emu_launch_error;

    emu_launch_error = CUDA_SUCCESS;
    return result;
}

void *__cudaRegisterFatBinary(void *binary)
{
    return binary;
}

#define EMU_RUNTIME_IGNORE(_name) \
    void _name(void) \
    { \
    }

#define EMU_RUNTIME_REFUSE(_name) \
    CUresult _name(void) \
    { \
        emu_launch_error = CUDA_ERROR_NOT_SUPPORTED; \
        return emu_launch_error; \
    }

EMU_RUNTIME_IGNORE(__cudaRegisterFatBinaryEnd)
EMU_RUNTIME_IGNORE(__cudaRegisterFunction)
EMU_RUNTIME_IGNORE(__cudaUnregisterFatBinary)
EMU_RUNTIME_REFUSE(__cudaGetKernel)
EMU_RUNTIME_REFUSE(__cudaLaunchKernel)
EMU_RUNTIME_REFUSE(__cudaPopCallConfiguration)
EMU_RUNTIME_REFUSE(__cudaPushCallConfiguration)
EMU_RUNTIME_REFUSE(cudaGetSymbolSize)

#pragma GCC visibility pop
