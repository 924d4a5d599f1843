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

for test in "${UCT_TESTS[@]}"; do
    run_case "UCT ${test/:/, }" on_new_hosts perftest_uct "${test%:*}" "${test#*:}"
done

for test in "${UCP_TESTS[@]}"; do
    run_case "UCP $test" on_new_hosts perftest_ucp "$test"
done
