/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* CUDA-aware MPI: a broadcast, and between the first two ranks messages, a put and
 * a get, all in GPU buffers. Each buffer is filled with one value, and read back whole. */

#include "../system/programs/gpu.h"

#include <mpi.h>

#define SIZE (4 << 20)


static unsigned char *ours;
static size_t own_copy_bytes;


static void expect(size_t size, int value)
{
    static unsigned char bytes[SIZE];
    size_t i;

    gpu_copy(bytes, ours, size);
    own_copy_bytes += size;
    for (i = 0; i < size; ++i) {
        if (bytes[i] != value) {
            printf("byte %zu of %zu is %d, not %d\n", i, size, bytes[i], value);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }
}

static void pass_messages(int rank)
{
    static const int sizes[] = {1, 64, 20000, SIZE};
    int i;

    for (i = 0; i < 4; ++i) {
        gpu_fill(ours, (rank == 0) ? (i + 1) : 0, SIZE);
        if (rank == 0) {
            MPI_Send(ours, sizes[i], MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        } else if (rank == 1) {
            MPI_Recv(ours, sizes[i], MPI_BYTE, 0, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
            expect(sizes[i], i + 1);
        }
    }

    gpu_fill(ours, 10 + rank, SIZE);
    MPI_Bcast(ours, SIZE, MPI_BYTE, 1, MPI_COMM_WORLD);
    expect(SIZE, 11);
}

static void access_a_window(int rank)
{
    MPI_Win window;

    gpu_fill(ours, 20 + rank, SIZE);
    MPI_Win_create(ours, SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    if (rank == 0) {
        MPI_Put(ours, SIZE, MPI_BYTE, 1, 0, SIZE, MPI_BYTE, window);
    }

    MPI_Win_fence(0, window);
    expect(SIZE, (rank == 1) ? 20 : (20 + rank));
    gpu_fill(ours, 30 + rank, SIZE);
    MPI_Win_fence(0, window);
    if (rank == 0) {
        MPI_Get(ours, SIZE, MPI_BYTE, 1, 0, SIZE, MPI_BYTE, window);
    }

    MPI_Win_fence(0, window);
    expect(SIZE, (rank == 0) ? 31 : (30 + rank));
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    int rank;

    gpu_use(0);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    ours = gpu_alloc(SIZE);
    pass_messages(rank);
    access_a_window(rank);
    MPI_Finalize();
    printf("own_copy_bytes=%zu\n", own_copy_bytes);
    if (rank == 0) {
        /* The longest message, the broadcast, the put and the get */
        printf("gpu_buffers: passed, remote_bytes=%d\n", 4 * SIZE);
    }

    return 0;
}
