/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* ping_pong COUNT: each rank of the first half passes an 8-byte counter to its
 * partner in the second, and back, that many times. */

#include <mpi.h>
#include <stdint.h>
#include <stdlib.h>


int main(int argc, char **argv)
{
    uint64_t count = (argc > 1) ? strtoul(argv[1], NULL, 10) : 1;
    int rank, size, partner;
    uint64_t turn, value;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    partner = (rank + (size / 2)) % size;

    for (turn = 0; turn < (2 * count); ++turn) {
        if ((turn % 2) == (rank > partner)) {
            MPI_Send(&turn, 1, MPI_UINT64_T, partner, 0, MPI_COMM_WORLD);
            continue;
        }

        MPI_Recv(&value, 1, MPI_UINT64_T, partner, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
        if (value != turn) {
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }

    MPI_Finalize();
    return 0;
}
