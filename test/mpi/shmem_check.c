/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Checks OpenSHMEM's puts, gets, atomics and locks between all processes. */

#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_WORDS 131072
#define TICKETS   100 /* For each process */
#define LOCKINGS  20
#define GUARD     (-1L)


static int me, count;
static size_t remote_bytes; /* The same on every process */


static void require(int condition, const char *complaint)
{
    if (!condition) {
        fprintf(stderr, "shmem_check: FAILED on %d: %s\n", me, complaint);
        shmem_global_exit(1);
        abort(); /* Its declaration does not say that it never returns */
    }
}

/* Differs between lengths, so that the data of an earlier step is wrong */
static long word_of(int pe, int length, int index)
{
    return ((((long)length * count) + pe) * MAX_WORDS) + index;
}

static void verify(const long *words, int pe, int length, const char *complaint)
{
    int i;

    for (i = 0; i < length; ++i) {
        require(words[i] == word_of(pe, length, i), complaint);
    }

    require(words[length] == GUARD, "a word after the data was overwritten");
}

/* Puts to a peer, and gets the same words back from it */
static void put_and_get(long *symmetric, int shift, int length)
{
    static long sent[MAX_WORDS], received[MAX_WORDS + 1];
    int peer = (me + shift) % count;
    int i;

    for (i = 0; i < length; ++i) {
        sent[i]      = word_of(me, length, i);
        symmetric[i] = 0;
        received[i]  = 0;
    }

    symmetric[length] = GUARD;
    received[length]  = GUARD;
    shmem_barrier_all();

    shmem_long_put(symmetric, sent, length, peer);
    shmem_quiet();
    shmem_long_get(received, symmetric, length, peer);
    verify(received, me, length, "a get brought wrong data");

    shmem_barrier_all();
    verify(symmetric, (me + count - shift) % count, length,
           "a put brought wrong data");
    remote_bytes += 2 * sizeof(long) * length;
}

static void check_rma(void)
{
    long *symmetric = shmem_malloc((MAX_WORDS + 1) * sizeof(*symmetric));
    int shift, length;

    require(symmetric != NULL, "the symmetric heap is too small");
    for (shift = 1; shift < count; ++shift) {
        for (length = 1; length <= MAX_WORDS; length = (length * 17) + 1) {
            put_and_get(symmetric, shift, length);
        }
    }

    shmem_free(symmetric);
}

/* Each value of a contended counter must be drawn exactly once */
static void check_tickets(void)
{
    int *drawn = shmem_calloc((size_t)count * TICKETS, sizeof(*drawn));
    static long next;
    long ticket;
    int i;

    require(drawn != NULL, "the symmetric heap is too small");
    shmem_barrier_all();
    for (i = 0; i < TICKETS; ++i) {
        ticket = shmem_long_atomic_fetch_add(&next, 1, 0);
        require(ticket < ((long)count * TICKETS), "a ticket is out of range");
        shmem_int_atomic_inc(&drawn[ticket], count - 1);
    }

    shmem_barrier_all();
    for (i = 0; (me == (count - 1)) && (i < (count * TICKETS)); ++i) {
        require(drawn[i] == 1, "a ticket was not drawn exactly once");
    }

    shmem_free(drawn);
}

/* Each step returns what the one before it left */
static void check_other_atomics(void)
{
    static unsigned long bits = 0xf0UL << 32;
    int peer                  = (me + (count / 2)) % count;
    static long value         = 1;

    /* Not on an int: Open MPI 4.1 overruns its own stack in that compare-swap,
     * on every transport */
    require(shmem_long_atomic_swap(&value, 2, peer) == 1, "swap is wrong");
    require(shmem_long_atomic_compare_swap(&value, 7, 3, peer) == 2,
            "an unequal compare-swap is wrong");
    require(shmem_long_atomic_compare_swap(&value, 2, 4, peer) == 2,
            "an equal compare-swap is wrong");
    require(shmem_ulong_atomic_fetch_or(&bits, 0x3cUL << 32, peer) ==
                    (0xf0UL << 32),
            "or is wrong");
    require(shmem_ulong_atomic_fetch_and(&bits, 0x3fUL << 32, peer) ==
                    (0xfcUL << 32),
            "and is wrong");
    require(shmem_ulong_atomic_fetch_xor(&bits, 0x0fUL << 32, peer) ==
                    (0x3cUL << 32),
            "xor is wrong");

    shmem_barrier_all();
    require((value == 4) && (bits == (0x33UL << 32)),
            "the atomics left wrong values");
}

/* A get and then a put lose updates, unless the lock keeps the others out */
static void check_lock(void)
{
    static long lock, total;
    int i;

    for (i = 0; i < LOCKINGS; ++i) {
        shmem_set_lock(&lock);
        shmem_long_p(&total, shmem_long_g(&total, 0) + 1, 0);
        shmem_quiet();
        shmem_clear_lock(&lock);
    }

    shmem_barrier_all();
    require(shmem_long_g(&total, 0) == ((long)count * LOCKINGS),
            "an update under the lock was lost");
}

int main(void)
{
    shmem_init();
    me    = shmem_my_pe();
    count = shmem_n_pes();
    require(count >= 2, "at least 2 processes are needed");

    check_rma();
    check_tickets();
    check_other_atomics();
    check_lock();

    shmem_barrier_all();
    if (me == 0) {
        printf("shmem_check: passed, remote_bytes=%zu\n", count * remote_bytes);
    }

    shmem_finalize();
    return 0;
}
