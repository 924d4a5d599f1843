#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# The Wireshark dissector, on a capture of real traffic.

# shellcheck source=test/system/watching.sh
. "$(dirname "$0")/watching.sh"

need_packages tshark

CAPTURE=$SCRIPT_DIR/all.pcapng

# Usage: decode FILE ARGUMENT...
decode() {
    HOME=$CASE_DIR tshark -n -X "lua_script:$EFA_TOP/contrib/wireshark/ucx_efa.lua" \
        -o udp.try_heuristic_first:TRUE -r "$@" 2>errors || fail "tshark: $(cat errors)"
    ! grep -i lua errors || fail "the dissector did not load"
}

# Usage: decode_fields FILE [ARGUMENT...]
# Writes to "output" a line for each field of each packet, as NAME=VALUE.
decode_fields() {
    local names=(ucx_efa.{type,am.id,rma.address,atomic.value,refusal,hello.ip}
        ucx_efa.{sack.words,part.total,malformed} _ws.{malformed,lua.error})
    local options=() name

    for name in "${names[@]}"; do
        options+=(-e "$name")
    done
    decode "$@" -T fields "${options[@]}" | awk -F '\t' -v list="${names[*]}" '
        BEGIN { split(list, names, " ") }
        {
            trains += ($1 ~ /,/)
            for (i = 1; i <= NF; ++i)
                for (j = split($i, values, ","); j > 0; --j)
                    print names[i] "=" values[j]
        }
        END { print "trains=" trains }' >output
}

# Usage: mark WORD. Whether a datagram with that word is in the file by now.
mark() {
    on a bash -c "echo $1 >/dev/udp/127.0.0.1/9"
    grep -qa "$1" "$CAPTURE"
}

every_type() {
    local dumpcap count type number=0

    hosts_create
    "$HOSTS_SH" exec "$HOST_A" dumpcap -q -i lo -f udp -B 192 -w - >"$CAPTURE" &
    dumpcap=$!
    await mark the-start
    send_every_type >program.log
    await mark the-end
    kill "$dumpcap"
    wait "$dumpcap"

    decode_fields "$CAPTURE"
    count=$(grep -c '^ucx_efa.type=' output)
    expect "the number of packets" "$count" -le "$(counter tx_packets)"
    expect "the number of packets, with those that the kernel refused" \
        $((count + $(counter tx_errors))) -ge "$(counter tx_packets)"
    for type in $PACKET_TYPES; do
        grep -qx "ucx_efa.type=$((number++))" output || fail "no $type"
    done
    expect "the number of types" "$number" -eq 13
    expect_no_output 'malformed|lua'
    expect_output '^trains=[1-9]'

    # Values that the program chose
    expect "the messages' id" "$(sed -n 's/.*am.id=//p' output | sort -u)" = 7
    expect "the address" "$(sed -n 's/.*rma.address/address/p' output | sort -u)" = \
        "$(grep ^address= program.log)"
    expect_output 'atomic.value=0x1122334455667788$'
    expect_output 'refusal=1$'
    expect_output 'hello.ip=127.0.0.1$'
    expect_output 'sack.words=[1-9]'
    expect_output 'part.total=8[01]..$'
}

need_capture() {
    [ -s "$CAPTURE" ] || skip "needs the capture of the first case"
}

short_snapshots() {
    need_capture
    editcap -s 200 "$CAPTURE" short.pcapng
    decode short.pcapng >output
    expect_output 'UCX-EFA .* AM_FRAG psn=[0-9]+ ack=[0-9]+ '
    expect_output 'UCX-EFA .* \[cut short in the capture\]'
    expect_no_output 'Malformed|Lua|\[The '
}

# Usage: datagram HEX. As text2pcap reads it.
datagram() {
    echo "0 $(tr -d ' ' <<<"$1" | sed 's/../& /g')"
}

# Without a hello, as in a capture that starts in the middle of a job
named_ports() {
    local token=0102030405060708 rest='0000 01000000 02000000 03000000'

    {
        datagram "$token 0803 $rest aabb"
        datagram "$token 0f00 $rest"
        datagram "$token 0b00 $rest aabb"
        datagram "$token 0000 $rest aabb"
        datagram "$token 1000 $rest 0207"
    } | text2pcap -q -u 40001,40002 - made.pcapng

    decode made.pcapng -o ucx_efa.ports:40000-40009 >output
    cat output
    expect_output '^ +1 .* AM psn=2 ack=3 \(id 3, 2 bytes\)$'
    expect_output '^ +2 .*\[Unknown type\]$'
    expect_output '^ +3 .* GET .*\[The packet ends too early\]$'
    expect_output '^ +4 .* ACK .*\[The packet is too long for its type\]$'
    expect_output '^ +5 .*\[Protocol version 2.7\]$'
}

# The kernel may hand out a port that Wireshark knows, here as EtherNet/IP's
known_port() {
    local hello

    need_capture
    hello=$(decode "$CAPTURE" -Y ucx_efa.hello.ip -T fields -e udp.payload | sed -n 1p)
    datagram "$hello" | text2pcap -q -u 50000,44818 - made.pcapng
    decode made.pcapng >output
    expect_output 'UCX-EFA .* AM '
}

CASE_LIMIT=120 run_case "every type of packet is decoded" every_type
run_case "a capture of the headers alone" short_snapshots
run_case "named ports, and malformed packets" named_ports
run_case "a port of another protocol" known_port
