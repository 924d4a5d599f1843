#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Who uses whom among the transport's modules, and who may.

A module is a source file with its header, named by its path under src/uct/efa
without the suffix."""

import graphlib
import os
import re
import subprocess
from pathlib import Path

# A directory may use itself and the lines below it, but not its neighbours
LAYERS = [
    ["base"],
    ["diag"],
    ["engine"],
    ["core"],
    ["core/conn"],
    ["core/send", "core/recv"],
    ["core/path"],
    ["core/common"],
    ["link/udp", "link/verbs"],
    ["mem"],
    ["wire"],
    ["link"],
    ["compat", "util"],
    [""],
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}

INCLUDE = r'^ *# *include *[<"]'
UCT = r"uc[tp]/(api|base|core)/"
SOCKETS = r"sys/socket\.h|netinet/|arpa/|net/|netdb\.h|ucs/sys/sock\.h"
VERBS = r"infiniband/|rdma/"
CLOCKS = r"time\.h|sys/time|ucs/time/|ucs/async/"

# With the headers from outside that it takes in
CORE = r"(core|wire)/|link/efa_link\.h|util/efa_task|efa_(def|stats)\.h"

# Files, what no line of them may match, and why
FORBIDDEN = [
    (CORE, f"{INCLUDE}({UCT}|{SOCKETS}|{VERBS}|{CLOCKS})",
     "the core knows no sockets, verbs, UCT or clock"),
    (CORE, r"\b(ucs_get_(accurate_)?time|clock_gettime|gettimeofday)\(",
     "the core reads no clock"),
    (CORE, INCLUDE + r".*link/(?!efa_link\.h)",
     "the core knows a link only by efa_link.h"),
    (r"link/|[^/]*$", INCLUDE + UCT, "a link does not know UCT"),
    (r"(base|diag|engine)/", f"{INCLUDE}({VERBS}|.*link/(udp|verbs)/)",
     "only a link knows verbs, or a link's insides"),
    (r"(base|engine)/", INCLUDE + r".*efa_wire\.h",
     "base and the engine do not know the wire format"),
    (r"(?!compat/|base/efa_ops\.c)", r"UCT_VERNO_M|UCT_EFA_UCX_SINCE",
     "what differs between releases of UCX is in compat/"),
]


def sources(root):
    """Yields each file's path under the root, and its text."""
    for path in sorted(root.rglob("*")):
        if path.suffix in (".c", ".h", ".inl"):
            yield str(path.relative_to(root)), path.read_text()


def module(path):
    return os.path.splitext(path)[0]


def uses_by_includes(root):
    """Returns pairs of a module and one whose header it includes."""
    uses = set()
    for path, text in sources(root):
        for name in re.findall(INCLUDE + r'([^>"]+)', text, re.MULTILINE):
            near = os.path.normpath(Path(path).parent / name)
            for target in near, name.removeprefix("uct/efa/"):
                if (root / target).is_file():
                    uses.add((module(path), module(target)))
                    break
    return uses


def objects(root, build):
    """Maps each module that the build has compiled to its object file."""
    found = {}
    for source in root.rglob("*.c"):
        path = source.relative_to(root)
        for each in (build / path.parent).glob(f".libs/*-{path.stem}.o"):
            found[module(str(path))] = each
    return found


def uses_by_symbols(compiled):
    """Returns pairs of a module and one whose symbol it needs."""
    def symbols(path, which):
        return subprocess.check_output(["nm", "-gj", which, path],
                                       text=True).split()

    owner = {symbol: name for name, path in compiled.items()
             for symbol in symbols(path, "--defined-only")}
    return {(name, owner[symbol]) for name, path in compiled.items()
            for symbol in symbols(path, "--undefined-only") if symbol in owner}


def wrong_uses(uses):
    """Yields a line for each upward or sideways use, and for a cycle."""
    graph = graphlib.TopologicalSorter()
    for user, used in sorted(uses):
        above, below = os.path.dirname(user), os.path.dirname(used)
        if above != below and LEVEL[above] >= LEVEL[below]:
            yield f"{user} uses {used}, which is not below it"
        elif user != used:
            graph.add(used, user)
    try:
        graph.prepare()
    except graphlib.CycleError as error:
        yield "a cycle: " + " -> ".join(error.args[1])


def forbidden_lines(root):
    for path, text in sources(root):
        for files, pattern, reason in FORBIDDEN:
            if re.match(files, path) and re.search(pattern, text, re.M):
                yield f"{path}: {reason}"
