#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# The part of UCX's own suites that is quick to build and to run, on UDP and on
# emulated SRD. contrib/ucx_suites.sh runs all of them.

# shellcheck source=test/system/lib.sh
. "$(dirname "$0")/lib.sh"

CASE_LIMIT=600

FILES=(uct/test_{amo_cswap,fence,flush,md,p2p_am,p2p_err,p2p_rma,peer_failure}
    ucp/test_ucp_{am,atomic,peer_failure,sockaddr,tag_match,tag_probe,wakeup})

# These take seconds each, or have dozens of like variants
SLOW='cancel_test|failure_multiple|am_nbx_dts|huge|bidir_multi|protocols_err'
SLOW+='|sockaddr.* efa.*/.*(,mt|sa_data_v2|stream)'

suites() {
    "$EFA_TOP/contrib/ucx_suites.sh" --files "$(tr ' ' , <<<"${FILES[*]}")" "$@"
}

# Usage: cases_with RESULT LINK [LEAST_PACKETS]
cases_with() {
    awk -F '\t' -v result="$1" -v least="${3:-0}" \
        '$1 == result && $4 >= least' "$SCRIPT_DIR/$2.tsv" | wc -l
}

# Usage: on_link udp|srd LEAST_CARRIED
# A lost capability would not fail its cases, but skip them: hence the floor.
on_link() {
    need_root
    suites --prefix "$EFA_PREFIX" --output "$SCRIPT_DIR" --limit 120 \
        --cases "^(?!.*($SLOW))" "$1"
    expect "the number of cases that passed with packets on $1" \
        "$(cases_with passed "$1" 1)" -ge "$2"
}

show_counts() {
    local result counts=

    [ -s "$SCRIPT_DIR/$1.tsv" ] || return 0
    for result in passed failed skipped excluded; do
        counts+="${counts:+, }$(cases_with "$result" "$1") $result"
    done
    echo "    $counts; $(cases_with passed "$1" 1) passed with packets on $1"
}

run_case "UCX's suites build" suites --build-only
run_case "UCX's suites on udp" on_link udp 590
show_counts udp
run_case "UCX's suites on srd" on_link srd 375
show_counts srd
