/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_FUZZ_H_
#define EFA_FUZZ_H_

/* What all fuzz targets share */

#include <stddef.h>
#include <stdint.h>

#define FUZZ_CHECK(_condition) \
    ((_condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #_condition))


/* The fuzzer's bytes. Past their end, every value is 0. */
typedef struct {
    const uint8_t *data;
    size_t size;
} fuzz_input_t;


/* Called by libFuzzer */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);


__attribute__((noreturn)) void
fuzz_fail(const char *file, int line, const char *condition);


/** Take a number of up to 8 bytes. */
uint64_t fuzz_take(fuzz_input_t *input, unsigned bytes);


/** Take a number below @a limit, which is at most 256. */
unsigned fuzz_choose(fuzz_input_t *input, unsigned limit);


/** Take a number up to @a max. Small ones, and the largest, are favoured. */
size_t fuzz_length(fuzz_input_t *input, size_t max);


/** Take a difference: mostly 0, often small, and sometimes anything. */
uint64_t fuzz_delta(fuzz_input_t *input);


/** Flip bits in up to @a max_bytes bytes of a buffer. */
void fuzz_damage(fuzz_input_t *input, void *buffer, size_t length,
                 unsigned max_bytes);


/** Zeroed memory with nothing to spare, so that ASan sees any overrun. */
void *fuzz_alloc(size_t length);


void *fuzz_copy(const void *data, size_t length);


/** Have ASan check that the memory can be read. */
void fuzz_touch(const void *data, size_t length);


int fuzz_is_filled(const void *data, size_t length, uint8_t value);


/** Count an outcome. The totals are printed at exit, to show what was reached. */
void fuzz_tally(const char *outcome);


/** Have UCX's messages formatted, so that their arguments are checked, but not
 * printed. */
void fuzz_mute_log(void);

#endif
