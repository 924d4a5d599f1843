/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Usage: soak_node hub SEATS SEED PATIENCE
 *        soak_node peer SEAT SEED PATIENCE
 *
 * Runs checked traffic until SIGTERM, and then leaves in order. PATIENCE is the
 * number of seconds without progress that count as a hang. */

#include "session.h"
#include "util.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The board has no descriptor to wait on, and rests between rounds end */
#define BOARD_POLL_MS 10


static volatile sig_atomic_t is_terminated;


static void on_signal(int number)
{
    static const char text[] = "soak: hang: a call into UCX does not return\n";

    if (number == SIGTERM) {
        is_terminated = 1;
    } else {
        _exit((write(STDERR_FILENO, text, sizeof(text) - 1) < 0) ? 2 : 1);
    }
}

static void open_ucp(process_t *process)
{
    ucp_params_t params               = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                         .features   = UCP_FEATURE_TAG | UCP_FEATURE_RMA |
                                                     UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64 |
                                                     UCP_FEATURE_WAKEUP};
    ucp_worker_params_t worker_params = {0};

    CHECK(ucp_init(&params, NULL, &process->context) == UCS_OK);
    CHECK(ucp_worker_create(process->context, &worker_params,
                            &process->worker) == UCS_OK);
}

static void sleep_on_worker(ucp_worker_h worker)
{
    struct pollfd event = {.events = POLLIN};
    ucs_status_t status = ucp_worker_arm(worker);

    CHECK((status == UCS_OK) || (status == UCS_ERR_BUSY));
    CHECK(ucp_worker_get_efd(worker, &event.fd) == UCS_OK);
    if (status == UCS_OK) {
        poll(&event, 1, BOARD_POLL_MS);
    }
}

static void run(process_t *process, session_t *sessions, unsigned count)
{
    uint64_t random = process->seed + process->side;
    unsigned i, work, open;

    do {
        alarm(process->patience);
        process->is_leaving = is_terminated;
        work                = ucp_worker_progress(process->worker);
        for (open = i = 0; i < count; ++i) {
            work += session_step(&sessions[i]);
            open += (sessions[i].phase != PHASE_IDLE);
        }

        if (work == 0) {
            sleep_on_worker(process->worker);
        } else if (random_below(&random, 2000) == 0) {
            /* As if it computed, so that the async thread takes over */
            usleep(random_size(&random, 17));
        }
    } while (!process->is_leaving || (open > 0));
}

int main(int argc, char **argv)
{
    process_t process = {0};
    session_t sessions[MAX_SEATS];
    unsigned i, first, count;

    if (argc != 5) {
        die("usage: soak_node hub|peer SEATS|SEAT SEED PATIENCE");
    }

    process.side     = (strcmp(argv[1], "hub") == 0) ? SIDE_HUB : SIDE_PEER;
    first            = (process.side == SIDE_HUB) ? 0 : parse_number(argv[2]);
    count            = (process.side == SIDE_HUB) ? parse_number(argv[2]) : 1;
    process.seed     = parse_number(argv[3]);
    process.patience = parse_number(argv[4]);
    CHECK((first < MAX_SEATS) && (count <= MAX_SEATS));

    signal(SIGTERM, on_signal);
    signal(SIGALRM, on_signal);
    alarm(process.patience);
    board_open();
    open_ucp(&process);
    for (i = 0; i < count; ++i) {
        session_init(&sessions[i], &process, first + i);
        sessions[i].own->pid = getpid();
    }

    run(&process, sessions, count);

    ucp_worker_destroy(process.worker);
    ucp_cleanup(process.context);
    for (i = 0; i < count; ++i) {
        traffic_destroy(sessions[i].traffic);
    }

    return EXIT_SUCCESS;
}
