#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Takes the commands from the manual's code blocks, and runs them as written.

doc_commands.txt says what each must print, or why it is not run.
"""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from harness.paths import EFA_RUN, HOSTS_SH, PREFIX, SYSTEM, TOP
from harness.processes import run, write_script

PAGES = [TOP / "README.md", *sorted(TOP.glob("docs/*.md"))]
ROWS = re.findall(r"(?m)^(\w+) *\| ([^|\n]*[^ |]) *\| (.*)$",
                  (SYSTEM / "doc_commands.txt").read_text())


def commands(*pages):
    """Yields a host and a command for each line of an sh block, and for each
    line of a console block that has a prompt."""
    text = "".join(page.read_text() for page in pages)
    blocks = re.findall(r"(?ms)^ *```(\w*)[^\n]*\n(.*?)^ *```", text)
    for kind, block in blocks:
        for line in block.replace("\\\n", "").splitlines():
            prompt = re.match("([ab]?)[$#] (.*)", line)
            if kind == "console" and prompt:
                host, command = prompt[1] or "a", prompt[2]
            elif kind == "sh":
                host, command = "a", line
            else:
                continue
            if command := re.sub("(^| +)# .*", "", command).strip():
                yield host, command


def look_up(command):
    """How it is treated, and the last column of its row."""
    for how, glob, detail in ROWS:
        if fnmatchcase(command, glob):
            return how, detail
    raise LookupError(f"doc_commands.txt has no row for: {command}")


def assert_each_has_a_row(*pages):
    for _, command in commands(*pages):
        how, detail = look_up(command)
        assert how in ("run", "serve", "test", "none"), command
        assert how != "test" or (SYSTEM / detail).is_file()


def test_each_command_is_run_or_says_why_not():
    assert_each_has_a_row(*PAGES)
    assert len(list(commands(*PAGES))) > 30

    page = Path("page.md")
    page.write_text("```console\nb$ ucx_efa_info --new  # why\noutput\n```\n")
    with pytest.raises(LookupError, match="no row for: ucx_efa_info --new$"):
        assert_each_has_a_row(page)


@pytest.fixture
def scene(stack, hosts):
    """What the manual takes for granted: an installation, hosts called a and
    b, a remote shell, an empty capture, and the reader's programs."""
    with open(f"/run/{hosts.name}.hosts", "a") as names:
        names.write(f"{hosts.a.address} a\n{hosts.b.address} b\n")
    run("text2pcap", "-q", "/dev/null", "job.pcapng")

    rsh = write_script("rsh", f'exec "{HOSTS_SH}" rsh "{hosts.name}-$@"')
    app = write_script("app", f"""
        [ -n "$OMPI_COMM_WORLD_RANK" ] ||
            UCX_TLS=efa exec "{EFA_RUN}" ucx_perftest -l -t tag_lat -n 10 -w 1
        "{stack.mpi_program('ping_pong')}" &&
            echo "rank $OMPI_COMM_WORLD_RANK is done on $(hostname)"
        """)
    for name, target in {"install": PREFIX, "efa": PREFIX,
                         "contrib": TOP / "contrib", "program": app,
                         "ucp_app": app, "job": app}.items():
        Path(name).symlink_to(target)

    os.environ.update(
        HOME=os.getcwd(), PATH=f"{PREFIX}/bin:{os.environ['PATH']}",
        OMPI_MCA_plm_rsh_agent=str(rsh), OMPI_MCA_mpi_yield_when_idle="1",
        OMPI_MCA_rmaps_base_oversubscribe="1",
        OMPI_MCA_hwloc_base_binding_policy="none")


@pytest.mark.timeout(600)
def test_commands_work_as_written(cluster, counters, scene):
    servers = []
    jobs_across = 0
    for letter, command in dict.fromkeys(commands(*PAGES)):
        host = getattr(cluster, letter)
        how, detail = look_up(command)
        if how == "serve":
            servers.append(host.start("bash", "-c", command))
            servers[-1].wait_for_port(int(detail))
        elif how == "run":
            counters.reset()
            process = host.run("bash", "-o", "pipefail", "-ec", command)
            assert detail == "-" or process.matching(detail)
            if " --host a,b " in command:
                cluster.assert_carried(2, 1)
                jobs_across += 1

    assert servers
    for server in servers:
        server.wait()
    assert jobs_across > 0
