/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* A UCP program that sleeps when it has nothing to do, and outlives its peers.
 * Each process sends its name to the others five times a second, prints what it
 * hears, and ends when it is the last one left. They find each other through
 * files in the working directory.
 *
 *   cc -o heartbeat heartbeat.c -lucp -lucs
 *   ucx_efa_run ./heartbeat one two three     # its own name comes first
 *   ucx_efa_run ./heartbeat two one three
 *   ucx_efa_run ./heartbeat three one two     # now kill any of them
 *
 * Remove the *.address files before the next run. */

#include <ucp/api/ucp.h>

#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define BEAT_ID     0
#define BEAT_MS     200
#define MAX_ADDRESS 65536


typedef struct {
    const char *name;
    ucp_ep_h ep;         /* NULL once closed */
    ucs_status_t status; /* Why it failed */
} peer_t;


static void check(ucs_status_t status, const char *action)
{
    if (status != UCS_OK) {
        fprintf(stderr, "cannot %s: %s\n", action, ucs_status_string(status));
        exit(EXIT_FAILURE);
    }
}

static long now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * 1000) + (now.tv_nsec / 1000000);
}

static ucs_status_t on_beat(void *arg, const void *header, size_t header_length,
                            void *data, size_t length,
                            const ucp_am_recv_param_t *param)
{
    printf("heard %.*s\n", (int)header_length, (const char *)header);
    return UCS_OK;
}

/* This runs inside ucp_worker_progress, so closing the endpoint must wait */
static void on_failure(void *peer, ucp_ep_h ep, ucs_status_t status)
{
    ((peer_t *)peer)->status = status;
}

static ucp_worker_h open_worker(ucp_context_h *context_p)
{
    ucp_params_t params               = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                         .features   = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP};
    ucp_worker_params_t worker_params = {.field_mask = 0};
    ucp_am_handler_param_t handler    = {.id = BEAT_ID, .cb = on_beat};
    ucp_worker_h worker;

    handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                         UCP_AM_HANDLER_PARAM_FIELD_CB;
    check(ucp_init(&params, NULL, context_p), "start UCP");
    check(ucp_worker_create(*context_p, &worker_params, &worker),
          "create a worker");
    check(ucp_worker_set_am_recv_handler(worker, &handler), "set the handler");
    return worker;
}

static void publish_address(ucp_worker_h worker, const char *name)
{
    char path[PATH_MAX], draft[PATH_MAX];
    ucp_address_t *address;
    size_t length;
    FILE *file;

    check(ucp_worker_get_address(worker, &address, &length), "get the address");
    snprintf(path, sizeof(path), "%s.address", name);
    snprintf(draft, sizeof(draft), "%s.draft", name);

    /* Renamed, so that nobody reads half of it */
    file = fopen(draft, "wb");
    if ((file == NULL) || (fwrite(address, length, 1, file) != 1) ||
        (fclose(file) != 0) || (rename(draft, path) != 0)) {
        perror(path);
        exit(EXIT_FAILURE);
    }

    ucp_worker_release_address(worker, address);
}

static void connect_peer(ucp_worker_h worker, peer_t *peer)
{
    static char address[MAX_ADDRESS];
    ucp_ep_params_t params = {.address     = (ucp_address_t *)address,
                              .err_mode    = UCP_ERR_HANDLING_MODE_PEER,
                              .err_handler = {on_failure, peer}};
    char path[PATH_MAX];
    size_t length;
    FILE *file;

    snprintf(path, sizeof(path), "%s.address", peer->name);
    while ((file = fopen(path, "rb")) == NULL) {
        usleep(BEAT_MS * 1000);
    }

    length = fread(address, 1, sizeof(address), file);
    fclose(file);
    check((length > 0) ? UCS_OK : UCS_ERR_IO_ERROR, "read a peer's address");

    /* Without that mode and a handler, the peer's death would end this process */
    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                        UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                        UCP_EP_PARAM_FIELD_ERR_HANDLER;
    check(ucp_ep_create(worker, &params, &peer->ep), "connect");
}

/* A freed request goes on by itself, and a failure reaches on_failure */
static void send_beat(const peer_t *peer, const char *name)
{
    ucp_request_param_t param = {.op_attr_mask = 0};
    void *request;

    request = ucp_am_send_nbx(peer->ep, BEAT_ID, name, strlen(name), NULL, 0,
                              &param);
    if (UCS_PTR_IS_PTR(request)) {
        ucp_request_free(request);
    }
}

static void close_peer(ucp_worker_h worker, peer_t *peer)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags        = UCP_EP_CLOSE_FLAG_FORCE};
    void *request             = ucp_ep_close_nbx(peer->ep, &param);

    if (UCS_PTR_IS_PTR(request)) {
        while (ucp_request_check_status(request) == UCS_INPROGRESS) {
            ucp_worker_progress(worker);
        }

        ucp_request_free(request);
    }

    peer->ep = NULL;
}

/* The descriptor is good only once progress finds nothing and arming succeeds */
static void serve_until(ucp_worker_h worker, long deadline_ms)
{
    struct pollfd event = {.events = POLLIN};
    ucs_status_t status;
    long left_ms;

    check(ucp_worker_get_efd(worker, &event.fd), "get the event descriptor");
    while ((left_ms = deadline_ms - now_ms()) > 0) {
        if (ucp_worker_progress(worker) > 0) {
            continue;
        }

        status = ucp_worker_arm(worker);
        if (status != UCS_ERR_BUSY) {
            check(status, "arm the worker");
            poll(&event, 1, (int)left_ms);
        }
    }
}

/* Returns the number of peers that are left */
static int beat(ucp_worker_h worker, const char *name, peer_t *peers, int count)
{
    int alive = 0;

    for (peer_t *peer = peers; peer < (peers + count); ++peer) {
        if (peer->status == UCS_OK) {
            send_beat(peer, name);
            ++alive;
        } else if (peer->ep != NULL) {
            printf("lost %s: %s\n", peer->name,
                   ucs_status_string(peer->status));
            close_peer(worker, peer);
        }
    }

    return alive;
}

int main(int argc, char **argv)
{
    int count = argc - 2;
    ucp_context_h context;
    ucp_worker_h worker;
    peer_t *peers;

    if (count < 1) {
        fprintf(stderr, "Usage: heartbeat NAME PEER_NAME...\n");
        return EXIT_FAILURE;
    }

    setlinebuf(stdout);
    peers = calloc(count, sizeof(*peers));
    check((peers != NULL) ? UCS_OK : UCS_ERR_NO_MEMORY, "list the peers");

    worker = open_worker(&context);
    publish_address(worker, argv[1]);
    for (int i = 0; i < count; ++i) {
        peers[i].name = argv[i + 2];
        connect_peer(worker, &peers[i]);
    }

    while (beat(worker, argv[1], peers, count) > 0) {
        serve_until(worker, now_ms() + BEAT_MS);
    }

    ucp_worker_destroy(worker);
    ucp_cleanup(context);
    free(peers);
    return EXIT_SUCCESS;
}
