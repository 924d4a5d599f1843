#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# The benchmark runs, and takes no figure that efa's counters do not support.
# Whether it meets its targets is not tested: that depends on the machine's load.

# shellcheck source=test/system/emulated.sh
. "$(dirname "$0")/emulated.sh"

CASE_LIMIT=240
NUMBER='[0-9.]*[1-9][0-9.]*'
RATIO='[0-9.e-]+ \([0-9.e-]+\)'

# Usage: bench ARGUMENT... A later option replaces one of these.
bench() {
    need_root
    (($(nproc) >= 2)) || skip "needs two cores"
    # It removes its hosts when it is asked to end, but not when it is killed
    capture timeout --foreground $((CASE_LIMIT - 10)) \
        "$EFA_TOP/contrib/bench/bench.py" --rounds 1 --seconds 0.02 \
        --prefix "$EFA_PREFIX" --build "$EFA_BUILD_DIR" --output out "$@"
}

# Usage: expect_verdicts COUNT
expect_verdicts() {
    expect "the status" "$STATUS" -eq 0
    expect "the number of verdicts" "$(grep -cE '^(met|MISSED) ' output)" -eq "$1"
}

prints_ratios() {
    bench --rounds 2 tag_lat:8 tag_bw:1M
    expect_verdicts 4
    expect_output "^tag_lat:8 +us .* $RATIO +$RATIO "
    expect_output "^tag_bw:1M +MiB/s .* $RATIO +$RATIO "
}

refuses_another_transport() {
    mkdir bin
    printf '#!/bin/sh\nUCX_TLS=tcp exec "$@"\n' >bin/ucx_efa_run
    chmod +x bin/ucx_efa_run
    bench --prefix . tag_lat:8
    expect "the status" "$STATUS" -ne 0
    expect_output 'efa did not carry tag_lat:8'
}

# As when ucx_perftest's periodic report falls on its last message
takes_an_empty_interval() {
    mkdir bin
    cat >bin/ucx_efa_run <<EOF
#!/usr/bin/env bash
set -o pipefail
"$EFA_RUN" "\$@" | sed -uE 's/,[0-9.]+(,[0-9.]+),[0-9.]+(,[0-9.]+),[0-9.]+(,[0-9.]+)\$/,inf\1,-nan\2,0\3/' |
    tee -a "$PWD/printed"
EOF
    chmod +x bin/ucx_efa_run
    bench --prefix . tag_bw:8
    expect_verdicts 1
    grep -q ,inf, printed
}

redraws_a_sweep() {
    bench 'sweep1500/tag_bw:[12]K'
    expect_output '^(met|MISSED) +sweep1500: .* of 2$'
    python3 -c 'import xml.dom.minidom as m; m.parse("out/sweep1500.svg")'

    bench --load out/results.json --output again
    cmp out/sweep1500.svg again/sweep1500.svg
    cmp out/tables.md again/tables.md
    grep -q '^| sweep1500/tag_bw:2K | MiB/s | [0-9]' again/tables.md
}

# The same median is noise in one row, and not in the other.
judges_saved_samples() {
    jq -n 'def row($name; $lower; $efa; $target): {($name): {name: $name,
            unit: "x", lower_is_better: $lower, targets: [$target],
            samples: {efa: $efa, tcp: [10, 10, 10, 10]}}};
        {bound: 1, rival: "tcp", within_noise: true} as $level |
        {setup: "", network: {}, rows: (
            row("noise"; false; [9, 9, 9, 11]; $level) +
            row("behind"; false; [9, 9, 9, 9.5]; $level) +
            row("slow"; true; [7, 9, 9, 9]; {bound: 0.8, rival: "tcp"}) +
            row("small"; true; [7, 7, 7, 9]; {bound: 8}))}' >saved.json
    bench --load saved.json
    expect_verdicts 4
    expect_output '^met +noise .*: 0.90, behind in 3 of 4$'
    expect_output '^MISSED +behind .*: 0.90, behind in 4 of 4$'
    expect_output '^MISSED +slow at most 0.8 x tcp: 0.90$'
    expect_output '^met +small at most 8 x: 7$'
}

counts_losses() {
    bench --rounds 2 loss/tag_bw:1M
    expect_verdicts 1
    expect_output "dropped [1-9][0-9]* of efa's, [1-9][0-9]* of tcp's"
}

shares_a_bottleneck() {
    bench bottleneck/1:link
    expect_verdicts 2
    expect_output "^bottleneck/1:link +% +$NUMBER +$NUMBER "
    expect_output 'the queue dropped [0-9]+ with efa, [0-9]+ with tcp'
}

measures_scale() {
    bench 'scale/*:10000' open memory
    expect_verdicts 7
    expect_output "^memory/munmap:20000 +us +$NUMBER +$NUMBER "
    expect_output "^scale/heap:10000 +B +$NUMBER "
    expect_output "^scale/idle:10000 +instructions +$NUMBER +$NUMBER "
    expect_output "^open/time +ms +$NUMBER +$NUMBER "
}

times_mpi() {
    bench mpi/allreduce:64K mpi/pipeline:8 mpi/stream:300
    expect_verdicts 1
    expect_output "^mpi/stream:300 +us +$NUMBER +$NUMBER "
    expect_output "^mpi/allreduce:64K +us +$NUMBER +$NUMBER "
}

counts_srd() {
    need_new_build
    mkdir bin
    ln -s "$EFA_RUN" "$EMU" bin

    bench --prefix . --ucx "$CONDA_ENV" srd
    expect_verdicts 5
    expect_output "^srd/lone +instructions +$NUMBER +$NUMBER "
    # What is known of UCX's own: a doorbell a message, and packets of 4 KiB
    expect_output "^srd/burst_doorbells +doorbells +$NUMBER +64 "
    expect_output "^srd/64K_packets +packets +$NUMBER +17 "
}

need_packages valgrind jq

run_case "prints ratios and verdicts" prints_ratios
run_case "refuses a run that fell back to tcp" refuses_another_transport
run_case "takes a result whose last interval is empty" takes_an_empty_interval
run_case "redraws a sweep from its samples" redraws_a_sweep
run_case "judges saved samples" judges_saved_samples
run_case "counts both transports' losses" counts_losses
run_case "shares a bottleneck" shares_a_bottleneck
run_case "measures scale" measures_scale
run_case "times MPI programs" times_mpi
CASE_LIMIT=900 run_case "1.22: counts SRD beside srd" counts_srd
