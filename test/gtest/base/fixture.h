/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_TEST_FIXTURE_H_
#define EFA_TEST_FIXTURE_H_

#include "node.h"

#include <gtest/gtest.h>

namespace surface {

/* Fails a case in which UCX logs a warning or an error that it does not take */
class quiet_test : public testing::Test {
protected:
    quiet_test();
    ~quiet_test() override;
};


/* Two nodes, and an endpoint from the first to the second. Each completion must
 * be called once, and each failure of an endpoint be taken, by the end. */
class pair_test : public quiet_test {
protected:
    pair_test();
    void TearDown() override;

    node a;
    node b;
    endpoint ep;
};


/** Wait for the endpoint's error handler, which must run just this once. */
void take_failure(node &owner, const endpoint &failing);


/** Wait until the inbox has messages 0 to @a count - 1, and empty it. */
void take_messages(node &receiver, size_t count, size_t length);


/** Wait until the interface is armed, and its descriptor quiet. */
void settle(node &self);


/** Send, put, get and add, and check each. */
void exercise(node &from, endpoint &ep, node &to);


/** Sizes up to @a limit, thick around the edges of packets and of credits. */
std::vector<size_t> edge_sizes(const node &sender, size_t limit);

} // namespace surface

#endif
