#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Networks that are unusual or broken, and bad settings.

# shellcheck source=test/system/runners.sh
. "$(dirname "$0")/runners.sh"

ipv6_only() {
    hosts_create --ipv6 --mtu 1500 --gso-max-segs 1
    perftest_run tag_bw 1048576 20
    mpi_check_lossy 1 --max-size 2M
}

# Host b's veth drops the frames that exceed its MTU.
unequal_mtus() {
    hosts_create --mtu 9000 --mtu-b 1500 --gso-max-segs 1
    mpi_check --max-size 2M
    expect "the number of IP fragments" "$(kernel_counter IpFragCreates)" -eq 0
}

# UCX would rather use lo or docker0, if it took the peer's for its own.
same_private_addresses() {
    local host

    hosts_create --mtu 1500
    for host in a b; do
        on "$host" ip link add docker0 mtu 9000 type bridge
        on "$host" ip link add inner mtu 9000 master docker0 up type veth \
            peer name container mtu 9000
        on "$host" ip link set container up
        on "$host" ip address add 172.17.0.1/16 dev docker0
        on "$host" ip link set docker0 up
        await on "$host" grep -qx up /sys/class/net/docker0/operstate
    done

    DEVICE_A='' DEVICE_B=''
    perftest_run tag_bw 1048576 20

    # Ranks of one host may use any device. Each sends the largest message to
    # the other host.
    mpi_build_check
    mpi_capture mpirun "$PROGRAM" --max-size 2M
    expect_carried 4 $((4 * 2 * 1048576))
    CARRIER=efa_stats mpi_expect_passed
}

# Usage: firewalled [one-way]. The launcher's TCP passes. A rank that is off its
# CPU for half the timeout is reported as lost, so that is not the shortest.
firewalled() {
    local start

    hosts_create
    loss_set 100 "meta l4proto udp ${1:+ip daddr $ADDR_B}"
    mpi_build_check

    start=$SECONDS
    UCX_EFA_TIMEOUT=3s mpi_capture mpirun "$PROGRAM" --max-size 1K
    expect "the job's status" "$STATUS" -ne 0
    expect "the seconds it took" $((SECONDS - start)) -le 30
    expect "the number of packets dropped by nftables" "$(loss_dropped)" -gt 0
    expect_no_output 'mpi_check: (passed|FAILED)'
    expect_output "$HOST_A:.*${ADDR_B//./\\.}|$HOST_B:.*${ADDR_A//./\\.}"
    expect_output '[Ff]irewall'
}

port_range() {
    hosts_create
    loss_set 100 'udp dport != 41000-41009'
    UCX_EFA_PORT_RANGE=41000-41009 mpi_check --max-size 64K
    expect "the number of packets outside the range" "$(loss_dropped)" -eq 0
}

# Usage: refused VARIABLE=VALUE REGEX...
# The program fails without a crash, and some line matches each REGEX.
refused() {
    local pattern

    hosts_create
    capture on a env "$1" UCX_TLS=efa "$EFA_RUN" ucx_perftest -l -t tag_lat -n 10
    expect "the status" "$STATUS" -ne 0
    expect_no_output 'Caught signal|Assertion|Fatal|backtrace'
    for pattern in "${@:2}"; do
        expect_output "$pattern"
    done
}

run_case "hosts with IPv6 alone" ipv6_only
run_case "MTU 9000 against 1500" unequal_mtus
run_case "lo and docker0 with the same addresses" same_private_addresses
run_case "a firewall both ways ends the job" firewalled
run_case "a firewall one way ends the job" firewalled one-way
run_case "UCX_EFA_PORT_RANGE gets through a firewall" port_range
run_case "UCX_EFA_LINKS=bogus is refused" refused UCX_EFA_LINKS=bogus \
    'LINKS.*bogus|bogus.*LINKS' 'auto.*udp|udp.*auto'
run_case "UCX_EFA_PORT_RANGE=70000 is refused" refused \
    UCX_EFA_PORT_RANGE=70000 'PORT_RANGE.*70000|70000.*PORT_RANGE' 65535
run_case "UCX_EFA_TIMEOUT=soon is refused" refused UCX_EFA_TIMEOUT=soon \
    'TIMEOUT.*soon|soon.*TIMEOUT'
