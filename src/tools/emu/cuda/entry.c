/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* The names of functions and of errors, and the functions that only refuse */

#include "entry.h"

#include <dlfcn.h>
#include <stdio.h>

/* cuCtxCreate has its fourth form from this release of CUDA on */
#define EMU_CUDA_V4_RELEASE 13000

#define EMU_CUDA_ERROR(_name) \
    case _name: \
        *text_p = #_name; \
        return CUDA_SUCCESS

CUresult cuGetErrorName(CUresult result, const char **text_p)
{
    switch (result) {
        EMU_CUDA_ERROR(CUDA_SUCCESS);
        EMU_CUDA_ERROR(CUDA_ERROR_INVALID_VALUE);
        EMU_CUDA_ERROR(CUDA_ERROR_OUT_OF_MEMORY);
        EMU_CUDA_ERROR(CUDA_ERROR_NOT_INITIALIZED);
        EMU_CUDA_ERROR(CUDA_ERROR_NO_DEVICE);
        EMU_CUDA_ERROR(CUDA_ERROR_INVALID_DEVICE);
        EMU_CUDA_ERROR(CUDA_ERROR_INVALID_CONTEXT);
        EMU_CUDA_ERROR(CUDA_ERROR_OPERATING_SYSTEM);
        EMU_CUDA_ERROR(CUDA_ERROR_INVALID_HANDLE);
        EMU_CUDA_ERROR(CUDA_ERROR_NOT_FOUND);
        EMU_CUDA_ERROR(CUDA_ERROR_CONTEXT_IS_DESTROYED);
        EMU_CUDA_ERROR(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
        EMU_CUDA_ERROR(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
        EMU_CUDA_ERROR(CUDA_ERROR_NOT_SUPPORTED);
    }

    *text_p = NULL;
    return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult result, const char **text_p)
{
    return cuGetErrorName(result, text_p);
}

CUresult cuGetProcAddress(const char *name, void **func_p, int version,
                          unsigned long flags)
{
    static const char *const suffixes[] = {"_v4", "_v2", "", NULL};
    void *self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    char symbol[128];

    *func_p = NULL;
    if (self == NULL) {
        return CUDA_ERROR_NOT_FOUND;
    }

    for (int i = version < EMU_CUDA_V4_RELEASE;
         (*func_p == NULL) && (suffixes[i] != NULL); ++i) {
        snprintf(symbol, sizeof(symbol), "%s%s", name, suffixes[i]);
        *func_p = dlsym(self, symbol);
    }

    dlclose(self);
    return (*func_p == NULL) ? CUDA_ERROR_NOT_FOUND : CUDA_SUCCESS;
}

/* This form tells of a missing function through its status */
CUresult cuGetProcAddress_v2(const char *name, void **func_p, int version,
                             unsigned long flags, int *status_p)
{
    CUresult result = cuGetProcAddress(name, func_p, version, flags);

    if (status_p != NULL) {
        *status_p = result != CUDA_SUCCESS;
    }

    return CUDA_SUCCESS;
}

/* UCX and Open MPI cannot be loaded unless these exist */
#define EMU_CUDA_REFUSE(_name) \
    __attribute__((visibility("default"))) CUresult _name(void); \
    EMU_CUDA_HOOKABLE(_name, void) \
    { \
        return CUDA_ERROR_NOT_SUPPORTED; \
    }

EMU_CUDA_REFUSE(cuIpcCloseMemHandle)
EMU_CUDA_REFUSE(cuIpcGetMemHandle)
EMU_CUDA_REFUSE(cuIpcOpenMemHandle_v2)
EMU_CUDA_REFUSE(cuMemAddressFree)
EMU_CUDA_REFUSE(cuMemAddressReserve)
EMU_CUDA_REFUSE(cuMemCreate)
EMU_CUDA_REFUSE(cuMemExportToShareableHandle)
EMU_CUDA_REFUSE(cuMemGetAccess)
EMU_CUDA_REFUSE(cuMemGetAllocationGranularity)
EMU_CUDA_REFUSE(cuMemGetAllocationPropertiesFromHandle)
EMU_CUDA_REFUSE(cuMemImportFromShareableHandle)
EMU_CUDA_REFUSE(cuMemMap)
EMU_CUDA_REFUSE(cuMemPoolDestroy)
EMU_CUDA_REFUSE(cuMemPoolExportPointer)
EMU_CUDA_REFUSE(cuMemPoolExportToShareableHandle)
EMU_CUDA_REFUSE(cuMemPoolGetAccess)
EMU_CUDA_REFUSE(cuMemPoolImportFromShareableHandle)
EMU_CUDA_REFUSE(cuMemPoolImportPointer)
EMU_CUDA_REFUSE(cuMemPoolSetAccess)
EMU_CUDA_REFUSE(cuMemRangeGetAttribute)
EMU_CUDA_REFUSE(cuMemRelease)
EMU_CUDA_REFUSE(cuMemSetAccess)
EMU_CUDA_REFUSE(cuMemUnmap)
