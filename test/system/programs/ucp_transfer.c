/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Moves data between new buffers of two UCP processes, and checks every byte.
 *
 *   ucp_transfer a|b none|peer STEP...
 *
 * The second word is the mode of error handling. Both processes get the same
 * steps, and print "STEP: STATUS" for each. Process a is the initiator.
 *
 *   tag|put|get|add KIND_AT_A KIND_AT_B SIZE    a kind is "host" or "gpu"
 *   free                                        frees the buffers of all steps
 *
 * TRANSFER_GPU in the environment selects a GPU before UCP starts. Without it,
 * GPU 0 is taken when a step needs one.
 * The last line tells how many bytes the program itself had CUDA copy. */

#include "check.h"

#include <ucp/api/ucp.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_BUFFERS 256
#define MAX_ADDRESS 65536

/* The CUDA driver is loaded only if a step needs it */
#define CUDA(_name, ...) \
    CHECK(((int (*)())dlsym(cuda_driver(), _name))(__VA_ARGS__) == 0)

enum {
    TAG_DATA,
    TAG_CONTROL
};

typedef struct {
    void *data;
    size_t size;
    int is_gpu;
} buffer_t;

typedef struct {
    uint64_t address;
    char rkey[2048];
} window_t;


static const ucp_request_param_t plain;
static ucp_context_h context;
static ucp_worker_h worker;
static ucp_ep_h ep;
static int is_initiator;
static buffer_t buffers[MAX_BUFFERS];
static unsigned buffer_count;
static size_t own_copy_bytes;


static void *cuda_driver(void)
{
    static void *library;
    const char *gpu = getenv("TRANSFER_GPU");
    void *cuda_context;

    if (library == NULL) {
        CHECK((library = dlopen("libcuda.so.1", RTLD_NOW)) != NULL);
        CUDA("cuInit", 0);
        CUDA("cuDevicePrimaryCtxRetain", &cuda_context,
             (gpu != NULL) ? (int)strtol(gpu, NULL, 10) : 0);
        CUDA("cuCtxSetCurrent", cuda_context);
    }

    return library;
}

static uint8_t pattern(unsigned number, size_t offset)
{
    return (uint8_t)(((size_t)number * 31) + offset + (offset >> 11));
}

static const buffer_t *
new_buffer(const char *kind, size_t size, unsigned number)
{
    buffer_t *buffer = &buffers[buffer_count++];
    uint8_t *bytes   = malloc(size);
    size_t i;

    CHECK((buffer_count <= MAX_BUFFERS) && (bytes != NULL));
    for (i = 0; i < size; ++i) {
        bytes[i] = pattern(number, i);
    }

    *buffer = (buffer_t){bytes, size, strcmp(kind, "gpu") == 0};
    if (buffer->is_gpu) {
        CUDA("cuMemAlloc_v2", &buffer->data, size);
        CUDA("cuMemcpyHtoD_v2", buffer->data, bytes, size);
        own_copy_bytes += size;
        free(bytes);
    }

    return buffer;
}

static void check(const buffer_t *buffer, unsigned number)
{
    uint8_t *copy        = buffer->is_gpu ? malloc(buffer->size) : NULL;
    const uint8_t *bytes = buffer->is_gpu ? copy : buffer->data;
    size_t i;

    CHECK(bytes != NULL);
    if (buffer->is_gpu) {
        CUDA("cuMemcpyDtoH_v2", copy, buffer->data, buffer->size);
        own_copy_bytes += buffer->size;
    }

    for (i = 0; i < buffer->size; ++i) {
        CHECK(bytes[i] == pattern(number, i));
    }

    free(copy);
}

static void free_buffers(void)
{
    for (; buffer_count > 0; --buffer_count) {
        if (buffers[buffer_count - 1].is_gpu) {
            CUDA("cuMemFree_v2", buffers[buffer_count - 1].data);
        } else {
            free(buffers[buffer_count - 1].data);
        }
    }
}

/* A short nap leaves the CPU to the peer, and needs no wakeup from CUDA */
static ucs_status_t finish(ucs_status_ptr_t request)
{
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }

    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
        if (ucp_worker_progress(worker) == 0) {
            usleep(20);
        }
    }

    ucp_request_free(request);
    return status;
}

static ucs_status_t pass(void *data, size_t size, ucp_tag_t tag, int is_sender)
{
    return finish(is_sender ? ucp_tag_send_nbx(ep, data, size, tag, &plain) :
                              ucp_tag_recv_nbx(worker, data, size, tag,
                                               UINT64_MAX, &plain));
}

static ucs_status_t initiate(const char *op, const buffer_t *buffer)
{
    ucp_request_param_t atomic = {.op_attr_mask =
                                          UCP_OP_ATTR_FIELD_DATATYPE |
                                          UCP_OP_ATTR_FIELD_REPLY_BUFFER,
                                  .datatype     = ucp_dt_make_contig(8),
                                  .reply_buffer = buffer->data};
    ucs_status_ptr_t request;
    ucs_status_t status;
    uint64_t one = 1;
    window_t window;
    ucp_rkey_h rkey;

    CHECK(pass(&window, sizeof(window), TAG_CONTROL, 0) == UCS_OK);
    CHECK(ucp_ep_rkey_unpack(ep, window.rkey, &rkey) == UCS_OK);
    if (strcmp(op, "put") == 0) {
        request = ucp_put_nbx(ep, buffer->data, buffer->size, window.address,
                              rkey, &plain);
    } else if (strcmp(op, "get") == 0) {
        request = ucp_get_nbx(ep, buffer->data, buffer->size, window.address,
                              rkey, &plain);
    } else {
        request = ucp_atomic_op_nbx(ep, UCP_ATOMIC_OP_ADD, &one, 1,
                                    window.address, rkey, &atomic);
    }

    status = finish(request);
    if (status == UCS_OK) {
        status = finish(ucp_ep_flush_nbx(ep, &plain));
    }

    ucp_rkey_destroy(rkey);
    return (status == UCS_OK) ? pass(NULL, 0, TAG_CONTROL, 1) : status;
}

static ucs_status_t expose(const buffer_t *buffer)
{
    ucp_mem_map_params_t params = {.field_mask =
                                           UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                           UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                   .address = buffer->data,
                                   .length  = buffer->size};
    window_t window             = {.address = (uintptr_t)buffer->data};
    ucp_mem_h memh;
    ucs_status_t status = ucp_mem_map(context, &params, &memh);
    size_t size;
    void *rkey;

    if (status != UCS_OK) {
        return status;
    }

    CHECK(ucp_rkey_pack(context, memh, &rkey, &size) == UCS_OK);
    CHECK(size <= sizeof(window.rkey));
    memcpy(window.rkey, rkey, size);
    ucp_rkey_buffer_release(rkey);
    CHECK(pass(&window, sizeof(window), TAG_CONTROL, 1) == UCS_OK);
    CHECK(pass(NULL, 0, TAG_CONTROL, 0) == UCS_OK);
    return ucp_mem_unmap(context, memh);
}

static ucs_status_t run_step(const char *step, unsigned number)
{
    char op[8] = "", kinds[2][8] = {""}, size[24] = "";
    const buffer_t *buffer;
    ucs_status_t status;
    int is_source;

    sscanf(step, "%7s %7s %7s %23s", op, kinds[1], kinds[0], size);
    if (strcmp(op, "free") == 0) {
        free_buffers();
        return UCS_OK;
    }

    is_source = (is_initiator != (strcmp(op, "get") == 0));
    buffer    = new_buffer(kinds[is_initiator], strtoul(size, NULL, 0),
                           number + !is_source);
    if (strcmp(op, "tag") == 0) {
        status = pass(buffer->data, buffer->size, TAG_DATA, is_source);
    } else {
        status = is_initiator ? initiate(op, buffer) : expose(buffer);
    }

    if ((status == UCS_OK) && !is_source && (strcmp(op, "add") != 0)) {
        check(buffer, number);
    }

    return status;
}

static void on_error(void *arg, ucp_ep_h failed, ucs_status_t status)
{
}

/* The addresses pass through files that are named after their owners */
static void connect_to_peer(int handles_errors)
{
    static char other[MAX_ADDRESS];
    ucp_ep_params_t params = {.field_mask  = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address     = (ucp_address_t *)other,
                              .err_mode    = UCP_ERR_HANDLING_MODE_PEER,
                              .err_handler = {on_error, NULL}};
    const char *names[]    = {"address.b", "address.a", "new.b", "new.a"};
    ucp_address_t *address;
    size_t length;
    FILE *file;

    CHECK(ucp_worker_get_address(worker, &address, &length) == UCS_OK);
    CHECK((file = fopen(names[2 + is_initiator], "w")) != NULL);
    CHECK((fwrite(address, length, 1, file) == 1) && (fclose(file) == 0));
    CHECK(rename(names[2 + is_initiator], names[is_initiator]) == 0);
    ucp_worker_release_address(worker, address);
    while ((file = fopen(names[!is_initiator], "r")) == NULL) {
        usleep(10000);
    }

    CHECK(fread(other, 1, sizeof(other), file) > 0);
    fclose(file);
    unlink(names[!is_initiator]);
    if (handles_errors) {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                             UCP_EP_PARAM_FIELD_ERR_HANDLER;
    }

    CHECK(ucp_ep_create(worker, &params, &ep) == UCS_OK);
}

static void meet(void)
{
    CHECK(pass(NULL, 0, TAG_CONTROL, is_initiator) == UCS_OK);
    CHECK(pass(NULL, 0, TAG_CONTROL, !is_initiator) == UCS_OK);
}

int main(int argc, char **argv)
{
    ucp_params_t params               = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                         .features   = UCP_FEATURE_TAG | UCP_FEATURE_RMA |
                                                     UCP_FEATURE_AMO64};
    ucp_worker_params_t worker_params = {0};
    ucs_status_t status               = UCS_OK;
    int i;

    setlinebuf(stdout);
    CHECK(argc >= 3);
    is_initiator = (strcmp(argv[1], "a") == 0);
    if (getenv("TRANSFER_GPU") != NULL) {
        cuda_driver();
    }

    CHECK(ucp_init(&params, NULL, &context) == UCS_OK);
    CHECK(ucp_worker_create(context, &worker_params, &worker) == UCS_OK);
    connect_to_peer(strcmp(argv[2], "peer") == 0);
    meet();
    for (i = 3; (i < argc) && (status == UCS_OK); ++i) {
        status = run_step(argv[i], i);
        printf("%s: %s\n", argv[i], ucs_status_string(status));
    }

    if (status == UCS_OK) {
        meet();
    }

    ucp_worker_destroy(worker);
    ucp_cleanup(context);
    free_buffers();
    printf("own_copy_bytes=%zu\n", own_copy_bytes);
    return status != UCS_OK;
}
