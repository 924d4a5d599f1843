/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_verbs_domain_def.h"

#include <efa_config.h>

#include <ucs/debug/log.h>
#include <ucs/sys/string.h>
#include <ucs/sys/sys.h>

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* The cost of a registration in seconds. The uncached one is UCX's estimate. */
#define UCT_EFA_VERBS_CACHED_COST   180e-9
#define UCT_EFA_VERBS_UNCACHED_COST 16e-6

/* All processes share the device's registrations, so one process's cache keeps
 * only this fraction of them. */
#define UCT_EFA_VERBS_CACHE_SHARE 64

/* A limit on locked memory above this is too large to test, and is trusted */
#define UCT_EFA_VERBS_LOCK_TEST_MAX (16 * UCS_MBYTE)

/* Set in a handle that is an ibv_mr, and not an entry of the cache */
#define UCT_EFA_VERBS_UNCACHED UCS_BIT(0)


/* A registration gets every right that the device has, since it serves many
 * users. The layers above enforce the rights of each user. */
static unsigned uct_efa_verbs_access(const uct_efa_verbs_domain_t *domain)
{
    unsigned rdma = domain->caps.rdma;

    return IBV_ACCESS_LOCAL_WRITE |
           ((rdma & UCT_EFA_LINK_FLAG_RDMA_READ) ? IBV_ACCESS_REMOTE_READ : 0) |
           ((rdma & UCT_EFA_LINK_FLAG_RDMA_WRITE) ? IBV_ACCESS_REMOTE_WRITE :
                                                    0);
}

static void *uct_efa_verbs_cache_reg(void *arg, void *address, size_t length)
{
    uct_efa_verbs_domain_t *domain = arg;

    return ibv_reg_mr(domain->pd, address, length,
                      uct_efa_verbs_access(domain));
}

static void uct_efa_verbs_unpin(void *registration)
{
    struct ibv_mr *mr = registration;
    int error         = ibv_dereg_mr(mr);

    if (error != 0) {
        uct_efa_warn(ibv_get_device_name(mr->context->device),
                     "cannot deregister %zu bytes: %s",
                     "they stay locked until the process ends", mr->length,
                     strerror(error));
    }
}

/* Before Linux 5.13 a fork could leave the device with the child's copy of a
 * page. Returns whether registered pages are hidden from children instead. */
static int uct_efa_verbs_prepare_fork(const uct_efa_verbs_domain_t *domain)
{
#if HAVE_DECL_IBV_IS_FORK_INITIALIZED
    if (ibv_is_fork_initialized() == IBV_FORK_UNNEEDED) {
        return 0;
    }
#endif

    if (ibv_fork_init() != 0) {
        uct_efa_diag(domain->super.name,
                     "fork() is unsafe, as another library has registered "
                     "memory already",
                     "set RDMAV_FORK_SAFE=1");
    }

    return 1;
}

/* Returns how many bytes the process may lock. A privileged process is exempt
 * from RLIMIT_MEMLOCK, but only a test registration shows whether its privilege
 * counts outside its container. */
static size_t uct_efa_verbs_lock_limit(uct_efa_verbs_domain_t *domain)
{
    struct ibv_mr *mr = NULL;
    struct rlimit limit;
    void *memory;
    size_t size;

    if ((getrlimit(RLIMIT_MEMLOCK, &limit) != 0) ||
        (limit.rlim_cur == RLIM_INFINITY)) {
        return SIZE_MAX;
    }

    if (limit.rlim_cur > UCT_EFA_VERBS_LOCK_TEST_MAX) {
        return limit.rlim_cur;
    }

    size   = limit.rlim_cur + ucs_get_page_size();
    memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory != MAP_FAILED) {
        mr = ibv_reg_mr(domain->pd, memory, size, IBV_ACCESS_LOCAL_WRITE);
        if (mr != NULL) {
            uct_efa_verbs_unpin(mr);
        }

        munmap(memory, size);
    }

    return (mr != NULL) ? SIZE_MAX : limit.rlim_cur;
}

static struct ibv_mr *uct_efa_verbs_reg_dmabuf(uct_efa_verbs_domain_t *domain,
                                               const uct_efa_mem_t *mem,
                                               unsigned access)
{
#if HAVE_DECL_IBV_REG_DMABUF_MR
    return ibv_reg_dmabuf_mr(domain->pd, mem->dmabuf_offset, mem->length,
                             (uintptr_t)mem->address, mem->dmabuf_fd,
                             (int)access);
#else
    errno = EOPNOTSUPP;
    return NULL;
#endif
}

/* No flag tells of dma-buf, but only a driver that has it looks at the descriptor */
static int uct_efa_verbs_has_dmabuf(uct_efa_verbs_domain_t *domain)
{
    uct_efa_mem_t nothing = {.length = ucs_get_page_size(), .dmabuf_fd = -1};

    return (uct_efa_verbs_reg_dmabuf(domain, &nothing,
                                     IBV_ACCESS_LOCAL_WRITE) == NULL) &&
           (errno == EBADF);
}

/* Amazon's driver names the kind of accelerator whose memory it can pin */
static int uct_efa_verbs_has_peer_memory(const uct_efa_verbs_domain_t *domain)
{
    char provider[32];

    return (ucs_read_file(provider, sizeof(provider), 1, "%s/device/p2p",
                          domain->context->device->ibdev_path) > 0) &&
           (strstr(provider, "NVIDIA") == provider);
}

static unsigned uct_efa_verbs_registers(uct_efa_verbs_domain_t *domain)
{
    if (!(domain->caps.rdma & UCT_EFA_LINK_FLAG_RDMA_READ)) {
        return (domain->caps.rdma != 0) ? UCT_EFA_DOMAIN_HOST : 0;
    }

    return UCT_EFA_DOMAIN_HOST |
           (uct_efa_verbs_has_dmabuf(domain) ? UCT_EFA_DOMAIN_DMABUF : 0) |
           (uct_efa_verbs_has_peer_memory(domain) ? UCT_EFA_DOMAIN_PEER_MEMORY :
                                                    0);
}

void uct_efa_verbs_mem_init(uct_efa_verbs_domain_t *domain)
{
    uct_efa_rcache_params_t params = {.name  = domain->super.name,
                                      .reg   = uct_efa_verbs_cache_reg,
                                      .dereg = uct_efa_verbs_unpin,
                                      .arg   = domain};

    params.purge_on_fork = uct_efa_verbs_prepare_fork(domain);
    domain->lock_limit   = uct_efa_verbs_lock_limit(domain);
    params.max_entries = (domain->attr.max_mr / UCT_EFA_VERBS_CACHE_SHARE) + 1;
    params.max_bytes   = domain->lock_limit / 2;
    domain->super.registers = uct_efa_verbs_registers(domain);
    if (domain->super.registers == 0) {
        return;
    }

    domain->super.reg_cost = UCT_EFA_VERBS_UNCACHED_COST;
    if (domain->is_cached_above) {
        return;
    }

    domain->rcache = uct_efa_rcache_create(&params);
    if (domain->rcache != NULL) {
        domain->super.reg_cost = UCT_EFA_VERBS_CACHED_COST;
    } else {
        uct_efa_diag(domain->super.name,
                     "registrations are not cached, as UCX cannot see memory "
                     "being unmapped",
                     "check UCX_MEM_EVENTS");
    }
}

void uct_efa_verbs_mem_cleanup(uct_efa_verbs_domain_t *domain)
{
    if (domain->rcache != NULL) {
        uct_efa_rcache_destroy(domain->rcache);
    }
}

static int uct_efa_verbs_is_short(int error)
{
    return uct_efa_verbs_is_limit(error) || (error == EPERM);
}

/* Whether a registration that failed could succeed once others have gone */
static int uct_efa_verbs_is_crowded_out(const uct_efa_verbs_domain_t *domain,
                                        size_t length, int error)
{
    return uct_efa_verbs_is_short(error) && (length <= domain->lock_limit) &&
           (length <= domain->attr.max_mr_size);
}

struct ibv_mr *uct_efa_verbs_mem_pin(uct_efa_verbs_domain_t *domain,
                                     void *address, size_t length,
                                     unsigned access)
{
    struct ibv_mr *mr = ibv_reg_mr(domain->pd, address, length, access);

    if ((mr == NULL) && (domain->rcache != NULL) &&
        uct_efa_verbs_is_crowded_out(domain, length, errno)) {
        uct_efa_rcache_purge_all();
        mr = ibv_reg_mr(domain->pd, address, length, access);
    }

    return mr;
}

/* @a remedy has UCT_EFA_VERBS_TEXT_MAX bytes */
static void uct_efa_verbs_mem_remedy(const uct_efa_verbs_domain_t *domain,
                                     int error, char *remedy)
{
    int offset = 0;

    if (!uct_efa_verbs_is_short(error)) {
        ucs_strncpy_zero(remedy,
                         (error == EFAULT) ?
                                 "check that all of it is mapped host memory" :
                         (error == EINVAL) ?
                                 "register less at once, or use huge pages and "
                                 "set RDMAV_HUGEPAGES_SAFE=1" :
                                 "see 'dmesg' for the driver's report",
                         UCT_EFA_VERBS_TEXT_MAX);
        return;
    }

    if (domain->lock_limit != SIZE_MAX) {
        offset = snprintf(remedy, UCT_EFA_VERBS_TEXT_MAX,
                          "the process may lock %zu KiB in all, so raise "
                          "'ulimit -l', best to unlimited; or else ",
                          (size_t)(domain->lock_limit / UCS_KBYTE));
    }

    ucs_snprintf_zero(remedy + offset, UCT_EFA_VERBS_TEXT_MAX - offset,
                      "all processes together have used up the device's %d "
                      "registrations (MRs) or its budget of %zu pages, so "
                      "register less or use huge pages",
                      domain->attr.max_mr,
                      (size_t)(domain->attr.max_mr_size / ucs_get_page_size()));
}

ucs_status_t uct_efa_verbs_mem_log_error(const uct_efa_verbs_domain_t *domain,
                                         ucs_log_level_t level,
                                         const char *what, size_t length,
                                         int error)
{
    char remedy[UCT_EFA_VERBS_TEXT_MAX];

    uct_efa_verbs_mem_remedy(domain, error, remedy);
    uct_efa_problem(level, domain->super.name,
                    "cannot register %zu bytes of %s: %s", "%s", length, what,
                    strerror(error), remedy);
    return uct_efa_verbs_is_short(error) ? UCS_ERR_NO_MEMORY : UCS_ERR_IO_ERROR;
}

/* All the devices of a process tend to refuse the same memory, again and again */
static void uct_efa_verbs_mem_log_refusal(const uct_efa_verbs_domain_t *domain,
                                          size_t length, int error,
                                          const char *affected)
{
    static int has_warned;
    ucs_log_level_t level = __atomic_exchange_n(&has_warned, 1,
                                                __ATOMIC_RELAXED) ?
                                    UCS_LOG_LEVEL_DEBUG :
                                    UCS_LOG_LEVEL_WARN;
    char remedy[UCT_EFA_VERBS_TEXT_MAX];

    uct_efa_verbs_mem_remedy(domain, error, remedy);
    uct_efa_problem(level, domain->super.name,
                    "the registration of %zu bytes was refused (%s), so %s "
                    "go by sends, which is slower",
                    "%s", length, strerror(error), affected, remedy);
}

static int uct_efa_verbs_is_mapped(void *address, size_t length)
{
    size_t offset = (uintptr_t)address % ucs_get_page_size();

    return msync((char *)address - offset, length + offset, MS_ASYNC) == 0;
}

/* A driver may refuse one kind of dma-buf, and still pin the same memory itself */
static struct ibv_mr *uct_efa_verbs_reg_with(uct_efa_verbs_domain_t *domain,
                                             const uct_efa_mem_t *mem,
                                             unsigned access)
{
    struct ibv_mr *mr;

    if ((mem->dmabuf_fd >= 0) &&
        (domain->super.registers & UCT_EFA_DOMAIN_DMABUF)) {
        mr = uct_efa_verbs_reg_dmabuf(domain, mem, access);
        if ((mr != NULL) ||
            !(domain->super.registers & UCT_EFA_DOMAIN_PEER_MEMORY)) {
            return mr;
        }
    }

    return uct_efa_verbs_mem_pin(domain, mem->address, mem->length, access);
}

/* Asks for every right, and then for fewer. Such a registration is never cached,
 * because UCX does not see when read-only memory becomes writable. */
static struct ibv_mr *uct_efa_verbs_reg_uncached(uct_efa_verbs_domain_t *domain,
                                                 const uct_efa_mem_t *mem,
                                                 unsigned *flags_p)
{
    unsigned access   = uct_efa_verbs_access(domain);
    struct ibv_mr *mr = uct_efa_verbs_reg_with(domain, mem, access);
    int error         = errno;

    if (mr != NULL) {
        return mr;
    }

    if ((error == EFAULT) && !mem->is_gpu) {
        *flags_p = UCT_EFA_MR_NO_LOCAL_WRITE | UCT_EFA_MR_NO_REMOTE_WRITE;
        return uct_efa_verbs_reg_with(domain, mem,
                                      access & IBV_ACCESS_REMOTE_READ);
    }

    /* EFA has a lower limit on the size of a region that peers may write */
    if (access & IBV_ACCESS_REMOTE_WRITE) {
        *flags_p = UCT_EFA_MR_NO_REMOTE_WRITE | UCT_EFA_MR_REFUSED;
        mr       = uct_efa_verbs_reg_with(domain, mem,
                                          access & ~IBV_ACCESS_REMOTE_WRITE);
    }

    if (mr != NULL) {
        uct_efa_verbs_mem_log_refusal(domain, mem->length, error,
                                      "puts into them");
    }

    return mr;
}

/* The device has refused the memory with any rights */
static ucs_status_t uct_efa_verbs_do_without(uct_efa_verbs_domain_t *domain,
                                             const uct_efa_mem_t *mem,
                                             int error, uct_efa_mr_t *mr)
{
    /* With fork protection, an unmapped page gives ENOMEM */
    if (!uct_efa_verbs_is_mapped(mem->address, mem->length) &&
        (mem->dmabuf_fd < 0)) {
        return uct_efa_verbs_mem_log_error(domain, mem->error_level, "memory",
                                           mem->length, EFAULT);
    }

    if (mem->is_gpu) {
        uct_efa_problem(
                mem->error_level, domain->super.name,
                "cannot register %zu bytes of GPU memory: %s",
                "the device's budget of pages or the GPU's window (BAR1 in "
                "'nvidia-smi -q') may be used up, so register less, or set "
                "UCX_EFA_GPU_DIRECT=off to have UCP copy it",
                mem->length, strerror(error));
        return uct_efa_verbs_is_short(error) ? UCS_ERR_NO_MEMORY :
                                               UCS_ERR_IO_ERROR;
    }

    /* EFAULT is no limit. The range has a page that nobody can read. */
    *mr = UCT_EFA_MR_NONE;
    if (error != EFAULT) {
        uct_efa_verbs_mem_log_refusal(domain, mem->length, error,
                                      "their transfers");
        mr->flags = UCT_EFA_MR_REFUSED |
                    (uct_efa_verbs_is_crowded_out(domain, mem->length, error) ?
                             UCT_EFA_MR_CROWDED_OUT :
                             0);
    }

    return UCS_OK;
}

ucs_status_t uct_efa_verbs_mem_reg(uct_efa_domain_t *super,
                                   const uct_efa_mem_t *mem, uct_efa_mr_t *mr)
{
    uct_efa_verbs_domain_t *domain = (uct_efa_verbs_domain_t *)super;
    void *handle                   = NULL;
    unsigned flags                 = 0;
    const struct ibv_mr *keys;
    void *registration;

    /* The cache does not see GPU memory being freed */
    if ((domain->rcache != NULL) && !mem->is_gpu) {
        handle = uct_efa_rcache_get(domain->rcache, mem->address, mem->length,
                                    &registration);
    }

    if (handle == NULL) {
        registration = uct_efa_verbs_reg_uncached(domain, mem, &flags);
        if (registration == NULL) {
            return uct_efa_verbs_do_without(domain, mem, errno, mr);
        }

        handle = UCS_PTR_BYTE_OFFSET(registration, UCT_EFA_VERBS_UNCACHED);
    }

    keys = registration;
    *mr  = (uct_efa_mr_t){handle, keys->lkey, keys->rkey, flags};
    return UCS_OK;
}

void uct_efa_verbs_mem_dereg(uct_efa_domain_t *super, const uct_efa_mr_t *mr,
                             void (*revoked)(void *arg), void *arg)
{
    uct_efa_verbs_domain_t *domain = (uct_efa_verbs_domain_t *)super;

    if ((uintptr_t)mr->handle & UCT_EFA_VERBS_UNCACHED) {
        uct_efa_verbs_unpin((char *)mr->handle - UCT_EFA_VERBS_UNCACHED);
    } else if (mr->handle != NULL) {
        uct_efa_rcache_put(domain->rcache, mr->handle, revoked, arg);
        return;
    }

    if (revoked != NULL) {
        revoked(arg);
    }
}
