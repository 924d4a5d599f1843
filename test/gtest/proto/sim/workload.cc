/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "workload.h"

namespace sim {

workload::workload(cluster &where, unsigned budget) :
    m_site(where), m_rng(where.home.rng), m_budget(budget),
    m_bytes_left(m_rng.log_range(64 << 10, 2 << 20)),
    m_in_callbacks(m_rng.pick({0, 5, 30})),
    m_channels_per_host(m_rng.range(1, 5))
{
    allow(&workload::message, 1, 100);
    allow(&workload::message, 24, 85);
    allow(&workload::access, 30, 85);
    allow(&workload::overlap, 8, 60);
    allow(&workload::bad_access, 2, 30);
    allow(&workload::burst, 5, 60);
    allow(&workload::flood, 1, 20);
    allow(&workload::flush, 8, 70);
    allow(&workload::fence, 10, 60);
    allow(&workload::check, 2, 50);
    allow(&workload::cancel, 3, 35);
    allow(&workload::destroy, 3, 40);
    allow(&workload::deregister, 3, 25);
}

void workload::allow(action what, unsigned weight, unsigned chance)
{
    if (m_rng.percent(chance)) {
        m_actions.insert(m_actions.end(), weight, what);
    }
}

void workload::attach(host &owner)
{
    owner.on_callback = [this](host &called) {
        if ((m_budget > 0) && m_rng.percent(m_in_callbacks)) {
            m_site.home.count("acted in a callback");
            act(called);
        }
    };
}

void workload::act(host &owner)
{
    if ((m_budget == 0) || !owner.is_running() || owner.is_in_long_callback()) {
        return;
    }

    --m_budget;
    channel *chan = choose_channel(owner);
    if (chan == nullptr) {
        return;
    }

    (this->*m_actions[m_rng.below(m_actions.size())])(*chan);
    if (m_rng.percent(70)) {
        owner.transmit();
    }
}

channel *workload::choose_channel(host &owner)
{
    std::vector<channel *> usable;
    std::vector<host *> targets;

    /* By index, as the callbacks of a destroy may add channels */
    for (size_t i = 0; i < owner.outgoing.size(); ++i) {
        channel *chan = owner.outgoing[i];
        if (chan->has_failed && (chan->handle != nullptr) &&
            m_rng.percent(50)) {
            chan->destroy();
        }
    }

    std::copy_if(owner.outgoing.begin(), owner.outgoing.end(),
                 std::back_inserter(usable),
                 [](const channel *chan) { return chan->is_usable(); });
    size_t choice = m_rng.below(
            std::max<size_t>(m_channels_per_host, usable.size()));
    if (choice < usable.size()) {
        return usable[choice];
    }

    for (host &target : m_site.hosts) {
        if (target.is_running() || (&target == &owner) || m_rng.percent(20)) {
            targets.push_back(&target);
        }
    }

    return owner.device.is_up() ?
                   m_site.connect(owner,
                                  *targets[m_rng.below(targets.size())]) :
                   nullptr;
}

size_t workload::choose_length(const channel &chan, size_t low, size_t high)
{
    size_t mtu = std::min(chan.from.device.attr.mtu, chan.to.device.attr.mtu);
    size_t length;

    high = std::min(high, std::max<size_t>(m_bytes_left, 64));
    if (m_rng.percent(20)) {
        /* Around the point where another packet is needed */
        length = (mtu * m_rng.range(1, 2)) + 4 - m_rng.below(160);
    } else {
        length = m_rng.percent(2) ? high : m_rng.log_range(low, high);
    }

    length = std::min(length, high);
    m_bytes_left -= std::min(m_bytes_left, length);
    return length;
}

request
workload::choose_request(const channel &chan, op_kind first, op_kind last)
{
    request req = {op_kind(m_rng.range(first, last))};

    req.is_registered = m_rng.percent(80);
    req.has_comp      = m_rng.percent(90);
    if (m_site.network->has_gpus) {
        req.is_local_gpu  = m_rng.percent(70);
        req.is_remote_gpu = (req.kind < ATOMIC_POST) && m_rng.percent(70);
    }

    if (req.kind <= AM_ZCOPY) {
        req.length = choose_length(chan, 0, UCT_EFA_AM_MAX);
    } else if (req.kind >= ATOMIC_POST) {
        req.length = m_rng.pick({4, 8});
    } else if ((req.kind == PUT_ZCOPY) || (req.kind == GET_ZCOPY)) {
        req.length = choose_length(chan, 1, 512 << 10);
    } else {
        req.length = choose_length(chan, 1, UCT_EFA_MAX_COPY);
    }

    return req;
}

void workload::message(channel &chan)
{
    chan.enqueue(choose_request(chan, AM_APPEND, AM_ZCOPY));
}

void workload::access(channel &chan)
{
    chan.enqueue(choose_request(chan, PUT_SHORT, ATOMIC_FETCH));
}

/* A few accesses to nearly the same bytes, with nothing between them */
void workload::overlap(channel &chan)
{
    size_t spread = m_rng.log_range(8, window::SIZE / 2);

    uct_efa_chan_set_burst(chan.handle, m_rng.percent(30));
    for (auto left = m_rng.range(2, 6); left > 0; --left) {
        request req = choose_request(chan, PUT_SHORT, ATOMIC_FETCH);

        req.offset = m_rng.below(spread);
        if (req.kind >= ATOMIC_POST) {
            req.opcode = m_rng.pick({UCT_EFA_ATOMIC_ADD, UCT_EFA_ATOMIC_SWAP});
            *req.offset &= ~7ul;
        } else if ((req.kind >= GET_BCOPY) && m_rng.percent(30)) {
            /* Too long for the target to answer from a copy */
            req.length = m_rng.range(34 << 10, window::SIZE / 2);
        } else if (m_rng.percent(70) || (req.length > (window::SIZE / 2))) {
            req.length = m_rng.range(1, spread);
        }

        chan.enqueue(req);
    }
}

void workload::bad_access(channel &chan)
{
    request req = choose_request(chan, PUT_SHORT, ATOMIC_FETCH);

    req.flaw = uct_efa_access_t(
            m_rng.range(UCT_EFA_ACCESS_BAD_KEY,
                        (req.kind >= ATOMIC_POST) ?
                                UCT_EFA_ACCESS_BAD_ALIGNMENT :
                                UCT_EFA_ACCESS_BAD_RIGHTS));
    m_site.home.count("bad access");
    chan.enqueue(req);
}

void workload::burst(channel &chan)
{
    op_kind usual = m_rng.pick({AM_APPEND, AM_APPEND, AM_BCOPY, PUT_SHORT});

    uct_efa_chan_set_burst(chan.handle, 1);
    for (auto left = m_rng.log_range(2, 60); left > 0; --left) {
        op_kind kind = m_rng.percent(90) ? usual :
                                           op_kind(m_rng.below(ATOMIC_POST));

        chan.enqueue({kind, m_rng.log_range((kind <= AM_ZCOPY) ? 0 : 1, 300)});
        if (uct_efa_chan_fills_batch(chan.handle) || m_rng.percent(5)) {
            uct_efa_chan_transmit(chan.handle, m_site.home.now());
        }
    }

    uct_efa_chan_set_burst(chan.handle, m_rng.percent(20));
}

/* More than the core takes at once */
void workload::flood(channel &chan)
{
    request req = m_rng.pick<request>({{AM_SHORT, 1000},
                                       {AM_BCOPY, 6000},
                                       {AM_ZCOPY, 200},
                                       {PUT_ZCOPY, 100},
                                       {GET_ZCOPY, 100},
                                       {ATOMIC_POST, 8},
                                       {ATOMIC_FETCH, 8}});

    for (unsigned left = 300; left > 0; --left) {
        chan.enqueue(req);
    }
}

void workload::flush(channel &chan)
{
    if (m_rng.percent(20)) {
        chan.from.flush();
    } else {
        chan.enqueue({FLUSH});
    }
}

void workload::fence(channel &chan)
{
    if (m_rng.percent(15)) {
        chan.from.fence();
    } else {
        chan.enqueue({FENCE});
    }
}

void workload::check(channel &chan)
{
    request req = {CHECK};

    req.has_comp = m_rng.percent(70);
    chan.enqueue(req);
}

void workload::cancel(channel &chan)
{
    chan.post({CANCEL});
}

void workload::destroy(channel &chan)
{
    chan.destroy();
}

void workload::deregister(channel &chan)
{
    size_t count = chan.ops.size();

    /* Only a long get reads the region after its request has been taken */
    for (const auto &op : chan.ops) {
        if ((op->req.kind == GET_ZCOPY) && (op->req.length > (32 << 10)) &&
            (op->status == UCS_INPROGRESS) && m_rng.percent(50)) {
            op->revoke();
            return;
        }
    }

    if (count > 0) {
        chan.ops[count - m_rng.log_range(1, count)]->revoke();
    }
}

} // namespace sim
