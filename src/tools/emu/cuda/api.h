/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/*
 * The part of the CUDA driver's binary interface that the stand-in implements.
 * It takes the place of cuda.h, and so names each function as it is exported.
 */

#ifndef EMU_CUDA_API_H_
#define EMU_CUDA_API_H_

#include <stddef.h>

typedef enum {
    CUDA_SUCCESS                              = 0,
    CUDA_ERROR_INVALID_VALUE                  = 1,
    CUDA_ERROR_OUT_OF_MEMORY                  = 2,
    CUDA_ERROR_NOT_INITIALIZED                = 3,
    CUDA_ERROR_NO_DEVICE                      = 100,
    CUDA_ERROR_INVALID_DEVICE                 = 101,
    CUDA_ERROR_INVALID_CONTEXT                = 201,
    CUDA_ERROR_OPERATING_SYSTEM               = 304,
    CUDA_ERROR_INVALID_HANDLE                 = 400,
    CUDA_ERROR_NOT_FOUND                      = 500,
    CUDA_ERROR_CONTEXT_IS_DESTROYED           = 709,
    CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED = 712,
    CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED     = 713,
    CUDA_ERROR_NOT_SUPPORTED                  = 801
} CUresult;

typedef enum {
    CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY       = 19,
    CU_DEVICE_ATTRIBUTE_PCI_BUS_ID                = 33,
    CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING        = 41,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR  = 75,
    CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY            = 83,
    CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED = 116,
    CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED         = 124
} CUdevice_attribute;

typedef enum {
    CU_POINTER_ATTRIBUTE_CONTEXT                    = 1,
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE                = 2,
    CU_POINTER_ATTRIBUTE_DEVICE_POINTER             = 3,
    CU_POINTER_ATTRIBUTE_HOST_POINTER               = 4,
    CU_POINTER_ATTRIBUTE_SYNC_MEMOPS                = 6,
    CU_POINTER_ATTRIBUTE_BUFFER_ID                  = 7,
    CU_POINTER_ATTRIBUTE_IS_MANAGED                 = 8,
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL             = 9,
    CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE = 10,
    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR           = 11,
    CU_POINTER_ATTRIBUTE_RANGE_SIZE                 = 12,
    CU_POINTER_ATTRIBUTE_MAPPED                     = 13,
    CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES       = 14,
    CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE = 15,
    CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE             = 17
} CUpointer_attribute;

enum {
    CU_MEMORYTYPE_HOST                  = 1,
    CU_MEMORYTYPE_DEVICE                = 2,
    CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD = 1,
    CU_DEVICE_INVALID                   = -2
};

typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct emu_cuda_context *CUcontext;
typedef struct emu_cuda_handle *CUstream;
typedef struct emu_cuda_handle *CUevent;
typedef void (*CUstreamCallback)(CUstream stream, CUresult result, void *arg);

#pragma GCC visibility push(default)

CUresult cuInit(unsigned flags);
CUresult cuDriverGetVersion(int *version_p);
CUresult cuGetErrorName(CUresult result, const char **text_p);
CUresult cuGetErrorString(CUresult result, const char **text_p);
CUresult cuGetProcAddress(const char *name, void **func_p, int version,
                          unsigned long flags);
CUresult cuGetProcAddress_v2(const char *name, void **func_p, int version,
                             unsigned long flags, int *status_p);

CUresult cuDeviceGetCount(int *count_p);
CUresult cuDeviceGet(CUdevice *device_p, int ordinal);
CUresult cuDeviceGetAttribute(int *value_p, CUdevice_attribute attribute,
                              CUdevice device);
CUresult cuDeviceGetName(char *name, int size, CUdevice device);
CUresult cuDeviceGetPCIBusId(char *text, int size, CUdevice device);
CUresult cuDeviceGetUuid_v2(void *uuid, CUdevice device);
CUresult cuDeviceTotalMem_v2(size_t *size_p, CUdevice device);
CUresult cuDeviceCanAccessPeer(int *can_p, CUdevice device, CUdevice peer);

CUresult cuDevicePrimaryCtxRetain(CUcontext *context_p, CUdevice device);
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device);
CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags_p,
                                    int *is_active_p);
CUresult cuCtxCreate_v2(CUcontext *context_p, unsigned flags, CUdevice device);
CUresult cuCtxCreate_v4(CUcontext *context_p, void *params, unsigned flags,
                        CUdevice device);
CUresult cuCtxDestroy_v2(CUcontext context);
CUresult cuCtxPushCurrent_v2(CUcontext context);
CUresult cuCtxPopCurrent_v2(CUcontext *context_p);
CUresult cuCtxSetCurrent(CUcontext context);
CUresult cuCtxGetCurrent(CUcontext *context_p);
CUresult cuCtxGetDevice(CUdevice *device_p);
CUresult cuCtxGetId(CUcontext context, unsigned long long *id_p);
CUresult cuCtxSetFlags(unsigned flags);
CUresult cuCtxSynchronize(void);

CUresult cuMemAlloc_v2(CUdeviceptr *address_p, size_t size);
CUresult cuMemAllocManaged(CUdeviceptr *address_p, size_t size, unsigned flags);
CUresult cuMemFree_v2(CUdeviceptr address);
CUresult cuMemAllocHost_v2(void **pointer_p, size_t size);
CUresult cuMemHostAlloc(void **pointer_p, size_t size, unsigned flags);
CUresult cuMemFreeHost(void *pointer);
CUresult cuMemHostRegister_v2(void *pointer, size_t size, unsigned flags);
CUresult cuMemHostUnregister(void *pointer);
CUresult cuMemGetInfo_v2(size_t *free_p, size_t *total_p);

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address_p, void *pointer,
                                      unsigned flags);
CUresult cuMemGetAddressRange_v2(CUdeviceptr *start_p, size_t *size_p,
                                 CUdeviceptr address);
CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr address,
                                       size_t size, int type,
                                       unsigned long long flags);
CUresult
cuMemRetainAllocationHandle(unsigned long long *handle_p, void *pointer);
CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute,
                               CUdeviceptr address);
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes,
                                void **values, CUdeviceptr address);
CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute,
                               CUdeviceptr address);

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size);
CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size);
CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size);
CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size);
CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t count);
CUresult cuMemsetD16_v2(CUdeviceptr to, unsigned short value, size_t count);
CUresult cuMemsetD32_v2(CUdeviceptr to, unsigned value, size_t count);

CUresult
cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream);
CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size,
                              CUstream stream);
CUresult
cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream);
CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size,
                              CUstream stream);
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count,
                         CUstream stream);
CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count,
                          CUstream stream);
CUresult
cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream);

CUresult cuStreamCreate(CUstream *stream_p, unsigned flags);
CUresult cuStreamDestroy_v2(CUstream stream);
CUresult cuStreamQuery(CUstream stream);
CUresult cuStreamSynchronize(CUstream stream);
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags);
CUresult cuStreamAddCallback(CUstream stream, CUstreamCallback func, void *arg,
                             unsigned flags);
CUresult cuLaunchHostFunc(CUstream stream, void (*func)(void *arg), void *arg);
CUresult cuEventCreate(CUevent *event_p, unsigned flags);
CUresult cuEventDestroy_v2(CUevent event);
CUresult cuEventRecord(CUevent event, CUstream stream);
CUresult cuEventQuery(CUevent event);
CUresult cuEventSynchronize(CUevent event);

#pragma GCC visibility pop

#endif
