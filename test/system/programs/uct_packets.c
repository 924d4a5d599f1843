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

#include "../../../contrib/bench/uct_node.h"
#include "check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* More senders than the receiver can give its largest loan of credit */
#define MEMBERS 24

/* Well over the sends to one peer after which the UDP link connects a socket to
 * it */
#define WARM_UP 300

#define MESSAGE_ID 7
#define ADDEND     0x1122334455667788ul


typedef struct {
    node_t node;
    uct_ep_h ep; /* To the first of them */
} member_t;


static member_t members[MEMBERS];
static unsigned member_count;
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

static member_t *add_member(void)
{
    member_t *member = &members[member_count++];

    node_init(&member->node, "efa", "lo");
    member->node.on_failure = on_failure;
    node_open(&member->node);
    uct_iface_set_am_handler(member->node.iface, MESSAGE_ID, on_message, NULL,
                             0);
    if (member != members) {
        member->ep = node_connect(&member->node, &members->node);
    }

    return member;
}

static void progress(void)
{
    unsigned i;

    for (i = 0; i < member_count; ++i) {
        uct_worker_progress(members[i].node.worker);
    }
}

static void settle(const member_t *member)
{
    while ((uct_iface_flush(member->node.iface, 0, NULL) != UCS_OK) ||
           (received < sent)) {
        progress();
    }
}

/* Sends until it has to wait, or until it has sent @a count */
static void send_messages(const member_t *member, size_t size, size_t count)
{
    while ((count-- > 0) &&
           (uct_ep_am_bcopy(member->ep, MESSAGE_ID, pack, &size, 0) >= 0)) {
        ++sent;
    }

    settle(member);
}

/* The receiver lends more each time that a sender has run out */
static void borrow(const member_t *member, unsigned rounds)
{
    size_t size = 60000;

    while (rounds-- > 0) {
        while (uct_ep_am_bcopy(member->ep, MESSAGE_ID, pack, &size, 0) >= 0) {
            ++sent;
        }

        /* Out of credit, and with the receiver not taking any, it asks */
        usleep(10000);
        settle(member);
    }
}

static void access_memory(const member_t *member)
{
    static uint64_t memory[4];
    const node_t *target  = &members->node;
    uct_completion_t comp = {on_complete, 2, UCS_OK};
    uint64_t address      = (uintptr_t)memory;
    uint64_t value        = 5, fetched, got;
    uct_rkey_bundle_t key;
    char packed[128];
    uct_mem_h memh;

    CHECK(uct_md_mem_reg(target->md, memory, sizeof(memory),
                         UCT_MD_MEM_ACCESS_ALL, &memh) == UCS_OK);
    CHECK(uct_md_mkey_pack(target->md, memh, packed) == UCS_OK);
    CHECK(uct_rkey_unpack(member->node.component, packed, &key) == UCS_OK);
    printf("address=0x%016lx\n", address);

    CHECK(uct_ep_put_short(member->ep, &value, 8, address, key.rkey) == UCS_OK);
    CHECK(uct_ep_atomic64_fetch(member->ep, UCT_ATOMIC_OP_ADD, ADDEND, &fetched,
                                address, key.rkey, &comp) == UCS_INPROGRESS);
    CHECK(uct_ep_get_bcopy(member->ep, (uct_unpack_callback_t)(void *)memcpy,
                           &got, 8, address, key.rkey,
                           &comp) == UCS_INPROGRESS);
    settle(member);
    CHECK((comp.count == 0) && (fetched == value) && (got == (value + ADDEND)));

    CHECK(uct_md_mem_dereg(target->md, memh) == UCS_OK);
    CHECK(uct_ep_put_short(member->ep, &value, 8, address, key.rkey) == UCS_OK);
    while (failures == 0) {
        progress();
    }

    uct_rkey_release(member->node.component, &key);
}

static void provoke_all(const member_t *member)
{
    unsigned i;

    send_messages(member, 5, 1);
    for (i = 0; i < 20; ++i) {
        send_messages(member, 5, 300);
    }

    CHECK(uct_ep_check(member->ep, 0, NULL) >= UCS_OK);
    settle(member);
    access_memory(member);

    while (member_count < (MEMBERS - 1)) {
        borrow(add_member(), 2);
    }

    member = add_member();
    for (i = 0; i < WARM_UP; ++i) {
        send_messages(member, 5, 1);
    }

    borrow(member, 8);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    is_stuck = (strcmp(argv[1], "stuck") == 0);

    add_member();
    if (strcmp(argv[1], "all") == 0) {
        provoke_all(add_member());
    } else {
        send_messages(add_member(), 8000, 1);
    }

    while (member_count > 0) {
        node_close(&members[--member_count].node);
    }

    return 0;
}
