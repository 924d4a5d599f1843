/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* What a program can learn about an address, and its export as a dma-buf */

#include "context.h"
#include "device.h"
#include "ranges.h"

#include <sys/mman.h>
#include <unistd.h>

static bool emu_pointer_get_int(const emu_range_t *range,
                                CUpointer_attribute attribute, int *value_p)
{
    bool is_known = range->kind != EMU_RANGE_NONE;

    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        if ((range->kind == EMU_RANGE_DEVICE) ||
            (range->kind == EMU_RANGE_MANAGED)) {
            *value_p = CU_MEMORYTYPE_DEVICE;
        } else {
            *value_p = is_known ? CU_MEMORYTYPE_HOST : 0;
        }
        return true;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
    case CU_POINTER_ATTRIBUTE_MAPPED:
        *value_p = is_known;
        return true;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *value_p = range->kind == EMU_RANGE_MANAGED;
        return true;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *value_p = is_known ? range->device : CU_DEVICE_INVALID;
        return true;
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
        *value_p = range->kind == EMU_RANGE_DEVICE;
        return true;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        /* This keeps UCX's cuda_ipc from trying */
        *value_p = 0;
        return true;
    default:
        return false;
    }
}

static bool emu_pointer_get_word(const emu_range_t *range, CUdeviceptr address,
                                 CUpointer_attribute attribute,
                                 uint64_t *value_p)
{
    CUdeviceptr known = (range->kind == EMU_RANGE_NONE) ? 0 : address;

    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *value_p = (uintptr_t)range->context;
        return true;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *value_p = known;
        return true;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        *value_p = (range->kind == EMU_RANGE_DEVICE) ? 0 : known;
        return true;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        *value_p = range->id;
        return true;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *value_p = range->start;
        return true;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *value_p = range->size;
        return true;
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        *value_p = 0;
        return true;
    default:
        return false;
    }
}

/* Unlike the call for one attribute, this one accepts any address */
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes,
                                void **values, CUdeviceptr address)
{
    emu_range_t range = emu_ranges_find(address);

    for (unsigned i = 0; i < count; ++i) {
        if (!emu_pointer_get_int(&range, attributes[i], values[i]) &&
            !emu_pointer_get_word(&range, address, attributes[i], values[i])) {
            return CUDA_ERROR_INVALID_VALUE;
        }
    }

    return emu_cuda_check_init();
}

static CUresult emu_pointer_check(CUdeviceptr address)
{
    CUresult result = emu_cuda_check_init();

    return ((result == CUDA_SUCCESS) &&
            (emu_ranges_find(address).kind == EMU_RANGE_NONE)) ?
                   CUDA_ERROR_INVALID_VALUE :
                   result;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute,
                               CUdeviceptr address)
{
    CUresult result = emu_pointer_check(address);

    return (result == CUDA_SUCCESS) ?
                   cuPointerGetAttributes(1, &attribute, &value, address) :
                   result;
}

/* Copies are always synchronous here, which is all that can be asked for */
CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute,
                               CUdeviceptr address)
{
    return (attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS) ?
                   emu_pointer_check(address) :
                   CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address_p, void *pointer,
                                      unsigned flags)
{
    return cuPointerGetAttribute(address_p, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                 (uintptr_t)pointer);
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *start_p, size_t *size_p,
                                 CUdeviceptr address)
{
    emu_range_t range = emu_ranges_find(address);
    CUresult result   = emu_cuda_check_context();

    if (result != CUDA_SUCCESS) {
        return result;
    }

    if (range.kind == EMU_RANGE_NONE) {
        return CUDA_ERROR_NOT_FOUND;
    }

    if (start_p != NULL) {
        *start_p = range.start;
    }

    if (size_p != NULL) {
        *size_p = range.size;
    }

    return CUDA_SUCCESS;
}

/* Only cuMemCreate makes memory that has such a handle */
CUresult
cuMemRetainAllocationHandle(unsigned long long *handle_p, void *pointer)
{
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr address,
                                       size_t size, int type,
                                       unsigned long long flags)
{
    emu_range_t range   = emu_ranges_find(address);
    emu_dmabuf_t dmabuf = {EMU_DMABUF_MAGIC, getpid(), range.id, address, size};
    int fd;

    if (!emu_cuda_host.has_dmabuf) {
        return CUDA_ERROR_NOT_SUPPORTED;
    }

    if ((type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD) ||
        !emu_range_has_pages(&range, address, size)) {
        return CUDA_ERROR_INVALID_VALUE;
    }

    fd = memfd_create("efa_emu_dmabuf", MFD_CLOEXEC);
    if (fd < 0) {
        return CUDA_ERROR_OPERATING_SYSTEM;
    }

    if (pwrite(fd, &dmabuf, sizeof(dmabuf), 0) != sizeof(dmabuf)) {
        close(fd);
        return CUDA_ERROR_OPERATING_SYSTEM;
    }

    *(int *)handle = fd;
    return CUDA_SUCCESS;
}
