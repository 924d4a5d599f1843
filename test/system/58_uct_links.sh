#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# The googletest cases of the UCT surface and of UCP, on the emulator's links.
# Without the emulator the same cases run on UDP.

# shellcheck source=test/system/runners.sh
. "$(dirname "$0")/runners.sh"

FAULTS=reorder=30,rnr=2
FILTER='base_*:ucp_*'

# Whichever run comes first also builds
CASE_LIMIT=600

# Usage: surface LINK_LINE EMULATOR_OPTION...
# LINK_LINE is what the cases must say of the link that they got.
surface() {
    local status=0

    need_gtest
    env -u UCX_EFA_STATS "$EMU" --stats-file counters "${@:2}" \
        "$GTEST" --gtest_filter="$FILTER" --gtest_color=no \
        --gtest_print_time=1 --gtest_brief=0 >output 2>&1 || status=$?
    grep -vE '^(\[( +OK| RUN|-+) *\]|$)' output || true

    expect "the status" "$status" -eq 0
    expect_output "^$1\$"
    expect "packets on the device" "$(emu_total recvs)" -gt 10000
}

expect_faults() {
    expect "reordered requests" "$(emu_total fault_reorder)" -gt 0
    expect "injected RNRs" "$(emu_total fault_rnr)" -gt 0
}

srd_without_rdma() {
    surface 'link=srd .* rdma_read=0 rdma_write=0' --profile c5n
    expect "RDMA reads" "$(emu_total rdma_reads)" -eq 0
}

srd_with_read() {
    surface 'link=srd .* rdma_read=1 rdma_write=0' \
        --profile p4d --faults "$FAULTS"
    expect "RDMA reads" "$(emu_total rdma_reads)" -gt 0
    expect_faults
}

# The cases are linked again, with a transport that has RDMA write.
srd_with_write() {
    local impl=$EFA_BUILD_ROOT/check/new-verbs/src/uct/efa/.libs/libefa_impl.a
    local cases

    need_new_verbs_build
    need_gtest
    mapfile -t cases < <(surface_objects "${GTEST%/*}/")
    c++ -o gtest "${cases[@]}" "$impl" "${NEW_VERBS[@]}" \
        -lucp -luct -lucs -lucm -lgtest -pthread

    GTEST=$PWD/gtest
    LD_PRELOAD=${NEW_VERBS[*]} surface 'link=srd .* rdma_read=1 rdma_write=1' \
        --profile p5 --faults "$FAULTS"
    expect "RDMA writes" "$(emu_total rdma_writes)" -gt 0
    expect_faults
}

ud() {
    export UCX_EFA_LINKS=ud
    surface 'link=ud .* rdma_read=0 rdma_write=0' --profile p5
}

run_gtest_case "SRD on c5n" srd_without_rdma
run_gtest_case "SRD on p4d, with faults" srd_with_read
run_gtest_case "SRD on p5, with faults" srd_with_write
run_gtest_case "UD" ud
