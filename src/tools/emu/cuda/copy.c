/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Copying and filling. Work for a stream is done before the call returns. */

#include "context.h"
#include "device.h"
#include "ranges.h"

#include <string.h>
#include <sys/param.h>

/* One side of a copy */
typedef struct {
    char *bytes; /* NULL if the copy would pass the end of an allocation */
    bool is_device;
} emu_copy_end_t;

static emu_copy_end_t emu_copy_resolve(CUdeviceptr address, size_t size)
{
    emu_range_t range = emu_ranges_find(address);
    uint64_t offset   = address - range.start;

    if ((range.kind == EMU_RANGE_NONE) ||
        (range.kind == EMU_RANGE_REGISTERED)) {
        return (emu_copy_end_t){emu_cuda_pointer(address), false};
    }

    return (emu_copy_end_t){(size <= range.size - offset) ?
                                    (range.bytes + offset) :
                                    NULL,
                            range.kind == EMU_RANGE_DEVICE};
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size)
{
    emu_copy_end_t target = emu_copy_resolve(to, size);
    emu_copy_end_t source = emu_copy_resolve(from, size);
    CUresult result       = emu_cuda_check_context();

    if ((result != CUDA_SUCCESS) || (size == 0)) {
        return result;
    }

    if ((target.bytes == NULL) || (source.bytes == NULL)) {
        return CUDA_ERROR_INVALID_VALUE;
    }

    memmove(target.bytes, source.bytes, size);
    if (target.is_device || source.is_device) {
        *emu_cuda_host.copy_bytes += size;
    }

    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size)
{
    return cuMemcpy(to, (uintptr_t)from, size);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size)
{
    return cuMemcpy((uintptr_t)to, from, size);
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size)
{
    return cuMemcpy(to, from, size);
}

static CUresult
emu_copy_fill(CUdeviceptr to, const void *value, size_t width, size_t count)
{
    char *bytes     = emu_copy_resolve(to, width * count).bytes;
    CUresult result = emu_cuda_check_context();

    if ((result != CUDA_SUCCESS) || (count == 0)) {
        return result;
    }

    if ((bytes == NULL) || (count > SIZE_MAX / width) || (to % width != 0) ||
        (emu_ranges_find(to).kind == EMU_RANGE_NONE)) {
        return CUDA_ERROR_INVALID_VALUE;
    }

    /* Each copy doubles the part that is filled */
    memcpy(bytes, value, width);
    for (size_t done = 1; done < count; done *= 2) {
        memcpy(bytes + (done * width), bytes, MIN(done, count - done) * width);
    }

    return CUDA_SUCCESS;
}

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t count)
{
    return emu_copy_fill(to, &value, sizeof(value), count);
}

CUresult cuMemsetD16_v2(CUdeviceptr to, unsigned short value, size_t count)
{
    return emu_copy_fill(to, &value, sizeof(value), count);
}

CUresult cuMemsetD32_v2(CUdeviceptr to, unsigned value, size_t count)
{
    return emu_copy_fill(to, &value, sizeof(value), count);
}

#define EMU_COPY_ASYNC(_name, _target, _to_type, _from_type, _source, _size) \
    CUresult _name(_to_type to, _from_type _source, size_t _size, \
                   CUstream stream) \
    { \
        return _target(to, _source, _size); \
    }

EMU_COPY_ASYNC(cuMemcpyAsync, cuMemcpy, CUdeviceptr, CUdeviceptr, from, size)
EMU_COPY_ASYNC(cuMemcpyHtoDAsync_v2, cuMemcpyHtoD_v2, CUdeviceptr, const void *,
               from, size)
EMU_COPY_ASYNC(cuMemcpyDtoHAsync_v2, cuMemcpyDtoH_v2, void *, CUdeviceptr, from,
               size)
EMU_COPY_ASYNC(cuMemcpyDtoDAsync_v2, cuMemcpy, CUdeviceptr, CUdeviceptr, from,
               size)
EMU_COPY_ASYNC(cuMemsetD8Async, cuMemsetD8_v2, CUdeviceptr, unsigned char,
               value, count)
EMU_COPY_ASYNC(cuMemsetD16Async, cuMemsetD16_v2, CUdeviceptr, unsigned short,
               value, count)
EMU_COPY_ASYNC(cuMemsetD32Async, cuMemsetD32_v2, CUdeviceptr, unsigned, value,
               count)
