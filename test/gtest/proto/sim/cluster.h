/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_SIM_CLUSTER_H_
#define EFA_SIM_CLUSTER_H_

#include "channel.h"

namespace sim {

/* One simulation: a network, and all the hosts, channels and operations that
 * have been on it. Whatever is done with them is checked. */
class cluster {
public:
    cluster(model which, uint64_t seed, uint64_t peer_timeout = 60 * SEC);
    ~cluster();

    host &add_host(unsigned port, const host_config &config = {});

    /** @return NULL if @a to has no message id left. */
    channel *connect(host &from, host &to);

    /** Lose all that goes one way. If that is long, channels may time out. */
    void block(unsigned from_port, unsigned to_port, uint64_t duration);

    bool may_time_out(const host &one, const host &other) const;

    void run_for(uint64_t duration);

    /** Run until nothing is left to happen, which has to come. */
    void settle();

    /** Settle, and check that all has been done that had to be. */
    void audit();

    /** The sum of the hosts' counters, and the world's counts. */
    tally counts() const;

    operation &create_op(channel &owner, const request &req);
    void discard_op(operation &op);

    world home;
    const std::unique_ptr<net> network;
    const uint64_t timeout;
    std::list<host> hosts;
    std::list<channel> channels;

private:
    void cut_off(unsigned port, unsigned other_port, uint64_t duration);

    std::vector<std::unique_ptr<operation>> m_ops;
    uint64_t m_blocked_since[net::MAX_PORTS][net::MAX_PORTS] = {};
    uint64_t m_blocked_until[net::MAX_PORTS][net::MAX_PORTS] = {};
    uint64_t m_doubt_until[net::MAX_PORTS][net::MAX_PORTS]   = {};
};

} // namespace sim

#endif
