#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""The manual's messages, settings and counters are those of the product."""

import shutil
from pathlib import Path

from harness import manual
from harness.paths import EFA_RUN, TOP
from harness.processes import matching, run


def assert_agrees(check, page, old, new):
    """The check finds no difference, but does both ways in a spoilt page."""
    assert list(check(TOP)) == []

    copy = Path("copy")
    for directory in "docs", "src":
        shutil.copytree(TOP / directory, copy / directory)
    spoilt = copy / "docs" / page
    spoilt.write_text(spoilt.read_text().replace(old, new))
    differences = "\n".join(check(copy))
    assert matching("quotes what the source lacks|only settings.md has",
                    differences)
    assert matching("needs a row for|settings.md lacks", differences)


def test_troubleshooting_has_the_messages_of_the_source():
    assert_agrees(manual.check_messages, "troubleshooting.md",
                  "bind() failed", "bind() broke")


def test_settings_has_those_of_ucx_info():
    listing = run(EFA_RUN, "ucx_info", "-f", env={"UCX_EFA_STATS": ""}).output
    assert_agrees(lambda top: manual.check_settings(top, listing),
                  "settings.md", "60s", "61s")


def test_settings_has_the_counters(counters):
    run(EFA_RUN, "ucx_info", "-u", "t", "-w", env={
        "UCX_TLS": "efa", "UCX_EFA_LINKS": "udp", "UCX_NET_DEVICES": "lo"})
    assert_agrees(lambda top: manual.check_counters(top, counters.text()),
                  "settings.md", "tx_acks", "tx_naks")
