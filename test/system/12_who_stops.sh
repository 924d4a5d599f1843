#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# A fault in efa's devices or settings stops a job that asks for efa, and no
# other.

# shellcheck source=test/system/emulated.sh
. "$(dirname "$0")/emulated.sh"

# A command that gives the program after it the fault, and what is then logged
FAULT=()
CAUSE=

# How the plugin is loaded, if not by ucx_efa_run
LOADER=()

# Usage: start TRANSPORTS [NAME=VALUE...]
# Captures ucp_start with that UCX_TLS, or with none for "-".
start() {
    local transports=("UCX_TLS=$1")

    [ "$1" != - ] || transports=(-u UCX_TLS)
    need_program ucp_start -lucp
    capture "${FAULT[@]}" "${LOADER[@]:-$EFA_RUN}" env "${transports[@]}" \
        ${STACK:+"LD_LIBRARY_PATH=$STACK/lib"} "$PROGRAM" "${@:2}"
}

stops() {
    start "$@"
    expect "the status" "$STATUS" -eq 1
    expect_output "$CAUSE"
}

goes_on() {
    start "$@"
    expect "the status" "$STATUS" -eq 0
    expect_output 'resource .* (tcp|self)/'
    expect_no_output 'resource .* efa/'
}

goes_on_and_tells() {
    goes_on "$@"
    expect_output "$CAUSE"
}

goes_on_in_silence() {
    goes_on "$@"
    expect_no_output "efa[: ]|$CAUSE"
}

driverless() {
    make_driverless_sysfs
    FAULT=(env "SYSFS_PATH=$PWD/sys")
    CAUSE='is an EFA, but .*kernel modules'
}

each_way_to_ask() {
    local transports

    driverless
    for transports in efa efa,tcp 'tcp,\efa'; do
        stops "$transports"
    done
    for transports in - all ^sm; do
        goes_on_and_tells "$transports"
        expect "reports" "$(grep -c "$CAUSE" output)" -eq 1
    done
    for transports in self tcp ^efa ^sm,efa; do
        goes_on_in_silence "$transports"
    done

    stops - TLS=efa,tcp
    stops tcp TLS=efa,tcp
    goes_on_in_silence efa,sm,self TLS=tcp
    UCX_NET_DEVICES=lo stops efa,tcp
    UCX_NET_DEVICES=lo goes_on_and_tells all

    echo UCX_TLS=efa,tcp >ucx.conf
    stops -
    goes_on_in_silence tcp
    echo UCX_TLS=tcp >ucx.conf
    goes_on_in_silence -
}

without_loader() {
    driverless
    FAULT+=("UCX_PLUGIN_PATH=${EFA_RUN%/bin/*}/lib/ucx")
    LOADER=(env)
    stops efa,tcp
    goes_on_and_tells -
    goes_on self
    echo UCX_TLS=efa,tcp >ucx.conf
    stops -
}

# Usage: each_job CAUSE COMMAND...
each_job() {
    CAUSE=$1
    FAULT=("${@:2}")
    stops efa,tcp
    goes_on_and_tells tcp TLS=^ib
    goes_on tcp
}

bad_settings() {
    local setting

    for setting in LINKS=tcp IP_VERSION=5 TIMEOUT=1ms PORT_RANGE=1,2 \
        STATS=none/file; do
        each_job "ERROR .*UCX_EFA_${setting%=*}" env "UCX_EFA_$setting"
    done
}

dead_device() {
    fabric_create --profile c5n
    "$EMU" --ctl lose a
    each_job 'rdmap0s6: .*cannot open it' "$EMU" --host a
}

# The device is listed, but its memory domain does not open
no_protection_domain() {
    each_job 'rdmap0s6: out of protection domains' \
        "$EMU" --profile c5n --limits pd=0
}

one_dead_device() {
    fabric_create --profile c5n --devices 2
    "$EMU" --ctl lose a:1
    FAULT=("$EMU" --host a)
    CAUSE='rdmap1s6: skipping the device'

    start efa,tcp
    expect "the status" "$STATUS" -eq 0
    expect_output "$CAUSE"
    expect_output 'resource .* efa/rdmap0s6:1'
    UCX_NET_DEVICES=rdmap1s6:1,lo stops efa,tcp
    UCX_NET_DEVICES=rdmap1s6:1,lo goes_on_and_tells ^ib
    goes_on_in_silence tcp
}

# Nothing is wrong with a job that gives efa no device, or with a long list
sound_host() {
    local others

    FAULT=("$EMU" --profile c5n)
    UCX_NET_DEVICES=lo goes_on efa,tcp

    others=$(printf 'other%d,' {1..30})
    UCX_NET_DEVICES=${others}rdmap0s6:1 start "self,${others}efa"
    expect "the status" "$STATUS" -eq 0
    expect_output 'resource .* efa/rdmap0s6:1'
}

links_set_by_program() {
    FAULT=("$EMU" --profile c5n)
    # Later releases of UCX want the prefix
    start efa "${STACK:+EFA_}LINKS=udp"
    expect "the status" "$STATUS" -eq 0
    expect_output 'WARN +efa: using srd, .*cannot change UCX_EFA_LINKS'
}

doctor_explains() {
    local transports

    driverless
    for transports in all tcp efa; do
        UCX_TLS=$transports capture "${FAULT[@]}" "${EFA_RUN%/*}/ucx_efa_info"
        expect "the status" "$STATUS" -eq 1
        expect_output '^error: PCI device 0000:00:06.0 is an EFA'
        expect_output 'remedy: load the efa'
        expect_no_output 'going on'
    done
}

broken_plugin() {
    cp -a "${EFA_RUN%/bin/*}" copy
    echo text >copy/lib/ucx/libuct_efa.so.0
    LOADER=(copy/bin/ucx_efa_run)

    start - TLS=efa,tcp
    expect_one_line 125 '^efa: not loaded: '
    echo UCX_TLS=efa,tcp >ucx.conf
    start -
    expect_one_line 125 '^efa: not loaded: '
}

# Usage: on_both_releases NAME CASE
on_both_releases() {
    run_case "$1" "$2"
    CASE_LIMIT=900 run_case "1.22: $1" with_new_ucx "$2"
}

on_both_releases "no driver, and each way to choose transports" each_way_to_ask
on_both_releases "bad settings" bad_settings
run_case "a device that cannot be opened" dead_device
on_both_releases "one dead device of two" one_dead_device
on_both_releases "no protection domain is left" no_protection_domain
on_both_releases "a host without a fault" sound_host
on_both_releases "a program that sets the links is told" links_set_by_program
on_both_releases "ucx_efa_info explains, whatever UCX_TLS is" doctor_explains
on_both_releases "a plugin that cannot load, however efa is asked for" broken_plugin
CASE_LIMIT=900 run_case "1.22: without the loader" with_new_ucx without_loader
