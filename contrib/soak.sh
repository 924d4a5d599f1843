#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Usage: soak.sh [OPTION...]
#
# Runs random messages, puts, gets, atomics, fences and flushes between two
# network namespaces, and checks every byte. Meanwhile packets are lost, the
# network fails for less and for more than the timeout, and peers leave, are
# killed and come back. It fails on a hang, a wrong byte, an error without
# cause, or memory or descriptors that grow. Needs root.
#
#   --link udp|srd   srd runs on the emulator; udp by default
#   --profile NAME   the emulated device; p5 by default
#   --seconds N      60 by default; every kind of fault comes at least once
#   --timeout N      UCX_EFA_TIMEOUT in seconds; 3 by default. Raise it on a
#                    machine so busy that a process may stall for that long
#   --seed N         of operations and faults; random by default
#   --prefix DIR     the installation to test; that of build.sh by default
#   --with-ucx DIR   the UCX that it was built for, if not the system's

set -uo pipefail
# shellcheck source=contrib/common.sh
. "$(dirname "$0")/common.sh"

export EFA_PREFIX=${EFA_PREFIX:-$EFA_TOP/install}
link=udp
profile=p5
seconds=60
timeout=3
seed=$RANDOM
options=()

while (($# > 0)); do
    case $1 in
    -h | --help) print_usage && exit ;;
    --link) link=${2-} ;;
    --profile) profile=${2-} ;;
    --seconds) seconds=${2-} ;;
    --timeout) timeout=${2-} ;;
    --seed) seed=${2-} ;;
    --prefix) EFA_PREFIX=$(realpath -m "${2-.}") ;;
    --with-ucx) options=("--soak-ucx=$(realpath -m "${2-.}")") ;;
    *) die "unknown option '$1'; see --help" ;;
    esac
    shift 2 || die "$1 needs a value"
done

[[ $link =~ ^(udp|srd)$ ]] || die "--link takes udp or srd, not '$link'"
[[ "$seconds $timeout $seed" =~ ^[1-9][0-9]*\ [1-9][0-9]*\ (0|[1-9][0-9]*)$ ]] ||
    die "--seconds, --timeout and --seed take whole numbers"
[ -x "$EFA_PREFIX/bin/ucx_efa_run" ] ||
    die "$EFA_PREFIX/bin/ucx_efa_run is missing; run contrib/build.sh, or give --prefix"

need_packages "${PYTEST_PACKAGES[@]}"
exec "${PYTEST[@]}" --verbose "${options[@]}" "--soak-profile=$profile" \
    "--soak-seconds=$seconds" "--soak-timeout=$timeout" "--soak-seed=$seed" \
    "$EFA_TOP/test/system/test_soak.py::test_soak[$link]"
