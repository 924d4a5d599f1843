/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_TEST_SEED_H_
#define EFA_TEST_SEED_H_

#include <cstdint>

namespace efa_test {

/** The number in environment variable @a name; ends the run if it is none. */
uint64_t env_number(const char *name, uint64_t fallback);


/** The seed of this run: EFA_TEST_SEED, or else a random one. */
uint64_t seed();

} // namespace efa_test

#endif
