#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Bad input: the fuzzers in test/fuzz, and junk sent to a running job.
#
#   EFA_FUZZ_SECONDS  run each fuzzer for this long, not for a few inputs
#   EFA_FUZZ_SEED     1 by default
#
# Each fuzzer's log and corpus, and any input that fails, are left in
# test/fuzz/runs of the build. To repeat a failure, pass its file to the fuzzer.

# shellcheck source=test/soak/lib.sh
. "$(dirname "$0")/../soak/lib.sh"

FUZZ_DIR=$EFA_BUILD_DIR/test/fuzz
SEED=${EFA_FUZZ_SEED:-1}

JUNK_PORT=40000
JUNK_COUNT=1000000

build_fuzzers() {
    need_packages clang libclang-rt-dev python3
    make_in "$FUZZ_DIR" fuzzers
}

# Usage: seed_corpus DIR
# Half of the bytes are 0, which a target takes for the choice that fits.
seed_corpus() {
    mkdir -p "$1"
    python3 - "$1" "$SEED" <<'EOF'
import pathlib, random, sys
random.seed(int(sys.argv[2]))
for n in range(500):
    data = (random.randrange(256) * random.randrange(2) for _ in range(2 * n))
    pathlib.Path(sys.argv[1], str(n)).write_bytes(bytes(data))
EOF
}

# Usage: fuzz TARGET RUNS OUTCOME...
# Runs it on host a, which has no route to elsewhere. Each outcome must have been
# reached, or the fuzzer has lost its way into the code.
fuzz() {
    local run=$FUZZ_DIR/runs/$1${VARIANT-} limit=-runs=$2 outcome

    [ -z "${EFA_FUZZ_SECONDS-}" ] || limit=-max_total_time=$EFA_FUZZ_SECONDS
    [ -n "${HOST_A-}" ] || hosts_create
    rm -rf "$run"
    seed_corpus "$run/corpus"

    # Leaks are looked for at exit, and signals are left to ASan
    capture on a env -u UCX_EFA_STATS UCX_HANDLE_ERRORS=none UCX_ERROR_SIGNALS= \
        UBSAN_OPTIONS=print_stacktrace=1 "EFA_FUZZ_DEVICE=$DEVICE_A" \
        "${WRAPPER[@]}" "$FUZZ_DIR/fuzz_$1" "-seed=$SEED" "$limit" -timeout=60 \
        -max_len=1024 -len_control=0 -detect_leaks=0 -reload=0 \
        "-artifact_prefix=$run/" "$run/corpus"
    cp output "$run/log"
    expect "the fuzzer's status" "$STATUS" -eq 0
    for outcome in "${@:3}"; do
        expect_output "^reached $outcome [1-9]"
    done
}

fuzz_address() {
    fuzz address 10000 reachable unreachable accepted refused
}

fuzz_srd_address() {
    emulated_hosts p5 p5
    VARIANT=_srd fuzz_address
}

junk_during_transfer() {
    local name rounds seen=0

    soak_build
    hosts_create
    export UCX_EFA_PORT_RANGE=$JUNK_PORT
    soak_start

    # Let the pools grow first. Then even 4 bytes kept per datagram would show.
    while (($(total rounds) < 400)); do
        soak_settle
    done
    MAX_GROWTH_KIB=3072
    expect_flat hub

    # A tenth more, for what the kernel drops when the transfer fills the socket
    rounds=$(total rounds)
    on b ./soak_junk "$ADDR_A" "$JUNK_PORT" $((JUNK_COUNT * 11 / 10)) "$SEED"
    expect "the number of rounds during the junk" "$(total rounds)" -gt "$rounds"
    soak_settle
    expect_flat hub
    print_growth hub
    soak_stop

    expect_carried 2 "$(total checked_bytes)"
    for name in drop_{short,malformed,version,stale}; do
        expect "$name" "$(counter "$name")" -gt 0
        seen=$((seen + $(counter "$name")))
    done
    expect drop_foreign "$(counter drop_foreign)" -ge $((JUNK_COUNT * 45 / 100))
    expect "the number of drops" $((seen + $(counter drop_foreign))) -ge "$JUNK_COUNT"
    expect peer_failures "$(counter peer_failures)" -eq 0
}

CASE_LIMIT=300 run_case "build the fuzzers" build_fuzzers

CASE_LIMIT=$((300 + ${EFA_FUZZ_SECONDS:-0}))
run_case "fuzz packets" fuzz packet 200000 accepted refused other_version
run_case "fuzz the core" fuzz core 3000 ACK NAK CLOSE PART NOP CREDIT PUT REPLY \
    AM AM_PACK AM_FRAG GET ATOMIC damaged message_delivered message_sent_ahead \
    region_written read_completed operation_completed operation_failed \
    channel_failed
run_case "fuzz UDP addresses" fuzz_address
run_case "fuzz SRD addresses" fuzz_srd_address
run_case "fuzz remote keys" fuzz rkey 3000 accepted refused

CASE_LIMIT=120 run_case "a million junk datagrams" junk_during_transfer
