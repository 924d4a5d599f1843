#!/bin/sh
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Usage: on_host_b.sh HOST WORD...
#
# The remote shell of run_jobs.py. Unlike ssh it keeps the environment, which
# saves each rank the time of ucx_efa_run. HOST_B_PID is a process on that host,
# and EMULATOR is efa_emu if the hosts have emulated devices.

shift
exec nsenter --target "$HOST_B_PID" --net --uts --mount --wd=. \
    ${EMULATOR:+"$EMULATOR" --host b} sh -c "$*"
