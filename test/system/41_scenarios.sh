#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# What networks do to a running job over UDP: narrow paths, outages, and hosts
# with many devices.

# shellcheck source=test/system/runners.sh
. "$(dirname "$0")/runners.sh"

black_hole() {
    hosts_create --gso-max-segs 1
    loss_set 100 'meta l4proto udp meta length > 1500'
    mpi_check --max-size 1M
    expect_recovered
    expect mtu_reductions "$(counter mtu_reductions)" -gt 0
}

# The kernel refuses what is too large, as after a router's ICMP message.
narrow_route() {
    hosts_create --gso-max-segs 1
    on a ip route add "$ADDR_B" dev eth0 mtu lock 1400
    mpi_check --max-size 1M
    expect mtu_reductions "$(counter mtu_reductions)" -gt 0
}

has_dropped() {
    (($(loss_dropped) > 0))
}

# Usage: has_refused_over COUNT
has_refused_over() {
    (($(kernel_counter IpOutNoRoutes) > $1))
}

drop_all() {
    loss_set 100
    await has_dropped
    sleep 2
    loss_set 0
}

# A host that has only lost its carrier takes packets without a word, and the
# other may have nothing to send. So both go down, until one has been refused.
link_down() {
    local before

    # Any look-up of a missing route has counted, as when the job started
    before=$(kernel_counter IpOutNoRoutes)
    on a ip link set eth0 down
    on b ip link set eth0 down
    loss_set 0
    await has_refused_over "$before"
    on b ip link set eth0 up
    sleep 2
    on a ip link set eth0 up
}

# Usage: outage BYTES SIZE COMMAND
# Once a host has received BYTES, nftables holds the job there for COMMAND. So
# the job cannot end first, however late that starts.
outage() {
    local helper

    hosts_create
    mpi_build_check
    loss_set 100 "meta l4proto udp quota over $1 bytes"
    {
        await has_dropped
        "$3"
    } &
    helper=$!
    mpi_check --max-size "$2"
    wait "$helper"
    expect tx_resends "$(counter tx_resends)" -gt 0
    expect peer_failures "$(counter peer_failures)" -eq 0
    [ "$3" != link_down ] || expect tx_errors "$(counter tx_errors)" -gt 0
}

# Usage: all_up a|b COUNT. A device may report its carrier up to a second late.
all_up() {
    (($(on "$1" ip -oneline link | grep -c 'state UP') == $2))
}

# Usage: add_devices COUNT. Adds eth1 and on, each in a subnet of its own.
add_devices() {
    local i

    for ((i = 1; i <= $1; i++)); do
        echo "link add eth$i mtu 9000 type veth peer name eth$i mtu 9000 netns $HOST_B"
    done | on a ip -batch -
    for ((i = 1; i <= $1; i++)); do
        echo "address add 198.18.$i.1/24 dev eth$i"$'\n'"link set eth$i up"
    done | tee commands | on a ip -batch -
    sed 's|\.1/24|.2/24|' commands | on b ip -batch -
    await all_up a $(($1 + 1))
    await all_up b $(($1 + 1))
}

two_devices() {
    local device

    hosts_create
    add_devices 31
    DEVICE_A=eth3,eth7 DEVICE_B=eth3,eth7 CARRIER=link=udp
    perftest_run tag_bw 8388608 10
    for device in eth3 eth7; do
        expect "the bytes on $device" "$(counter tx_bytes "device=$device")" \
            -ge $((8388608 * 10 / 4))
    done
}

# Not by ucx_perftest, which in UCX 1.13 takes addresses of 2 KiB at most.
many_devices() {
    hosts_create
    add_devices 31
    on a ip link set eth5 down
    # Its other end goes on looking alive for up to a second
    await on b grep -q down /sys/class/net/eth5/operstate
    DEVICE_A='' DEVICE_B='' CARRIER=link=udp
    mpi_check --max-size 1M
    expect "the interfaces on the dead device" \
        "$(counter_lines device=eth5 | wc -l)" -eq 0
}

# Each host's address is outside the other's subnet.
routed_subnets() {
    hosts_create
    on b ip address flush dev eth0
    ADDR_B=198.19.0.2
    on b ip address add "$ADDR_B/24" dev eth0
    on a ip route add 198.19.0.0/24 via "$ADDR_B" dev eth0 onlink
    on b ip route add default via "$ADDR_A" dev eth0 onlink
    DEVICE_A='' DEVICE_B=''
    perftest_run tag_bw 1048576 20
}

# The senders share 1 Gbit/s with a short queue, and have the socket buffer that
# many hosts allow at most.
bottleneck() {
    local senders=() port

    hosts_create
    on a tc qdisc add dev eth0 root tbf rate 1gbit burst 32k limit 256k
    for ((port = 0; port < 4; port++)); do
        (
            PERFTEST_PORT=$((14000 + port))
            CASE_DIR=$CASE_DIR/$port
            mkdir -p "$CASE_DIR/stats"
            UCX_EFA_STATS=$CASE_DIR/stats/%h.%p UCX_EFA_SOCKET_BUFFER=208k \
                perftest_run tag_bw 4194304 8 -E sleep
            expect "the resends in 100 packets" \
                $((100 * $(counter tx_resends) / $(counter tx_packets))) -le 25
        ) &
        senders+=($!)
    done
    for port in "${senders[@]}"; do
        wait "$port"
    done
    expect "the times that the bottleneck was reached" \
        "$(on a tc -s -j qdisc show dev eth0 | jq '.[0].overlimits')" -gt 0
}

# Not ucp_get: perftest's target would wait for an event of each get, which the
# application is not told of, here as on RDMA.
sleeping() {
    local test

    hosts_create
    for test in tag_lat tag_bw ucp_am_lat; do
        perftest_run "$test" 8 200 -E sleep
        perftest_run "$test" 1048576 5 -E sleep
    done
}

run_case "an MTU black hole" black_hole
run_case "a route with a smaller MTU" narrow_route
run_case "an outage of 2 s at first contact" outage 1 64K drop_all
run_case "an outage of 2 s in mid-transfer" outage 8000000 2M drop_all
run_case "the link down for 2 s" outage 8000000 2M link_down
run_case "a large transfer uses both of two named devices" two_devices
run_case "32 devices, one of them down" many_devices
run_case "hosts in different subnets" routed_subnets
run_case "four senders share a bottleneck" bottleneck
run_case "ucx_perftest -E sleep" sleeping
