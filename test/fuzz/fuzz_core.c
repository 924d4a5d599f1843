/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* The receive state machine: a core on a mock link. An input is a sequence of
 * packets, link events, steps of time, and actions of the application. */

#include "owner.h"
#include "peer.h"

#include <limits.h>

#define MAX_STEPS 400

/* Timers may be this late, or the core takes it that its process was stopped */
#define SILENCE_LAG (50 * UCT_EFA_MSEC)

/* That is several times the timeout */
#define SILENCE_STEPS 100


static mock_link_t mock;
static uint64_t now;
static unsigned max_messages;
static unsigned failing_allocations;


/* The linker sends the core's calls here */
ucs_status_t __real_uct_efa_mpool_init(ucs_mpool_t *mp, size_t elem_size,
                                       unsigned elems_per_chunk,
                                       const char *name);
void *__real_ucs_mpool_get_grow(ucs_mpool_t *mp);


/* With a chunk for each object, ASan guards each */
ucs_status_t __wrap_uct_efa_mpool_init(ucs_mpool_t *mp, size_t elem_size,
                                       unsigned elems_per_chunk,
                                       const char *name)
{
    return __real_uct_efa_mpool_init(mp, elem_size, 1, name);
}

void *__wrap_ucs_mpool_get_grow(ucs_mpool_t *mp)
{
    unsigned fails = failing_allocations & 1;

    failing_allocations >>= 1;
    return fails ? NULL : __real_ucs_mpool_get_grow(mp);
}

static uint64_t count_drops(void)
{
    const uct_efa_stats_t *stats = &mock.mem.super.stats;

    return stats->drop_short + stats->drop_malformed + stats->drop_version +
           stats->drop_stale + stats->drop_overrun + stats->drop_no_memory +
           stats->rx_duplicates + stats->rx_refused;
}

static void receive_one(fuzz_input_t *input)
{
    uint64_t drops   = count_drops();
    const char *type = peer_send(&mock, input);

    owner_drive(now, max_messages);
    if ((mock.mem.queued == 0) && !mock.mem.is_lost &&
        (count_drops() == drops)) {
        fuzz_tally(type);
    }
}

/* Limits on credit, replies and windows lie far beyond an input's length */
static void repeat(fuzz_input_t *input)
{
    unsigned count = 2u << fuzz_choose(input, 9);
    int is_local   = fuzz_choose(input, 2);
    fuzz_input_t same;

    do {
        same = *input;
        if (is_local) {
            owner_act(&same);
        } else {
            receive_one(&same);
        }
    } while (--count > 0);

    *input = same;
}

static void pass_time(fuzz_input_t *input)
{
    unsigned power    = fuzz_choose(input, 40);
    uint64_t deadline = uct_efa_core_deadline(owner_proto());

    if (power < 28) {
        now += UCT_EFA_USEC << power;
    } else if (deadline != UCT_EFA_NEVER) {
        now = ucs_max(now, deadline);
    }
}

static void set_conditions(fuzz_input_t *input)
{
    unsigned choice = fuzz_choose(input, 3);
    unsigned value  = fuzz_take(input, 1);

    if (choice == 0) {
        max_messages = value % 20;
    } else if (choice == 1) {
        mock.room = (value < 128) ? (value % 8) : UINT_MAX;
    } else {
        failing_allocations = value;
    }
}

/* Returns the step's weight */
static unsigned step(fuzz_input_t *input)
{
    unsigned first  = fuzz_take(input, 1);
    unsigned choice = first % 32;

    if (choice < 11) {
        receive_one(input);
        return 1;
    } else if (choice < 13) {
        peer_send(&mock, input);
        return 1;
    } else if (choice < 20) {
        owner_act(input);
    } else if (choice < 23) {
        pass_time(input);
    } else if (choice < 25) {
        mock_link_finish_one(&mock, input);
    } else if (choice < 27) {
        mock_link_finish_all(&mock);
    } else if (choice == 27) {
        mock_link_report(&mock, input);
    } else if (choice == 28) {
        peer_restart(input);
    } else if (first == 255) {
        repeat(input);
        return MAX_STEPS / 3;
    } else {
        set_conditions(input);
    }

    if (!(first & 0x80)) {
        owner_drive(now, max_messages);
    }

    return 1;
}

/* Whatever the peers have said, nothing waits for ever once they stop */
static void fall_silent(void)
{
    uint64_t deadline;
    unsigned i;

    mock.room           = UINT_MAX;
    failing_allocations = 0;
    for (i = 0; (i < SILENCE_STEPS) && ((i < 2) || (owner_outstanding() > 0));
         ++i) {
        do {
            mock_link_finish_all(&mock);
            owner_drive(now, UINT_MAX);
        } while (mock.held_count >= MOCK_MAX_HELD);

        deadline = uct_efa_core_deadline(owner_proto());
        now      = (deadline == UCT_EFA_NEVER) ? now : ucs_max(now, deadline);
        now += SILENCE_LAG;
    }
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    fuzz_mute_log();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_input_t input = {data, size};
    unsigned steps     = 0;

    now          = UCT_EFA_SEC;
    max_messages = 16;
    mock_link_init(&mock, &input);
    mock.on_send = peer_observe;
    peers_reset(&input);
    owner_open(&mock, &input);

    while ((input.size > 0) && (steps < MAX_STEPS)) {
        steps += step(&input);
    }

    fall_silent();
    owner_close();
    mem_link_close(&mock.mem);
    return 0;
}
