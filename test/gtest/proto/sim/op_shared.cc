/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Puts, gets and atomics in a channel's window. Each has keys of its own, by
 * which the network's observers know it. */

#include "cluster.h"

#include <cstring>

namespace sim {

namespace {

class shared_access : public operation {
public:
    shared_access(channel &owner, const request &asked, uint32_t number) :
        operation(owner, asked, number), m_window(owner.shared())
    {
        uint8_t *target = m_window.memory.data() + *req.offset;

        m_region.key     = (m_world.rng.next() << 32) | id;
        m_region.address = reinterpret_cast<uintptr_t>(target);
        m_region.length  = req.length;
        m_region.rights  = UCT_EFA_RIGHT_PUT | UCT_EFA_RIGHT_GET |
                          UCT_EFA_RIGHT_ATOMIC;
        remote = {m_region.address, m_region.key, UCT_EFA_LINK_NO_KEY};
        uct_efa_regions_add(chan.to.regions, &m_region);
        if (req.is_registered && chan.to.network.is_reliable()) {
            remote.rkey = chan.to.network.add_memory(chan.to.device, target,
                                                     req.length, id);
        }
    }

    ~shared_access() override
    {
        uct_efa_regions_remove(chan.to.regions, &m_region);
    }

private:
    ucs_status_t start() override
    {
        if (req.kind <= PUT_ZCOPY) {
            return start_put();
        }

        m_expected = m_window.read(*req.offset, req.length);
        return is_get() ? post_get() : start_atomic();
    }

    ucs_status_t start_put()
    {
        ucs_status_t result = post_put();
        unsigned rdma = chan.from.device.attr.flags & chan.to.device.attr.flags;

        if (!UCS_STATUS_IS_ERR(result)) {
            m_window.write(*this, content(id),
                           (req.kind == PUT_ZCOPY) && req.is_registered &&
                                   (rdma & UCT_EFA_LINK_FLAG_RDMA_WRITE));
        }

        return result;
    }

    ucs_status_t start_atomic()
    {
        bool is_swap        = req.opcode == UCT_EFA_ATOMIC_SWAP;
        uint64_t value      = m_world.rng.next() >> (64 - (8 * req.length));
        uint64_t after      = 0;
        ucs_status_t result = post_atomic(req.opcode, value, 0);

        memcpy(&after, m_expected.bytes.data(), req.length);
        after = is_swap ? value : (after + value);
        if (!UCS_STATUS_IS_ERR(result)) {
            bool is_known = is_swap ||
                            (m_expected.is_open == packet(req.length, false));

            m_window.write(*this,
                           is_known ? reinterpret_cast<uint8_t *>(&after) :
                                      nullptr,
                           false);
        }

        return result;
    }

    void on_end(ucs_status_t result) override
    {
        bool brings_data = is_get() || (req.kind == ATOMIC_FETCH);

        if (!brings_data || (result != UCS_OK)) {
            return;
        }

        m_world.count("read checked against the model");
        if (!m_expected.allows(m_local.front().data())) {
            fail("brought other data than the model of the target's memory "
                 "has");
        }
    }

    window &m_window;
    window::contents m_expected;
    uct_efa_region_t m_region = {};
};

} // namespace

std::unique_ptr<operation>
create_shared(channel &owner, const request &asked, uint32_t id)
{
    return std::make_unique<shared_access>(owner, asked, id);
}

} // namespace sim
