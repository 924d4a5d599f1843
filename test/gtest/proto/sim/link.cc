/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "link.h"
#include "net.h"

#include <cstring>

namespace sim {

/* The part of an address that is in use */
struct address {
    uint8_t mark;
    uint8_t port;
    uint8_t rdma;
    uint8_t reserved;
    uint16_t mtu;
};

constexpr uint8_t ADDRESS_MARK = 0x51;


link::link(net &network, unsigned port_number, const link_config &config) :
    uct_efa_link_t(), port(port_number), m_net(network), m_world(network.home),
    m_config(config)
{
    unsigned rdma_flags = network.is_reliable() ? config.rdma : 0;
    address own         = {ADDRESS_MARK, uint8_t(port), uint8_t(rdma_flags), 0,
                           uint16_t(config.mtu)};

    ops              = make_ops();
    attr.flags       = network.link_flags | rdma_flags;
    attr.mtu         = config.mtu;
    attr.burst_bytes = config.mtu * 7;
    attr.max_rdma    = config.max_rdma;
    attr.rx_capacity = config.rx_capacity;
    attr.event_fd    = -1;
    attr.latency     = 5e-6;
    attr.overhead    = 1e-6;
    attr.bandwidth   = 1e9;
    attr.remedy      = "check the simulated cable";
    memcpy(attr.addr.dev.raw, &own, sizeof(own));
}

const uct_efa_link_ops_t *link::make_ops()
{
    using base      = uct_efa_link_t;
    using base_peer = uct_efa_link_peer_t;
    static uct_efa_link_ops_t table;

    table.peer_create = [](base *self, const uct_efa_link_addr_t *addr,
                           void *owner, base_peer **peer_p) {
        return static_cast<link *>(self)->create_peer(*addr, owner, peer_p);
    };
    table.peer_destroy = [](base *self, base_peer *which) {
        static_cast<link *>(self)->destroy_peer(which);
    };
    table.peer_name = [](const base_peer *which, char *name, size_t max) {
        snprintf(name, max, "port %u", static_cast<const peer *>(which)->port);
    };
    table.send = [](base *self, base_peer *to, const uct_efa_link_pkt_t *pkts,
                    unsigned count) {
        return static_cast<link *>(self)->send(*static_cast<peer *>(to), pkts,
                                               count);
    };
    table.rdma = [](base *self, base_peer *to,
                    const uct_efa_link_rdma_t *request) -> int {
        return static_cast<link *>(self)->rdma(*static_cast<peer *>(to),
                                               *request);
    };
    table.poll = [](base *self, const uct_efa_link_event_t **events_p) {
        return static_cast<link *>(self)->poll(events_p);
    };
    table.keep = [](base *self, const void *data) {
        static_cast<link *>(self)->keep(data);
    };
    return &table;
}

ucs_status_t link::create_peer(const uct_efa_link_addr_t &addr, void *owner,
                               uct_efa_link_peer_t **peer_p)
{
    address other;

    memcpy(&other, addr.dev.raw, sizeof(other));
    if ((other.mark != ADDRESS_MARK) || (other.port >= net::MAX_PORTS) ||
        (other.mtu < UCT_EFA_LINK_MIN_MTU)) {
        return UCS_ERR_INVALID_ADDR;
    }

    peer &added   = m_peers.emplace_back();
    added.owner   = owner;
    added.mtu     = std::min<unsigned>(attr.mtu, other.mtu);
    added.flags   = attr.flags & other.rdma;
    added.port    = other.port;
    added.offered = added.flags;
    *peer_p       = &added;
    return UCS_OK;
}

void link::destroy_peer(const uct_efa_link_peer_t *which)
{
    auto names_it = [owner = which->owner](const event &queued) {
        return (queued.fields.type >= UCT_EFA_LINK_EVENT_GONE) &&
               (owner != nullptr) && (queued.fields.ptr == owner);
    };

    m_inbox.erase(std::remove_if(m_inbox.begin(), m_inbox.end(), names_it),
                  m_inbox.end());
    m_peers.remove_if([which](const peer &known) { return &known == which; });
}

bool link::knows(unsigned peer_port) const
{
    return std::any_of(m_peers.begin(), m_peers.end(), [=](const peer &known) {
        return known.port == peer_port;
    });
}

unsigned link::room(unsigned wanted)
{
    unsigned granted = wanted;

    if (attr.flags & UCT_EFA_LINK_FLAG_COMPLETION) {
        granted = std::min(wanted, m_config.depth - m_pending);
    } else if (m_world.rng.percent(m_net.faults.full)) {
        granted = std::min<unsigned>(wanted, m_world.rng.below(4));
    }

    if (granted < wanted) {
        m_world.count("link full");
    }

    return granted;
}

unsigned
link::send(const peer &to, const uct_efa_link_pkt_t *pkts, unsigned count)
{
    if ((count == 0) || (count > UCT_EFA_LINK_MAX_BATCH)) {
        m_world.fail("a batch of " + std::to_string(count) + " was sent");
        return 0;
    }

    count = room(count);
    for (unsigned i = 0; i < count; ++i) {
        send_one(to, pkts[i]);
    }

    return count;
}

void link::send_one(const peer &to, const uct_efa_link_pkt_t &pkt)
{
    auto *header = static_cast<const uint8_t *>(pkt.header);
    auto *data   = static_cast<const uint8_t *>(pkt.data);
    bool is_late = (attr.flags & UCT_EFA_LINK_FLAG_COMPLETION) &&
                   (pkt.lkey != UCT_EFA_LINK_NO_KEY) && (pkt.data_length > 0);
    transfer sent = {this, to.port, pkt, {}};

    sent.bytes.reserve(pkt.header_length + pkt.data_length);
    sent.bytes.assign(header, header + pkt.header_length);
    sent.bytes.insert(sent.bytes.end(), data, data + pkt.data_length);
    if (sent.bytes.size() > to.mtu) {
        m_world.fail("a packet exceeds the MTU: " + describe(sent.bytes));
    }

    if (!is_late) {
        sent.pkt.lkey = UCT_EFA_LINK_NO_KEY;
    } else if ((pkt.header_length > UCT_EFA_LINK_MAX_HEADER) ||
               (pkt.context == nullptr)) {
        m_world.fail("registered data has a long header or no context");
    }

    if (attr.flags & UCT_EFA_LINK_FLAG_COMPLETION) {
        ++m_pending;
    }

    m_net.send(std::move(sent));
}

bool link::rdma(const peer &to, const uct_efa_link_rdma_t &request)
{
    unsigned needed = request.is_write ? UCT_EFA_LINK_FLAG_RDMA_WRITE :
                                         UCT_EFA_LINK_FLAG_RDMA_READ;

    if (!(to.offered & needed) || (request.length > attr.max_rdma)) {
        m_world.fail("RDMA was asked for that the link does not offer");
    }

    if (room(1) == 0) {
        return false;
    }

    ++m_pending;
    m_net.rdma(*this, to.port, request);
    return true;
}

void link::push(uct_efa_link_event_t fields, packet bytes)
{
    if (m_is_open) {
        m_inbox.push_back({fields, std::move(bytes)});
        on_event();
    }
}

void link::receive(packet bytes)
{
    uint32_t length = bytes.size();

    if (!m_net.is_reliable() && ((m_rx_bytes + length) > attr.rx_capacity)) {
        m_world.count("receiver overrun");
        return;
    }

    m_rx_bytes += length;
    push({nullptr, length, UCT_EFA_LINK_EVENT_RECV, 0}, std::move(bytes));
}

void link::finish(void *context, uct_efa_link_result_t result)
{
    push({context, 0, UCT_EFA_LINK_EVENT_DONE,
          uint8_t(m_is_lost ? UCT_EFA_LINK_FAILED : result)});
}

void link::report(unsigned about_port, uct_efa_link_event_type_t type,
                  unsigned length, const packet &bytes)
{
    for (const peer &known : m_peers) {
        if ((known.port == about_port) && (known.owner != nullptr)) {
            push({known.owner, length, uint8_t(type), 0}, bytes);
        }
    }
}

void link::lose_device()
{
    m_is_lost = true;
    push({nullptr, 0, UCT_EFA_LINK_EVENT_FATAL, 0});
}

void link::close()
{
    m_is_open = false;
    m_inbox.clear();
}

void link::keep(const void *data)
{
    for (packet &polled : m_polled_packets) {
        if ((uintptr_t(data) - uintptr_t(polled.data())) < polled.size()) {
            m_kept.swap(polled);
            polled.resize(1);
            return;
        }
    }
}

unsigned link::poll(const uct_efa_link_event_t **events_p)
{
    /* So that a reader of an old packet is found out */
    for (packet &polled : m_polled_packets) {
        explicit_bzero(polled.data(), polled.size());
    }

    m_polled.clear();
    m_polled_packets.clear();
    while (!m_inbox.empty() && (m_polled.size() < m_config.batch)) {
        uct_efa_link_event_t fields = m_inbox.front().fields;

        if (fields.type == UCT_EFA_LINK_EVENT_RECV) {
            m_rx_bytes -= fields.length;
            m_polled_packets.push_back(std::move(m_inbox.front().bytes));
            fields.ptr = m_polled_packets.back().data();
        } else if (fields.type == UCT_EFA_LINK_EVENT_GONE) {
            /* There is one quote for the whole batch */
            if (!m_polled.empty()) {
                break;
            }

            memcpy(quote, m_inbox.front().bytes.data(), fields.length);
        }

        m_inbox.pop_front();
        if (fields.type == UCT_EFA_LINK_EVENT_DONE) {
            --m_pending;
            if (fields.ptr == nullptr) {
                continue;
            }
        }

        m_polled.push_back(fields);
    }

    *events_p = m_polled.data();
    return m_polled.size();
}

} // namespace sim
