#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""The MPI program, from 0 B to 64 MiB, on 4 ranks across two hosts."""

import pytest

pytestmark = [pytest.mark.busy, pytest.mark.timeout(360)]


# Veth passes a GSO batch whole, so only without GSO are single packets lost
@pytest.mark.parametrize("offload", [{}, {"gso_max_segs": 1}],
                         ids=["gso", "no_gso"])
@pytest.mark.parametrize("loss", [0, 1, 10], ids="loss{}".format)
@pytest.mark.parametrize("mtu", [9000, 1500], ids="mtu{}".format)
def test_every_size(make_cluster, mtu, loss, offload):
    cluster = make_cluster(mtu=mtu, **offload)
    if loss:
        cluster.lossy_mpi_check(loss)
    else:
        cluster.mpi_check()
