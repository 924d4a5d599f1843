/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Four ranks have two epochs of post, start, complete and wait: first between even
 * and odd ranks, and then among each. Rank 1 sleeps before its first start. Its
 * transport completes the others' puts meanwhile, so the post of the second epoch is
 * waiting too when it wakes. */

#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#define RANKS 4
#define SLEEP 300000 /* Microseconds */


static void epoch(MPI_Win window, int rank, int parity, int does_sleep)
{
    const int peers[] = {parity, parity + 2};
    MPI_Group world, group;
    int i;

    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 2, peers, &group);
    MPI_Win_post(group, 0, window);
    if (does_sleep) {
        usleep(SLEEP);
    }

    MPI_Win_start(group, 0, window);
    for (i = 0; i < 2; ++i) {
        MPI_Put(&rank, 1, MPI_INT, peers[i], rank, 1, MPI_INT, window);
    }

    MPI_Win_complete(window);
    MPI_Win_wait(window);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
}

int main(int argc, char **argv)
{
    int slots[RANKS] = {-1, -1, -1, -1};
    int rank, round, i;
    MPI_Win window;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_create(slots, sizeof(slots), sizeof(*slots), MPI_INFO_NULL,
                   MPI_COMM_WORLD, &window);

    /* The first round connects the ranks */
    for (round = 0; round < 3; ++round) {
        MPI_Barrier(MPI_COMM_WORLD);
        epoch(window, rank, !(rank % 2), (round > 0) && (rank == 1));
        epoch(window, rank, rank % 2, 0);
    }

    for (i = 0; i < RANKS; ++i) {
        if (slots[i] != i) {
            fprintf(stderr, "late_start: rank %d lacks a put\n", rank);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }

    MPI_Win_free(&window);
    if (rank == 0) {
        printf("late_start: passed, remote_bytes=%zu\n", sizeof(slots));
    }

    MPI_Finalize();
    return 0;
}
