/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "cluster.h"

namespace sim {

/* Far more than any simulation takes that ends */
constexpr uint64_t MAX_STEPS = 3000000;


cluster::cluster(model which, uint64_t seed, uint64_t peer_timeout) :
    home(seed), network(net::create(home, which)), timeout(peer_timeout)
{
    network->on_access = [this](uint32_t id) {
        m_ops.at(id)->chan.starts(*m_ops[id]);
    };
    network->on_doubt = [this](uint32_t id) {
        m_ops.at(id)->chan.may_be_refused = true;
    };
}

cluster::~cluster()
{
    for (host &each : hosts) {
        each.kill();
    }
}

host &cluster::add_host(unsigned port, const host_config &config)
{
    return hosts.emplace_back(*this, port, hosts.size(), config);
}

channel *cluster::connect(host &from, host &to)
{
    if (to.incoming.size() == UCT_EFA_AM_ID_MAX) {
        return nullptr;
    }

    channel &added    = channels.emplace_back(from, to, to.incoming.size());
    added.was_cut_off = may_time_out(from, to);
    from.outgoing.push_back(&added);
    to.incoming.push_back(&added);
    return &added;
}

operation &cluster::create_op(channel &owner, const request &req)
{
    auto create = (req.kind <= AM_ZCOPY)     ? create_message :
                  req.offset.has_value()     ? create_shared :
                  (req.kind <= ATOMIC_FETCH) ? create_access :
                                               create_control;

    return *m_ops.emplace_back(create(owner, req, m_ops.size()));
}

void cluster::discard_op(operation &op)
{
    m_ops[op.id].reset();
}

void cluster::block(unsigned from_port, unsigned to_port, uint64_t duration)
{
    auto [low, high]    = std::minmax(from_port, to_port);
    uint64_t &since     = m_blocked_since[low][high];
    uint64_t &until     = m_blocked_until[low][high];
    uint64_t &way_until = network->paths[from_port][to_port].blocked_until;

    SIM_TRACE(home, "block " + std::to_string(from_port) + " > " +
                            std::to_string(to_port) + " for " +
                            std::to_string(duration / USEC) + " us");
    way_until = std::max(way_until, home.now() + duration);

    /* A sender that has backed off can miss a gap between two partitions */
    if (home.now() > (until + (timeout / 4))) {
        since = home.now();
    }

    until = std::max(until, way_until);
    if ((until - since) > (timeout / 4)) {
        cut_off(low, high, until - home.now());
    }
}

void cluster::cut_off(unsigned port, unsigned other_port, uint64_t duration)
{
    /* One end may learn only from the other's silence that it has given up */
    m_doubt_until[port][other_port] = home.now() + duration + (2 * timeout);
    for (channel &chan : channels) {
        chan.was_cut_off |= may_time_out(chan.from, chan.to);
    }
}

bool cluster::may_time_out(const host &one, const host &other) const
{
    auto [low, high] = std::minmax(one.device.port, other.device.port);

    return std::min(home.now(), one.asleep_since) < m_doubt_until[low][high];
}

void cluster::run_for(uint64_t duration)
{
    uint64_t end = home.now() + duration;

    home.after(duration, [] {});
    while (home.step(end)) {
    }
}

void cluster::settle()
{
    for (uint64_t steps = 0; home.step(UCT_EFA_NEVER); ++steps) {
        if ((steps == MAX_STEPS) || (home.now() > (3600 * SEC))) {
            home.fail("the hosts never come to rest");
        }
    }
}

void cluster::audit()
{
    settle();
    if (!home.failure().empty()) {
        return;
    }

    for (channel &chan : channels) {
        chan.audit();
    }

    for (host &each : hosts) {
        each.audit();
    }
}

tally cluster::counts() const
{
    tally sums = home.counts();

    for (const host &each : hosts) {
#define SIM_ADD_COUNTER(_name) sums[#_name] += each.device.stats._name;
        UCT_EFA_STATS_FOREACH(SIM_ADD_COUNTER)
    }

    return sums;
}

} // namespace sim
