/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* An MPI job whose first rank also runs the steps of ucp_steps.c, on a UCP worker
 * of its own. */

#include <mpi.h>

#define main run_steps
/* NOLINTNEXTLINE(bugprone-suspicious-include): it is the same program */
#include "../system/programs/ucp_steps.c"
#undef main

int main(int argc, char **argv)
{
    int status = 0;
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        status = run_steps(argc, argv);
    }

    MPI_Bcast(&status, 1, MPI_INT, 0, MPI_COMM_WORLD);
    printf("rank %d is done\n", rank);
    MPI_Finalize();
    return status;
}
