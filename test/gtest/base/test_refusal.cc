/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fixture.h"

#include <uct/efa/wire/efa_wire.h>

namespace surface {

using base_refusal = pair_test;

TEST_F(base_refusal, of_a_damaged_address)
{
    address other = b.addr;

    /* All but the protocol's version */
    memset(other.device, 0x7f, sizeof(other.device));
    memset(other.iface + 2, 0x7f, sizeof(other.iface) - 2);
    EXPECT_ANY_THROW(endpoint(a, other));
    EXPECT_EQ(1u, logs::take({"damaged"}));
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

} // namespace surface
