/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Remote keys. An input damages a packed key, and uses it on the interface's
 * own memory. Whatever the key claims, the access succeeds just if its secret
 * is intact and the real region allows it. */

#include "host.h"

#include <uct/efa/base/efa_md.h>

#include <stdlib.h>

#define REGION_SIZE 4096
#define GUARD_SIZE  256
#define MEMORY_SIZE (REGION_SIZE + (2 * GUARD_SIZE))
#define OLD_BYTE    0xa5
#define NEW_BYTE    0x3c


typedef enum {
    ACCESS_PUT,
    ACCESS_GET,
    ACCESS_SWAP,
    ACCESS_LAST
} access_kind_t;


typedef struct {
    access_kind_t kind;
    uint64_t offset; /* From the region's start; may wrap */
    size_t length;
    uint8_t *buffer;
} access_t;


static const unsigned needed_rights[ACCESS_LAST] = {
        UCT_MD_MEM_ACCESS_REMOTE_PUT, UCT_MD_MEM_ACCESS_REMOTE_GET,
        UCT_MD_MEM_ACCESS_REMOTE_ATOMIC};

static host_t host;
static uint8_t memory[MEMORY_SIZE] UCS_V_ALIGNED(8);


int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    host_open(&host);
    return 0;
}

static void completed(uct_completion_t *comp)
{
}

static ucs_status_t post(uct_ep_h ep, const access_t *access, uct_rkey_t rkey,
                         uct_completion_t *comp)
{
    uint64_t address = (uintptr_t)memory + GUARD_SIZE + access->offset;
    uct_iov_t iov    = {access->buffer, access->length, NULL, 0, 1};

    switch (access->kind) {
    case ACCESS_PUT:
        return uct_ep_put_zcopy(ep, &iov, 1, address, rkey, comp);
    case ACCESS_GET:
        return uct_ep_get_zcopy(ep, &iov, 1, address, rkey, comp);
    default:
        return uct_ep_atomic64_fetch(ep, UCT_ATOMIC_OP_SWAP,
                                     NEW_BYTE * 0x0101010101010101ul,
                                     (uint64_t *)access->buffer, address, rkey,
                                     comp);
    }
}

static ucs_status_t perform(const access_t *access, const void *packed)
{
    uct_completion_t comp = {completed, 1, UCS_OK};
    uct_rkey_bundle_t rkey;
    ucs_status_t status;
    uct_ep_h ep;

    status = uct_rkey_unpack(&uct_efa_component, packed, &rkey);
    if (status != UCS_OK) {
        return status;
    }

    FUZZ_CHECK(host_connect(&host, host.dev_addr, host.iface_addr, &ep) ==
               UCS_OK);
    host.errors = 0;
    status      = post(ep, access, rkey.rkey, &comp);
    if (status == UCS_INPROGRESS) {
        while ((comp.count > 0) ||
               ((comp.status != UCS_OK) && (host.errors == 0))) {
            uct_iface_progress(host.iface);
        }

        status = comp.status;
        FUZZ_CHECK(host.errors == (status != UCS_OK));
    }

    uct_ep_destroy(ep);
    uct_rkey_release(&uct_efa_component, &rkey);
    return status;
}

static access_t choose_access(fuzz_input_t *input)
{
    access_t access = {.kind = fuzz_choose(input, ACCESS_LAST), .length = 8};

    if (access.kind != ACCESS_SWAP) {
        access.length = 1 + fuzz_length(input, REGION_SIZE - 1);
    }

    access.offset = fuzz_length(input, REGION_SIZE - access.length);
    access.offset += fuzz_delta(input);
    access.buffer = memset(fuzz_alloc(access.length), NEW_BYTE, access.length);
    return access;
}

static int is_allowed(const access_t *access, unsigned rights)
{
    return (rights & needed_rights[access->kind]) &&
           (access->offset <= (REGION_SIZE - access->length)) &&
           ((access->kind != ACCESS_SWAP) || ((access->offset % 8) == 0));
}

static void check_effect(const access_t *access, int is_done)
{
    int has_read = is_done && (access->kind != ACCESS_PUT);
    uint8_t *target;

    FUZZ_CHECK(fuzz_is_filled(access->buffer, access->length,
                              has_read ? OLD_BYTE : NEW_BYTE));
    if (is_done && (access->kind != ACCESS_GET)) {
        target = memory + GUARD_SIZE + access->offset;
        FUZZ_CHECK(fuzz_is_filled(target, access->length, NEW_BYTE));
        memset(target, OLD_BYTE, access->length);
    }

    FUZZ_CHECK(fuzz_is_filled(memory, MEMORY_SIZE, OLD_BYTE));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uct_efa_rkey_t *packed = fuzz_alloc(sizeof(*packed));
    fuzz_input_t input     = {data, size};
    access_t access        = choose_access(&input);
    unsigned rights        = UCT_MD_MEM_ACCESS_ALL;
    uint64_t secret;
    uct_mem_h memh;
    int is_done;

    if (fuzz_choose(&input, 2)) {
        rights &= ~needed_rights[fuzz_choose(&input, ACCESS_LAST)];
    }

    memset(memory, OLD_BYTE, MEMORY_SIZE);
    FUZZ_CHECK(uct_md_mem_reg(host.md, memory + GUARD_SIZE, REGION_SIZE, rights,
                              &memh) == UCS_OK);
    FUZZ_CHECK(uct_md_mkey_pack(host.md, memh, packed) == UCS_OK);
    secret = packed->key;
    fuzz_damage(&input, packed, sizeof(*packed), 8);

    is_done = (perform(&access, packed) == UCS_OK);
    FUZZ_CHECK(is_done ==
               ((packed->key == secret) && is_allowed(&access, rights)));
    check_effect(&access, is_done);
    fuzz_tally(is_done ? "accepted" : "refused");

    FUZZ_CHECK(uct_md_mem_dereg(host.md, memh) == UCS_OK);
    free(access.buffer);
    free(packed);
    return 0;
}
