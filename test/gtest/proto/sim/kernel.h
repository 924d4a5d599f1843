/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_SIM_KERNEL_H_
#define EFA_SIM_KERNEL_H_

#include "net.h"

namespace sim {

/* What one engine gets from its machine: a timer, an event descriptor, and an
 * async thread that waits for the timer and the link. An engine that starts
 * belongs to the newest kernel. */
class kernel {
public:
    kernel(world &where, link &watched, uint64_t lag);
    kernel(const kernel &) = delete;
    ~kernel();

    void set_timer(uint64_t delay);

    /** Run the thread after a lag, if it still has a reason then. */
    void wake_thread();

    world &home;
    link &device;
    const uint64_t max_lag;
    bool watches_link = false;
    bool is_signalled = false; /* The event descriptor is readable */
    std::function<void()> handler;

    /* These tell the owner of the thread's runs and of signals */
    std::function<void()> before_thread, after_thread, on_signal;

private:
    bool has_reason() const;

    uint64_t m_timer_at = UCT_EFA_NEVER;
    bool m_is_waking    = false;
};

} // namespace sim

#endif
