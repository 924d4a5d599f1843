/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_SIM_LOOPBACK_H_
#define EFA_SIM_LOOPBACK_H_

#include "net.h"

#include <uct/efa/mem/efa_copier.h>

#include <deque>

namespace sim {

/* The real copier of GPU memory, on a domain whose only link reads from the
 * host's own device. Such a read takes no time. */
class loopback : uct_efa_domain_t, mem_link_t {
public:
    loopback(net &network, const link &device);
    loopback(const loopback &) = delete;
    ~loopback();

    uct_efa_copier_t copier;
    std::deque<uct_efa_link_result_t> failures; /* Of the next reads */
    unsigned links_opened = 0;

private:
    static const uct_efa_driver_t *make_driver();

    uct_efa_link_t *open_link();
    uct_efa_link_result_t read(const uct_efa_link_rdma_t &request);

    net &m_net;
    const link &m_device;
    uct_efa_link_ops_t m_ops = {};
};

} // namespace sim

#endif
