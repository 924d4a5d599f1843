/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Collective traffic. The length is that of a rank's whole result. */

#include "check.h"

#include <mpi.h>


static void coll_bcast(check_t *check, size_t length)
{
    int root     = check->step % check->size;
    uint64_t key = check_key(check, root, root);

    check_clear(check->dst, length);
    if (check->rank == root) {
        check_fill(check->dst, length, key);
    }

    MPI_Bcast(check->dst, length, MPI_BYTE, root, MPI_COMM_WORLD);
    check_verify(check, check->dst, length, key);
    check_guard(check, check->dst, length);
}

static void coll_alltoall(check_t *check, size_t length)
{
    size_t block = length / check->size;
    int peer;

    for (peer = 0; peer < check->size; ++peer) {
        check_fill(check->src + (peer * block), block,
                   check_key(check, check->rank, peer));
    }

    check_clear(check->dst, block * check->size);
    MPI_Alltoall(check->src, block, MPI_BYTE, check->dst, block, MPI_BYTE,
                 MPI_COMM_WORLD);
    for (peer = 0; peer < check->size; ++peer) {
        check_verify(check, check->dst + (peer * block), block,
                     check_key(check, peer, check->rank));
    }

    check_guard(check, check->dst, block * check->size);
}

static void coll_allreduce(check_t *check, size_t length)
{
    uint64_t *sums = (uint64_t *)check->dst;
    size_t count   = length / sizeof(*sums);
    uint64_t key;
    size_t i;
    int peer;

    check_fill(check->src, length, check_key(check, check->rank, 0));
    check_clear(check->dst, count * sizeof(*sums));
    MPI_Allreduce(check->src, sums, count, MPI_UINT64_T, MPI_SUM,
                  MPI_COMM_WORLD);

    /* Taking away each rank's share must leave nothing */
    for (peer = 0; peer < check->size; ++peer) {
        key = check_key(check, peer, 0);
        for (i = 0; i < count; ++i) {
            sums[i] -= check_word(key, i);
        }
    }

    for (i = 0; i < count; ++i) {
        if (sums[i] != 0) {
            check_fail(check, "sum %zu of %zu is wrong", i, count);
        }
    }

    check_guard(check, check->dst, count * sizeof(*sums));
}

void check_coll(check_t *check)
{
    check->phase = "broadcast";
    check_each_length(check, coll_bcast);
    check->phase = "all-to-all";
    check_each_length(check, coll_alltoall);
    check->phase = "allreduce";
    check_each_length(check, coll_allreduce);
}
