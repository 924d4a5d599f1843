/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Packets of an earlier epoch or incarnation */

#include "proto_test.h"

using namespace sim;

namespace {

class proto_epoch : public proto_test {
protected:
    /** Have 'ab' time out; its packets are still in 'sent'. */
    void time_out()
    {
        site.block(0, 1, TIMEOUT + SEC);
        post_many(ab, {AM_SHORT, 1400}, 3);
        ab.post({PUT_SHORT, 100});
        site.run_for(TIMEOUT + (2 * SEC));
        ASSERT_TRUE(ab.has_failed);
    }

    /** Deliver to @a to all that was ever sent to its port. */
    void replay(host &to, const std::vector<transfer> &old)
    {
        for (const transfer &each : old) {
            if (each.to == to.device.port) {
                to.device.receive(each.bytes);
            }
        }

        site.run_for(WHILE);
    }

    void expect_to_work(host &from, host &to)
    {
        channel &chan = *site.connect(from, to);

        chan.post({AM_SHORT, 8});
        operation *get = chan.post({GET_ZCOPY, 5000});
        site.run_for(WHILE);
        EXPECT_EQ(1u, chan.received);
        EXPECT_EQ(UCS_OK, get->status);
    }
};

} // namespace


TEST_P(proto_epoch, starts_anew_after_a_timeout)
{
    establish();
    time_out();
    std::vector<transfer> old = sent;

    expect_to_work(a, b);
    replay(b, old);
    EXPECT_EQ(1u, ab.received);
    EXPECT_FALSE(ab.ops.back()->may_have_landed());
    expect_to_work(a, b);
    expect_to_work(b, a);
}

/* Or the answer to the first message of a new endpoint would go into an epoch
 * that is about to end, and its sender would wait for ever */
TEST_P(proto_epoch, ends_at_once_an_epoch_that_a_peer_timed_out_on)
{
    channel &ba = *site.connect(b, a);

    establish();
    site.block(1, 0, TIMEOUT + (2 * SEC));
    ab.post({PUT_SHORT, 100});
    site.run_for(SEC / 2);
    ba.post({PUT_SHORT, 100});
    site.run_for(TIMEOUT - WHILE);
    ASSERT_TRUE(ab.has_failed);
    ASSERT_FALSE(ba.has_failed);

    channel &request = *site.connect(a, b);
    request.post({AM_SHORT, 8});
    site.run_for(MSEC);
    ASSERT_EQ(1u, request.received);

    channel &answer = *site.connect(b, a);
    answer.post({AM_SHORT, 8});
    site.run_for(3 * SEC);
    EXPECT_TRUE(ba.has_failed);
    EXPECT_FALSE(request.has_failed);
    EXPECT_FALSE(answer.has_failed);
    EXPECT_EQ(1u, answer.received);
}

TEST_P(proto_epoch, fails_a_sender_whose_answer_the_peer_gave_up_on)
{
    channel &ba = *site.connect(b, a);

    establish();
    site.block(1, 0, TIMEOUT + SEC);
    ba.post({PUT_SHORT, 100});
    site.run_for(TIMEOUT / 2);

    /* This arrives, but whatever 'b' sends in return is lost with its epoch */
    ab.post({PUT_SHORT, 100});
    site.run_for(TIMEOUT);
    EXPECT_TRUE(ba.has_failed);
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, ab.failure_status);
    expect_to_work(a, b);
    expect_to_work(b, a);
}

TEST_P(proto_epoch, fails_a_sender_whose_message_only_the_device_vouched_for)
{
    channel &ba = *site.connect(b, a);

    establish();
    mute(b, a, TIMEOUT + SEC);
    ba.post({PUT_SHORT, 100});
    site.run_for(TIMEOUT / 2);
    ab.post({AM_SHORT, 8});
    site.run_for(TIMEOUT * 3 / 4);
    ASSERT_TRUE(ba.has_failed);

    expect_to_work(b, a);
    EXPECT_EQ(UCS_ERR_CONNECTION_RESET, ab.failure_status);
}

TEST_P(proto_epoch, survives_a_hello_that_ends_an_outage_in_time)
{
    channel &ba = *site.connect(b, a);

    establish();
    ab.post({FLUSH});
    site.settle();
    site.block(1, 0, TIMEOUT + SEC);
    ba.post({PUT_SHORT, 100});
    site.run_for(TIMEOUT + (2 * SEC));
    ASSERT_TRUE(ba.has_failed);

    site.block(0, 1, TIMEOUT / 10 * 9);
    operation *put = ab.post({PUT_ZCOPY, 100});
    site.run_for(2 * TIMEOUT);
    EXPECT_EQ(UCS_OK, put->status);
}

TEST_P(proto_epoch, remembers_a_peer_that_was_idle_through_the_outage)
{
    channel &ba = *site.connect(b, a);

    establish();
    ba.post({AM_SHORT, 8});
    site.settle();
    time_out();
    for (channel &chan : site.channels) {
        if ((&chan.from == &a) && (chan.handle != nullptr)) {
            chan.destroy();
        }
    }

    /* Flows expire as the core is polled, which a stray packet brings about */
    site.run_for(200 * SEC);
    a.device.receive({0});
    site.run_for(WHILE);

    ba.post({AM_SHORT, 8});
    site.run_for(WHILE);
    EXPECT_EQ(2u, ba.received);
}

TEST_P(proto_epoch, drops_an_old_hello_that_comes_late)
{
    time_out();
    std::vector<transfer> old = sent;

    expect_to_work(a, b);
    replay(b, old);
    EXPECT_EQ(0u, ab.received);
    EXPECT_GT(b.device.stats.drop_stale, 0u);
    expect_to_work(a, b);
}

TEST_P(proto_epoch, drops_packets_for_an_earlier_owner_of_the_port)
{
    ab.post({AM_SHORT, 8});
    establish();
    b.kill();
    host &heir = site.add_host(1);

    ab.post({AM_SHORT, 8});
    ab.post({FLUSH});
    site.run_for(WHILE);
    EXPECT_GT(heir.device.stats.drop_stale, 0u);
    EXPECT_EQ(0u, heir.device.stats.tx_packets);
    EXPECT_EQ(0u, heir.device.peer_count());

    expect_to_work(a, heir);
    site.settle();
    EXPECT_TRUE(ab.has_failed);
    expect_to_work(a, heir);
}

TEST_P(proto_epoch, keeps_two_owners_of_a_port_apart)
{
    post_many(ab, {AM_SHORT, 1400}, 5);
    site.settle();
    std::vector<transfer> old = sent;

    a.kill();
    host &heir = site.add_host(0);
    expect_to_work(heir, b);
    replay(b, old);
    replay(heir, old);
    EXPECT_EQ(5u, ab.received);
    expect_to_work(heir, b);
}

TEST_P(proto_epoch, delivers_nothing_again_after_a_close)
{
    post_many(ab, {AM_SHORT, 1400}, 5);
    site.settle();
    std::vector<transfer> old = sent;

    a.close();
    site.settle();
    replay(b, old);
    EXPECT_EQ(5u, ab.received);
}

SIM_TEST_SUITE(proto_epoch, model::UDP, model::SRD);
