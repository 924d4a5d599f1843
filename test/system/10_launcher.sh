#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# ucx_efa_run passes everything through, and works on either side of mpirun.

# shellcheck disable=SC2016 # for the shells that the cases start
# shellcheck source=test/system/releases.sh
. "$(dirname "$0")/releases.sh"

keeps_arguments() {
    local arguments=('' 'a  b' '*' '$HOME' "'\"" --help -- $'x\ny' \\)

    cmp <(printf '%s\0' "${arguments[@]}") \
        <("$EFA_RUN" printf '%s\0' "${arguments[@]}")
    expect "the input" "$(echo hello | "$EFA_RUN" -- cat)" = hello
}

keeps_status() {
    capture "$EFA_RUN" sh -c 'exit 42'
    expect "the status" "$STATUS" -eq 42
}

keeps_signals() {
    local pid

    "$EFA_RUN" sh -c 'trap "exit 9" TERM; echo $$ >pid; sleep 20 & wait' &
    pid=$!
    await test -s pid
    expect "the command's process id" "$(cat pid)" -eq "$pid"
    kill -TERM "$pid"
    capture wait "$pid"
    expect "the status" "$STATUS" -eq 9

    cmp <(env --ignore-signal=HUP --block-signal=USR1 \
        grep -E 'Sig(Blk|Ign)' /proc/self/status) \
        <(env --ignore-signal=HUP --block-signal=USR1 "$EFA_RUN" \
            grep -E 'Sig(Blk|Ign)' /proc/self/status)
}

sets_defaults() {
    capture env -i "PATH=$PATH" "$EFA_RUN" env
    expect_output '^UCX_TLS=efa,sm,self$'
    expect_output '^OMPI_MCA_pml=ucx$'
    expect_output '^OMPI_MCA_osc=sm,ucx$'
}

keeps_settings() {
    local settings=(UCX_TLS=tcp OMPI_MCA_pml=ob1 OMPI_MCA_osc=
        name=1 self=2 libdir=3 'a.b=c d') setting

    capture env -i "PATH=$PATH" "${settings[@]}" LD_PRELOAD=libm.so.6 \
        OMPI_MCA_orte_fork_agent=nice "$EFA_RUN" "$EFA_RUN" env
    for setting in "${settings[@]}"; do
        expect_output "^$setting$"
    done
    expect_output '^LD_PRELOAD=libm.so.6:[^:]*/libucx_efa_loader.so$'
    expect_output '^OMPI_MCA_orte_fork_agent=nice /usr/bin/env bash [^ ]*/ucx_efa_run$'
}

# Usage: refuses STATUS REGEX COMMAND...
refuses() {
    capture "${@:3}"
    expect_one_line "$1" "^ucx_efa_run: .*$2"
}

explains_misuse() {
    "$EFA_RUN" --help | grep '^Usage: ucx_efa_run'
    refuses 125 'no command' "$EFA_RUN"
    refuses 125 "unknown option '--bogus'" "$EFA_RUN" --bogus true
    refuses 127 'no-such-command: command not found' "$EFA_RUN" no-such-command
    touch text
    refuses 126 'not an executable' "$EFA_RUN" ./text

    cp -a "$EFA_PREFIX" copy
    rm copy/lib/ucx/libuct_efa.so*
    refuses 125 'libuct_efa.so.0 is missing' copy/bin/ucx_efa_run true

    cp -a "$EFA_PREFIX" 'a b'
    refuses 125 'no space or colon' 'a b/bin/ucx_efa_run' true
}

stops_only_if_asked_for() {
    local transports

    cp -a "$EFA_PREFIX" copy
    echo text >copy/lib/ucx/libuct_efa.so.0
    for transports in efa,sm,self tcp,efa '\efa,tcp'; do
        UCX_TLS=$transports capture copy/bin/ucx_efa_run ucx_info -p -u t
        expect_one_line 125 '^efa: not loaded: .*reinstall'
    done

    for transports in all tcp ^efa ^sm,efa; do
        UCX_TLS=$transports capture copy/bin/ucx_efa_run ucx_info -p -u t
        expect "the status" "$STATUS" -eq 0
        expect_output '^efa: not loaded: '
        expect_output 'resource .*tcp/lo'
    done
}

manuals_match_help() {
    local command

    for command in "$EFA_PREFIX"/bin/*; do
        expect_manual_has_options "${command##*/}"
    done
}

loads_nothing_without_ucx() {
    capture "$EFA_RUN" cat /proc/self/maps
    expect_output libucx_efa_loader
    expect_no_output 'libuc[mpst]'
}

exports_nothing() {
    local symbols=(nm --dynamic --defined-only --just-symbols)

    expect "what the plugin exports" \
        "$("${symbols[@]}" "$EFA_PREFIX/lib/ucx/libuct_efa.so.0" 2>&1)" = ''
    expect "what the loader exports" \
        "$("${symbols[@]}" "$EFA_PREFIX/lib/libucx_efa_loader.so" | xargs)" = \
        "ucp_init_version uct_efa_loader_job uct_query_components"
}

run_case "arguments and input are unchanged" keeps_arguments
run_case "the exit status is the command's" keeps_status
run_case "signals reach the command" keeps_signals
run_case "defaults select efa" sets_defaults
run_case "the user's settings and LD_PRELOAD stay" keeps_settings
run_case "misuse gets one clear line" explains_misuse
run_case "a plugin that cannot load stops only what asks for efa" \
    stops_only_if_asked_for
run_case "the manual pages have what --help has" manuals_match_help
run_case "a program without UCX loads none" loads_nothing_without_ucx
run_case "the plugin exports nothing" exports_nothing
run_case "before mpirun, settings reach every host" launcher_before_mpirun
run_case "before a script that runs mpirun" launcher_before_script
run_case "beside shared memory, efa joins two hosts" defaults_join_hosts
run_case "beside shared memory, efa carries MPI" defaults_run_mpi
run_case "after mpirun" launcher_after_mpirun
run_case "before oshrun" launcher_before_oshrun
run_case "a remote rank keeps signals, status and the user's agent" \
    launcher_keeps_remote_rank
run_case "mpirun's -x can choose another transport" launcher_allows_other_transport
run_case "a host without a working plugin stops the job" launcher_stops_broken_job
run_case "the example sleeps, and outlives its peers" example_survives
