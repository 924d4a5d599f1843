/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Ranks of the first half give memory back to the system, while their partners
 * in the second half use other parts of it, or the same parts afterwards.
 * Then all read through keys that MPI has already let go of. */

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define PART      (512 * 1024)
#define BLOCK     64
#define PARTS     32
#define SENT_PART 15
#define ARENA     (PARTS * PART)


static void require(int is_true, const char *what)
{
    if (!is_true) {
        fprintf(stderr, "changing_memory: %s\n", what);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static char *make_arena(char value)
{
    char *arena = mmap(NULL, ARENA, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    require(arena != MAP_FAILED, "no memory");
    return memset(arena, value, ARENA);
}

static int is_part_of(const char *part, char value)
{
    return (part[0] == value) && (memcmp(part, part + 1, PART - 1) == 0);
}

/* The first message leaves the whole arena in UCX's registration cache */
static void send_among_holes(int partner)
{
    char *arena = make_arena(1);
    MPI_Request request;
    int i;

    MPI_Send(arena, ARENA, MPI_CHAR, partner, 0, MPI_COMM_WORLD);
    MPI_Isend(memset(arena + (SENT_PART * PART), 2, PART), PART, MPI_CHAR,
              partner, 1, MPI_COMM_WORLD, &request);

    /* Those next to the message go last */
    for (i = 0; i < PARTS; i += 2) {
        munmap(arena + (((i + SENT_PART + 3) % PARTS) * PART), PART);
    }

    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void receive_late(int partner)
{
    char *arena = make_arena(0);

    MPI_Recv(arena, ARENA, MPI_CHAR, partner, 0, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Recv(arena, PART, MPI_CHAR, partner, 1, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    require(is_part_of(arena, 2), "the message is wrong");
}

static void clear_window(int partner, int is_target)
{
    char *arena = make_arena(3), *local = make_arena(4);
    MPI_Win window;

    MPI_Win_create(arena, ARENA, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    madvise(arena, ARENA, MADV_DONTNEED);
    MPI_Win_fence(0, window);
    if (!is_target) {
        MPI_Put(local, PART, MPI_CHAR, partner, 0, PART, MPI_CHAR, window);
        MPI_Get(local + PART, PART, MPI_CHAR, partner, PART, PART, MPI_CHAR,
                window);
    }

    MPI_Win_fence(0, window);
    require(is_target ? is_part_of(arena, 4) : is_part_of(local + PART, 0),
            "the window is wrong");
    MPI_Win_free(&window);
}

/* Each block is a get of its own, so most still wait when the second call comes.
 * Open MPI 4 then destroys their key. */
static void read_dynamic_window(int partner)
{
    char *arena = make_arena(5), *local = make_arena(0);
    MPI_Aint ours, theirs;
    MPI_Datatype blocks;
    MPI_Win window;
    int i;

    MPI_Type_vector(PART / BLOCK, BLOCK, 2 * BLOCK, MPI_CHAR, &blocks);
    MPI_Type_commit(&blocks);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_attach(window, arena, ARENA);
    MPI_Get_address(arena, &ours);
    MPI_Sendrecv(&ours, 1, MPI_AINT, partner, 2, &theirs, 1, MPI_AINT, partner,
                 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    MPI_Win_fence(0, window);
    for (i = 0; i < 2; ++i) {
        MPI_Get(local + (i * PART), PART, MPI_CHAR, partner, theirs, 1, blocks,
                window);
    }

    MPI_Win_fence(0, window);
    require(is_part_of(local, 5) && is_part_of(local + PART, 5),
            "the dynamic window is wrong");
    MPI_Win_detach(window, arena);
    MPI_Win_free(&window);
    MPI_Type_free(&blocks);
}

/* The program has one array, and has attached its halves apart. The upper one goes
 * first: in the other order, Open MPI 4 takes a key from outside its table. */
static void span_two_regions(int partner)
{
    char *arena = make_arena(6), *local = make_arena(7);
    MPI_Aint ours, theirs;
    MPI_Win window;

    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_attach(window, arena + (PART / 2), PART / 2);
    MPI_Win_attach(window, arena, PART / 2);
    MPI_Get_address(arena, &ours);
    MPI_Sendrecv(&ours, 1, MPI_AINT, partner, 3, &theirs, 1, MPI_AINT, partner,
                 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    MPI_Win_fence(0, window);
    MPI_Put(local, PART, MPI_CHAR, partner, theirs, PART, MPI_CHAR, window);
    MPI_Win_fence(0, window);
    require(is_part_of(arena, 7), "the two regions are wrong");
    MPI_Win_detach(window, arena + (PART / 2));
    MPI_Win_detach(window, arena);
    MPI_Win_free(&window);
}

int main(int argc, char **argv)
{
    int rank, size, partner;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    partner = (rank + (size / 2)) % size;

    if (rank < partner) {
        send_among_holes(partner);
    } else {
        receive_late(partner);
    }

    clear_window(partner, rank < partner);
    read_dynamic_window(partner);
    span_two_regions(partner);
    if (rank == 0) {
        printf("changing_memory: passed, remote_bytes=%d\n",
               (size / 2) * (ARENA + (7 * PART)));
    }

    MPI_Finalize();
    return 0;
}
