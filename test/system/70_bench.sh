#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# The benchmark runs, and takes no figure that efa's counters do not support.
# Whether it meets its targets is not tested: that depends on the machine's load.

# shellcheck source=test/system/lib.sh
. "$(dirname "$0")/lib.sh"

# Usage: bench PREFIX ARGUMENT...
bench() {
    unshare --net true 2>/dev/null || skip "needs root, for network namespaces"
    (($(nproc) >= 2)) || skip "needs two cores"
    # It removes its hosts when it is asked to end, but not when it is killed
    capture timeout --foreground $((CASE_LIMIT - 10)) \
        "$EFA_TOP/contrib/bench/bench.py" --rounds 2 --seconds 0.02 --prefix "$@"
}

prints_ratios() {
    local ratio='[0-9.]+ \([0-9.]+-[0-9.]+\)'

    bench "$EFA_PREFIX" tag_lat:8 tag_bw:1M
    expect "the status" "$STATUS" -eq 0
    expect_output "^tag_lat:8 +us .* $ratio +$ratio "
    expect_output "^tag_bw:1M +MiB/s .* $ratio +$ratio "
    expect "the number of verdicts" "$(grep -cE '^(met|MISSED) ' output)" -eq 2
}

refuses_another_transport() {
    mkdir bin
    printf '#!/bin/sh\nUCX_TLS=tcp exec "$@"\n' >bin/ucx_efa_run
    chmod +x bin/ucx_efa_run
    bench . tag_lat:8
    expect "the status" "$STATUS" -ne 0
    expect_output 'efa did not carry tag_lat:8'
}

run_case "prints ratios and verdicts" prints_ratios
run_case "refuses a run that fell back to tcp" refuses_another_transport
