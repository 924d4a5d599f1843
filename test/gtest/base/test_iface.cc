/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fixture.h"

#include <uct/efa/proto/efa_wire.h>

#include <fcntl.h>
#include <unistd.h>

namespace surface {

using base_iface    = pair_test;
using base_refusal  = pair_test;
using base_settings = quiet_test;

TEST_F(base_iface, runs_on_the_link_of_the_environment)
{
    printf("link=%s device=%s rdma_read=%d rdma_write=%d\n",
           a.link_name().c_str(), a.dom->device.c_str(),
           a.may_use_rdma(GET_ZCOPY), a.may_use_rdma(PUT_ZCOPY));
    EXPECT_EQ(expected_link(), a.link_name());

    exercise(a, ep, b);
    EXPECT_GT(a.stats().tx_packets, 0u);
    EXPECT_GT(b.stats().rx_bytes, 1000u);
}

TEST_F(base_iface, offers_what_every_lane_of_ucp_needs)
{
    const uint64_t flags = UCT_IFACE_FLAG_AM_SHORT | UCT_IFACE_FLAG_AM_BCOPY |
                           UCT_IFACE_FLAG_AM_ZCOPY | UCT_IFACE_FLAG_PUT_SHORT |
                           UCT_IFACE_FLAG_PUT_BCOPY | UCT_IFACE_FLAG_PUT_ZCOPY |
                           UCT_IFACE_FLAG_GET_BCOPY | UCT_IFACE_FLAG_GET_ZCOPY |
                           UCT_IFACE_FLAG_PENDING | UCT_IFACE_FLAG_CB_SYNC |
                           UCT_IFACE_FLAG_CONNECT_TO_IFACE |
                           UCT_IFACE_FLAG_ATOMIC_CPU | UCT_IFACE_FLAG_EP_CHECK |
                           UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE;
    const uint64_t events = UCT_IFACE_FLAG_EVENT_SEND_COMP |
                            UCT_IFACE_FLAG_EVENT_RECV | UCT_IFACE_FLAG_EVENT_FD;
    const uint64_t posted = UCS_BIT(UCT_ATOMIC_OP_ADD) |
                            UCS_BIT(UCT_ATOMIC_OP_AND) |
                            UCS_BIT(UCT_ATOMIC_OP_OR) |
                            UCS_BIT(UCT_ATOMIC_OP_XOR);
    const uint64_t fetching = posted | UCS_BIT(UCT_ATOMIC_OP_SWAP) |
                              UCS_BIT(UCT_ATOMIC_OP_CSWAP);
    const auto &cap = a.attr.cap;

    EXPECT_EQ(flags, cap.flags & flags);
    EXPECT_EQ(0u, cap.flags & UCT_IFACE_FLAG_AM_DUP);
    EXPECT_EQ(events, cap.event_flags & events);
    EXPECT_EQ(posted, cap.atomic32.op_flags);
    EXPECT_EQ(posted, cap.atomic64.op_flags);
    EXPECT_EQ(fetching, cap.atomic32.fop_flags);
    EXPECT_EQ(fetching, cap.atomic64.fop_flags);
    EXPECT_EQ(0u, cap.am.min_zcopy + cap.put.min_zcopy + cap.get.min_zcopy);
#if UCT_VERNO_MINOR >= 18
    EXPECT_NE(0u, cap.flags & UCT_IFACE_FLAG_INTER_NODE);
#endif
}

TEST_F(base_iface, fits_ucps_addresses_and_cost_model)
{
    const uint64_t flags = UCT_MD_FLAG_REG | UCT_MD_FLAG_NEED_RKEY |
                           UCT_MD_FLAG_INVALIDATE;

    EXPECT_LE(a.attr.device_addr_len, 31u);
    EXPECT_LE(a.attr.iface_addr_len, 63u);
    EXPECT_GT(a.attr.bandwidth.shared + a.attr.bandwidth.dedicated, 1e8);
    EXPECT_TRUE((a.attr.latency.c > 0) && (a.attr.latency.c < 1e-4));
    EXPECT_TRUE((a.attr.overhead > 0) && (a.attr.overhead < 1e-5));
    EXPECT_EQ(flags, a.dom->attr.cap.flags & flags);
    EXPECT_EQ(UCS_BIT(UCS_MEMORY_TYPE_HOST), a.dom->attr.cap.reg_mem_types);
}

TEST_F(base_iface, reaches_its_own_link_only)
{
    address other     = b.addr;
    auto is_reachable = [&] {
        return uct_iface_is_reachable(a.iface,
                                      (uct_device_addr_t *)other.device,
                                      (uct_iface_addr_t *)other.iface);
    };

    EXPECT_TRUE(is_reachable());

    /* The first byte names the link */
    other.device[0] = (other.device[0] + 1) % 3;
    EXPECT_FALSE(is_reachable());
}

TEST_F(base_refusal, of_a_damaged_address)
{
    address other = b.addr;

    /* All but the protocol's version */
    memset(other.device, 0x7f, sizeof(other.device));
    memset(other.iface + 2, 0x7f, sizeof(other.iface) - 2);
    EXPECT_ANY_THROW(endpoint(a, other));
    EXPECT_EQ(1u, logs::take({"damaged"}));
}

TEST_F(base_iface, keys_cannot_be_guessed_from_the_region)
{
    region &memory = b.map(KB);
    std::string first((char *)memory.packed_key, sizeof(memory.packed_key));

    memory.remap();
    EXPECT_NE(0, memcmp(first.data(), memory.packed_key, first.size()));
}

TEST_F(base_refusal, of_another_protocol_version_names_both)
{
    std::string ours = "version " + std::to_string(UCT_EFA_VERSION_MAJOR) + ".";
    address other    = b.addr;

    other.iface[0] = 77;
    other.iface[1] = 5;
    EXPECT_ANY_THROW(endpoint(a, other));
    EXPECT_EQ(1u, logs::take({"version 77.5", ours.c_str()}));

    other.iface[0] = UCT_EFA_VERSION_MAJOR;
    endpoint newer_minor(a, other);
    exercise(a, newer_minor, b);
}

TEST_F(base_refusal, of_a_length_names_the_limit)
{
    region &memory = b.map(KB);

    for (op kind : {AM_SHORT, AM_SHORT_IOV, AM_ZCOPY, PUT_SHORT, PUT_ZCOPY,
                    GET_BCOPY, GET_ZCOPY}) {
        size_t limit = a.max_length(kind);

        EXPECT_EQ(UCS_ERR_INVALID_PARAM,
                  ep.try_post(kind, {pattern(0), limit + 1, nullptr},
                              memory.spot()))
                << name_of(kind);
        EXPECT_EQ(1u, logs::take({"length", std::to_string(limit).c_str()}));
    }

    EXPECT_EQ(0u, a.stats().tx_packets);
    exercise(a, ep, b);
}

TEST_F(base_refusal, of_other_arguments)
{
    const auto &cap = a.attr.cap;
    region &local   = a.map(KB);
    remote_spot at  = b.map(KB).spot();
    std::vector<uct_iov_t> iov(64, {local.data, 1, local.memh, 0, 1});
    auto is_refused = [](ucs_status_t status, const char *word) {
        return (status == UCS_ERR_INVALID_PARAM) && (logs::take({word}) == 1);
    };

    EXPECT_TRUE(is_refused(uct_ep_am_short(ep.ep, UCT_AM_ID_MAX, 0, nullptr, 0),
                           "message id"));
    EXPECT_TRUE(is_refused(uct_ep_am_zcopy(ep.ep, AM_ID, local.data,
                                           cap.am.max_hdr + 1, iov.data(), 1, 0,
                                           nullptr),
                           "header"));
    EXPECT_TRUE(is_refused(uct_ep_am_zcopy(ep.ep, AM_ID, nullptr, 0, iov.data(),
                                           cap.am.max_iov + 1, 0, nullptr),
                           "iovcnt"));
    EXPECT_TRUE(
            is_refused(uct_ep_put_zcopy(ep.ep, iov.data(), cap.put.max_iov + 1,
                                        at.address, at.rkey, nullptr),
                       "iovcnt"));
    EXPECT_TRUE(
            is_refused(uct_ep_get_zcopy(ep.ep, iov.data(), cap.get.max_iov + 1,
                                        at.address, at.rkey, nullptr),
                       "iovcnt"));
    EXPECT_TRUE(is_refused(uct_ep_atomic64_post(ep.ep, UCT_ATOMIC_OP_CSWAP, 1,
                                                at.address, at.rkey),
                           "opcode"));
    EXPECT_TRUE(is_refused(ep.try_post(GET_ZCOPY, local.span(),
                                       {at.address, UCT_INVALID_RKEY}),
                           "key"));
    EXPECT_TRUE(is_refused(uct_ep_check(ep.ep, 1, nullptr), "flags"));
    exercise(a, ep, b);
}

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


class base_stats : public quiet_test {
protected:
    /* Returns the sender's counters from just before it closed */
    static uct_efa_stats_t run_pair(const std::string &destination)
    {
        setting stats("UCX_EFA_STATS", destination);
        node a, b;
        endpoint ep(a, b.addr);

        exercise(a, ep, b);
        return a.stats();
    }

    static size_t count_lines(const std::string &text)
    {
        return std::count(text.begin(), text.end(), '\n');
    }

    temp_dir dir;
};


TEST_F(base_stats, each_interface_appends_one_line)
{
    std::string start     = "efa_stats pid=" + std::to_string(getpid());
    std::string link      = " link=" + expected_link() + " ";
    uct_efa_stats_t stats = run_pair(dir.path + "/log");
    std::string lines     = read_file(dir.path + "/log");

    EXPECT_EQ(2u, count_lines(lines));
    EXPECT_EQ(0u, lines.find(start + " device=")) << lines;
    EXPECT_TRUE(contains(lines, {link.c_str()})) << lines;
    EXPECT_GT(sum_counter(lines, "tx_packets"), stats.tx_packets);
    EXPECT_GT(sum_counter(lines, "rx_bytes"), 1000u);
    for (const char *name : {"drop_short", "drop_foreign", "drop_malformed",
                             "drop_version", "peer_failures"}) {
        EXPECT_EQ(0u, sum_counter(lines, name)) << name;
    }

    run_pair("file:" + dir.path + "/log");
    EXPECT_EQ(4u, count_lines(read_file(dir.path + "/log")));
}

TEST_F(base_stats, the_path_may_hold_host_and_process)
{
    char host[256] = "";

    REQUIRE(gethostname(host, sizeof(host) - 1) == 0);
    host[strcspn(host, ".")] = '\0';
    run_pair(dir.path + "/%h.%p");
    EXPECT_EQ(2u, count_lines(read_file(dir.path + "/" + host + "." +
                                        std::to_string(getpid()))));
}

TEST_F(base_stats, go_to_a_standard_stream_or_nowhere)
{
    const char *const destinations[] = {"", "stdout", "stderr"};

    for (int stream : {0, STDOUT_FILENO, STDERR_FILENO}) {
        testing::internal::CaptureStdout();
        testing::internal::CaptureStderr();
        EXPECT_NO_THROW(run_pair(destinations[stream]));
        std::string errors = testing::internal::GetCapturedStderr();
        std::string output = testing::internal::GetCapturedStdout();

        EXPECT_EQ(stream == STDOUT_FILENO, contains(output, {"efa_stats"}));
        EXPECT_EQ(stream == STDERR_FILENO, contains(errors, {"efa_stats"}));
    }
}

} // namespace surface
