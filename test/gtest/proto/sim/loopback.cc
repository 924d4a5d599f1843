/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "loopback.h"

#include <ucs/debug/memtrack_int.h>

#include <cstring>

namespace sim {

loopback::loopback(net &network, const link &device) :
    uct_efa_domain_t(), mem_link_t(), m_net(network), m_device(device)
{
    driver = make_driver();
    name   = "loopback";
    uct_efa_copier_init(&copier, this);
}

loopback::~loopback()
{
    uct_efa_copier_cleanup(&copier);
}

const uct_efa_driver_t *loopback::make_driver()
{
    static auto of = [](uct_efa_domain_t *self) {
        return static_cast<loopback *>(self);
    };
    static uct_efa_driver_t table;

    table.query_devices = [](uct_efa_domain_t *,
                             uct_efa_device_desc_t **devices_p,
                             unsigned *count_p) {
        *devices_p = static_cast<uct_efa_device_desc_t *>(
                ucs_calloc(1, sizeof(**devices_p), "devices"));
        *count_p = 1;
        return UCS_OK;
    };
    table.mem_reg = [](uct_efa_domain_t *self, const uct_efa_mem_t *mem,
                       uct_efa_mr_t *mr) {
        mr->lkey = mr->rkey = of(self)->m_net.add_memory(of(self)->m_device,
                                                         static_cast<uint8_t *>(
                                                                 mem->address),
                                                         mem->length, 0);
        return UCS_OK;
    };
    table.mem_dereg = [](uct_efa_domain_t *self, const uct_efa_mr_t *mr,
                         void (*)(void *),
                         void *) { of(self)->m_net.remove_memory(mr->lkey); };
    table.link_open = [](uct_efa_domain_t *self, const char *,
                         const uct_efa_link_config_t *,
                         uct_efa_link_t **link_p) {
        *link_p = of(self)->open_link();
        return UCS_OK;
    };
    return &table;
}

uct_efa_link_t *loopback::open_link()
{
    static mem_net_ops_t table;

    table.ports = 1;
    table.rdma  = [](mem_link_t *self, uint32_t,
                    const uct_efa_link_rdma_t *request) {
        mem_link_push(self, UCT_EFA_LINK_EVENT_DONE, request->context,
                       static_cast<loopback *>(self)->read(*request), nullptr,
                       0);
    };
    mem_link_open(this, &table, 0,
                  m_net.link_flags | UCT_EFA_LINK_FLAG_RDMA_READ,
                  UCT_EFA_LINK_MIN_MTU, 1);
    attr.max_rdma = 1 << 20;
    m_ops         = *ops;
    m_ops.close   = [](uct_efa_link_t *self) {
        mem_link_close(static_cast<mem_link_t *>(self));
    };
    ops = &m_ops;
    ++links_opened;
    return this;
}

uct_efa_link_result_t loopback::read(const uct_efa_link_rdma_t &request)
{
    if (!failures.empty()) {
        uct_efa_link_result_t result = failures.front();

        failures.pop_front();
        return result;
    }

    if (!m_net.covers(request.lkey, m_device, uintptr_t(request.buffer),
                      request.length) ||
        !m_net.covers(request.rkey, m_device, request.remote_addr,
                      request.length)) {
        m_net.home.fail("GPU memory was copied that its key does not cover");
        return UCT_EFA_LINK_LOCAL_FAULT;
    }

    m_net.home.count((request.remote_addr & MEM_LINK_GPU) ?
                             "copied from a GPU" :
                             "copied to a GPU");
    memcpy(MEM_LINK_DMA(request.buffer), MEM_LINK_DMA(request.remote_addr),
           request.length);
    return UCT_EFA_LINK_OK;
}

} // namespace sim
