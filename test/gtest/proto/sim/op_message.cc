/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Active messages. Their channel checks them as they arrive. */

#include "cluster.h"

#include <cstring>

namespace sim {
namespace {

class message : public operation {
public:
    using operation::operation;

private:
    ucs_status_t start() override
    {
        switch (req.kind) {
        case AM_BCOPY:
            return start_bcopy();
        case AM_ZCOPY:
            return start_zcopy();
        default:
            return start_short();
        }
    }

    ucs_status_t start_short()
    {
        ucs_status_t result = UCS_OK;
        void *dest          = nullptr;

        if (req.kind == AM_APPEND) {
            dest = uct_efa_post_am_append(chan.handle, chan.am_id, req.length);
        }

        if (dest != nullptr) {
            m_world.count("appended");
        } else if ((req.kind == AM_SHORT) && start_direct()) {
            m_world.count("direct");
            return UCS_OK;
        } else {
            result = uct_efa_post_am_short(chan.handle, chan.am_id, req.length,
                                           &dest);
        }

        if (result == UCS_OK) {
            pack(dest, this);
        }

        return result;
    }

    bool start_direct()
    {
        uint64_t head;

        memcpy(&head, content(id), sizeof(head));
        return (req.length >= sizeof(head)) &&
               uct_efa_chan_am_direct(chan.handle, chan.am_id, head,
                                      content(id) + sizeof(head), req.length,
                                      m_world.now());
    }

    ucs_status_t start_bcopy()
    {
        size_t max_length = m_world.rng.pick<size_t>(
                {req.length, std::max<size_t>(req.length, 8192),
                 UCT_EFA_AM_MAX});
        size_t length       = 0;
        ucs_status_t result = uct_efa_post_am_bcopy(chan.handle, chan.am_id,
                                                    max_length, pack, this,
                                                    &length);

        if ((result == UCS_OK) && (length != req.length)) {
            fail("returned the wrong length");
        }

        return result;
    }

    ucs_status_t start_zcopy()
    {
        random &rng   = m_world.rng;
        size_t offset = std::min(req.length,
                                 rng.log_range(0, UCT_EFA_MAX_AM_HEADER));
        buffer header(chan.from.network, offset);
        uct_efa_span_t iov[UCT_EFA_MAX_IOV];
        unsigned count = 0;

        memcpy(header.data(), content(id), offset);
        while (offset < req.length) {
            size_t length = req.length - offset;
            if ((count < (UCT_EFA_MAX_IOV - 1)) && rng.percent(50)) {
                length = rng.log_range(1, length);
            }

            iov[count++] = lend(content(id) + offset, length);
            offset += length;
        }

        if ((count == 1) && rng.percent(50) &&
            uct_efa_chan_am_ahead(chan.handle, chan.am_id, header.data(),
                                  header.size, iov, m_world.now())) {
            m_world.count("sent ahead");
            return UCS_OK;
        }

        return uct_efa_post_am_zcopy(chan.handle, chan.am_id, header.data(),
                                     header.size, iov, count, comp());
    }

    bool look() override
    {
        return chan.to.may_hold_messages();
    }
};

} // namespace

std::unique_ptr<operation>
create_message(channel &owner, const request &asked, uint32_t id)
{
    return std::make_unique<message>(owner, asked, id);
}

} // namespace sim
