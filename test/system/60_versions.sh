#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# UCX 1.22 with Open MPI 5, and builds loaded into a UCX that is not theirs.

# shellcheck source=test/system/releases.sh
. "$(dirname "$0")/releases.sh"

# Whichever case comes first also downloads and builds
CASE_LIMIT=600

LOADER=lib/libucx_efa_loader.so
OLD_VERSION=$(ucx_info -v | grep -oE -m 1 '[0-9]+\.[0-9]+' | head -n 1)

# Usage: build_uct_program UCX_PREFIX
build_uct_program() {
    cc -o uct_components "$EFA_TOP/test/system/programs/uct_components.c" \
        -I"$1/include" -L"$1/lib" -Wl,-rpath,"$1/lib" -luct -lucs
}

# Usage: stays_out BUILT_FOR RUNNING COMMAND...
# The command works without efa, and one line says why.
stays_out() {
    capture "${@:3}"
    expect "the status" "$STATUS" -eq 0
    expect_output '(Transport:|component) self'
    expect_no_output '(Transport:|component) efa'
    expect "the number of lines from efa" "$(grep -c '^efa: ' output)" -eq 1
    expect_output "^efa: not loaded: built for UCX $1.* is UCX $2.*rebuild"
}

# Usage: stops BUILT_FOR RUNNING COMMAND...
stops() {
    capture "${@:3}"
    expect_one_line 125 "^efa: not loaded: built for UCX $1.* is UCX $2.*rebuild"
}

loads_without_libucp() {
    build_uct_program "${STACK:-/usr}"
    capture "$EFA_RUN" ./uct_components
    expect "the status" "$STATUS" -eq 0
    expect_output '^component efa$'
    expect_no_output '^efa: '
}

# Usage: old_build_in_new_ucx VARIABLE=VALUE
old_build_in_new_ucx() {
    need_conda_env
    build_uct_program "$CONDA_ENV"
    stays_out "$OLD_VERSION" 1.22 env "$1" "$CONDA_ENV/bin/ucx_info" -d
    stays_out "$OLD_VERSION" 1.22 env "$1" ./uct_components
}

upgrade_stops_program() {
    need_conda_env
    stops "$OLD_VERSION" 1.22 "$EFA_RUN" "$CONDA_ENV/bin/ucx_info" -p -u t
}

new_build_in_old_ucx() {
    need_new_build
    build_uct_program /usr
    UCX_TLS=all stays_out 1.22 "$OLD_VERSION" "$EFA_RUN" ucx_info -d
    UCX_TLS=all stays_out 1.22 "$OLD_VERSION" "$EFA_RUN" ./uct_components
    stops 1.22 "$OLD_VERSION" "$EFA_RUN" ucx_info -p -u t
}

# Usage: other_configuration MACRO NAME
# Builds the loader as if UCX had been configured the other way.
other_configuration() {
    local config=$EFA_BUILD_DIR/ucx_include/config.h built=on running=off

    if grep -qw "$1" "$config"; then
        built=off running=on
        grep -vw "$1" "$config" >config.h
    else
        { cat "$config" && echo "#define $1 1"; } >config.h
    fi

    cc -shared -fPIC -D_GNU_SOURCE -I. -I"$EFA_TOP/src" -o loader.so \
        "$EFA_TOP"/src/ucp_glue/efa_loader*.c \
        "$EFA_TOP/src/uct/efa/compat/efa_abi.c" -ldl -lpthread
    stays_out "$OLD_VERSION \([^)]*$2 $built" "$OLD_VERSION \([^)]*$2 $running" \
        env "LD_PRELOAD=$PWD/loader.so" ucx_info -d
}

listed_by_plugin_path() {
    hosts_create
    expect_listed
    capture "$EFA_RUN" env -u LD_PRELOAD "$STACK/bin/ucx_info" -d
    expect_output 'Transport: efa'
}

# The plugin of EFA_RUN finds conda-forge's rdma-core by itself.
expect_new_rdma_core() {
    capture ldd "${EFA_RUN%/bin/*}/lib/ucx/libuct_efa.so.0"
    expect_output "libefa.so.1 => $CONDA_ENV/lib/"
    expect_output "libibverbs.so.1 => $CONDA_ENV/lib/"
}

other_rdma_core() {
    need_new_verbs_build
    expect_new_rdma_core

    # That prefix has a UCX too, which must stay out
    capture "$EMU" --profile p5 "${EFA_RUN%/*}/ucx_efa_info"
    expect "the status" "$STATUS" -eq 0
    expect_output "^UCX: +$OLD_VERSION"
    expect_output '^rdmap0s6:1 +srd +yes +8928 +yes +yes +yes '

    # A program that has the system's libibverbs already gets by with that
    LD_PRELOAD=libibverbs.so.1 capture "$EMU" --profile p5 \
        "$EFA_RUN" ucx_info -d
    expect "the status" "$STATUS" -eq 0
    expect_output 'Transport: efa'
}

asks_for_source() {
    need_conda_env
    capture "$EFA_TOP/configure" --with-ucx="$CONDA_ENV"
    expect "configure's status" "$STATUS" -ne 0
    expect_output 'error: .*release 1\.22.*releases/tag/v1\.22.*--with-ucx-src'
}

mpi_job() {
    hosts_create
    mpi_check
}

lossy_mpi_job() {
    hosts_create --mtu 1500 --gso-max-segs 1
    mpi_check_lossy 10 --max-size 8M
}

# UCP 1.22 does not tell the transport that nobody handles an error.
firewalled_mpi_job() {
    hosts_create
    loss_set 100
    mpi_build_check
    UCX_EFA_TIMEOUT=2s mpi_capture mpirun "$PROGRAM" --max-size 1K
    expect "the job's status" "$STATUS" -ne 0
    expect_output 'never answered'
    expect_output 'ending the process'
}

# Sets STEPS to those of a client whose server, on host b, is killed while it is
# owed data.
start_doomed_server() {
    hosts_create
    need_program ucp_steps -lucp -lucs
    UCX_TLS=efa UCX_NET_DEVICES=eth0 on b "$EFA_RUN" "$PROGRAM" worker \
        "sh echo \$PPID >pid" 'serve b' &
    await test -e b
    STEPS=(worker 'connect b' 'send b 1 100' "sh kill -STOP $(cat pid)"
        'post b 5 100' "sh kill -KILL $(cat pid)" 'await b')
}

expect_survival() {
    expect "the status" "$STATUS" -eq 0
    expect_output '^endpoint b failed'
    expect_no_output 'ending the process'
    expect peer_failures "$(counter peer_failures)" -eq 1
}

launched_service() {
    start_doomed_server
    capture on a env PMIX_RANK=0 UCX_TLS=efa UCX_NET_DEVICES=eth0 "$EFA_RUN" \
        "$PROGRAM" "${STEPS[@]}"
    expect_survival
}

service_beside_mpi() {
    start_doomed_server
    mpi_build mpicc with_service "$EFA_TOP/test/mpi/with_service.c" \
        -Wno-unused-parameter -Wno-sign-compare -lucp -lucs
    RANKS_PER_HOST=1 mpi_capture mpirun "$PROGRAM" "${STEPS[@]}"
    expect_survival
    expect_output '^rank 1 is done'
}

# The job's own worker handles no errors, whatever else the process has.
lost_data_beside_service() {
    start_doomed_server
    mpi_build mpicc with_service "$EFA_TOP/test/mpi/with_service.c" \
        -Wno-unused-parameter -Wno-sign-compare -lucp -lucs
    UCX_EFA_TIMEOUT=2s RANKS_PER_HOST=1 mpi_capture mpirun "$PROGRAM" \
        "${STEPS[@]}" "sh $HOSTS_SH loss $HOSTS 100"
    expect "the job's status" "$STATUS" -ne 0
    expect_output '^endpoint b failed'
    expect_output 'ending the process'
    expect_no_output '^rank 1 is done'
}

# Usage: loses_data REGEX STEP... The program handles no errors.
loses_data() {
    hosts_create
    need_program ucp_steps -lucp -lucs
    export UCX_TLS=efa UCX_NET_DEVICES=eth0
    on b "$EFA_RUN" "$PROGRAM" worker 'serve b' &
    UCX_EFA_TIMEOUT=2s capture on a "$EFA_RUN" "$PROGRAM" worker 'trust b' \
        'send b 1 100' "sh $HOSTS_SH loss $HOSTS 100" 'post b 5 100' "${@:2}"
    expect "the status" "$STATUS" -eq 1
    expect_output "ending the process.*$1"
}

in_rank() {
    export PMI_RANK=0
    "$@"
}

run_case "loads in a program without libucp" loads_without_libucp
run_case "a build with other assertions stays out" \
    other_configuration ENABLE_ASSERT assertions
run_case "a build with other statistics stays out" \
    other_configuration ENABLE_STATS statistics
run_case "an old build stays out of 1.22, by the loader" \
    old_build_in_new_ucx "LD_PRELOAD=$EFA_PREFIX/$LOADER"
run_case "an old build stays out of 1.22, by UCX_PLUGIN_PATH" \
    old_build_in_new_ucx "UCX_PLUGIN_PATH=$EFA_PREFIX/lib/ucx"
run_case "an upgrade of UCX stops a program that asks for efa" upgrade_stops_program
run_case "a build with another rdma-core loads that one" other_rdma_core
run_case "a service inside an MPI rank outlives its peer" service_beside_mpi
run_case "a rank that loses data as it closes an endpoint is ended" \
    in_rank loses_data 'wait for ever' 'flush-close b'
run_case "configure says where the source of 1.22 is" asks_for_source

run_case "1.22: its build stays out of an old UCX" new_build_in_old_ucx
run_case "1.22: builds with its own rdma-core" with_new_ucx expect_new_rdma_core
run_case "1.22: ucx_info" with_new_ucx listed_by_plugin_path
run_case "1.22: loads without libucp" with_new_ucx loads_without_libucp
run_case "1.22: ucx_perftest" with_new_ucx perftest_each_kind
run_case "1.22: Open MPI 5" with_new_ucx mpi_job
run_case "1.22: Open MPI 5, 10% loss" with_new_ucx lossy_mpi_job
run_case "1.22: a firewall ends the job" with_new_ucx firewalled_mpi_job
run_case "1.22: a launched service outlives its peer" with_new_ucx launched_service
run_case "1.22: so does a service inside an MPI rank" with_new_ucx service_beside_mpi
run_case "1.22: that job still ends if MPI loses data" \
    with_new_ucx lost_data_beside_service
run_case "1.22: a loss is remembered until the program ends" \
    with_new_ucx loses_data 'seem to have succeeded' 'flush-close b'
run_case "1.22: launcher before mpirun" with_new_ucx launcher_before_mpirun
run_case "1.22: launcher before a script" with_new_ucx launcher_before_script
run_case "1.22: beside shared memory, efa joins two hosts" \
    with_new_ucx defaults_join_hosts
run_case "1.22: beside shared memory, efa carries MPI" with_new_ucx defaults_run_mpi
run_case "1.22: launcher after mpirun" with_new_ucx launcher_after_mpirun
run_case "1.22: launcher before oshrun" with_new_ucx launcher_before_oshrun
run_case "1.22: a remote rank keeps signals, status and the user's agent" \
    with_new_ucx launcher_keeps_remote_rank
run_case "1.22: mpirun's -x can choose another transport" \
    with_new_ucx launcher_allows_other_transport
run_case "1.22: a host without a working plugin stops the job" \
    with_new_ucx launcher_stops_broken_job
