#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
"""Counts instructions with callgrind, by the code that they belong to."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

# These only ever work for their caller
_HELPERS = re.compile(r"/(libc\.so|ld-linux)[^/]*$")

# On some CPUs the C library and UCX copy long runs by "rep movsb", which
# callgrind counts as an instruction for each byte
_VECTOR_COPIES = ("GLIBC_TUNABLES=glibc.cpu.x86_rep_movsb_threshold=0x7fffffff"
                  ":glibc.cpu.x86_rep_stosb_threshold=0x7fffffff",
                  "UCX_BUILTIN_MEMCPY_MIN=inf")


def command(output: Path) -> list[str]:
    """For a program that says itself what to collect, and when to dump it."""
    for old in output.parent.glob(f"{output.name}*"):
        old.unlink()
    return ["env", *_VECTOR_COPIES, "valgrind", "--quiet", "--tool=callgrind",
            "--instr-atstart=no", "--collect-atstart=no",
            f"--callgrind-out-file={output}"]


def name_dumps(output: Path) -> None:
    """Renames each OUTPUT.NUMBER to OUTPUT.LABEL, by the program's label."""
    output.unlink()
    for path in list(output.parent.glob(f"{output.name}.[0-9]*")):
        label = re.search(r"Client Request: (\S+)", path.read_text())
        if label:
            path.rename(f"{output}.{label[1]}")


@dataclass
class Profile:
    own: dict[str, int]  # Instructions, by object file
    calls: dict[tuple[str, str], int]  # Inclusive, by caller's and callee's
    spent_in: Counter[str]  # Inclusive, by the called function

    @staticmethod
    def read(path: Path) -> "Profile":
        profile = Profile({}, {}, Counter())
        names: dict[str, str] = {}
        functions: dict[str, str] = {}
        caller = callee = function = ""
        is_call = False
        for line in path.read_text().splitlines():
            if match := re.match(r"(c?ob)=(\(\d+\)) ?(.*)", line):
                callee = names.setdefault(match[2], match[3])
                caller = callee if match[1] == "ob" else caller
            elif match := re.match(r"c?fn=(\(\d+\)) ?(.*)", line):
                function = functions.setdefault(match[1], match[2])
            elif line.startswith("calls="):
                is_call = True
            elif match := re.match(r"[-+*\d]\S*(?: (\d+))?$", line):
                cost = int(match[1] or 0)
                if is_call:
                    profile.spent_in[function] += cost
                    edge = caller, callee
                    profile.calls[edge] = profile.calls.get(edge, 0) + cost
                else:
                    profile.own[caller] = profile.own.get(caller, 0) + cost
                callee, is_call = caller, False
        return profile

    def within(self, objects: str) -> int:
        """Instructions in the object files that match a regular expression,
        and in the C library on their behalf."""
        return (sum(cost for name, cost in self.own.items()
                    if re.search(objects, name))
                + sum(cost for (caller, callee), cost in self.calls.items()
                      if re.search(objects, caller)
                      and _HELPERS.search(callee)))

    def total(self) -> int:
        return sum(self.own.values())
