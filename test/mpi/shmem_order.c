/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Correct uses of OpenSHMEM that count on the order of puts and what follows
 * them. Run it on two processes:
 *
 *   shmem_order ROUNDS
 *
 * It prints how often each check went wrong. */

#include <shmem.h>

#include <stdio.h>
#include <stdlib.h>

#define MAX_WORDS 16384

#define COUNT_OF(_array) (sizeof(_array) / sizeof((_array)[0]))


/* Both processes call it. It returns whether this one saw all that it should. */
typedef int (*check_func_t)(int length, long value);


/* In words. UCP sends the first two short, then a copy, then with zero copy. */
static const int lengths[] = {1, 128, 1536, MAX_WORDS};

static int me;
static long sent[MAX_WORDS];
static long *words, *flag;
static long *locks; /* Open MPI 4 keeps one of these two on each process */
static size_t remote_bytes;


static void put_from_0(int length, long value)
{
    int i;

    for (i = 0; i < length; ++i) {
        sent[i] = value;
    }

    shmem_long_put_nbi(words, sent, length, 1);
}

static int has_arrived(int length, long value)
{
    int i;

    for (i = 0; (i < length) && (words[i] == value); ++i) {
    }

    return i == length;
}

static int check_fence(int length, long value)
{
    if (me == 0) {
        put_from_0(length, value);
        shmem_fence();
        shmem_long_p(flag, value, 1);
        return 1;
    }

    shmem_long_wait_until(flag, SHMEM_CMP_EQ, value);
    return has_arrived(length, value);
}

/* Releasing a lock must complete the holder's puts. Open MPI 4 does nothing to
 * that end: the next holder just learns of it by a get or an atomic. */
static int hand_over(long *lock, int length, long value)
{
    int is_right;

    if (me == 0) {
        shmem_set_lock(lock);
        shmem_barrier_all();
        put_from_0(length, value);
        shmem_clear_lock(lock);
        return 1;
    }

    shmem_barrier_all();
    shmem_set_lock(lock);
    is_right = has_arrived(length, value);
    shmem_clear_lock(lock);
    return is_right;
}

static int check_first_lock(int length, long value)
{
    return hand_over(&locks[0], length, value);
}

static int check_second_lock(int length, long value)
{
    return hand_over(&locks[1], length, value);
}

/* Only process 1 can tell */
static int
count_wrong(const char *name, check_func_t func, int length, int rounds)
{
    size_t size = length * sizeof(long);
    static long value;
    int i, wrong = 0;

    for (i = 0; i < rounds; ++i) {
        wrong += !func(length, ++value);
        remote_bytes += size;
        shmem_barrier_all();
    }

    if (wrong > 0) {
        printf("%s, %zu bytes: %d of %d wrong\n", name, size, wrong, rounds);
    }

    return wrong;
}

int main(int argc, char **argv)
{
    int rounds = (argc == 2) ? atoi(argv[1]) : 0;
    int wrong  = 0;
    size_t i;

    shmem_init();
    if ((rounds <= 0) || (shmem_n_pes() != 2)) {
        fprintf(stderr, "Usage: shmem_order ROUNDS, on two processes\n");
        shmem_global_exit(2);
    }

    me    = shmem_my_pe();
    words = shmem_calloc(MAX_WORDS, sizeof(long));
    flag  = shmem_calloc(1, sizeof(long));
    locks = shmem_calloc(2, sizeof(long));
    shmem_barrier_all();

    for (i = 0; i < COUNT_OF(lengths); ++i) {
        wrong += count_wrong("fence", check_fence, lengths[i], rounds);
        wrong += count_wrong("first lock", check_first_lock, lengths[i],
                             rounds);
        wrong += count_wrong("second lock", check_second_lock, lengths[i],
                             rounds);
    }

    if (me == 1) {
        printf("shmem_order: %s, remote_bytes=%zu\n",
               wrong ? "FAILED" : "passed", remote_bytes);
        fflush(stdout);
    }

    shmem_finalize();
    return wrong > 0;
}
