/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* The seal on spliced datagrams */

#include "udp_test.h"

#include <uct/efa/link/efa_udp_seal.h>

#include <cstring>
#include <set>

namespace surface {
namespace {

uint32_t checksum(const std::string &packet)
{
    return uct_efa_udp_checksum(packet.data(), packet.size());
}

uint32_t mix(uint32_t state, uint32_t word)
{
    state = (state ^ word) * 0x9e3779b9;
    return state ^ (state >> 15);
}

/* Word by word, as docs/protocol.md has it */
uint32_t specified_checksum(std::string packet)
{
    uint64_t sum = packet.size();
    uint32_t lanes[32], words[32];

    packet.resize(std::max<size_t>(packet.size(), 128));
    for (uint32_t i = 0; i < 32; ++i) {
        lanes[i] = i;
    }

    for (size_t offset = 0; offset < packet.size(); offset += 128) {
        memcpy(words, &packet[std::min(offset, packet.size() - 128)], 128);
        for (size_t i = 0; i < 32; ++i) {
            lanes[i] = mix(lanes[i], words[i]);
        }
    }

    for (size_t i = 8; i < 32; ++i) {
        lanes[i % 8] = mix(lanes[i % 8], lanes[i]);
    }

    for (size_t i = 0; i < 8; i += 2) {
        sum ^= lanes[i] | ((uint64_t)lanes[i + 1] << 32);
        sum *= 0x9e3779b97f4a7c15;
        sum ^= sum >> 32;
    }

    return (uint32_t)sum;
}

std::string sealed(uint64_t token, const std::string &packet)
{
    uint64_t seal = uct_efa_udp_seal(token, packet.data(), packet.size());

    return std::string((char *)&seal, sizeof(seal)) + packet;
}

} // namespace


TEST(link_udp_seal, follows_the_specification)
{
    for (size_t length = 0; length <= 9216;
         length += (length < 600) ? 1 : 359) {
        std::string packet = message(length, length);

        ASSERT_EQ(specified_checksum(packet), checksum(packet)) << length;
    }

    EXPECT_EQ(0x6a8345c276543210u,
              uct_efa_udp_seal(0x0123456789abcdef, "efa", 3));
}

/* A sum, or a sum of sums, lets such regular changes cancel out */
TEST(link_udp_seal, tells_regular_data_apart)
{
    const size_t length = 1464;
    std::set<uint32_t> seen;
    size_t count = 0;
    auto note    = [&](const std::string &packet) {
        seen.insert(checksum(packet));
        ++count;
    };

    for (size_t cut = 0; cut <= length; ++cut) {
        note(std::string(cut, '\0'));
    }

    for (size_t cut = 1; cut <= length; ++cut) {
        std::string torn(length, '\0');

        note(torn.replace(0, cut, cut, '\1'));
    }

    /* The signs of doubles */
    for (size_t first = 7; first < length; first += 8) {
        std::string signs(length, '\0');

        for (size_t i = first; i < length; i += 8) {
            signs[i] = '\x80';
            note(signs);
        }
    }

    EXPECT_EQ(count, seen.size());
}

TEST_F(link_udp, takes_a_sealed_datagram_as_any_other)
{
    expect_dropped(&uct_efa_stats_t::drop_stale, [](node &to, size_t i) {
        return sealed(udp_of(to).token,
                      packet(to, UCT_EFA_PKT_AM, message(i, i * 20)).substr(8));
    });
}

TEST_F(link_udp, drops_datagrams_with_a_broken_seal)
{
    expect_dropped(&uct_efa_stats_t::drop_broken_seal, [](node &to, size_t i) {
        std::string bytes = sealed(udp_of(to).token, message(i, 1400));

        if ((i % 3) == 0) {
            bytes.resize(8 + i);
        } else {
            bytes[4 + (i * 4)] ^= (char)(1 << (i % 8));
        }

        return bytes;
    });
}

} // namespace surface
