# shellcheck shell=bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# For tests of the tools that look at the transport. Source this in place of
# emulated.sh.

# shellcheck source=test/system/emulated.sh
. "$(dirname "${BASH_SOURCE[0]}")/emulated.sh"

# shellcheck disable=SC2034 # for the scripts that source this file
INFO=$EFA_PREFIX/bin/ucx_efa_info

# Every type in docs/protocol.md
# shellcheck disable=SC2016,SC2034 # the backquotes are Markdown's
PACKET_TYPES=$(sed -nE '/^### Types/,/^## / s/^\| [0-9]+ \| `([A-Z_]+)`.*/\1/p' \
    "$EFA_TOP/docs/protocol.md")

# Usage: expect_json FILTER [FILE]. Jq must find that true of the captured output.
expect_json() {
    jq -e "$1" "${2:-$CASE_DIR/output}" >/dev/null || fail "not so: $1"
}

# Usage: drop_on a|b DEVICE MATCH. Drops what arrives there and fits.
drop_on() {
    on "$1" nft -f - <<EOF
table inet firewall {
    chain input {
        type filter hook input priority 0
        iifname $2 $3 drop
    }
}
EOF
}

# Usage: need_uct_program NAME. Sets PROGRAM to it.
need_uct_program() {
    need_program "$1" "$EFA_TOP/contrib/bench/uct_node.c" -luct -lucs
}

# Usage: send_every_type [VARIABLE=VALUE...]
# Runs uct_packets on host a, for packets of all types on its lo.
# shellcheck disable=SC2120
send_every_type() {
    need_uct_program uct_packets
    on a env "$@" "$EFA_RUN" "$PROGRAM" all

    # A packet that proves too large for the path goes in parts
    on a ip link set lo gso_max_segs 1
    drop_on a lo "meta length > 1600"
    on a env "$@" "$EFA_RUN" "$PROGRAM" one
}
