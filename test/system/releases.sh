# shellcheck shell=bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Cases that are run with more than one release of UCX or of Open MPI. Source
# this in place of runners.sh.

# shellcheck source=test/system/runners.sh
. "$(dirname "${BASH_SOURCE[0]}")/runners.sh"

perftest_each_kind() {
    local test

    hosts_create
    for test in "am_lat short" "am_bw bcopy" "am_bw zcopy" "put_lat short" \
        "put_bw bcopy" "put_bw zcopy" "get bcopy" "get zcopy"; do
        perftest_uct "${test% *}" "${test#* }"
    done
    for test in tag_lat {tag,stream,ucp_am,ucp_put}_bw ucp_get; do
        perftest_ucp "$test"
    done

    # With a handle from ucp_mem_map, in a context that has no RMA
    perftest_run tag_bw 1048576 20 -z
}

#
# ucx_efa_run with mpirun
#

# With the user's own -x options, and a program named as only mpirun finds it.
launcher_before_mpirun() {
    local exports=(-x MINE=1 -x LD_PRELOAD=libm.so.6)

    hosts_create
    cat >rank <<EOF
#!/bin/sh
echo "\$(hostname) \$UCX_TLS \$UCX_EFA_TIMEOUT \$MINE \${LD_PRELOAD%%:*} [\$1]" \\
    "\$(${STACK:+$STACK/bin/}ucx_info -d | grep -m 1 -o 'Transport: efa')"
EOF
    chmod +x rank
    mpi_command mpirun 1
    capture on a env UCX_TLS=efa,self UCX_EFA_TIMEOUT=7s "$EFA_RUN" \
        "${COMMAND[@]}" "${exports[@]}" rank 'a  b'
    expect "the job's status" "$STATUS" -eq 0
    expect_output "^$HOST_A efa,self 7s 1 libm.so.6 \[a  b\] Transport: efa$"
    expect_output "^$HOST_B efa,self 7s 1 libm.so.6 \[a  b\] Transport: efa$"
}

# A script between the two changes one setting, adds one and removes one.
launcher_before_script() {
    hosts_create
    mpi_command mpirun 1
    # shellcheck disable=SC2016 # for the inner shells
    capture on a env UCX_EFA_TIMEOUT=7s UCX_EFA_LINKS=srd "$EFA_RUN" sh -c '
        export UCX_EFA_TIMEOUT=8s UCX_NET_DEVICES="a=b c"
        unset UCX_EFA_LINKS
        "$@"' - "${COMMAND[@]}" sh -c \
        'echo "$(hostname) $UCX_EFA_TIMEOUT $UCX_NET_DEVICES ${UCX_EFA_LINKS-unset}"'
    expect "the job's status" "$STATUS" -eq 0
    expect_output "^$HOST_A 8s a=b c unset$"
    expect_output "^$HOST_B 8s a=b c unset$"
}

# Shared memory would carry it all, if UCX took the hosts for one machine.
defaults_join_hosts() {
    hosts_create
    WRAPPER=(env "UCX_TLS=efa,sm,self")
    DEVICE_A='' DEVICE_B='' perftest_ucp tag_bw
}

# With the launcher's own choice of transports, and two ranks on each host
defaults_run_mpi() {
    hosts_create
    mpi_build_check
    mpi_command mpirun 2
    capture on a env OMPI_MCA_mpi_yield_when_idle=1 "$EFA_RUN" "${COMMAND[@]}" \
        "$PROGRAM" --max-size 1M
    mpi_expect_verdict
    # The program also counts what it sends within a host
    expect_carried 4 $((REMOTE_BYTES / 2))
}

launcher_after_mpirun() {
    hosts_create
    mpi_build_check
    mpi_command mpirun 2
    capture on a "${COMMAND[@]}" -x UCX_TLS=efa,self -x UCX_NET_DEVICES=eth0 \
        -x UCX_EFA_STATS "$EFA_RUN" "$PROGRAM" --max-size 64K
    mpi_expect_passed
}

launcher_before_oshrun() {
    hosts_create
    shmem_capture
    mpi_expect_passed
}

# The rank on b answers a signal to mpirun with a status of its own. It is also
# started through the user's own agent.
launcher_keeps_remote_rank() {
    local job

    hosts_create
    cat >rank <<'END'
#!/bin/sh
case $(hostname) in
*-a) trap '' USR1 ;;
*) trap 'exit 42' USR1 ;;
esac
echo "$AGENT ${LD_PRELOAD##*/}" >"ready.$(hostname)"
while :; do sleep 0.05; done
END
    chmod +x rank
    mpi_command mpirun 1
    "$HOSTS_SH" exec "$HOST_A" env "OMPI_MCA_orte_fork_agent=/usr/bin/env AGENT=mine" \
        "PRTE_MCA_odls_base_exec_agent=/usr/bin/env AGENT=mine" \
        "$EFA_RUN" "${COMMAND[@]}" "$PWD/rank" &
    job=$!

    await test -s "ready.$HOST_A" -a -s "ready.$HOST_B"
    expect "what the ranks got" "$(sort -u ready.*)" = 'mine libucx_efa_loader.so'
    kill -USR1 "$job"
    capture wait "$job"
    expect "the job's status" "$STATUS" -eq 42
}

launcher_allows_other_transport() {
    hosts_create
    mpi_build_check
    mpi_command mpirun 1
    capture on a env OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_osc=ucx "$EFA_RUN" \
        "${COMMAND[@]}" -x UCX_TLS=tcp,self "$PROGRAM" --max-size 1K
    expect "the job's status" "$STATUS" -eq 0
    expect_output ': passed'
    expect "what efa sent" "$(counter tx_packets)" = none
}

# Usage: job_stops_on_b REGEX SHELL_COMMAND
# The command spoils the files that host b sees. TCP could carry the job.
job_stops_on_b() {
    cat >agent <<END
#!/bin/bash
exec "$HOSTS_SH" rsh "\$2" "$2 || exit;" "\${@:3}"
END
    chmod +x agent
    HOSTS_SH=$PWD/agent mpi_command mpirun 1
    capture on a env UCX_TLS=efa,tcp,self OMPI_MCA_pml_ucx_tls=any \
        OMPI_MCA_osc=ucx "$EFA_RUN" "${COMMAND[@]}" "$PROGRAM" --max-size 1K
    expect "the job's status" "$STATUS" -ne 0
    expect_output "$1"
    expect_no_output ': passed'
}

launcher_stops_broken_job() {
    local prefix=${EFA_RUN%/bin/*}

    hosts_create
    mpi_build_check
    echo text >broken
    job_stops_on_b "^efa: not loaded: .*libuct_efa.*reinstall.*\(host $HOST_B\)" \
        "mount --bind $PWD/broken $prefix/lib/ucx/libuct_efa.so.0"
    job_stops_on_b "^ucx_efa_run: .*libuct_efa.* is missing on $HOST_B" \
        "mount -t tmpfs none $prefix/lib/ucx"
    job_stops_on_b "$EFA_RUN: No such file" "mount -t tmpfs none $prefix/bin"
}

#
# examples/heartbeat.c
#

# Usage: heartbeat_start a|b NAME PEER...
heartbeat_start() {
    "$HOSTS_SH" exec "$HOSTS-$1" env UCX_TLS=efa UCX_NET_DEVICES=eth0 \
        "$EFA_RUN" ./heartbeat "${@:2}" >"$2.log" &
}

# Usage: has_heard LISTENER SENDER COUNT
has_heard() {
    (($(grep -c "^heard $2" "$1.log") >= $3))
}

# Usage: times_asleep PID. A main thread that polls never adds to this.
times_asleep() {
    awk '$1 == "voluntary_ctxt_switches:" { print $2 }' "/proc/$1/status"
}

example_survives() {
    local one two three slept

    cc -Wall -Werror -o heartbeat "$EFA_TOP/examples/heartbeat.c" -lucp -lucs \
        ${STACK:+"-I$STACK/include" "-L$STACK/lib" "-Wl,-rpath,$STACK/lib"}
    hosts_create
    touch {one,two,three}.log
    heartbeat_start a one two three
    one=$!
    heartbeat_start b two one three
    two=$!
    heartbeat_start b three one two
    three=$!
    await has_heard one two 2
    await has_heard three two 2

    slept=$(times_asleep "$one")
    kill -KILL "$two"
    await grep -q '^lost two' one.log
    await has_heard one three $(($(grep -c '^heard three' one.log) + 5))
    expect "the times that it slept" "$(times_asleep "$one")" -gt "$slept"

    kill -KILL "$three"
    wait "$one"
    grep '^lost three' one.log
    expect peer_failures "$(counter peer_failures device=eth0)" -ge 2
}
