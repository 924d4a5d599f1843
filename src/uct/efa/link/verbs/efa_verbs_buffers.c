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

#define UCT_EFA_VERBS_MIN_DEPTH  2u
#define UCT_EFA_VERBS_REPOST_MAX 32u

/* Enough to hear the first peers, and to work slowly if no more can be locked */
#define UCT_EFA_VERBS_FIRST_REQUESTS 8u
#define UCT_EFA_VERBS_FIRST_RECVS    24u


/* Bytes of buffers that all the links of the process have locked */
static size_t uct_efa_verbs_locked;


static size_t uct_efa_verbs_buffer_size(const uct_efa_verbs_t *verbs)
{
    return ucs_align_up_pow2(verbs->recv_prefix + verbs->port.addr.mtu,
                             UCS_SYS_CACHE_LINE_SIZE);
}

/* The size is in whole pages, since a child process loses any page that is
 * registered. */
static void uct_efa_verbs_block_measure(const uct_efa_verbs_t *verbs,
                                        uct_efa_verbs_block_t *block)
{
    block->size = ucs_align_up_pow2((uct_efa_verbs_buffer_size(verbs) *
                                     (block->requests + block->recvs)) +
                                            (UCT_EFA_LINK_BUFFER_SIZE *
                                             block->messages),
                                    ucs_get_page_size());
}

/* Returns 0 if the block is already at its smallest */
static int uct_efa_verbs_block_halve(const uct_efa_verbs_t *verbs,
                                     uct_efa_verbs_block_t *block,
                                     unsigned least)
{
    size_t size = block->size;

    block->requests = ucs_max(block->requests / 2, least);
    block->recvs    = ucs_max(block->recvs / 2, least);
    block->messages /= 2;
    uct_efa_verbs_block_measure(verbs, block);
    return block->size < size;
}

/* The bytes that a new block may lock. Half of the process's limit is for the
 * user's memory, and each block leaves half of the rest to later ones. */
static size_t uct_efa_verbs_buffers_budget(const uct_efa_verbs_domain_t *domain)
{
    size_t locked = __atomic_load_n(&uct_efa_verbs_locked, __ATOMIC_RELAXED);
    size_t share  = domain->lock_limit / 2;

    return (share > locked) ? ((share - locked) / 2) : 0;
}

/* Returns an errno */
static int
uct_efa_verbs_block_map(uct_efa_verbs_t *verbs, uct_efa_verbs_block_t *block)
{
    void *memory = mmap(NULL, block->size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int error;

    if (memory == MAP_FAILED) {
        return errno;
    }

    block->mr = uct_efa_verbs_mem_pin(verbs->domain, memory, block->size,
                                      IBV_ACCESS_LOCAL_WRITE);
    if (block->mr == NULL) {
        error = errno;
        munmap(memory, block->size);
        return error;
    }

    __atomic_add_fetch(&uct_efa_verbs_locked, block->size, __ATOMIC_RELAXED);
    return 0;
}

static void uct_efa_verbs_block_unmap(const uct_efa_verbs_block_t *block)
{
    void *memory;

    if (block->mr != NULL) {
        memory = block->mr->addr;
        ibv_dereg_mr(block->mr);
        munmap(memory, block->size);
        __atomic_sub_fetch(&uct_efa_verbs_locked, block->size,
                           __ATOMIC_RELAXED);
    }
}

/* Put the block's buffers to use. This fills the fields of the work requests
 * that are the same for every post. */
static void uct_efa_verbs_block_divide(uct_efa_verbs_t *verbs,
                                       const uct_efa_verbs_block_t *block)
{
    uct_efa_verbs_buffers_t *buffers = &verbs->buffers;
    size_t size                      = uct_efa_verbs_buffer_size(verbs);
    uint8_t *buffer                  = block->mr->addr;
    uct_efa_verbs_request_t *request;
    uct_efa_verbs_recv_t *recv;
    unsigned i;

    for (i = 0; i < block->requests; ++i, buffer += size) {
        request              = &buffers->requests[buffers->request_count++];
        request->wr.wr_id    = (uintptr_t)request;
        request->wr.next     = verbs->free_requests;
        request->wr.sg_list  = request->sge;
        request->wr.opcode   = IBV_WR_SEND;
        request->sge[0].lkey = block->mr->lkey;
        request->buffer      = buffer;
        verbs->free_requests = &request->wr;
    }

    for (i = 0; i < block->recvs; ++i, buffer += size) {
        recv      = &buffers->recvs[buffers->recv_count++];
        recv->sge = (struct ibv_sge){(uintptr_t)buffer,
                                     verbs->recv_prefix + verbs->port.addr.mtu,
                                     block->mr->lkey};
        recv->wr = (struct ibv_recv_wr){(uintptr_t)recv | UCT_EFA_VERBS_WR_RECV,
                                        verbs->used_recvs, &recv->sge, 1};
        verbs->used_recvs = &recv->wr;
    }

    for (i = 0; i < block->messages; ++i, buffer += UCT_EFA_LINK_BUFFER_SIZE) {
        uct_efa_verbs_put_buffer(&verbs->super, buffer);
    }

    verbs->free_count += block->requests;
    verbs->used_count += block->recvs;
    verbs->repost_batch = ucs_min((buffers->recv_count + 7) / 8,
                                  UCT_EFA_VERBS_REPOST_MAX);

    /* Only half of the receives count, as the others may be awaiting a repost,
     * be retained, or be taken by short packets. */
    verbs->super.attr.rx_capacity = (size_t)verbs->port.addr.mtu *
                                    (buffers->recv_count / 2);
}

/* Create the block, or as much of it as can be locked, with no fewer than
 * @a least places in each queue. Returns an errno. */
static int uct_efa_verbs_block_create(uct_efa_verbs_t *verbs,
                                      uct_efa_verbs_block_t *block,
                                      unsigned least)
{
    size_t budget = uct_efa_verbs_buffers_budget(verbs->domain);
    int error;

    while ((block->size > budget) &&
           uct_efa_verbs_block_halve(verbs, block, least)) {
    }

    do {
        error = (block->size > 0) ? uct_efa_verbs_block_map(verbs, block) :
                                    ENOMEM;
    } while ((error == ENOMEM) &&
             uct_efa_verbs_block_halve(verbs, block, least));

    if (error == 0) {
        uct_efa_verbs_block_divide(verbs, block);
    }

    return error;
}

ucs_status_t uct_efa_verbs_buffers_init(uct_efa_verbs_t *verbs,
                                        const uct_efa_link_config_t *config)
{
    const uct_efa_verbs_domain_t *domain = verbs->domain;
    uct_efa_verbs_buffers_t *buffers     = &verbs->buffers;
    uct_efa_verbs_block_t *block         = &buffers->first;
    unsigned half_cq                     = domain->attr.max_cqe / 2;
    unsigned max_requests = ucs_min(domain->caps.max_send_wr, half_cq);
    unsigned max_recvs    = ucs_min(domain->caps.max_recv_wr, half_cq);
    int error;

    buffers->request_depth = ucs_min(config->tx_queue_len, max_requests);
    buffers->recv_depth    = ucs_min(config->rx_queue_len, max_recvs);
    buffers->requests      = ucs_calloc(buffers->request_depth,
                                        sizeof(*buffers->requests), "efa_requests");
    buffers->recvs = ucs_calloc(buffers->recv_depth, sizeof(*buffers->recvs),
                                "efa_recvs");
    if ((buffers->requests == NULL) || (buffers->recvs == NULL)) {
        uct_efa_error(verbs->name, "out of memory for the queues", "");
        return UCS_ERR_NO_MEMORY;
    }

    block->requests = ucs_min(buffers->request_depth,
                              UCT_EFA_VERBS_FIRST_REQUESTS);
    block->recvs    = ucs_min(buffers->recv_depth, UCT_EFA_VERBS_FIRST_RECVS);
    uct_efa_verbs_block_measure(verbs, block);
    error = uct_efa_verbs_block_create(verbs, block, UCT_EFA_VERBS_MIN_DEPTH);
    return (error == 0) ?
                   UCS_OK :
                   uct_efa_verbs_mem_log_error(domain, UCS_LOG_LEVEL_ERROR,
                                               "packet buffers", block->size,
                                               error);
}

void uct_efa_verbs_buffers_grow(uct_efa_verbs_t *verbs)
{
    uct_efa_verbs_buffers_t *buffers = &verbs->buffers;
    uct_efa_verbs_block_t *block     = &buffers->rest;
    size_t size                      = buffers->first.size;
    size_t usual_size;

    /* The messages can fill the send queue */
    block->requests = buffers->request_depth - buffers->request_count;
    block->recvs    = buffers->recv_depth - buffers->recv_count;
    block->messages = (size_t)block->requests * verbs->port.addr.mtu /
                      UCT_EFA_LINK_BUFFER_SIZE;
    uct_efa_verbs_block_measure(verbs, block);
    usual_size = size + block->size;
    if (uct_efa_verbs_block_create(verbs, block, 0) == 0) {
        size += block->size;
    }

    if (size < usual_size) {
        uct_efa_diag(verbs->name,
                     "locked memory is short, so the queues get %zu bytes and "
                     "not %zu",
                     "raise 'ulimit -l' for full speed", size, usual_size);
    }
}

void *uct_efa_verbs_get_buffer(uct_efa_link_t *link, uint32_t *lkey_p)
{
    uct_efa_verbs_t *verbs = ucs_derived_of(link, uct_efa_verbs_t);
    void **buffer          = verbs->buffers.free_messages;

    if (buffer != NULL) {
        verbs->buffers.free_messages = *buffer;
        *lkey_p                      = verbs->buffers.rest.mr->lkey;
    }

    return buffer;
}

void uct_efa_verbs_put_buffer(uct_efa_link_t *link, void *buffer)
{
    uct_efa_verbs_t *verbs = ucs_derived_of(link, uct_efa_verbs_t);

    *(void **)buffer             = verbs->buffers.free_messages;
    verbs->buffers.free_messages = buffer;
}

void uct_efa_verbs_buffers_cleanup(uct_efa_verbs_t *verbs)
{
    uct_efa_verbs_buffers_t *buffers = &verbs->buffers;

    ucs_free(buffers->requests);
    ucs_free(buffers->recvs);
    uct_efa_verbs_block_unmap(&buffers->first);
    uct_efa_verbs_block_unmap(&buffers->rest);
}
