#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""efa_emu as a launcher: what it passes on, refuses and leaves behind."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness.emulator import Totals
from harness.paths import CUDA, EMU, PREFIX, TOP
from harness.processes import (FAILURE, matching, run, start, wait_until,
                               without_root)

P5 = [EMU, "--profile", "p5"]


def assert_refuses(pattern, *command, env=None):
    run(command, env=env, status=FAILURE).assert_one_line(
        f"^efa_emu: .*{pattern}")
    assert not Path("ran").exists()


def test_arguments_and_streams_pass_unchanged():
    printf = run(P5, "printf", "[%s]", "a b", "", "*", "--help", "--seed")
    assert printf.output == "[a b][][*][--help][--seed]"
    assert run(P5, "cat", input="hello\n").output == "hello\n"
    open_files = ["ls", "/proc/self/fd"]
    assert run(P5, open_files).output == run(open_files).output


def test_exit_status_is_the_commands():
    run(P5, "sh", "-c", "exit 42", status=42)
    assert run(P5, "no-such-command", status=127).matching(
        "cannot run 'no-such-command'")
    run(P5, "/", status=126)
    run(P5, "sh", "-c", "kill -TERM $$", status=-signal.SIGTERM)


def test_signals_reach_the_command():
    for number in signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1:
        process = start(P5, "sh", "-c", f'trap "exit 7" {number:d}; '
                        "echo ready; while :; do sleep 0.02; done")
        process.wait_for_line("ready")
        process.send_signal(number)
        process.wait(status=7)

    ignoring = ["env", "--ignore-signal=USR2"]
    show = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    assert run(ignoring, P5, show).output == run(ignoring, show).output


def test_users_preload_stays_first():
    printenv = run(P5, EMU, "--host", "b", "printenv", "LD_PRELOAD",
                   env={"LD_PRELOAD": "libm.so.6"})
    assert printenv.lines == [
        f"libm.so.6:{PREFIX.resolve()}/lib/efa_emu/libefa_emu.so"]


def test_asan_works_preloaded_or_linked():
    asan, = run("cc", "-print-file-name=libasan.so").lines
    devinfo = run(P5, "ibv_devinfo",
                  env={"ASAN_OPTIONS": "detect_leaks=0", "LD_PRELOAD": asan})
    assert devinfo.matching("PORT_ACTIVE")

    run("cc", "-fsanitize=address", "-o", "program",
        TOP / "test/system/programs/open_device.c", "-libverbs")
    run(P5, "./program")


@pytest.mark.parametrize("flags, pattern", [
    pytest.param(flags.split(), pattern, id=flags) for flags, pattern in {
        "--profile p9": "'p9'.*c5n, p4d, p5",
        "--colour": "unknown option '--colour'",
        "-xy": "unknown option '-xy'",
        "--seed -1": "--seed must be",
        "--devices 0": "1 to 32",
        "--devices 33": "1 to 32",
        "--gpus 9": "0 to 8",
        "--gpu-rdma yes": "'yes'.*none, dmabuf, peermem, both",
        "--topology ring": "'ring'.*flat, switched",
        "--mtu 9000": "256 to 8928",
        "--faults rnr=2,fire=1": "unknown fault 'fire'",
        "--faults rnr=101": "rnr must be a percentage",
        "--faults rnr": "rnr must be a percentage",
        "--faults error=1": "needs a completion code",
        "--memlock 8X": "--memlock must be a size",
        "--memlock 9999999999G": "--memlock must be a size",
        "--limits qp=257": "qp must be .* 1 to 256",
        "--limits write_pages=1048577": "write_pages must be .* to 1048576",
        "--fail-command jump:1": "unknown command 'jump'",
        "--timeout 3s": "in milliseconds",
        "--host a/b": "cannot name a host",
        "--stats-file none/stats": "cannot write"}.items()])
def test_bad_flag_gets_one_line(flags, pattern):
    assert_refuses(pattern, P5, flags, "touch", "ran")


def test_other_misuse_gets_one_line():
    command = ["touch", "ran"]
    assert_refuses("no command", P5)
    assert_refuses("no --profile", EMU, command)
    assert_refuses("--seed needs a value", P5, "--seed")
    assert_refuses("set TMPDIR", P5, command,
                   env={"TMPDIR": Path("none").absolute()})
    assert_refuses("exists with other options",
                   P5, EMU, "--host", "host0", "--profile", "c5n", command)


def test_bad_action_gets_one_line():
    control = [EMU, "--ctl"]
    assert_refuses("needs a fabric", control, "heal")
    assert_refuses("no other option", P5, "--ctl", "heal")
    assert_refuses("unknown action 'mend'", P5, control, "mend")
    assert_refuses("usage: .* drop PLACE PLACE", P5, control, "drop", "all")
    assert_refuses("no host 'b'", P5, control, "outage", "b")
    assert_refuses("from 0 to 0", P5, control, "lose", "host0:1")
    assert_refuses("cannot join", control, "heal",
                   env={"EFA_EMU_FABRIC": Path.cwd()})


def test_manual_covers_help_and_the_counters():
    manual = (TOP / "docs/emulator.md").read_text()
    flags_and_actions = re.findall("(?m)^  ([-a-z]+)",
                                   run(EMU, "--help", split=True).output)
    assert "--profile" in flags_and_actions

    run(P5, "--stats-file", "totals", "true")
    for word in *flags_and_actions, *Totals(Path("totals").read_text()):
        assert matching(f"`{word}[` ]", manual), word


def test_nested_hosts_inherit_and_can_differ():
    process = run(P5, "--devices", 2, "--memlock", "64K", "--stats",
                  "sh", "-c", """
        echo "limit $(ulimit -l) $("$0" --host b sh -c "ulimit -l")"
        for i in 1 2 3 4; do
            "$0" --host c --profile c5n ibv_devinfo >c.$i &
        done
        wait""", EMU)
    assert "limit 64 64" in process.lines
    assert process.matching(r"^efa_emu: c:1\.commands=[1-9]")
    assert sum(file.read_text().count("0xEFA0")
               for file in Path().glob("c.*")) == 8
    assert run(P5, "sh", "-c", "ulimit -l").lines == ["unlimited"]


def test_nothing_is_left_even_after_sigkill():
    tmp = Path("tmp").absolute()
    tmp.mkdir()

    def is_in_use():
        """Whether a process is left that started with that TMPDIR."""
        return run("sh", "-c", 'grep -qsFxz "$0" /proc/[0-9]*/environ',
                   f"TMPDIR={tmp}", status=None, quiet=True).status == 0

    process = run(P5, "sh", "-c", 'ls "$TMPDIR"; "$0" --host b ibv_devinfo',
                  EMU, env={"TMPDIR": tmp}, split=True)
    assert "efa_emu" in process.lines[0]
    assert os.listdir(tmp) == []
    assert not is_in_use()

    process = start(P5, "sh", "-c", "echo started; exec sleep 30",
                    env={"TMPDIR": tmp})
    process.wait_for_line("started")
    process.kill()
    wait_until(lambda: not os.listdir(tmp) and not is_in_use())


def test_moved_installation_works_without_root():
    moved = Path("moved here: too").absolute()
    shutil.copytree(PREFIX / "lib/efa_emu", moved / "lib/efa_emu",
                    symlinks=True)
    (moved / "bin").mkdir()
    Path("link").symlink_to(shutil.copy(EMU, moved / "bin"))

    devinfo = run(without_root(), "./link", "--profile", "p4d", "ibv_devinfo",
                  env={"TMPDIR": None})
    assert devinfo.matching("PORT_ACTIVE")

    ldd = run("./link", "--profile", "p4d", "--gpus", 1, "ldd",
              CUDA / "libcudart.so.13", env={"TMPDIR": None})
    assert ldd.matching("libcuda.so.1 => .*/cuda/libcuda.so.1")

    shutil.rmtree(moved / "lib/efa_emu")
    assert_refuses("cannot find .*libefa_emu.so",
                   "./link", "--profile", "p4d", "true")


def test_counters_can_go_to_a_standard_stream():
    assert "sends=0" in run(P5, "--stats-file", "-", "true", split=True).lines
    errors = run(P5, "--stats-file", "stderr", "true", split=True).errors
    assert "sends=0" in errors.splitlines()
    assert os.listdir() == ["stats"]
