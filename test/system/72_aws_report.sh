#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# The report for owners of EFA instances, made between two emulated ones.

# shellcheck source=test/system/emulated.sh
. "$(dirname "$0")/emulated.sh"

REPORT=$EFA_TOP/contrib/aws_report.py
ON_SRD='on SRD: tx_packets=[1-9]'
CASE_LIMIT=120

# Writes a remote shell, with a space in its name, whose host has a TMPDIR of
# its own: nothing is there unless the report copies it.
make_rsh() {
    mkdir tmp tmp-b
    cat >"remote shell" <<EOF
#!/bin/bash
echo "\$1" >>"$PWD/contacted"
exec "$HOSTS_SH" exec "\$1" bash -c \\
    'mount --bind "$PWD/tmp-b" "$PWD/tmp" && exec "\$@"' bash \\
    env -i PATH=/usr/bin:/bin HOME=/ ${WRAPPER[*]@Q} sh -c "\${*:2}"
EOF
    chmod +x "remote shell"
}

is_idle() {
    [ -z "$(ip netns pids "$1")" ]
}

# Usage: make_report ARGUMENT... A later option replaces one of these.
make_report() {
    make_rsh
    capture on a "${WRAPPER[@]}" env "TMPDIR=$PWD/tmp" "$REPORT" "$HOST_B" \
        --rsh "'$PWD/remote shell'" --prefix "$EFA_PREFIX" \
        --build "$EFA_BUILD_DIR" --output "the report.md" --rounds 1 \
        --seconds 0.01 --max-size 262144 "$@"
    tee output <"the report.md" | sed '/^## Records/,$d'
    expect "the hosts contacted" "$(sort -u contacted)" = "$HOST_B"
    await is_idle "$HOST_B"
}

# Usage: expect_step NAME RESULT NOTE_REGEX
expect_step() {
    expect_output "^\| \`$1\` \| $2 \| [0-9]+ \| .*$3"
}

# Writes a UCX that lists an srd, which then fails as it is not there.
make_broken_rival() {
    mkdir -p ucx/bin
    cat >ucx/bin/ucx_info <<EOF
#!/bin/sh
$(command -v ucx_info) "\$@" || exit
[ "\$1" != -d ] || printf '# Transport: srd\n# Device: $DEVICE_A\n'
EOF
    chmod +x ucx/bin/ucx_info
}

whole_report() {
    need_gtest
    emulated_hosts p4d p4d
    make_broken_rival
    make_report --ucx ucx --cases 'base_rma.a_region_is_open*:ucp_*.tagged*' \
        --only path --only googletest --only mpi --only openshmem \
        --only speed/ucp_get:1M
    expect "the status" "$STATUS" -eq 0
    expect_output '^\*\*11 passed, 0 failed, 6 skipped\.\*\*$'
    expect_output "^Linux $HOST_A "
    expect_output "^Linux $HOST_B "
    expect "the records of UCX" "$(grep -cFx "$(ucx_info -v | head -n 1)" output)" -eq 2
    expect_step ucx_efa_info/remote passed Ready
    expect_step path passed "$ON_SRD"
    expect_step googletest passed '2 cases passed on SRD'
    expect_step mpi passed "$ON_SRD"
    expect_step openshmem passed "$ON_SRD"
    expect_step speed/ucp_get:1M passed "$ON_SRD.* rdma_reads=[1-9]"
    expect_step speed/ucp_get:1M/srd skipped 'srd cannot run this row'
    expect_output '^ucp_get:1M +MiB/s( +[0-9.e-]+){3} +tcp with '
    expect_emu rdma_reads -gt 0
    expect "what is left in TMPDIR" "$(find tmp tmp-b -name 'efa-report*')" = ""
}

# With no EFA the programs succeed, on UDP, and only the counters can tell.
without_efa() {
    hosts_create
    UCX_NET_DEVICES=eth0 make_report --build . --only googletest \
        --only speed/tag_lat:8 --only speed/tag_bw:8
    expect "the status" "$STATUS" -eq 1
    expect_step googletest skipped 'is not a build'
    expect_step srd skipped 'offers no srd'
    expect_step speed/tag_lat:8 FAILED 'it went over udp'
    expect_step speed/tag_bw:8 FAILED 'it went over udp'
    expect_output '^## Failures$'
    expect_output 'efa_stats .* link=udp '
    expect_no_output '^## Speed$'
}

# Usage: prove RDMA_BYTES. Of a run of 1 MiB, in which each end made 100 reads.
prove() {
    PYTHONPATH=$EFA_TOP/contrib/aws:$EFA_TOP/contrib/bench capture python3 -B -c '
import sys, carried
carried.prove(2 * sys.argv[1], 1 << 20)' "efa_stats link=srd rx_packets=1 tx_bytes=0 \
        rx_bytes=0 rdma_reads=100 rdma_writes=0 rdma_bytes=$1"$'\n'
}

rdma_counts_in_bytes() {
    prove 524288
    expect "the status" "$STATUS" -eq 0
    prove 800
    expect_output 'the counters account for 1600 of 1048576 bytes'
}

# On a slow machine an earlier step may be the one that runs out of time.
hanging_step() {
    hosts_create
    mkdir -p ucx/bin
    ln -s "$(command -v ucx_info)" ucx/bin
    cat >ucx/bin/ompi_info <<EOF
#!/bin/sh
[ "\$(hostname)" = $HOST_A ] || exec sleep 1000
EOF
    chmod +x ucx/bin/ompi_info

    make_report --ucx ucx --limit 2 --only googletest --build .
    expect "the status" "$STATUS" -eq 1
    expect_output "FAILED .* no end within the step's 2 s"
    expect_step googletest skipped 'is not a build'
}

unreachable_host() {
    capture "$REPORT" nowhere --prefix "$EFA_PREFIX" --build . \
        --rsh "sh -c 'echo no route to \$0; exit 255'"
    expect "the status" "$STATUS" -eq 1
    cp efa-report.md output
    expect_step connect FAILED 'status 255'
    expect_output '^no route to nowhere$'
    expect_step host/local passed ''
    expect_step mpi skipped 'nowhere was not reached'
}

# Usage: expect_refused REGEX ARGUMENT...
expect_refused() {
    capture "$REPORT" --rsh false --prefix "$EFA_PREFIX" "${@:2}"
    expect_one_line 2 "^aws_report.py: .*$1"
}

bad_input() {
    expect_refused 'unrecognized arguments: --bogus' b --bogus
    expect_refused "not a host's name" -- -b
    expect_refused "unknown step 'fast'" b --only fast
    expect_refused 'limit must be above 0' b --limit nan
    expect_refused "no command 'no-such-shell'" b --rsh no-such-shell
    expect_refused 'ucx_efa_run is missing' b --prefix 'no where'
    expect_refused 'No such file .*missing/report.md' b --output missing/report.md
    [ ! -e efa-report.md ] || fail "a refused run wrote a report"
}

# It builds the googletest program, unless an earlier script has
CASE_LIMIT=900 run_case "a whole report" whole_report
run_case "hosts with no EFA" without_efa
run_case "small reads do not prove a large run" rdma_counts_in_bytes
run_case "a step that hangs" hanging_step
run_case "a host out of reach" unreachable_host
run_case "bad input" bad_input
