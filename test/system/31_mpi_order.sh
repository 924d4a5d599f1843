#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# MPI, OpenSHMEM and UCP programs that count on an order which UCX's tcp gives
# and UCT does not promise, on networks that lose and reorder packets.

# shellcheck source=test/system/emulated.sh
. "$(dirname "$0")/emulated.sh"

CASE_LIMIT=120
RANKS_PER_HOST=1

# How often each check is made at each size
ROUNDS=${EFA_ORDER_ROUNDS:-10}

#
# Networks. Each runs the rest of its arguments, and shows that faults struck.
#

is_up() {
    [[ $(on "$1" ip link show "$2") == *'state UP'* ]]
}

# Usage: add_lossy_device PERCENT. It is eth1, in a subnet of its own.
add_lossy_device() {
    local host number=0

    on a ip link add eth1 type veth peer name eth1 netns "$HOST_B"
    for host in a b; do
        on "$host" ip link set eth1 mtu 9000 gso_max_segs 1 up
        on "$host" ip address add "198.18.1.$((++number))/24" dev eth1
        on "$host" nft add rule inet loss input iifname eth1 meta l4proto udp \
            numgen random mod 100 '<' "$1" counter name dropped drop
    done
    await is_up a eth1
    await is_up b eth1
    DEVICE_A=eth0,eth1 DEVICE_B=eth0,eth1
}

# Usage: udp 1|2 COMMAND..., with that many devices on each host
# A packet that is sent again arrives behind later ones, so loss also reorders.
udp() {
    hosts_create --gso-max-segs 1
    loss_set 5
    (($1 == 1)) || add_lossy_device 5
    CARRIER=link=udp
    "${@:2}"
    expect_recovered
}

# Usage: narrow_eth0 COMMAND...
narrow_eth0() {
    on a ip link set eth0 mtu 1500
    on b ip link set eth0 mtu 1500
    "$@"
}

# Usage: srd PROFILE 1|2 COMMAND...
srd() {
    emulated_hosts "$1" "$1" --devices "$2" --faults reorder=30,rnr=2
    (($2 == 1)) || DEVICE_A+=,rdmap1s6:1 DEVICE_B+=,rdmap1s6:1
    "${@:3}"
    expect_emu fault_reorder -gt 0
    expect_device_respected
    [ "$1" != p4d ] || expect_emu rdma_reads -gt 0
    [ "$1" != p5 ] || expect_emu rdma_writes -gt 0
}

# Usage: with_rdma_write COMMAND..., on Debian's UCX
with_rdma_write() {
    need_new_verbs_build
    PRELOAD=${NEW_VERBS[*]}
    "$@"
}

#
# Programs
#

# The captured program passed, and efa moved what it says it did. The transport's
# byte counters leave RDMA out.
expect_passed() {
    local moved

    mpi_expect_verdict
    expect_carried 2 1
    moved=$(counter rx_bytes "$CARRIER")
    [ -z "${EFA_EMU_FABRIC-}" ] ||
        moved=$((moved + $(emu_counter rdma_read_bytes) +
            $(emu_counter rdma_write_bytes)))
    expect "the bytes moved" "$moved" -ge "$REMOTE_BYTES"
}

# Usage: open_mpi CHECK...
open_mpi() {
    mpi_build mpicc rma_order "$EFA_TOP/test/mpi/rma_order.c"
    mpi_capture mpirun "$PROGRAM" "$ROUNDS" "$@"
    expect_passed
}

# Usage: mpich CHECK...
mpich() {
    MPICH_CC=cc mpi_build mpicc.mpich rma_order_mpich \
        "$EFA_TOP/test/mpi/rma_order.c"
    printf '#!/bin/sh\nexec "%s" rsh "$@"\n' "$HOSTS_SH" >rsh
    chmod +x rsh
    capture on a env UCX_TLS=efa,self "UCX_NET_DEVICES=$DEVICE_A" \
        mpiexec.mpich -launcher rsh -launcher-exec "$PWD/rsh" \
        -hosts "$HOST_A,$HOST_B" -n 2 \
        "${WRAPPER[@]}" "$EFA_RUN" "$PROGRAM" "$ROUNDS" "$@"
    expect_passed
}

shmem() {
    mpi_build oshcc shmem_order "$EFA_TOP/test/mpi/shmem_order.c"
    mpi_capture oshrun "$PROGRAM" "$ROUNDS"
    expect_passed
}

ucp() {
    local command target

    PROGRAM=$SCRIPT_DIR/ucp_order${STACK:+-new}
    [ -x "$PROGRAM" ] || cc -O2 -g -Wall -Wextra -Werror -o "$PROGRAM" \
        "$EFA_TOP/test/system/programs/ucp_order.c" -lucp -lucs \
        ${STACK:+"-isystem$STACK/include" "-L$STACK/lib" "-Wl,-rpath,$STACK/lib"}
    command=(env UCX_TLS=efa "UCX_NET_DEVICES=$DEVICE_A" "${WRAPPER[@]}"
        "$EFA_RUN" "$PROGRAM")
    on b "${command[@]}" target &
    target=$!
    capture on a "${command[@]}" origin $(((ROUNDS + 4) / 5))
    expect "the origin's status" "$STATUS" -eq 0
    wait "$target"
    expect_passed
}

ACCUMULATES=(swap rival_swaps rival_sums rival_read requests after_atomic)

need_packages "${MPICH_PACKAGES[@]}"

run_case "MPI accumulates: UDP" udp 1 open_mpi "${ACCUMULATES[@]}"
run_case "MPI accumulates: c5n" srd c5n 1 open_mpi "${ACCUMULATES[@]}"
run_case "MPI accumulates: p4d" srd p4d 1 open_mpi "${ACCUMULATES[@]}"
run_case "MPI swap: UDP, two devices" udp 2 open_mpi swap
run_case "MPI swap: c5n, two devices" srd c5n 2 open_mpi swap
run_case "MPI swap: p4d, two devices" srd p4d 2 open_mpi swap
run_case "MPI requests: UDP, unequal devices" udp 2 narrow_eth0 open_mpi requests
ROUNDS=1 run_case "MPI dynamic window: many pieces" udp 1 open_mpi pieces
run_case "MPI dynamic window: attaching" udp 1 narrow_eth0 open_mpi attach
run_case "MPICH local flush: UDP" udp 1 mpich flush_local flush_packed
run_case "OpenSHMEM: UDP" udp 1 shmem
run_case "UCP: UDP" udp 1 ucp
run_case "UCP: UDP, two devices" udp 2 ucp
run_case "UCP: UDP, unequal devices" udp 2 narrow_eth0 ucp
run_case "UCP: c5n" srd c5n 1 ucp
run_case "UCP: p4d, two devices" srd p4d 2 ucp

# These may first have to download and build
CASE_LIMIT=600

run_case "MPI accumulates: p5" with_rdma_write srd p5 1 open_mpi "${ACCUMULATES[@]}"
run_case "MPICH local flush: p5" with_rdma_write srd p5 1 mpich flush_local flush_packed
run_case "OpenSHMEM: p5" with_rdma_write srd p5 1 shmem
run_case "UCP: p5" with_rdma_write srd p5 1 ucp
run_case "1.22: MPI accumulates: p5" \
    with_new_ucx srd p5 1 open_mpi "${ACCUMULATES[@]}"
run_case "1.22: UCP: UDP" with_new_ucx udp 1 ucp
run_case "1.22: UCP: UDP, unequal devices" with_new_ucx udp 2 narrow_eth0 ucp
run_case "1.22: UCP: p5" with_new_ucx srd p5 1 ucp
run_case "1.22: UCP: p5, two devices" with_new_ucx srd p5 2 ucp
