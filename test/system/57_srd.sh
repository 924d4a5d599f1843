#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# The stock ucx_perftest and the MPI program over SRD and UD, on emulated
# devices of each generation.

# shellcheck source=test/system/emulated.sh
. "$(dirname "$0")/emulated.sh"

# Some cases also download and build
CASE_LIMIT=600

FAULTS=(--faults "reorder=30,rnr=2")

# Usage: batch_line TEST SIZE COUNT [OPTION...]
batch_line() {
    echo "$1/$2/${7-} -t $1 -s $2 -n $3 -w 2 ${*:4}"
}

perftest_lines() {
    local test layout large
    local -A limits=([short]=8000 [bcopy]=65536 [zcopy]=262144)

    for test in "${UCT_TESTS[@]}"; do
        layout=${test#*:} test=${test%:*}
        large=${limits[$layout]}
        [[ $test:$layout != am_*:zcopy ]] || large=65536
        batch_line "$test" 16 20 -x efa -D "$layout" -d "$DEVICE_A"
        batch_line "$test" "$large" 10 -x efa -D "$layout" -d "$DEVICE_A"
    done
    for test in "${UCP_TESTS[@]}"; do
        batch_line "$test" 8 20
        batch_line "$test" 5000 10
        batch_line "$test" 1048576 3
    done
}

# Bytes that went by sends and by RDMA, as the emulator saw it
emu_bytes() {
    echo $(($(emu_counter recv_bytes) + $(emu_counter rdma_read_bytes) +
        $(emu_counter rdma_write_bytes)))
}

# Usage: perftests [COMMAND...], which prints the lines of a batch
# One pair of processes runs them all, which saves most of the time.
perftests() {
    local count bytes

    "${@:-perftest_lines}" >tests
    count=$(wc -l <tests)
    bytes=$(awk '{ sum += $5 * $7 } END { print sum }' tests)

    perftest_pair -b tests -f -v
    expect "the number of results" \
        "$(grep -cE '^[a-z_]+/[0-9]+/[a-z]*, *[1-9][0-9]*,' output)" -eq "$count"
    expect_carried $((2 * count)) 1
    expect "the bytes moved" "$(emu_bytes)" -ge "$bytes"
}

# Usage: mpi_job SIZE. The transport's byte counters leave RDMA out.
mpi_job() {
    local before

    before=$(emu_bytes)
    mpi_build_check
    mpi_capture mpirun "$PROGRAM" --max-size "$1"
    mpi_expect_verdict
    expect_carried 4 1
    expect "the bytes moved" $(($(emu_bytes) - before)) -ge "$REMOTE_BYTES"
}

# Usage: expect_native none|read|write. Write comes with read.
expect_native() {
    local -A reads=([none]=-eq [read]=-gt [write]=-gt)
    local -A writes=([none]=-eq [read]=-eq [write]=-gt)

    expect_emu rdma_reads "${reads[$1]}" 0
    expect_emu rdma_writes "${writes[$1]}" 0
}

# Usage: traffic PROFILE_A PROFILE_B NATIVE MPI_SIZE [FLAG...]
traffic() {
    emulated_hosts "$1" "$2" "${@:5}"
    perftests
    # Before the job, in which the ranks of one host may have RDMA in common
    expect_native "$3"
    mpi_job "$4"
    expect_device_respected
    [[ $* != *reorder=* ]] || expect_emu fault_reorder -gt 0
    if [[ $* == *rnr=* ]]; then
        expect_emu fault_rnr -gt 0
        expect tx_backoffs "$(counter tx_backoffs)" -gt 0
    fi
}

# Debian's UCX may load libibverbs before we do.
with_new_verbs() {
    need_new_verbs_build
    PRELOAD=${NEW_VERBS[*]}
    "$@"
}

# Each rank sends COUNT messages of 8 bytes, one at a time, after a first whose
# longer header opens the flow.
inline_mpi_message() {
    local count=100

    emulated_hosts c5n c5n
    mpi_build mpicc ping_pong "$EFA_TOP/test/mpi/ping_pong.c"
    mpi_capture mpirun "$PROGRAM" $((count + 1))
    expect "the job's status" "$STATUS" -eq 0
    expect_emu inline_sends -ge $((4 * count))
    expect "sends that were not inline" \
        $(($(emu_counter sends) - $(emu_counter inline_sends))) -lt "$count"
}

# Usage: unknown_delivery FAULTS CODE
unknown_delivery() {
    emulated_hosts p4d p4d --faults "$1,only=send,reorder=30"
    mpi_job 256K
    expect_emu "code_$2" -gt 0
    expect tx_resends "$(counter tx_resends)" -gt 0
    [ "$2" = 15 ] || expect rx_duplicates "$(counter rx_duplicates)" -gt 0
}

# Usage: two_devices COUNTER LEAST
two_devices() {
    local device

    emulated_hosts p5 p5 --devices 32
    DEVICE_A=rdmap3s6:1,rdmap31s6:1
    DEVICE_B=$DEVICE_A
    mpi_job 4M
    for device in ${DEVICE_A/,/ }; do
        expect "$1 on $device" "$(counter "$1" "device=$device")" -ge "$2"
    done
}

all_devices() {
    emulated_hosts p5 p5 --devices 32
    capture on a "${WRAPPER[@]}" "$EFA_RUN" ucx_info -u t -e -P inter
    expect "the status" "$STATUS" -eq 0
    expect_output 'lane.*efa/rdmap'
}

# A longer packet would be refused by host b's device, or overrun its buffers.
unequal_mtus() {
    FLAGS_B=(--mtu 1500)
    emulated_hosts c5n c5n
    mpi_job 1M
    expect_device_respected
    expect mtu_reductions "$(counter mtu_reductions)" -eq 0
}

sleeping_lines() {
    local test

    for test in tag_lat tag_bw ucp_am_lat; do
        batch_line "$test" 8 200 -E sleep
        batch_line "$test" 1048576 5 -E sleep
    done
}

sleeping() {
    emulated_hosts p4d p4d
    perftests sleeping_lines
    expect_emu cq_events -gt 0
    expect_device_respected
}

# With peer error mode and without. perftest misreads a line that ends in a flag.
rma_lines() {
    local test

    for test in ucp_put_bw ucp_get; do
        batch_line "$test" 1048576 10
        batch_line "$test" 1048576 10 -e -E poll
    done
}

# Usage: no_hidden_slow_path n|y, for UCP's older protocols or its newer
no_hidden_slow_path() {
    emulated_hosts p5 p5
    UCX_PROTO_ENABLE=$1 UCX_PROTO_INFO=y perftests rma_lines
    expect_emu rdma_write_bytes -ge $((20 * 1048576))
    expect_emu rdma_read_bytes -ge $((20 * 1048576))
    [ "$1" = n ] || expect_output 'zero-copy.*efa/rdmap0s6:1'
}

# Usage: slow_path_is_logged PROFILE_B REGEX
slow_path_is_logged() {
    emulated_hosts p5 "$1"
    UCX_LOG_LEVEL=diag perftests batch_line ucp_put_bw 1048576 3
    expect_emu rdma_writes -eq 0
    expect_output "UCX +DIAG +efa rdmap0s6.*$2"
}

# Each transport has a QP in every process, and UCP may use either.
beside_ucx_srd() {
    emulated_hosts p5 p5
    WRAPPER+=(env "UCX_TLS=efa,srd,self")
    mpi_build_check
    mpi_capture mpirun "$PROGRAM" --max-size 1M
    mpi_expect_verdict
    expect "our interfaces" "$(counter_lines link=srd | wc -l)" -ge 4
    expect_emu qps_created -ge $((2 * $(counter_lines link=srd | wc -l)))
    perftest_run am_bw 4000 100 -x efa -D bcopy
}

without_verbs() {
    need_build no-verbs --without-verbs "CFLAGS=-O0"
    ldd "${EFA_RUN%/*}/../lib/ucx/libuct_efa.so.0" >output
    expect_no_output 'libibverbs|libefa'

    capture env UCX_EFA_LINKS=srd "$EFA_RUN" ucx_info -d
    expect_output 'UCX +ERROR efa: .*built without rdma-core'

    make_driverless_sysfs
    capture env "SYSFS_PATH=$PWD/sys" "$EFA_RUN" ucx_info -u t -w
    expect_output 'is an EFA, but this plugin was built without rdma-core'

    hosts_create
    perftest_run tag_bw 100000 20
}

run_case "c5n" traffic c5n c5n none 1M
run_case "c5n, faults" traffic c5n c5n none 4M "${FAULTS[@]}"
run_case "p4d, up to 64 MiB" traffic p4d p4d read 64M
run_case "p4d, faults" traffic p4d p4d read 1M "${FAULTS[@]}"
run_case "p5" with_new_verbs traffic p5 p5 write 1M
run_case "p5, faults" with_new_verbs traffic p5 p5 write 4M "${FAULTS[@]}"
run_case "c5n against p5" with_new_verbs traffic c5n p5 none 1M "${FAULTS[@]}"
run_case "p4d against p5, no notifications" \
    traffic p4d p5 none 256K --no-notifications --no-qkey-check
run_case "an 8-byte MPI message goes inline" inline_mpi_message
run_case "code 13 delivers no duplicate" unknown_delivery lost=1,unacked=1,late=1 13
run_case "code 15 loses nothing" unknown_delivery error=2,code=15 15
run_case "two of 32 devices" two_devices rdma_reads 1
run_case "32 devices, with none named" all_devices
run_case "UD" over_ud traffic p5 p5 none 1M --faults reorder=30
run_case "UD: two of 32 devices" over_ud two_devices tx_bytes 4194304
run_case "MTU 8928 against 1500" unequal_mtus
run_case "UD: MTU 4096 against 1024" over_ud unequal_mtus
run_case "ucx_perftest -E sleep" sleeping
run_case "UD: ucx_perftest -E sleep" over_ud sleeping
run_case "no hidden slow path" with_new_verbs no_hidden_slow_path n
run_case "no hidden slow path, newer protocols" with_new_verbs no_hidden_slow_path y
run_case "a peer without RDMA is logged" \
    slow_path_is_logged c5n 'gets software put and get, as its device'
run_case "a build without verbs" without_verbs
run_case "1.22: p5, faults" with_new_ucx traffic p5 p5 write 4M "${FAULTS[@]}"
run_case "1.22: beside UCX's own srd" with_new_ucx beside_ucx_srd
