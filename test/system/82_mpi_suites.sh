#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# The quick part of MPICH's test suite, on lossy UDP and on emulated SRD.
# contrib/mpi_suites.sh runs all of it.

# shellcheck source=test/system/runners.sh
. "$(dirname "$0")/runners.sh"

CASE_LIMIT=900

# The suite's own setting. Its windows of 1 GiB take seconds to register.
export MPITEST_MAXBUFFER=$((16 << 20))

# These are matched against "GROUP/PROGRAM RANKS ARGUMENT...". The suite runs
# some programs with a dozen datatypes and counts, of which one is taken.
ONE_SIDED='^rma/(?!.*-type=)|^rma/.* -type=MPI_INT -count=17 '
OTHERS='^pt2pt/(anyall|bsendfrag|cancelanysrc|dtype_send|eagerdt|manylmt|mprobe'
OTHERS+='|probe_unexp|rcancel|rqfreeb|sendall|sendrecv2) \d+$'
OTHERS+='|^pt2pt/sendrecv1 2 -type=MPI_INT -sendcnt=1018 -recvcnt=1018 '
OTHERS+='|^coll/(allred[46]|bcasttest|exscan2|gather2|gatherv|icalltoall'
OTHERS+='|nbcoll2|neighb_alltoallw|redscat2|reduce|scantst|scatterv) [45]$'
CASES="$ONE_SIDED|$OTHERS"

# Usage: suites MPI ARGUMENT...
suites() {
    local mpi=("$1")

    if [ "$1" = openmpi5 ]; then
        need_new_build
        mpi=(--with-ucx "$CONDA_ENV")
    fi
    # Ahead of the case's own limit, so that the script can remove its hosts
    timeout --foreground $((CASE_LIMIT - 120)) "$EFA_TOP/contrib/mpi_suites.sh" \
        "${mpi[@]}" --prefix "${EFA_RUN%/bin/*}" --emulator "$EMU" \
        --output "$CASE_DIR" --quick --limit 120 "${@:2}"
}

# Usage: on_link MPI LINK CASES LEAST_CARRIED
# A case of several ranks fails by itself unless efa carried it. The floor is for
# a list or a pattern that has lost its cases.
on_link() {
    local counters=$1-$2.counters name names

    need_root
    suites "$1" --cases "$3" "$2"
    expect "the number of cases that passed with packets on $2" \
        "$(awk -F '\t' '$1 == "passed" && $4 > 0' "$1-$2.tsv" | wc -l)" -ge "$4"

    case $2 in
    udp) names=(dropped tx_resends) ;;
    c5n) names=(fault_reorder) ;;
    p4d) names=(fault_reorder rdma_reads) ;;
    p5) names=(fault_reorder rdma_reads rdma_writes) ;;
    esac
    for name in "${names[@]}"; do
        expect "$name" "$(sed -n "s/^$name=//p" "$counters")" -gt 0
    done
}

# Usage: run_suite NAME MPI LINK CASES LEAST_CARRIED
# Counts the run as a whole, and each of the suite's cases in it.
run_suite() {
    local before=${CASE_DIR-} results result title note counts=

    run_case "$1" on_link "${@:2}"
    results=${CASE_DIR-}/$2-$3.tsv
    [[ ${CASE_DIR-} != "$before" && -s $results ]] || return 0

    while IFS=$'\t' read -r result title _ _ note; do
        case $result in
        passed) report PASS "$1: $title" >/dev/null ;;
        skipped) report SKIP "$1: $title" "${note%%.*}" >/dev/null ;;
        excluded) report SKIP "$1: $title" "It fails on tcp too" >/dev/null ;;
        *) report FAIL "$1: $title" "${note:-$result}" ;;
        esac
    done <"$results"

    for result in passed failed skipped excluded; do
        counts+="${counts:+, }$(grep -c "^$result" "$results") $result"
    done
    echo "    $counts; $(xargs <"${results%.tsv}.counters")"
}

need_packages "${MPICH_PACKAGES[@]}"

run_suite "Open MPI on udp" openmpi udp "$CASES" 145
run_suite "Open MPI on c5n" openmpi c5n "$CASES" 145
run_suite "MPICH on udp" mpich udp "$CASES" 165
run_suite "MPICH on p4d" mpich p4d "$CASES" 165
run_suite "1.22: Open MPI 5 on udp" openmpi5 udp "$CASES" 145
run_suite "1.22: Open MPI 5 on p5" openmpi5 p5 "$CASES" 145
