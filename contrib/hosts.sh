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
#   create NAME [--mtu N] [--mtu-b N] [--gso-max-segs N] [--ipv6]
#                          the MTU is 9000 unless given; --ipv6 means IPv6 only
#   add NAME-X             makes one host with no network; X is one character
#   destroy NAME           removes them all, and ends what still runs on them
#   address HOST           prints its address
#   exec HOST COMMAND...   runs a command there
#   rsh HOST WORD...       the same, but as ssh does: by a shell, in a bare
#                          environment
#   loss NAME PERCENT [MATCH]
#                          drops that share of the packets that arrive on
#                          either eth0 and fit an nftables MATCH (default: UDP)
#   dropped NAME           prints how many were dropped since then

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
}

do_create() {
    local name=$1 mtu=9000 mtu_b='' segs='' net=198.18.0. length=24
    shift

    while (($# > 0)); do
        case $1 in
        --mtu) mtu=$2 && shift ;;
        --mtu-b) mtu_b=$2 && shift ;;
        --gso-max-segs) segs=$2 && shift ;;
        --ipv6) net=fd00:efa:: length=64 ;;
        *) die "unknown option '$1'" ;;
        esac
        shift
    done

    do_add "$name-a"
    do_add "$name-b"
    ip -n "$name-a" link add eth0 type veth peer name eth0 netns "$name-b"
    set_up "$name-a" "${net}1/$length" "$mtu" "$segs"
    set_up "$name-b" "${net}2/$length" "${mtu_b:-$mtu}" "$segs"
    wait_until_up "$name-a"
    wait_until_up "$name-b"
}

do_destroy() {
    local host

    for host in "/run/netns/$1"-?; do
        [ -e "$host" ] || continue
        host=${host##*/}
        ip netns pids "$host" | xargs -r kill -KILL 2>/dev/null || true
        ip netns delete "$host"
    done
    rm -f "/run/$1.hosts" "/run/$1"-?.boot_id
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

if (($# >= 2)) && declare -F "do_$1" >/dev/null; then
    "do_$1" "${@:2}"
else
    print_usage >&2
    exit 1
fi
