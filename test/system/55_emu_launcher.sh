#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# efa_emu as a launcher: what it passes on, refuses and leaves behind.

# The commands in single quotes are for the shells that efa_emu starts
# shellcheck disable=SC2016

# shellcheck source=test/system/lib.sh
. "$(dirname "$0")/lib.sh"

export EFA_EMU=$EMU

emu() {
    "$EFA_EMU" --profile p5 "$@"
}

passes_arguments_and_streams() {
    expect "the output" "$(emu printf '[%s]' 'a b' '' '*' --help --seed)" = \
        '[a b][][*][--help][--seed]'
    expect "the input" "$(echo hello | emu cat)" = hello
    expect "the open files" "$(emu ls /proc/self/fd)" = "$(ls /proc/self/fd)"
}

passes_exit_status() {
    capture emu sh -c 'exit 42'
    expect "the status" "$STATUS" -eq 42
    capture emu no-such-command
    expect "the status" "$STATUS" -eq 127
    expect_output "cannot run 'no-such-command'"
    capture emu /
    expect "the status" "$STATUS" -eq 126

    # A shell cannot tell death by a signal from the status 128 + N
    python3 -c 'import subprocess, sys
sys.exit(subprocess.call(sys.argv[1:]) != -15)' \
        "$EFA_EMU" --profile p5 sh -c 'kill -TERM $$'
}

passes_signals() {
    local signal pid status show=(grep -E '^Sig(Blk|Ign)' /proc/self/status)

    for signal in TERM HUP USR1; do
        "$EFA_EMU" --profile p5 sh -c 'trap "exit 7" $0; touch $0
            while :; do sleep 0.02; done' "$signal" &
        pid=$! status=0
        await test -e "$signal"
        kill -s "$signal" "$pid"
        wait "$pid" || status=$?
        expect "the status after $signal" "$status" -eq 7
    done

    trap '' USR2
    expect "the signal state" "$(emu "${show[@]}")" = "$("${show[@]}")"
}

keeps_preloads() {
    local preload

    preload=$(LD_PRELOAD=libm.so.6 emu "$EFA_EMU" --host b printenv LD_PRELOAD)
    expect LD_PRELOAD "$preload" = \
        "libm.so.6:$(realpath "$EFA_PREFIX")/lib/efa_emu/libefa_emu.so"
}

works_with_asan() {
    ASAN_OPTIONS=detect_leaks=0 LD_PRELOAD=$(cc -print-file-name=libasan.so) \
        capture emu ibv_devinfo
    expect "the status with ASan preloaded" "$STATUS" -eq 0
    expect_output PORT_ACTIVE

    cc -fsanitize=address -o program -x c - -libverbs <<'END'
#include <infiniband/verbs.h>
int main(void)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    int status = ibv_close_device(ibv_open_device(list[0]));
    ibv_free_device_list(list);
    return status;
}
END
    emu ./program
}

# Usage: refuses REGEX ARGUMENT...
refuses() {
    capture "${@:2}"
    expect "the status" "$STATUS" -ne 0
    expect "the number of lines" "$(wc -l <output)" -eq 1
    expect_output "^efa_emu: .*$1"
    [ ! -e ran ] || fail "the command ran"
}

refuses_bad_flags() {
    local run=(touch ran)

    refuses 'no command' emu
    refuses 'no --profile' "$EFA_EMU" "${run[@]}"
    refuses "'p9'.*c5n, p4d, p5" emu --profile p9 "${run[@]}"
    refuses "unknown option '--colour'" emu --colour "${run[@]}"
    refuses "unknown option '-xy'" emu -xy "${run[@]}"
    refuses '--seed needs a value' emu --seed
    refuses '--seed must be' emu --seed -1 "${run[@]}"
    refuses '1 to 32' emu --devices 0 "${run[@]}"
    refuses '1 to 32' emu --devices 33 "${run[@]}"
    refuses '256 to 8928' emu --mtu 9000 "${run[@]}"
    refuses "unknown fault 'fire'" emu --faults rnr=2,fire=1 "${run[@]}"
    refuses 'rnr must be a percentage' emu --faults rnr=101 "${run[@]}"
    refuses 'rnr must be a percentage' emu --faults rnr "${run[@]}"
    refuses 'needs a completion code' emu --faults error=1 "${run[@]}"
    refuses '--memlock must be a size' emu --memlock 8X "${run[@]}"
    refuses '--memlock must be a size' emu --memlock 9999999999G "${run[@]}"
    refuses 'qp must be .* 1 to 256' emu --limits qp=257 "${run[@]}"
    refuses "unknown command 'jump'" emu --fail-command jump:1 "${run[@]}"
    refuses 'in milliseconds' emu --timeout 3s "${run[@]}"
    refuses 'cannot name a host' emu --host a/b "${run[@]}"
    refuses 'cannot write' emu --stats-file none/stats "${run[@]}"
    TMPDIR=$CASE_DIR/none refuses 'set TMPDIR' emu "${run[@]}"
    refuses 'exists with other options' \
        emu "$EFA_EMU" --host host0 --profile c5n "${run[@]}"
}

refuses_bad_actions() {
    refuses 'needs a fabric' "$EFA_EMU" --ctl heal
    refuses 'no other option' emu --ctl heal
    refuses "unknown action 'mend'" emu "$EFA_EMU" --ctl mend
    refuses 'usage: .* drop PLACE PLACE' emu "$EFA_EMU" --ctl drop all
    refuses "no host 'b'" emu "$EFA_EMU" --ctl outage b
    refuses 'from 0 to 0' emu "$EFA_EMU" --ctl lose host0:1
    EFA_EMU_FABRIC=$CASE_DIR refuses 'cannot join' "$EFA_EMU" --ctl heal
}

prints_counters_to_a_stream() {
    emu --stats-file - true >output
    expect_output '^sends=0$'
    emu --stats-file stderr true 2>output
    expect_output '^sends=0$'
    expect "the files" "$(ls)" = $'output\nstats'
}

# Every flag, action and counter is in the manual
is_documented() {
    local word

    "$EFA_EMU" --help >help
    emu --stats-file counters true
    for word in $(grep -oE '^  [-a-z]+' help) $(cut -d= -f1 counters); do
        grep -qE -- "\`${word}[\` ]" "$EFA_TOP/docs/emulator.md" ||
            fail "the manual lacks $word"
    done
    grep -q -- --profile help
}

hosts_inherit_and_differ() {
    capture emu --devices 2 --memlock 64K --stats sh -c '
        echo "limit $(ulimit -l) $("$EFA_EMU" --host b sh -c "ulimit -l")"
        for i in 1 2 3 4; do
            "$EFA_EMU" --host c --profile c5n ibv_devinfo >c.$i &
        done
        wait'
    expect_output '^limit 64 64$'
    expect_output '^efa_emu: c:1\.commands=[1-9]'
    expect "devices seen on host c" "$(cat c.* | grep -c 0xEFA0)" -eq 8
    expect "the default limit" "$(emu sh -c 'ulimit -l')" = unlimited
}

is_empty() {
    [ -z "$(ls -A "$1")" ]
}

# Whether no process is left that started with this directory as TMPDIR
is_unused() {
    ! grep -qsFxz "TMPDIR=$1" /proc/[0-9]*/environ
}

leaves_nothing() {
    local tmp=$CASE_DIR/tmp

    mkdir "$tmp"
    TMPDIR=$tmp emu sh -c 'ls "$TMPDIR" >seen; "$EFA_EMU" --host b ibv_devinfo'
    grep -q efa_emu seen
    is_empty "$tmp"
    is_unused "$tmp"

    TMPDIR=$tmp "$EFA_EMU" --profile p5 sh -c 'touch started; exec sleep 30' &
    await test -e started
    kill -KILL $!
    await is_empty "$tmp"
    await is_unused "$tmp"
}

works_moved_and_without_root() {
    local moved="$CASE_DIR/moved here: too"

    mkdir -p "$moved/bin" "$moved/lib"
    cp "$EFA_EMU" "$moved/bin"
    cp -r "$EFA_PREFIX/lib/efa_emu" "$moved/lib"
    ln -s "$moved/bin/efa_emu" link
    need_user

    capture "${AS_USER[@]}" env -u TMPDIR ./link --profile p4d ibv_devinfo
    expect_output PORT_ACTIVE
    rm -r "$moved/lib/efa_emu"
    refuses 'cannot find .*libefa_emu.so' ./link --profile p4d true
}

run_case "arguments and streams pass unchanged" passes_arguments_and_streams
run_case "the exit status is the command's" passes_exit_status
run_case "signals reach the command" passes_signals
run_case "the user's LD_PRELOAD stays first" keeps_preloads
run_case "ASan works, preloaded or linked" works_with_asan
run_case "a bad flag gets one line" refuses_bad_flags
run_case "a bad action gets one line" refuses_bad_actions
run_case "the manual covers --help and the counters" is_documented
run_case "nested hosts inherit, and can differ" hosts_inherit_and_differ
run_case "no file or process is left, even after SIGKILL" leaves_nothing
run_case "a moved installation works without root" works_moved_and_without_root
run_case "counters can go to a standard stream" prints_counters_to_a_stream
