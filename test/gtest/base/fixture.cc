/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fixture.h"

#include <uct/efa/link/efa_link.h>

#include <algorithm>

namespace surface {

quiet_test::quiet_test()
{
    logs::start();
}

quiet_test::~quiet_test()
{
    std::string unexpected = logs::stop();

    EXPECT_TRUE(unexpected.empty()) << "UCX has logged:\n" << unexpected;
}

pair_test::pair_test() : ep(a, b.addr)
{
}

void pair_test::TearDown()
{
    EXPECT_EQ(0u, a.failed.size() + b.failed.size());
    ep.destroy();
    a.close();
    b.close();
}

void take_failure(node &owner, const endpoint &failing)
{
    auto reports = [&] {
        return std::count(owner.failed.begin(), owner.failed.end(), failing.ep);
    };

    REQUIRE(progress_until([&] { return reports() > 0; }));
    progress_for(0.002);
    REQUIRE(reports() == 1);
    owner.failed.erase(
            std::find(owner.failed.begin(), owner.failed.end(), failing.ep));
}

void take_messages(node &receiver, size_t count, size_t length)
{
    REQUIRE(receiver.wait_for_messages(count));
    for (size_t i = 0; i < count; ++i) {
        REQUIRE(receiver.inbox[i] == message(i, length));
    }

    receiver.inbox.clear();
}

void settle(node &self)
{
    REQUIRE(progress_until([&] {
        return (uct_iface_event_arm(self.iface,
                                    UCT_EVENT_RECV | UCT_EVENT_SEND_COMP) ==
                UCS_OK) &&
               !is_readable(self.event_fd(), 0.01);
    }));
}

void exercise(node &from, endpoint &ep, node &to)
{
    region &source  = from.map(100 * KB).fill(1);
    region &copy    = from.map(source.length);
    region &target  = to.map(source.length);
    region &counter = to.map(8);

    for (size_t i = 0; i < 10; ++i) {
        ep.send(i, 100);
    }

    take_messages(to, 10, 100);
    REQUIRE_OK(ep.post(PUT_ZCOPY, source.span(), target.spot()).wait());
    REQUIRE_OK(ep.post(GET_ZCOPY, copy.span(), target.spot()).wait());
    ep.post(ADD, {}, counter.spot());
    REQUIRE_OK(ep.flush().wait());
    REQUIRE(target.has(1) && copy.has(1) && (counter.word() == 1));
}

std::vector<size_t> edge_sizes(const node &sender, size_t limit)
{
    const size_t mtu = sender.link()->attr.mtu;
    std::vector<size_t> sizes;

    /* Headers take up to 128 bytes of a packet, so the edge is below the mark */
    for (size_t mark : {(size_t)70, (size_t)260, (size_t)1510, mtu, 2 * mtu}) {
        for (size_t size = mark - std::min(mark, (size_t)130);
             (size <= (mark + 1)) && (size < (limit - 1)); ++size) {
            sizes.push_back(size);
        }
    }

    for (size_t power = 512; (power + 2) < limit; power *= 2) {
        sizes.insert(sizes.end(), {power - 1, power, power + 1});
    }

    sizes.insert(sizes.end(), {limit - 1, limit});
    return sizes;
}

} // namespace surface
