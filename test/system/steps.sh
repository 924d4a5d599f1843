# shellcheck shell=bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# For tests that run ucp_steps as a client on host a, and as servers on others.
# Source this in place of emulated.sh.

# shellcheck source=test/system/emulated.sh
. "$(dirname "${BASH_SOURCE[0]}")/emulated.sh"

STEPS=$SCRIPT_DIR/ucp_steps

# shellcheck disable=SC2034 # for the scripts that source this file
MIB=1048576

# Further flags of efa_emu for the client
CLIENT=()

export UCX_TLS=efa

# Usage: start FLAG... Starts the fabric, of p4d hosts unless the flags differ.
# With UCX_EFA_LINKS=udp it makes the two hosts instead, which take no flags.
start() {
    need_program ucp_steps -lucp -lucs
    if [ "${UCX_EFA_LINKS-}" = udp ]; then
        hosts_create
        export UCX_NET_DEVICES=eth0
        PLACE=(on)
    else
        fabric_create --profile p4d "$@"
        PLACE=("$EMU" --host)
    fi
}

# Usage: serve HOST [FLAG...]. Its output goes to HOST.log.
serve() {
    "${PLACE[@]}" "$@" "$EFA_RUN" "$STEPS" worker "serve $1" >"$1.log" 2>&1 &
    until [ -e "$1" ]; do
        kill -0 $! || fail "server $1 ended: $(cat "$1.log")"
        sleep 0.02
    done
}

# Usage: steps STEP... Captures ucp_steps on host a.
steps() {
    capture "${PLACE[@]}" a "${CLIENT[@]}" "$EFA_RUN" "$STEPS" "$@"
    expect "the status" "$STATUS" -eq 0
}

# Usage: expect_step STEP [STATUS_REGEX]
expect_step() {
    expect_output "^$1: ${2:-Success}$"
}

# Usage: expect_told REGEX. The transport logged just one thing, which was that.
expect_told() {
    expect "the number of complaints" \
        "$(grep -cE 'UCX +(WARN|ERROR) +efa' output)" -eq 1
    expect_output "UCX +(WARN|ERROR) +efa $1"
}

expect_all_well() {
    expect_no_output 'UCX +(WARN|ERROR)'
    ! grep -vE ': Success$|^[a-z_]+=' output || fail "a step failed"
}

# Usage: expect_received HOST COUNT. Waits for that server's verdict.
expect_received() {
    await grep -q "^serve $1: " "$1.log"
    expect "what $1 says" "$(grep -E '^(received|serve)' "$1.log" | xargs)" = \
        "received $2 serve $1: Success"
}

# Usage: has_closed COUNT. Whether so many interfaces have written their counters.
has_closed() {
    (($(counter_lines | wc -l) >= $1))
}

# Usage: ctl ACTION. Prints the step for it.
ctl() {
    echo "sh $EMU --ctl $*"
}

# Usage: ctl_after COUNTER ACTION. Prints a step that leaves ACTION to be done as
# soon as that counter of host a has moved from 0.
ctl_after() {
    echo "sh (until $EMU --ctl stats a | grep -q '^$1=[1-9]'; do sleep 0.02; done;" \
        "$EMU --ctl ${*:2}) &"
}

# Usage: note COUNTER. Prints a step that prints that counter of host a.
note() {
    echo "$(ctl stats a) | grep ^$1="
}

# Usage: noted COUNTER. Prints its values in turn.
noted() {
    sed -n "s/^$1=//p" output | xargs
}
