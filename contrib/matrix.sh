#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Usage: matrix.sh DIR [RELEASE...]
#
# Tests efa with each release of UCX that has a source tree in DIR, or with the
# ones named, such as 1.18.1. A tree gives headers and is not built: the plugin
# is loaded into conda-forge's binaries, which micromamba installs. For each
# release it builds the plugin, runs ucx_perftest and the example between two
# network namespaces (skipped without root), and runs the googletest cases of
# UCT and UCP.
#
#   EFA_CASES=REGEX     only the cases that match, such as "perftest"
#   EFA_CONDA_ROOT=DIR  where to keep the binaries; .cache/conda by default

# shellcheck source=test/system/releases.sh
. "$(dirname "$0")/../test/system/releases.sh"

CONDA_ROOT=$(realpath -m "${EFA_CONDA_ROOT:-$EFA_CACHE_DIR/conda}")
EFA_RESULTS=$SCRIPT_DIR/results

# Whichever case comes first also downloads and builds
CASE_LIMIT=1200

declare -A TREES

# Usage: with_release RELEASE COMMAND...
with_release() {
    BUILD=$EFA_BUILD_ROOT/matrix/$1
    STACK=$CONDA_ROOT/ucx-$1
    EFA_RUN=$BUILD/install/bin/ucx_efa_run

    conda_create "$STACK" "ucx=$1"
    configure_in "$BUILD" --enable-werror --with-gtest --with-ucx="$STACK" \
        --with-ucx-src="${TREES[$1]}" --prefix="$BUILD/install" CXXFLAGS=-O0
    make_in "$BUILD/src/uct/efa" install
    make_in "$BUILD/src/ucp_glue" install
    make_in "$BUILD/src/tools/info" install
    "${@:2}"
}

loads() {
    capture "$EFA_RUN" "$STACK/bin/ucx_info" -d
    expect "ucx_info's status" "$STATUS" -eq 0
    expect_output 'Transport: efa'
    expect_no_output '^efa: '
}

# The simulator's tests use no UCT, and are most of the time to compile.
surface() {
    make_in "$BUILD/test/gtest" gtest "gtest_OBJECTS=$(surface_objects | xargs)"

    capture env -u UCX_EFA_STATS "$BUILD/test/gtest/gtest" \
        --gtest_filter='base_*:ucp_*' --gtest_color=no --gtest_brief=1
    cp output "$BUILD/gtest.log"
    expect "the status" "$STATUS" -eq 0
    expect_output '^\[  PASSED  \] [1-9]'
}

# Usage: test_release RELEASE
test_release() {
    local log=$EFA_BUILD_ROOT/matrix/$1/gtest.log

    run_case "$1: builds and loads" with_release "$1" loads
    run_case "$1: ucx_perftest" with_release "$1" perftest_each_kind
    run_case "$1: the example" with_release "$1" example_survives

    rm -f "$log"
    run_case "$1: googletest" with_release "$1" surface
    [ ! -f "$log" ] || sed -nE 's/^\[  (PASSED|SKIPPED|FAILED) +\] [0-9]/    &/p' "$log"
}

case ${1-} in
-h | --help) print_usage && exit ;;
'' | -*) die "give a directory of UCX source trees; see --help" ;;
esac

for tree in "$1"/*/; do
    if release=$("$EFA_TOP/config/ucx_src_version.sh" "$tree"); then
        TREES[$release]=$(realpath "$tree")
    fi
done
[ -n "${TREES[*]-}" ] || die "$1 holds no source tree of UCX"

releases=("${@:2}")
(($# > 1)) || mapfile -t releases < <(printf '%s\n' "${!TREES[@]}" | sort -V)
for release in "${releases[@]}"; do
    [ -n "${TREES[$release]-}" ] || die "$1 holds no source tree of UCX $release"
done

command -v micromamba >/dev/null || die "micromamba is not installed"
need_packages "${TOOL_PACKAGES[@]}" g++ libgtest-dev libibverbs-dev iproute2
for release in "${releases[@]}"; do
    test_release "$release"
done

[ -s "$EFA_RESULTS" ] || die "EFA_CASES matches no case"
print_totals
