/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_SIM_APPLICATION_H_
#define EFA_SIM_APPLICATION_H_

#include "kernel.h"

#include "engine.h"

namespace sim {

/* A program that uses a core through the real engine, as the UCT layer does. It
 * posts, polls, sleeps and goes away at random, and checks that the engine keeps
 * the core running meanwhile. Its calls take no time, unless a callback dawdles. */
class application {
public:
    application(net &network, unsigned port, bool may_hold);
    ~application();

    void connect(application &to);

    /** Do this many things, and then sleep whenever there is no news. */
    void start(unsigned actions);

    /** The checks for when all is over. */
    void audit();

    link &device;

private:
    struct endpoint {
        application *to;
        uct_efa_chan_t *chan;
        uct_efa_hold_share_t share;
        uint32_t sent;
    };

    static const uct_efa_core_ops_t OPS;

    void act();
    void burst(unsigned left, uint64_t gap);
    void poll(unsigned left, uint64_t gap);
    void sleep(unsigned events, uint64_t duration);
    void wake();

    ucs_status_t send_message(endpoint &ep);
    ucs_status_t send_get(endpoint &ep);
    bool admit(endpoint &ep);
    ucs_status_t end_call(endpoint &ep, bool is_held, ucs_status_t status);
    void post();
    void progress();
    void receive(unsigned from, const uint8_t *data, size_t length);
    void called_back();

    void check();
    void check_invariants();
    void check_wait(uint64_t since, uint64_t slack, const char *what);
    void fail(const std::string &what);

    world &m_world;
    random &m_rng;
    kernel m_kernel;
    const bool m_may_hold;
    uct_efa_regions_t *m_regions  = nullptr;
    ucs_async_context_t m_context = {};
    uct_efa_engine_t m_engine     = {};
    std::vector<endpoint> m_endpoints;
    uint32_t m_received[net::MAX_PORTS] = {};
    unsigned m_awaited                  = 0; /* Completions */
    unsigned m_actions                  = 0;
    uint64_t m_dawdle_time              = 0; /* In the next callback */
    uint64_t m_dawdled_from             = 0;
    uint64_t m_dawdled_until            = 0;
    uint64_t m_posted_at                = 0;
    uint64_t m_held_since               = UCT_EFA_NEVER;
    uint64_t m_deadline                 = UCT_EFA_NEVER; /* The core's */
    uint64_t m_due_since                = UCT_EFA_NEVER;
    uint64_t m_seen_retires             = 0;
    unsigned m_armed                    = 0; /* Events, until the signal */
    unsigned m_polls                    = 0; /* In a row, with no thread */
    unsigned m_naps                     = 0;
    bool m_has_thread_run = false; /* Since the last progress call began */
    bool m_has_posted     = false; /* Since the same time */
    bool m_is_asleep      = false;
};

} // namespace sim

#endif
