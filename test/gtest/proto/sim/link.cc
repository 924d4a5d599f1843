/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "link.h"
#include "net.h"

namespace sim {

link::link(net &network, unsigned port_number, const link_config &config) :
    mem_link_t(), port(port_number), m_net(network), m_depth(config.depth)
{
    mem_link_open(this, make_net_ops(), port,
                  network.link_flags |
                          (network.is_reliable() ? config.rdma : 0),
                  config.mtu, config.batch);
    attr.max_rdma    = config.max_rdma;
    attr.rx_capacity = config.rx_capacity;
}

const mem_net_ops_t *link::make_net_ops()
{
    static auto of = [](mem_link_t *self) { return static_cast<link *>(self); };
    static mem_net_ops_t table;

    table.ports = net::MAX_PORTS;
    table.fail  = [](mem_link_t *self, const char *what) {
        of(self)->m_net.home.fail(what);
    };
    table.room = [](mem_link_t *self, unsigned wanted) {
        net &network     = of(self)->m_net;
        unsigned granted = wanted;

        if (self->attr.flags & UCT_EFA_LINK_FLAG_COMPLETION) {
            granted = std::min(wanted, of(self)->m_depth - self->pending);
        } else if (network.home.rng.percent(network.faults.full)) {
            granted = std::min<unsigned>(wanted, network.home.rng.below(4));
        }

        if (granted < wanted) {
            network.home.count("link full");
        }

        return granted;
    };
    table.send = [](mem_link_t *self, uint32_t to,
                    const uct_efa_link_pkt_t *pkt, const uct_efa_view_t *view) {
        auto *bytes = reinterpret_cast<const uint8_t *>(view->hdr);
        packet copy(bytes, bytes + pkt->header_length + pkt->data_length);

        of(self)->m_net.send({of(self), to, *pkt, std::move(copy)}, *view);
    };
    table.rdma = [](mem_link_t *self, uint32_t to,
                    const uct_efa_link_rdma_t *request) {
        of(self)->m_net.rdma(*of(self), to, *request);
    };
    table.on_event = [](mem_link_t *self) {
        of(self)->unread_since = std::min(of(self)->unread_since,
                                          of(self)->m_net.home.now());
        of(self)->on_event();
    };
    table.on_poll = [](mem_link_t *self) {
        of(self)->unread_since = (self->queued > 0) ?
                                         of(self)->m_net.home.now() :
                                         UCT_EFA_NEVER;
    };
    return &table;
}

void link::receive(const packet &bytes)
{
    if (!m_net.is_reliable() &&
        ((rx_bytes + bytes.size()) > attr.rx_capacity)) {
        m_net.home.count("receiver overrun");
    } else {
        mem_link_push(this, UCT_EFA_LINK_EVENT_RECV, nullptr, {}, bytes.data(),
                      bytes.size());
    }
}

bool link::knows(unsigned peer_port) const
{
    const mem_peer_t *known;

    ucs_list_for_each(known, &peers, list) {
        if (known->port == peer_port) {
            return true;
        }
    }

    return false;
}

} // namespace sim
