/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* How each function fails. wrappers.opt names them to the linker. */

#include "fault.h"

#include <uct/efa/efa_def.h>

#include <ucs/async/async_fwd.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <sys/socket.h>


#define WRAPPER(_type, _name, _params) \
    extern "C" _type __real_##_name _params; \
    extern "C" _type __wrap_##_name _params

#define FALLIBLE(_type, _name, _params, _args, _result, _errno) \
    WRAPPER(_type, _name, _params) \
    { \
        return fails(#_name, _errno) ? (_result) : __real_##_name _args; \
    }

/* Those that return an errno */
#define VERB(_name, _params, _args) \
    FALLIBLE(int, _name, _params, _args, EIO, EIO)

/* Those that create an object */
#define MAKER(_name, _params, _args) \
    FALLIBLE(void *, _name, _params, _args, nullptr, ENOMEM)

#define UCS_CALL(_name, _params, _args) \
    FALLIBLE(ucs_status_t, _name, _params, _args, UCS_ERR_NO_MEMORY, ENOMEM)

namespace {

using ptr = void *;

std::atomic<size_t> mapped;

/* The provider's own, which all devices of a run have in common */
ibv_context_ops provider;
decltype(verbs_context::query_port) provider_query_port;

bool fails(const char *function, int error)
{
    if (!fault::strikes(function)) {
        return false;
    }

    errno = error;
    return true;
}

/* These verbs are inline, and call through the context */
void wrap_context(ibv_context *context)
{
    verbs_context *extended = verbs_get_ctx(context);

    provider            = context->ops;
    provider_query_port = extended->query_port;

    context->ops.post_recv = [](ibv_qp *qp, ibv_recv_wr *wr,
                                ibv_recv_wr **bad) {
        return fails("ibv_post_recv", ENOMEM) ? ENOMEM :
                                                provider.post_recv(qp, wr, bad);
    };
    context->ops.post_send = [](ibv_qp *qp, ibv_send_wr *wr,
                                ibv_send_wr **bad) {
        return fails("ibv_post_send", ENOMEM) ? ENOMEM :
                                                provider.post_send(qp, wr, bad);
    };
    context->ops.req_notify_cq = [](ibv_cq *cq, int only) {
        return fails("ibv_req_notify_cq", EIO) ?
                       EIO :
                       provider.req_notify_cq(cq, only);
    };
    extended->query_port = [](ibv_context *self, uint8_t port,
                              ibv_port_attr *attr, size_t size) {
        return fails("ibv_query_port", EIO) ?
                       EIO :
                       provider_query_port(self, port, attr, size);
    };
}

} // namespace


size_t fault::mapped_bytes()
{
    return mapped;
}

/* clang-format off */

/* Memory. Hash tables use the C library's allocator. */
MAKER(malloc, (size_t a), (a))
MAKER(realloc, (ptr a, size_t b), (a, b))
MAKER(ucs_malloc, (size_t a, ptr b), (a, b))
MAKER(ucs_calloc, (size_t a, size_t b, ptr c), (a, b, c))
MAKER(ucs_realloc, (ptr a, size_t b, ptr c), (a, b, c))
MAKER(ucs_strdup, (ptr a, ptr b), (a, b))
MAKER(ucs_class_malloc, (ptr a), (a))
UCS_CALL(ucs_mpool_chunk_malloc, (ptr a, ptr b, ptr c), (a, b, c))

/* The rest of UCX */
UCS_CALL(uct_efa_mpool_init, (ptr a, size_t b, unsigned c, ptr d), (a, b, c, d))
UCS_CALL(ucs_async_set_event_handler,
         (ucs_async_mode_t a, int b, ucs_event_set_types_t c, ptr d, ptr e, ptr f),
         (a, b, c, d, e, f))
UCS_CALL(ucs_async_pipe_create, (ptr a), (a))
UCS_CALL(ucs_rcache_create, (ptr a, ptr b, ptr c, ptr d), (a, b, c, d))
UCS_CALL(ucs_netif_ioctl, (ptr a, unsigned long b, ptr c), (a, b, c))
UCS_CALL(ucs_sys_fcntl_modfl, (int a, int b, int c), (a, b, c))
UCS_CALL(ucm_set_event_handler, (int a, int b, ptr c, ptr d), (a, b, c, d))

/* The system */
FALLIBLE(int, socket, (int a, int b, int c), (a, b, c), -1, EMFILE)
FALLIBLE(int, bind, (int a, ptr b, socklen_t c), (a, b, c), -1, EADDRNOTAVAIL)
FALLIBLE(int, connect, (int a, ptr b, socklen_t c), (a, b, c), -1, ENOBUFS)
FALLIBLE(int, setsockopt, (int a, int b, int c, ptr d, socklen_t e),
         (a, b, c, d, e), -1, ENOPROTOOPT)
FALLIBLE(int, getsockopt, (int a, int b, int c, ptr d, ptr e),
         (a, b, c, d, e), -1, ENOPROTOOPT)
FALLIBLE(int, getsockname, (int a, ptr b, ptr c), (a, b, c), -1, ENOBUFS)
FALLIBLE(ssize_t, sendto, (int a, ptr b, size_t c, int d, ptr e, socklen_t f),
         (a, b, c, d, e, f), -1, ENOBUFS)
FALLIBLE(ssize_t, sendmsg, (int a, ptr b, int c), (a, b, c), -1, ENOBUFS)
FALLIBLE(int, sendmmsg, (int a, ptr b, unsigned c, int d), (a, b, c, d), -1, ENOBUFS)
FALLIBLE(int, getifaddrs, (ptr a), (a), -1, EMFILE)
FALLIBLE(ssize_t, getrandom, (ptr a, size_t b, unsigned c), (a, b, c), -1, ENOSYS)
FALLIBLE(int, getrlimit, (int a, ptr b), (a, b), -1, EPERM)
FALLIBLE(int, eventfd, (unsigned a, int b), (a, b), -1, EMFILE)
FALLIBLE(int, timerfd_create, (int a, int b), (a, b), -1, EMFILE)
FALLIBLE(int, epoll_create1, (int a), (a), -1, EMFILE)
FALLIBLE(int, epoll_ctl, (int a, int b, int c, ptr d), (a, b, c, d), -1, ENOMEM)
FALLIBLE(int, dup, (int a), (a), -1, EMFILE)
FALLIBLE(ptr, fopen, (ptr a, ptr b), (a, b), nullptr, EMFILE)

/* The device */
MAKER(ibv_get_device_list, (ptr a), (a))
MAKER(ibv_alloc_pd, (ptr a), (a))
MAKER(ibv_reg_mr, (ptr a, ptr b, size_t c, int d), (a, b, c, d))
MAKER(ibv_reg_mr_iova2, (ptr a, ptr b, size_t c, uint64_t d, unsigned e),
      (a, b, c, d, e))
MAKER(ibv_create_comp_channel, (ptr a), (a))
MAKER(ibv_create_cq, (ptr a, int b, ptr c, ptr d, int e), (a, b, c, d, e))
MAKER(ibv_create_qp, (ptr a, ptr b), (a, b))
MAKER(ibv_create_ah, (ptr a, ptr b), (a, b))
MAKER(efadv_create_qp_ex, (ptr a, ptr b, ptr c, uint32_t d), (a, b, c, d))
VERB(efadv_query_device, (ptr a, ptr b, uint32_t c), (a, b, c))
VERB(ibv_query_device, (ptr a, ptr b), (a, b))
VERB(ibv_query_gid, (ptr a, uint8_t b, int c, ptr d), (a, b, c, d))
VERB(ibv_modify_qp, (ptr a, ptr b, int c), (a, b, c))
VERB(ibv_destroy_qp, (ptr a), (a))
VERB(ibv_fork_init, (), ())

/* clang-format on */

WRAPPER(ibv_context *, ibv_open_device, (ibv_device * device))
{
    ibv_context *context = fails("ibv_open_device", EMFILE) ?
                                   nullptr :
                                   __real_ibv_open_device(device);

    if (context != nullptr) {
        wrap_context(context);
    }

    return context;
}

WRAPPER(int, open, (const char *path, int flags, ...))
{
    va_list args;

    va_start(args, flags);
    mode_t mode = (flags & O_CREAT) ? va_arg(args, mode_t) : 0;
    va_end(args);
    return fails("open", EMFILE) ? -1 : __real_open(path, flags, mode);
}

WRAPPER(ptr, mmap,
        (ptr at, size_t size, int prot, int flags, int fd, off_t off))
{
    void *start = fails("mmap", ENOMEM) ?
                          MAP_FAILED :
                          __real_mmap(at, size, prot, flags, fd, off);

    mapped += (start != MAP_FAILED) ? size : 0;
    return start;
}

WRAPPER(int, munmap, (ptr at, size_t size))
{
    mapped -= size;
    return __real_munmap(at, size);
}
