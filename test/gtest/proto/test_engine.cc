/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Holding, async progress and wakeup under random schedules. The variables of
 * test_schedules.cc apply, but the usual number of schedules is lower. */

#include <common/test_limit.h>
#include <common/test_seed.h>

#include <gtest/gtest.h>

#include "sim/application.h"

namespace {

using namespace sim;

constexpr uint64_t USUAL_RUNS = 200;

/* Far more than any schedule takes that ends */
constexpr unsigned MAX_STEPS = 3000000;


/* Returns the first failure */
std::string run_schedule(model which, uint64_t seed, tally &totals)
{
    world home(seed);
    std::unique_ptr<net> network = net::create(home, which);
    std::list<application> applications;

    network->on_access        = [](uint32_t) {};
    network->faults.latency   = home.rng.log_range(2 * USEC, 4 * MSEC);
    network->faults.max_delay = home.rng.log_range(10 * USEC, 5 * MSEC);
    network->faults.delay     = home.rng.pick({0, 2, 30});
    network->faults.loss      = home.rng.pick({0, 5, 20});
    network->faults.not_ready = home.rng.pick({0, 2});
    for (unsigned port = home.rng.range(2, 3); port-- > 0;) {
        applications.emplace_back(*network, port, home.rng.percent(80));
    }

    for (application &each : applications) {
        for (application &other : applications) {
            if (&other != &each) {
                each.connect(other);
            }
        }

        each.start(home.rng.range(5, 40));
    }

    for (unsigned steps = 0; home.step(UCT_EFA_NEVER); ++steps) {
        if (steps == MAX_STEPS) {
            home.fail("the applications never come to rest");
        }
    }

    for (application &each : applications) {
        each.audit();
        totals["takeovers"] += each.device.stats.takeovers;
        totals["tx_resends"] += each.device.stats.tx_resends;
    }

    for (const auto &[what, times] : home.counts()) {
        totals[what] += times;
    }

    return home.failure();
}

void run_schedules(model which, const char *fault)
{
    uint64_t count = efa_test::env_number("EFA_SIM_SCHEDULES", USUAL_RUNS);
    tally totals;

    for (uint64_t i = 0; i < count; ++i) {
        uint64_t seed    = efa_test::seed() + i;
        std::string note = "to repeat: EFA_SIM_SCHEDULES=1 EFA_TEST_SEED=" +
                           std::to_string(seed);

        efa_test::restart_time_limit(note);
        std::string failure = run_schedule(which, seed, totals);
        ASSERT_TRUE(failure.empty()) << "check failed: " << failure << "\n"
                                     << note;
    }

    if (count < USUAL_RUNS) {
        return;
    }

    for (const char *what :
         {fault, "appended", "events during a callback", "filled a batch",
          "get answered", "held for the thread", "lone message",
          "polled for longer than the delay", "posted in a callback",
          "sleep refused", "takeovers", "tx_resends", "woken"}) {
        EXPECT_GT(totals[what], 0u) << "never happened: " << what;
    }
}

} // namespace


TEST(proto_engine, udp)
{
    run_schedules(model::UDP, "lost");
}

TEST(proto_engine, srd)
{
    run_schedules(model::SRD, "not ready");
}
