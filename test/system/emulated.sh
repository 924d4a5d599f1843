# shellcheck shell=bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# For tests of the transport on emulated EFA devices. Source this in place of
# runners.sh.

# shellcheck source=test/system/runners.sh
. "$(dirname "${BASH_SOURCE[0]}")/runners.sh"

# Libraries for the programs on emulated_hosts to load first
PRELOAD=

# Further flags of efa_emu for host b of emulated_hosts
FLAGS_B=()

# Usage: fabric_create FLAG...
# Starts a fabric that lasts as long as the case. The flags of efa_emu are those
# of host a, and the defaults of other hosts.
fabric_create() {
    mkfifo fabric
    # shellcheck disable=SC2016 # for the inner shell
    "$EMU" --host a "$@" sh -c 'echo "$EFA_EMU_FABRIC" >fabric; exec sleep infinity' &
    EFA_EMU_FABRIC=$(cat fabric)
    export EFA_EMU_FABRIC EFA_EMU_HOST=a
}

# Usage: emu_counter NAME [HOST]. A code that never occurred counts as 0.
emu_counter() {
    "$EMU" --ctl stats "${2:-all}" |
        awk -F= -v name="$1" '$1 == name { value = $2 } END { printf "%.0f\n", value }'
}

# Usage: expect_emu NAME OPERATOR VALUE
expect_emu() {
    expect "the emulator's $1" "$(emu_counter "$1")" "$2" "$3"
}

# The programs have ended, and kept to the device's rules.
expect_device_respected() {
    local name

    for name in cq_overflows bad_arms code_{1,3,4,5,6,7,11,14,18}; do
        expect_emu "$name" -eq 0
    done
}

# Usage: emulated_hosts PROFILE_A PROFILE_B [FLAG...]
# Has the runners use two hosts, each with such a device.
emulated_hosts() {
    hosts_create
    fabric_create --profile "$1" "${@:3}"
    "$EMU" --host b --profile "$2" "${FLAGS_B[@]}" true

    # shellcheck disable=SC2016 # for the inner shell
    WRAPPER=(env "EFA_EMU_FABRIC=$EFA_EMU_FABRIC" bash -c
        'LD_PRELOAD+=${1:+:$1} exec "$0" --host "${HOSTNAME##*-}" "${@:2}"'
        "$EMU" "$PRELOAD")
    DEVICE_A=rdmap0s6:1
    DEVICE_B=rdmap0s6:1
    CARRIER=link=${UCX_EFA_LINKS:-srd}
}

# Makes the directory "sys", for SYSFS_PATH: a host with an EFA that has no driver.
make_driverless_sysfs() {
    local device=sys/bus/pci/devices/0000:00:06.0

    mkdir -p "$device"
    echo 0x1d0f >"$device/vendor"
    echo 0xefa1 >"$device/device"
}

# Usage: over_ud CASE...
over_ud() {
    export UCX_EFA_LINKS=ud
    "$@"
    expect "packets on ud" "$(counter tx_packets link=ud)" -gt 0
    expect "packets on srd" "$(counter tx_packets link=srd)" = none
}
