/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* What it takes to open a memory domain and an interface.
 *
 *   scale_open TRANSPORT DEVICE
 */

#include "uct_node.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>


static long open_usec(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * 1000000) + (now.tv_nsec / 1000);
}

/* The kernel's other counts of it lag behind */
static long open_resident_bytes(void)
{
    static const char path[] = "/proc/self/smaps_rollup";
    FILE *file               = fopen(path, "r");
    char line[256];

    while ((file != NULL) && (fgets(line, sizeof(line), file) != NULL)) {
        if (strncmp(line, "Rss:", 4) == 0) {
            fclose(file);
            return strtol(line + 4, NULL, 10) * 1024;
        }
    }

    perror(path);
    exit(1);
}

int main(int argc, char **argv)
{
    long resident, usec;
    node_t node;

    if (argc != 3) {
        fprintf(stderr, "Usage: scale_open TRANSPORT DEVICE\n");
        return 2;
    }

    node_init(&node, argv[1], argv[2]);
    resident = open_resident_bytes();
    usec     = open_usec();
    node_open(&node);
    uct_worker_progress(node.worker);
    usec = open_usec() - usec;
    printf("usec=%ld resident=%ld\n", usec, open_resident_bytes() - resident);
    node_close(&node);
    return 0;
}
