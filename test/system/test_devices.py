#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Which transports and devices a job gets."""

import re

from harness.builds import on_both_releases
from harness.processes import COMPLAINT, run


def resources(output):
    """From a printed context, each resource as TRANSPORT/DEVICE."""
    return re.findall(r"(?m)^# +resource .* (\S+/\S+)$", output)


@on_both_releases
def test_no_gpu_is_no_cause_for_a_warning(stack):
    """conda-forge's UCX is built with CUDA, and Debian's without."""
    job = run(stack.launcher, stack.program("ucp_start"))
    assert "efa/lo" in resources(job.output)
    assert not job.matching(COMPLAINT)
