/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "util.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>


void die(const char *format, ...)
{
    va_list args;

    fflush(stdout);
    va_start(args, format);
    fputs("soak: ", stderr);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    _exit(EXIT_FAILURE);
}

double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + (time.tv_nsec * 1e-9);
}

uint64_t parse_number(const char *text)
{
    char *end;
    uint64_t value = strtoull(text, &end, 10);

    if ((end == text) || (*end != '\0')) {
        die("'%s' is not a number", text);
    }

    return value;
}

uint64_t random_next(uint64_t *state)
{
    /* SplitMix64 */
    uint64_t value = (*state += 0x9e3779b97f4a7c15ul);

    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9ul;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebul;
    return value ^ (value >> 31);
}

uint64_t random_below(uint64_t *state, uint64_t limit)
{
    return random_next(state) % limit;
}

size_t random_size(uint64_t *state, unsigned max_bits)
{
    return random_below(state, (1ul << random_below(state, max_bits + 1)) + 1);
}

void pattern_fill(void *buffer, size_t length, uint64_t seed)
{
    uint8_t *next = buffer;
    uint64_t word;

    for (; length >= sizeof(word); length -= sizeof(word)) {
        word = random_next(&seed);
        memcpy(next, &word, sizeof(word));
        next += sizeof(word);
    }

    word = random_next(&seed);
    memcpy(next, &word, length);
}

void expect_same(const char *what, const void *actual, const void *expected,
                 size_t length)
{
    const uint8_t *got = actual, *wanted = expected;
    size_t i = 0;

    if (memcmp(got, wanted, length) == 0) {
        return;
    }

    while (got[i] == wanted[i]) {
        ++i;
    }

    die("wrong byte in %s: at %zu of %zu is 0x%02x, not 0x%02x", what, i,
        length, got[i], wanted[i]);
}
