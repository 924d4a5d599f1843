/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Usage: sleeping_target SECONDS
 *
 * Each rank of the first half does fetch-adds, a put and a get on a rank of the
 * second half, which sleeps and makes no MPI call. The last put tells it to get
 * up. If that has not come after SECONDS, the operations were waiting for it. */

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define FETCH_ADDS    200
#define WORDS         32768
#define NAPS_A_SECOND 50

#define AT(_field) ((MPI_Aint)offsetof(window_t, _field))


typedef struct {
    volatile int64_t is_asleep;
    volatile int64_t is_done;
    int64_t counter;
    int64_t put[WORDS];
    int64_t get[WORDS];
} window_t;


static void require(int condition, const char *complaint)
{
    if (!condition) {
        fprintf(stderr, "sleeping_target: FAILED: %s\n", complaint);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static int64_t word_of(int rank, int index)
{
    return ((int64_t)(rank + 1) * WORDS) + index;
}

static void fill(int64_t *words, int rank)
{
    int i;

    for (i = 0; i < WORDS; ++i) {
        words[i] = word_of(rank, i);
    }
}

static void verify(const int64_t *words, int rank, const char *complaint)
{
    int i;

    for (i = 0; i < WORDS; ++i) {
        require(words[i] == word_of(rank, i), complaint);
    }
}

static void run_target(window_t *window, int origin, long seconds)
{
    long naps;

    window->is_asleep = 1;
    for (naps = seconds * NAPS_A_SECOND; (naps > 0) && !window->is_done;
         --naps) {
        usleep(1000000 / NAPS_A_SECOND);
    }

    require(window->is_done != 0, "the target woke before the origin was done");
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    require(window->counter == FETCH_ADDS, "the counter is wrong");
    verify(window->put, origin, "the put brought wrong data");
}

/* Until then the target may still be serving requests from inside MPI */
static void wait_until_asleep(MPI_Win win, int target)
{
    int64_t is_asleep = 0;

    while (!is_asleep) {
        MPI_Get(&is_asleep, 1, MPI_INT64_T, target, AT(is_asleep), 1,
                MPI_INT64_T, win);
        MPI_Win_flush(target, win);
    }
}

static void fetch_adds(MPI_Win win, int target)
{
    const int64_t one = 1;
    int64_t i, old;

    for (i = 0; i < FETCH_ADDS; ++i) {
        MPI_Fetch_and_op(&one, &old, MPI_INT64_T, target, AT(counter), MPI_SUM,
                         win);
        MPI_Win_flush(target, win);
        require(old == i, "a fetch-add returned a wrong value");
    }
}

static void put_and_get(MPI_Win win, int rank, int target)
{
    static int64_t sent[WORDS], received[WORDS];

    fill(sent, rank);
    MPI_Put(sent, WORDS, MPI_INT64_T, target, AT(put), WORDS, MPI_INT64_T, win);
    MPI_Get(received, WORDS, MPI_INT64_T, target, AT(get), WORDS, MPI_INT64_T,
            win);
    MPI_Win_flush(target, win);
    verify(received, target, "the get brought wrong data");
}

static void run_origin(MPI_Win win, int rank, int target)
{
    const int64_t one = 1;
    double start, added;

    MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win);
    wait_until_asleep(win, target);

    start = MPI_Wtime();
    fetch_adds(win, target);
    added = MPI_Wtime();
    put_and_get(win, rank, target);
    printf("sleeping_target: %d fetch-adds in %.1f ms, put and get in %.1f "
           "ms\n",
           FETCH_ADDS, (added - start) * 1e3, (MPI_Wtime() - added) * 1e3);

    MPI_Put(&one, 1, MPI_INT64_T, target, AT(is_done), 1, MPI_INT64_T, win);
    MPI_Win_unlock(target, win);
}

int main(int argc, char **argv)
{
    static window_t window;
    int rank, size, pairs;
    long seconds;
    MPI_Win win;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    seconds = (argc == 2) ? strtol(argv[1], NULL, 10) : 0;
    require(seconds > 0, "the argument is the longest sleep, in seconds");
    require((size % 2) == 0, "the number of ranks must be even");
    pairs = size / 2;

    fill(window.get, rank);
    MPI_Win_create(&window, sizeof(window), 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                   &win);
    if (rank < pairs) {
        run_origin(win, rank, rank + pairs);
    } else {
        run_target(&window, rank - pairs, seconds);
    }

    MPI_Win_free(&win);
    if (rank == 0) {
        printf("sleeping_target: passed, remote_bytes=%zu\n",
               pairs * (sizeof(window.put) + sizeof(window.get)));
    }

    MPI_Finalize();
    return 0;
}
