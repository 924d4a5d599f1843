#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# The manual's messages, settings and counters are those of the product.

# shellcheck source=test/system/lib.sh
. "$(dirname "$0")/lib.sh"

# Usage: check_manual SUBJECT [FILE]. Against the tree in TOP.
check_manual() {
    python3 "$EFA_TOP/test/system/check_manual.py" "$1" "${TOP:-$EFA_TOP}" "${@:2}"
}

# Usage: expect_noticed PAGE SED_SCRIPT SUBJECT [FILE]
# The check fails both ways on a copy of the manual with that change.
expect_noticed() {
    mkdir copy
    cp -r "$EFA_TOP"/{docs,src} copy
    sed -i "$2" "copy/docs/$1"
    TOP=copy capture check_manual "${@:3}"
    expect "the status" "$STATUS" -eq 1
    expect_output 'quotes what the source lacks|only settings.md has'
    expect_output 'needs a row for|settings.md lacks'
}

messages() {
    check_manual messages
    expect_noticed troubleshooting.md 's/bind() failed/bind() broke/' messages
}

settings() {
    UCX_EFA_STATS='' "$EFA_RUN" ucx_info -f >listing
    check_manual settings listing
    expect_noticed settings.md 's/60s/61s/' settings listing
}

counters() {
    UCX_TLS=efa UCX_EFA_LINKS=udp UCX_NET_DEVICES=lo "$EFA_RUN" ucx_info -u t -w
    counter_lines >line
    check_manual counters line
    expect_noticed settings.md 's/tx_acks/tx_naks/' counters line
}

run_case "troubleshooting.md has the messages of the source" messages
run_case "settings.md has the settings of ucx_info -f" settings
run_case "settings.md has the counters" counters
