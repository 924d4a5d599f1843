/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_SOAK_BOARD_H_
#define EFA_SOAK_BOARD_H_

/* The file "board", which all processes of a run map. It is their way around
 * the network under test: for addresses, for what may be blamed on a fault, and
 * for totals that outlive a process.
 *
 * The hub has a seat for each peer. In a seat, the two hold one session after
 * another, each with new endpoints and new memory. */

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_SEATS 4

#define TOTALS_FOREACH(_macro) \
    _macro(rounds) _macro(messages) _macro(puts) _macro(gets) _macro(atomics) \
            _macro(fences) _macro(flushes) _macro(checked_bytes) \
                    _macro(sessions) _macro(orderly_ends) _macro(errors)

#define TOTALS_FIELD(_name) atomic_ulong _name;


enum {
    SIDE_HUB,
    SIDE_PEER,
    SIDE_LAST
};


/* What one side tells the other */
typedef struct {
    /* Each names the latest session in which that has happened */
    atomic_uint offered;   /* The addresses below are valid */
    atomic_uint connected; /* It has read the other side's */
    atomic_uint stopped;   /* It sends no more, and 'sent' is valid */
    atomic_uint finished;  /* It has also received everything */
    atomic_uint failed;    /* It has given up, for a known cause */

    atomic_ulong rounds;
    uint64_t sent;
    uint64_t region;
    size_t address_length;
    uint8_t address[2048];
    uint8_t rkey[512];
    int pid;
} card_t;


typedef struct {
    card_t cards[SIDE_LAST];
    atomic_int is_excused; /* A fault is under way that may cause errors */
    atomic_int has_erred;  /* UCP has reported one since then */
} seat_t;


typedef struct {
    seat_t seats[MAX_SEATS];
    struct {
        TOTALS_FOREACH(TOTALS_FIELD)
    } totals;
} board_t;


extern board_t *board;


/** Map the board in the current directory, making it if need be. */
void board_open(void);

#endif
