#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# The same UCP programs on each link, through outages and limits that all share.

# shellcheck source=test/system/steps.sh
. "$(dirname "$0")/steps.sh"

# Usage: on_link LINK CASE...
# Starts the network, and sets commands for it: CUT drops all packets, MEND ends
# that, and DROPPED prints a count that grows meanwhile.
on_link() {
    export UCX_EFA_LINKS=$1
    start --timeout 100
    if [ "$1" = udp ]; then
        CUT="$HOSTS_SH loss $HOSTS 100"
        MEND="$HOSTS_SH loss $HOSTS 0"
        DROPPED="$HOSTS_SH dropped $HOSTS"
    else
        CUT="$EMU --ctl outage all"
        MEND="$EMU --ctl heal"
        DROPPED="$EMU --ctl stats | sed -n 's/^fault_silence=//p'"
    fi

    "${@:2}"
    await has_closed 1
    expect "packets on $1" "$(counter tx_packets "link=$1")" -gt 0
}

# Prints a step that cuts the network, until 2 s after a packet has been dropped.
cut_briefly() {
    echo "sh $CUT; before=\$($DROPPED); (while [ \$($DROPPED) = \$before ];" \
        "do sleep 0.02; done; sleep 2; $MEND) &"
}

# The server checks that each message comes once, whole and in order.
short_outage() {
    serve b
    steps worker "$(cut_briefly)" "connect b" "send b 100 3000" \
        "$(cut_briefly)" "send b 100 3000" "send b 3 $MIB" "send b 1 0"
    expect_all_well
    expect_received b 203
    expect tx_resends "$(counter tx_resends)" -gt 0
    expect peer_failures "$(counter peer_failures)" -eq 0
}

# What SRD still holds when the path heals may arrive, but not after what is new.
long_outage() {
    serve b
    UCX_EFA_TIMEOUT=2s steps worker "connect b" "send b 5 100" "sh $CUT" \
        "send b 3 2000" "close b" "sh $MEND" "connect b" "send b 70 3000" \
        "send b 1 0"
    expect_told '.*peer .* was lost.*UCX_EFA_TIMEOUT'
    expect "failures" "$(grep -c '^endpoint b failed' output)" -eq 1
    expect_step "send b 3 2000" "Endpoint timeout"
    expect_step "send b 70 3000"
    expect_step "send b 1 0"
    await grep -q '^serve b: ' b.log
    cat b.log >output
    expect_step "serve b"
    if [ "$UCX_EFA_LINKS" = srd ]; then
        expect_output '^received 7[5-8]$'
    else
        expect_output '^received 75$'
    fi
}

# Usage: leaves_in_an_outage [exit]
# The sends complete, and the sender ends before the network is back.
leaves_in_an_outage() {
    serve b
    steps worker "trust b" "send b 1 100" "$(cut_briefly)" "post b 10 100" \
        "post b 1 0" "$@"
    expect_all_well
    expect_received b 11
}

# Usage: leaves_after_a_burst trust|connect STEP
leaves_after_a_burst() {
    serve b
    steps worker "$1 b" "send b 1 100" "post b 30 64" "post b 1 0" "$2"
    expect_all_well
    expect_received b 31
}

# Usage: outlives_its_peer STATUS STEP
# The peer ends by that step, and is then sent a last message.
outlives_its_peer() {
    "${PLACE[@]}" b "$EFA_RUN" "$STEPS" worker "sh echo \$PPID >pid" "serve b" "$2" &
    capture "${PLACE[@]}" a "$EFA_RUN" "$STEPS" worker "trust b" "send b 1 0" \
        "sh tail -s 0.02 --pid=\$(cat pid) -f /dev/null" "post b 1 100" exit
    expect "the status" "$STATUS" -eq "$1"

    # Neither may have closed its interface, so others show the link's counters
    rm b
    serve b
    steps worker "connect b" "send b 1 0"
    await has_closed 2
}

# The peer is killed in an outage, so the first that we learn of it is by a resend.
peer_dies_in_an_outage() {
    "${PLACE[@]}" b "$EFA_RUN" "$STEPS" worker "sh echo \$PPID >pid" "serve b" &
    capture "${PLACE[@]}" a "$EFA_RUN" "$STEPS" worker "trust b" "send b 1 100" \
        "sh $CUT" "post b 10 100" \
        "sh (until [ \$($DROPPED) -gt 30 ]; do sleep 0.02; done;
            kill -KILL \$(cat pid); $MEND) &"
    expect "the status" "$STATUS" -eq 1
    expect_output 'is gone'
}

# Usage: acks_are_lost [exit]
# The receiver has all that it wants, and is ending, but cannot say so for 3 s.
acks_are_lost() {
    on b "$EFA_RUN" "$STEPS" worker "serve b" "$@" >b.log &
    steps worker "trust b" "send b 1 100" \
        "sh $HOSTS_SH loss $HOSTS 100 'ip saddr $ADDR_B'" "post b 1 0" \
        "sh sleep 3; $DROPPED >dropped; $MEND" "flush-close b"
    expect_all_well
    expect_received b 1
    expect "the packets dropped" "$(cat dropped)" -gt 0
}

# The data is the parent's to deliver.
child_exits_in_an_outage() {
    serve b
    UCX_EFA_TIMEOUT=inf steps worker "trust b" "send b 1 100" "sh $CUT" \
        "post b 10 100" fork "sh $MEND" "send b 1 0"
    expect_all_well
    expect_received b 11
}

# Usage: leaves_for_good STATUS trust|connect [exit]
leaves_for_good() {
    serve b
    UCX_EFA_TIMEOUT=2s capture "${PLACE[@]}" a "$EFA_RUN" "$STEPS" worker "$2 b" \
        "send b 1 100" "sh $CUT" "post b 10 100" "${@:3}"
    expect_step "post b 10 100"
    expect "the status" "$STATUS" -eq "$1"
    expect_output 'efa .*peer '

    $MEND
    steps worker "connect b" "send b 1 0"
}

# Root may lock any amount, unless it gives that privilege up.
no_locked_memory() {
    CLIENT=(prlimit --memlock=0 setpriv --bounding-set=-ipc_lock)
    serve b
    steps worker "connect b" "mmap $((64 * MIB))" reg "send b 9 $MIB" "send b 1 0"
    expect_all_well
    expect_received b 9
}

guessed_settings() {
    UCX_EFA_TIMEOUT=5s steps worker
    expect_all_well

    # UCX 1.13 has no srd, and must say no more than that
    serve b
    UCX_TLS=efa,srd UCX_EFA_TIMOUT=5s steps worker "connect b" "send b 9 100"
    expect_step "send b 9 100"
    expect_output 'WARN.*UCX_EFA_TIMOUT'
    expect_no_output 'UCX +(WARN|ERROR) +efa'

    capture "${PLACE[@]}" a env UCX_NET_DEVICES=none9 "$EFA_RUN" "$STEPS" worker
    expect "the status" "$STATUS" -ne 0
    expect_output "none9.*'(eth0|rdmap0s6:1)'\(efa\)"
}

# 41_scenarios.sh has the short outages of UDP, and 57_srd_limits.sh those of SRD
run_case "ud: outages of 2 s" on_link ud short_outage
for link in srd ud udp; do
    run_case "$link: a long outage, then a new endpoint" on_link "$link" long_outage
    run_case "$link: closing in an outage" on_link "$link" leaves_in_an_outage
    run_case "$link: exit after a burst" on_link "$link" leaves_after_a_burst trust exit
    run_case "$link: a forced close after a burst" \
        on_link "$link" leaves_after_a_burst connect "close b"
    run_case "$link: guessed settings" on_link "$link" guessed_settings
done
for link in srd udp; do
    run_case "$link: exit in an outage" on_link "$link" leaves_in_an_outage exit
    run_case "$link: data that is lost in closing gives status 1" \
        on_link "$link" leaves_for_good 1 trust
done
run_case "udp: data that is lost at exit gives status 1" \
    on_link udp leaves_for_good 1 trust exit
run_case "udp: a last message to a peer that has ended well" \
    on_link udp outlives_its_peer 0 exit
run_case "udp: a last message to a peer that was killed" \
    on_link udp outlives_its_peer 1 "sh sleep 0.2; kill -KILL \$PPID"
run_case "udp: a peer dies in an outage, while it is owed data" \
    on_link udp peer_dies_in_an_outage
run_case "udp: a receiver closes in a one-way outage" on_link udp acks_are_lost
run_case "udp: a receiver exits in a one-way outage" on_link udp acks_are_lost exit
run_case "udp: a forked child exits in an outage" on_link udp child_exits_in_an_outage
run_case "udp: a service keeps its status if data is lost at exit" \
    on_link udp leaves_for_good 0 connect exit
run_case "udp: no locked memory" on_link udp no_locked_memory
