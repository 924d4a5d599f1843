/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* One-sided traffic, on a window over each rank's receive buffer. */

#include "check.h"

#include <inttypes.h>
#include <mpi.h>
#include <string.h>

#define RMA_ROUNDS    16
#define RMA_OVERWRITE 20000 /* Several packets, in bytes */


static MPI_Win rma_win;


/* Half way round the ring is on the other host, if there are two */
static int rma_target(const check_t *check)
{
    return check_peer(check, check->size / 2);
}

/* The rank whose target this one is */
static int rma_origin(const check_t *check)
{
    return check_peer(check, -(check->size / 2));
}

static void rma_put(check_t *check, size_t length)
{
    int target    = rma_target(check);
    size_t offset = check->step % 8;

    check_fill(check->src, length, check_key(check, check->rank, target));
    check_clear(check->dst + offset, length);
    MPI_Win_fence(0, rma_win);
    MPI_Put(check->src, length, MPI_BYTE, target, offset, length, MPI_BYTE,
            rma_win);
    MPI_Win_fence(0, rma_win);

    check_verify(check, check->dst + offset, length,
                 check_key(check, rma_origin(check), check->rank));
    check_guard(check, check->dst + offset, length);
    check->remote_bytes += length;
}

static void rma_get(check_t *check, size_t length)
{
    int target    = rma_target(check);
    size_t offset = check->step % 8;

    check_fill(check->dst + offset, length,
               check_key(check, check->rank, rma_origin(check)));
    check_clear(check->src, length);
    MPI_Win_fence(0, rma_win);
    MPI_Get(check->src, length, MPI_BYTE, target, offset, length, MPI_BYTE,
            rma_win);
    MPI_Win_fence(0, rma_win);

    check_verify(check, check->src, length,
                 check_key(check, target, check->rank));
    check_guard(check, check->src, length);
    check->remote_bytes += length;
}

/* Once a put is flushed, none of it may land again over a later one, and a
 * message sent after the flush finds it in place. */
static void rma_overwrite(check_t *check)
{
    size_t length = (check->max_length < RMA_OVERWRITE) ? check->max_length :
                                                          RMA_OVERWRITE;
    int target    = rma_target(check);
    int origin    = rma_origin(check);
    int round;

    for (round = 0; round < RMA_ROUNDS; ++round) {
        ++check->step;
        check_fill(check->src, length, check_key(check, check->rank, target));
        MPI_Put(check->src, length, MPI_BYTE, target, 0, length, MPI_BYTE,
                rma_win);
        MPI_Win_flush(target, rma_win);
        check->remote_bytes += length;
    }

    MPI_Sendrecv(NULL, 0, MPI_BYTE, target, 0, NULL, 0, MPI_BYTE, origin, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Win_sync(rma_win);
    check_verify(check, check->dst, length,
                 check_key(check, origin, check->rank));
}

static void rma_zero_word(const check_t *check)
{
    MPI_Barrier(MPI_COMM_WORLD);
    memset(check->dst, 0, sizeof(uint64_t));
    MPI_Win_sync(rma_win);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* Atomics on one place apply in the order they were issued, with no flush */
static void rma_swap_order(const check_t *check)
{
    uint64_t values[RMA_ROUNDS], previous[RMA_ROUNDS];
    int target = rma_target(check);
    uint64_t i;

    rma_zero_word(check);
    for (i = 0; i < RMA_ROUNDS; ++i) {
        values[i] = i + 1;
        MPI_Fetch_and_op(&values[i], &previous[i], MPI_UINT64_T, target, 0,
                         MPI_REPLACE, rma_win);
    }

    MPI_Win_flush(target, rma_win);
    for (i = 0; i < RMA_ROUNDS; ++i) {
        if (previous[i] != i) {
            check_fail(check, "swap %" PRIu64 " found %" PRIu64, i,
                       previous[i]);
        }
    }
}

/* Every rank adds to one counter, and each addition must count once */
static void rma_count(const check_t *check)
{
    uint64_t expected = (uint64_t)RMA_ROUNDS * check->size;
    uint64_t one      = 1;
    uint64_t total;
    int round;

    rma_zero_word(check);
    for (round = 0; round < RMA_ROUNDS; ++round) {
        MPI_Accumulate(&one, 1, MPI_UINT64_T, 0, 0, 1, MPI_UINT64_T, MPI_SUM,
                       rma_win);
    }

    MPI_Win_flush(0, rma_win);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Get(&total, 1, MPI_UINT64_T, 0, 0, 1, MPI_UINT64_T, rma_win);
    MPI_Win_flush(0, rma_win);
    if (total != expected) {
        check_fail(check, "the counter is %" PRIu64 ", not %" PRIu64, total,
                   expected);
    }
}

void check_rma(check_t *check)
{
    MPI_Win_create(check->dst, check_buffer_length(check), 1, MPI_INFO_NULL,
                   MPI_COMM_WORLD, &rma_win);

    check->phase = "put";
    check_each_length(check, rma_put);
    check->phase = "get";
    check_each_length(check, rma_get);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, rma_win);

    MPI_Win_lock_all(MPI_MODE_NOCHECK, rma_win);
    check->phase = "order of puts";
    rma_overwrite(check);
    check->phase = "order of atomics";
    rma_swap_order(check);
    check->phase = "shared counter";
    rma_count(check);
    MPI_Win_unlock_all(rma_win);

    MPI_Win_free(&rma_win);
}
