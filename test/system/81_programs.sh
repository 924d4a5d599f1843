#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Whole programs between two hosts, on UDP and on emulated SRD: HPC Challenge,
# NetPIPE, OpenSHMEM, and MPI one-sided operations on a rank that sleeps.

# shellcheck source=test/system/emulated.sh
. "$(dirname "$0")/emulated.sh"

CASE_LIMIT=120

# Usage: expect_moved INTERFACES BYTES
# As expect_carried, but what the device read for efa is in no packet of efa's.
expect_moved() {
    local read_bytes=0

    if [ "$CARRIER" = link=srd ]; then
        expect rdma_reads "$(counter rdma_reads "$CARRIER")" -gt 0
        read_bytes=$(emu_counter rdma_read_bytes)
    fi
    expect_carried "$1" $(($2 - read_bytes))
}

# The captured job of 4 ranks passed, and efa moved the bytes that it counted.
expect_passed() {
    mpi_expect_verdict
    expect_moved 4 "$REMOTE_BYTES"
}

# Usage: on_link udp|srd LOSS_PERCENT PROGRAM_CASE
on_link() {
    if [ "$1" = srd ]; then
        emulated_hosts p4d p4d --faults "reorder=10,lost=$2,only=send"
    else
        hosts_create --gso-max-segs 1
        loss_set "$2"
    fi

    CARRIER=link=$1
    "$3"

    if (($2 > 0)) && [ "$1" = srd ]; then
        expect_emu fault_lost -gt 0
        expect tx_resends "$(counter tx_resends "$CARRIER")" -gt 0
    elif (($2 > 0)); then
        expect_recovered
    fi
}

# Usage: pair_capture PROGRAM [ARGUMENT...]
# One rank on each host: a core each, as these two poll.
pair_capture() {
    RANKS_PER_HOST=1 mpi_capture mpirun "$@"
    mpi_expect_clean
}

# Prints the input of hpcc, which reads the first word of each line: a matrix of
# order 200 in blocks of 20 on 1 by 2 ranks, and HPL's usual choices.
hpcc_input() {
    printf '%s\n' title title HPL.out 8 1 200 1 20 0 1 1 2 16.0 \
        1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 separator 0 200 0 20
}

run_hpcc() {
    hpcc_input >hpccinf.txt
    pair_capture hpcc

    capture grep -E '^(Success|CommWorldProcs|.*_Errors|PTRANS_residual)=|FAILED' \
        hpccoutf.txt
    expect_output '^Success=1$'
    expect_output '^CommWorldProcs=2$'
    expect_no_output 'FAILED'
    # Success allows it 1% of wrong updates
    expect_output '^MPIRandomAccess_Errors=0$'
    # Its ping-pong sends 2 MB each way
    expect_moved 2 4000000
}

run_netpipe() {
    local repeats=10 bytes

    pair_capture NPopenmpi -i -n "$repeats" -u 4194304 -o results
    expect_no_output 'Integrity check failed'
    expect_output ' 3145729 bytes .*Integrity check passed'
    bytes=$(awk '/Integrity check passed/ { sum += $2 } END { print sum }' output)
    expect_moved 2 $((2 * repeats * bytes))
}

run_shmem() {
    shmem_capture
    expect_passed
}

build_sleeper() {
    mpi_build mpicc sleeping_target "$EFA_TOP/test/mpi/sleeping_target.c"
}

run_sleeper() {
    build_sleeper
    mpi_capture mpirun "$PROGRAM" 30
    expect_passed
    expect takeovers "$(counter takeovers "$CARRIER")" -gt 0
    grep -m 1 'fetch-adds in' output >"$SCRIPT_DIR/time"
}

# Shows that the program can tell: UCX's tcp needs the target to poll.
sleeper_fails_on_tcp() {
    hosts_create
    build_sleeper
    WRAPPER=(env 'UCX_TLS=tcp,self' OMPI_MCA_pml_ucx_tls=tcp)
    mpi_capture mpirun "$PROGRAM" 1
    expect "the job's status" "$STATUS" -ne 0
    expect_output 'the target woke before the origin was done'
}

need_packages hpcc netpipe-openmpi

for link in udp srd; do
    run_case "hpcc on $link, 1% loss" on_link "$link" 1 run_hpcc
    run_case "NetPIPE's integrity mode on $link, 1% loss" \
        on_link "$link" 1 run_netpipe
    run_case "OpenSHMEM on $link, 1% loss" on_link "$link" 1 run_shmem

    : >"$SCRIPT_DIR/time"
    run_case "a sleeping target on $link" on_link "$link" 0 run_sleeper
    # Time on the emulator says nothing about speed
    [ "$link" = srd ] || sed 's/^/    /' "$SCRIPT_DIR/time"
done
run_case "a sleeping target stalls tcp" sleeper_fails_on_tcp
