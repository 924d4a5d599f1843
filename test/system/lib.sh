# shellcheck shell=bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# The harness of the system tests. A test script sources this file, defines its
# cases as functions and calls run_case for each:
#
#   lossy_link() {
#       hosts_create --mtu 1500
#       loss_set 1
#       on a "$EFA_RUN" ...
#       expect "resends" "$(counter tx_resends)" -gt 0
#   }
#   run_case "a lossy link" lossy_link
#
# "contrib/check.sh SCRIPT" builds and runs one script. After that it can also
# be run directly.
#
#   EFA_CASES      a regular expression; only cases whose name matches are run
#   EFA_PREFIX     the installation to test
#   EFA_BUILD_DIR  the build that it came from

set -uo pipefail
# shellcheck source=contrib/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/../../contrib/common.sh"

EFA_BUILD_DIR=${EFA_BUILD_DIR:-$EFA_BUILD_ROOT/check/plain}
EFA_PREFIX=${EFA_PREFIX:-$EFA_BUILD_DIR/install}
HOSTS_SH=$EFA_TOP/contrib/hosts.sh

# shellcheck disable=SC2034 # for the scripts that source this file
{
    EFA_RUN=$EFA_PREFIX/bin/ucx_efa_run
    EMU=$EFA_PREFIX/bin/efa_emu
    GTEST=$EFA_BUILD_DIR/test/gtest/gtest
}

# Seconds for one case. To change it: CASE_LIMIT=300 run_case ...
CASE_LIMIT=60

SKIP_STATUS=77

# Lasts as long as the script; for what its cases share
SCRIPT_DIR=$(mktemp -d "${TMPDIR:-/tmp}/efa-test.XXXXXX")

HOSTS=efa-$(tr '[:upper:]' '[:lower:]' <<<"${SCRIPT_DIR##*.}")
case_pid=
failures=0

# UCX warns of any variable of this form that it does not know
export -n UCX_SRC

export LC_ALL=C
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
PATH=$PATH:/usr/sbin:/sbin

#
# Cases
#

# Usage: report PASS|FAIL|SKIP NAME [NOTE]
report() {
    echo "$1 ${0##*/}: $2${3:+ ($3)}" | tee -a "${EFA_RESULTS:-/dev/null}"
    [ "$1" != FAIL ] || failures=$((failures + 1))
}

# Ends what the current case left running, and removes its hosts.
end_case() {
    [ -z "$case_pid" ] || kill -KILL -- "-$case_pid" 2>/dev/null
    case_pid=
    [ ! -e "/run/netns/$HOSTS-a" ] || "$HOSTS_SH" destroy "$HOSTS"
}

end_script() {
    local status=$?

    end_case
    rm -rf "$SCRIPT_DIR"
    ((failures == 0)) || status=1
    exit "$status"
}
trap end_script EXIT
trap 'exit 1' HUP INT TERM

# Runs a case in the background, in a process group of its own.
start_case() {
    set -m
    (
        set +m -eE
        shopt -s inherit_errexit
        trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: status $? from: $BASH_COMMAND" >&2' ERR
        cd "$CASE_DIR"
        export UCX_EFA_STATS=file:$CASE_DIR/stats/%h.%p
        "$@"
    ) </dev/null >"$CASE_DIR.log" 2>&1 &
    case_pid=$!
    set +m
}

# Usage: run_case NAME COMMAND [ARGUMENT...]
# Runs COMMAND in a subshell with "set -e", in the empty directory CASE_DIR, for
# at most CASE_LIMIT seconds. Its output is shown if it fails.
run_case() {
    local name=$1 start=$SECONDS status=0
    shift

    [[ $name =~ ${EFA_CASES:-.} ]] || return 0
    CASE_DIR=$(mktemp -d "$SCRIPT_DIR/case.XXXXXX")
    mkdir "$CASE_DIR/stats"
    start_case "$@"

    if timeout --foreground "$CASE_LIMIT" \
        tail -s 0.05 --pid="$case_pid" -f /dev/null; then
        wait "$case_pid" || status=$?
    else
        disown "$case_pid"
        echo "No end after $CASE_LIMIT s" >>"$CASE_DIR.log"
        status=124
    fi
    end_case

    if ((status == 0)); then
        report PASS "$name" "$((SECONDS - start)) s"
    elif ((status == SKIP_STATUS)) && [ -f "$CASE_DIR.skip" ]; then
        report SKIP "$name" "$(cat "$CASE_DIR.skip")"
    else
        report FAIL "$name" "status $status after $((SECONDS - start)) s"
        { tail -n 60 "$CASE_DIR.log" && counter_lines; } | sed 's/^/    /'
    fi
}

# As run_case, for a command that leaves googletest's output in the file "output".
# Counts the run as a whole, and each googletest case in it.
run_gtest_case() {
    local before=${CASE_DIR-} result name

    run_case "$@"
    [[ ${CASE_DIR-} != "$before" && -f $CASE_DIR/output ]] || return 0

    while read -r result name; do
        if [ "$result" = PASS ]; then
            report PASS "$1: $name" >/dev/null
        else
            report "$result" "$1: $name"
        fi
    done < <(gtest_results "$CASE_DIR/output")
}

# Ends the case as skipped, for the reason given.
skip() {
    echo "$*" >"$CASE_DIR.skip"
    exit "$SKIP_STATUS"
}

# Ends the case as failed.
fail() {
    echo "Failed: $*" >&2
    exit 1
}

# Usage: expect WHAT ACTUAL OPERATOR EXPECTED, with an operator of test(1)
expect() {
    test "$2" "$3" "$4" || fail "$1 is '$2', expected $3 '$4'"
}

# Usage: capture COMMAND...
# Runs a command that may fail. Leaves its exit status in STATUS, and both its
# output streams in the file "output".
capture() {
    STATUS=0
    "$@" >"$CASE_DIR/output" 2>&1 || STATUS=$?
    cat "$CASE_DIR/output"
    echo "Status $STATUS from: $*"
}

# Usage: expect_output REGEX. Some line of the captured output must match.
expect_output() {
    grep -qE -- "$1" "$CASE_DIR/output" || fail "no line matches '$1'"
}

expect_no_output() {
    ! grep -E -- "$1" "$CASE_DIR/output" || fail "a line matches '$1'"
}

# Usage: expect_one_line STATUS REGEX, of the captured command
expect_one_line() {
    expect "the status" "$STATUS" -eq "$1"
    expect "the number of lines" "$(wc -l <"$CASE_DIR/output")" -eq 1
    expect_output "$2"
}

# Usage: expect_manual_has_options COMMAND
# The installed command's manual page has each option and setting of its --help.
expect_manual_has_options() {
    local manual options option

    manual=$(sed 's/\\//g' "$EFA_PREFIX/share/man/man1/$1.1")
    options=$("$EFA_PREFIX/bin/$1" --help |
        grep -oE -- '--[a-z-]+|UCX_[A-Z_]+=[a-z0-9,]*[a-z0-9]')
    for option in $options; do
        grep -qwe "$option" <<<"$manual" || fail "$1.1 lacks $option"
    done
}

# Usage: await COMMAND...
# Repeats it until it succeeds, or the case's time is up.
await() {
    echo "Waiting for: $*"
    until "$@"; do sleep 0.02; done
}

# Usage: need_program NAME LIBRARY...
# Sets PROGRAM to test/system/programs/NAME.c, which is compiled once per script, for the
# UCX in STACK if that is set.
need_program() {
    PROGRAM=$SCRIPT_DIR/$1${STACK:+-${STACK##*/}}
    [ -x "$PROGRAM" ] || cc -O1 -g -Wall -Wextra -Wno-unused-parameter -Werror \
        -o "$PROGRAM" "$EFA_TOP/test/system/programs/$1.c" \
        ${STACK:+-isystem "$STACK/include" "-L$STACK/lib" "-Wl,-rpath,$STACK/lib"} \
        "${@:2}"
}

# Builds the googletest programs, unless that has been done.
need_gtest() {
    make_in "$EFA_BUILD_DIR/test/gtest" -s check-build
}

# Usage: surface_objects [PREFIX]
# Prints the objects of the googletest cases of UCT and UCP, as make names them.
# They follow from the sources, as a build may still hold those of removed files.
# shellcheck disable=SC2120
surface_objects() {
    local source

    for source in "$EFA_TOP"/test/gtest/{common,base,ucp}/*.cc; do
        source=${source#"$EFA_TOP/test/gtest/"}
        source=${source/\//\/gtest-}
        echo "${1-}${source%.cc}.o"
    done
}

need_root() {
    unshare --net true 2>/dev/null || skip "needs root, for network namespaces"
}

# Sets AS_USER to what runs a command without root, and lets that user read the
# script's files as they are now.
# shellcheck disable=SC2034 # for the scripts that source this file
need_user() {
    AS_USER=()
    ((EUID == 0)) || return 0
    chmod -R a+rX "$SCRIPT_DIR"
    AS_USER=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
}

#
# Two hosts, "a" and "b", each with an eth0; they go when the case ends
#

# Takes the options of "contrib/hosts.sh create". Sets HOST_A and HOST_B to the
# host names, and ADDR_A and ADDR_B.
# shellcheck disable=SC2034,SC2120
hosts_create() {
    need_root
    "$HOSTS_SH" create "$HOSTS" "$@"
    HOST_A=$HOSTS-a
    HOST_B=$HOSTS-b
    ADDR_A=$("$HOSTS_SH" address "$HOST_A")
    ADDR_B=$("$HOSTS_SH" address "$HOST_B")
}

# Usage: on a|b COMMAND...
on() {
    "$HOSTS_SH" exec "$HOSTS-$1" "${@:2}"
}

# Usage: loss_set PERCENT [NFTABLES_MATCH]. Drops UDP, by default, both ways.
loss_set() {
    "$HOSTS_SH" loss "$HOSTS" "$@"
}

# Prints the number of packets dropped since loss_set.
loss_dropped() {
    "$HOSTS_SH" dropped "$HOSTS"
}

#
# The transport's counters; each interface writes a line when it closes
#

# Usage: counter_lines [NAME=VALUE]. Prints this case's lines, or those with
# that field.
# shellcheck disable=SC2120
counter_lines() {
    find "$CASE_DIR/stats" -type f -exec cat {} + |
        awk -v field="${1:-efa_stats}" 'index(" " $0 " ", " " field " ")'
}

# Usage: counter NAME [NAME=VALUE]. Prints the sum over those lines, or "none"
# if no line has that counter, which then fails any numeric comparison.
counter() {
    counter_lines "${2-}" | tr ' ' '\n' | awk -F= -v name="$1" '
        $1 == name { sum += $2; found = 1 }
        END { if (found) printf "%.0f\n", sum; else print "none" }'
}

# Usage: emu_total NAME. Prints it from "efa_emu --stats-file counters".
emu_total() {
    sed -n "s/^$1=//p" counters
}

counters_reset() {
    find "$CASE_DIR/stats" -type f -delete
}

#
# UCX 1.22 with Open MPI 5 and rdma-core, from conda-forge
#

# Sets CONDA_ENV to their prefix, or skips the case. The first call downloads
# them, so give that case a long CASE_LIMIT. EFA_CONDA_ENV names one that is
# there already.
need_conda_env() {
    CONDA_ENV=${EFA_CONDA_ENV:-$EFA_CACHE_DIR/conda-ucx-1.22}
    [[ -z ${EFA_CONDA_ENV-} && ! -e $CONDA_ENV/.complete ]] || return 0

    command -v micromamba >/dev/null || skip "micromamba is not installed"
    conda_create "$CONDA_ENV" ucx=1.22 openmpi=5 rdma-core
}
