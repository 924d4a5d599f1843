/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* A network that may do anything to a packet but change it */

#include "net.h"

namespace sim {
namespace {

class datagram_net : public net {
public:
    datagram_net(world &where, unsigned flags) : net(where, flags)
    {
    }

private:
    void carry(transfer sent, bool is_filtered) override
    {
        if (!(link_flags & UCT_EFA_LINK_FLAG_COMPLETION)) {
            launch(std::move(sent), is_filtered);
            return;
        }

        /* The data is read at the last moment, which is the completion */
        home.after(travel_time() / 4,
                   [this, sent = std::move(sent), is_filtered]() mutable {
                       read_data(sent);
                       finish(*sent.from, sent.pkt.context, sent.pkt.lkey,
                              UCT_EFA_LINK_OK);
                       launch(std::move(sent), is_filtered);
                   });
    }

    void launch(transfer sent, bool is_filtered)
    {
        if (is_filtered || !sent.from->is_up() ||
            is_blocked(sent.from->port, sent.to) || !fits(sent)) {
            return;
        }

        if (home.rng.percent(faults.loss)) {
            home.count("lost");
            return;
        }

        if (home.rng.percent(faults.duplicate)) {
            home.count("duplicated");
            travel(sent);
        }

        travel(std::move(sent));
    }

    bool fits(const transfer &sent)
    {
        const path &way = paths[sent.from->port][sent.to];

        if (sent.bytes.size() <= way.mtu) {
            return true;
        }

        if (way.tells_mtu) {
            home.count("too long, with notice");
            sent.from->report(sent.to, UCT_EFA_LINK_EVENT_MTU, way.mtu);
        } else {
            home.count("too long, without notice");
        }

        return false;
    }

    void travel(transfer sent)
    {
        uint64_t &free_at = m_free_at[sent.to];
        uint64_t wait     = std::max(free_at, home.now()) - home.now() +
                        (sent.bytes.size() * faults.byte_time);

        if (wait > (faults.queue_bytes * faults.byte_time)) {
            home.count("overflowed");
            return;
        }

        free_at = home.now() + wait;
        home.after(wait + travel_time(), [this,
                                          sent = std::move(sent)]() mutable {
            if (link *to = at(sent.to)) {
                arrive(*to, std::move(sent.bytes));
            } else if (faults.tells_gone) {
                home.count("port gone");
                sent.from->report(sent.to, UCT_EFA_LINK_EVENT_GONE,
                                  UCT_EFA_LINK_MAX_QUOTE, sent.bytes);
            }
        });
    }

    uint64_t m_free_at[MAX_PORTS] = {};
};

} // namespace

std::unique_ptr<net> create_datagram_net(world &where, unsigned flags)
{
    return std::make_unique<datagram_net>(where, flags);
}

} // namespace sim
