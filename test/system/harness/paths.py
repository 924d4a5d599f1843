#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Where the sources, the build and the installation under test are."""

import os
from pathlib import Path


def _setting(name, default):
    return Path(os.environ.get(name) or default).absolute()


TOP = Path(__file__).resolve().parents[3]
SYSTEM = TOP / "test/system"
HOSTS_SH = TOP / "contrib/hosts.sh"

CACHE = _setting("EFA_CACHE_DIR", TOP / ".cache")
BUILD_ROOT = _setting("EFA_BUILD_ROOT", TOP / "build")
BUILD = _setting("EFA_BUILD_DIR", BUILD_ROOT / "check/plain")
PREFIX = _setting("EFA_PREFIX", BUILD / "install")
UCX_SRC = os.environ.get("UCX_SRC") and _setting("UCX_SRC", None)

EFA_RUN = PREFIX / "bin/ucx_efa_run"
EFA_INFO = PREFIX / "bin/ucx_efa_info"
EMU = PREFIX / "bin/efa_emu"
CUDA = PREFIX / "lib/efa_emu/cuda"


def shared():
    """The directory for what cases share. It lasts as long as the run."""
    return Path(os.environ["EFA_SHARED_DIR"])
