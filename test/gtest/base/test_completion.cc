/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fixture.h"

namespace surface {

using base_completion = pair_test;

TEST_F(base_completion, one_counts_many_operations)
{
    region &local    = a.map(64 * KB).fill(1);
    region &result   = a.map(64 * KB);
    region &remote   = b.map(64 * KB);
    region &counter  = b.map(8);
    completion &done = a.new_completion();

    /* The count that it starts with is the last operation's */
    done.count += 80;
    for (size_t i = 0; i < 20; ++i) {
        for (op kind : {AM_ZCOPY, PUT_ZCOPY, GET_ZCOPY, FETCH_ADD}) {
            ucs_status_t status = retry([&] {
                return ep.try_post(
                        kind, ((kind < GET_BCOPY) ? local : result).span(),
                        ((kind == FETCH_ADD) ? counter : remote).spot(), &done);
            });

            REQUIRE(!UCS_STATUS_IS_ERR(status));
            done.count -= (status == UCS_OK);
        }
    }

    REQUIRE_OK(ep.flush().wait());
    EXPECT_EQ(1, done.count);
    EXPECT_EQ(0u, done.calls);
    done.posted(ep.try_post(GET_ZCOPY, result.span(), remote.spot(), &done));
    EXPECT_EQ(UCS_OK, done.wait());
}

TEST_F(base_completion, may_be_left_out)
{
    region &source = a.map(a.max_length(AM_ZCOPY)).fill(0);
    region &copy   = a.map(source.length);
    region &remote = b.map(source.length);
    region &other  = b.map(source.length).fill(2);

    retry([&] { return ep.try_post(AM_ZCOPY, source.span()); });
    retry([&] { return ep.try_post(PUT_ZCOPY, source.span(), remote.spot()); });
    retry([&] { return ep.try_post(GET_ZCOPY, copy.span(), other.spot()); });
    ep.drain();
    EXPECT_TRUE(remote.has(0) && copy.has(2));
    take_messages(b, 1, source.length);
}

TEST_F(base_completion, frees_the_buffer_of_a_message)
{
    for (size_t length : {50 * KB, a.max_length(AM_ZCOPY)}) {
        region &source = a.map(length);

        for (size_t i = 0; i < 100; ++i) {
            REQUIRE_OK(ep.post(AM_ZCOPY, source.fill(i).span()).wait());
        }

        take_messages(b, 100, length);
    }
}

TEST_F(base_completion, may_post_the_next_operation)
{
    struct chain : uct_completion_t {
        std::function<void()> next;
    } link          = {};
    region &counter = b.map(8);
    region &result  = a.map(8);
    size_t rounds   = 0;

    link.func = [](uct_completion_t *self) {
        static_cast<chain *>(self)->next();
    };
    link.next = [&] {
        if (rounds++ < 200) {
            link.count = 1;
            EXPECT_EQ(UCS_INPROGRESS, ep.try_post(FETCH_ADD, result.span(),
                                                  counter.spot(), &link));
        }
    };

    link.next();
    EXPECT_TRUE(progress_until([&] { return rounds > 200; }));
    EXPECT_EQ(199u, result.word());
}

} // namespace surface
