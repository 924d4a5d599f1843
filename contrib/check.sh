#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Usage: check.sh [STAGE...]
#
# Installs missing Debian packages, builds with warnings as errors, and runs
# these stages, or the ones named:
#
#   lint         clang-format, shellcheck, flake8 and mypy
#   tidy         clang-tidy
#   build        nothing more than the build
#   gtest        the googletest suite
#   sanitizers   the same under ASan and UBSan
#   arm64        a cross build, and the core's cases under qemu-user
#   system       every test/system/test_*.py; or name one of those files
#
#   UCX_SRC=DIR      source tree of UCX 1.22; without it that leg is skipped
#   EFA_CASES=REGEX  run only the system test cases whose names match
#   GTEST_FILTER=... run only those googletest cases
#   EFA_TEST_SEED=N  for the simulator; 1, so that a run can be repeated

set -uo pipefail
# shellcheck source=contrib/common.sh
. "$(dirname "$0")/common.sh"

CHECK_DIR=$EFA_BUILD_ROOT/check
GTEST_LIMIT=900 # Seconds for the whole binary
WORKERS=5       # Of pytest; most of them wait

# What the system tests need besides
SYSTEM_PACKAGES=(build-essential clang debhelper hpcc libclang-rt-dev libnuma-dev
    environment-modules ethtool slurm-wlm
    curl lintian netpipe-openmpi patchelf qemu-system-x86 rpm tshark valgrind
    "${MPICH_PACKAGES[@]}" "${PYTEST_PACKAGES[@]}")

export EFA_BUILD_DIR=$CHECK_DIR/plain
export EFA_PREFIX=$EFA_BUILD_DIR/install
export EFA_RESULTS=$CHECK_DIR/results
export EFA_TEST_SEED=${EFA_TEST_SEED:-1}

# Usage: record PASS|FAIL|SKIP TEXT
record() {
    echo "$1 $2" | tee -a "$EFA_RESULTS"
}

# Usage: step NAME COMMAND...
# Counts a command as one test, and shows its output if it fails.
step() {
    local name=$1 start=$SECONDS log=$EFA_RESULTS.log
    shift

    if "$@" >"$log" 2>&1; then
        record PASS "$name ($((SECONDS - start)) s)"
    else
        record FAIL "$name"
        tail -n 200 "$log" | sed 's/^/    /'
        return 1
    fi
}

#
# Lint
#

# Prints the files that hold a script for a shell.
shell_files() {
    local file

    project_files | while read -r file; do
        if head -n 1 "$file" | grep -aqE '^#!.*[/ ](ba)?sh$|^# shellcheck shell='; then
            echo "$file"
        fi
    done
}

c_files() {
    project_files | grep -E '\.(c|cc|h|inl)$'
}

python_files() {
    project_files | grep '\.py$'
}

# Tests need no type annotations.
typed_python_files() {
    python_files | grep -v '^test/'
}

# Usage: each LISTER COMMAND...
each() {
    "$1" | xargs -r -d '\n' "${@:2}"
}

run_format() {
    each c_files clang-format --dry-run --Werror --ferror-limit=1 2>&1 |
        sed -nE 's/^([^:]*):[0-9]+:.*clang-format-violations.*/Run: clang-format -i \1/p
            /rror reading|No such/p'
}

stage_lint() {
    step clang-format run_format
    step shellcheck each shell_files shellcheck --external-sources
    step flake8 each python_files flake8
    step mypy each typed_python_files mypy --strict --cache-dir "$CHECK_DIR/mypy"
}

# Sources that make compiles are checked with its flags, and with the sources that
# they include. The others are whole programs that scripts compile.
run_tidy() {
    local database=$EFA_BUILD_DIR/compile_commands.json status=0 flags
    local tidy=(xargs -r -d '\n' -P "$(nproc)" -I {} clang-tidy --quiet
        --extra-arg=-Wno-error {})

    jq -r '.[].file' "$database" | xargs -d '\n' realpath -m --relative-to=. \
        >"$CHECK_DIR/compiled" || return
    sed -n 's|^#include "\(.*\)"$|test/gtest/\1|p' test/gtest/units/*.cc >"$CHECK_DIR/included"
    c_files | grep -E '\.cc?$' | grep -vFxf "$CHECK_DIR/included" >"$CHECK_DIR/sources"
    # shellcheck disable=SC2016 # for make
    read -ra flags <<<"$(mpicc --showme:compile | sed 's/-I/-isystem /g') $(
        make -s -C "$EFA_BUILD_DIR" top_builddir="$EFA_BUILD_DIR" \
            top_srcdir="$EFA_TOP" --eval 'flags:; @echo $(BASE_CPPFLAGS)' flags
    )"

    grep -Fxf "$CHECK_DIR/compiled" "$CHECK_DIR/sources" |
        "${tidy[@]}" -p "$EFA_BUILD_DIR" || status=1
    { grep -vFxf "$CHECK_DIR/compiled" "$CHECK_DIR/sources" || true; } |
        "${tidy[@]}" -- "${flags[@]}" || status=1
    return "$status"
}

stage_tidy() {
    need_build && step clang-tidy run_tidy
}

#
# Builds
#

# Bear notes the compiler's flags for clang-tidy. The tests are barely optimized,
# which gives the least sum of the times to compile and to run them.
build_plain() {
    local database=$EFA_BUILD_DIR/compile_commands.json
    local make=(bear --append --output "$database" -- make -j"$(nproc)" -C)

    configure_in "$EFA_BUILD_DIR" --enable-werror --with-verbs \
        --prefix="$EFA_PREFIX" CXXFLAGS=-Og &&
        "${make[@]}" "$EFA_BUILD_DIR" install &&
        "${make[@]}" "$EFA_BUILD_DIR/test/gtest" check-build
}

build_sanitized() {
    configure_in "$CHECK_DIR/asan" --enable-werror --with-verbs \
        --enable-sanitizers=address,undefined "CFLAGS=-O1 -g" "CXXFLAGS=-O0 -g1" &&
        make_in "$CHECK_DIR/asan" &&
        make_in "$CHECK_DIR/asan/test/gtest" gtest
}

# Builds once, however many stages ask.
need_build() {
    if [ -z "${build_status-}" ]; then
        step build build_plain
        build_status=$?
    fi
    return "$build_status"
}

stage_build() {
    need_build
}

#
# Tests
#

# Usage: run_gtest LABEL BUILD_DIR COMMAND... Counts each of the binary's cases.
run_gtest() {
    local log=$2/gtest.log cases=$2/gtest.results start=$SECONDS status

    # UCX warns of any variable of that form that it does not know
    (cd "$2/test/gtest" && unset UCX_SRC &&
        timeout --foreground -k 10 "$GTEST_LIMIT" "${@:3}" --gtest_color=no \
            --gtest_print_time=1 --gtest_brief=0) </dev/null >"$log" 2>&1
    status=$?

    gtest_results "$log" | sed "s/ / $1: /" | tee -a "$EFA_RESULTS" >"$cases"
    grep -v ^PASS "$cases"
    echo "$1: $(grep -c ^PASS "$cases") cases passed in $((SECONDS - start)) s"

    # A crash, a leak or a time-out fails no case
    if ((status != 0)); then
        grep -q ^FAIL "$cases" || record FAIL "$1: ended with status $status"
        grep -v '^\[       OK \]' "$log" | grep -v -B 1 '^\[ RUN      \]' |
            tail -n 200 | sed 's/^/    /'
        echo "    The whole output is in $log"
    elif [ ! -s "$cases" ]; then
        record FAIL "$1: ran no case"
    fi
}

stage_gtest() {
    need_build && run_gtest gtest "$EFA_BUILD_DIR" ./gtest
}

# The simulator has run its full count of schedules in the gtest stage.
stage_sanitizers() {
    step "build with ASan and UBSan" build_sanitized &&
        EFA_SIM_SCHEDULES=${EFA_SIM_SCHEDULES:-150} UBSAN_OPTIONS=print_stacktrace=1:${UBSAN_OPTIONS-} \
            run_gtest "gtest with ASan and UBSan" "$CHECK_DIR/asan" ./gtest
}

# Under qemu the simulator is slow, so it runs few schedules.
stage_arm64() {
    step "build for arm64" contrib/arm64.sh build "$CHECK_DIR/arm64" &&
        EFA_SIM_SCHEDULES=${EFA_SIM_SCHEDULES:-20} \
            run_gtest "gtest on arm64" "$CHECK_DIR/arm64" \
            "$EFA_TOP/contrib/arm64.sh" run ./gtest_core
}

# Usage: run_pytest FILE_OR_DIRECTORY
# Two of the workers take the cases that are busy or that compile; see
# conftest.py. Each case adds its own result.
run_pytest() {
    local before status

    need_packages "${SYSTEM_PACKAGES[@]}"
    need_build || return
    before=$(wc -l <"$EFA_RESULTS")
    "${PYTEST[@]}" --verbose --numprocesses "$WORKERS" --dist loadgroup \
        --durations 10 "$1" </dev/null
    status=$?

    # The status is 5 if no case was selected
    if ((status != 0)) && [[ $status != 5 || -z ${EFA_CASES-} ]] &&
        ! grep -q ^FAIL <(tail -n "+$((before + 1))" "$EFA_RESULTS"); then
        record FAIL "$1: pytest ended with status $status"
    fi
}

stage_system() {
    run_pytest test/system
}

# Usage: in_background NAME COMMAND...
# Its output and its results are kept for collect_background.
in_background() {
    local results=$CHECK_DIR/results-$1

    : >"$results"
    EFA_RESULTS=$results "${@:2}" >"$results.out" 2>&1 &
    background+=("$results")
}

collect_background() {
    local results

    wait
    for results in "${background[@]}"; do
        cat "$results.out"
        cat "$results" >>"$EFA_RESULTS"
    done
}

# Usage: when_idle COMMAND..., in a background job
when_idle() {
    chrt --idle --pid 0 "$BASHPID"
    "$@"
}

check_sources() {
    stage_lint
    stage_tidy
}

# Linting and the second build take the time that the tests leave idle.
stage_all() {
    local background=() builder

    need_packages "${SYSTEM_PACKAGES[@]}" "${ARM64_PACKAGES[@]}"
    need_build || return
    in_background gtest stage_gtest
    in_background sources when_idle check_sources
    when_idle build_sanitized >/dev/null 2>&1 &
    builder=$!

    stage_system
    wait "$builder"
    in_background arm64 stage_arm64
    stage_sanitizers
    collect_background
}

(($# > 0)) || set -- all
stages=()
for stage; do
    file=${stage##*/}
    if [[ $stage == -h || $stage == --help ]]; then
        print_usage
        exit
    elif declare -F "stage_$stage" >/dev/null; then
        stages+=("$stage")
    elif [[ $file == test_*.py && -f $EFA_TOP/test/system/$file ]]; then
        stages+=("test/system/$file")
    elif [[ $file =~ ^[0-9]+_(.*)\.sh$ &&
        -f $EFA_TOP/test/system/test_${BASH_REMATCH[1]}.py ]]; then
        die "$file is now test_${BASH_REMATCH[1]}.py"
    else
        die "unknown stage '$stage'; see --help"
    fi
done

[ -z "${UCX_SRC-}" ] || UCX_SRC=$(realpath -m "$UCX_SRC")
cd "$EFA_TOP" || exit
need_packages "${TOOL_PACKAGES[@]}" "${UCX_PACKAGES[@]}" "${MPI_PACKAGES[@]}" \
    dpkg-dev xz-utils g++ libgtest-dev libibverbs-dev ibverbs-providers \
    ibverbs-utils libfabric-dev bear jq clang-format clang-tidy shellcheck python3 flake8 \
    mypy git iproute2 nftables libfabric-bin util-linux procps

mkdir -p "$CHECK_DIR" || exit
: >"$EFA_RESULTS"
trap 'exit 1' HUP INT TERM
for stage in "${stages[@]}"; do
    if [[ $stage == *.py ]]; then
        run_pytest "$stage"
    else
        "stage_$stage"
    fi
done

echo
grep ^SKIP "$EFA_RESULTS"
grep ^FAIL "$EFA_RESULTS"
print_totals
