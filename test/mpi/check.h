/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_TEST_MPI_CHECK_H_
#define EFA_TEST_MPI_CHECK_H_

#include <stddef.h>
#include <stdint.h>

/* Bytes after each received buffer that must stay untouched */
#define CHECK_GUARD 64


/* One rank's state */
typedef struct {
    int rank;
    int size;
    size_t max_length;
    uint64_t seed;
    uint64_t step; /* Ranks advance it together; it varies the data */
    uint64_t
            remote_bytes; /* Sent, put or got, so the network must carry them */
    const char *phase;    /* For error messages */
    uint8_t *src;         /* Both hold check_buffer_length() bytes */
    uint8_t *dst;
} check_t;


/* Say what is wrong and end the job */
void check_fail(const check_t *check, const char *format, ...)
        __attribute__((noreturn, format(printf, 2, 3)));

size_t check_buffer_length(const check_t *check);

/* The rank that is @a shift places after this one, in a ring */
int check_peer(const check_t *check, int shift);

/* Names the data that rank @a from has for rank @a to in this step */
uint64_t check_key(const check_t *check, int from, int to);

/* The 64-bit word at @a index of the data named by @a key */
uint64_t check_word(uint64_t key, size_t index);

void check_fill(uint8_t *buffer, size_t length, uint64_t key);

/* Compare every byte with what check_fill() writes */
void check_verify(const check_t *check, const uint8_t *buffer, size_t length,
                  uint64_t key);

/* Overwrite a receive buffer and the guard after it */
void check_clear(uint8_t *buffer, size_t length);

/* Verify the guard that follows @a length bytes */
void check_guard(const check_t *check, const uint8_t *buffer, size_t length);

/* Call @a func for lengths from 0 to the maximum, with a new step for each */
void check_each_length(check_t *check, void (*func)(check_t *, size_t));

void check_p2p(check_t *check);

void check_coll(check_t *check);

void check_rma(check_t *check);

#endif
