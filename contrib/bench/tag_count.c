/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* A tagged ping-pong, for callgrind to count on an emulated device.
 *
 *   tag_count SIZE ROUNDS COMMAND...
 *
 * One thread drives both ends, on the clock of held_clock.h. Callgrind collects
 * every call into the library, and dumps them as "pingpong". COMMAND runs before
 * and after those rounds, to print the device's counters. */

#include "tag_count.h"

#include "callgrind_requests.h"
#include "held_clock.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TAG_CALL_NSEC 200    /* The time that a progress call takes */
#define TAG_GAP_NSEC  15000  /* Between messages: about one way of SRD */
#define TAG_MAX_CALLS 100000 /* For one message, before it counts as a hang */
#define TAG_MAX_SIZE  (1 << 20)

typedef struct {
    tag_end_t *end;
    char buffers[2 * TAG_MAX_SIZE] __attribute__((aligned(4096)));
} tag_side_t;


static tag_side_t ping, pong;
static size_t size;
static unsigned long progress_calls;


static unsigned tag_poll(const tag_side_t *side)
{
    held_clock_advance(TAG_CALL_NSEC);
    ++progress_calls;
    return tag_progress(side->end);
}

/* The receive is posted first. The ends then poll in turn until both are done. */
static void tag_pass(tag_side_t *from, tag_side_t *to, int content)
{
    unsigned calls = 0, unfinished;

    memset(from->buffers, content, size);
    held_clock_advance(TAG_GAP_NSEC);

    CALLGRIND_TOGGLE_COLLECT;
    tag_recv(to->end);
    tag_send(from->end);
    do {
        unfinished = tag_poll(from);
        unfinished += tag_poll(to);
    } while ((unfinished > 0) && (++calls < TAG_MAX_CALLS));
    CALLGRIND_TOGGLE_COLLECT;

    if ((unfinished > 0) ||
        (memcmp(from->buffers, to->buffers + size, size) != 0)) {
        errx(1, "a message did not arrive intact");
    }
}

static void tag_repeat(unsigned rounds, const char *label)
{
    progress_calls = 0;
    for (; rounds > 0; --rounds) {
        tag_pass(&ping, &pong, (int)rounds);
        tag_pass(&pong, &ping, (int)~rounds);
    }

    CALLGRIND_DUMP_STATS_AT(label);
}

int main(int argc, char **argv)
{
    unsigned rounds = (argc > 3) ? strtoul(argv[2], NULL, 10) : 0;

    size = (argc > 3) ? strtoul(argv[1], NULL, 10) : 0;
    if ((rounds == 0) || (size == 0) || (size > TAG_MAX_SIZE)) {
        errx(2, "usage: tag_count SIZE ROUNDS COMMAND...; SIZE is up to 1 MiB");
    }

    ping.end = tag_open(ping.buffers, size);
    pong.end = tag_open(pong.buffers, size);
    held_clock_hold();
    tag_connect(ping.end, pong.end);
    tag_connect(pong.end, ping.end);

    CALLGRIND_START_INSTRUMENTATION;
    tag_repeat(rounds, "warmup");
    held_clock_run(argv + 3);
    tag_repeat(rounds, "pingpong");
    printf("counted progress_calls=%lu\n", progress_calls);
    held_clock_run(argv + 3);
    CALLGRIND_STOP_INSTRUMENTATION;

    /* These calls set the timers, so that each end answers as the other closes */
    held_clock_release();
    tag_progress(ping.end);
    tag_progress(pong.end);
    tag_close(ping.end);
    tag_close(pong.end);
    return 0;
}
