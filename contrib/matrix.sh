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

set -uo pipefail
# shellcheck source=contrib/common.sh
. "$(dirname "$0")/common.sh"

declare -A TREES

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

options=()
releases=("${@:2}")
(($# > 1)) || mapfile -t releases < <(printf '%s\n' "${!TREES[@]}" | sort -V)
for release in "${releases[@]}"; do
    [ -n "${TREES[$release]-}" ] || die "$1 holds no source tree of UCX $release"
    options+=("--ucx-tree=$release=${TREES[$release]}")
done

command -v micromamba >/dev/null || die "micromamba is not installed"
need_packages "${TOOL_PACKAGES[@]}" g++ libgtest-dev libibverbs-dev iproute2 \
    "${PYTEST_PACKAGES[@]}"

EFA_RESULTS=$(mktemp)
export EFA_RESULTS
trap 'rm "$EFA_RESULTS"' EXIT

"${PYTEST[@]}" --verbose "${options[@]}" "$EFA_TOP/test/system/matrix/test_releases.py"
status=$?
((status != 5)) || die "EFA_CASES matches no case"
print_totals && exit "$status"
