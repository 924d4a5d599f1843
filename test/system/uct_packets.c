/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Usage: uct_packets all|one|stuck
 *
 * Has interfaces of this process talk to each other, on the device "lo".
 *
 *   all    provokes each type of packet that a sound path can carry
 *   one    sends one message that fills a large packet
 *   stuck  the same, but its handler prints "stuck" and never returns
 */

#include <ucs/async/async_fwd.h>
#include <uct/api/uct.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* More senders than the receiver can give its largest loan of credit */
#define NODES 24

#define MESSAGE_ID 7
#define ADDEND     0x1122334455667788ul

#define CHECK(_condition) \
    do { \
        if (!(_condition)) { \
            fprintf(stderr, "line %d: not so: %s\n", __LINE__, #_condition); \
            exit(1); \
        } \
    } while (0)


typedef struct {
    uct_iface_h iface;
    uct_ep_h ep; /* To the first node */
} node_t;


static uct_component_h component;
static uct_worker_h worker;
static uct_md_h md;
static node_t nodes[NODES];
static unsigned node_count;
static size_t sent, received, failures;
static int is_stuck;


static ucs_status_t
on_message(void *arg, void *data, size_t size, unsigned flags)
{
    while (is_stuck) {
        puts("stuck");
        fflush(stdout);
        pause();
    }

    ++received;
    return UCS_OK;
}

static ucs_status_t on_failure(void *arg, uct_ep_h ep, ucs_status_t status)
{
    ++failures;
    return UCS_OK;
}

static void on_complete(uct_completion_t *comp)
{
}

static size_t pack(void *dest, void *size)
{
    memset(dest, 'm', *(size_t *)size);
    return *(size_t *)size;
}

static void open_domain(void)
{
    uct_component_attr_t attr = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
    uct_component_h *components;
    uct_md_config_t *config;
    unsigned count;

    CHECK(uct_query_components(&components, &count) == UCS_OK);
    do {
        CHECK(count > 0);
        component = components[--count];
        CHECK(uct_component_query(component, &attr) == UCS_OK);
    } while (strcmp(attr.name, "efa") != 0);

    uct_release_component_list(components);
    CHECK(uct_md_config_read(component, NULL, NULL, &config) == UCS_OK);
    CHECK(uct_md_open(component, "udp/efa", config, &md) == UCS_OK);
    uct_config_release(config);
}

static node_t *add_node(void)
{
    uct_iface_params_t params = {.field_mask =
                                         UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                                         UCT_IFACE_PARAM_FIELD_DEVICE |
                                         UCT_IFACE_PARAM_FIELD_ERR_HANDLER,
                                 .open_mode   = UCT_IFACE_OPEN_MODE_DEVICE,
                                 .mode.device = {"efa", "lo"},
                                 .err_handler = on_failure};
    node_t *node              = &nodes[node_count++];
    uct_iface_config_t *config;
    uct_ep_params_t ep_params;
    char address[128];

    CHECK(uct_md_iface_config_read(md, "efa", NULL, NULL, &config) == UCS_OK);
    CHECK(uct_iface_open(md, worker, &params, config, &node->iface) == UCS_OK);
    uct_config_release(config);
    uct_iface_set_am_handler(node->iface, MESSAGE_ID, on_message, NULL, 0);
    uct_iface_progress_enable(node->iface,
                              UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);

    CHECK(uct_iface_get_address(nodes->iface, (void *)address) == UCS_OK);
    ep_params = (uct_ep_params_t){.field_mask = UCT_EP_PARAM_FIELD_IFACE |
                                                UCT_EP_PARAM_FIELD_IFACE_ADDR,
                                  .iface      = node->iface,
                                  .iface_addr = (void *)address};
    CHECK((node == nodes) || (uct_ep_create(&ep_params, &node->ep) == UCS_OK));
    return node;
}

static void settle(const node_t *node)
{
    while ((uct_iface_flush(node->iface, 0, NULL) != UCS_OK) ||
           (received < sent)) {
        uct_worker_progress(worker);
    }
}

/* Sends until it has to wait, or until it has sent @a count */
static void send_messages(const node_t *node, size_t size, size_t count)
{
    while ((count-- > 0) &&
           (uct_ep_am_bcopy(node->ep, MESSAGE_ID, pack, &size, 0) >= 0)) {
        ++sent;
    }

    settle(node);
}

/* The receiver lends more each time that a sender has run out */
static void borrow(const node_t *node, unsigned rounds)
{
    size_t size = 60000;

    while (rounds-- > 0) {
        while (uct_ep_am_bcopy(node->ep, MESSAGE_ID, pack, &size, 0) >= 0) {
            ++sent;
        }

        /* Out of credit, and with the receiver not taking any, it asks */
        usleep(10000);
        settle(node);
    }
}

static void access_memory(const node_t *node)
{
    static uint64_t memory[4];
    uct_completion_t comp = {on_complete, 2, UCS_OK};
    uint64_t address      = (uintptr_t)memory;
    uint64_t value        = 5, fetched, got;
    uct_rkey_bundle_t key;
    char packed[128];
    uct_mem_h memh;

    CHECK(uct_md_mem_reg(md, memory, sizeof(memory), UCT_MD_MEM_ACCESS_ALL,
                         &memh) == UCS_OK);
    CHECK(uct_md_mkey_pack(md, memh, packed) == UCS_OK);
    CHECK(uct_rkey_unpack(component, packed, &key) == UCS_OK);
    printf("address=0x%016lx\n", address);

    CHECK(uct_ep_put_short(node->ep, &value, 8, address, key.rkey) == UCS_OK);
    CHECK(uct_ep_atomic64_fetch(node->ep, UCT_ATOMIC_OP_ADD, ADDEND, &fetched,
                                address, key.rkey, &comp) == UCS_INPROGRESS);
    CHECK(uct_ep_get_bcopy(node->ep, (uct_unpack_callback_t)(void *)memcpy,
                           &got, 8, address, key.rkey,
                           &comp) == UCS_INPROGRESS);
    settle(node);
    CHECK((comp.count == 0) && (fetched == value) && (got == (value + ADDEND)));

    CHECK(uct_md_mem_dereg(md, memh) == UCS_OK);
    CHECK(uct_ep_put_short(node->ep, &value, 8, address, key.rkey) == UCS_OK);
    while (failures == 0) {
        uct_worker_progress(worker);
    }

    uct_rkey_release(component, &key);
}

static void provoke_all(const node_t *node)
{
    unsigned i;

    send_messages(node, 5, 1);
    for (i = 0; i < 20; ++i) {
        send_messages(node, 5, 300);
    }

    CHECK(uct_ep_check(node->ep, 0, NULL) >= UCS_OK);
    settle(node);
    access_memory(node);

    while (node_count < (NODES - 1)) {
        borrow(add_node(), 2);
    }

    borrow(add_node(), 8);
}

int main(int argc, char **argv)
{
    ucs_async_context_t *async;

    CHECK(argc == 2);
    is_stuck = (strcmp(argv[1], "stuck") == 0);
    open_domain();
    CHECK(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX, &async) ==
          UCS_OK);
    CHECK(uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &worker) == UCS_OK);

    add_node();
    if (strcmp(argv[1], "all") == 0) {
        provoke_all(add_node());
    } else {
        send_messages(add_node(), 8000, 1);
    }

    while (node_count > 0) {
        uct_iface_close(nodes[--node_count].iface);
    }

    uct_worker_destroy(worker);
    ucs_async_context_destroy(async);
    uct_md_close(md);
    return 0;
}
