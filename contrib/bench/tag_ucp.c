/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* tag_count.h by UCP, over the transport that UCX_TLS names. The buffers are
 * registered beforehand, as libfabric's are. */

#include "tag_count.h"

#include <ucp/api/ucp.h>

#include <err.h>
#include <stdlib.h>

#define TAG_FIELDS \
    (UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | \
     UCP_OP_ATTR_FIELD_MEMH)

struct tag_end {
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;
    ucp_mem_h memh;
    char *buffers;
    size_t size;
    unsigned unfinished;
};


static void tag_check(ucs_status_t status, const char *what)
{
    if (status != UCS_OK) {
        errx(1, "%s: %s", what, ucs_status_string(status));
    }
}

tag_end_t *tag_open(char *buffers, size_t size)
{
    ucp_params_t params         = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                   .features   = UCP_FEATURE_TAG};
    ucp_worker_params_t worker  = {0};
    ucp_mem_map_params_t memory = {.field_mask =
                                           UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                           UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                   .address = buffers,
                                   .length  = 2 * size};
    tag_end_t *end              = calloc(1, sizeof(*end));

    if (end == NULL) {
        err(1, "calloc");
    }

    end->buffers = buffers;
    end->size    = size;
    tag_check(ucp_init(&params, NULL, &end->context), "ucp_init");
    tag_check(ucp_worker_create(end->context, &worker, &end->worker),
              "ucp_worker_create");
    tag_check(ucp_mem_map(end->context, &memory, &end->memh), "ucp_mem_map");
    return end;
}

void tag_connect(tag_end_t *end, tag_end_t *peer)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
    ucp_address_t *address;
    size_t length;

    tag_check(ucp_worker_get_address(peer->worker, &address, &length),
              "ucp_worker_get_address");
    params.address = address;
    tag_check(ucp_ep_create(end->worker, &params, &end->ep), "ucp_ep_create");
    ucp_worker_release_address(peer->worker, address);
}

static void tag_done(void *request, ucs_status_t status, void *user_data)
{
    tag_end_t *end = user_data;

    tag_check(status, "a request");
    --end->unfinished;
    ucp_request_free(request);
}

static void tag_received(void *request, ucs_status_t status,
                         const ucp_tag_recv_info_t *info, void *user_data)
{
    tag_done(request, status, user_data);
}

static void tag_posted(tag_end_t *end, ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_PTR(request)) {
        ++end->unfinished;
    } else {
        tag_check(UCS_PTR_STATUS(request), "a post");
    }
}

void tag_recv(tag_end_t *end)
{
    ucp_request_param_t param = {.op_attr_mask = TAG_FIELDS,
                                 .cb.recv      = tag_received,
                                 .user_data    = end,
                                 .memh         = end->memh};

    tag_posted(end, ucp_tag_recv_nbx(end->worker, end->buffers + end->size,
                                     end->size, TAG_VALUE, UINT64_MAX, &param));
}

void tag_send(tag_end_t *end)
{
    ucp_request_param_t param = {.op_attr_mask = TAG_FIELDS,
                                 .cb.send      = tag_done,
                                 .user_data    = end,
                                 .memh         = end->memh};

    tag_posted(end, ucp_tag_send_nbx(end->ep, end->buffers, end->size,
                                     TAG_VALUE, &param));
}

unsigned tag_progress(tag_end_t *end)
{
    ucp_worker_progress(end->worker);
    return end->unfinished;
}

void tag_close(tag_end_t *end)
{
    ucp_worker_destroy(end->worker);
    ucp_mem_unmap(end->context, end->memh);
    ucp_cleanup(end->context);
    free(end);
}
