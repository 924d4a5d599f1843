#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# The stock ucx_info and ucx_perftest, between two hosts.

# shellcheck source=test/system/runners.sh
. "$(dirname "$0")/runners.sh"

on_new_hosts() {
    hosts_create
    "$@"
}

run_case "ucx_info lists all eight operations" on_new_hosts expect_listed

for test in am_lat am_bw put_lat put_bw get; do
    for layout in short bcopy zcopy; do
        [ "$test $layout" = "get short" ] ||
            run_case "UCT $test, $layout" \
                on_new_hosts perftest_uct "$test" "$layout"
    done
done

for test in {tag,tag_sync,stream,ucp_am,ucp_put}_{lat,bw} ucp_get; do
    run_case "UCP $test" on_new_hosts perftest_ucp "$test"
done
