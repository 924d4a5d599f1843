#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Usage: soak.sh [OPTION...]
#
# Runs random messages, puts, gets, atomics, fences and flushes between two
# network namespaces, and checks every byte. Meanwhile packets are lost, the
# network fails for less and for more than the timeout, and peers leave, are
# killed and come back. It fails on a hang, a wrong byte, an error without
# cause, or memory or descriptors that grow. Needs root.
#
#   --link udp|srd   srd runs on the emulator; udp by default
#   --profile NAME   the emulated device; p5 by default
#   --seconds N      60 by default; every kind of fault comes at least once
#   --timeout N      UCX_EFA_TIMEOUT in seconds; 3 by default. Raise it on a
#                    machine so busy that a process may stall for that long
#   --seed N         of operations and faults; random by default
#   --prefix DIR     the installation to test; that of build.sh by default
#   --with-ucx DIR   the UCX that it was built for, if not the system's

# shellcheck source=test/soak/lib.sh
. "$(dirname "$0")/common.sh" && : "${EFA_PREFIX:=$EFA_TOP/install}" &&
    . "$EFA_TOP/test/soak/lib.sh"

link=udp
profile=p5
seconds=60
TIMEOUT=3
SEED=$RANDOM

# The peer in seat 0 stays throughout, as the hub does
SEATS=3
RESIDENTS=(hub 0)

FAULTS=(loss short_outage long_outage leave kill)
declare -A fault_count
dropped=0

#
# The network
#

nft_a() {
    ip netns exec "$HOST_A" nft "$@"
}

# Each change of rule starts the count anew.
udp_set_loss() {
    dropped=$((dropped + $(loss_dropped)))
    loss_set "$1"
}

# Usage: udp_cut [MILLISECONDS]. Drops all that goes to the hub.
# The kernel ends it, so that a slow script cannot make a short outage long.
udp_cut() {
    nft_a add element inet outage cut "{ udp ${1:+timeout ${1}ms} }"
    [ -z "${1-}" ] || sleep "${1}e-3"
}

udp_heal() {
    nft_a flush set inet outage cut
}

udp_calm() {
    udp_set_loss 0.1
}

# Only sends are lost: native RDMA of unknown fate rightly fails its endpoint.
srd_set_loss() {
    "$EMU" --ctl faults \
        "reorder=30,rnr=$1,lost=$1,unacked=$1,late=$1,spurious=5,only=send"
}

srd_cut() {
    "$EMU" --ctl outage b
    [ -z "${1-}" ] || { sleep "${1}e-3" && srd_heal; }
}

srd_heal() {
    "$EMU" --ctl heal
}

srd_calm() {
    "$EMU" --ctl faults reorder=5
}

udp_create() {
    # Without segmentation offload, packets are lost singly
    hosts_create --mtu 9000 --gso-max-segs $((SEED % 2 ? 1 : 64))
    loss_set 0.1
    nft_a -f - <<EOF
table inet outage {
    counter dropped {}
    set cut { type inet_proto; flags timeout; }
    chain input {
        type filter hook input priority 0
        meta l4proto @cut counter name dropped drop
    }
}
EOF
}

srd_create() {
    emulated_hosts "$profile" "$profile"
    srd_calm
}

udp_report() {
    local cut

    udp_set_loss 0
    cut=$(nft_a list counter inet outage dropped | awk '$1 == "packets" { print $2 }')
    echo "nftables: lost=$dropped dropped_in_outages=$cut"
    expect "the number of packets lost" "$dropped" -gt 0
    expect "the number of packets dropped in outages" "$cut" -gt 0
}

srd_report() {
    local name line=emulator:

    for name in fault_{reorder,rnr,lost,unacked,late,silence} sends; do
        expect_emu "$name" -gt 0
        line+=" $name=$(emu_counter "$name")"
    done
    echo "$line rdma_reads=$(emu_counter rdma_reads)" \
        "rdma_writes=$(emu_counter rdma_writes)"
    expect_emu cq_overflows -eq 0
    expect_emu bad_arms -eq 0
}

#
# Faults. Only a long outage and a kill excuse an error, and each must cause one.
#

# Usage: pause MIN MAX, in milliseconds
pause() {
    sleep "$(($1 + RANDOM % ($2 - $1 + 1)))e-3"
}

fault_loss() {
    "${link}_set_loss" $((1 + RANDOM % 5))
    pause 1000 3000
    "${link}_calm"
}

fault_short_outage() {
    "${link}_cut" $((50 + RANDOM % (TIMEOUT * 1000 / 3)))
}

fault_long_outage() {
    local seats

    mapfile -t seats < <(seq 0 $((SEATS - 1)))
    soak_await excuse "${seats[@]}"
    "${link}_cut"
    soak_await await-error "${seats[@]}"
    pause 0 $((TIMEOUT * 1200))
    "${link}_heal"
}

fault_leave() {
    local seat=$((1 + RANDOM % (SEATS - 1)))

    node_end "$seat" TERM 0
    node_start "$seat"
}

fault_kill() {
    local seat=$((1 + RANDOM % (SEATS - 1)))

    soak_await excuse "$seat"
    node_end "$seat" KILL 137
    node_start "$seat"
    soak_await await-error "$seat"
}

strike() {
    echo "$SECONDS s: $1"
    "fault_$1"
    soak_settle
    fault_count[$1]=$((${fault_count[$1]-0} + 1))
    pause 100 1000
}

#
# The run
#

check_residents() {
    local node

    for node in "${RESIDENTS[@]}"; do
        expect_flat "$node"
        echo "node $node: $KIB KiB, $FDS descriptors"
    done
}

report_counters() {
    local name line=efa:

    for name in tx_packets tx_bytes tx_resends rx_duplicates rx_reordered \
        peer_failures takeovers; do
        expect "$name" "$(counter "$name" "$CARRIER")" -gt 0
        line+=" $name=$(counter "$name" "$CARRIER")"
    done
    echo "$line"
}

# A killed peer writes no counters, but the hub is one end of all traffic.
expect_hub_carried() {
    local moved

    moved=$(($(counter tx_bytes "pid=$1") + $(counter rx_bytes "pid=$1")))
    [ "$link" != srd ] || moved=$((moved + $(emu_counter rdma_read_bytes)))
    [ "$link" != srd ] || moved=$((moved + $(emu_counter rdma_write_bytes)))
    expect "the hub's link" "$(counter_lines "pid=$1" | grep -c " link=$link ")" -eq 1
    expect "the number of bytes that efa moved" "$moved" -ge "$(total checked_bytes)"
}

report_run() {
    local name hub line="faults in $1 s:"

    for name in "${RESIDENTS[@]}"; do
        print_growth "$name"
    done
    hub=$(./soak_ctl pid hub)
    soak_stop

    for name in "${FAULTS[@]}"; do
        line+=" $name=${fault_count[$name]}"
    done
    echo "$line"
    ./soak_ctl totals
    for name in messages puts gets atomics fences flushes; do
        expect "the number of $name" "$(total "$name")" -gt 0
    done
    expect "the number of orderly ends" "$(total orderly_ends)" -eq \
        $((fault_count[leave] + SEATS))
    expect_hub_carried "$hub"
    report_counters
    "${link}_report"
}

soak() {
    local fault start

    RANDOM=$SEED
    soak_build
    "${link}_create"
    soak_start
    start=$SECONDS

    # One of each also lets the pools grow before they are measured
    for fault in "${FAULTS[@]}"; do
        strike "$fault"
    done
    check_residents

    while ((SECONDS - start < seconds)); do
        strike "${FAULTS[RANDOM % ${#FAULTS[@]}]}"
        check_residents
    done
    report_run $((SECONDS - start)) >"$SCRIPT_DIR/figures"
}

while (($# > 0)); do
    case $1 in
    -h | --help) print_usage && exit ;;
    --link) link=${2-} ;;
    --profile) profile=${2-} ;;
    --seconds) seconds=${2-} ;;
    --timeout) TIMEOUT=${2-} ;;
    --seed) SEED=${2-} ;;
    --prefix) EFA_PREFIX=$(realpath -m "${2-.}") ;;
    --with-ucx) STACK=$(realpath -m "${2-.}") ;;
    *) die "unknown option '$1'; see --help" ;;
    esac
    shift 2 || die "$1 needs a value"
done

[[ $link =~ ^(udp|srd)$ ]] || die "--link takes udp or srd, not '$link'"
[[ "$seconds $TIMEOUT $SEED" =~ ^[1-9][0-9]*\ [1-9][0-9]*\ (0|[1-9][0-9]*)$ ]] ||
    die "--seconds, --timeout and --seed take whole numbers"
EFA_RUN=$EFA_PREFIX/bin/ucx_efa_run
EMU=$EFA_PREFIX/bin/efa_emu
[ -x "$EFA_RUN" ] || die "$EFA_RUN is missing; run contrib/build.sh, or give --prefix"

PATIENCE=$((20 + 3 * TIMEOUT))
CASE_LIMIT=$((seconds + 4 * PATIENCE))
name=$link
[ "$link" = udp ] || name="emulated $link ($profile)"
run_case "$name, seed $SEED" soak
[ ! -e "$SCRIPT_DIR/figures" ] || sed 's/^/    /' "$SCRIPT_DIR/figures"
