#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""The transport's counters. Each interface writes a line as it closes."""

import re


class Counters:
    """Keywords select lines by their fields, as in link="srd"."""

    def __init__(self, directory):
        self.directory = directory
        directory.mkdir(parents=True)
        self.setting = f"file:{directory}/%h.%p"

    def text(self):
        return "".join(line
                       for file in sorted(self.directory.iterdir())
                       for line in re.findall(r"(?m)^.*\befa_stats .*\n",
                                              file.read_text()))

    def interfaces(self, **where):
        lines = [{name: int(value) if value.isdigit() else value
                  for name, value in re.findall(r"(\w+)=(\S*)", line)}
                 for line in self.text().splitlines()]
        return [line for line in lines if where.items() <= line.items()]

    def sum(self, name, **where):
        interfaces = self.interfaces(**where)
        assert interfaces, f"no interface with {where} wrote its counters"
        return sum(interface[name] for interface in interfaces)

    def reset(self):
        for file in self.directory.iterdir():
            file.unlink()
