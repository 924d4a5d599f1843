/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Checks that two accesses to the same bytes through one UCP endpoint take
 * effect in the order of posting, with no fence between them, as on UCX's tcp.
 *
 *   ucp_order target
 *   ucp_order origin ROUNDS
 *
 * The two meet through a file in the current directory. The origin keeps a model
 * of the target's memory, and prints how many pairs of each kind went wrong. */

#include <ucp/api/ucp.h>

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORD      sizeof(uint64_t)
#define MAX_WORDS 8192
#define WINDOW    (3 * MAX_WORDS)
#define CARD      "ucp_order.card"

#define COUNT_OF(_array) (sizeof(_array) / sizeof((_array)[0]))


typedef enum {
    PUT,
    GET,
    ATOMIC
} kind_t;


typedef struct {
    kind_t kind;
    size_t start; /* In words, as is the length */
    size_t length;
    uint64_t data[MAX_WORDS];
    uint64_t expected[MAX_WORDS];
    ucs_status_ptr_t request;
} access_t;


/* What the origin must know of the target */
typedef struct {
    uint64_t base;
    char address[4096];
    char key[1024];
} card_t;


static const char *const kind_names[] = {"put", "get", "atomic"};

static const kind_t pairs[][2] = {{GET, PUT},    {PUT, GET},    {GET, ATOMIC},
                                  {PUT, ATOMIC}, {ATOMIC, PUT}, {ATOMIC, GET}};

/* In words. UCP sends the first two short, then a copy, then with zero copy. */
static const size_t lengths[] = {2, 128, 1536, MAX_WORDS};

static ucp_context_h context;
static ucp_worker_h worker;
static ucp_ep_h ep;
static ucp_rkey_h rkey;
static card_t card;
static uint64_t memory[WINDOW]; /* At the origin, the model */
static uint64_t last_value;
static size_t remote_bytes;


static void require(int condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "ucp_order: FAILED to %s\n", what);
        exit(1);
    }
}

static void progress(void)
{
    if (ucp_worker_progress(worker) == 0) {
        sched_yield();
    }
}

static void finish(ucs_status_ptr_t request, const char *what)
{
    ucs_status_t status = UCS_PTR_STATUS(request);

    if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
            progress();
        }

        ucp_request_free(request);
    }

    require(status == UCS_OK, what);
}

static void flush(void)
{
    finish(ucp_ep_flush_nbx(ep, &(ucp_request_param_t){0}), "flush");
}

static void open_worker(void)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                           .features   = UCP_FEATURE_RMA | UCP_FEATURE_AMO64 |
                                       UCP_FEATURE_TAG};

    require(ucp_init(&params, NULL, &context) == UCS_OK, "start UCP");
    require(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker) ==
                    UCS_OK,
            "create a worker");
}

static void write_card(ucp_mem_h memh)
{
    size_t address_length, key_length;
    ucp_address_t *address;
    FILE *file;
    void *key;

    require((ucp_worker_get_address(worker, &address, &address_length) ==
             UCS_OK) &&
                    (address_length <= sizeof(card.address)),
            "get the address");
    require((ucp_rkey_pack(context, memh, &key, &key_length) == UCS_OK) &&
                    (key_length <= sizeof(card.key)),
            "pack the key");
    card.base = (uintptr_t)memory;
    memcpy(card.address, address, address_length);
    memcpy(card.key, key, key_length);
    ucp_rkey_buffer_release(key);
    ucp_worker_release_address(worker, address);

    file = fopen(CARD ".new", "w");
    require((file != NULL) && (fwrite(&card, sizeof(card), 1, file) == 1) &&
                    (fclose(file) == 0) && (rename(CARD ".new", CARD) == 0),
            "write " CARD);
}

/* Until the origin has removed the card */
static void run_target(void)
{
    ucp_mem_map_params_t params = {.field_mask =
                                           UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                           UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                   .address = memory,
                                   .length  = sizeof(memory)};
    ucp_mem_h memh;

    require(ucp_mem_map(context, &params, &memh) == UCS_OK, "register memory");
    write_card(memh);
    while (access(CARD, F_OK) == 0) {
        progress();
    }

    ucp_mem_unmap(context, memh);
}

static void connect_to_target(void)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address    = (ucp_address_t *)card.address};
    FILE *file;

    while ((file = fopen(CARD, "r")) == NULL) {
        usleep(1000);
    }

    require(fread(&card, sizeof(card), 1, file) == 1, "read " CARD);
    fclose(file);
    require(ucp_ep_create(worker, &params, &ep) == UCS_OK, "connect");
    require(ucp_ep_rkey_unpack(ep, card.key, &rkey) == UCS_OK,
            "unpack the key");
}

/* Fills the buffer, and applies the access to the model */
static void prepare(access_t *op)
{
    uint64_t *words = &memory[op->start];
    size_t i;

    for (i = 0; i < op->length; ++i) {
        op->data[i]     = ++last_value;
        op->expected[i] = (op->kind == PUT) ? op->data[i] : words[i];
        if (op->kind != GET) {
            words[i] = op->data[i];
        }
    }

    remote_bytes += op->length * WORD;
}

static void post(access_t *op)
{
    uint64_t address          = card.base + (op->start * WORD);
    size_t size               = op->length * WORD;
    ucp_request_param_t param = {0};

    if (op->kind == PUT) {
        op->request = ucp_put_nbx(ep, op->data, size, address, rkey, &param);
    } else if (op->kind == GET) {
        op->request = ucp_get_nbx(ep, op->data, size, address, rkey, &param);
    } else {
        param.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE |
                             UCP_OP_ATTR_FIELD_REPLY_BUFFER;
        param.datatype     = ucp_dt_make_contig(WORD);
        param.reply_buffer = op->data;
        op->request = ucp_atomic_op_nbx(ep, UCP_ATOMIC_OP_SWAP, op->data, 1,
                                        address, rkey, &param);
    }
}

static int ends_right(access_t *op)
{
    finish(op->request, kind_names[op->kind]);
    return memcmp(op->data, op->expected, op->length * WORD) == 0;
}

/* Also corrects the model, so that one fault is counted once */
static int left_right_data(const access_t *op)
{
    static access_t check = {.kind = GET};
    int is_right;

    check.start  = op->start;
    check.length = op->length;
    prepare(&check);
    post(&check);
    is_right = ends_right(&check);
    memcpy(&memory[op->start], check.data, op->length * WORD);
    return is_right;
}

/* The second access starts in the middle of the first, or ends there */
static int pair_is_right(const kind_t *kinds, size_t first_length,
                         size_t second_length, int starts_there)
{
    static access_t first, second;
    int is_right;

    first.kind    = kinds[0];
    first.length  = (first.kind == ATOMIC) ? 1 : first_length;
    first.start   = MAX_WORDS;
    second.kind   = kinds[1];
    second.length = (second.kind == ATOMIC) ? 1 : second_length;
    second.start  = first.start + (first.length / 2) -
                   (starts_there ? 0 : (second.length - 1));

    prepare(&first);
    prepare(&second);
    post(&first);
    post(&second);
    is_right = ends_right(&first);
    is_right &= ends_right(&second);
    flush();
    is_right &= (first.kind == GET) || left_right_data(&first);
    is_right &= (second.kind == GET) || left_right_data(&second);
    return is_right;
}

static unsigned count_wrong(const kind_t *kinds, unsigned rounds)
{
    size_t count   = COUNT_OF(lengths);
    unsigned total = rounds * count * count;
    unsigned wrong = 0;
    unsigned i;

    for (i = 0; i < total; ++i) {
        wrong += !pair_is_right(kinds, lengths[i % count],
                                lengths[(i / count) % count],
                                (i / (count * count)) % 2 == 0);
    }

    printf("%s then %s: %u of %u wrong\n", kind_names[kinds[0]],
           kind_names[kinds[1]], wrong, total);
    return wrong;
}

static unsigned run_origin(unsigned rounds)
{
    unsigned wrong = 0;
    size_t i;

    connect_to_target();
    for (i = 0; i < COUNT_OF(pairs); ++i) {
        wrong += count_wrong(pairs[i], rounds);
    }

    printf("ucp_order: %s, remote_bytes=%zu\n", wrong ? "FAILED" : "passed",
           remote_bytes);
    ucp_rkey_destroy(rkey);
    finish(ucp_ep_close_nbx(ep, &(ucp_request_param_t){0}), "close");
    require(unlink(CARD) == 0, "remove " CARD);
    return wrong;
}

int main(int argc, char **argv)
{
    unsigned wrong = 0;

    open_worker();
    if ((argc == 2) && (strcmp(argv[1], "target") == 0)) {
        run_target();
    } else {
        require((argc == 3) && (strcmp(argv[1], "origin") == 0),
                "find 'target' or 'origin ROUNDS' in the arguments");
        wrong = run_origin(strtoul(argv[2], NULL, 10));
    }

    ucp_worker_destroy(worker);
    ucp_cleanup(context);
    return wrong > 0;
}
