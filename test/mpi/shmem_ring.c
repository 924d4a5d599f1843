/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Each OpenSHMEM process puts an array to the next, which checks it. */

#include <shmem.h>
#include <stdio.h>

#define RING_COUNT 50000


static long ring_sent[RING_COUNT];


static long ring_value(int pe, int index)
{
    return ((long)(pe + 1) * RING_COUNT) + index;
}

int main(void)
{
    int me, count, i;
    long *received;

    shmem_init();
    me       = shmem_my_pe();
    count    = shmem_n_pes();
    received = shmem_calloc(RING_COUNT, sizeof(*received));

    for (i = 0; i < RING_COUNT; ++i) {
        ring_sent[i] = ring_value(me, i);
    }

    /* Open MPI 5 zeroes the array after shmem_calloc's own barrier */
    shmem_barrier_all();
    shmem_long_put(received, ring_sent, RING_COUNT, (me + 1) % count);
    shmem_barrier_all();

    for (i = 0; i < RING_COUNT; ++i) {
        if (received[i] != ring_value((me + count - 1) % count, i)) {
            fprintf(stderr, "shmem_ring: FAILED on %d at element %d\n", me, i);
            shmem_global_exit(1);
        }
    }

    shmem_free(received);
    if (me == 0) {
        printf("shmem_ring: passed, remote_bytes=%zu\n",
               count * sizeof(ring_sent));
    }

    shmem_finalize();
    return 0;
}
