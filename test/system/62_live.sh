#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Counters of running processes and from files, and the packet trace.

# shellcheck source=test/system/watching.sh
. "$(dirname "$0")/watching.sh"

export UCX_TLS=efa

# Usage: start a|b COMMAND... Runs it in the background, and sets PID.
start() {
    "$HOSTS_SH" exec "$HOSTS-$1" "${WRAPPER[@]}" "$EFA_RUN" "${@:2}" &
    PID=$!
}

# Usage: shows PID FILTER [OPTION...]. Whether that is true of its interface.
shows() {
    "$INFO" --pid "$1" --json "${@:3}" >output &&
        jq -e ".interfaces[0] | $2" output >/dev/null
}

# Usage: start_server a|b. It sleeps until messages come.
start_server() {
    need_program ucp_steps -lucp -lucs
    start "$1" "$PROGRAM" worker 'serve s'
    await test -e s
}

# Usage: switches PID. Prints how often its threads have left their cores.
switches() {
    awk '/ctxt_switches/ { sum += $2 } END { print sum }' /proc/"$1"/task/*/status
}

is_quiet() {
    local before

    before=$(switches "$1")
    sleep 0.3
    ((before == $(switches "$1")))
}

sleeping_and_computing() {
    local server

    hosts_create
    export UCX_NET_DEVICES=eth0
    start_server b
    server=$PID
    start a "$PROGRAM" worker 'connect s' 'send s 100 1000' 'sh touch sent; sleep 60'
    await test -e sent

    capture "$INFO" --pid "$server,$PID" --json --all
    expect "the status" "$STATUS" -eq 0
    expect_json "[.interfaces[].pid] == [$server, $PID]"
    expect_json '.interfaces[0].counters.rx_bytes > 100000 and
        .interfaces[1].counters.tx_bytes > 100000'
    expect_json ".interfaces[1].peers[0].peer | startswith(\"$ADDR_B:\")"
    expect_json 'all(.interfaces[]; .device == "eth0" and .peer_count == 1)'

    await shows "$PID" '.peers[0].state == "idle"' --all
    capture "$INFO" --pid "$PID" --all
    expect_output "^Process $PID, device eth0, link udp$"
    expect_output '^  tx_packets +[1-9]'
    expect_output "^$ADDR_B:[0-9]+ +idle "

    # Once the questions have ended, no thread runs at all
    await is_quiet "$server"
}

# With UCX's thread on the one core of a process that never stops polling
busy() {
    local core sent

    hosts_create
    core=$(taskset -cp $$ | grep -oE '[0-9]+$')
    perftest_command b -t tag_bw -s 1048576 -n 1000000000 -f
    "${COMMAND[@]}" &
    wait_for_listener $! "$PERFTEST_PORT"
    perftest_command a -t tag_bw -s 1048576 -n 1000000000 -f "$ADDR_B"
    taskset -c "$core" "${COMMAND[@]}" &
    PID=$!

    await shows "$PID" '.counters.tx_bytes > 2e6'
    for _ in 1 2 3 4 5; do
        shows "$PID" '.peers | length == 1' --all || fail "no peers: $(cat output)"
    done
    sent=$(jq '.interfaces[0].counters.tx_bytes' output)
    await shows "$PID" ".counters.tx_bytes > $sent + 1e7"
}

stuck_in_a_callback() {
    hosts_create
    need_uct_program uct_packets
    start a "$PROGRAM" stuck >log
    await grep -qs stuck log

    await shows "$PID" . --timeout 0.3
    expect_json '(.interfaces | length) == 2 and
        any(.interfaces[]; .peers == null and .counters.rx_bytes > 8000)'

    kill -STOP "$PID"
    await grep -q '^State:.T' "/proc/$PID/status"
    await is_quiet "$PID"
    capture "$INFO" --pid "$PID" --timeout 0.2
    expect_one_line 3 "process $PID does not answer; if it is stopped"
}

resending() {
    hosts_create
    export UCX_NET_DEVICES=eth0
    start_server b
    loss_set 100
    start a "$PROGRAM" worker 'connect s' 'send s 1 8' 'sh sleep 60'
    await shows "$PID" '.peers[0] | .state == "resending" and .probes > 1 and
        .unacked > 0 and .waited_ms > 0'
    capture "$INFO" --pid "$PID"
    expect_output '^Peers: 1, of which 1 in trouble$'
    expect_output "^$ADDR_B:[0-9]+ +resending "

    loss_set 0
    await shows "$PID" '.peers[0].state == "idle"' --all
}

backing_off() {
    fabric_create --profile p4d
    need_program ucp_steps -lucp -lucs
    "$EMU" --host b "$EFA_RUN" "$PROGRAM" worker 'serve s' &
    await test -e s
    "$EMU" --ctl faults rnr=100 a
    # shellcheck disable=SC2016 # for the inner shell
    "$EMU" --host a sh -c 'echo $$ >pid; exec "$@"' - "$EFA_RUN" "$PROGRAM" \
        worker 'connect s' 'send s 1 8' &
    await test -s pid
    await shows "$(cat pid)" '.link == "srd" and .counters.tx_backoffs > 0 and
        .peers[0].state == "backing-off"'
}

# Usage: ask_directly UID
# Tries each way to PID's socket, and prints the first word of any answer.
ask_directly() {
    local ways

    mapfile -t ways < <(find "/proc/$PID/fd" -lname '*/ucx_efa.*'
        on a grep -o '[^ ]*ucx_efa.*' /proc/net/unix)
    ((${#ways[@]} > 0)) || fail "the process has no socket"
    on a setpriv --reuid "$1" --regid "$1" --clear-groups /usr/bin/python3 -c '
import re, socket, sys
for way in sys.argv[1:]:
    reader = socket.socket(socket.AF_UNIX)
    if reader.connect_ex(re.sub("^@", "\0", way)) == 0:
        print(reader.makefile().read().split()[0])' "${ways[@]}"
}

other_users() {
    local owner=(setpriv --reuid 4001 --regid 4001 --clear-groups) file

    hosts_create
    need_program ucp_steps -lucp -lucs
    cp -a "$EFA_PREFIX" prefix
    chmod -R a+rwX "$CASE_DIR"
    chmod a+rx "$SCRIPT_DIR" "$PROGRAM"
    export UCX_NET_DEVICES=eth0 HOME=$CASE_DIR
    EFA_RUN=prefix/bin/ucx_efa_run INFO=prefix/bin/ucx_efa_info
    WRAPPER=("${owner[@]}")
    start_server a

    on a "${owner[@]}" "$INFO" --pid "$PID"
    "$INFO" --pid "$PID"
    capture on a setpriv --reuid 4002 "$INFO" --pid "$PID"
    expect_one_line 3 "cannot look into process $PID: .* as its user, or as root"
    expect "the answer to its user" "$(ask_directly 4001)" = interface
    expect "the answer to another" "$(ask_directly 4002)" = ''
    expect "the mode of the socket's file" \
        "$(find "/proc/$PID/fd" -lname '*/ucx_efa.*' -exec stat -Lc %a {} +)" = 600

    # Also from outside its network namespace
    "${owner[@]}" "$INFO" --pid "$PID"

    file=$(on a grep -m 1 -o '/.*ucx_efa.*' /proc/net/unix)
    kill -KILL "$PID"
    wait "$PID" || true
    [ ! -e "$file" ] || fail "$file is left"
}

# A stand-in for a process, which takes 50 ms to list its peers
slow_to_list() {
    python3 -c '
import os, socket, threading, time
def answer(reader):
    reader.send(b"interface\tmtu=1\ncounters\ttx_packets=1\n")
    time.sleep(0.05)
    reader.send(b"end\tpeer_count=7\n")
    reader.close()
listener = socket.socket(socket.AF_UNIX)
listener.bind("ucx_efa.0")
os.open("ucx_efa.0", os.O_PATH)
listener.listen()
os.unlink("ucx_efa.0")
open("ready", "w").close()
while True:
    threading.Thread(target=answer, args=listener.accept()[:1]).start()' &
    PID=$!
    await test -e ready
    shows "$PID" '.peer_count == 7' --timeout 20 || fail "no peers: $(cat output)"
}

wrong_processes() {
    capture "$INFO" --pid "$BASHPID"
    expect_one_line 3 'has no efa interface to watch'
    capture "$INFO" --pid 2147483647 --json
    expect_one_line 3 'there is no process 2147483647$'
}

stats_files() {
    local path

    hosts_create
    need_program ucp_steps -lucp -lucs
    on a env 'UCX_EFA_STATS=my stats' "$EFA_RUN" "$PROGRAM" worker
    capture "$INFO" --stats 'my stats' --json
    expect_json '([.interfaces[].device] | sort) == ["eth0", "lo"] and
        all(.interfaces[]; .counters.tx_packets == 0 and .pid > 0)'
    capture "$INFO" --stats 'my stats'
    expect_output '^Process [0-9]+, device eth0, link udp$'

    for path in missing stats; do
        capture "$INFO" --stats "$path"
        expect_one_line 3 "cannot read '$path': (No such file|Is a directory)"
    done
    capture "$INFO" --stats /dev/null
    expect_one_line 3 'holds no counters'

    mkfifo unread
    for path in missing/file stats unread; do
        capture on a env "UCX_EFA_STATS=$path" "$EFA_RUN" "$PROGRAM" worker
        expect "the number of lines logged" "$(grep -c ' UCX ' output)" -eq 1
        expect_output "ERROR efa: cannot write to UCX_EFA_STATS '$path': .*; allowed"
        expect_output '^worker: Invalid parameter$'
    done
}

packet_trace() {
    local type

    hosts_create
    send_every_type UCX_LOG_LEVEL=data 'UCX_LOG_FILE_FILTER=*efa_trace.c' \
        UCX_LOG_FILE=trace.%p
    cat trace.* >trace
    expect "the packets sent" "$(grep -c ' efa lo: TX to 127' trace)" -eq \
        "$(counter tx_packets)"
    expect "the packets received" "$(grep -c ' efa lo: RX from ' trace)" -eq \
        "$(counter rx_packets)"
    for type in $PACKET_TYPES; do
        grep -q "TX to .* bytes: $type arg" trace || fail "no $type was sent"
        grep -q "RX from 127.* bytes: $type arg" trace || fail "no $type came"
    done

    capture on a env UCX_LOG_LEVEL=debug "$EFA_RUN" "$PROGRAM" one
    expect_no_output 'TX to|RX from'
}

rdma_trace() {
    UCX_LOG_LEVEL=data UCX_LOG_FILE=trace.%p "$EMU" --profile p4d "$EFA_RUN" \
        ucx_perftest -l -t ucp_get -s 100000 -n 10 -w 1
    expect rdma_reads "$(counter rdma_reads)" -gt 0
    expect "the reads traced" "$(cat trace.* | grep -c 'RDMA with .*: read ')" -eq \
        "$(counter rdma_reads)"
}

trace_after_refusal() {
    need_uct_program uct_refused
    UCX_LOG_LEVEL=data UCX_LOG_FILE=trace UCX_EFA_EXIT_ON_LOSS=off \
        "$EMU" --profile c5n --devices 3 --limits ah=1 "$EFA_RUN" "$PROGRAM"
    expect tx_errors "$(counter tx_errors)" -gt 0
    expect "the packets received" "$(grep -c ': RX from ' trace)" -eq \
        "$(counter rx_packets)"
}

# UCP gives each client a lane on the second device, for large messages alone.
unused_lanes() {
    local server i

    hosts_create
    on a ip link add eth1 mtu 9000 type veth peer name eth1 mtu 9000 netns "$HOST_B"
    on a sh -c 'ip address add 198.18.1.1/24 dev eth1 && ip link set eth1 up'
    on b sh -c 'ip address add 198.18.1.2/24 dev eth1 && ip link set eth1 up'
    await on a grep -q up /sys/class/net/eth1/operstate
    await on b grep -q up /sys/class/net/eth1/operstate
    export UCX_NET_DEVICES=eth0,eth1 UCX_KEEPALIVE_INTERVAL=100ms
    start_server b
    server=$PID
    for ((i = 0; i < 20; i++)); do
        on a "$EFA_RUN" "$PROGRAM" worker 'connect s' 'send s 1 100'
    done

    expect "the clients that sent nothing on one device" \
        "$(counter_lines tx_packets=0 | wc -l)" -eq 20
    await forgot_unused "$server"
}

forgot_unused() {
    "$INFO" --pid "$1" --json >output &&
        jq -e '[.interfaces[] | select(.counters.rx_packets == 0) | .peer_count] == [0]' \
            output >/dev/null
}

run_case "a sleeping and a computing process" sleeping_and_computing
run_case "a server forgets the lanes that its clients never used" unused_lanes
run_case "a busy process" busy
run_case "a process that is stuck, then stopped" stuck_in_a_callback
run_case "a peer that needs resends" resending
run_case "a peer that needs a backoff" backing_off
run_case "only its user and root can look" other_users
run_case "a process that is slow to list its peers" slow_to_list
run_case "a process without the transport" wrong_processes
run_case "files of counters, and bad paths" stats_files
run_case "the packet trace" packet_trace
run_case "the trace of native RDMA" rdma_trace
run_case "the trace after a refused request" trace_after_refusal
