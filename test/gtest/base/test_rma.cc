/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fixture.h"

namespace surface {

class base_rma : public pair_test {
protected:
    /* The bytes around the destination must stay as they are */
    void transfer(op kind, const region &local, size_t local_offset,
                  const region &remote, size_t remote_offset, size_t size)
    {
        const size_t margin = 32;
        uint8_t *here       = local.data + margin + local_offset;
        uint8_t *there      = remote.data + margin + remote_offset;
        uint8_t *source     = (kind >= GET_BCOPY) ? there : here;
        uint8_t *dest       = (kind >= GET_BCOPY) ? here : there;
        std::string fringe(margin, 'm');

        memcpy(source, pattern(++m_transfers), size);
        memset(dest - margin, 'm', size + (2 * margin));
        REQUIRE_OK(ep.post(kind, {here, size, local.memh},
                           remote.spot(there - remote.data))
                           .wait());

        /* Only a copied put needs a flush, and its source is free at once */
        if (kind < PUT_ZCOPY) {
            memset(source, 0, size);
            REQUIRE_OK(ep.flush().wait());
        }

        ASSERT_TRUE(std::string((char *)dest - margin, size + (2 * margin)) ==
                    (fringe + message(m_transfers, size) + fringe))
                << size << " bytes, local offset " << local_offset
                << ", remote offset " << remote_offset;
    }

    void every_length_and_alignment(op kind)
    {
        size_t limit   = std::min(a.max_length(kind), 2 * MB);
        region &local  = a.map(limit + KB);
        region &remote = b.map(limit + KB);

        for (size_t size : edge_sizes(a, limit)) {
            transfer(kind, local, size % 3, remote, size % 5, size);
        }

        for (size_t i = 0; i < 64; ++i) {
            transfer(kind, local, i % 8, remote, i / 8, 13);
            transfer(kind, local, i % 8, remote, i / 8,
                     std::min(limit, (size_t)20001));
        }

        /* The device must be used where it can be, and only there */
        uct_efa_stats_t stats = a.stats();
        if ((kind == PUT_ZCOPY) || (kind == GET_ZCOPY)) {
            EXPECT_EQ(a.may_use_rdma(kind),
                      (stats.rdma_reads + stats.rdma_writes) > 0);
        }
    }

private:
    size_t m_transfers = 0;
};


TEST_F(base_rma, put_short)
{
    every_length_and_alignment(PUT_SHORT);
}

TEST_F(base_rma, put_bcopy)
{
    every_length_and_alignment(PUT_BCOPY);
}

TEST_F(base_rma, put_zcopy)
{
    every_length_and_alignment(PUT_ZCOPY);
}

TEST_F(base_rma, get_bcopy)
{
    every_length_and_alignment(GET_BCOPY);
}

TEST_F(base_rma, get_zcopy)
{
    every_length_and_alignment(GET_ZCOPY);
}

TEST_F(base_rma, a_region_is_open_from_its_first_byte_to_its_last)
{
    for (op kind : {PUT_SHORT, PUT_BCOPY, PUT_ZCOPY, GET_BCOPY, GET_ZCOPY}) {
        for (size_t size : {1, 1001}) {
            region &local  = a.map(size).fill(1);
            region &remote = b.map(size).fill(2);
            size_t source  = (kind >= GET_BCOPY) ? 2 : 1;

            ep.post(kind, local.span(), remote.spot());
            REQUIRE_OK(ep.flush().wait());
            EXPECT_TRUE(local.has(source) && remote.has(source))
                    << name_of(kind);
        }
    }
}

TEST_F(base_rma, empty_transfers_need_no_key)
{
    for (op kind : {PUT_SHORT, PUT_BCOPY, PUT_ZCOPY, GET_BCOPY, GET_ZCOPY}) {
        EXPECT_EQ(UCS_OK,
                  ep.post(kind, {pattern(0), 0, nullptr}, {0, UCT_INVALID_RKEY})
                          .wait())
                << name_of(kind);
    }

    EXPECT_EQ(UCS_OK, ep.flush().wait());
}

TEST_F(base_rma, many_in_flight_in_both_directions)
{
    const size_t slot = 4 * KB;
    endpoint back(b, a.addr);
    region &source_a = a.map(4 * MB).fill(1);
    region &source_b = b.map(4 * MB).fill(2);
    region &got_a    = a.map(4 * MB);
    region &got_b    = b.map(4 * MB);
    region &put_a    = a.map(4 * MB);
    region &put_b    = b.map(4 * MB);

    for (size_t at = 0; at < source_a.length; at += slot) {
        op get = (at & slot) ? GET_BCOPY : GET_ZCOPY;
        op put = (at & (2 * slot)) ? PUT_BCOPY : PUT_ZCOPY;

        ep.post(get, got_a.span(at, slot), source_b.spot(at));
        back.post(get, got_b.span(at, slot), source_a.spot(at));
        ep.post(put, source_a.span(at, slot), put_b.spot(at));
        back.post(put, source_b.span(at, slot), put_a.spot(at));
    }

    REQUIRE_OK(ep.flush().wait());
    REQUIRE_OK(back.flush().wait());
    EXPECT_TRUE(got_a.has(2) && put_a.has(2));
    EXPECT_TRUE(got_b.has(1) && put_b.has(1));
}

TEST_F(base_rma, a_burst_of_small_puts_to_two_regions)
{
    region &source = a.map(40 * KB).fill(1);
    region &first  = b.map(source.length);
    region &second = b.map(source.length);

    for (size_t at = 0; at < source.length; at += 5) {
        ep.post(PUT_SHORT, source.span(at, 5), first.spot(at));
        ep.post(PUT_BCOPY, source.span(at, 5), second.spot(at));
    }

    REQUIRE_OK(ep.flush().wait());
    EXPECT_TRUE(first.has(1) && second.has(1));
}

TEST_F(base_rma, overlapping_regions_live_apart)
{
    region &source = a.map(64 * KB).fill(1);
    region &target = b.map(source.length);
    uct_mem_h twin;

    REQUIRE_OK(uct_md_mem_reg(b.dom->md, target.data, target.length,
                              UCT_MD_MEM_ACCESS_ALL, &twin));
    REQUIRE_OK(uct_md_mem_dereg(b.dom->md, twin));
    EXPECT_EQ(UCS_OK, ep.post(PUT_ZCOPY, source.span(), target.spot()).wait());
    EXPECT_TRUE(target.has(1));
}

TEST_F(base_rma, a_remapped_buffer_uses_the_new_pages)
{
    region &local  = a.map(256 * KB);
    region &remote = b.map(local.length);

    for (size_t round = 0; round < 10; round += 2) {
        local.fill(round);
        REQUIRE_OK(ep.post(PUT_ZCOPY, local.span(), remote.spot()).wait());
        EXPECT_TRUE(remote.has(round));

        local.remap();
        remote.remap();
        remote.fill(round + 1);
        REQUIRE_OK(ep.post(GET_ZCOPY, local.span(), remote.spot()).wait());
        EXPECT_TRUE(local.has(round + 1));
    }
}

} // namespace surface
