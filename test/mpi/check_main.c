/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* mpi_check: checks every byte and the order of point-to-point, collective and
 * one-sided traffic. Build it with "mpicc -O2 check_*.c -o mpi_check". */

#include "check.h"

#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK_DEFAULT_LENGTH (64u << 20)
#define CHECK_LONGEST        (1u << 30)


/* Returns 0 unless @a text is a number, with an optional K or M */
static int parse_number(const char *text, uint64_t *value_p)
{
    char *end;

    *value_p = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || (*value_p > UINT32_MAX)) {
        return 0;
    }

    if ((*end == 'K') || (*end == 'M')) {
        *value_p <<= (*end++ == 'K') ? 10 : 20;
    }

    return *end == '\0';
}

static int parse_options(int argc, char **argv, check_t *check)
{
    static const struct option options[] = {{"max-size", required_argument,
                                             NULL, 'm'},
                                            {"seed", required_argument, NULL,
                                             's'},
                                            {NULL, 0, NULL, 0}};
    uint64_t value;
    int option;

    while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
        if ((option == '?') || !parse_number(optarg, &value)) {
            return 0;
        }

        if (option == 'm') {
            check->max_length = value;
        } else {
            check->seed = value;
        }
    }

    return (optind == argc) && (check->max_length <= CHECK_LONGEST);
}

static void run_part(check_t *check, const char *name, void (*part)(check_t *))
{
    double start = MPI_Wtime();

    part(check);
    MPI_Barrier(MPI_COMM_WORLD);
    if (check->rank == 0) {
        printf("mpi_check: %-14s ok, %.2f s\n", name, MPI_Wtime() - start);
        fflush(stdout);
    }
}

static void run(check_t *check)
{
    uint64_t remote_bytes;

    if (check->rank == 0) {
        printf("mpi_check: %d ranks, 0 to %zu bytes, seed %" PRIu64 "\n",
               check->size, check->max_length, check->seed);
        fflush(stdout);
    }

    run_part(check, "point-to-point", check_p2p);
    run_part(check, "collective", check_coll);
    run_part(check, "one-sided", check_rma);

    MPI_Reduce(&check->remote_bytes, &remote_bytes, 1, MPI_UINT64_T, MPI_SUM, 0,
               MPI_COMM_WORLD);
    if (check->rank == 0) {
        printf("mpi_check: passed, remote_bytes=%" PRIu64 "\n", remote_bytes);
    }
}

int main(int argc, char **argv)
{
    check_t check = {.max_length = CHECK_DEFAULT_LENGTH,
                     .seed       = 1,
                     .phase      = "start-up"};

    if (!parse_options(argc, argv, &check)) {
        fprintf(stderr, "Usage: mpi_check [--max-size BYTES[K|M]] [--seed N]\n"
                        "The size is 64M unless given, and at most 1024M.\n");
        return 2;
    }

    /* There may be fewer cores than ranks, which Open MPI cannot know when the
     * hosts are namespaces of one machine */
    setenv("OMPI_MCA_mpi_yield_when_idle", "1", 0);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &check.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &check.size);
    if (check.size < 2) {
        check_fail(&check, "at least 2 ranks are needed");
    }

    check.src = malloc(check_buffer_length(&check));
    check.dst = malloc(check_buffer_length(&check));
    if ((check.src == NULL) || (check.dst == NULL)) {
        check_fail(&check, "out of memory");
    }

    run(&check);

    MPI_Finalize();
    free(check.dst);
    free(check.src);
    return 0;
}
