/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Usage: ucp_pairs NAME PEER CONTEXTS WORKERS SIZE
 *
 * Opens so many workers in each of so many contexts, prints "ready", and waits for
 * the file "go". Each worker then connects to the same one of the process PEER,
 * and the two swap a message of SIZE bytes. The status is 0 if all were right. */

#include "check.h"

#include <ucp/api/ucp.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_WORKERS 16


static ucp_context_h contexts[MAX_WORKERS];
static ucp_worker_h workers[MAX_WORKERS];
static ucp_ep_h eps[MAX_WORKERS];
static unsigned count;


static FILE *open_file(const char *name, unsigned index, const char *mode)
{
    char path[64];
    FILE *file;

    snprintf(path, sizeof(path), "%s.%u", name, index);
    file = fopen(path, mode);
    CHECK(file != NULL);
    return file;
}

static void add_worker(ucp_context_h context, const char *name)
{
    ucp_worker_params_t params = {0};
    ucp_address_t *address;
    size_t length;
    FILE *file;

    CHECK(count < MAX_WORKERS);
    CHECK(ucp_worker_create(context, &params, &workers[count]) == UCS_OK);
    CHECK(ucp_worker_get_address(workers[count], &address, &length) == UCS_OK);
    file = open_file(name, count, "w");
    CHECK((fwrite(address, length, 1, file) == 1) && (fclose(file) == 0));
    ucp_worker_release_address(workers[count++], address);
}

static void connect_to(const char *peer, unsigned index)
{
    static char address[65536];
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address    = (ucp_address_t *)address};
    FILE *file             = open_file(peer, index, "r");

    CHECK((fread(address, 1, sizeof(address), file) > 0) &&
          (fclose(file) == 0));
    CHECK(ucp_ep_create(workers[index], &params, &eps[index]) == UCS_OK);
}

static void progress(void)
{
    unsigned i, events = 0;

    for (i = 0; i < count; ++i) {
        events += ucp_worker_progress(workers[i]);
    }

    if (events == 0) {
        usleep(1000);
    }
}

static void finish(ucs_status_ptr_t request)
{
    CHECK(!UCS_PTR_IS_ERR(request));
    if (request != NULL) {
        while (ucp_request_check_status(request) == UCS_INPROGRESS) {
            progress();
        }

        CHECK(ucp_request_check_status(request) == UCS_OK);
        ucp_request_free(request);
    }
}

/* A synchronous send has UCP compare the lanes that the two ends chose */
static void swap(unsigned index, size_t size)
{
    ucp_request_param_t param = {0};
    uint8_t *sent = malloc(size), *received = calloc(1, size);
    ucs_status_ptr_t receive;
    size_t i;

    CHECK((sent != NULL) && (received != NULL));
    for (i = 0; i < size; ++i) {
        sent[i] = (uint8_t)(1 + index + i + (i >> 11));
    }

    receive = ucp_tag_recv_nbx(workers[index], received, size, 0, 0, &param);
    finish(ucp_tag_send_sync_nbx(eps[index], sent, size, 0, &param));
    finish(receive);
    CHECK(memcmp(sent, received, size) == 0);
    free(sent);
    free(received);
}

/* Neither closes while the other may still need an answer */
static void wait_for_peer(const char *name, const char *peer)
{
    char path[64];

    fclose(open_file(name, MAX_WORKERS, "w"));
    snprintf(path, sizeof(path), "%s.%u", peer, MAX_WORKERS);
    while (access(path, F_OK) != 0) {
        progress();
    }
}

int main(int argc, char **argv)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                           .features   = UCP_FEATURE_TAG};
    unsigned i, context_count;

    setlinebuf(stdout);
    CHECK(argc == 6);
    context_count = strtoul(argv[3], NULL, 0);
    CHECK(context_count <= MAX_WORKERS);
    for (i = 0; i < context_count; ++i) {
        CHECK(ucp_init(&params, NULL, &contexts[i]) == UCS_OK);
        while (count < ((i + 1) * strtoul(argv[4], NULL, 0))) {
            add_worker(contexts[i], argv[1]);
        }
    }

    puts("ready");
    while (access("go", F_OK) != 0) {
        usleep(20000);
    }

    for (i = 0; i < count; ++i) {
        connect_to(argv[2], i);
    }

    for (i = 0; i < count; ++i) {
        swap(i, strtoul(argv[5], NULL, 0));
    }

    wait_for_peer(argv[1], argv[2]);
    while (count > 0) {
        ucp_worker_destroy(workers[--count]);
    }

    for (i = 0; i < context_count; ++i) {
        ucp_cleanup(contexts[i]);
    }

    return 0;
}
