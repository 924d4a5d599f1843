/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_SIM_WORKLOAD_H_
#define EFA_SIM_WORKLOAD_H_

#include "cluster.h"

namespace sim {

/* An application that does random things. Each instance leaves out some kinds
 * of action, as one kind can hide the faults of another. */
class workload {
public:
    /** @param budget  Number of actions, over all hosts and callbacks. */
    workload(cluster &where, unsigned budget);

    /** Do one thing on @a owner, if the budget allows. */
    void act(host &owner);

    /** Act now and then from the callbacks of @a owner. */
    void attach(host &owner);

private:
    using action = void (workload::*)(channel &);

    void allow(action what, unsigned weight, unsigned chance);
    channel *choose_channel(host &owner);
    size_t choose_length(const channel &chan, size_t low, size_t high);
    request choose_request(const channel &chan, op_kind first, op_kind last);

    void message(channel &chan);
    void access(channel &chan);
    void overlap(channel &chan);
    void bad_access(channel &chan);
    void burst(channel &chan);
    void flood(channel &chan);
    void flush(channel &chan);
    void fence(channel &chan);
    void check(channel &chan);
    void cancel(channel &chan);
    void destroy(channel &chan);
    void deregister(channel &chan);

    cluster &m_site;
    random &m_rng;
    unsigned m_budget;
    size_t m_bytes_left;
    unsigned m_in_callbacks;
    unsigned m_channels_per_host;
    std::vector<action> m_actions;
};

} // namespace sim

#endif
