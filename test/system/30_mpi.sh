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

# Usage: spliced_job HOSTS_OPTION...
spliced_job() {
    can_splice || skip "the kernel is too old to splice to UDP"
    hosts_create "$@"
    UCX_EFA_SPLICE=y mpi_check_lossy 1 --max-size 4M
    expect "the number of spliced packets" "$(counter tx_spliced)" -gt 0
}

run_case "spliced, MTU 9000, 1% loss" spliced_job --mtu 9000
run_case "spliced, MTU 1500, 1% loss, gso_max_segs 1" \
    spliced_job --mtu 1500 --gso-max-segs 1

for mtu in 9000 1500; do
    for loss in 0 1 10; do
        run_case "MTU $mtu, $loss% loss" job "$loss" --mtu "$mtu"
        run_case "MTU $mtu, $loss% loss, gso_max_segs 1" \
            job "$loss" --mtu "$mtu" --gso-max-segs 1
    done
done
