#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Takes the commands from the code blocks of the manual, and runs them as they
# are written. doc_commands.txt says what each must print, or why it is not run.

# shellcheck source=test/system/runners.sh
. "$(dirname "$0")/runners.sh"

TABLE=$EFA_TOP/test/system/doc_commands.txt
PAGES=("$EFA_TOP/README.md" "$EFA_TOP"/docs/*.md)

# Usage: commands PAGE... Prints "HOST COMMAND" for each line of an sh block, and
# for each line of a console block that has a prompt.
commands() {
    awk '/^ *```/ { kind = substr($1, 4); next }
        kind == "sh" || (kind == "console" && /^[ab]?[$#] /) {
            host = (kind == "console" && /^b/) ? "b" : "a"
            if (kind == "console") sub(/^[ab]?[$#] /, "")
            while (sub(/\\$/, "") && (getline rest) > 0) $0 = $0 rest
            sub(/(^| +)# .*/, "")
            if ($1 != "") print host, $0
        }' "$@"
}

# Usage: look_up COMMAND. Sets HOW and DETAIL from its row.
look_up() {
    local glob

    while IFS='|' read -r HOW glob DETAIL; do
        # shellcheck disable=SC2053 # it is a glob
        [[ $1 != $glob ]] || return 0
    done <"$SCRIPT_DIR/rows"
    fail "${TABLE##*/} has no row for: $1"
}

# Usage: expect_rows PAGE...
expect_rows() {
    local command

    commands "$@" >listed
    while read -r _ command; do
        look_up "$command"
        case $HOW in
        run | serve | none) ;;
        test) [ -f "${TABLE%/*}/$DETAIL" ] || fail "there is no $DETAIL" ;;
        *) fail "'$HOW' is no way to treat: $command" ;;
        esac
    done <listed
}

each_has_a_row() {
    expect_rows "${PAGES[@]}"
    expect "the number of commands" "$(wc -l <listed)" -gt 30

    # shellcheck disable=SC2016 # the backquotes are Markdown's
    printf '```console\nb$ ucx_efa_info --new  # why\nits output\n```\n' >page.md
    (expect_rows page.md) >output 2>&1 || true
    expect_output 'has no row for: ucx_efa_info --new$'
}

# What the manual takes for granted: an installation, hosts called a and b, a
# remote shell, an empty capture, and the reader's programs.
set_scene() {
    local name

    hosts_create
    printf '%s a\n%s b\n' "$ADDR_A" "$ADDR_B" >>"/run/$HOSTS.hosts"
    ln -s "$EFA_PREFIX" install
    ln -s "$EFA_PREFIX" efa
    ln -s "$EFA_TOP/contrib" contrib
    text2pcap -q /dev/null job.pcapng
    mpi_build mpicc ping_pong "$EFA_TOP/test/mpi/ping_pong.c"

    cat >rsh <<END
#!/bin/sh
exec "$HOSTS_SH" rsh "$HOSTS-\$@"
END
    cat >app <<END
#!/bin/sh
[ -n "\$OMPI_COMM_WORLD_RANK" ] ||
    UCX_TLS=efa exec "$EFA_RUN" ucx_perftest -l -t tag_lat -n 10 -w 1
"$PROGRAM" && echo "rank \$OMPI_COMM_WORLD_RANK is done on \$(hostname)"
END
    chmod +x rsh app
    for name in program ucp_app job; do
        ln -s app "$name"
    done

    export HOME=$PWD PATH=$EFA_PREFIX/bin:$PATH OMPI_MCA_plm_rsh_agent=$PWD/rsh \
        OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_mpi_yield_when_idle=1 \
        OMPI_MCA_hwloc_base_binding_policy=none
}

run_as_written() {
    local host command server across=0

    set_scene
    commands "${PAGES[@]}" | awk '!seen[$0]++' >listed
    while read -ru 3 host command; do
        look_up "$command"
        case $HOW in
        run)
            counters_reset
            capture on "$host" bash -o pipefail -ec "$command"
            expect "the status" "$STATUS" -eq 0
            [ "$DETAIL" = - ] || expect_output "$DETAIL"
            if [[ $command == *' --host a,b '* ]]; then
                expect_carried 2 1
                across=$((across + 1))
            fi
            ;;
        serve)
            "$HOSTS_SH" exec "$HOSTS-$host" bash -c "$command" &
            server=$!
            await on "$host" grep -qs ":$(printf %04X "$DETAIL") " /proc/net/tcp{,6}
            ;;
        esac
    done 3<listed
    wait "$server"
    expect "the number of jobs across the hosts" "$across" -gt 0
}

need_packages tshark
sed -nE 's/^(\w+) *\| ([^|]*[^ |]) *\| /\1|\2|/p' "$TABLE" >"$SCRIPT_DIR/rows"

run_case "each command of the manual is run, or says why not" each_has_a_row
CASE_LIMIT=180 run_case "the manual's commands work as written" run_as_written
