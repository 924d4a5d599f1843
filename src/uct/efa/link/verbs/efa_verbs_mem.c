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
        uct_efa_diag(domain->name,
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

void uct_efa_verbs_mem_init(uct_efa_verbs_domain_t *domain)
{
    uct_efa_rcache_params_t params = {.name  = domain->name,
                                      .reg   = uct_efa_verbs_cache_reg,
                                      .dereg = uct_efa_verbs_unpin,
                                      .arg   = domain};

    params.purge_on_fork = uct_efa_verbs_prepare_fork(domain);
    domain->lock_limit   = uct_efa_verbs_lock_limit(domain);
    params.max_entries = (domain->attr.max_mr / UCT_EFA_VERBS_CACHE_SHARE) + 1;
    params.max_bytes   = domain->lock_limit / 2;
    domain->super.reg_cost = UCT_EFA_VERBS_UNCACHED_COST;
    if (domain->is_cached_above) {
        return;
    }

    domain->rcache = uct_efa_rcache_create(&params);
    if (domain->rcache != NULL) {
        domain->super.reg_cost = UCT_EFA_VERBS_CACHED_COST;
    } else {
        uct_efa_diag(domain->name,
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

struct ibv_mr *uct_efa_verbs_mem_pin(uct_efa_verbs_domain_t *domain,
                                     void *address, size_t length,
                                     unsigned access)
{
    struct ibv_mr *mr = ibv_reg_mr(domain->pd, address, length, access);

    if ((mr == NULL) && (errno == ENOMEM) && (domain->rcache != NULL)) {
        uct_efa_rcache_purge(domain->rcache);
        mr = ibv_reg_mr(domain->pd, address, length, access);
    }

    return mr;
}

ucs_status_t uct_efa_verbs_mem_log_error(const uct_efa_verbs_domain_t *domain,
                                         ucs_log_level_t level,
                                         const char *what, size_t length,
                                         int error)
{
    int is_short = (error == ENOMEM) || (error == EPERM);
    char remedy[UCT_EFA_VERBS_TEXT_MAX];

    if (is_short && (domain->lock_limit != SIZE_MAX)) {
        ucs_snprintf_zero(remedy, sizeof(remedy),
                          "the process may lock %zu KiB in all, so raise "
                          "'ulimit -l', best to unlimited",
                          (size_t)(domain->lock_limit / UCS_KBYTE));
    } else if (is_short) {
        ucs_snprintf_zero(remedy, sizeof(remedy),
                          "memory is short, or the device's %d "
                          "registrations (MRs) are in use, so register less",
                          domain->attr.max_mr);
    } else {
        ucs_strncpy_zero(remedy,
                         (error == EFAULT) ?
                                 "check that all of it is mapped host memory" :
                         (error == EINVAL) ?
                                 "register less at once, or for huge pages set "
                                 "RDMAV_HUGEPAGES_SAFE=1" :
                                 "see 'dmesg' for the driver's report",
                         sizeof(remedy));
    }

    uct_efa_problem(level, domain->name, "cannot register %zu bytes of %s: %s",
                    "%s", length, what, strerror(error), remedy);
    return is_short ? UCS_ERR_NO_MEMORY : UCS_ERR_IO_ERROR;
}

static int uct_efa_verbs_is_mapped(void *address, size_t length)
{
    size_t offset = (uintptr_t)address % ucs_get_page_size();

    return msync((char *)address - offset, length + offset, MS_ASYNC) == 0;
}

/* Read-only memory is never cached, because UCX does not see when it becomes
 * writable. */
static struct ibv_mr *uct_efa_verbs_reg_uncached(uct_efa_verbs_domain_t *domain,
                                                 void *address, size_t length,
                                                 int *is_read_only_p)
{
    unsigned access   = uct_efa_verbs_access(domain);
    struct ibv_mr *mr = uct_efa_verbs_mem_pin(domain, address, length, access);

    if ((mr == NULL) && (errno == EFAULT)) {
        *is_read_only_p = 1;
        mr              = uct_efa_verbs_mem_pin(domain, address, length,
                                                access & IBV_ACCESS_REMOTE_READ);
    } else if ((mr == NULL) && (errno == ENOMEM)) {
        /* With fork protection, an unmapped page also gives ENOMEM */
        errno = uct_efa_verbs_is_mapped(address, length) ? ENOMEM : EFAULT;
    }

    return mr;
}

ucs_status_t uct_efa_verbs_mem_reg(uct_efa_domain_t *super, void *address,
                                   size_t length, ucs_log_level_t error_level,
                                   uct_efa_mr_t *mr)
{
    uct_efa_verbs_domain_t *domain = (uct_efa_verbs_domain_t *)super;
    void *handle                   = NULL;
    int is_read_only               = 0;
    const struct ibv_mr *keys;
    void *registration;

    if (length == 0) {
        *mr = UCT_EFA_MR_NONE;
        return UCS_OK;
    }

    if (domain->rcache != NULL) {
        handle = uct_efa_rcache_get(domain->rcache, address, length,
                                    &registration);
    }

    if (handle == NULL) {
        registration = uct_efa_verbs_reg_uncached(domain, address, length,
                                                  &is_read_only);
        /* The device cannot register a range that has an unreadable page. The
         * range then gets no keys, and the CPU copies its readable pages. */
        if ((registration == NULL) && (errno == EFAULT)) {
            if (uct_efa_verbs_is_mapped(address, length)) {
                *mr = UCT_EFA_MR_NONE;
                return UCS_OK;
            }

            errno = EFAULT;
        }

        if (registration == NULL) {
            return uct_efa_verbs_mem_log_error(domain, error_level, "memory",
                                               length, errno);
        }

        handle = UCS_PTR_BYTE_OFFSET(registration, UCT_EFA_VERBS_UNCACHED);
    }

    keys = registration;
    *mr  = (uct_efa_mr_t){handle, keys->lkey, keys->rkey, is_read_only};
    if (domain->caps.rdma == 0) {
        mr->rkey = UCT_EFA_LINK_NO_KEY;
    }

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
