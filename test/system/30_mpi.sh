#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# The MPI program, from 0 B to 64 MiB, on 4 ranks across two hosts. Veth passes
# a GSO batch whole, so only with gso_max_segs 1 are single packets lost.

# shellcheck source=test/system/runners.sh
. "$(dirname "$0")/runners.sh"

CASE_LIMIT=180

# Usage: job LOSS_PERCENT HOSTS_OPTION...
job() {
    hosts_create "${@:2}"
    if (($1 == 0)); then
        mpi_check
    else
        mpi_check_lossy "$1"
    fi
}

for mtu in 9000 1500; do
    for loss in 0 1 10; do
        run_case "MTU $mtu, $loss% loss" job "$loss" --mtu "$mtu"
        run_case "MTU $mtu, $loss% loss, gso_max_segs 1" \
            job "$loss" --mtu "$mtu" --gso-max-segs 1
    done
done
