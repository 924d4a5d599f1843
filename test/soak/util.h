/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_SOAK_UTIL_H_
#define EFA_SOAK_UTIL_H_

#include <stddef.h>
#include <stdint.h>

#define CHECK(_condition) \
    ((_condition) ? \
             (void)0 : \
             die("%s:%d: not true: %s", __FILE__, __LINE__, #_condition))


/** End the process at once, with a message. */
__attribute__((noreturn, format(printf, 1, 2))) void
die(const char *format, ...);


/** Seconds on a clock that only goes forward */
double now(void);


uint64_t parse_number(const char *text);


uint64_t random_next(uint64_t *state);


uint64_t random_below(uint64_t *state, uint64_t limit);


/** A size from 0 to 2^max_bits. Each power of two is about as likely. */
size_t random_size(uint64_t *state, unsigned max_bits);


/** Bytes that depend on the seed and on their place */
void pattern_fill(void *buffer, size_t length, uint64_t seed);


/** Die, naming the first wrong byte, unless the two are the same. */
void expect_same(const char *what, const void *actual, const void *expected,
                 size_t length);

#endif
