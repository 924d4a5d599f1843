/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Streams and events. Work is done as it is queued, so nothing ever waits. */

#include "context.h"

#include <stdint.h>
#include <stdlib.h>

/* Handles up to this one name the default streams of the current context */
#define EMU_LAST_DEFAULT_STREAM 2

struct emu_cuda_handle {
    CUcontext context;
};

static CUresult emu_handle_create(struct emu_cuda_handle **handle_p)
{
    CUresult result = emu_cuda_check_context();

    if (result != CUDA_SUCCESS) {
        return result;
    }

    *handle_p = malloc(sizeof(**handle_p));
    return (*handle_p == NULL) ? CUDA_ERROR_OUT_OF_MEMORY :
                                 cuCtxGetCurrent(&(*handle_p)->context);
}

static CUresult emu_handle_check(const struct emu_cuda_handle *handle)
{
    unsigned long long id;

    return ((uintptr_t)handle <= EMU_LAST_DEFAULT_STREAM) ?
                   CUDA_ERROR_INVALID_HANDLE :
                   cuCtxGetId(handle->context, &id);
}

static CUresult emu_handle_destroy(struct emu_cuda_handle *handle)
{
    CUresult result = emu_handle_check(handle);

    if (result == CUDA_SUCCESS) {
        free(handle);
    }

    return result;
}

CUresult cuStreamCreate(CUstream *stream_p, unsigned flags)
{
    return emu_handle_create(stream_p);
}

CUresult cuStreamDestroy_v2(CUstream stream)
{
    return emu_handle_destroy(stream);
}

CUresult cuStreamQuery(CUstream stream)
{
    return ((uintptr_t)stream <= EMU_LAST_DEFAULT_STREAM) ?
                   emu_cuda_check_context() :
                   emu_handle_check(stream);
}

CUresult cuStreamSynchronize(CUstream stream)
{
    return cuStreamQuery(stream);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    return cuEventRecord(event, stream);
}

CUresult cuStreamAddCallback(CUstream stream, CUstreamCallback func, void *arg,
                             unsigned flags)
{
    CUresult result = cuStreamQuery(stream);

    if (result == CUDA_SUCCESS) {
        func(stream, result, arg);
    }

    return result;
}

CUresult cuLaunchHostFunc(CUstream stream, void (*func)(void *arg), void *arg)
{
    CUresult result = cuStreamQuery(stream);

    if (result == CUDA_SUCCESS) {
        func(arg);
    }

    return result;
}

CUresult cuEventCreate(CUevent *event_p, unsigned flags)
{
    return emu_handle_create(event_p);
}

CUresult cuEventDestroy_v2(CUevent event)
{
    return emu_handle_destroy(event);
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    CUresult result = cuStreamQuery(stream);

    return (result == CUDA_SUCCESS) ? emu_handle_check(event) : result;
}

CUresult cuEventQuery(CUevent event)
{
    return emu_handle_check(event);
}

CUresult cuEventSynchronize(CUevent event)
{
    return emu_handle_check(event);
}
