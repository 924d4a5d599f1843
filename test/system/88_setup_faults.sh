#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Fails each allocation, system call and verb of the set-up path in turn, on
# each link. The cases are in test/gtest/setup.

# shellcheck source=test/system/lib.sh
. "$(dirname "$0")/lib.sh"

PROGRAM=$EFA_BUILD_DIR/test/gtest/setup_faults

CASE_LIMIT=300

# Usage: fail_calls LINK "FUNCTION..." [WRAPPER...]
# The functions must be among those that were made to fail.
fail_calls() {
    local function

    need_gtest
    capture "${@:3}" "$PROGRAM" --gtest_color=no
    expect "the status" "$STATUS" -eq 0
    expect_no_output SKIPPED
    expect_output "^link=$1 faults=[0-9]{2,} errors=[0-9]{2,}\$"
    for function in malloc realloc ucs_calloc ucs_mpool_chunk_malloc mmap \
        eventfd timerfd_create epoll_ctl $2; do
        expect_output "(^| )$function=[1-9]"
    done
    grep ^link= output >>"$SCRIPT_DIR/totals"
}

udp() {
    export GTEST_FILTER='*.each_call_can_fail'
    fail_calls udp "getifaddrs socket setsockopt bind"
}

VERBS="ibv_open_device ibv_query_port ibv_alloc_pd ibv_reg_mr(_iova2)?
    ibv_create_cq ibv_modify_qp ibv_post_recv ibv_create_ah"

# A limit on locked memory brings in the code that probes it
srd() {
    fail_calls srd "$VERBS efadv_query_device efadv_create_qp_ex" \
        "$EMU" --profile p4d --memlock 8M
}

ud() {
    export UCX_EFA_LINKS=ud
    fail_calls ud "$VERBS ibv_create_qp" "$EMU" --profile p5
}

unset GTEST_FILTER
run_case "each call can fail on UDP" udp
run_case "each call can fail on SRD" srd
run_case "each call can fail on UD" ud
[ ! -f "$SCRIPT_DIR/totals" ] || sed 's/^/    /' "$SCRIPT_DIR/totals"
