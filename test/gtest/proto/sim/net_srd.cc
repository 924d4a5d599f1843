/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* A network that delivers in any order, and tells the sender what it knows of
 * each request's fate. This is a model of SRD's contract, not of a device. */

#include "net.h"

#include <cstring>

namespace sim {
namespace {

/* How long the device tries a silent peer */
constexpr uint64_t PATIENCE = 2 * MSEC;


class srd_net : public net {
public:
    explicit srd_net(world &where) :
        net(where, UCT_EFA_LINK_FLAG_RELIABLE | UCT_EFA_LINK_FLAG_COMPLETION)
    {
    }

    void
    rdma(link &from, unsigned to, const uct_efa_link_rdma_t &request) override
    {
        uint32_t tag = m_memory.at(request.rkey).tag;

        SIM_TRACE(home, "  rdma of op" + std::to_string(tag));
        on_access(tag);
        hold(request.lkey, from, request.buffer, request.length);
        home.after(travel_time(), [this, &from, to, request, tag] {
            uct_efa_link_result_t result = access(from, to, request);
            if (result == UCT_EFA_LINK_UNKNOWN) {
                home.count("RDMA unknown");
                if (request.is_write) {
                    on_doubt(tag);
                }
            }

            answer(from, request.context, request.lkey, result);
        });
    }

private:
    void carry(transfer sent, bool is_filtered) override
    {
        home.after(travel_time(), [this, sent = std::move(sent),
                                   is_filtered]() mutable {
            answer(*sent.from, sent.pkt.context, sent.pkt.lkey,
                   is_filtered ? UCT_EFA_LINK_UNKNOWN : deliver(sent));
        });
    }

    void answer(link &from, void *context, uint32_t lkey,
                uct_efa_link_result_t result)
    {
        uint64_t delay = travel_time();

        if (result != UCT_EFA_LINK_OK) {
            SIM_TRACE(home, "      result " + std::to_string(result) + " for " +
                                    std::to_string(from.port));
        }

        if (result == UCT_EFA_LINK_UNKNOWN) {
            delay += home.rng.log_range(USEC, PATIENCE);
        }

        home.after(delay, [this, &from, context, lkey, result] {
            finish(from, context, lkey, result);
        });
    }

    uct_efa_link_result_t reach(const link &from, unsigned to)
    {
        if (!from.is_up()) {
            return UCT_EFA_LINK_FAILED;
        }

        if (is_blocked(from.port, to)) {
            return UCT_EFA_LINK_UNKNOWN;
        }

        if (at(to) != nullptr) {
            return UCT_EFA_LINK_OK;
        }

        if (!faults.tells_gone) {
            return UCT_EFA_LINK_UNKNOWN;
        }

        home.count("port gone");
        return UCT_EFA_LINK_GONE;
    }

    uct_efa_link_result_t deliver(transfer &sent)
    {
        uct_efa_link_result_t result = reach(*sent.from, sent.to);

        if (result != UCT_EFA_LINK_OK) {
            return result;
        }

        if (home.rng.percent(faults.not_ready)) {
            home.count("not ready");
            return UCT_EFA_LINK_NOT_READY;
        }

        read_data(sent);
        if (home.rng.percent(faults.unknown)) {
            deliver_perhaps(sent);
            return UCT_EFA_LINK_UNKNOWN;
        }

        arrive(*at(sent.to), std::move(sent.bytes));
        return is_blocked(sent.to, sent.from->port) ? UCT_EFA_LINK_UNKNOWN :
                                                      UCT_EFA_LINK_OK;
    }

    void deliver_perhaps(transfer &sent)
    {
        switch (home.rng.below(3)) {
        case 0:
            home.count("unknown, not delivered");
            break;
        case 1:
            home.count("unknown, delivered");
            arrive(*at(sent.to), std::move(sent.bytes));
            break;
        default:
            home.count("unknown, delivered late");
            home.after(PATIENCE + home.rng.log_range(USEC, SEC),
                       [this, to = sent.to, bytes = std::move(sent.bytes)] {
                           if (at(to) != nullptr) {
                               arrive(*at(to), bytes);
                           }
                       });
        }
    }

    uct_efa_link_result_t
    admit(const link &from, unsigned to, const uct_efa_link_rdma_t &request)
    {
        if (paths[from.port][to].refuses_rdma) {
            home.count("RDMA unsupported");
            return UCT_EFA_LINK_UNSUPPORTED;
        }

        /* By chance too, as the core seldom lets this happen */
        if (!at(to)->knows(from.port) || home.rng.percent(faults.not_ready)) {
            home.count("RDMA from a stranger");
            return UCT_EFA_LINK_NOT_KNOWN;
        }

        if (!covers(request.rkey, *at(to), request.remote_addr,
                    request.length)) {
            home.count("RDMA fault");
            return UCT_EFA_LINK_REMOTE_FAULT;
        }

        return UCT_EFA_LINK_OK;
    }

    uct_efa_link_result_t
    access(const link &from, unsigned to, const uct_efa_link_rdma_t &request)
    {
        uct_efa_link_result_t result = reach(from, to);

        if (result == UCT_EFA_LINK_OK) {
            result = admit(from, to, request);
        }

        if (result != UCT_EFA_LINK_OK) {
            return result;
        }

        bool is_unknown = home.rng.percent(faults.rdma_unknown) ||
                          is_blocked(to, from.port);
        if (!is_unknown || home.rng.percent(50)) {
            copy(request);
        }

        return is_unknown ? UCT_EFA_LINK_UNKNOWN : UCT_EFA_LINK_OK;
    }

    void copy(const uct_efa_link_rdma_t &request)
    {
        void *remote = MEM_LINK_DMA(request.remote_addr);
        void *local  = MEM_LINK_DMA(request.buffer);

        if (request.is_write) {
            memcpy(remote, local, request.length);
        } else {
            memcpy(local, remote, request.length);
        }
    }
};

} // namespace

std::unique_ptr<net> create_srd_net(world &where)
{
    return std::make_unique<srd_net>(where);
}

} // namespace sim
