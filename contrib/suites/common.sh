# shellcheck shell=bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Shared by ucx_suites.sh and mpi_suites.sh, in place of contrib/common.sh.

# shellcheck source=contrib/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/../common.sh"

PATH=$PATH:/usr/sbin:/sbin
HOSTS_SH=$EFA_TOP/contrib/hosts.sh
HOSTS=efa-suites-$$
export PYTHONPATH=$EFA_TOP/contrib/suites PYTHONDONTWRITEBYTECODE=1

# The options that both have
prefix=
cases=
limit=300
jobs=4
# shellcheck disable=SC2034 # for the scripts that source this file
faults=reorder=10
seed=1
output=$EFA_BUILD_ROOT/$(basename "$0" .sh)
build_only=

# Usage: set_option --NAME VALUE. Sets the variable NAME.
set_option() {
    local name=${1#--}

    [ -n "${2-}" ] || die "$1 needs a value"
    printf -v "${name//-/_}" %s "$2"
}

check_options() {
    [[ $limit =~ ^[1-9][0-9]*$ ]] || die "--limit needs a number of seconds"
    [[ $jobs =~ ^[1-9][0-9]*$ ]] || die "--jobs needs a number"
    [[ $seed =~ ^[0-9]+$ ]] || die "--seed needs a number"
    [ -n "$build_only" ] || unshare --net true 2>/dev/null ||
        die "needs root, for a network namespace"
}

# Usage: prepare_run [OPTION...], with the options of "hosts.sh create"
# Makes the installation if none was named, the output directory and the hosts.
# Sets RUN_OPTIONS to what cases.py takes, but for the link.
# shellcheck disable=SC2034 # for the scripts that source this file
prepare_run() {
    if [ -z "$prefix" ]; then
        prefix=$EFA_TOP/install
        "$EFA_TOP/contrib/build.sh"
    fi
    prefix=$(realpath -m "$prefix")
    [ -x "$prefix/bin/ucx_efa_run" ] || die "efa is not installed in $prefix"
    mkdir -p "$output"
    output=$(realpath "$output")
    RUN_OPTIONS=(--cases="$cases" --limit "$limit" --jobs "$jobs" --seed "$seed"
        --output "$output")

    trap '"$HOSTS_SH" destroy "$HOSTS"' EXIT
    trap 'exit 1' HUP INT TERM
    "$HOSTS_SH" create "$HOSTS" "$@"
}

# In the background, so that a signal is acted on at once
on_host_a() {
    "$HOSTS_SH" exec "$HOSTS-a" "$@" &
    wait $!
}

# Usage: print_counts RUN..., from the files RUN.tsv
print_counts() {
    local run

    printf '\n%-13s' ''
    printf ' %9s' passed failed skipped excluded 'not run' carried
    for run; do
        awk -F '\t' -v run="$run" '
            { count[$1]++; carried += ($1 == "passed" && $4 > 0) }
            END {
                printf "\n%-13s %9d %9d %9d %9d %9d %9s", run, count["passed"],
                       count["failed"], count["skipped"], count["excluded"],
                       count["not run"], (run ~ /tcp$/) ? "-" : carried
            }' "$output/$run.tsv"
    done
    printf '\n\n%s\n%s\n' \
        "Carried: cases that passed with packets on the counters of that link." \
        "Each case's result and output are in $output"
}
