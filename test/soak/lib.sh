# shellcheck shell=bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Starts, stops and watches the programs of a soak: a hub on host a, and a peer
# on host b for each of its seats. Source this in place of runners.sh.

# shellcheck source=test/system/emulated.sh
. "$(dirname "${BASH_SOURCE[0]}")/../system/emulated.sh"

SEED=1
SEATS=1

# UCX_EFA_TIMEOUT, in seconds
TIMEOUT=60

# Seconds without progress that count as a hang
PATIENCE=30

# What a process may gain between two measurements. Pools keep what the worst
# moment so far has needed, and the UDP link connects up to four sockets.
MAX_GROWTH_KIB=8192
MAX_GROWTH_FDS=4

# By node, which is "hub" or a seat's number
declare -A NODE_JOB FIRST_KIB FIRST_FDS

soak_build() {
    local dir=$EFA_TOP/test/soak
    local cc=(cc -O1 -g -Wall -Wextra -Werror -D_GNU_SOURCE)

    "${cc[@]}" -c "$dir"/{board,util}.c
    "${cc[@]}" -o soak_ctl "$dir/soak_ctl.c" board.o util.o
    "${cc[@]}" -o soak_junk "$dir/soak_junk.c" board.o util.o
    "${cc[@]}" -o soak_node "$dir"/{soak_node,session,traffic}.c board.o util.o \
        ${STACK:+"-I$STACK/include" "-L$STACK/lib" "-Wl,-rpath,$STACK/lib"} \
        -lucp -lucs
}

# Usage: node_start NODE
# UCP never completes a receive whose sender dies between two eager fragments,
# so rendezvous begins below the size of one.
node_start() {
    local host=b device=$DEVICE_B role=(peer "$1")

    [ "$1" != hub ] || host=a device=$DEVICE_A role=(hub "$SEATS")
    "$HOSTS_SH" exec "$HOSTS-$host" env UCX_TLS=efa "UCX_NET_DEVICES=$device" \
        "UCX_EFA_TIMEOUT=${TIMEOUT}s" UCX_KEEPALIVE_INTERVAL=500ms \
        UCX_RNDV_THRESH=60k "${WRAPPER[@]}" "$EFA_RUN" \
        ./soak_node "${role[@]}" "$SEED" "$PATIENCE" \
        > >(sed -u "s/^/node $1: /") 2>&1 &
    NODE_JOB[$1]=$!
}

# Usage: node_end NODE SIGNAL STATUS
node_end() {
    local status=0

    kill "-$2" "$(./soak_ctl pid "$1")"
    wait "${NODE_JOB[$1]}" 2>/dev/null || status=$?
    unset "NODE_JOB[$1]"
    expect "the status of node $1" "$status" -eq "$3"
}

# Usage: soak_await ARGUMENT...
# Has soak_ctl wait, and fails if a node ends meanwhile.
soak_await() {
    local waiter node

    timeout --foreground $((PATIENCE + 5)) ./soak_ctl "$@" &
    waiter=$!
    while kill -0 "$waiter" 2>/dev/null; do
        for node in "${!NODE_JOB[@]}"; do
            kill -0 "${NODE_JOB[$node]}" 2>/dev/null || fail "node $node has ended"
        done
        sleep 0.1
    done
    wait "$waiter" || fail "hang: no end to '$*'"
}

soak_settle() {
    soak_await settle "$SEATS"
}

soak_start() {
    local node

    echo "Seed $SEED"
    for node in hub $(seq 0 $((SEATS - 1))); do
        node_start "$node"
    done
    soak_settle
}

# Usage: total NAME. Prints one of the programs' totals.
total() {
    ./soak_ctl totals | sed -E "s/.* $1=([0-9]+).*/\1/"
}

soak_stop() {
    local node

    for node in $(seq 0 $((SEATS - 1))) hub; do
        node_end "$node" TERM 0
    done
}

# Usage: measure NODE. Sets FDS, and KIB to its own resident memory.
measure() {
    local pid fds

    pid=$(./soak_ctl pid "$1")
    fds=("/proc/$pid/fd"/*)
    FDS=${#fds[@]}
    KIB=$(awk '$1 == "Anonymous:" { kib += $2 } END { print kib }' "/proc/$pid/smaps")
}

# Usage: expect_flat NODE. Compares it with the first time that it was called.
expect_flat() {
    measure "$1"
    : "${FIRST_KIB[$1]:=$KIB}" "${FIRST_FDS[$1]:=$FDS}"
    expect "the memory of node $1, in KiB," "$KIB" -le \
        $((FIRST_KIB[$1] + MAX_GROWTH_KIB))
    expect "the number of descriptors of node $1" "$FDS" -le \
        $((FIRST_FDS[$1] + MAX_GROWTH_FDS))
}

# Usage: print_growth NODE
print_growth() {
    measure "$1"
    echo "node $1: memory ${FIRST_KIB[$1]} to $KIB KiB," \
        "descriptors ${FIRST_FDS[$1]} to $FDS"
}
