# shellcheck shell=bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Runs ucx_perftest and MPI jobs between the two hosts, and shows by counters
# that efa carried them. Source this in place of lib.sh. A case may first change
# the variables below, to use another UCX, link or device.

# shellcheck source=test/system/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# Put before each perftest process and each rank, such as an emulator
WRAPPER=()

# Each host's device. Leave both empty to let UCX choose.
DEVICE_A=eth0
DEVICE_B=eth0

# The counter lines that must account for the traffic
CARRIER=device=eth0

# Prefix of UCX and Open MPI; empty for those in PATH
STACK=

# Further options for mpirun
MPI_OPTIONS=()

RANKS_PER_HOST=2

PERFTEST_PORT=13337

# The tests of ucx_perftest; those of UCT as TEST:LAYOUT
# shellcheck disable=SC2034 # for the scripts that source this file
{
    UCT_TESTS=({am,put}_{lat,bw}:{short,bcopy,zcopy} get:{bcopy,zcopy})
    UCP_TESTS=({tag,tag_sync,stream,ucp_am,ucp_put}_{lat,bw} ucp_get)
}

# Usage: expect_carried INTERFACES BYTES
# At least that many interfaces sent and received, and moved that much.
expect_carried() {
    expect "the number of busy interfaces with $CARRIER" \
        "$(counter_lines "$CARRIER" | grep -cvE ' [rt]x_packets=0( |$)')" -ge "$1"
    expect tx_bytes "$(counter tx_bytes "$CARRIER")" -ge "$2"
    expect rx_bytes "$(counter rx_bytes "$CARRIER")" -ge "$2"
}

# Usage: kernel_counter NAME. Prints the two hosts' sum of what nstat calls so.
kernel_counter() {
    { on a nstat -asz "$1" && on b nstat -asz "$1"; } |
        awk -v name="$1" '$1 == name { sum += $2 } END { print sum }'
}

# After a run with loss_set: packets were lost, and resent.
expect_recovered() {
    expect "the number of packets dropped by nftables" "$(loss_dropped)" -gt 0
    expect tx_resends "$(counter tx_resends "$CARRIER")" -gt 0
}

#
# Other builds
#

# Usage: need_build NAME OPTION...
# Has the runners use a build of the transport with those options of configure.
need_build() {
    local dir=$EFA_BUILD_ROOT/check/$1

    if [ ! -e "$SCRIPT_DIR/built-$1" ]; then
        configure_in "$dir" --enable-werror --prefix="$dir/install" "${@:2}"
        make_in "$dir/src/uct/efa" install
        make_in "$dir/src/ucp_glue" install
        make_in "$dir/src/tools/info" install
        touch "$SCRIPT_DIR/built-$1"
    fi
    EFA_RUN=$dir/install/bin/ucx_efa_run
}

# Has the runners use a build for conda-forge's UCX 1.22, or skips the case.
need_new_build() {
    [ -n "${UCX_SRC-}" ] || skip "UCX_SRC does not name a UCX 1.22 source tree"
    need_conda_env
    need_build ucx-1.22 --with-ucx="$CONDA_ENV" --with-ucx-src="$UCX_SRC"
}

# Has the runners use a build for Debian's UCX with conda-forge's rdma-core,
# which unlike Debian's has RDMA write. Sets NEW_VERBS to its libraries, for
# LD_PRELOAD: a search path would bring conda-forge's UCX in too.
# shellcheck disable=SC2034 # for the scripts that source this file
need_new_verbs_build() {
    need_conda_env
    need_build new-verbs --with-verbs="$CONDA_ENV" CFLAGS=-O1
    NEW_VERBS=("$CONDA_ENV"/lib/lib{efa,ibverbs}.so.1)
}

# Usage: with_new_ucx COMMAND... Also with that UCX's programs, and Open MPI 5.
with_new_ucx() {
    need_new_build
    STACK=$CONDA_ENV
    "$@"
}

#
# ucx_perftest
#

# Usage: perftest_command a|b ARGUMENT...
# Sets COMMAND, to run ucx_perftest on that host.
perftest_command() {
    local host=$1 device=DEVICE_${1^^}
    shift

    COMMAND=("$HOSTS_SH" exec "$HOSTS-$host" env "UCX_TLS=efa"
        ${!device:+"UCX_NET_DEVICES=${!device}"} "${WRAPPER[@]}" "$EFA_RUN"
        "${STACK:+$STACK/bin/}ucx_perftest" -p "$PERFTEST_PORT" "$@")
    [[ $ADDR_A != *:* ]] || COMMAND+=(-6)
    [[ " $* " != *" -x "* ]] || COMMAND+=(-d "${!device}")
}

# Usage: perftest_pair ARGUMENT...
# Runs the server on b and captures the client on a. Both must end well, and
# neither may complain.
perftest_pair() {
    local server

    perftest_command b "$@"
    "${COMMAND[@]}" >"$CASE_DIR/server.log" 2>&1 &
    server=$!
    wait_for_listener "$server" "$PERFTEST_PORT" ||
        fail "no server: $(cat "$CASE_DIR/server.log")"

    perftest_command a "$@" "$ADDR_B"
    capture "${COMMAND[@]}"
    ((STATUS == 0)) || fail "the client ended with status $STATUS;" \
        "the server said: $(cat "$CASE_DIR/server.log")"
    wait "$server" ||
        fail "the server ended with status $?: $(cat "$CASE_DIR/server.log")"

    cat "$CASE_DIR/server.log" >>"$CASE_DIR/output"
    expect_no_output 'UCX +(WARN|ERROR)'
}

# Usage: perftest_run TEST SIZE COUNT [ARGUMENT...]
# For a UCT test pass "-x efa".
perftest_run() {
    local size=$2 count=$3

    counters_reset
    perftest_pair -t "$1" -s "$size" -n "$count" -w 2 -f -v "${@:4}"
    expect_output "^ *$count,[0-9.]+,"
    expect_carried 2 $((size * count))
}

# Usage: perftest_limit OPERATION CAP
# Prints the largest size that host a offers for an operation such as am_bcopy,
# or CAP if that is less.
perftest_limit() {
    on a "${WRAPPER[@]}" "$EFA_RUN" "${STACK:+$STACK/bin/}ucx_info" -d |
        transport_info "$DEVICE_A" | awk -v name="$1:" -v cap="$2" '
            $2 == name {
                sub(/,.*/, "")
                sub(/.*(<=|\.\.|:) */, "")
                limit = ($0 == "unlimited") ? cap : $0 + 0
                # Sizes with a unit are rounded, so stay below them
                if ($0 ~ /K$/) limit = (limit - 1) * 1024
                if ($0 ~ /[MGT]$/) limit = cap
                print (limit < cap) ? limit : cap
                found = 1
            }
            END { exit !found }'
}

# Usage: transport_info DEVICE. Filters "ucx_info -d" down to efa on DEVICE.
transport_info() {
    awk -v wanted="$1" '
        $2 == "Transport:" { transport = $3; device = "" }
        $2 == "Device:" { device = $3 }
        transport == "efa" && device == wanted'
}

# Usage: perftest_uct TEST LAYOUT. At a small size and at a large one.
perftest_uct() {
    local large

    large=$(perftest_limit "${1%_*}_$2" 262144)
    perftest_run "$1" 16 200 -x efa -D "$2"
    perftest_run "$1" "$large" 100 -x efa -D "$2"
}

# Usage: perftest_ucp TEST. At sizes for the short, copy and bulk protocols.
perftest_ucp() {
    perftest_run "$1" 8 200
    perftest_run "$1" 5000 100
    perftest_run "$1" 1048576 20
}

#
# MPI
#

# Usage: mpi_build mpicc|oshcc NAME SOURCE...
# Sets PROGRAM to the result. Each is compiled once per script.
mpi_build() {
    PROGRAM=$SCRIPT_DIR/$2${STACK:+-${STACK##*/}}
    # Conda's wrappers name a compiler that is not installed with them
    [ -x "$PROGRAM" ] || OMPI_CC=cc OSHMEM_CC=cc "${STACK:+$STACK/bin/}$1" \
        -O2 -g -Wall -Wextra -Werror -o "$PROGRAM" "${@:3}"
}

# Usage: mpi_command mpirun|oshrun RANKS_PER_HOST
# Sets COMMAND to start a job on both hosts. Run it on a, with a program added.
# As with ssh, host b inherits no environment.
mpi_command() {
    local launcher=${STACK:+$STACK/bin/}$1

    COMMAND=("$launcher" --host "$HOST_A:$2,$HOST_B:$2" -np $((2 * $2))
        --bind-to none "${MPI_OPTIONS[@]}")
    if [[ $("${STACK:+$STACK/bin/}ompi_info" --version) == *' v4.'* ]]; then
        COMMAND+=(--mca plm_rsh_agent "$HOSTS_SH rsh"
            --mca oob_tcp_if_include eth0)
    else
        COMMAND+=(--prtemca plm_ssh_agent "$HOSTS_SH rsh"
            --prtemca prte_if_include eth0)
    fi
}

# Usage: mpi_capture mpirun|oshrun PROGRAM [ARGUMENT...]
# Captures a job on both hosts in which nothing but efa can carry data.
mpi_capture() {
    local devices=$DEVICE_A

    [ "$DEVICE_A" = "$DEVICE_B" ] || devices+=,$DEVICE_B
    counters_reset
    mpi_command "$1" "$RANKS_PER_HOST"
    capture on a env UCX_TLS=efa,self ${devices:+"UCX_NET_DEVICES=$devices"} \
        OMPI_MCA_osc=ucx OMPI_MCA_btl=self OMPI_MCA_mpi_yield_when_idle=1 \
        "$EFA_RUN" "${COMMAND[@]}" "${WRAPPER[@]}" "${@:2}"
}

# The captured job ended well, and UCX had no complaint.
mpi_expect_clean() {
    expect "the job's status" "$STATUS" -eq 0
    expect_no_output 'UCX +(WARN|ERROR)'
}

# The same of a program from test/mpi. Sets REMOTE_BYTES to what it says it moved.
mpi_expect_verdict() {
    mpi_expect_clean
    expect_output ': passed, remote_bytes=[1-9]'
    REMOTE_BYTES=$(sed -n 's/.*remote_bytes=//p' "$CASE_DIR/output")
}

# The captured job of 4 ranks passed, and efa's packets held those bytes.
mpi_expect_passed() {
    mpi_expect_verdict
    expect_carried 4 "$REMOTE_BYTES"
}

mpi_build_check() {
    mpi_build mpicc mpi_check "$EFA_TOP"/test/mpi/check_*.c
}

# Usage: mpi_check [ARGUMENT...]. Runs the program in test/mpi.
# shellcheck disable=SC2120
mpi_check() {
    mpi_build_check
    mpi_capture mpirun "$PROGRAM" "$@"
    mpi_expect_passed
}

# Usage: mpi_check_lossy PERCENT [ARGUMENT...]
mpi_check_lossy() {
    loss_set "$1"
    mpi_check "${@:2}"
    expect_recovered
}

# Captures a job of test/mpi/shmem_check.c.
shmem_capture() {
    mpi_build oshcc shmem_check "$EFA_TOP/test/mpi/shmem_check.c"
    mpi_capture oshrun "$PROGRAM"
}

#
# ucx_info
#

# The transport is listed on host a, with every operation.
expect_listed() {
    local operation

    capture on a "${WRAPPER[@]}" "$EFA_RUN" "${STACK:+$STACK/bin/}ucx_info" -d
    expect "ucx_info's status" "$STATUS" -eq 0
    transport_info "$DEVICE_A" <"$CASE_DIR/output" >"$CASE_DIR/efa"
    for operation in {am,put}_{short,bcopy,zcopy} get_{bcopy,zcopy}; do
        grep -q " $operation: " "$CASE_DIR/efa" ||
            fail "efa on $DEVICE_A does not offer $operation"
    done
}
