/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Usage: soak_ctl excuse SEAT...       errors in those seats now have a cause;
 *                                      returns once both sides have seen that
 *        soak_ctl await-error SEAT...  returns once UCP has reported one in each
 *        soak_ctl settle SEATS         returns once traffic flows both ways in
 *                                      so many seats, and ends their excuses
 *        soak_ctl pid hub|SEAT
 *        soak_ctl totals
 *
 * A script's access to the board. The script limits the time of a wait. */

#include "board.h"
#include "util.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define POLL_USEC 20000

#define PRINT_TOTAL(_name) printf(" %s=%lu", #_name, board->totals._name + 0);


static seat_t *parse_seat(const char *text)
{
    uint64_t index = parse_number(text);

    CHECK(index < MAX_SEATS);
    return &board->seats[index];
}

static void await_rounds(const seat_t *seat)
{
    /* The first to end may have begun before the last change */
    uint64_t hub_goal  = seat->cards[SIDE_HUB].rounds + 2;
    uint64_t peer_goal = seat->cards[SIDE_PEER].rounds + 2;

    while ((seat->cards[SIDE_HUB].rounds < hub_goal) ||
           (seat->cards[SIDE_PEER].rounds < peer_goal)) {
        usleep(POLL_USEC);
    }
}

static void settle(seat_t *seat)
{
    await_rounds(seat);
    seat->is_excused = 0;
    seat->has_erred  = 0;
}

static void run(const char *command, const char *arg)
{
    uint64_t i;

    if (strcmp(command, "excuse") == 0) {
        parse_seat(arg)->is_excused = 1;
        await_rounds(parse_seat(arg));
    } else if (strcmp(command, "await-error") == 0) {
        while (!parse_seat(arg)->has_erred) {
            usleep(POLL_USEC);
        }
    } else if (strcmp(command, "settle") == 0) {
        for (i = 0; (i < parse_number(arg)) && (i < MAX_SEATS); ++i) {
            settle(&board->seats[i]);
        }
    } else if (strcmp(command, "pid") == 0) {
        printf("%d\n", (strcmp(arg, "hub") == 0) ?
                               board->seats[0].cards[SIDE_HUB].pid :
                               parse_seat(arg)->cards[SIDE_PEER].pid);
    } else {
        die("unknown command '%s'", command);
    }
}

int main(int argc, char **argv)
{
    int i;

    board_open();
    if ((argc == 2) && (strcmp(argv[1], "totals") == 0)) {
        printf("totals");
        TOTALS_FOREACH(PRINT_TOTAL)
        printf("\n");
    } else if (argc < 3) {
        die("usage: soak_ctl excuse|await-error|settle|pid|totals ...");
    }

    for (i = 2; i < argc; ++i) {
        run(argv[1], argv[i]);
    }

    return EXIT_SUCCESS;
}
