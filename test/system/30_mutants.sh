#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Tests the simulator: it must notice when the reliability core is broken on
# purpose, by each fault in mutants/core.txt.

# shellcheck source=test/system/lib.sh
. "$(dirname "$0")/lib.sh"

MUTANTS=$EFA_TOP/test/system/mutants
CASE_LIMIT=300

# A run stops at its first finding, which for most mutants comes at once
export EFA_TEST_SEED=1 EFA_SIM_SCHEDULES=2000

build() {
    [ -x "$SCRIPT_DIR/gtest" ] ||
        make -s -j"$(nproc)" -C "$EFA_BUILD_DIR/test/gtest" -f Makefile \
            -f "$MUTANTS/mutant.mk" MUTANT_DIR="$SCRIPT_DIR" mutant
}

# The way that mutants are built does not itself break the core.
intact() {
    build
    EFA_SIM_SCHEDULES=100 capture "$SCRIPT_DIR/gtest" --gtest_filter='proto_schedules.*'
    expect "the status" "$STATUS" -eq 0
    expect_output "^100 schedules"
}

# Usage: mutant NAME MODEL FINDING
mutant() {
    local filter=proto_schedules.$2 finding="^check failed: .*($3)" seed

    build

    # One fault shows in several ways, so go on past the other findings
    for _ in {1..20}; do
        EFA_MUTANT=$1 capture "$SCRIPT_DIR/gtest" --gtest_filter="$filter"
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
while read -r name model finding; do
    run_case "the simulator catches $name" mutant "$name" "$model" "$finding"
done < <(grep '^[a-z]' "$MUTANTS/core.txt")
