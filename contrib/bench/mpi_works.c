/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Collectives, a pipeline and a stream between two MPI ranks.
 *
 *   mpi_works SECONDS WORK...
 *
 * A work is allreduce:BYTES, alltoall:BYTES, pipeline:MESSAGES or
 * stream:NANOSECONDS. For each, rank 0 prints the microseconds for one step, and
 * then the fewest bytes that must have crossed the network in all. */

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORKS_MAX_SIZE (1 << 20)
#define WORKS_COMPUTE  200e-6 /* Seconds, in a step of the pipeline */
#define WORKS_STREAM   5000   /* Messages each way, in a step of the stream */


/* Returns the bytes that this rank has to send */
typedef size_t (*works_step_t)(int size);

static double input[2 * WORKS_MAX_SIZE / sizeof(double)];
static double output[2 * WORKS_MAX_SIZE / sizeof(double)];
static int rank;
static size_t bytes_sent;


static size_t works_allreduce(int size)
{
    MPI_Allreduce(input, output, size / (int)sizeof(double), MPI_DOUBLE,
                  MPI_SUM, MPI_COMM_WORLD);
    return size;
}

static size_t works_alltoall(int size)
{
    MPI_Alltoall(input, size, MPI_BYTE, output, size, MPI_BYTE, MPI_COMM_WORLD);
    return size;
}

static void works_receive(int count)
{
    while (count-- > 0) {
        MPI_Recv(output, 1, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    }
}

static void works_compute(double seconds)
{
    double end;

    if (seconds > 0) {
        end = MPI_Wtime() + seconds;
        while (MPI_Wtime() < end) {
        }
    }
}

/* The ranks take turns to send, as each needs the other's messages to go on.
 * They compute for those seconds between their messages, and after them. */
static size_t works_take_turns(int count, double between, double after)
{
    int i;

    works_receive((rank == 1) ? count : 0);
    for (i = 0; i < count; ++i) {
        MPI_Send(input, 1, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD);
        works_compute(between);
    }

    works_compute(after);
    works_receive((rank == 0) ? count : 0);
    return count * sizeof(double);
}

/* Messages that wait for the computing to end double the step's time */
static size_t works_pipeline(int count)
{
    return works_take_turns(count, 0, WORKS_COMPUTE);
}

/* A burst that lasts for milliseconds, with no call for progress */
static size_t works_stream(int nanoseconds)
{
    return works_take_turns(WORKS_STREAM, nanoseconds * 1e-9, 0);
}

/* Returns rank 0's seconds for one step, on both ranks */
static double works_time(works_step_t step, int size, long count)
{
    double seconds;
    long i;

    MPI_Barrier(MPI_COMM_WORLD);
    seconds = MPI_Wtime();
    for (i = 0; i < count; ++i) {
        bytes_sent += step(size);
    }

    seconds = (MPI_Wtime() - seconds) / (double)count;
    MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return seconds;
}

static works_step_t works_parse(const char *work, int *size_p)
{
    static const struct {
        const char *prefix;
        works_step_t step;
    } kinds[] = {{"allreduce:", works_allreduce},
                 {"alltoall:", works_alltoall},
                 {"pipeline:", works_pipeline},
                 {"stream:", works_stream}};
    size_t i, length;
    long size;

    for (i = 0; i < sizeof(kinds) / sizeof(*kinds); ++i) {
        length = strlen(kinds[i].prefix);
        if ((strncmp(work, kinds[i].prefix, length) == 0) &&
            ((size = strtol(work + length, NULL, 10)) > 0) &&
            (size <= WORKS_MAX_SIZE)) {
            *size_p = (int)size;
            return kinds[i].step;
        }
    }

    fprintf(stderr, "mpi_works: bad work '%s'\n", work);
    exit(2);
}

int main(int argc, char **argv)
{
    double seconds, each;
    works_step_t step;
    int ranks, size, i;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if ((ranks != 2) || (argc < 3)) {
        fprintf(stderr, "Usage: mpirun -np 2 mpi_works SECONDS WORK...\n");
        return 2;
    }

    /* Untouched pages would all be the one zero page, and stay in cache */
    memset(input, 0x3f, sizeof(input));
    seconds = strtod(argv[1], NULL);
    for (i = 2; i < argc; ++i) {
        step = works_parse(argv[i], &size);
        works_time(step, size, 4); /* Connect, and touch the buffers */
        each = works_time(step, size, 20);
        each = works_time(step, size, 4 + (long)(seconds / each));
        if (rank == 0) {
            printf("%s %.3f us\n", argv[i], each * 1e6);
        }
    }

    if (rank == 0) {
        printf("payload=%zu\n", 2 * bytes_sent);
    }

    MPI_Finalize();
    return 0;
}
