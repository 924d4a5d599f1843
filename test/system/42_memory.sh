#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Registered memory that changes, where googletest's own run does not reach:
# under the cache of UCX 1.22, and under Open MPI's memory hooks.

# shellcheck source=test/system/runners.sh
. "$(dirname "$0")/runners.sh"

FILTER='base_memory*:ucp_*.memory_*:ucp_*.buffers_*'
SOURCES=(common/main base/{arena,fixture,node,process,support,test_memory}
    ucp/{party,test_ucp})

# Whichever case comes first also builds
CASE_LIMIT=600

# Usage: cases_on_new_ucx LINK [WRAPPER...]
cases_on_new_ucx() {
    local build=${EFA_RUN%/install/*} objects=("${SOURCES[@]/\//\/gtest-}")

    need_packages g++ libgtest-dev
    objects=("${objects[@]/%/.o}")
    make_in "$build/test/gtest" -s CXXFLAGS=-O0 "${objects[@]}"
    c++ -o gtest "${objects[@]/#/$build/test/gtest/}" \
        "$build/src/uct/efa/.libs/libefa_impl.a" -lgtest -pthread \
        -L"$STACK/lib" -Wl,-rpath,"$STACK/lib" -l{ucp,uct,ucs,ucm,efa,ibverbs}

    capture env -u UCX_EFA_STATS UCX_EFA_LINKS="$1" "${@:2}" ./gtest \
        --gtest_filter="$FILTER" --gtest_color=no --gtest_print_time=1 --gtest_brief=0
    expect "the status" "$STATUS" -eq 0
    expect_output 'PASSED +\] [0-9]{2,} tests'
}

mpi_job() {
    hosts_create
    mpi_build mpicc changing_memory "$EFA_TOP/test/mpi/changing_memory.c"
    mpi_capture mpirun "$PROGRAM"
    mpi_expect_passed
}

run_case "MPI gives back memory and keys during transfers" mpi_job
run_case "1.22: the same on Open MPI 5" with_new_ucx mpi_job
run_gtest_case "1.22: UDP" with_new_ucx cases_on_new_ucx udp
run_gtest_case "1.22: SRD" with_new_ucx cases_on_new_ucx srd "$EMU" --profile p5
