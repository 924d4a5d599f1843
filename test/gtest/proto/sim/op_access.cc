/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Puts, gets and atomics, each with a region of its own at the target */

#include "cluster.h"

#include <cstring>

namespace sim {
namespace {

class access : public operation {
public:
    access(channel &owner, const request &asked, uint32_t number,
           unsigned right) :
        operation(owner, asked, number),
        m_target(owner.to.network, asked.length)
    {
        m_region.key     = (m_world.rng.next() << 32) | id;
        m_region.address = reinterpret_cast<uintptr_t>(m_target.data());
        m_region.length  = req.length;
        m_region.rights  = right;
        remote = {m_region.address, m_region.key, UCT_EFA_LINK_NO_KEY};
        apply_flaw();

        if (req.is_registered && chan.to.network.is_reliable()) {
            bool is_usable = (req.flaw == UCT_EFA_ACCESS_OK) ||
                             (req.flaw == UCT_EFA_ACCESS_BAD_RANGE);
            m_target.register_with(chan.to.device,
                                   is_usable ? m_region.length : 0, id);
            remote.rkey = m_target.key;
        }

        if (req.is_registered && req.is_remote_gpu) {
            remote.address |= MEM_LINK_GPU;
            m_region.address |= MEM_LINK_GPU;
            m_region.is_gpu = 1;
            m_region.lkey = m_region.rkey = m_target.key;
        }

        uct_efa_regions_add(chan.to.regions, &m_region);
    }

    ~access() override
    {
        if (m_is_exposed) {
            uct_efa_regions_remove(chan.to.regions, &m_region);
        }
    }

    void revoke() override
    {
        if (m_is_exposed && !is_confirmed) {
            m_world.count("deregistered in flight");
            chan.may_be_refused = true;
        }

        withdraw();
    }

protected:
    /** Check the target's memory for the last time. */
    virtual void check_target() = 0;

    /* A late copy of a packet must find the memory put to another use */
    void on_confirm() override
    {
        withdraw();
    }

    buffer m_target;
    uct_efa_region_t m_region = {};

private:
    void apply_flaw()
    {
        switch (req.flaw) {
        case UCT_EFA_ACCESS_BAD_KEY:
            remote.key ^= 1ul << 40;
            break;
        case UCT_EFA_ACCESS_BAD_RANGE:
            m_region.length -= m_world.rng.log_range(1, req.length);
            break;
        case UCT_EFA_ACCESS_BAD_RIGHTS:
            m_region.rights = ~m_region.rights;
            break;
        case UCT_EFA_ACCESS_BAD_ALIGNMENT:
            m_region.length += 1;
            remote.address += 1;
            break;
        default:
            break;
        }
    }

    void withdraw()
    {
        if (!m_is_exposed) {
            return;
        }

        may_have_landed();
        check_target();
        m_is_exposed = false;
        uct_efa_regions_remove(chan.to.regions, &m_region);
        m_target.retire();
    }

    void on_audit() override
    {
        withdraw();
        if (!m_target.is_intact()) {
            fail("wrote outside its region, or after deregistration");
        }
    }

    bool m_is_exposed = true;
};


class put : public access {
public:
    put(channel &owner, const request &asked, uint32_t number) :
        access(owner, asked, number, UCT_EFA_RIGHT_PUT)
    {
    }

private:
    ucs_status_t start() override
    {
        return post_put();
    }

    bool look() override
    {
        has_landed = m_target.holds(content(id));
        return has_landed;
    }

    void on_end(ucs_status_t result) override
    {
        if ((req.kind == PUT_ZCOPY) && (result == UCS_OK)) {
            is_cancelled = false;
            confirm();
        }
    }

    void check_target() override
    {
        size_t allowed = (req.flaw == UCT_EFA_ACCESS_OK) ? req.length :
                         (req.flaw == UCT_EFA_ACCESS_BAD_RANGE) ?
                                                           m_region.length :
                                                           0;

        if (!has_landed && !m_target.holds_part_of(content(id))) {
            fail("wrote wrong data");
        }

        if (!m_target.is_blank_from(allowed)) {
            fail("wrote where it had no right to");
        }
    }
};


class get : public access {
public:
    get(channel &owner, const request &asked, uint32_t number) :
        access(owner, asked, number, UCT_EFA_RIGHT_GET)
    {
        memcpy(m_target.data(), content(id), req.length);
    }

private:
    ucs_status_t start() override
    {
        return post_get();
    }

    bool look() override
    {
        has_landed = m_local.front().holds(content(id));

        /* The data of a copied get is out of sight until it is dispatched */
        return has_landed ||
               ((req.kind == GET_BCOPY) && (req.flaw == UCT_EFA_ACCESS_OK));
    }

    void on_end(ucs_status_t result) override
    {
        const buffer &local = m_local.front();

        look();
        if (result != UCS_OK) {
            if (!local.holds_part_of(content(id)) ||
                ((req.kind == GET_BCOPY) && !local.is_blank_from(0))) {
                fail("failed, and still brought data that it must not");
            }
        } else if (!has_landed || (req.flaw != UCT_EFA_ACCESS_OK)) {
            fail("succeeded without the right data");
        } else {
            confirm();
        }
    }

    void check_target() override
    {
        if (!m_target.holds(content(id))) {
            fail("changed its source");
        }
    }
};


class atomic : public access {
public:
    atomic(channel &owner, const request &asked, uint32_t number) :
        access(owner, asked, number, UCT_EFA_RIGHT_ATOMIC)
    {
        random &rng   = m_world.rng;
        uint64_t mask = (req.length == 4) ? UINT32_MAX : UINT64_MAX;

        /* Each opcode changes these, and a second time gives another result */
        m_opcode  = uct_efa_atomic_op_t(rng.below(UCT_EFA_ATOMIC_LAST));
        m_before  = ((rng.next() & ~3ul) | 1) & mask;
        m_value   = ((rng.next() & ~3ul) | 2) & mask;
        m_compare = rng.percent(75) ? m_before : (m_before ^ 4);
        m_after   = apply() & mask;
        memcpy(m_target.data(), &m_before, req.length);
    }

private:
    uint64_t apply() const
    {
        switch (m_opcode) {
        case UCT_EFA_ATOMIC_ADD:
            return m_before + m_value;
        case UCT_EFA_ATOMIC_AND:
            return m_before & m_value;
        case UCT_EFA_ATOMIC_OR:
            return m_before | m_value;
        case UCT_EFA_ATOMIC_XOR:
            return m_before ^ m_value;
        case UCT_EFA_ATOMIC_SWAP:
            return m_value;
        default:
            return (m_compare == m_before) ? m_value : m_before;
        }
    }

    ucs_status_t start() override
    {
        return post_atomic(m_opcode, m_value, m_compare);
    }

    bool look() override
    {
        has_landed = (req.flaw == UCT_EFA_ACCESS_OK) &&
                     m_target.holds(&m_after);
        return has_landed;
    }

    void on_end(ucs_status_t result) override
    {
        if ((req.kind != ATOMIC_FETCH) || (result != UCS_OK)) {
            return;
        }

        if (!m_local.front().holds(&m_before)) {
            fail("fetched the wrong value");
        }

        confirm();
    }

    void check_target() override
    {
        if (!m_target.holds(&m_before) && !look()) {
            fail("was applied twice, or wrongly");
        }
    }

    uct_efa_atomic_op_t m_opcode;
    uint64_t m_before;
    uint64_t m_value;
    uint64_t m_compare;
    uint64_t m_after;
};

} // namespace

std::unique_ptr<operation>
create_access(channel &owner, const request &asked, uint32_t id)
{
    if (asked.kind <= PUT_ZCOPY) {
        return std::make_unique<put>(owner, asked, id);
    }

    if (asked.kind <= GET_ZCOPY) {
        return std::make_unique<get>(owner, asked, id);
    }

    return std::make_unique<atomic>(owner, asked, id);
}

} // namespace sim
