#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Tests the simulator: it must notice when the reliability core is broken on
# purpose. Each mutants/NAME.sed changes one line in a copy of the core. Its
# comments give the file to change, the network model to run, and what the
# simulator must find.

# shellcheck source=test/system/lib.sh
. "$(dirname "$0")/lib.sh"

MUTANTS=$EFA_TOP/test/system/mutants
CORE=$EFA_TOP/src/uct/efa/proto

# A run stops at its first finding, which for most mutants comes at once
export EFA_TEST_SEED=1 EFA_SIM_SCHEDULES=2000

# Usage: field NAME SED_FILE
field() {
    sed -n "s/^# $1: //p" "$2"
}

# Usage: build SOURCE... Links ./gtest with these in place of the originals.
build() {
    make -s -j"$(nproc)" -C "$EFA_BUILD_DIR/test/gtest" -f Makefile \
        -f "$MUTANTS/mutant.mk" MUTANT_DIR="$PWD" MUTANT_SOURCES="$*" mutant
}

# The way that mutants are built does not itself break the core.
intact() {
    EFA_SIM_SCHEDULES=100
    cp -r "$CORE" proto
    build proto/*.c
    capture ./gtest --gtest_filter='proto_schedules.*'
    expect "the status" "$STATUS" -eq 0
    expect_output "^$EFA_SIM_SCHEDULES schedules"
}

mutant() {
    local file filter finding changed seed

    file=$(field file "$1")
    filter=proto_schedules.$(field model "$1")
    finding="^check failed: .*($(field finding "$1"))"
    cp -r "$CORE" proto
    sed -i -E -f "$1" "proto/$file"
    changed=$(diff "$CORE/$file" "proto/$file" | grep -c '^<' || true)
    expect "the number of lines that ${1##*/} changes" "$changed" -eq 1

    if [[ $file == *.c ]]; then
        build "proto/$file"
    else
        build proto/*.c
    fi

    # One fault shows in several ways, so go on past the other findings
    for _ in {1..20}; do
        capture ./gtest --gtest_filter="$filter"
        # A crash would prove nothing about the checks
        expect "the status" "$STATUS" -eq 1
        seed=$(sed -n 's/^to repeat: .*EFA_TEST_SEED=//p' output)
        ! grep -qE "$finding" output || break
        EFA_TEST_SEED=$((seed + 1))
    done
    expect_output "$finding"

    # The intact core passes that schedule, so it was the mutation's doing
    EFA_TEST_SEED=$seed EFA_SIM_SCHEDULES=1 \
        "$GTEST" --gtest_filter="$filter"
}

run_case "the intact core passes" intact
for script in "$MUTANTS"/*.sed; do
    run_case "the simulator catches $(basename "$script" .sed)" mutant "$script"
done
