#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Half a minute of contrib/soak.sh on each link, which reports its own case. The
# two run side by side: they share nothing, and much of a soak is waiting.

# shellcheck source=test/system/lib.sh
. "$(dirname "$0")/lib.sh"

soaks=()
for link in udp srd; do
    "$EFA_TOP/contrib/soak.sh" --prefix "$EFA_PREFIX" --link "$link" \
        --seconds 30 --seed 1 >"$SCRIPT_DIR/$link" 2>&1 &
    soaks+=($!)
done

for soak in "${soaks[@]}"; do
    wait "$soak" || failures=$((failures + 1))
done
cat "$SCRIPT_DIR"/{udp,srd}
