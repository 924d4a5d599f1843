#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# SRD and UD on emulated devices that run out, refuse and fail. Each failure must
# be told once, with its cause and remedy, and spare what it does not touch.

# shellcheck source=test/system/steps.sh
. "$(dirname "$0")/steps.sh"

# Usage: list_devices [COMMAND...]. Captures ucx_info, and sets DEVICES.
list_devices() {
    capture "$@" "$EFA_RUN" ucx_info -d
    DEVICES=$(awk '$2 == "Transport:" { efa = ($3 == "efa") }
        $2 == "Device:" && efa { print $3 }' output | sort | xargs)
}

#
# Discovery
#

auto_link() {
    list_devices "$EMU" --profile p5 --devices 2
    expect "the devices" "$DEVICES" = "rdmap0s6:1 rdmap1s6:1"
    list_devices env UCX_EFA_LINKS=srd,udp "$EMU" --profile c5n
    [[ " $DEVICES " == *" lo "*"rdmap0s6:1 "* ]] || fail "listed: $DEVICES"

    mkdir sys
    list_devices env "SYSFS_PATH=$PWD/sys"
    [[ " $DEVICES " == *" lo "* ]] || fail "listed: $DEVICES"
    expect_no_output 'UCX +(WARN|ERROR)'
}

device_without_driver() {
    make_driverless_sysfs
    capture env "SYSFS_PATH=$PWD/sys" "$EFA_RUN" ucx_info -u t -w
    expect_output 'ERROR efa: PCI device 0000:00:06.0 is an EFA.*kernel modules'
    expect_no_output 'efa/'
    list_devices env "SYSFS_PATH=$PWD/sys" UCX_EFA_LINKS=udp
    expect_no_output 'UCX +(WARN|ERROR)'
}

dead_devices() {
    start --devices 3
    "$EMU" --ctl lose a:1
    serve b
    steps worker "connect b" "send b 10 $MIB"
    expect_told 'rdmap1s6: skipping the device: cannot open it.*dmesg'
    expect_step "send b 10 $MIB"

    "$EMU" --ctl lose a
    capture "$EMU" --host a "$EFA_RUN" "$STEPS" worker
    expect "the status" "$STATUS" -ne 0
    expect_told 'rdmap.s6: the device is unusable: .*UCX_EFA_LINKS=udp'
}

#
# Limits
#

# Usage: out_of LIMIT NAME
out_of() {
    start --limits "$1=4"
    serve b
    steps worker "connect b" worker worker worker worker "send b 100 9000"
    expect "workers" "$(grep -c '^worker: Success' output)" -eq 4
    expect_told "rdmap0s6: out of .*\($2\): the device has 4.*each worker takes one"
    expect_step "send b 100 9000"
}

out_of_ahs() {
    local host in_turn=()

    start --limits ah=4
    for host in b c d e f g h i; do
        serve "$host"
        in_turn+=("connect $host" "send $host 3 100" "close $host")
    done

    steps worker "connect "{b,c,d,e,f} "send "{b,c,d,e}" 3 100"
    expect_told 'rdmap0s6: out of address handles.* has 4.*close idle endpoints'
    expect_no_output '^connect f: Success'
    expect "peers reached" "$(grep -c '^send .*: Success' output)" -eq 4

    steps worker "${in_turn[@]}" "${in_turn[@]}"
    expect_all_well

    # The first peer has given its AH up, and cannot get it back
    steps worker "${in_turn[@]:0:3}" "connect c" "send c 1 100" \
        "connect "{d,e,f} "send f 1 100" "connect b" "send b 2 100" "send f 3 100"
    expect "reports" "$(grep -c 'out of address handles' output)" -eq 1
    expect_step "send b 2 100" "Input/output error"
    expect_step "send f 3 100"
}

shared_ah() {
    start
    serve b
    "$EMU" --host b "$EFA_RUN" "$STEPS" worker "serve c" &
    steps worker "connect "{b,c} "send "{b,c}" 3 100" "$(note ahs_open)"
    expect_all_well
    expect "the AHs" "$(noted ahs_open)" -eq 1
}

# Usage: low_memlock KIB
low_memlock() {
    CLIENT=(--memlock "$1K")
    start
    serve b
    steps worker "connect b" "mmap $((64 * MIB))" reg "send b 100 200"
    expect_told "rdmap0s6: cannot register $((64 * MIB)) bytes.* $1 KiB.*'ulimit -l'"
    expect_step reg "Out of memory"
    expect_step "send b 100 200"
    expect_emu memlock_refusals -lt 20
}

no_memlock() {
    CLIENT=(--memlock 16K)
    start
    steps worker
    expect_told "rdmap0s6: cannot register [0-9]+ bytes of packet buffers.*'ulimit -l'"
    expect_step worker "Out of memory"
}

refused_registration() {
    local hole=("mmap $((64 * MIB))" munmap) page=("mmap 4096" reg "mmap 4096 ro")

    start --limits mr=4
    serve b
    steps worker "connect b" "send b 1 100" "${hole[@]}" reg "send b 9 100"
    expect_told "rdmap0s6: cannot register $((64 * MIB)) bytes.*is mapped"
    expect_step "send b 9 100"

    steps "${page[@]}" "${page[@]}" "${page[@]}" "${page[@]}" "${page[@]}"
    expect_told "rdmap0s6: cannot register 4096 bytes.* 4 registrations"
    expect "registrations" "$(grep -c '^reg: Success' output)" -eq 4
}

#
# The registration cache
#

cached_registration() {
    start
    steps "mmap $MIB" reg dereg reg dereg "$(note mrs_created)" \
        "$(note mrs_open)" munmap \
        "sh until $EMU --ctl stats | grep -q ^mrs_open=0; do sleep 0.02; done" \
        "mmap $MIB ro" reg dereg
    expect_all_well
    expect "registrations made and kept" \
        "$(noted mrs_created) $(noted mrs_open)" = "1 1"
}

uncached_registration() {
    start
    UCX_MEM_EVENTS=no steps "mmap $MIB" reg dereg reg dereg \
        "$(note mrs_created)" "$(note mrs_open)"
    expect_all_well
    expect "registrations made and kept" \
        "$(noted mrs_created) $(noted mrs_open)" = "2 0"
}

cache_gives_way() {
    CLIENT=(--memlock 8M)
    start
    steps "mmap $((3 * MIB))" reg dereg "mmap 4096 ro" "mmap $((7 * MIB))" reg dereg
    expect_all_well
    expect_emu memlock_refusals -ge 2
}

#
# Failures
#

# Usage: lost_device ACTION MESSAGE
lost_device() {
    start
    serve b
    steps worker "connect b" "send b 5 100" "$(ctl "$1" a)" "await b"
    expect_output "UCX +ERROR efa $2.*dmesg"
    expect "reports" "$(grep -c dmesg output)" -eq 1
    expect_step "await b" "Input/output error"
    expect "failures" "$(grep -c '^endpoint b failed' output)" -eq 1
}

# The requests that the device holds must end too.
lost_in_flight() {
    start
    serve b
    steps worker "connect b" "send b 5 100" "$(ctl drop a b)" \
        "$(ctl_after fault_silence lose a)" "send b 100 60000"
    expect_step "send b 100 60000" "Input/output error"
    expect "reports" "$(grep -c dmesg output)" -eq 1
    expect_emu fault_silence -gt 0
}

# Usage: expect_silence CODE. Packets were dropped, which SRD reports so.
expect_silence() {
    if [ "${UCX_EFA_LINKS-}" = ud ]; then
        expect_emu ud_drops -gt 0
    else
        expect_emu "code_$1" -gt 0
    fi
}

# Usage: firewall FROM TO
firewall() {
    start --timeout 100
    serve b
    serve c
    "$EMU" --ctl drop "$1" "$2"
    # The timeout holds for c too, which may be off its CPU for a while
    UCX_EFA_TIMEOUT=2s steps worker "connect "{b,c} "send b 1 100" "send c 9 100"
    expect_told '.*peer fe80:.* never answered.*security group.*inbound and outbound'
    expect_step "send b 1 100" "Endpoint timeout"
    expect_step "send c 9 100"
    expect_silence 15
}

# Longer than the device's patience, both at first contact and later.
outage() {
    start --timeout 100
    serve b
    steps worker "$(ctl outage b)" "$(ctl_after code_15 heal)" "connect b" \
        "send b 100 3000" "$(ctl outage b)" "$(ctl_after code_13 heal)" \
        "send b 100 3000" "send b 1 0"
    expect_all_well
    expect_received b 200
    expect_emu code_15 -gt 0
    expect_emu code_13 -gt 0
}

# The receiver hears of the messages, and its reads get nowhere until the device
# has given up on them.
outage_during_reads() {
    start --timeout 100
    serve b
    steps worker "connect b" "send b 1 100" "$(ctl drop b a)" \
        "sh (until $EMU --ctl stats b | grep -q '^code_13=[1-9]'; do sleep 0.02; done;
            sleep 1; $EMU --ctl heal) &" "send b 3 $MIB" "send b 1 0"
    expect_output '^send b 3 [0-9]+: Success'
    expect_no_output 'UCX +(WARN|ERROR)'
    expect_received b 4
    await has_closed 2
    expect "the reads that b gave its device" "$(counter rdma_reads)" -gt 0
    expect peer_failures "$(counter peer_failures)" -eq 0
}

dead_peer() {
    start
    serve c
    "$EMU" --host b "$EFA_RUN" "$STEPS" worker "sh echo \$PPID >pid" "serve b" &
    steps worker "connect "{b,c} "send b 1 100" \
        "sh kill -KILL \$(cat pid); tail -s 0.02 --pid=\$(cat pid) -f /dev/null" \
        "send b 2 100" "send c 9 100"
    expect_step "send b 2 100" "(Connection reset by remote peer|Endpoint timeout)"
    expect_step "send c 9 100"
    expect_emu code_9 -gt 0
}

# Usage: bad_completion CODE MESSAGE
bad_completion() {
    start
    serve b
    serve c
    # Or UCP would greet c at once, and the fault might strike that too
    export UCX_RESOLVE_REMOTE_EP_ID=off
    steps worker "connect "{b,c} "send b 1 100" \
        "$(ctl faults "error=100,code=$1" a)" "send b 2 100" \
        "$(ctl faults none a)" "send c 9 100"
    expect_step "send b 2 100" "Input/output error"
    expect "reports" "$(grep -c "ERROR efa .*code $1: $2" output)" -eq 1
    expect_step "send c 9 100"
}

# Usage: read_falls_back CODE
read_falls_back() {
    start
    serve b --faults "error=100,code=$1,only=read"
    steps worker "connect b" "send b 4 $MIB" "send b 1 0"
    expect_all_well
    expect_received b 4
    expect_emu "code_$1" -gt 0
    expect_emu rdma_reads -eq 0
}

run_case "UCX_EFA_LINKS=auto" auto_link
run_case "an EFA without its driver is an error" device_without_driver
run_case "a dead device is skipped, unless all are" dead_devices
run_case "out of QPs" out_of qp QPs
run_case "out of CQs" out_of cq CQs
run_case "out of AHs" out_of_ahs
run_case "peers on one device share an AH" shared_ah
run_case "64 KiB of locked memory" low_memlock 64
run_case "8 MiB of locked memory" low_memlock 8192
run_case "too little locked memory for a worker" no_memlock
run_case "a refused registration" refused_registration
run_case "a registration is cached until it is unmapped" cached_registration
run_case "without memory events nothing is cached" uncached_registration
run_case "idle registrations give way" cache_gives_way
run_case "a lost device" lost_device lose "rdmap0s6: the device was lost"
run_case "a flushed QP" lost_device flush "rdmap0s6:1: the interface is lost"
run_case "a device lost with requests in flight" lost_in_flight
run_case "a firewall, outbound" firewall a b
run_case "a firewall, inbound" firewall b a
run_case "an outage" outage
run_case "an outage during RDMA reads" outage_during_reads
run_case "a killed peer" dead_peer
run_case "code 12" bad_completion 12 "the peer's reply"
run_case "an unknown code" bad_completion 99 "this release does not know"
run_case "code 13 on a read" read_falls_back 13
run_case "code 14 on a read" read_falls_back 14
run_case "code 18 on a read" read_falls_back 18
run_case "UD: a dead device is skipped" over_ud dead_devices
run_case "UD: out of QPs" over_ud out_of qp QPs
run_case "UD: out of AHs" over_ud out_of_ahs
run_case "UD: peers on one device share an AH" over_ud shared_ah
run_case "UD: 64 KiB of locked memory" over_ud low_memlock 64
run_case "UD: 8 MiB of locked memory" over_ud low_memlock 8192
run_case "UD: a lost device" over_ud lost_device lose "rdmap0s6: the device was lost"
run_case "UD: a firewall, outbound" over_ud firewall a b
run_case "UD: a firewall, inbound" over_ud firewall b a
