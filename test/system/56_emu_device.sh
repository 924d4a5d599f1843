#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# The emulated device, judged without our transport: by its own tests on both
# rdma-cores, and by other people's unmodified programs.

# The commands in single quotes are for the shells that efa_emu starts
# shellcheck disable=SC2016

# shellcheck source=test/system/lib.sh
. "$(dirname "$0")/lib.sh"

export EFA_EMU=$EMU
FAULTS=reorder=30,rnr=2
CLIENT_HOST=b

# Usage: own_tests FILTER [PREFIX_COMMAND...]
own_tests() {
    make_in "$EFA_BUILD_DIR/test/emu" check-build
    cp "$EFA_BUILD_DIR/test/emu/emu_test" .
    capture "${@:2}" ./emu_test --gtest_brief=1 --gtest_filter="$1"
    expect "the status" "$STATUS" -eq 0
    expect_output 'PASSED +\] [1-9]'
    expect_no_output SKIPPED
}

# Debian's rdma-core has no RDMA write
own_tests_on_debian() {
    mkdir bin lib
    cp "$EFA_EMU" bin
    cp -r "$EFA_PREFIX/lib/efa_emu" lib
    need_user
    own_tests '-write.*' "${AS_USER[@]}" env -u TMPDIR "EFA_EMU=$PWD/bin/efa_emu"
}

own_tests_on_conda() {
    need_conda_env
    own_tests '*' env "LD_LIBRARY_PATH=$CONDA_ENV/lib"
}

# Usage: devinfo PROGRAM
devinfo() {
    capture "$EFA_EMU" --profile c5n "$1" -v
    expect_output 'vendor_part_id:\s+61344'
    expect_output 'max_msg_sz:\s+0x22e0'
    expect_output 'GID\[  0\]:\s+fe80:'
    capture "$EFA_EMU" --profile p5 --devices 32 "$1"
    expect "the status" "$STATUS" -eq 0
    expect "active ports" "$(grep -c PORT_ACTIVE output)" -eq 32
}

devinfo_on_conda() {
    need_conda_env
    devinfo "$CONDA_ENV/bin/ibv_devinfo"
}

# Prints a TCP port that nothing listens on.
free_port() {
    python3 -c 'import socket
s = socket.socket()
s.bind(("127.0.0.1", 0))
print(s.getsockname()[1])'
}

# Usage: pair PORT SERVER_PROFILE CLIENT_PROFILE
# Runs the command SERVER on host a, and CLIENT on CLIENT_HOST, with faults.
pair() {
    local server

    "$EFA_EMU" --host a --profile "$2" --faults "$FAULTS" --stats-file counters \
        sh -c 'echo "$EFA_EMU_FABRIC" >fabric; exec "$@"' sh "${SERVER[@]}" &
    server=$!
    wait_for_listener "$server" "$1"
    EFA_EMU_FABRIC=$(cat fabric) \
        capture "$EFA_EMU" --host "$CLIENT_HOST" --profile "$3" "${CLIENT[@]}"
    expect "the client's status" "$STATUS" -eq 0
    wait "$server"
    expect "reordered requests" "$(emu_total fault_reorder)" -gt 0
}

# Usage: fi_pair PROFILE OPTION...
fi_pair() {
    local port

    port=$(free_port)
    SERVER=(fi_pingpong -p efa -c -B "$port" "${@:2}")
    CLIENT=(fi_pingpong -p efa -c -P "$port" "${@:2}" 127.0.0.1)
    FI_EFA_ENABLE_SHM_TRANSFER=0 pair "$port" "$1" "$1"
}

libfabric() {
    need_packages libfabric-bin

    fi_pair c5n -e rdm -I 300 -S 20000
    expect "bytes that host b received" "$(emu_total b:0.recv_bytes)" -ge 6000000
    expect "injected RNRs" "$(emu_total fault_rnr)" -gt 0
    FI_EFA_USE_DEVICE_RDMA=1 fi_pair p4d -e rdm -I 10 -S 2097152
    expect "bytes read" "$(emu_total rdma_read_bytes)" -ge 40000000
    FAULTS=reorder=30 fi_pair p5 -e dgram -I 100 -S 1024
    expect "datagrams" "$(emu_total recvs)" -ge 200
}

# libfabric makes two AHs for its own GID, and finds a sender by the second
libfabric_on_one_host() {
    need_packages libfabric-bin

    CLIENT_HOST=a fi_pair c5n -e rdm -I 5 -S 1048576
    expect "bytes received" "$(emu_total recv_bytes)" -ge $((10 << 20))
}

# Usage: perftest SERVER_PROFILE CLIENT_PROFILE OPTION...
perftest() {
    local port

    need_conda_env
    port=$(free_port)
    SERVER=("$CONDA_ENV/bin/ucx_perftest" -p "$port" -w 10 "${@:3}")
    CLIENT=("${SERVER[@]}" 127.0.0.1)
    UCX_TLS=srd pair "$port" "$1" "$2"
}

ucx_srd_sends() {
    perftest c5n p5 -x srd -d rdmap0s6:1 -t am_lat -n 1000
    expect "inline sends" "$(emu_total inline_sends)" -ge 2000
    expect "injected RNRs" "$(emu_total fault_rnr)" -gt 0
    perftest c5n c5n -t tag_bw -s 1000000 -n 50
    expect "bytes sent" "$(emu_total send_bytes)" -ge 50000000
}

ucx_srd_rdma() {
    perftest p4d p4d -t ucp_get -s 1000000 -n 50
    expect "bytes read" "$(emu_total rdma_read_bytes)" -ge 50000000
    perftest p5 p5 -t ucp_put_bw -s 1000000 -n 50
    expect "bytes written" "$(emu_total rdma_write_bytes)" -ge 50000000
    perftest p5 p5 -t tag_lat -s 67108864 -n 2
    expect "bytes read" "$(emu_total rdma_read_bytes)" -ge 268435456
}

CASE_LIMIT=180 run_case "its own tests, on Debian's rdma-core, without root" \
    own_tests_on_debian
CASE_LIMIT=600 run_case "its own tests, on conda-forge's rdma-core" \
    own_tests_on_conda
run_case "Debian's ibv_devinfo" devinfo ibv_devinfo
run_case "conda-forge's ibv_devinfo" devinfo_on_conda
CASE_LIMIT=180 run_case "libfabric's fi_pingpong" libfabric
run_case "fi_pingpong within one host" libfabric_on_one_host
run_case "UCX 1.22's srd sends" ucx_srd_sends
run_case "UCX 1.22's srd reads and writes" ucx_srd_rdma
