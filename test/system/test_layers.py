#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Calls among the modules go one way, as docs/architecture.md says."""

import shutil
from pathlib import Path

import pytest

from harness import layers
from harness.paths import BUILD, TOP
from harness.processes import run

SOURCE = TOP / "src/uct/efa"


def faults_in_text(root):
    return [*layers.wrong_uses(layers.uses_by_includes(root)),
            *layers.forbidden_lines(root)]


def compiled():
    return layers.objects(SOURCE, BUILD / "src/uct/efa")


def test_calls_go_one_way():
    by_symbols = layers.uses_by_symbols(compiled())
    assert ("base/efa_progress", "core/efa_core") in by_symbols
    assert list(layers.wrong_uses(
        by_symbols | layers.uses_by_includes(SOURCE))) == []


def test_each_layer_knows_only_what_it_may():
    assert list(layers.forbidden_lines(SOURCE)) == []


@pytest.mark.parametrize("path, line", [
    ("core/conn/efa_input.c", "#include <sys/socket.h>"),
    ("core/conn/efa_input.c", "#include <uct/efa/link/udp/efa_udp_def.h>"),
    ("core/conn/efa_input.c", "now = ucs_get_time();"),
    ("core/send/efa_op.c", "#include <uct/efa/core/recv/efa_window.h>"),
    ("core/send/efa_op.c", '#include "efa_post.h"'),
    ("engine/efa_drive.c", "#include <uct/efa/base/efa_iface.h>"),
    ("link/efa_link.h", "#include <infiniband/verbs.h>"),
    ("link/udp/efa_udp.c", '#include "../../base/efa_iface.h"'),
    ("link/udp/efa_udp.c", "#include <uct/efa/core/conn/efa_conn.h>"),
    ("base/efa_ep.c", "#include <uct/efa/link/verbs/efa_verbs_def.h>"),
    ("base/efa_ep.c", "#include <uct/efa/wire/efa_wire.h>"),
    ("base/efa_ep.c", "#if UCT_EFA_UCX_SINCE(20)"),
])
def test_a_wrong_line_is_noticed(path, line):
    copy = Path(shutil.copytree(SOURCE, "efa"))
    with open(copy / path, "a") as file:
        print(line, file=file)
    assert layers.module(path) in "\n".join(faults_in_text(copy))


@pytest.mark.parametrize("caller, function, fault", [
    ("core/common/efa_pool", "uct_efa_iface_progress", "not below it"),
    ("core/send/efa_op", "uct_efa_post_flush", "a cycle"),
])
def test_a_call_without_an_include_is_noticed(caller, function, fault):
    objects = compiled()
    Path("call.c").write_text(
        f"void {function}(void); void call(void) {{ {function}(); }}")
    run("cc", "-r", "-o", "joined.o", "call.c", objects[caller])
    objects[caller] = "joined.o"
    uses = layers.uses_by_symbols(objects)
    assert fault in "\n".join(layers.wrong_uses(uses))
