/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_verbs_def.h"

#include <ucs/arch/cpu.h>
#include <ucs/debug/log.h>
#include <ucs/debug/memtrack_int.h>
#include <ucs/sys/sys.h>

#include <errno.h>
#include <sys/mman.h>

#define UCT_EFA_VERBS_SEND_DEPTH 256u
#define UCT_EFA_VERBS_MIN_DEPTH  2u
#define UCT_EFA_VERBS_REPOST_MAX 32u


/* Bytes of buffers that all the links of the process have locked */
static size_t uct_efa_verbs_locked;


static size_t uct_efa_verbs_buffer_size(const uct_efa_verbs_t *verbs)
{
    return ucs_align_up_pow2(verbs->recv_prefix + verbs->port.addr.mtu,
                             UCS_SYS_CACHE_LINE_SIZE);
}

/* The size is in whole pages, since a child process loses any page that is
 * registered. */
static void uct_efa_verbs_buffers_resize(uct_efa_verbs_t *verbs,
                                         unsigned requests, unsigned recvs)
{
    uct_efa_verbs_buffers_t *buffers = &verbs->buffers;

    buffers->request_count = ucs_max(requests, UCT_EFA_VERBS_MIN_DEPTH);
    buffers->recv_count    = ucs_max(recvs, UCT_EFA_VERBS_MIN_DEPTH);
    buffers->size = ucs_align_up_pow2(uct_efa_verbs_buffer_size(verbs) *
                                              (buffers->request_count +
                                               buffers->recv_count),
                                      ucs_get_page_size());
}

/* Returns 0 if the queues are already at their smallest */
static int uct_efa_verbs_buffers_halve(uct_efa_verbs_t *verbs)
{
    size_t size = verbs->buffers.size;

    uct_efa_verbs_buffers_resize(verbs, verbs->buffers.request_count / 2,
                                 verbs->buffers.recv_count / 2);
    return verbs->buffers.size < size;
}

/* The bytes that a new link may lock. Half of the process's limit is for the
 * user's memory, and each link leaves half of the rest to later links. */
static size_t uct_efa_verbs_buffers_budget(const uct_efa_verbs_domain_t *domain)
{
    size_t locked = __atomic_load_n(&uct_efa_verbs_locked, __ATOMIC_RELAXED);
    size_t share  = domain->lock_limit / 2;

    return (share > locked) ? ((share - locked) / 2) : 0;
}

/* Returns an errno */
static int uct_efa_verbs_buffers_map(uct_efa_verbs_t *verbs)
{
    uct_efa_verbs_buffers_t *buffers = &verbs->buffers;
    int error;

    buffers->memory = mmap(NULL, buffers->size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (buffers->memory == MAP_FAILED) {
        return errno;
    }

    buffers->mr = uct_efa_verbs_mem_pin(verbs->domain, buffers->memory,
                                        buffers->size, IBV_ACCESS_LOCAL_WRITE);
    if (buffers->mr == NULL) {
        error = errno;
        munmap(buffers->memory, buffers->size);
        return error;
    }

    verbs->lkey = buffers->mr->lkey;
    __atomic_add_fetch(&uct_efa_verbs_locked, buffers->size, __ATOMIC_RELAXED);
    return 0;
}

static ucs_status_t uct_efa_verbs_buffers_fit(uct_efa_verbs_t *verbs)
{
    const uct_efa_verbs_domain_t *domain = verbs->domain;
    uct_efa_verbs_buffers_t *buffers     = &verbs->buffers;
    unsigned half_cq                     = domain->attr.max_cqe / 2;
    size_t budget                        = uct_efa_verbs_buffers_budget(domain);
    unsigned requests = ucs_min(domain->caps.max_send_wr, half_cq);
    unsigned recvs    = ucs_min(domain->caps.max_recv_wr, half_cq);
    size_t usual_size;
    int error;

    uct_efa_verbs_buffers_resize(verbs,
                                 ucs_min(requests, UCT_EFA_VERBS_SEND_DEPTH),
                                 ucs_min(recvs, domain->kind->recv_depth));
    usual_size = buffers->size;
    while ((buffers->size > budget) && uct_efa_verbs_buffers_halve(verbs)) {
    }

    do {
        error = uct_efa_verbs_buffers_map(verbs);
    } while ((error == ENOMEM) && uct_efa_verbs_buffers_halve(verbs));

    if (error != 0) {
        return uct_efa_verbs_mem_log_error(domain, UCS_LOG_LEVEL_ERROR,
                                           "packet buffers", buffers->size,
                                           error);
    }

    if (buffers->size < usual_size) {
        uct_efa_diag(verbs->name,
                     "locked memory is short, so the queues get %zu bytes and "
                     "not %zu",
                     "raise 'ulimit -l' for full speed", buffers->size,
                     usual_size);
    }

    return UCS_OK;
}

/* Fills the fields of the work requests that are the same for every post */
static void uct_efa_verbs_buffers_describe(uct_efa_verbs_t *verbs)
{
    uct_efa_verbs_buffers_t *buffers = &verbs->buffers;
    size_t size                      = uct_efa_verbs_buffer_size(verbs);
    uint8_t *buffer                  = buffers->memory;
    uct_efa_verbs_request_t *request;
    uct_efa_verbs_recv_t *recv;
    unsigned i;

    for (i = 0; i < buffers->request_count; ++i, buffer += size) {
        request              = &buffers->requests[i];
        request->wr.wr_id    = (uintptr_t)request;
        request->wr.next     = verbs->free_requests;
        request->wr.sg_list  = request->sge;
        request->wr.opcode   = IBV_WR_SEND;
        request->sge[0].lkey = verbs->lkey;
        request->buffer      = buffer;
        verbs->free_requests = &request->wr;
    }

    for (i = 0; i < buffers->recv_count; ++i, buffer += size) {
        recv      = &buffers->recvs[i];
        recv->sge = (struct ibv_sge){(uintptr_t)buffer,
                                     verbs->recv_prefix + verbs->port.addr.mtu,
                                     verbs->lkey};
        recv->wr = (struct ibv_recv_wr){(uintptr_t)recv | UCT_EFA_VERBS_WR_RECV,
                                        verbs->used_recvs, &recv->sge, 1};
        verbs->used_recvs = &recv->wr;
    }

    verbs->free_count   = buffers->request_count;
    verbs->used_count   = buffers->recv_count;
    verbs->repost_batch = ucs_min((buffers->recv_count + 7) / 8,
                                  UCT_EFA_VERBS_REPOST_MAX);
}

ucs_status_t uct_efa_verbs_buffers_init(uct_efa_verbs_t *verbs)
{
    uct_efa_verbs_buffers_t *buffers = &verbs->buffers;
    ucs_status_t status              = uct_efa_verbs_buffers_fit(verbs);

    if (status != UCS_OK) {
        return status;
    }

    buffers->requests = ucs_calloc(buffers->request_count,
                                   sizeof(*buffers->requests), "efa_requests");
    buffers->recvs    = ucs_calloc(buffers->recv_count, sizeof(*buffers->recvs),
                                   "efa_recvs");
    if ((buffers->requests == NULL) || (buffers->recvs == NULL)) {
        uct_efa_error(verbs->name, "out of memory for the queues", "");
        return UCS_ERR_NO_MEMORY;
    }

    uct_efa_verbs_buffers_describe(verbs);
    return UCS_OK;
}

void uct_efa_verbs_buffers_cleanup(uct_efa_verbs_t *verbs)
{
    uct_efa_verbs_buffers_t *buffers = &verbs->buffers;
    unsigned i;

    for (i = 0; (buffers->requests != NULL) && (i < buffers->request_count);
         ++i) {
        if (buffers->requests[i].peer != NULL) {
            uct_efa_verbs_peer_put(verbs, buffers->requests[i].peer);
        }
    }

    ucs_free(buffers->requests);
    ucs_free(buffers->recvs);
    if (buffers->mr != NULL) {
        ibv_dereg_mr(buffers->mr);
        munmap(buffers->memory, buffers->size);
        __atomic_sub_fetch(&uct_efa_verbs_locked, buffers->size,
                           __ATOMIC_RELAXED);
    }
}
