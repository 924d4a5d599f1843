/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Every call that the transport makes on its way up and down fails in turn */

#include "attempt.h"
#include "fault.h"

#include <base/fixture.h>
#include <common/test_limit.h>

namespace surface {

namespace {

struct holdings {
    size_t heap        = heap_bytes();
    size_t mapped      = fault::mapped_bytes();
    size_t descriptors = open_descriptors();
    size_t threads     = thread_count();
};

/* Every object of rdma-core is on the heap, so that count covers QPs, CQs, MRs
 * and AHs too. Returns what is held beyond @a before. */
std::string excess(const holdings &before)
{
    /* The kernel lists a thread for a moment after it has been joined */
    sleep_until([&] { return thread_count() <= before.threads; });

    holdings after;
    std::string text;
    auto note = [&](size_t holdings::*field, const char *what) {
        if (after.*field > before.*field) {
            text += std::to_string(after.*field - before.*field) + what;
        }
    };

    note(&holdings::heap, " bytes of heap; ");
    note(&holdings::mapped, " mapped bytes; ");
    note(&holdings::descriptors, " descriptors; ");
    note(&holdings::threads, " threads; ");
    return text;
}

} // namespace


class setup_faults : public quiet_test {
protected:
    struct outcome {
        unsigned failures; /* Of calls */
        bool has_error;
    };

    void SetUp() override
    {
        if (!is_heap_exact()) {
            GTEST_SKIP() << "leaks cannot be counted without libasan";
        }

        run({});
    }

    static outcome run(const fault::plan &plan)
    {
        attempt life;

        fault::arm(plan);
        life.run();
        return {fault::count(), (life.errors > 0) || life.is_link_lost};
    }

    /* Libraries fill caches the first time that they take a path. A leak grows
     * each time. */
    static outcome run_without_leak(const fault::plan &plan)
    {
        std::string leaked;

        for (unsigned round = 0; round < 4; ++round) {
            fault::arm(plan);

            holdings before;
            outcome result = run(plan);
            leaked         = excess(before);
            if (leaked.empty()) {
                return result;
            }
        }

        throw std::runtime_error("leaked " + leaked);
    }

    /* Returns whether there was such a call */
    bool fail_call(const std::string &function, unsigned number)
    {
        efa_test::restart_time_limit(function + " " + std::to_string(number));
        for (bool is_lasting : {true, false}) {
            SCOPED_TRACE(function + ", call " + std::to_string(number) +
                         (is_lasting ? " and later ones" : ""));
            outcome result = {};

            try {
                result = run_without_leak({function, number, is_lasting});
            } catch (const std::runtime_error &error) {
                ADD_FAILURE() << error.what() << logs::take_all();
                return fault::count() > 0;
            }

            faults += (result.failures > 0);
            errors += result.has_error;

            /* If no later call was made, the two kinds of fault are the same */
            if (result.failures <= 1) {
                return !is_lasting || (result.failures > 0);
            }
        }

        return true;
    }

    unsigned faults = 0;
    unsigned errors = 0;

private:
    temp_dir m_dir;
    setting m_transports{"UCX_TLS", "efa"};
    setting m_stats{"UCX_EFA_STATS", m_dir.path + "/stats"};
};


TEST_F(setup_faults, each_call_can_fail)
{
    for (const std::string &function : fault::functions()) {
        /* Each of these ends an interface, whose peer then lingers a second */
        bool is_fatal = (function == "ibv_post_send") ||
                        (function == "ibv_req_notify_cq");
        unsigned number = 0;

        while ((function != "ibv_destroy_qp") && (!is_fatal || (number == 0)) &&
               fail_call(function, number + 1)) {
            ++number;
        }

        printf("%s=%u ", function.c_str(), number);
    }

    printf("\nlink=%s faults=%u errors=%u\n", expected_link().c_str(), faults,
           errors);
    run_without_leak({});
}

TEST_F(setup_faults, a_qp_that_resists_once_is_destroyed)
{
    if (expected_link() == "udp") {
        GTEST_SKIP() << "UDP has no QP";
    }

    for (unsigned number : {1, 2}) {
        EXPECT_EQ(1u, run_without_leak({"ibv_destroy_qp", number}).failures);
    }
}

TEST_F(setup_faults, a_qp_that_cannot_be_destroyed_is_reported)
{
    if (expected_link() == "udp") {
        GTEST_SKIP() << "UDP has no QP";
    }

    node a, b;
    endpoint ep(a, b.addr);

    exercise(a, ep, b);
    fault::arm({"ibv_destroy_qp", 1, true});
    (fault::window(), b.close());
    EXPECT_EQ(1u, logs::take({"efa ", "cannot destroy a queue pair"}));

    /* Its domain can still be used, and closed */
    node_options options;
    options.shared_domain = b.dom;
    node heir(options);
    endpoint to_heir(a, heir.addr);
    exercise(a, to_heir, heir);
}

} // namespace surface


/* The cases count for themselves, and one must leave a QP behind */
extern "C" const char *__asan_default_options()
{
    return "detect_leaks=0";
}
