/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "proto_test.h"

#include <common/test_seed.h>

namespace sim {

proto_test::proto_test(const host_config &config, uint64_t timeout) :
    site(GetParam(), efa_test::seed(), timeout), a(site.add_host(0, config)),
    b(site.add_host(1, config)), ab(*site.connect(a, b))
{
    site.network->filter = [this](transfer &each) {
        sent.push_back(each);
        return !is_lost || !is_lost(each);
    };
}

proto_test::~proto_test() = default;

void proto_test::TearDown()
{
    is_lost = nullptr;
    site.audit();
    EXPECT_EQ("", site.home.failure());
}

void proto_test::establish()
{
    channel &ba = *site.connect(b, a);

    for (channel *chan : {&ab, &ba}) {
        chan->post({AM_SHORT, 8});
        chan->post({FLUSH});
        site.settle();
    }

    sent.clear();
}

void proto_test::post_many(channel &chan, const request &req, unsigned count)
{
    for (unsigned i = 0; i < count; ++i) {
        chan.enqueue(req);
    }
}

void proto_test::mute(const host &from, const host &to, uint64_t duration)
{
    /* Only so that the simulator knows that channels may time out */
    site.block(from.device.port, to.device.port, duration);
    site.network->paths[from.device.port][to.device.port].blocked_until = 0;

    is_lost = [&, end = site.home.now() + duration](transfer &each) {
        return (each.from == &from.device) && (site.home.now() < end);
    };
}

void proto_test::lose(const host &from, unsigned type, unsigned times)
{
    is_lost = [&from, type, times](transfer &each) mutable {
        if ((each.from != &from.device) || (type_of(each.bytes) != type) ||
            (times == 0)) {
            return false;
        }

        --times;
        return true;
    };
}

std::vector<packet> proto_test::sent_by(const host &from, unsigned type) const
{
    std::vector<packet> found;

    for (const transfer &each : sent) {
        if ((each.from == &from.device) && (type_of(each.bytes) == type)) {
            found.push_back(each.bytes);
        }
    }

    return found;
}

void PrintTo(model which, std::ostream *out)
{
    *out << ((which == model::UDP) ? "udp" :
             (which == model::UD)  ? "ud" :
                                     "srd");
}

} // namespace sim
