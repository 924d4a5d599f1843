/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fixture.h"

namespace surface {

using base_settings = quiet_test;

TEST_F(base_settings, a_bad_value_is_refused_with_the_allowed_ones)
{
    const char *const cases[][3] = {
            {"UCX_EFA_LINKS", "tcp", "srd, ud and udp"},
            {"UCX_EFA_LINKS", "auto,udp", "srd, ud and udp"},
            {"UCX_EFA_TIMEOUT", "0", "0.01s"},
            {"UCX_EFA_TIMEOUT", "-5s", "0.01s"},
            {"UCX_EFA_TIMEOUT", "1e9s", "inf"},
            {"UCX_EFA_PORT_RANGE", "9-3", "1-65535"},
            {"UCX_EFA_PORT_RANGE", "70000", "1-65535"},
            {"UCX_EFA_SOCKET_BUFFER", "0", "32k to 512m"},
            {"UCX_EFA_SOCKET_BUFFER", "inf", "32k to 512m"},
            {"UCX_EFA_STATS", "/dev/null/stats", "stdout, stderr"}};

    for (const auto &each : cases) {
        setting bad(each[0], each[1]);

        EXPECT_FALSE(node::can_open()) << each[0] << "=" << each[1];
        EXPECT_EQ(1u, logs::take({each[0], "allowed", each[2]}))
                << each[0] << "=" << each[1];
        logs::take({"query_md_resources"});
    }
}

TEST_F(base_settings, the_ends_of_each_range_are_accepted)
{
    const char *const cases[][2] = {{"UCX_EFA_TIMEOUT", "10ms"},
                                    {"UCX_EFA_TIMEOUT", "inf"},
                                    {"UCX_EFA_TIMEOUT", "auto"},
                                    {"UCX_EFA_SOCKET_BUFFER", "32k"},
                                    {"UCX_EFA_SOCKET_BUFFER", "512m"}};

    for (const auto &each : cases) {
        setting good(each[0], each[1]);

        EXPECT_TRUE(node::can_open()) << each[0] << "=" << each[1];
    }
}

TEST_F(base_settings, an_unknown_device_is_named)
{
    node_options options;

    options.shared_domain         = std::make_shared<domain>();
    options.shared_domain->device = "nosuch0";
    EXPECT_ANY_THROW(node{options});
    EXPECT_EQ(1u, logs::take({"nosuch0"}));
}

} // namespace surface
