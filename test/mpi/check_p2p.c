/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Point-to-point traffic: content at every length, and order in bursts. */

#include "check.h"

#include <mpi.h>
#include <stdlib.h>

#define P2P_BURST          400   /* Messages from each rank to each other */
#define P2P_BURST_LONGEST  70000 /* Long enough for a rendezvous */
#define P2P_ALL_PEERS_UPTO (1 << 20)


static void p2p_verify(const check_t *check, const MPI_Status *status,
                       const uint8_t *buffer, size_t length, uint64_t key)
{
    int count;

    MPI_Get_count(status, MPI_BYTE, &count);
    if ((size_t)count != length) {
        check_fail(check, "got %d bytes from rank %d, not %zu", count,
                   status->MPI_SOURCE, length);
    }

    check_verify(check, buffer, length, key);
    check_guard(check, buffer, length);
}

static void p2p_exchange(check_t *check, size_t length, int shift)
{
    int to       = check_peer(check, shift);
    int from     = check_peer(check, -shift);
    uint8_t *src = check->src + (check->step % 8);
    uint8_t *dst = check->dst + (check->step % 5);
    MPI_Status status;

    check_fill(src, length, check_key(check, check->rank, to));
    check_clear(dst, length);
    MPI_Sendrecv(src, length, MPI_BYTE, to, 0, dst, length, MPI_BYTE, from, 0,
                 MPI_COMM_WORLD, &status);
    p2p_verify(check, &status, dst, length,
               check_key(check, from, check->rank));
    check->remote_bytes += length;
}

static void p2p_content(check_t *check, size_t length)
{
    int shift;

    /* Half way round the ring is on the other host, if there are two */
    for (shift = 1; shift < check->size; ++shift) {
        if ((length <= P2P_ALL_PEERS_UPTO) || (shift == (check->size / 2))) {
            p2p_exchange(check, length, shift);
        }
    }
}

static uint64_t p2p_burst_key(const check_t *check, int from, int to, int index)
{
    return check_word(check_key(check, from, to), index);
}

/* Mostly tiny, with longer ones among them for the tiny ones to overtake */
static size_t p2p_burst_length(const check_t *check, uint64_t key)
{
    size_t limit = ((key % 16) == 0) ? P2P_BURST_LONGEST : 64;

    if (limit > check->max_length) {
        limit = check->max_length;
    }

    return (key >> 8) % (limit + 1);
}

static void *p2p_alloc(const check_t *check, size_t count, size_t size)
{
    void *array = calloc(count, size);

    if (array == NULL) {
        check_fail(check, "out of memory");
    }

    return array;
}

/* Each message has its index for a tag */
static uint8_t *
p2p_burst_send(check_t *check, int to, int index, MPI_Request *request)
{
    uint64_t key    = p2p_burst_key(check, check->rank, to, index);
    size_t length   = p2p_burst_length(check, key);
    uint8_t *buffer = p2p_alloc(check, length + 1, 1);

    check_fill(buffer, length, key);
    if ((index % 50) == 49) {
        MPI_Issend(buffer, length, MPI_BYTE, to, index, MPI_COMM_WORLD,
                   request);
    } else {
        MPI_Isend(buffer, length, MPI_BYTE, to, index, MPI_COMM_WORLD, request);
    }

    check->remote_bytes += length;
    return buffer;
}

/* Takes whatever comes first, which must be the next from its sender */
static void p2p_burst_receive(const check_t *check, int *next_index)
{
    MPI_Status status;
    size_t length;
    uint64_t key;
    int from;

    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    from = status.MPI_SOURCE;
    if (status.MPI_TAG != next_index[from]) {
        check_fail(check, "message %d from rank %d came in place of %d",
                   status.MPI_TAG, from, next_index[from]);
    }

    key    = p2p_burst_key(check, from, check->rank, next_index[from]++);
    length = p2p_burst_length(check, key);
    check_clear(check->dst, length);
    MPI_Recv(check->dst, length, MPI_BYTE, from, MPI_ANY_TAG, MPI_COMM_WORLD,
             &status);
    p2p_verify(check, &status, check->dst, length, key);
}

static void p2p_order(check_t *check)
{
    int peers             = check->size - 1;
    int total             = P2P_BURST * peers;
    MPI_Request *requests = p2p_alloc(check, total, sizeof(MPI_Request));
    uint8_t **buffers     = p2p_alloc(check, total, sizeof(*buffers));
    int *next_index       = p2p_alloc(check, check->size, sizeof(*next_index));
    int i;

    ++check->step;
    for (i = 0; i < total; ++i) {
        buffers[i] = p2p_burst_send(check, check_peer(check, 1 + (i % peers)),
                                    i / peers, &requests[i]);
    }

    for (i = 0; i < total; ++i) {
        p2p_burst_receive(check, next_index);
    }

    MPI_Waitall(total, requests, MPI_STATUSES_IGNORE);
    for (i = 0; i < total; ++i) {
        free(buffers[i]);
    }

    free(next_index);
    free(buffers);
    free(requests);
}

static void p2p_nothing_more(const check_t *check)
{
    MPI_Status status;
    int found;

    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &status);
    if (found) {
        check_fail(check, "message %d from rank %d came twice", status.MPI_TAG,
                   status.MPI_SOURCE);
    }
}

void check_p2p(check_t *check)
{
    check->phase = "send and receive";
    check_each_length(check, p2p_content);

    /* A wildcard must not meet a message of another phase */
    MPI_Barrier(MPI_COMM_WORLD);
    check->phase = "message order";
    p2p_order(check);
    p2p_nothing_more(check);
}
