/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "owner.h"

#include <stdlib.h>
#include <string.h>

#define OWNER_CHANS       4
#define OWNER_REGION_SIZE 12000
#define OWNER_GUARD_SIZE  64
#define OWNER_MEMORY_SIZE (OWNER_REGION_SIZE + (2 * OWNER_GUARD_SIZE))
#define OWNER_FILL        0xa5
#define OWNER_TIMEOUT     UCT_EFA_SEC
#define OWNER_LKEY        7

/* More turns of a loop at one instant are taken for a loop without end */
#define OWNER_MAX_TURNS 100000


typedef struct {
    uct_efa_chan_t *handle;
    int has_failed;
} owner_chan_t;


/* Freed by its last completion, so ASan reports one too many */
typedef struct {
    unsigned awaited;
    int is_read;
    size_t length;
    uint8_t data[] UCS_V_ALIGNED(8);
} owner_op_t;


static struct {
    uct_efa_core_t *core;
    uct_efa_regions_t *table;
    uct_efa_region_t regions[OWNER_REGIONS];
    uint8_t *memory[OWNER_REGIONS]; /* With guards; NULL once withdrawn */
    owner_chan_t chans[OWNER_CHANS];
    uint64_t now;
    unsigned outstanding;
    unsigned allowed_messages;
    int is_closing;
} owner;


static void owner_message(void *arg, uint8_t id, void *data, size_t length)
{
    FUZZ_CHECK(owner.allowed_messages-- > 0);
    FUZZ_CHECK((id < UCT_EFA_AM_ID_MAX) && (length <= UCT_EFA_AM_MAX));
    /* A handler may write over its message */
    memset(data, 0xff, length);
    fuzz_tally("message_delivered");
}

static void owner_complete(void *arg, void *comp, ucs_status_t status)
{
    owner_op_t *op = comp;

    if (status != UCS_OK) {
        fuzz_tally("operation_failed");
    } else {
        fuzz_tally(op->is_read ? "read_completed" : "operation_completed");
    }

    if (--op->awaited == 0) {
        --owner.outstanding;
        free(op);
    }
}

static void owner_call_unpack(void *arg, uct_efa_unpack_func_t func,
                              void *func_arg, const void *data, size_t length)
{
    func(func_arg, data, length);
}

static void owner_resume(void *arg)
{
    FUZZ_CHECK(((owner_chan_t *)arg)->handle != NULL);
}

static void owner_fail(void *arg, ucs_status_t status)
{
    owner_chan_t *chan = arg;
    uct_efa_failure_t failure;

    FUZZ_CHECK((chan->handle != NULL) && !chan->has_failed);
    FUZZ_CHECK(UCS_STATUS_IS_ERR(status));
    chan->has_failed = 1;
    uct_efa_chan_failure(chan->handle, &failure);
    FUZZ_CHECK(strlen(failure.text) > 0);
    fuzz_tally("channel_failed");
}

static void owner_expose(unsigned index, unsigned rights)
{
    uint8_t *memory = fuzz_alloc(OWNER_MEMORY_SIZE);

    memset(memory, OWNER_FILL, OWNER_MEMORY_SIZE);
    owner.memory[index]  = memory;
    owner.regions[index] = (uct_efa_region_t){0x4b4559 + index,
                                              (uintptr_t)memory +
                                                      OWNER_GUARD_SIZE,
                                              OWNER_REGION_SIZE,
                                              rights,
                                              0,
                                              0,
                                              0};
    FUZZ_CHECK(uct_efa_regions_add(owner.table, &owner.regions[index]) ==
               UCS_OK);
}

static void owner_withdraw(unsigned index)
{
    const uct_efa_region_t *region = &owner.regions[index];
    uint8_t *memory                = owner.memory[index];

    if (memory == NULL) {
        return;
    }

    FUZZ_CHECK(fuzz_is_filled(memory, OWNER_GUARD_SIZE, OWNER_FILL));
    FUZZ_CHECK(fuzz_is_filled(memory + OWNER_GUARD_SIZE + OWNER_REGION_SIZE,
                              OWNER_GUARD_SIZE, OWNER_FILL));
    if (!fuzz_is_filled(memory, OWNER_MEMORY_SIZE, OWNER_FILL)) {
        FUZZ_CHECK(region->rights != UCT_EFA_RIGHT_GET);
        fuzz_tally("region_written");
    }

    uct_efa_regions_remove(owner.table, region);
    owner.memory[index] = NULL;
    free(memory);
}

void owner_open(mock_link_t *link, fuzz_input_t *input)
{
    static const uct_efa_core_ops_t ops = {owner_message, owner_complete,
                                           owner_call_unpack, owner_resume,
                                           owner_fail};
    uct_efa_core_params_t params        = {.ops     = &ops,
                                           .name    = "mock",
                                           .link    = &link->mem.super,
                                           .id      = OWNER_ID,
                                           .timeout = OWNER_TIMEOUT};

    memset(&owner, 0, sizeof(owner));
    FUZZ_CHECK(uct_efa_regions_create(&owner.table) == UCS_OK);
    owner_expose(0,
                 UCT_EFA_RIGHT_PUT | UCT_EFA_RIGHT_GET | UCT_EFA_RIGHT_ATOMIC);
    owner_expose(1, UCT_EFA_RIGHT_GET);
    owner_expose(2, UCT_EFA_RIGHT_PUT);

    params.regions     = owner.table;
    params.psn         = -(uint32_t)fuzz_take(input, 1);
    params.credit_pool = (64 * UCS_KBYTE) << fuzz_choose(input, 10);
    FUZZ_CHECK(uct_efa_core_create(&params, &owner.core) == UCS_OK);
}

static void owner_disconnect(owner_chan_t *chan)
{
    if (chan->handle != NULL) {
        uct_efa_chan_destroy(chan->handle);
        *chan = (owner_chan_t){NULL, 0};
    }
}

void owner_close(void)
{
    unsigned i;

    FUZZ_CHECK(owner.outstanding == 0);
    uct_efa_core_destroy(owner.core);
    for (i = 0; i < OWNER_REGIONS; ++i) {
        owner_withdraw(i);
    }

    uct_efa_regions_destroy(owner.table);
}

uct_efa_core_t *owner_proto(void)
{
    return owner.core;
}

const uct_efa_region_t *owner_region(unsigned index)
{
    return &owner.regions[index];
}

unsigned owner_outstanding(void)
{
    return owner.outstanding;
}

static owner_op_t *owner_op_create(size_t length)
{
    owner_op_t *op = fuzz_alloc(sizeof(*op) + length);

    op->awaited = 1;
    op->length  = length;
    ++owner.outstanding;
    return op;
}

static void owner_op_discard(owner_op_t *op)
{
    --owner.outstanding;
    free(op);
}

static size_t owner_pack(void *dest, void *arg)
{
    const owner_op_t *op = arg;

    memcpy(dest, op->data, op->length);
    return op->length;
}

static void owner_unpack(void *arg, const void *data, size_t length)
{
    owner_op_t *op = arg;

    FUZZ_CHECK(length == op->length);
    memcpy(op->data, data, length);
}

static ucs_status_t owner_send(uct_efa_chan_t *chan, owner_op_t *op,
                               const uct_efa_span_t *iov, fuzz_input_t *input)
{
    static const uint8_t zeros[UCT_EFA_MAX_DIRECT];
    ucs_status_t status;
    size_t length;
    void *dest;

    switch (fuzz_choose(input, 3)) {
    case 0:
        if ((op->length >= sizeof(uint64_t)) &&
            uct_efa_chan_am_direct(chan, 1, 0, zeros, op->length, 0)) {
            return UCS_OK;
        }

        status = uct_efa_post_am_short(chan, 1, op->length % 8192, &dest);
        if (status == UCS_OK) {
            memset(dest, 0, op->length % 8192);
        }

        return status;
    case 1:
        return uct_efa_post_am_bcopy(chan, 2, UCT_EFA_AM_MAX, owner_pack, op,
                                     &length);
    default:
        length = ucs_min(UCT_EFA_AM_MAX - op->length, op->length % 100);
        if ((length % 2) &&
            uct_efa_chan_am_ahead(chan, 3, op->data, length, iov, owner.now)) {
            fuzz_tally("message_sent_ahead");
            return UCS_OK;
        }

        return uct_efa_post_am_zcopy(chan, 3, op->data, length, iov, 1, op);
    }
}

static ucs_status_t owner_access(uct_efa_chan_t *chan, owner_op_t *op,
                                 const uct_efa_span_t *iov, fuzz_input_t *input)
{
    uct_efa_remote_t remote = {0x10000, 0x77, iov->lkey};
    unsigned choice         = fuzz_choose(input, 7);
    size_t length;

    op->is_read = (choice < 3);
    switch (choice) {
    case 0:
        return uct_efa_post_get_zcopy(chan, &remote, iov, op);
    case 1:
        return uct_efa_post_get_bcopy(chan, &remote, op->length, owner_unpack,
                                      op, op);
    case 2:
        if (op->length >= 4) {
            return uct_efa_post_atomic(chan, &remote, UCT_EFA_ATOMIC_SWAP,
                                       (op->length < 8) ? 4 : 8, 1, 0, op->data,
                                       op);
        }

        return UCS_OK;
    case 3:
        return uct_efa_post_atomic(chan, &remote, UCT_EFA_ATOMIC_ADD, 8, 1, 0,
                                   NULL, NULL);
    case 4:
        return uct_efa_post_put_short(chan, &remote, op->data,
                                      ucs_min(op->length, 8192));
    case 5:
        return uct_efa_post_put_bcopy(chan, &remote, UCT_EFA_MAX_COPY,
                                      owner_pack, op, &length);
    default:
        return uct_efa_post_put_zcopy(chan, &remote, iov, op);
    }
}

static ucs_status_t
owner_control(uct_efa_chan_t *chan, owner_op_t *op, fuzz_input_t *input)
{
    switch (fuzz_choose(input, 5)) {
    case 0:
        return uct_efa_post_flush(chan, op);
    case 1:
        return uct_efa_post_fence(chan);
    case 2:
        return uct_efa_post_check(chan, op);
    case 3:
        return uct_efa_chan_cancel(chan, op);
    default:
        uct_efa_core_flush(owner.core, op, &op->awaited);
        return (op->awaited > 0) ? UCS_INPROGRESS : UCS_OK;
    }
}

static void owner_post(uct_efa_chan_t *chan, fuzz_input_t *input)
{
    unsigned choice    = fuzz_take(input, 1);
    owner_op_t *op     = owner_op_create(1 +
                                         fuzz_length(input, UCT_EFA_AM_MAX - 1));
    uct_efa_span_t iov = {op->data, op->length,
                          (choice & 0x80) ? OWNER_LKEY : UCT_EFA_LINK_NO_KEY, 0,
                          0};
    ucs_status_t status;

    uct_efa_chan_set_burst(chan, !!(choice & 0x40));
    if ((choice % 4) == 0) {
        status = owner_send(chan, op, &iov, input);
    } else if ((choice % 4) == 1) {
        status = owner_control(chan, op, input);
    } else {
        status = owner_access(chan, op, &iov, input);
    }

    if (status != UCS_INPROGRESS) {
        owner_op_discard(op);
    }

    if (status == UCS_ERR_NO_RESOURCE) {
        uct_efa_chan_wait(chan);
    }
}

static int owner_connect(owner_chan_t *chan)
{
    unsigned port            = (chan - owner.chans) % MOCK_PORTS;
    uct_efa_link_addr_t addr = MOCK_ADDRESS(port);

    return (chan->handle != NULL) ||
           (uct_efa_chan_create(owner.core, OWNER_PEER_ID + port, &addr, chan,
                                &chan->handle) == UCS_OK);
}

static void owner_start_closing(void)
{
    unsigned i;

    for (i = 0; i < OWNER_CHANS; ++i) {
        owner_disconnect(&owner.chans[i]);
    }

    owner.is_closing = 1;
    uct_efa_core_close(owner.core);
}

void owner_act(fuzz_input_t *input)
{
    owner_chan_t *chan = &owner.chans[fuzz_choose(input, OWNER_CHANS)];
    unsigned choice    = fuzz_choose(input, 32);

    if (owner.is_closing) {
        return;
    }

    if (choice == 31) {
        owner_start_closing();
    } else if (choice == 30) {
        owner_withdraw(fuzz_choose(input, OWNER_REGIONS));
    } else if (choice >= 28) {
        owner_disconnect(chan);
    } else if (!owner_connect(chan)) {
        return;
    } else if (choice == 27) {
        uct_efa_chan_invalidate(chan->handle);
    } else {
        owner_post(chan->handle, input);
    }
}

void owner_drive(uint64_t now, unsigned max_messages)
{
    unsigned turns = 0;

    owner.now              = now;
    owner.allowed_messages = max_messages;
    uct_efa_core_poll(owner.core, now, max_messages);
    owner.allowed_messages = 0;

    while ((max_messages > 0) && uct_efa_core_dispatch(owner.core)) {
        FUZZ_CHECK(++turns < OWNER_MAX_TURNS);
    }

    while (uct_efa_core_transmit(owner.core, now)) {
        FUZZ_CHECK(++turns < OWNER_MAX_TURNS);
    }
}
