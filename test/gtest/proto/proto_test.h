/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_PROTO_TEST_H_
#define EFA_PROTO_TEST_H_

#include "sim/cluster.h"

#include <gtest/gtest.h>

namespace sim {

/* Two hosts on a network that does nothing wrong until the test says so. All
 * the simulator's checks apply, and are completed when the test ends. */
class proto_test : public testing::TestWithParam<model> {
protected:
    static constexpr uint64_t TIMEOUT = 10 * SEC;

    /* Long enough for all but backoff and timeouts */
    static constexpr uint64_t WHILE = 50 * MSEC;

    using selector = std::function<bool(transfer &)>;

    explicit proto_test(const host_config &config = {},
                        uint64_t timeout          = TIMEOUT);
    ~proto_test() override;

    void TearDown() override;

    /** Exchange a message each way, and forget the packets. */
    void establish();

    void post_many(channel &chan, const request &req, unsigned count);

    /** Lose the next @a times packets of @a type that @a from sends. */
    void lose(const host &from, unsigned type, unsigned times = 1);

    /** Lose what the software of @a from sends, while its device still answers. */
    void mute(const host &from, const host &to, uint64_t duration);

    /** The packets of @a type in 'sent' that came from @a from. */
    std::vector<packet> sent_by(const host &from, unsigned type) const;

    cluster site;
    host &a;
    host &b;
    channel &ab;
    std::vector<transfer> sent;
    selector is_lost;
};


void PrintTo(model which, std::ostream *out);

} // namespace sim

#define SIM_TEST_SUITE(_name, ...) \
    INSTANTIATE_TEST_SUITE_P(, _name, testing::Values(__VA_ARGS__), \
                             testing::PrintToStringParamName())

#endif
