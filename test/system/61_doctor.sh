#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# ucx_efa_info on one host, and between two.

# shellcheck source=test/system/watching.sh
. "$(dirname "$0")/watching.sh"

# Usage: expect_problem SEVERITY PROBLEM_REGEX REMEDY_REGEX
expect_problem() {
    expect_json "any(.problems[]; .severity == \"$1\" and
        (.problem | test(\"$2\")) and (.remedy | test(\"$3\")))"
}

# Usage: expect_device NAME LINK FILTER
expect_device() {
    expect_json "any(.devices[]; .device == \"$1\" and .link == \"$2\" and $3)"
}

# Usage: check STATUS COMMAND... Captures the doctor's JSON, after COMMAND.
check() {
    capture "${@:2}" "$INFO" --json
    expect "the status" "$STATUS" -eq "$1"
    expect_json ".ready == ($1 == 0)"
}

command_line() {
    local words

    for words in --bogus -x word --client '--pid 0' '--pid 1,x' '--json=1' \
        '--server --port 65536' '--port 1' '--timeout nan' '--timeout 0' --all \
        '--server --pid 1' '--client a --bind b' '--stats a --strict'; do
        # shellcheck disable=SC2086 # several words
        capture "$INFO" $words
        expect_one_line 2 '^ucx_efa_info: .*; see ucx_efa_info --help$'
    done
}

udp_host() {
    hosts_create
    on a ip link add idle0 type veth peer name bare0
    on a ip link set bare0 up
    # The kernel may take a second to notice that its other end is down
    await on a grep -q down /sys/class/net/bare0/operstate

    check 0 on a
    expect_json ".ucx.version == \"$(ucx_info -v | grep -m 1 -oE '1\.[0-9.]+')\"
        and .plugin.matches and (.plugin.path | startswith(\"$(
            realpath "$EFA_PREFIX")\"))"
    expect_json '[.links[] | select(.used) | .link] == ["udp"]'
    expect_device eth0 udp '.used and .mtu == 8960 and (.reliable | not)'
    expect_device idle0 udp '.reason == "it is down"'
    expect_device bare0 udp '.reason == "it has no carrier"'

    # The same under the launcher, and as a table that counters do not disturb
    on a env UCX_EFA_STATS=stdout UCX_NET_DEVICES=eth0 "$EFA_RUN" "$INFO" >output
    expect_output '^eth0 +udp +yes +8960 '
    expect_output '^lo +udp +no .* UCX_NET_DEVICES leaves it out$'
    expect_output '^Ready: 0 errors'
    expect_no_output efa_stats
}

socket_buffer() {
    hosts_create
    check 0 on a env UCX_EFA_SOCKET_BUFFER=64k
    expect_json '.problems == [] and .limits.socket_buffer_granted == 65536'
}

small_socket_buffer() {
    (($(cat /proc/sys/net/core/rmem_max) < 400 << 20)) ||
        skip "net.core.rmem_max allows nearly any buffer"
    hosts_create
    check 0 on a env UCX_EFA_SOCKET_BUFFER=512m
    expect_problem warning 'of the 524288 KiB' 'rmem_max=536870912'
    capture on a env UCX_EFA_SOCKET_BUFFER=512m "$INFO" --strict
    expect "the status" "$STATUS" -eq 1
}

bad_settings() {
    hosts_create
    check 1 on a env UCX_EFA_LINKS=tcp
    expect_problem error "invalid UCX_EFA_LINKS 'tcp'" 'allowed are auto'
    check 1 on a env UCX_EFA_LINKS=srd
    expect_problem error 'no device is left' .
    check 1 on a env UCX_EFA_TIMEOUT=1ms
    expect_problem error 'invalid UCX_EFA_TIMEOUT' 'allowed are'
    check 1 on a env UCX_EFA_IP_VERSION=5
    expect_problem error 'Invalid value for IP_VERSION' 'Expected: auto, 4 or 6'
    expect_json '(.problems | length) == 1 and .devices == []'
    check 1 on a env 'UCX_NET_DEVICES=a"b\c'
    expect_problem error 'no device is left' .
    check 1 on a env UCX_TLS=tcp,sm
    expect_problem error 'UCX_TLS=tcp,sm leaves out efa' 'add efa'
    check 0 on a env UCX_TLS=^tcp UCX_NET_DEVICES=lo
    expect_problem warning 'only the loopback' .
}

job_counters() {
    local path

    INFO=${EFA_RUN%/*}/ucx_efa_info
    hosts_create
    echo "a job's line" >stats/job
    check 0 on a env UCX_EFA_STATS=stats/job
    check 0 on a env UCX_EFA_STATS=file:stats/%p
    check 0 on a env "HOME=$PWD" 'UCX_EFA_STATS="~/stats/home"'
    expect "the files of counters" "$(grep -r '' stats)" = "stats/job:a job's line"

    for path in missing/file missing/ stats; do
        check 1 on a env "UCX_EFA_STATS=$path"
        expect_problem error "cannot write to UCX_EFA_STATS '$path'" 'allowed are'
    done
}

# Characters of each length; then a stray byte, one that is cut short, one that
# is too long for its value, a surrogate, and one beyond Unicode
bad_text() {
    printf 'efa_stats device=%b link=%b\n' 'aé€𝄞' \
        '\x80,\xe2\x82,\xc0\xaf,\xed\xa0\x80,\xf4\x90\x80\x80,\xff' >line
    "$INFO" --stats line --json | python3 -c '
import json, sys
row = json.loads(sys.stdin.buffer.read().decode())["interfaces"][0]
assert row["device"] == "a\xe9\u20ac\U0001d11e", row
assert row["link"].replace("\ufffd", "?") == "?,??,??,???,????,?", row'
}

# Usage: name_without_port IS_ENOUGH
name_without_port() {
    INFO=${EFA_RUN%/*}/ucx_efa_info
    hosts_create
    check 0 on a env UCX_NET_DEVICES=rdmap0s6:1,rdmap1s6 "$EMU" --profile c5n --devices 3
    expect_device rdmap0s6:1 srd .used
    expect_device rdmap1s6:1 srd ".used == $1"
    expect_device rdmap2s6:1 srd '.used == false'
}

emulated_devices() {
    hosts_create
    check 0 on a "$EMU" --profile p4d --devices 2
    expect_json '[.links[] | select(.used) | .link] == ["srd"]'
    expect_device rdmap1s6:1 srd '.used and .reliable and .rdma_read'
    expect_device rdmap1s6:1 ud '(.used or .reliable) | not'
    expect_device eth0 udp '.used | not'
    expect_json '.problems == []'

    check 0 on a "$EMU" --profile c5n --memlock 2M
    expect_device rdmap0s6:1 srd '.used and (.rdma_read | not)'
    expect_problem warning 'may lock only 2048 KiB' 'ulimit -l'

    check 1 on a "$EMU" --profile c5n --memlock 16K
    expect_problem error 'cannot register .* packet buffers' 'ulimit -l'

    check 0 on a "$EMU" --profile c5n --devices 2 --fail-command 1
    expect_json 'any(.devices[]; .reason // "" | test("cannot open it"))'
    expect_problem warning 'skipping the device' .
}

# A copy of the installation, which also shows that it can be moved
broken_installation() {
    hosts_create
    cp -a "$EFA_PREFIX" 'a prefix'
    INFO="$CASE_DIR/a prefix/bin/ucx_efa_info"
    check 0 on a
    expect_json '.plugin.path | test("/a prefix/")'

    find 'a prefix' -name 'libuct_efa.so*' -delete
    check 1 on a
    expect_problem error 'not loaded: .*libuct_efa' reinstall
}

upgraded_ucx() {
    need_conda_env
    hosts_create
    check 1 on a env "LD_LIBRARY_PATH=$CONDA_ENV/lib"
    expect_json '(.ucx.version | startswith("1.22")) and (.plugin.matches | not)'
    expect_problem error 'built for UCX .* is UCX 1.22' 'rebuild efa'
}

#
# Paths
#

# Usage: test_path STATUS [OPTION...]
# Captures the client on a. The server, on b, must find the same.
test_path() {
    local server status=0

    on b env UCX_EFA_STATS=stderr "${WRAPPER[@]}" "$INFO" --server --json \
        >server.json 2>stats/b &
    server=$!
    await grep -qs waiting stats/b
    # shellcheck disable=SC2016 # for the inner shell
    capture on a sh -c 'UCX_EFA_STATS=stderr exec "$@" 2>stats/a' - \
        "${WRAPPER[@]}" "$INFO" --client "$ADDR_B" --json "${@:2}"
    wait "$server" || status=$?
    expect "the client's status" "$STATUS" -eq "$1"
    expect "the server's status" "$status" -eq "$1"
    expect "the server's findings" "$(jq -c .paths server.json)" = \
        "$(jq -c .paths output)"
}

sound_path() {
    hosts_create "$@"
    test_path 0
    expect_json "[.paths[].from] == [\"$HOST_A\", \"$HOST_B\"]"
    expect_json 'all(.paths[]; .reachable and .answered and .mtu > 8900 and
        .mtu == .device_mtu and .packets > 0 and .latency_us > 0)'
    expect_json '.unpaired == [{client_device: "lo",
        reason: "a loopback device reaches only itself"}]'
    expect_carried 4 "$(jq '[.paths[].packets] | add * 8' output)"
}

lossy_path() {
    hosts_create --mtu 1500 --gso-max-segs 1
    drop_on b eth0 'meta l4proto udp numgen inc mod 20 == 7'
    test_path 0 --timeout 20
    expect_json '.paths[0] | .loss_percent > 3 and .loss_percent < 7'
    expect_problem warning "from $HOST_A .* are lost" 'ip -s link'
}

narrow_path() {
    hosts_create --gso-max-segs 1
    drop_on b eth0 'meta l4proto udp meta length > 1500'
    test_path 0 --timeout 20
    expect_json '.paths[0] | .mtu < 1500 and .device_mtu == 8960'
    expect_problem warning "from $HOST_A .* shrink from 8960" 'raise the MTU'
}

# The receiver tells over TCP what has arrived, so a process that stalls for longer
# than the timeout changes no finding. Only the kernel must be that quick.
one_way_firewall() {
    hosts_create
    drop_on a eth0 'meta l4proto udp'
    test_path 1 --timeout 2
    expect_json '[.paths[] | [.reachable, .answered]] ==
        [[true, false], [false, false]]'
    expect_problem error "from $HOST_B .* nothing arrives" .
}

different_links() {
    hosts_create
    # shellcheck disable=SC2016 # for the inner shell
    WRAPPER=(bash -c '[[ $HOSTNAME == *-b ]] || set -- "$0" --profile c5n "$@"
        exec "$@"' "$EMU")
    test_path 1
    expect_json '.paths == [] and (.unpaired[0].reason | test("another link"))'
    expect_problem error 'no device of this host is in reach' .
}

emulated_path() {
    emulated_hosts c5n p5
    test_path 0
    expect_json '(.paths | length) == 2 and
        all(.paths[]; .link == "srd" and .answered and .mtu == 8928)'
    expect_carried 4 "$(jq '[.paths[].packets] | add * 8' output)"
    expect_device_respected
}

no_unix_sockets() {
    local server

    hosts_create
    # shellcheck disable=SC2016 # for the inner shell
    check 0 on a sh -c 'mount -t tmpfs -o ro none /dev/shm && exec "$@"' -
    expect_device eth0 udp '.mtu == 8960'

    cc -shared -fPIC -o sandbox.so -x c - <<'END'
#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
int socket(int domain, int type, int protocol)
{
    errno = EAFNOSUPPORT;
    return (domain == AF_UNIX) ? -1 : syscall(SYS_socket, domain, type, protocol);
}
END
    WRAPPER=(env "LD_PRELOAD=$PWD/sandbox.so")
    check 0 on a "${WRAPPER[@]}"
    expect_device eth0 udp '.used and .mtu == null'
    expect_problem warning 'cannot be watched' 'allows Unix sockets'

    "$HOSTS_SH" exec "$HOST_B" "$INFO" --server 2>server.log &
    server=$!
    await grep -qs waiting server.log
    capture on a "${WRAPPER[@]}" "$INFO" --client "$ADDR_B"
    expect_one_line 3 "a path test needs .* allows Unix sockets"
    wait "$server" || true
}

no_server() {
    local server

    hosts_create
    capture on a "$INFO" --client "$ADDR_B" --timeout 200ms
    expect_one_line 3 "cannot connect to TCP port 13338 of $ADDR_B: .*--server"

    on b "$INFO" --server --port 4000 --bind "$ADDR_B" 2>server.log &
    server=$!
    await grep -qs waiting server.log
    capture on b "$INFO" --server --port 4000
    expect_one_line 3 'cannot listen on TCP port 4000 .* in use'

    # A stray connection does not end it
    on a bash -c "echo 'GET /' >/dev/tcp/$ADDR_B/4000"
    await grep -q ignoring server.log
    capture on a "$INFO" --client "$HOST_B" --port 4000
    expect "the status" "$STATUS" -eq 0
    expect_output "^$HOST_B +eth0 +$HOST_A +eth0 +yes +yes +8960 "
    wait "$server"
}

run_case "a wrong command line" command_line
run_case "a host with UDP" udp_host
run_case "a socket buffer that is granted" socket_buffer
run_case "a socket buffer that is cut short" small_socket_buffer
run_case "settings that stop a job" bad_settings
run_case "a job's file of counters is left alone" job_counters
CASE_LIMIT=900 run_case "1.22: a job's file of counters is left alone" \
    with_new_ucx job_counters
run_case "text that is not UTF-8" bad_text
run_case "a device named without its port" name_without_port false
CASE_LIMIT=900 run_case "1.22: a device named without its port" \
    with_new_ucx name_without_port true
run_case "emulated devices, and their troubles" emulated_devices
run_case "a moved and a broken installation" broken_installation
CASE_LIMIT=900 run_case "a UCX upgraded under the plugin" upgraded_ucx
run_case "a sound path" sound_path
run_case "a sound path over IPv6" sound_path --ipv6
CASE_LIMIT=120 run_case "a lossy path" lossy_path
CASE_LIMIT=120 run_case "a path narrower than its ends" narrow_path
run_case "a firewall in one direction" one_way_firewall
run_case "hosts on different links" different_links
run_case "a path over emulated SRD" emulated_path
run_case "a sandbox without Unix sockets" no_unix_sockets
run_case "no server, a taken port and a stray client" no_server
