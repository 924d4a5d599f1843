/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* The stand-in CUDA driver, and the devices' ways into its memory */

#include "harness.h"
#include "peer.h"

#include "../../src/tools/emu/cuda/api.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>

/* A function of the driver, which only the launcher's --gpus makes loadable */
#define CU(_name) reinterpret_cast<decltype(&_name)>(driver_symbol(#_name))

namespace {

constexpr size_t SIZE = 1 << 20;
constexpr int RIGHTS  = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ;

using bytes = std::vector<uint8_t>;

void *driver_symbol(const char *name)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    void *symbol = (driver == nullptr) ? nullptr : dlsym(driver, name);

    if (symbol == nullptr) {
        throw std::runtime_error(dlerror());
    }

    return symbol;
}

CUcontext use_gpu(CUdevice device)
{
    CUcontext context = nullptr;

    EXPECT_EQ(0, CU(cuInit)(0));
    EXPECT_EQ(0, CU(cuDevicePrimaryCtxRetain)(&context, device));
    EXPECT_EQ(0, CU(cuCtxSetCurrent)(context));
    return context;
}

CUdeviceptr allocate(uint8_t value)
{
    CUdeviceptr address = 0;

    EXPECT_EQ(0, CU(cuMemAlloc_v2)(&address, SIZE));
    EXPECT_EQ(0, CU(cuMemsetD8_v2)(address, value, SIZE));
    return address;
}

bytes contents(CUdeviceptr address, size_t size)
{
    bytes result(size);

    EXPECT_EQ(0, CU(cuMemcpyDtoH_v2)(result.data(), address, size));
    return result;
}

void *pointer(CUdeviceptr address)
{
    return reinterpret_cast<void *>(address);
}

CUresult export_range(int *fd_p, CUdeviceptr address, size_t size)
{
    return CU(cuMemGetHandleForAddressRange)(
            fd_p, address, size, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
}

ibv_mr *reg_dmabuf(const node &n, CUdeviceptr address)
{
    int fd = -1;

    EXPECT_EQ(0, export_range(&fd, address, SIZE));
    ibv_mr *mr = ibv_reg_dmabuf_mr(n.pd, 0, SIZE, address, fd, RIGHTS);
    close(fd);
    return mr;
}

/* Reads a byte of the region, as a peer would */
int read_byte(node &n, const ibv_mr *mr, CUdeviceptr address)
{
    struct address region = n.self();

    region.rkey   = mr->rkey;
    region.memory = address;
    n.connect(region);
    EXPECT_EQ(OK, n.run(IBV_WR_RDMA_READ, n.buffer(0, 1)));
    return n.memory[0];
}

bool faults(void (*touch)(volatile char *), CUdeviceptr address)
{
    pid_t child = fork();
    int status  = 0;

    if (child == 0) {
        signal(SIGSEGV, [](int) { _exit(SIGSEGV); });
        touch(static_cast<char *>(pointer(address)));
        _exit(0);
    }

    return (waitpid(child, &status, 0) == child) &&
           (WEXITSTATUS(status) == SIGSEGV);
}

std::string p2p_provider(const node &n)
{
    std::ifstream file(std::string(n.context->device->ibdev_path) +
                       "/device/p2p");
    std::string line = "no file";

    std::getline(file, line);
    return line;
}

} // namespace

EMU_TEST(gpu, is_absent_unless_asked_for, "--profile p5")
{
    node n;
    const char *path = getenv("LD_LIBRARY_PATH");

    EXPECT_TRUE((path == nullptr) || (strstr(path, "efa_emu/cuda") == nullptr));
    EXPECT_EQ("", p2p_provider(n));
    EXPECT_ERRNO(EBADF, ibv_reg_dmabuf_mr(n.pd, 0, 4096, 0, -1, 0));
}

EMU_TEST(gpu, visible_devices_are_renumbered, "--profile p5 --gpus 4")
{
    char text[16];
    int count, bus;

    setenv("CUDA_VISIBLE_DEVICES", "3,1,9,0", 1);
    EXPECT_EQ(CUDA_ERROR_NOT_INITIALIZED, CU(cuDeviceGetCount)(&count));
    ASSERT_EQ(0, CU(cuInit)(0));
    ASSERT_EQ(0, CU(cuDeviceGetCount)(&count));
    EXPECT_EQ(2, count);
    ASSERT_EQ(0, CU(cuDeviceGetPCIBusId)(text, sizeof(text), 0));
    EXPECT_STREQ("0000:43:00.0", text);
    ASSERT_EQ(0, CU(cuDeviceGetAttribute)(&bus, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID,
                                          1));
    EXPECT_EQ(0x41, bus);
    EXPECT_EQ(CUDA_ERROR_INVALID_DEVICE, CU(cuDeviceGet)(&count, 2));
}

EMU_TEST(gpu, contexts_own_memory_and_belong_to_a_thread,
         "--profile p5 --gpus 2")
{
    CUcontext primary = use_gpu(0);
    CUdeviceptr first = allocate(1);
    CUcontext created, found;
    int device;

    ASSERT_EQ(0, CU(cuCtxCreate_v2)(&created, 0, 1));
    CUdeviceptr second = allocate(2);
    ASSERT_EQ(0, CU(cuPointerGetAttribute)(&device,
                                           CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                           second + 9));
    EXPECT_EQ(1, device);
    ASSERT_EQ(0, CU(cuPointerGetAttribute)(&found, CU_POINTER_ATTRIBUTE_CONTEXT,
                                           first));
    EXPECT_EQ(primary, found);
    std::thread([&] {
        EXPECT_EQ(CUDA_ERROR_INVALID_CONTEXT, CU(cuMemcpy)(first, second, 1));
    }).join();

    ASSERT_EQ(0, CU(cuCtxDestroy_v2)(created));
    ASSERT_EQ(0, CU(cuCtxGetCurrent)(&found));
    EXPECT_EQ(primary, found);
    EXPECT_EQ(CUDA_ERROR_INVALID_VALUE, CU(cuMemFree_v2)(second));
    EXPECT_EQ(0, CU(cuMemFree_v2)(first));
    ASSERT_EQ(0, CU(cuDevicePrimaryCtxRelease_v2)(0));
    EXPECT_EQ(CUDA_ERROR_CONTEXT_IS_DESTROYED, CU(cuMemAlloc_v2)(&first, 1));
}

EMU_TEST(gpu, only_the_driver_reaches_device_memory, "--profile p5 --gpus 1")
{
    bytes data = {1, 2, 3};
    CUdeviceptr managed;
    CUstream stream;
    CUevent event;

    use_gpu(0);
    CUdeviceptr a = allocate(0), b = allocate(0);
    ASSERT_EQ(0, CU(cuMemAllocManaged)(&managed, 1, 1));
    EXPECT_TRUE(faults([](volatile char *p) { *p = 1; }, a));
    EXPECT_TRUE(faults([](volatile char *p) { _exit(*p); }, a + SIZE - 1));
    EXPECT_FALSE(faults([](volatile char *p) { *p = 1; }, managed));

    ASSERT_EQ(0, CU(cuStreamCreate)(&stream, 0));
    ASSERT_EQ(0, CU(cuEventCreate)(&event, 0));
    EXPECT_EQ(0, CU(cuMemsetD16Async)(a, 0x0707, 3, stream));
    EXPECT_EQ(0, CU(cuMemcpyHtoDAsync_v2)(a + 1, data.data(), 3, stream));
    EXPECT_EQ(0, CU(cuMemcpyAsync)(b, a, 7, stream));
    EXPECT_EQ(0, CU(cuEventRecord)(event, stream));
    EXPECT_EQ(0, CU(cuEventSynchronize)(event));
    EXPECT_EQ((bytes{7, 1, 2, 3, 7, 7, 0}), contents(b, 7));
    EXPECT_EQ(3U + 7 + 7, counter("gpu_copy_bytes"));

    EXPECT_EQ(CUDA_ERROR_INVALID_VALUE, CU(cuMemcpy)(b, a + 1, SIZE));
    EXPECT_EQ(CUDA_ERROR_INVALID_VALUE, CU(cuMemsetD8_v2)(a, 0, SIZE + 1));
    EXPECT_EQ(CUDA_ERROR_INVALID_VALUE, CU(cuMemFree_v2)(a + 1));
    EXPECT_EQ(CUDA_ERROR_OUT_OF_MEMORY, CU(cuMemAlloc_v2)(&a, 1ULL << 40));
}

EMU_TEST(gpu, host_memory_is_known_while_registered, "--profile p5 --gpus 1")
{
    bytes data(64);
    auto address = reinterpret_cast<CUdeviceptr>(data.data());
    auto type    = [&] {
        int value = 0;
        CU(cuPointerGetAttribute)
        (&value, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address);
        return value;
    };

    use_gpu(0);
    ASSERT_EQ(0, CU(cuMemHostRegister_v2)(data.data(), 64, 0));
    EXPECT_EQ(CU_MEMORYTYPE_HOST, type());
    EXPECT_EQ(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
              CU(cuMemHostRegister_v2)(&data[8], 8, 0));
    ASSERT_EQ(0, CU(cuMemHostUnregister)(data.data()));
    EXPECT_EQ(0, type());
}

EMU_TEST(gpu, rdma_fills_a_dmabuf, "--profile p4d --gpus 1 --gpu-rdma dmabuf")
{
    size_t page = sysconf(_SC_PAGESIZE);
    node n;
    peer other(n);
    int fd;

    use_gpu(0);
    CUdeviceptr memory = allocate(0), start = memory + (2 * page) + 5;
    ASSERT_EQ(0, export_range(&fd, memory + page, 3 * page));
    ibv_mr *mr = ibv_reg_dmabuf_mr(n.pd, page + 5, 100, start, fd, RIGHTS);
    ASSERT_NE(nullptr, mr);
    EXPECT_EQ(OK, n.run(IBV_WR_RDMA_READ, {start + 1, 99, mr->lkey}));
    EXPECT_EQ(OK, n.run(IBV_WR_RDMA_READ, n.buffer(1, 99)));
    n.memory[0] = n.memory[100] = 0;
    EXPECT_EQ(bytes(&n.memory[0], &n.memory[101]), contents(start, 101));
    EXPECT_EQ(99U, counter("gpu_rdma_bytes"));
    EXPECT_EQ(1U, counter("dmabuf_mrs"));

    EXPECT_ERRNO(EINVAL, ibv_reg_dmabuf_mr(n.pd, page, 3 * page, 0, fd, 0));
    EXPECT_ERRNO(EINVAL, ibv_reg_dmabuf_mr(n.pd, 5, 100, 6, fd, 0));
    EXPECT_ERRNO(EINVAL, ibv_reg_dmabuf_mr(n.pd, 0, 1, 0,
                                           open("/dev/zero", O_RDONLY), 0));
    EXPECT_EQ(CUDA_ERROR_INVALID_VALUE, export_range(&fd, start, page));
    EXPECT_EQ(CUDA_ERROR_INVALID_VALUE, export_range(&fd, memory, SIZE + page));
    EXPECT_ERRNO(EFAULT, ibv_reg_mr(n.pd, pointer(memory), SIZE, RIGHTS));
    EXPECT_EQ("", p2p_provider(n));
}

EMU_TEST(gpu, peer_memory_is_not_locked_memory,
         "--profile p4d --gpus 1 --gpu-rdma peermem --memlock 256K")
{
    node n(WITH(size = 64));
    uint64_t pages = counter("pages_open");
    int fd;

    use_gpu(0);
    CUdeviceptr memory = allocate(9);
    ibv_mr *mr         = ibv_reg_mr(n.pd, pointer(memory), SIZE, RIGHTS);
    ASSERT_NE(nullptr, mr);
    EXPECT_EQ(9, read_byte(n, mr, memory + SIZE - 1));
    EXPECT_EQ(1U, counter("gpu_rdma_bytes"));
    EXPECT_EQ(1U, counter("peermem_mrs"));
    EXPECT_EQ(pages + 16, counter("pages_open"));
    EXPECT_EQ("NVIDIA peermem", p2p_provider(n));
    EXPECT_EQ(0, access("/sys/module/efa_nv_peermem/version", F_OK));

    EXPECT_EQ(CUDA_ERROR_NOT_SUPPORTED, export_range(&fd, memory, SIZE));
    EXPECT_ERRNO(EPROTONOSUPPORT, ibv_reg_dmabuf_mr(n.pd, 0, 4096, 0, -1, 0));
}

EMU_TEST(gpu, both_ways_can_be_absent, "--profile p4d --gpus 1 --gpu-rdma none")
{
    node n;

    use_gpu(0);
    EXPECT_ERRNO(EFAULT, ibv_reg_mr(n.pd, pointer(allocate(0)), SIZE, RIGHTS));
    EXPECT_ERRNO(EPROTONOSUPPORT, ibv_reg_dmabuf_mr(n.pd, 0, 4096, 0, -1, 0));
}

EMU_TEST(gpu, a_stale_registration_keeps_the_old_pages,
         "--profile p4d --gpus 1")
{
    node n;
    uint64_t pages = counter("pages_open");

    use_gpu(0);
    CUdeviceptr old = allocate(1);
    ibv_mr *stale   = reg_dmabuf(n, old);
    ASSERT_NE(nullptr, stale);
    ASSERT_EQ(0, CU(cuMemFree_v2)(old));
    allocate(2);
    EXPECT_EQ(1, read_byte(n, stale, old));
    EXPECT_EQ(0, ibv_dereg_mr(stale));
    EXPECT_EQ(pages, counter("pages_open"));
}
