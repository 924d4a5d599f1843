/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Correct uses of MPI's one-sided calls for which an MPI library counts on more
 * than UCT promises, and gets it from UCX's tcp. Run it on two ranks:
 *
 *   rma_order ROUNDS CHECK...
 *
 * Rank 0 is the target, and rank 1 the origin. It runs the named checks, and
 * prints how often each went wrong. */

#include <mpi.h>

#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TARGET    0
#define ORIGIN    1
#define MAX_WORDS 16384
#define WORD      MPI_UINT64_T

/* For each dynamic window, of which Open MPI allows 32 regions */
#define GETS     6
#define ATTACHES 5 /* During each get */

#define HEAP_BLOCKS 256

#define COUNT_OF(_array) (sizeof(_array) / sizeof((_array)[0]))


/* Both ranks call it. It returns whether this rank saw all that it should. */
typedef int (*check_func_t)(int length);


/* In words. UCP sends the first two short, then a copy, then with zero copy. */
static const int lengths[] = {1, 128, 1536, MAX_WORDS};

static int rank;
static MPI_Win window;
static uint64_t *exposed;
static uint64_t sent[MAX_WORDS], received[MAX_WORDS];
static size_t remote_bytes; /* A lower bound */


static void fill(uint64_t *words, int length, uint64_t value)
{
    int i;

    for (i = 0; i < length; ++i) {
        words[i] = value;
    }
}

static int holds(const uint64_t *words, int length, uint64_t value)
{
    int i;

    for (i = 0; (i < length) && (words[i] == value); ++i) {
    }

    return i == length;
}

/* Both ranks get the same. It is far from the last, and never 0. */
static uint64_t fresh_value(void)
{
    static uint64_t value;

    return value += 1000;
}

static void finish(MPI_Request *request)
{
    int is_done;

    /* MPICH never yields by itself, and the two ranks may share a core */
    while (MPI_Test(request, &is_done, MPI_STATUS_IGNORE), !is_done) {
        sched_yield();
    }
}

static void barrier(void)
{
    MPI_Request request;

    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    finish(&request);
}

static void window_set(int length, uint64_t value)
{
    if (rank == TARGET) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, window);
        fill(exposed, length, value);
        MPI_Win_unlock(TARGET, window);
    }

    barrier();
}

/* Waits for the origin, and judges at the target */
static int window_holds(int length, uint64_t value)
{
    int is_right = 1;

    barrier();
    if (rank == TARGET) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, window);
        is_right = holds(exposed, length, value);
        MPI_Win_unlock(TARGET, window);
    }

    return is_right;
}

static void get_accumulate(int length, MPI_Op op)
{
    MPI_Get_accumulate(sent, length, WORD, received, length, WORD, TARGET, 0,
                       length, WORD, op, window);
}

/* The origin takes two steps, and the target as many as fit in that time */
static int race(check_func_t step, int length)
{
    int is_right = 1, is_over = 0;
    MPI_Request request;

    MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window);
    if (rank == ORIGIN) {
        is_right &= step(length);
        is_right &= step(length);
        barrier();
    } else {
        MPI_Ibarrier(MPI_COMM_WORLD, &request);
        while (MPI_Test(&request, &is_over, MPI_STATUS_IGNORE), !is_over) {
            is_right &= step(length);
            sched_yield();
        }
    }

    MPI_Win_unlock(TARGET, window);
    return is_right;
}

/* Open MPI 4 posts a get and then a put, with nothing between them */
static int check_swap(int length)
{
    uint64_t old = fresh_value();
    int is_right = 1;

    window_set(length, old);
    if (rank == ORIGIN) {
        fill(sent, length, old + 1);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, window);
        get_accumulate(length, MPI_REPLACE);
        MPI_Win_unlock(TARGET, window);
        is_right = holds(received, length, old);
    }

    return window_holds(length, old + 1) && is_right;
}

static uint64_t balance; /* What this rank has put in, less what it took out */

static int swap_step(int length)
{
    static uint64_t count;
    int i;

    ++count;
    fill(sent, length, (2 * count * count) + rank);
    get_accumulate(length, MPI_REPLACE);
    MPI_Win_flush(TARGET, window);
    for (i = 0; i < length; ++i) {
        balance += sent[i] - received[i];
    }

    return 1;
}

/* Each value that is swapped in must come out once. Open MPI 4 guards a swap by
 * a lock in other memory, and releases it by an atomic straight after the put. */
static int check_rival_swaps(int length)
{
    uint64_t total;
    int i;

    balance = 0;
    window_set(length, 0);
    race(swap_step, length);
    MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window);
    for (i = 0; (rank == TARGET) && (i < length); ++i) {
        balance -= exposed[i];
    }

    MPI_Win_unlock(TARGET, window);
    MPI_Allreduce(&balance, &total, 1, WORD, MPI_SUM, MPI_COMM_WORLD);
    return total == 0;
}

/* The origin replaces the words, while the target keeps adding 0 to them */
static int replace_step(int length)
{
    static uint64_t value;

    fill(sent, length, (rank == ORIGIN) ? ++value : 0);
    MPI_Accumulate(sent, length, WORD, TARGET, 0, length, WORD,
                   (rank == ORIGIN) ? MPI_REPLACE : MPI_SUM, window);
    MPI_Win_flush(TARGET, window);
    if (rank == TARGET) {
        return 1;
    }

    get_accumulate(length, MPI_NO_OP);
    MPI_Win_flush(TARGET, window);
    return holds(received, length, value);
}

/* The same lock, after a put alone */
static int check_rival_sums(int length)
{
    return race(replace_step, length);
}

/* The target writes numbers whose two halves are alike; the origin reads them */
static int read_step(int length)
{
    MPI_Datatype pair = MPI_C_DOUBLE_COMPLEX;
    int count         = (length + 1) / 2;
    static uint64_t value;
    int i, is_right = 1;

    fill(sent, 2 * count, ++value);
    MPI_Get_accumulate(sent, count, pair, received, count, pair, TARGET, 0,
                       count, pair, (rank == TARGET) ? MPI_REPLACE : MPI_NO_OP,
                       window);
    MPI_Win_flush(TARGET, window);
    for (i = 0; i < (2 * count); i += 2) {
        is_right &= received[i] == received[i + 1];
    }

    return is_right;
}

/* The same lock, after a get alone. No number may be read in halves. */
static int check_rival_read(int length)
{
    window_set(length + 1, 0);
    return race(read_step, length);
}

/* Open MPI 4 completes these requests when an atomic behind them has returned */
static int check_requests(int length)
{
    uint64_t old = fresh_value();
    int is_right = 1;
    MPI_Request request;

    window_set(length, old);
    if (rank == ORIGIN) {
        MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window);
        MPI_Rget_accumulate(sent, length, WORD, received, length, WORD, TARGET,
                            0, length, WORD, MPI_NO_OP, window, &request);
        finish(&request);
        is_right = holds(received, length, old);

        fill(sent, length, old + 1);
        MPI_Raccumulate(sent, length, WORD, TARGET, 0, length, WORD,
                        MPI_REPLACE, window, &request);
        finish(&request);
        fill(sent, length, 0);
        MPI_Win_unlock(TARGET, window);
    }

    return window_holds(length, old + 1) && is_right;
}

/* MPI keeps accumulates in order. Under an exclusive lock, Open MPI 5 posts an
 * atomic and then a get or a put, with nothing between them. */
static int check_after_atomic(int length)
{
    uint64_t old = fresh_value(), one = 1, fetched[2];
    int is_right = 1;

    window_set(length, old);
    if (rank == ORIGIN) {
        fill(sent, length, old + 9);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, window);
        MPI_Fetch_and_op(&one, &fetched[0], WORD, TARGET, 0, MPI_SUM, window);
        get_accumulate(length, MPI_NO_OP);
        MPI_Fetch_and_op(&one, &fetched[1], WORD, TARGET, 0, MPI_SUM, window);
        MPI_Accumulate(sent, length, WORD, TARGET, 0, length, WORD, MPI_REPLACE,
                       window);
        MPI_Win_unlock(TARGET, window);
        is_right = (fetched[0] == old) && (received[0] == (old + 1)) &&
                   (fetched[1] == (old + 1));
    }

    return window_holds(length, old + 9) && is_right;
}

/* Puts the words, and then two more that lie so far apart at the origin */
static int put_twice_and_reuse(int length, int stride)
{
    uint64_t value  = fresh_value();
    uint64_t tail[] = {value, value, value};
    MPI_Datatype two;

    window_set(length + 2, 0);
    if (rank == ORIGIN) {
        fill(sent, length, value);
        MPI_Type_vector(2, 1, stride, WORD, &two);
        MPI_Type_commit(&two);
        MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window);
        MPI_Put(sent, length, WORD, TARGET, 0, length, WORD, window);
        MPI_Put(tail, 1, two, TARGET, length, 2, WORD, window);
        MPI_Win_flush_local(TARGET, window);
        fill(sent, length, 0);
        MPI_Win_unlock(TARGET, window);
        MPI_Type_free(&two);
    }

    return window_holds(length + 2, value);
}

/* When a put completes at once, MPICH takes all earlier ones to have done so */
static int check_flush_local(int length)
{
    return put_twice_and_reuse(length, 1);
}

/* It does the same after a put that it had to pack, for which it waits */
static int check_flush_packed(int length)
{
    return put_twice_and_reuse(length, 2);
}

/* Gives the address that the words have at the target */
static MPI_Win dynamic_open(uint64_t *words, int length, MPI_Aint *address_p)
{
    MPI_Win dynamic;

    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &dynamic);
    MPI_Win_attach(dynamic, words, (length + 1) * sizeof(*words));
    MPI_Get_address(words, address_p);
    MPI_Bcast(address_p, 1, MPI_AINT, TARGET, MPI_COMM_WORLD);
    return dynamic;
}

/* Waits until the origin is about to get, and then attaches regions downwards
 * from @a end, with one call for progress before each. */
static void attach_during_get(MPI_Win dynamic, uint64_t *end)
{
    MPI_Request request;
    int i, is_over;

    MPI_Recv(NULL, 0, WORD, ORIGIN, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (i = 1; i <= ATTACHES; ++i) {
        MPI_Test(&request, &is_over, MPI_STATUS_IGNORE);
        MPI_Win_attach(dynamic, end - (2 * i), sizeof(*end));
    }

    finish(&request);
}

/* Open MPI 4 gets the target's table of regions with no lock, while the target
 * may be moving its entries to attach another region. A table that is read in
 * pieces seldom does harm, so this check needs many rounds to fail. */
static int check_attach(int length)
{
    static uint64_t words[(2 * GETS * ATTACHES) + MAX_WORDS + 1];
    uint64_t *last = &words[2 * GETS * ATTACHES];
    uint64_t value = fresh_value();
    int i, is_right = 1;
    MPI_Aint address;
    MPI_Win dynamic;

    fill(last, length, value);
    dynamic = dynamic_open(last, length, &address);
    MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, dynamic);
    for (i = 0; i < GETS; ++i) {
        if (rank == TARGET) {
            attach_during_get(dynamic, last - (2 * i * ATTACHES));
            continue;
        }

        fill(received, length, 0);
        MPI_Send(NULL, 0, WORD, TARGET, 0, MPI_COMM_WORLD);
        MPI_Get(received, length, WORD, TARGET, address, length, WORD, dynamic);
        MPI_Win_flush(TARGET, dynamic);
        is_right &= holds(received, length, value);
        barrier();
    }

    MPI_Win_unlock(TARGET, dynamic);
    barrier();
    MPI_Win_free(&dynamic);
    return is_right;
}

/* At each access to a dynamic window, Open MPI 4 destroys the remote key of the
 * last one, whose pieces may still be waiting in UCP. */
static int check_pieces(int length)
{
    static uint64_t spread[(2 * MAX_WORDS) + 1];
    uint64_t value = fresh_value(), first = 0;
    MPI_Datatype alternate;
    MPI_Aint address;
    MPI_Win dynamic;

    MPI_Type_vector(length, 1, 2, WORD, &alternate);
    MPI_Type_commit(&alternate);
    fill(spread, 2 * length, value);
    dynamic = dynamic_open(spread, 2 * length, &address);
    if (rank == ORIGIN) {
        MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, dynamic);
        MPI_Get(received, length, WORD, TARGET, address, 1, alternate, dynamic);
        MPI_Get(&first, 1, WORD, TARGET, address, 1, WORD, dynamic);
        MPI_Win_unlock(TARGET, dynamic);
    }

    barrier();
    MPI_Win_free(&dynamic);
    MPI_Type_free(&alternate);
    return (rank == TARGET) ||
           (holds(received, length, value) && (first == value));
}

/* Leaves the heap as a program's own data would: small whole numbers, then doubles,
 * then text. The blocks fill its holes, so the next large one comes after them. */
static void fill_heap(uint64_t **blocks, uint64_t seed)
{
    static const uint64_t kinds[] = {0x0000010700000107, 0x400921fb54442d17,
                                     0x6f6c6c6568206f6f};
    int i;

    for (i = 0; i < HEAP_BLOCKS; ++i) {
        blocks[i] = malloc(MAX_WORDS * sizeof(uint64_t) / 8);
        fill(blocks[i], MAX_WORDS / 8, kinds[seed % COUNT_OF(kinds)]);
    }
}

/* If regions are attached in rising order, Open MPI 4 does not find the first in
 * its copy of the table, and takes the bytes before that copy for its key. */
static int check_rising(int length)
{
    static uint64_t words[2 * (MAX_WORDS + 1)];
    uint64_t value = fresh_value();
    uint64_t *blocks[HEAP_BLOCKS];
    MPI_Aint address;
    MPI_Win dynamic;
    int i;

    fill(sent, length, value);
    dynamic = dynamic_open(words, length, &address);
    MPI_Win_attach(dynamic, &words[MAX_WORDS + 1], length * sizeof(*words));
    barrier();
    if (rank == ORIGIN) {
        MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, dynamic);
        fill_heap(blocks, value / 1000);
        MPI_Put(sent, length, WORD, TARGET, address, length, WORD, dynamic);
        MPI_Win_flush(TARGET, dynamic);
        MPI_Get(received, length, WORD, TARGET, address, length, WORD, dynamic);
        MPI_Win_unlock(TARGET, dynamic);
        for (i = 0; i < HEAP_BLOCKS; ++i) {
            free(blocks[i]);
        }
    }

    barrier();
    MPI_Win_detach(dynamic, words);
    MPI_Win_detach(dynamic, &words[MAX_WORDS + 1]);
    MPI_Win_free(&dynamic);
    return holds((rank == ORIGIN) ? received : words, length, value);
}

static const struct {
    const char *name;
    check_func_t func;
} checks[] = {{"swap", check_swap},
              {"rival_swaps", check_rival_swaps},
              {"rival_sums", check_rival_sums},
              {"rival_read", check_rival_read},
              {"requests", check_requests},
              {"after_atomic", check_after_atomic},
              {"flush_local", check_flush_local},
              {"flush_packed", check_flush_packed},
              {"attach", check_attach},
              {"rising", check_rising},
              {"pieces", check_pieces}};

static check_func_t find_check(const char *name)
{
    size_t i;

    for (i = 0; i < COUNT_OF(checks); ++i) {
        if (strcmp(name, checks[i].name) == 0) {
            return checks[i].func;
        }
    }

    fprintf(stderr, "rma_order: there is no check named '%s'\n", name);
    MPI_Abort(MPI_COMM_WORLD, 2);
    abort(); /* Its declaration does not say that it never returns */
}

static int count_wrong(const char *name, int length, int rounds)
{
    size_t size       = length * sizeof(uint64_t);
    check_func_t func = find_check(name);
    int i, is_right, wrong = 0;

    for (i = 0; i < rounds; ++i) {
        is_right = func(length);
        MPI_Allreduce(MPI_IN_PLACE, &is_right, 1, MPI_INT, MPI_LAND,
                      MPI_COMM_WORLD);
        wrong += !is_right;
        remote_bytes += size;
    }

    if ((rank == ORIGIN) && (wrong > 0)) {
        printf("%s, %zu bytes: %d of %d wrong\n", name, size, wrong, rounds);
        fflush(stdout);
    }

    return wrong;
}

int main(int argc, char **argv)
{
    int arg, size, wrong = 0;
    size_t i;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if ((argc < 3) || (size != 2)) {
        fprintf(stderr, "Usage: rma_order ROUNDS CHECK..., on two ranks\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }

    MPI_Win_allocate((MAX_WORDS + 2) * sizeof(uint64_t), sizeof(uint64_t),
                     MPI_INFO_NULL, MPI_COMM_WORLD, &exposed, &window);
    for (arg = 2; arg < argc; ++arg) {
        for (i = 0; i < COUNT_OF(lengths); ++i) {
            wrong += count_wrong(argv[arg], lengths[i], atoi(argv[1]));
        }
    }

    if (rank == ORIGIN) {
        printf("rma_order: %s, remote_bytes=%zu\n", wrong ? "FAILED" : "passed",
               remote_bytes);
    }

    MPI_Win_free(&window);
    MPI_Finalize();
    return wrong > 0;
}
