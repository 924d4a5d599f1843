/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_SIM_LINK_H_
#define EFA_SIM_LINK_H_

#include "packet.h"

#include <deque>
#include <list>

namespace sim {

class net;


struct link_config {
    unsigned mtu       = 1472;
    unsigned depth     = 256; /* Requests that may await their completions */
    unsigned batch     = 32;  /* Events in one poll */
    size_t rx_capacity = 1 << 20;
    size_t max_rdma    = 1 << 20;
    unsigned rdma      = 0; /* UCT_EFA_LINK_FLAG_RDMA_* */
};


/* One port of the simulated network, as the core sees it. It fails the
 * simulation if the core breaks a rule of efa_link.h. */
class link : public uct_efa_link_t {
public:
    link(net &network, unsigned port_number, const link_config &config);

    /* What the network does to the link */
    void receive(packet bytes);
    void finish(void *context, uct_efa_link_result_t result);
    void report(unsigned about_port, uct_efa_link_event_type_t type,
                unsigned length, const packet &bytes = {});
    void lose_device();

    void close();
    bool knows(unsigned peer_port) const;

    bool is_up() const
    {
        return m_is_open && !m_is_lost;
    }

    bool has_events() const
    {
        return !m_inbox.empty();
    }

    size_t peer_count() const
    {
        return m_peers.size();
    }

    const unsigned port;
    std::function<void()> on_event;

private:
    struct peer : uct_efa_link_peer_t {
        unsigned port;
        unsigned offered; /* The core may clear 'flags' */
    };

    struct event {
        uct_efa_link_event_t fields;
        packet bytes;
    };

    static const uct_efa_link_ops_t *make_ops();

    ucs_status_t create_peer(const uct_efa_link_addr_t &addr, void *owner,
                             uct_efa_link_peer_t **peer_p);
    void destroy_peer(const uct_efa_link_peer_t *which);
    unsigned
    send(const peer &to, const uct_efa_link_pkt_t *pkts, unsigned count);
    void send_one(const peer &to, const uct_efa_link_pkt_t &pkt);
    bool rdma(const peer &to, const uct_efa_link_rdma_t &request);
    void keep(const void *data);
    unsigned room(unsigned wanted);
    unsigned poll(const uct_efa_link_event_t **events_p);
    void push(uct_efa_link_event_t fields, packet bytes = {});

    net &m_net;
    world &m_world;
    const link_config m_config;
    bool m_is_open     = true;
    bool m_is_lost     = false;
    unsigned m_pending = 0;
    size_t m_rx_bytes  = 0;
    std::list<peer> m_peers;
    std::deque<event> m_inbox;
    std::vector<packet> m_polled_packets;
    packet m_kept;
    std::vector<uct_efa_link_event_t> m_polled;
};

} // namespace sim

#endif
