/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Flush, fence, check and cancel */

#include "cluster.h"

namespace sim {
namespace {

class control : public operation {
public:
    using operation::operation;

private:
    ucs_status_t start() override
    {
        switch (req.kind) {
        case FLUSH:
            return uct_efa_post_flush(chan.handle, comp());
        case FENCE:
            return uct_efa_post_fence(chan.handle);
        case CHECK:
            m_was_dead = !chan.to.device.is_up();
            return uct_efa_post_check(chan.handle, comp());
        default:
            chan.expect_cancel();
            return uct_efa_chan_cancel(chan.handle, comp());
        }
    }

    void on_end(ucs_status_t result) override
    {
        if (result != UCS_OK) {
            return;
        }

        if (req.kind == FLUSH) {
            chan.confirm(position);
        }

        if ((req.kind == FLUSH) || (req.kind == CANCEL)) {
            chan.expect_completed(position);
        }

        if (m_was_dead && req.has_comp) {
            fail("found a dead peer alive");
        }
    }

    bool m_was_dead = false;
};

} // namespace

std::unique_ptr<operation>
create_control(channel &owner, const request &asked, uint32_t id)
{
    return std::make_unique<control>(owner, asked, id);
}

} // namespace sim
