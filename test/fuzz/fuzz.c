/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "fuzz.h"

#include <uct/efa/efa_def.h>
#include <ucs/debug/log.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FUZZ_MAX_OUTCOMES 64

/* The harness's own loops would only slow the fuzzer down and distract it */
#ifdef __clang__
#define FUZZ_UNTRACED __attribute__((no_sanitize("coverage")))
#else
#define FUZZ_UNTRACED
#endif


static struct {
    const char *name;
    unsigned long count;
} fuzz_outcomes[FUZZ_MAX_OUTCOMES];


void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
    abort();
}

FUZZ_UNTRACED uint64_t fuzz_take(fuzz_input_t *input, unsigned bytes)
{
    uint64_t value = 0;
    unsigned i;

    for (i = 0; (i < bytes) && (input->size > 0); ++i, --input->size) {
        value |= (uint64_t)*input->data++ << (8 * i);
    }

    return value;
}

unsigned fuzz_choose(fuzz_input_t *input, unsigned limit)
{
    return fuzz_take(input, 1) % limit;
}

size_t fuzz_length(fuzz_input_t *input, size_t max)
{
    size_t first = fuzz_take(input, 1);

    if (first < 192) {
        return first % (max + 1);
    } else if (first < 208) {
        return max - ((first - 192) % (max + 1));
    }

    return fuzz_take(input, 3) % (max + 1);
}

uint64_t fuzz_delta(fuzz_input_t *input)
{
    int first = fuzz_take(input, 1);

    if (first < 176) {
        return 0;
    } else if (first < 240) {
        return (first % 16) - 7;
    } else if (first < 250) {
        return (int16_t)fuzz_take(input, 2);
    }

    return fuzz_take(input, 8);
}

void fuzz_damage(fuzz_input_t *input, void *buffer, size_t length,
                 unsigned max_bytes)
{
    unsigned count = fuzz_choose(input, max_bytes + 1);
    size_t offset;

    while ((count-- > 0) && (length > 0)) {
        offset = fuzz_take(input, 1) % length;
        ((uint8_t *)buffer)[offset] ^= fuzz_take(input, 1);
    }
}

void *fuzz_alloc(size_t length)
{
    void *buffer = calloc(length, 1);

    FUZZ_CHECK(buffer != NULL);
    return buffer;
}

void *fuzz_copy(const void *data, size_t length)
{
    return memcpy(fuzz_alloc(length), data, length);
}

void fuzz_touch(const void *data, size_t length)
{
    static uint8_t sink[128 * UCS_KBYTE];
    static uint8_t *volatile dest = sink; /* Or the copy is optimized away */

    FUZZ_CHECK(length <= sizeof(sink));
    if (length > 0) {
        memcpy(dest, data, length);
    }
}

int fuzz_is_filled(const void *data, size_t length, uint8_t value)
{
    const uint8_t *bytes = data;

    return (length == 0) ||
           ((bytes[0] == value) && (memcmp(bytes, bytes + 1, length - 1) == 0));
}

static void fuzz_print_outcomes(void)
{
    unsigned i;

    for (i = 0; fuzz_outcomes[i].name != NULL; ++i) {
        fprintf(stderr, "reached %s %lu\n", fuzz_outcomes[i].name,
                fuzz_outcomes[i].count);
    }
}

FUZZ_UNTRACED void fuzz_tally(const char *outcome)
{
    unsigned i = 0;

    if (fuzz_outcomes[0].name == NULL) {
        atexit(fuzz_print_outcomes);
    }

    /* Each name is written in one place, so its address identifies it */
    while ((fuzz_outcomes[i].name != NULL) &&
           (fuzz_outcomes[i].name != outcome)) {
        ++i;
    }

    FUZZ_CHECK(i < (FUZZ_MAX_OUTCOMES - 1));
    fuzz_outcomes[i].name = outcome;
    ++fuzz_outcomes[i].count;
}

static ucs_log_func_rc_t fuzz_log(const char *file, unsigned line,
                                  const char *function, ucs_log_level_t level,
                                  const ucs_log_component_config_t *config,
                                  const char *format, va_list args)
{
    char text[1024];

    if (level == UCS_LOG_LEVEL_FATAL) {
        return UCS_LOG_FUNC_RC_CONTINUE;
    }

    vsnprintf(text, sizeof(text), format, args);
    return UCS_LOG_FUNC_RC_STOP;
}

void fuzz_mute_log(void)
{
    ucs_log_push_handler(fuzz_log);
}
