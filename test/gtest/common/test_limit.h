/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_TEST_LIMIT_H_
#define EFA_TEST_LIMIT_H_

#include <string>

namespace efa_test {

/**
 * Give the running test its whole time limit anew. That is EFA_TEST_TIMEOUT
 * seconds, where 0 means no limit.
 *
 * @param note  Is printed if the limit passes.
 */
void restart_time_limit(const std::string &note);

} // namespace efa_test

#endif
