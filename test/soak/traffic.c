/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "traffic.h"
#include "board.h"
#include "util.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MESSAGE_BITS 21
#define MESSAGE_MAX  (1ul << MESSAGE_BITS)
#define MAX_MESSAGES 64 /* In a round */
#define MAX_ADDS     64
#define RECEIVES     4
#define MAX_REQUESTS (MAX_MESSAGES + (3 * LANES) + (WORDS * MAX_ADDS) + 1)


typedef struct {
    void *handle; /* NULL once it has completed */
    const char *what;
    const void *result; /* Must then equal 'expected', unless NULL */
    const void *expected;
    size_t length;
} request_t;


typedef struct {
    size_t offset;
    size_t length;
} range_t;


typedef struct {
    range_t unread; /* Was put, and has yet to be read back */
    uint8_t sources[2][LANE_SIZE];
    uint8_t result[LANE_SIZE];
} lane_t;


typedef struct {
    int is_unread;
    uint64_t value;
    uint64_t operand;
    uint64_t result;
    uint64_t expected;
} word_t;


typedef struct {
    void *handle;
    int is_done;
    ucs_status_t status;
    size_t length;
    uint8_t data[MESSAGE_MAX];
} receive_t;


struct traffic {
    traffic_params_t params;
    traffic_state_t state;
    uint64_t random;
    int is_stopped;
    unsigned request_count;
    request_t requests[MAX_REQUESTS];
    lane_t lanes[LANES];
    word_t words[WORDS];
    receive_t receives[RECEIVES];
    uint8_t shadow[REGION_SIZE]; /* What the other side's memory must hold */
    uint8_t outbox[2 * MESSAGE_MAX];
};


traffic_t *traffic_create(void)
{
    traffic_t *traffic = malloc(sizeof(*traffic));

    /* Touched now, so that using it later does not look like growth */
    CHECK(traffic != NULL);
    explicit_bzero(traffic, sizeof(*traffic));
    return traffic;
}

void traffic_destroy(traffic_t *traffic)
{
    free(traffic);
}

const traffic_state_t *traffic_state(const traffic_t *traffic)
{
    return &traffic->state;
}

static void note_status(traffic_t *traffic, ucs_status_t status)
{
    if (traffic->state.error == UCS_OK) {
        traffic->state.error = status;
    }
}

static void
check_request(traffic_t *traffic, const request_t *request, ucs_status_t status)
{
    note_status(traffic, status);
    /* After an error, what came before this one may not have been applied */
    if ((traffic->state.error == UCS_OK) && (request->result != NULL)) {
        expect_same(request->what, request->result, request->expected,
                    request->length);
        board->totals.checked_bytes += request->length;
    }
}

static void track(traffic_t *traffic, request_t request)
{
    if (UCS_PTR_IS_PTR(request.handle)) {
        CHECK(traffic->request_count < MAX_REQUESTS);
        traffic->requests[traffic->request_count++] = request;
        ++traffic->state.sending;
    } else {
        check_request(traffic, &request, UCS_PTR_STATUS(request.handle));
    }
}

/* Both sides can tell what each message holds. Returns its length. */
static size_t write_message(uint64_t seed, uint64_t number, void *buffer)
{
    uint64_t random = seed ^ random_next(&number);
    size_t length   = random_size(&random, MESSAGE_BITS);

    pattern_fill(buffer, length, random_next(&random));
    return length;
}

static size_t post_message(traffic_t *traffic, uint8_t *data, int is_sync)
{
    const traffic_params_t *params = &traffic->params;
    size_t length = write_message(params->seed, traffic->state.sent++, data);
    ucp_request_param_t plain = {0};
    void *handle;

    handle = (is_sync ? ucp_tag_send_sync_nbx :
                        ucp_tag_send_nbx)(params->ep, data, length, params->tag,
                                          &plain);
    track(traffic, (request_t){handle, "a message", NULL, NULL, length});
    return length;
}

static void post_messages(traffic_t *traffic)
{
    unsigned count = random_size(&traffic->random, 6);
    size_t used    = 0;

    for (; (count > 0) && (used <= MESSAGE_MAX); --count) {
        used += post_message(traffic, traffic->outbox + used,
                             random_below(&traffic->random, 8) == 0);
    }
}

static void received(void *request, ucs_status_t status,
                     const ucp_tag_recv_info_t *info, void *arg)
{
    receive_t *receive = arg;

    (void)request;
    receive->is_done = 1;
    receive->status  = status;
    receive->length  = (status == UCS_OK) ? info->length : 0;
}

static void post_receive(traffic_t *traffic, receive_t *receive)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK |
                                                 UCP_OP_ATTR_FIELD_USER_DATA |
                                                 UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
                                 .cb.recv   = received,
                                 .user_data = receive};

    receive->is_done = 0;
    receive->handle  = ucp_tag_recv_nbx(traffic->params.worker, receive->data,
                                        MESSAGE_MAX, traffic->params.tag,
                                        UINT64_MAX, &param);
    CHECK(UCS_PTR_IS_PTR(receive->handle));
    ++traffic->state.receiving;
}

static void check_message(traffic_t *traffic, const receive_t *receive)
{
    static uint8_t expected[MESSAGE_MAX];
    size_t length = write_message(traffic->params.other_seed,
                                  traffic->state.received, expected);

    if (receive->length != length) {
        die("message %lu has %zu bytes, not %zu", traffic->state.received,
            receive->length, length);
    }

    expect_same("a message", receive->data, expected, length);
    board->totals.checked_bytes += length;
    ++board->totals.messages;
}

static int collect_receive(traffic_t *traffic)
{
    receive_t *receive = &traffic->receives[traffic->state.received % RECEIVES];

    if ((receive->handle == NULL) || !receive->is_done) {
        return 0;
    }

    ucp_request_free(receive->handle);
    receive->handle = NULL;
    --traffic->state.receiving;
    if (receive->status == UCS_OK) {
        check_message(traffic, receive);
    } else if (!traffic->is_stopped) {
        note_status(traffic, receive->status);
    }

    ++traffic->state.received;
    if (!traffic->is_stopped) {
        post_receive(traffic, receive);
    }

    return 1;
}

static range_t choose_range(traffic_t *traffic, unsigned lane)
{
    size_t length = random_size(&traffic->random, LANE_BITS);

    length += (length == 0);
    return (range_t){(lane * LANE_SIZE) + random_below(&traffic->random,
                                                       LANE_SIZE - length + 1),
                     length};
}

static void post_put(traffic_t *traffic, range_t range, uint8_t *source)
{
    const traffic_params_t *params = &traffic->params;
    ucp_request_param_t plain      = {0};
    void *handle;

    pattern_fill(source, range.length, random_next(&traffic->random));
    memcpy(traffic->shadow + range.offset, source, range.length);
    handle = ucp_put_nbx(params->ep, source, range.length,
                         params->region + range.offset, params->rkey, &plain);
    track(traffic, (request_t){handle, "a put", NULL, NULL, range.length});
    ++board->totals.puts;
}

static void
post_get(traffic_t *traffic, range_t range, uint8_t *result, const char *what)
{
    const traffic_params_t *params = &traffic->params;
    ucp_request_param_t plain      = {0};
    void *handle;

    memset(result, 0, range.length);
    handle = ucp_get_nbx(params->ep, result, range.length,
                         params->region + range.offset, params->rkey, &plain);
    track(traffic, (request_t){handle, what, result,
                               traffic->shadow + range.offset, range.length});
    ++board->totals.gets;
}

static void fence(traffic_t *traffic)
{
    note_status(traffic, ucp_worker_fence(traffic->params.worker));
    ++board->totals.fences;
}

static void post_on_lane(traffic_t *traffic, unsigned index)
{
    lane_t *lane    = &traffic->lanes[index];
    range_t range   = choose_range(traffic, index);
    unsigned choice = random_below(&traffic->random, 16);

    if (lane->unread.length > 0) {
        post_get(traffic, lane->unread, lane->result, "a get of what was put");
        lane->unread.length = 0;
    } else if (choice < 4) {
        post_get(traffic, range, lane->result, "a get");
    } else if (choice < 10) {
        post_put(traffic, range, lane->sources[0]);
        lane->unread = range;
    } else if (choice == 10) {
        post_put(traffic, range, lane->sources[0]);
        fence(traffic);
        post_get(traffic, range, lane->result, "a get behind a fence");
    } else if (choice == 11) {
        post_put(traffic, range, lane->sources[0]);
        fence(traffic);
        lane->unread = range;
        /* Over its end, which is the last to arrive */
        range.offset += range.length / 2;
        range.length -= range.length / 2;
        post_put(traffic, range, lane->sources[1]);
    }
}

static uint64_t apply_atomic(ucp_atomic_op_t opcode, const word_t *word)
{
    switch (opcode) {
    case UCP_ATOMIC_OP_ADD:
        return word->value + word->operand;
    case UCP_ATOMIC_OP_AND:
        return word->value & word->operand;
    case UCP_ATOMIC_OP_OR:
        return word->value | word->operand;
    case UCP_ATOMIC_OP_XOR:
        return word->value ^ word->operand;
    case UCP_ATOMIC_OP_SWAP:
        return word->operand;
    default:
        return (word->value == word->operand) ? word->result : word->value;
    }
}

/* Odd words are used as 32 bits, which on these hosts are their first bytes */
static void post_atomic(traffic_t *traffic, unsigned index,
                        ucp_atomic_op_t opcode, int is_fetch)
{
    const traffic_params_t *params = &traffic->params;
    size_t offset = (LANES * LANE_SIZE) + (index * sizeof(uint64_t));
    size_t size   = (index % 2) ? sizeof(uint32_t) : sizeof(uint64_t);
    word_t *word  = &traffic->words[index];
    ucp_request_param_t param = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE |
                            (is_fetch ? UCP_OP_ATTR_FIELD_REPLY_BUFFER : 0),
            .datatype     = ucp_dt_make_contig(size),
            .reply_buffer = &word->result};
    void *handle;

    word->expected = word->value;
    word->value    = apply_atomic(opcode, word);
    handle         = ucp_atomic_op_nbx(params->ep, opcode, &word->operand, 1,
                                       params->region + offset, params->rkey, &param);
    track(traffic,
          (request_t){handle, "an atomic", is_fetch ? &word->result : NULL,
                      &word->expected, size});
    word->is_unread = !is_fetch;
    ++board->totals.atomics;
}

static void post_on_word(traffic_t *traffic, unsigned index)
{
    /* The first four can also be posted without a result */
    static const ucp_atomic_op_t opcodes[] = {
            UCP_ATOMIC_OP_ADD, UCP_ATOMIC_OP_AND,  UCP_ATOMIC_OP_OR,
            UCP_ATOMIC_OP_XOR, UCP_ATOMIC_OP_SWAP, UCP_ATOMIC_OP_CSWAP};
    uint64_t *random = &traffic->random;
    word_t *word     = &traffic->words[index];
    unsigned choice  = random_below(random, 8);
    unsigned count;

    word->operand = random_below(random, 4) ? random_next(random) : word->value;
    word->result  = random_next(random);
    if (word->is_unread || (choice < 2)) {
        post_atomic(traffic, index, opcodes[random_below(random, 6)], 1);
    } else if (choice == 2) {
        post_atomic(traffic, index, opcodes[random_below(random, 4)], 0);
    } else if (choice == 3) {
        for (count = random_size(random, 6); count > 0; --count) {
            post_atomic(traffic, index, UCP_ATOMIC_OP_ADD, 0);
        }
    }
}

static void post_flush(traffic_t *traffic)
{
    ucp_request_param_t plain = {0};

    track(traffic, (request_t){ucp_ep_flush_nbx(traffic->params.ep, &plain),
                               "a flush", NULL, NULL, 0});
    ++board->totals.flushes;
}

void traffic_post_round(traffic_t *traffic, int may_fail)
{
    int are_messages_first = random_below(&traffic->random, 2);
    unsigned i;

    CHECK(traffic->state.sending == 0);
    traffic->request_count = 0;
    if (are_messages_first) {
        post_messages(traffic);
    }

    for (i = 0; i < LANES; ++i) {
        post_on_lane(traffic, i);
    }

    for (i = 0; (i < WORDS) && !may_fail; ++i) {
        post_on_word(traffic, i);
    }

    if (!are_messages_first) {
        post_messages(traffic);
    }

    post_flush(traffic);
}

void traffic_start(traffic_t *traffic, const traffic_params_t *params)
{
    unsigned i;

    traffic->params        = *params;
    traffic->state         = (traffic_state_t){0};
    traffic->random        = ~params->seed;
    traffic->is_stopped    = 0;
    traffic->request_count = 0;
    pattern_fill(traffic->shadow, REGION_SIZE, params->other_seed);
    for (i = 0; i < LANES; ++i) {
        traffic->lanes[i].unread.length = 0;
    }

    for (i = 0; i < WORDS; ++i) {
        memcpy(&traffic->words[i].value,
               traffic->shadow + (LANES * LANE_SIZE) + (i * sizeof(uint64_t)),
               sizeof(uint64_t));
    }

    for (i = 0; i < RECEIVES; ++i) {
        post_receive(traffic, &traffic->receives[i]);
    }

    /* UCP queues operations, but not fences, while it wires an endpoint up.
     * A synchronous message has it do that now. */
    post_message(traffic, traffic->outbox, 1);
    post_flush(traffic);
}

int traffic_collect(traffic_t *traffic)
{
    request_t *request = traffic->requests;
    int count          = 0;
    ucs_status_t status;

    for (; request < (traffic->requests + traffic->request_count); ++request) {
        status = (request->handle == NULL) ?
                         UCS_INPROGRESS :
                         ucp_request_check_status(request->handle);
        if (status != UCS_INPROGRESS) {
            check_request(traffic, request, status);
            ucp_request_free(request->handle);
            request->handle = NULL;
            --traffic->state.sending;
            ++count;
        }
    }

    while (collect_receive(traffic)) {
        ++count;
    }

    return count > 0;
}

void traffic_stop(traffic_t *traffic)
{
    receive_t *receive;

    traffic->is_stopped = 1;
    for (receive = traffic->receives; receive < (traffic->receives + RECEIVES);
         ++receive) {
        if ((receive->handle != NULL) && !receive->is_done) {
            ucp_request_cancel(traffic->params.worker, receive->handle);
        }
    }
}

void traffic_dump(const traffic_t *traffic)
{
    const request_t *request = traffic->requests;

    fprintf(stderr, "  %lu messages sent, %lu received, %u receives posted\n",
            traffic->state.sent, traffic->state.received,
            traffic->state.receiving);
    for (; request < (traffic->requests + traffic->request_count); ++request) {
        if (request->handle != NULL) {
            fprintf(stderr, "  waiting for %s of %zu bytes\n", request->what,
                    request->length);
        }
    }
}
