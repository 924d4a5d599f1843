/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Test data that depends on its sender, receiver, step and offset, so that a
 * byte that is stale, misplaced or meant for another rank is noticed. */

#include "check.h"

#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK_CLEAR_BYTE 0xa5


void check_fail(const check_t *check, const char *format, ...)
{
    char message[256];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);

    fprintf(stderr, "mpi_check: FAILED on rank %d in %s: %s\n", check->rank,
            check->phase, message);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

size_t check_buffer_length(const check_t *check)
{
    /* The spare room allows for odd offsets */
    return check->max_length + (2 * CHECK_GUARD);
}

int check_peer(const check_t *check, int shift)
{
    return (check->rank + check->size + shift) % check->size;
}

uint64_t check_word(uint64_t key, size_t index)
{
    uint64_t word = (key + index) * 0x9e3779b97f4a7c15ull;

    return word ^ (word >> 29);
}

uint64_t check_key(const check_t *check, int from, int to)
{
    uint64_t key = check_word(check->seed, check->step);

    return check_word(check_word(key, from), to);
}

void check_fill(uint8_t *buffer, size_t length, uint64_t key)
{
    uint64_t word;
    size_t i;

    for (i = 0; i < (length / 8); ++i) {
        word = check_word(key, i);
        memcpy(buffer + (i * 8), &word, 8);
    }

    word = check_word(key, i);
    memcpy(buffer + (i * 8), &word, length % 8);
}

void check_verify(const check_t *check, const uint8_t *buffer, size_t length,
                  uint64_t key)
{
    uint8_t expected[4096];
    size_t offset, count, i;

    for (offset = 0; offset < length; offset += count) {
        count = length - offset;
        if (count > sizeof(expected)) {
            count = sizeof(expected);
        }

        check_fill(expected, count, key + (offset / 8));
        if (memcmp(buffer + offset, expected, count) == 0) {
            continue;
        }

        for (i = 0; i < count; ++i) {
            if (buffer[offset + i] != expected[i]) {
                check_fail(check, "byte %zu of %zu is 0x%02x, not 0x%02x",
                           offset + i, length, buffer[offset + i], expected[i]);
            }
        }
    }
}

void check_clear(uint8_t *buffer, size_t length)
{
    memset(buffer, CHECK_CLEAR_BYTE, length + CHECK_GUARD);
}

void check_guard(const check_t *check, const uint8_t *buffer, size_t length)
{
    size_t i;

    for (i = length; i < (length + CHECK_GUARD); ++i) {
        if (buffer[i] != CHECK_CLEAR_BYTE) {
            check_fail(check, "byte %zu was written, in a buffer of %zu", i,
                       length);
        }
    }
}

void check_each_length(check_t *check, void (*func)(check_t *, size_t))
{
    /* Around words, inline limits, MTUs, the largest datagram, and the places
     * where UCX changes protocol */
    static const size_t lengths[] = {0,      1,     7,     8,      9,
                                     32,     33,    255,   1024,   1399,
                                     1473,   4096,  8191,  8192,   8973,
                                     16385,  65507, 65536, 262147, 1048576,
                                     4194309};
    size_t i;

    for (i = 0; (i < (sizeof(lengths) / sizeof(lengths[0]))) &&
                (lengths[i] < check->max_length);
         ++i) {
        ++check->step;
        func(check, lengths[i]);
    }

    ++check->step;
    func(check, check->max_length);
}
