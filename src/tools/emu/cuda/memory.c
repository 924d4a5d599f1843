/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Allocating and freeing */

#include "device.h"
#include "entry.h"
#include "ranges.h"

/* @param address_p Gives the address of REGISTERED memory, and takes others'. */
static CUresult
emu_memory_add(emu_range_kind_t kind, CUdeviceptr *address_p, size_t size)
{
    emu_range_t range = {.kind = kind, .size = size};
    CUresult result   = cuCtxGetDevice(&range.device);

    if (result != CUDA_SUCCESS) {
        return result;
    }

    if (size == 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }

    if (size > EMU_CUDA_MEMORY_SIZE - ((kind == EMU_RANGE_DEVICE) ?
                                               emu_ranges_used(range.device) :
                                               0)) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }

    cuCtxGetCurrent(&range.context);
    range.start = (kind == EMU_RANGE_REGISTERED) ? *address_p : 0;
    result      = emu_ranges_add(&range);
    if (result == CUDA_SUCCESS) {
        *address_p = range.start;
    }

    return result;
}

EMU_CUDA_HOOKABLE(cuMemAlloc_v2, CUdeviceptr *address_p, size_t size)
{
    return emu_memory_add(EMU_RANGE_DEVICE, address_p, size);
}

EMU_CUDA_HOOKABLE(cuMemAllocManaged, CUdeviceptr *address_p, size_t size,
                  unsigned flags)
{
    return emu_memory_add(EMU_RANGE_MANAGED, address_p, size);
}

EMU_CUDA_HOOKABLE(cuMemFree_v2, CUdeviceptr address)
{
    return ((address == 0) || emu_ranges_remove(address, EMU_RANGE_DEVICE) ||
            emu_ranges_remove(address, EMU_RANGE_MANAGED)) ?
                   CUDA_SUCCESS :
                   CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAllocHost_v2(void **pointer_p, size_t size)
{
    CUdeviceptr address = 0;
    CUresult result     = emu_memory_add(EMU_RANGE_HOST, &address, size);

    *pointer_p = emu_cuda_pointer(address);
    return result;
}

CUresult cuMemHostAlloc(void **pointer_p, size_t size, unsigned flags)
{
    return cuMemAllocHost_v2(pointer_p, size);
}

EMU_CUDA_HOOKABLE(cuMemFreeHost, void *pointer)
{
    return ((pointer == NULL) ||
            emu_ranges_remove((uintptr_t)pointer, EMU_RANGE_HOST)) ?
                   CUDA_SUCCESS :
                   CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostRegister_v2(void *pointer, size_t size, unsigned flags)
{
    CUdeviceptr address = (uintptr_t)pointer;

    return emu_memory_add(EMU_RANGE_REGISTERED, &address, size);
}

CUresult cuMemHostUnregister(void *pointer)
{
    return emu_ranges_remove((uintptr_t)pointer, EMU_RANGE_REGISTERED) ?
                   CUDA_SUCCESS :
                   CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
}

CUresult cuMemGetInfo_v2(size_t *free_p, size_t *total_p)
{
    CUdevice device;
    CUresult result = cuCtxGetDevice(&device);

    if (result == CUDA_SUCCESS) {
        *free_p  = EMU_CUDA_MEMORY_SIZE - emu_ranges_used(device);
        *total_p = EMU_CUDA_MEMORY_SIZE;
    }

    return result;
}
