#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Usage: hosts.sh COMMAND ARGUMENT...
#
# Makes a pair of test hosts, NAME-a and NAME-b: network namespaces whose eth0
# devices are joined by veth, with no route to anywhere else. Each has its own
# host name and boot id, so MPI and UCX take it for a machine. Needs root.
#
#   create NAME [OPTION...]
#     --mtu N, --mtu-b N   the MTU is 9000 unless given
#     --gso-max-segs N     1 makes veth carry single packets, not whole batches
#     --no-offload         the same as a NIC does it that cannot segment, but
#                          joins what it receives, such as ENA; needs ethtool
#     --ipv6               IPv6 only
#     --router             puts the router NAME-r between the hosts
#     --delay US, --jitter US, --loss PERCENT, --rate MBIT, --queue KIB,
#     --mark KIB           any of these joins the hosts by wire.c instead. They
#                          hold for each direction. The queue is 256 KiB unless
#                          given, and ECN marks what finds more than --mark there
#   add NAME-X [ADDRESS]   makes one host with no network; X is one character. Give
#                          the address that it will have, if it will have a route:
#                          UCX looks up the host's name, and would wait for DNS
#   destroy NAME           removes them all, and ends what still runs on them
#   address HOST           prints its address
#   exec HOST COMMAND...   runs a command there
#   rsh HOST WORD...       the same, but as ssh does: by a shell, in a bare
#                          environment
#   loss NAME PERCENT [MATCH]
#                          drops that share of the packets that arrive on
#                          either eth0 and fit an nftables MATCH (default: UDP)
#   dropped NAME           prints how many were dropped since then
#   wire NAME              prints the wire's counts of packets
#
# With a router, whose device to-a leads to host a, and to-b to host b:
#
#   paths NAME COUNT MBIT  hashes each flow onto one of COUNT paths of that rate
#   cut NAME [to-a|to-b:PATH...]
#                          from now on just these paths, counted from 1, are dead
#   carried NAME           prints each path and the bytes that it has passed
#   narrow NAME MTU [silent]
#                          refuses larger packets; if silent, without ICMP
#   refused NAME cut|large prints how many packets the router dropped as such

set -euo pipefail
# shellcheck source=contrib/common.sh
. "$(dirname "$0")/common.sh"

PATH=$PATH:/usr/sbin:/sbin

# Usage: set_up HOST ADDRESS/LENGTH MTU GSO_MAX_SEGS
set_up() {
    local flags=()

    [[ $2 != *:* ]] || flags=(nodad)
    ip -n "$1" link set lo up
    ip -n "$1" link set eth0 mtu "$3" ${4:+gso_max_segs "$4"} up
    ip -n "$1" address add "$2" dev eth0 "${flags[@]}"
    echo "${2%/*} $1" >>"/run/${1%-?}.hosts"
}

# A link reports its carrier a moment after it is set up.
wait_until_up() {
    local try

    for ((try = 0; try < 250; try++)); do
        [[ $(ip -n "$1" link show eth0) != *'state UP'* ]] || return 0
        sleep 0.02
    done
    die "eth0 of $1 did not come up"
}

do_add() {
    ip netns add "$1"
    cat /proc/sys/kernel/random/uuid >"/run/$1.boot_id"
    [ -s "/run/${1%-?}.hosts" ] ||
        printf '127.0.0.1 localhost\n::1 localhost\n' >"/run/${1%-?}.hosts"
    [ -z "${2-}" ] || echo "$2 $1" >>"/run/${1%-?}.hosts"
}

# Usage: join_by_wire NAME ARGUMENT...; those of wire.c from the MTU on
# The wire runs on a host of its own, so that it ends with the others.
join_by_wire() {
    local program=$EFA_BUILD_ROOT/wire side

    if [ ! "$program" -nt "$EFA_TOP/contrib/wire.c" ]; then
        mkdir -p "$EFA_BUILD_ROOT"
        cc -O2 -Wall -Wextra -o "$program.$$" "$EFA_TOP/contrib/wire.c"
        mv "$program.$$" "$program"
    fi

    do_add "$1-w"
    ip netns exec "$1-w" "$program" "/run/$1.wire" "${@:2}"
    for side in a b; do
        ip -n "$1-w" link set dev $side netns "$1-$side" name eth0 txqueuelen 16384
        tc -n "$1-$side" qdisc replace dev eth0 root noqueue
    done
}

# Usage: attach_to_router NAME a|b ADDRESS/LENGTH MTU
attach_to_router() {
    local flags=()

    [[ $3 != *:* ]] || flags=(nodad)
    ip -n "$1-r" link set "to-$2" mtu "$4" up
    ip -n "$1-r" address add "$3" dev "to-$2" "${flags[@]}"
    ip -n "$1-$2" route add default via "${3%/*}"
}

# Usage: start_routing NAME
start_routing() {
    ip netns exec "$1-r" sysctl -qew net.ipv4.ip_forward=1 \
        net.ipv6.conf.all.forwarding=1 net.ipv6.conf.default.accept_dad=0
    ip netns exec "$1-r" nft -f - <<EOF
table inet router {
    counter cut {}
    counter large {}
    chain hash { type filter hook forward priority 0; }
    chain dead { type filter hook forward priority 1; }
    chain icmp_out { type filter hook output priority 0; }
}
EOF
}

do_create() {
    local name=$1 mtu=9000 mtu_b='' segs='' offload=1 medium=veth side
    local net_a=198.18.0. net_b=198.18.1. length=24
    local -A wire=([delay]=0 [jitter]=0 [loss]=0 [rate]=0 [queue]=256 [mark]=0)
    shift

    while (($# > 0)); do
        case $1 in
        --mtu) mtu=$2 && shift ;;
        --mtu-b) mtu_b=$2 && shift ;;
        --gso-max-segs) segs=$2 && shift ;;
        --no-offload) offload='' ;;
        --ipv6) net_a=fd00:efa:: net_b=fd00:efa:1:: length=64 ;;
        --router) medium+=+router ;;
        --delay | --jitter | --loss | --rate | --queue | --mark)
            wire[${1#--}]=$2 medium=${medium/veth/wire} && shift
            ;;
        *) die "unknown option '$1'" ;;
        esac
        shift
    done
    [[ $medium != wire+* ]] || die "--router does not go with a wire's options"
    mtu_b=${mtu_b:-$mtu}

    do_add "$name-a"
    do_add "$name-b"
    case $medium in
    veth)
        net_b=$net_a
        ip -n "$name-a" link add eth0 type veth peer name eth0 netns "$name-b"
        ;;
    wire)
        net_b=$net_a
        join_by_wire "$name" $((mtu > mtu_b ? mtu : mtu_b)) "${wire[delay]}" \
            "${wire[jitter]}" "${wire[loss]}" "${wire[rate]}" "${wire[queue]}" \
            "${wire[mark]}"
        ;;
    *)
        do_add "$name-r"
        start_routing "$name"
        for side in a b; do
            ip -n "$name-r" link add "to-$side" type veth peer name eth0 \
                netns "$name-$side"
        done
        ;;
    esac

    set_up "$name-a" "${net_a}1/$length" "$mtu" "$segs"
    set_up "$name-b" "${net_b}2/$length" "$mtu_b" "$segs"
    if [[ $medium == *router ]]; then
        attach_to_router "$name" a "${net_a}254/$length" "$mtu"
        attach_to_router "$name" b "${net_b}254/$length" "$mtu_b"
    fi

    for side in a b; do
        [ "$offload" ] || ip netns exec "$name-$side" ethtool -K eth0 \
            tx-udp-segmentation off tso off gro on >/dev/null
        # A tap has no state to wait for
        [ "$medium" = wire ] || wait_until_up "$name-$side"
    done
}

do_destroy() {
    local host

    for host in "/run/netns/$1"-?; do
        [ -e "$host" ] || continue
        host=${host##*/}
        ip netns pids "$host" | xargs -r kill -KILL 2>/dev/null || true
        ip netns delete "$host"
    done
    rm -f "/run/$1.hosts" "/run/$1.wire" "/run/$1"-?.boot_id
}

do_address() {
    awk -v host="$1" '$2 == host { print $1 }' "/run/${1%-?}.hosts"
}

# MPI tells machines apart by their names. UCX does so by their boot ids, and
# would use shared memory between hosts that have the same. The mounts are
# private, as "ip netns exec" makes a mount namespace.
do_exec() {
    # shellcheck disable=SC2016 # for the inner shell
    exec ip netns exec "$1" unshare --uts bash -c '
        hostname "$0" && mount --bind "/run/${0%-?}.hosts" /etc/hosts &&
            mount --bind "/run/$0.boot_id" /proc/sys/kernel/random/boot_id &&
            exec "$@"' "$@"
}

do_rsh() {
    do_exec "$1" env -i "PATH=$PATH" "HOME=${HOME:-/}" sh -c "${*:2}"
}

do_loss() {
    local match=${3:-meta l4proto udp} share chance='' host

    share=$(awk -v percent="$2" 'BEGIN { printf "%.0f", percent * 1000 }')
    ((share >= 100000)) || chance="numgen random mod 100000 < $share"
    for host in "$1-a" "$1-b"; do
        ip netns exec "$host" nft -f - <<EOF
table inet loss
delete table inet loss
table inet loss {
    counter dropped {}
    chain input {
        type filter hook input priority 0
        iifname eth0 $match $chance counter name dropped drop
    }
}
EOF
    done
}

do_dropped() {
    local host

    for host in "$1-a" "$1-b"; do
        ip netns exec "$host" nft list counter inet loss dropped
    done | awk '$1 == "packets" { sum += $2 } END { print sum + 0 }'
}

# A tap drops what the wire has not read in time, which is an overflow too.
do_wire() {
    local passed lost overflowed marked side unread

    read -r passed lost overflowed marked < <(od -An -v -w32 -tu8 "/run/$1.wire")
    for side in a b; do
        unread=$(ip netns exec "$1-$side" \
            cat /sys/class/net/eth0/statistics/tx_dropped)
        overflowed=$((overflowed + unread))
    done
    echo "passed=$passed lost=$lost overflowed=$overflowed marked=$marked"
}

# Usage: set_rules NAME CHAIN [RULE...]
set_rules() {
    local rule

    {
        echo "flush chain inet router $2"
        for rule in "${@:3}"; do
            echo "add rule inet router $2 $rule"
        done
    } | ip netns exec "$1-r" nft -f -
}

# A packet's mark is its path. The two directions hash apart, as in a fabric.
do_paths() {
    local device path classes

    for device in to-a to-b; do
        echo "qdisc add dev $device root handle 1: htb"
        for path in $(seq "$2"); do
            echo "class add dev $device parent 1: classid 1:$path htb" \
                "rate $3mbit burst 128k cburst 128k quantum 65536"
            echo "qdisc add dev $device parent 1:$path bfifo limit 512k"
        done
    done | tc -n "$1-r" -batch -

    classes=$(seq "$2" | sed 's/.*/& : 1:&/' | paste -sd ,)
    set_rules "$1" hash "meta l4proto { tcp, udp } meta mark set \
        jhash meta iif . meta l4proto . th sport . th dport mod $2 seed 1 offset 1 \
        meta priority set meta mark map { $classes }"
}

do_cut() {
    local path rules=()

    for path in "${@:2}"; do
        [[ $path =~ ^(to-[ab]):([0-9]+)$ ]] || die "'$path' is no path; try to-b:1"
        rules+=("oifname ${BASH_REMATCH[1]} meta mark ${BASH_REMATCH[2]} counter name cut drop")
    done
    set_rules "$1" dead "${rules[@]}"
}

do_carried() {
    tc -n "$1-r" -s qdisc show | awk '
        $1 == "qdisc" { path = $2 == "bfifo" ? $5 substr($7, 2) : "" }
        $1 == "Sent" && path { print path, $2 }' | sort -V
}

do_narrow() {
    local side address verdict=accept

    [ "${3-}" != silent ] || verdict=drop
    set_rules "$1" icmp_out \
        "icmp type destination-unreachable icmp code frag-needed counter name large $verdict" \
        "icmpv6 type packet-too-big counter name large $verdict"
    for side in a b; do
        address=$(do_address "$1-$side")
        ip -n "$1-r" route replace "$address" dev "to-$side" mtu lock "$2"
    done
}

do_refused() {
    ip netns exec "$1-r" nft list counter inet router "$2" |
        awk '$1 == "packets" { print $2 }'
}

if (($# >= 2)) && declare -F "do_$1" >/dev/null; then
    "do_$1" "${@:2}"
else
    print_usage >&2
    exit 1
fi
