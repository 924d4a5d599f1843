/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "kernel.h"

#include "engine.h"

namespace sim {

/* A descriptor is an index into this, and a kind */
static std::vector<kernel *> kernels;

static kernel &owner_of(int fd)
{
    return *kernels.at(fd / SIM_FD_KINDS);
}

kernel::kernel(world &where, link &watched, uint64_t lag) :
    home(where), device(watched), max_lag(lag)
{
    kernels.push_back(this);
    device.attr.event_fd = sim_open(SIM_FD_LINK);
    device.on_event      = [this] { wake_thread(); };
}

/* The kernels of a world all go together */
kernel::~kernel()
{
    kernels.pop_back();
}

void kernel::set_timer(uint64_t delay)
{
    m_timer_at = (delay == 0) ? UCT_EFA_NEVER : (home.now() + delay);
    if (delay != 0) {
        home.after(delay, [this] { wake_thread(); });
    }
}

bool kernel::has_reason() const
{
    /* A device's signal lasts until it is armed; a socket's, until it is read */
    bool is_readable = device.is_signalled &&
                       ((device.attr.flags & UCT_EFA_LINK_FLAG_COMPLETION) ||
                        device.has_events());

    return (home.now() >= m_timer_at) || (watches_link && is_readable);
}

void kernel::wake_thread()
{
    if (m_is_waking || !has_reason()) {
        return;
    }

    m_is_waking = true;
    home.after(home.rng.range(1, max_lag), [this] {
        m_is_waking = false;
        if (has_reason()) {
            before_thread();
            handler();
            after_thread();
            wake_thread();
        }
    });
}

} // namespace sim


uint64_t sim_now()
{
    return sim::kernels.front()->home.now();
}

int sim_open(int kind)
{
    return ((sim::kernels.size() - 1) * SIM_FD_KINDS) + kind;
}

int sim_epoll_ctl(int op, int fd)
{
    if ((fd % SIM_FD_KINDS) == SIM_FD_LINK) {
        sim::owner_of(fd).watches_link = (op == EPOLL_CTL_ADD);
        sim::owner_of(fd).wake_thread();
    }

    return 0;
}

void sim_timerfd_settime(int fd, const itimerspec *spec)
{
    sim::owner_of(fd).set_timer((spec->it_value.tv_sec * sim::SEC) +
                                spec->it_value.tv_nsec);
}

void sim_eventfd_set(int fd, int is_readable)
{
    sim::owner_of(fd).is_signalled = is_readable;
    if (is_readable) {
        sim::owner_of(fd).on_signal();
    }
}

ucs_status_t sim_set_handler(int fd, ucs_async_event_cb_t handler, void *arg)
{
    sim::owner_of(fd).handler = [=] { handler(fd, UCS_EVENT_SET_EVREAD, arg); };
    return UCS_OK;
}
