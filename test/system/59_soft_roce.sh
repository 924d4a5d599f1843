#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# The UD link on a real kernel's Soft-RoCE. The script runs itself again inside
# contrib/rxe_vm.sh, where host a uses rxe0 and host b uses rxe1. The machine is
# emulated and slow, so the sizes are small and the limits long.
#
#   EFA_RXE_ALL=1  adds the cases that take minutes

# shellcheck source=test/system/runners.sh
. "$(dirname "$0")/runners.sh"

VM_LIMIT=1800
CASE_LIMIT=400

# Compiles here, where that is quick, and counts the guest's results as ours.
run_in_guest() {
    local script status=0

    if [ "$(dpkg --print-architecture 2>/dev/null)" != amd64 ]; then
        report SKIP "Soft-RoCE" "needs Debian on x86-64"
        return
    fi

    script=$(realpath "$0")
    mpi_build_check
    need_gtest
    : >"$SCRIPT_DIR/results"
    EFA_RESULTS=$SCRIPT_DIR/results env -C "$SCRIPT_DIR" \
        timeout --foreground "$VM_LIMIT" "$EFA_TOP/contrib/rxe_vm.sh" \
        bash "$script" --in-guest "$PROGRAM" || status=$?
    cat "$SCRIPT_DIR/results" >>"${EFA_RESULTS:-/dev/null}"
    if ((status != 0)) && ! grep -q ^FAIL "$SCRIPT_DIR/results"; then
        report FAIL "the virtual machine" "status $status"
    fi
    return "$status"
}

if [ "${1-}" != --in-guest ]; then
    run_in_guest
    exit
fi

cp "$2" "$SCRIPT_DIR"

# Making hosts takes seconds here, so they go by a name that outlasts each case
HOSTS=roce hosts_create
export UCX_EFA_LINKS=ud
DEVICE_A=rxe0:1 DEVICE_B=rxe1:1 CARRIER=link=ud

# shellcheck disable=SC2016 # for the inner shell
WRAPPER=(bash -c '[[ $HOSTNAME == *-a ]]; UCX_NET_DEVICES=rxe$?:1 exec "$@"' -)

# Usage: loss_set PERCENT [NFTABLES_MATCH]
# RoCE does not pass the hosts' eth0. This also counts its packets by IP version.
loss_set() {
    local chance=

    (($1 == 100)) || chance="numgen random mod 100 < $1"
    nft -f - <<END
flush ruleset
table inet roce {
    counter dropped {}
    counter ipv4 {}
    counter ipv6 {}
    chain input {
        type filter hook input priority 0
        iifname != "roce*" accept
        udp dport 4791 meta nfproto ipv4 counter name ipv4
        udp dport 4791 meta nfproto ipv6 counter name ipv6
        udp dport 4791 ${2-} $chance counter name dropped drop
    }
}
END
}

# Usage: wire_count dropped|ipv4|ipv6
wire_count() {
    nft list counter inet roce "$1" | awk '$1 == "packets" { print $2 }'
}

loss_dropped() {
    wire_count dropped
}

# Usage: over 4|6 PERCENT COMMAND...
# The command's packets cross the veth, by that version of IP and with that loss.
over() {
    export UCX_EFA_IP_VERSION=$1
    HOSTS=${HOST_A%-a}
    loss_set "$2"
    "${@:3}"
    expect "packets of IPv$1" "$(wire_count "ipv$1")" -gt 100
    expect "packets of the other version" "$(wire_count "ipv$((10 - $1))")" -eq 0
    (($2 == 0)) || expect_recovered
}

# Host b's port follows its network device, down to 1024.
unequal_mtus() {
    trap 'ip link set roce1 mtu 9000' EXIT
    ip link set roce1 mtu 1500
    perftest_run tag_bw 100000 20
    expect mtu_reductions "$(counter mtu_reductions)" -eq 0
}

black_hole() {
    loss_set 100 'meta length > 1500'
    perftest_run tag_bw 100000 20
    expect_recovered
    expect mtu_reductions "$(counter mtu_reductions)" -gt 0
}

# Usage: googletest PATTERN... Both nodes of a case use rxe0.
googletest() {
    local IFS=:

    capture env -u UCX_EFA_STATS "$GTEST" \
        --gtest_color=no --gtest_brief=0 --gtest_filter="base_iface.*:$*"
    expect "the status" "$STATUS" -eq 0
    expect_output '^link=ud device=rxe0:1 '
}

# Usage: if_all COMMAND...
if_all() {
    [ -n "${EFA_RXE_ALL-}" ] || skip "takes minutes; EFA_RXE_ALL=1 runs it"
    "$@"
}

run_case "ucx_perftest, IPv4" over 4 0 perftest_run tag_bw 100000 20 -E sleep
run_case "ucx_perftest, IPv6, 3% loss" over 6 3 perftest_run ucp_get 100000 20
run_gtest_case "googletest" googletest 'base_atomic.every_*' 'base_fence.*'
run_case "MTU 9000 against 1500" if_all over 4 0 unequal_mtus
run_case "an MTU black hole" if_all over 4 0 black_hole
run_case "MPI, IPv6" if_all over 6 0 mpi_check --max-size 16K
run_case "MPI, IPv4, 1% loss" if_all over 4 1 mpi_check --max-size 16K
run_gtest_case "more of googletest" if_all googletest 'base_access.*' \
    'base_close.*' 'base_failure.*' 'base_flush.*'
