/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* A server forgets the clients that have left */

#include "proto_test.h"

using namespace sim;

namespace {

class proto_expiry : public proto_test {
protected:
    size_t flows_of(const host &server) const
    {
        return kh_size(&server.core->conns.by_id);
    }

    /** Have 'b' make a channel to an interface that it never sends to. */
    uct_efa_chan_t *connect_unused(uint64_t id)
    {
        uct_efa_chan_t *chan = nullptr;

        EXPECT_EQ(UCS_OK, uct_efa_chan_create(b.core, id, &a.device.attr.addr,
                                              nullptr, &chan));
        return chan;
    }

    /** A client says hello to 'b', and closes. */
    void visit()
    {
        host &client = site.add_host(2);
        uct_efa_chan_t *chan;

        ASSERT_EQ(UCS_OK,
                  uct_efa_chan_create(client.core, b.id, &b.device.attr.addr,
                                      nullptr, &chan));
        uct_efa_post_check(chan, nullptr);
        client.transmit();
        uct_efa_chan_destroy(chan);
        client.close();
    }
};

} // namespace

TEST_P(proto_expiry, frees_a_flow_that_never_carried_a_packet)
{
    for (uint64_t id = 1; id <= 100000; ++id) {
        uct_efa_chan_t *first = connect_unused(id);

        uct_efa_chan_destroy(connect_unused(id));
        ASSERT_EQ(1u, flows_of(b));
        uct_efa_chan_destroy(first);
        ASSERT_EQ(0u, flows_of(b));
    }

    EXPECT_EQ(0u, b.device.peer_count());
}

TEST_P(proto_expiry, goes_on_while_a_dead_peer_is_retried)
{
    host &dead = site.add_host(3);

    dead.kill();
    site.network->faults.tells_gone = true;
    site.network->filter            = nullptr;
    for (unsigned second = 0; second < 300; ++second) {
        if ((second % 10) == 0) {
            site.connect(b, dead)->post({AM_SHORT, 8});
        }

        visit();
        site.run_for(SEC);
        ASSERT_LE(flows_of(b), 62u);
    }

    EXPECT_GE(flows_of(b), 60u);
}

SIM_TEST_SUITE(proto_expiry, model::UDP, model::SRD);
