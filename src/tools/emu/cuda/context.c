/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "context.h"
#include "device.h"
#include "ranges.h"

#include "fabric/shape.h"

#include <pthread.h>
#include <stdlib.h>

#define EMU_CUDA_MAX_STACK 64

/* Never freed, because a thread may still have a destroyed one on its stack */
struct emu_cuda_context {
    CUdevice device;
    atomic_int num_users; /* 0 once destroyed */
    _Atomic uint64_t id;  /* New each time that it comes alive */
    CUcontext next;       /* Among those that are not primary */
};

static pthread_mutex_t emu_contexts_lock = PTHREAD_MUTEX_INITIALIZER;
static struct emu_cuda_context emu_primaries[EMU_MAX_GPUS];
static CUcontext emu_created;
static uint64_t emu_last_id;

static _Thread_local CUcontext emu_stack[EMU_CUDA_MAX_STACK];
static _Thread_local int emu_stack_depth;

static CUcontext emu_context_current(void)
{
    return (emu_stack_depth == 0) ? NULL : emu_stack[emu_stack_depth - 1];
}

static CUresult emu_context_check(CUcontext context)
{
    if (emu_cuda_check_init() != CUDA_SUCCESS) {
        return CUDA_ERROR_NOT_INITIALIZED;
    }

    if (context == NULL) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }

    return (context->num_users > 0) ? CUDA_SUCCESS :
                                      CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult emu_cuda_check_context(void)
{
    return emu_context_check(emu_context_current());
}

static void emu_context_get(CUcontext context, CUdevice device)
{
    pthread_mutex_lock(&emu_contexts_lock);
    if (context->num_users == 0) {
        context->device = device;
        context->id     = ++emu_last_id;
    }

    ++context->num_users;
    pthread_mutex_unlock(&emu_contexts_lock);
}

/* A context's memory goes with its last user */
static CUresult emu_context_put(CUcontext context)
{
    CUresult result = CUDA_SUCCESS;

    pthread_mutex_lock(&emu_contexts_lock);
    if (context->num_users == 0) {
        result = CUDA_ERROR_INVALID_CONTEXT;
    } else if (--context->num_users == 0) {
        emu_ranges_remove_all(context);
    }

    pthread_mutex_unlock(&emu_contexts_lock);
    return result;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context_p, CUdevice device)
{
    CUresult result = emu_cuda_check_device(device);

    if (result == CUDA_SUCCESS) {
        *context_p = &emu_primaries[device];
        emu_context_get(*context_p, device);
    }

    return result;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    CUresult result = emu_cuda_check_device(device);

    return (result == CUDA_SUCCESS) ? emu_context_put(&emu_primaries[device]) :
                                      result;
}

CUresult
cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags_p, int *is_active_p)
{
    CUresult result = emu_cuda_check_device(device);

    if (result == CUDA_SUCCESS) {
        *flags_p     = 0;
        *is_active_p = emu_primaries[device].num_users > 0;
    }

    return result;
}

CUresult cuCtxCreate_v2(CUcontext *context_p, unsigned flags, CUdevice device)
{
    CUresult result = emu_cuda_check_device(device);
    CUcontext context;

    if (result != CUDA_SUCCESS) {
        return result;
    }

    context = calloc(1, sizeof(*context));
    if (context == NULL) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }

    pthread_mutex_lock(&emu_contexts_lock);
    context->next = emu_created;
    emu_created   = context;
    pthread_mutex_unlock(&emu_contexts_lock);

    emu_context_get(context, device);
    *context_p = context;
    return cuCtxPushCurrent_v2(context);
}

CUresult cuCtxCreate_v4(CUcontext *context_p, void *params, unsigned flags,
                        CUdevice device)
{
    return cuCtxCreate_v2(context_p, flags, device);
}

CUresult cuCtxDestroy_v2(CUcontext context)
{
    if ((context == NULL) || (context == &emu_primaries[context->device])) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }

    emu_stack_depth -= context == emu_context_current();
    return emu_context_put(context);
}

CUresult cuCtxPushCurrent_v2(CUcontext context)
{
    if (context == NULL) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }

    if (emu_stack_depth == EMU_CUDA_MAX_STACK) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }

    emu_stack[emu_stack_depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context_p)
{
    if (emu_stack_depth == 0) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }

    if (context_p != NULL) {
        *context_p = emu_context_current();
    }

    --emu_stack_depth;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    emu_stack_depth -= emu_stack_depth > 0;
    return (context == NULL) ? emu_cuda_check_init() :
                               cuCtxPushCurrent_v2(context);
}

CUresult cuCtxGetCurrent(CUcontext *context_p)
{
    *context_p = emu_context_current();
    return emu_cuda_check_init();
}

CUresult cuCtxGetDevice(CUdevice *device_p)
{
    CUcontext context = emu_context_current();
    CUresult result   = emu_context_check(context);

    if (result == CUDA_SUCCESS) {
        *device_p = context->device;
    }

    return result;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id_p)
{
    CUcontext chosen = (context == NULL) ? emu_context_current() : context;
    CUresult result  = emu_context_check(chosen);

    if (result == CUDA_SUCCESS) {
        *id_p = chosen->id;
    }

    return result;
}

/* The flags tune waiting and ordering, and here all work is done at once */
CUresult cuCtxSetFlags(unsigned flags)
{
    return emu_cuda_check_context();
}

CUresult cuCtxSynchronize(void)
{
    return emu_cuda_check_context();
}
