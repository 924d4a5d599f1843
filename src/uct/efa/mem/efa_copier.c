/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_copier.h"

#include <ucs/debug/memtrack_int.h>
#include <ucs/time/time.h>

#include <sys/mman.h>

#define UCT_EFA_COPIER_BUFFER_SIZE (64 * UCS_KBYTE)
#define UCT_EFA_COPIER_QUEUE_LEN   4

/* Of a read that the device returns undone */
#define UCT_EFA_COPIER_TRIES 8

/* Seconds. A working device ends every request far sooner, if only by a timeout. */
#define UCT_EFA_COPIER_PATIENCE 30.0


void uct_efa_copier_init(uct_efa_copier_t *copier, uct_efa_domain_t *domain)
{
    *copier = (uct_efa_copier_t){.domain = domain, .mr = UCT_EFA_MR_NONE};
    pthread_mutex_init(&copier->lock, NULL);
}

/* Closing the link also takes back a request that the device still has */
static void uct_efa_copier_close(uct_efa_copier_t *copier)
{
    if (copier->link != NULL) {
        if (copier->self != NULL) {
            copier->link->ops->peer_destroy(copier->link, copier->self);
        }

        copier->link->ops->close(copier->link);
    }

    if (copier->buffer != NULL) {
        copier->domain->driver->mem_dereg(copier->domain, &copier->mr, NULL,
                                          NULL);
        munmap(copier->buffer, UCT_EFA_COPIER_BUFFER_SIZE);
    }

    copier->self   = NULL;
    copier->link   = NULL;
    copier->buffer = NULL;
    copier->mr     = UCT_EFA_MR_NONE;
}

void uct_efa_copier_cleanup(uct_efa_copier_t *copier)
{
    uct_efa_copier_close(copier);
    pthread_mutex_destroy(&copier->lock);
}

static ucs_status_t uct_efa_copier_open_buffer(uct_efa_copier_t *copier)
{
    uct_efa_mem_t mem = {.length      = UCT_EFA_COPIER_BUFFER_SIZE,
                         .dmabuf_fd   = -1,
                         .error_level = UCS_LOG_LEVEL_ERROR};
    ucs_status_t status;

    mem.address = mmap(NULL, mem.length, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mem.address == MAP_FAILED) {
        return UCS_ERR_NO_MEMORY;
    }

    copier->buffer = mem.address;
    status = copier->domain->driver->mem_reg(copier->domain, &mem, &copier->mr);
    return ((status == UCS_OK) && (copier->mr.lkey == UCT_EFA_LINK_NO_KEY)) ?
                   UCS_ERR_NO_MEMORY :
                   status;
}

static ucs_status_t uct_efa_copier_open_link(uct_efa_copier_t *copier)
{
    const uct_efa_driver_t *driver = copier->domain->driver;
    uct_efa_link_config_t config   = {.rx_queue_len   = UCT_EFA_COPIER_QUEUE_LEN,
                                      .tx_queue_len   = UCT_EFA_COPIER_QUEUE_LEN,
                                      .peer_queue_len = 1};
    uct_efa_device_desc_t *devices;
    ucs_status_t status;
    unsigned count;

    status = driver->query_devices(copier->domain, &devices, &count);
    if (status != UCS_OK) {
        return status;
    }

    status = (count > 0) ? driver->link_open(copier->domain, devices[0].name,
                                             &config, &copier->link) :
                           UCS_ERR_NO_DEVICE;
    ucs_free(devices);
    return (status == UCS_OK) ?
                   copier->link->ops->peer_create(copier->link,
                                                  &copier->link->attr.addr,
                                                  NULL, &copier->self) :
                   status;
}

static ucs_status_t uct_efa_copier_open(uct_efa_copier_t *copier)
{
    ucs_status_t status = UCS_OK;

    if ((copier->link == NULL) &&
        (((status = uct_efa_copier_open_buffer(copier)) != UCS_OK) ||
         ((status = uct_efa_copier_open_link(copier)) != UCS_OK))) {
        uct_efa_copier_close(copier);
        uct_efa_error(copier->domain->name,
                      "cannot open the queue that copies GPU memory: %s",
                      "see the message above, or set UCX_EFA_GPU_DIRECT=off to "
                      "have UCP copy it",
                      ucs_status_string(status));
    }

    return status;
}

static uct_efa_link_result_t
uct_efa_copier_try(uct_efa_copier_t *copier, const uct_efa_link_rdma_t *request)
{
    ucs_time_t end = ucs_get_time() +
                     ucs_time_from_sec(UCT_EFA_COPIER_PATIENCE);
    uct_efa_link_t *link = copier->link;
    int is_posted        = 0;
    const uct_efa_link_event_t *events;
    unsigned count;
    int is_late;

    /* The last poll comes after the deadline, as the process may have been stopped */
    do {
        is_late   = (ucs_get_time() > end);
        is_posted = is_posted || link->ops->rdma(link, copier->self, request);
        for (count = link->ops->poll(link, &events); count > 0; --count) {
            if (events[count - 1].type == UCT_EFA_LINK_EVENT_DONE) {
                return events[count - 1].result;
            }
        }
    } while (!is_late);

    return UCT_EFA_LINK_FAILED;
}

static ucs_status_t uct_efa_copier_read(uct_efa_copier_t *copier,
                                        const uct_efa_link_rdma_t *request)
{
    uct_efa_link_result_t result;
    unsigned tries = 0;
    int is_fault;

    do {
        result = uct_efa_copier_try(copier, request);
    } while (((result == UCT_EFA_LINK_NOT_READY) ||
              (result == UCT_EFA_LINK_UNKNOWN) ||
              (result == UCT_EFA_LINK_NOT_KNOWN)) &&
             (++tries < UCT_EFA_COPIER_TRIES));

    if (result == UCT_EFA_LINK_OK) {
        return UCS_OK;
    }

    is_fault = (result == UCT_EFA_LINK_LOCAL_FAULT) ||
               (result == UCT_EFA_LINK_REMOTE_FAULT);
    uct_efa_error(copier->domain->name,
                  "the device cannot copy %u bytes of GPU memory", "%s",
                  request->length,
                  is_fault ? "keep the memory allocated and registered until "
                             "operations on it have completed" :
                             "see 'dmesg' for the driver's report, or set "
                             "UCX_EFA_GPU_DIRECT=off to have UCP copy it");
    uct_efa_copier_close(copier);
    return UCS_ERR_IO_ERROR;
}

/* At most a buffer's worth, at the address @a gpu in the span */
static ucs_status_t uct_efa_copier_move(uct_efa_copier_t *copier,
                                        const uct_efa_span_t *span, void *gpu,
                                        void *data, size_t length,
                                        uct_efa_span_dir_t dir)
{
    uct_efa_link_rdma_t request = {.context = copier, .length = length};
    ucs_status_t status;

    if (dir == UCT_EFA_SPAN_WRITE) {
        memcpy(copier->buffer, data, length);
        request.remote_addr = (uintptr_t)copier->buffer;
        request.rkey        = copier->mr.rkey;
        request.buffer      = gpu;
        request.lkey        = span->lkey;
        return uct_efa_copier_read(copier, &request);
    }

    request.remote_addr = (uintptr_t)gpu;
    request.rkey        = span->rkey;
    request.buffer      = copier->buffer;
    request.lkey        = copier->mr.lkey;
    status              = uct_efa_copier_read(copier, &request);
    if (status == UCS_OK) {
        memcpy(data, copier->buffer, length);
    }

    return status;
}

ucs_status_t uct_efa_copier_copy(uct_efa_copier_t *copier,
                                 const uct_efa_span_t *span, size_t offset,
                                 void *data, size_t length,
                                 uct_efa_span_dir_t dir)
{
    ucs_status_t status;
    size_t done, size;

    pthread_mutex_lock(&copier->lock);
    status = uct_efa_copier_open(copier);
    for (done = 0; (done < length) && (status == UCS_OK); done += size) {
        size   = ucs_min(length - done, UCT_EFA_COPIER_BUFFER_SIZE);
        status = uct_efa_copier_move(
                copier, span, UCS_PTR_BYTE_OFFSET(span->buffer, offset + done),
                UCS_PTR_BYTE_OFFSET(data, done), size, dir);
    }

    pthread_mutex_unlock(&copier->lock);
    return status;
}
