#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""The stock ucx_info and ucx_perftest, between two hosts."""

import pytest

from harness.cluster import UCP_TESTS, UCT_TESTS


def test_ucx_info_lists_all_eight_operations(cluster):
    cluster.assert_listed()


@pytest.mark.busy
@pytest.mark.parametrize("test, layout", UCT_TESTS)
def test_uct(cluster, test, layout):
    cluster.perftest_uct(test, layout)


@pytest.mark.busy
@pytest.mark.parametrize("test", UCP_TESTS)
def test_ucp(cluster, test):
    cluster.perftest_ucp(test)
