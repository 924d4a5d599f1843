#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Each layer includes only what docs/architecture.md lets it know.

# shellcheck source=test/system/lib.sh
. "$(dirname "$0")/lib.sh"

INCLUDE='^ *# *include *[<"]'
UCT='uc[tp]/(api|base|core)/'
SOCKETS='sys/socket\.h|netinet/|arpa/|net/|netdb\.h|ucs/sys/sock\.h'
VERBS='infiniband/|rdma/'
CLOCKS='time\.h|sys/time|ucs/time/|ucs/async/'

# Usage: forbid REASON PERL_REGEX FILE...
forbid() {
    { grep -HnP "$2" "${@:3}" || (($? == 1)) || echo "cannot read"; } |
        sed "s|\$|: $1|"
}

# Usage: violations TOP_DIRECTORY. Prints a line for each.
violations() (
    local core others

    cd "$1/src/uct/efa"
    # With the headers from outside it that it takes in
    core=({core,wire}/*.[ch] link/efa_link.h efa_{def,stats}.h)

    forbid "the core knows no sockets, verbs, UCT or clock" \
        "$INCLUDE($UCT|$SOCKETS|$VERBS|$CLOCKS)" "${core[@]}"
    forbid "the core reads no clock" \
        '\b(ucs_get_(accurate_)?time|clock_gettime|gettimeofday)\(' "${core[@]}"
    forbid "the core knows a link only by efa_link.h" \
        "$INCLUDE.*link/(?!efa_link\.h)" "${core[@]}"
    forbid "only base knows base" "$INCLUDE.*base/" {.,core,link,link/*}/*.[ch]
    forbid "a link knows neither UCT nor the core" \
        "$INCLUDE($UCT|.*core/)" {.,link,link/*}/*.[ch]
    forbid "base knows neither verbs nor a link's insides" \
        "$INCLUDE($VERBS|.*link/(udp|verbs)/)" base/*.[ch]
    forbid "base does not know the wire format" \
        "$INCLUDE.*efa_wire\.h" base/*.[ch]

    mapfile -t others < <(find . -name '*.[ch]' ! -path './compat/*' ! -name efa_ops.c)
    forbid "what differs between releases is in efa_compat" \
        'UCT_VERNO_M|UCT_EFA_UCX_SINCE' "${others[@]}"
)

tree_is_layered() {
    capture violations "$EFA_TOP"
    expect "the status" "$STATUS" -eq 0
    expect_no_output .
}

# Usage: notices FILE LINE
notices() {
    rm -rf src
    cp -r "$EFA_TOP/src" .
    echo "$2" >>"src/uct/efa/$1"
    capture violations .
    expect_output "$1:[0-9]+:"
}

notices_violations() {
    notices core/efa_rx.c '#include <sys/socket.h>'
    notices core/efa_rx.c '#include <uct/efa/link/udp/efa_udp.h>'
    notices core/efa_rx.c 'now = ucs_get_time();'
    notices link/efa_link.h '#include <infiniband/verbs.h>'
    notices link/udp/efa_udp.c '#include "../base/efa_iface.h"'
    notices link/udp/efa_udp.c '#include <uct/efa/core/efa_flow.h>'
    notices base/efa_ep.c '#include <uct/efa/link/verbs/efa_verbs.h>'
    notices base/efa_ep.c '#include <uct/efa/wire/efa_wire.h>'
    notices base/efa_ep.c '#if UCT_EFA_UCX_SINCE(20)'
}

run_case "the layers include only what they may" tree_is_layered
run_case "each kind of violation is noticed" notices_violations
