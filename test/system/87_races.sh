#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Runs the googletest cases in which threads meet under ThreadSanitizer. Only
# the transport and the harness's nodes are compiled again: the sanitizer sees
# the locks, threads and descriptors of the rest through the C library.

# shellcheck source=test/system/lib.sh
. "$(dirname "$0")/lib.sh"

BUILD=$EFA_BUILD_ROOT/check/tsan
NODE=base/gtest-node.o
FILTER='base_takeover.*:base_wakeup.*:base_threads.*:base_async_mode.mutex'
FILTER+=':base_atomic.atomic_against*:base_close.both_interfaces_at_once'
FILTER+=':ucp_*.*sleeping_target:ucp_*.worker_wait*:ucp_*.threads_*'
FILTER+='-*.*under_a_percent*' # A speed target

export TSAN_OPTIONS="suppressions=$EFA_TOP/test/system/races.supp"

# UCM's other hooks replace the allocator, and run in a thread that has ended
export UCX_MEM_MMAP_HOOK_MODE=reloc UCX_MEM_MALLOC_HOOKS=no UCX_MEM_MALLOC_RELOC=no

# Whichever case comes first also builds
CASE_LIMIT=600

link_cases() {
    local cases

    mapfile -t cases < <(surface_objects "${GTEST%/*}/" | grep -vF "/$NODE")
    c++ -fsanitize=thread -o "$1" "${cases[@]}" "$BUILD/test/gtest/$NODE" \
        "$SCRIPT_DIR/shim.o" "$BUILD/src/uct/efa/.libs/libefa_impl.a" \
        -Wl,--wrap={ucs_async_set_event_handler,ucs_async_remove_handler,mmap} \
        -lefa -libverbs -lucp -luct -lucs -lucm -lgtest -pthread
}

build() {
    [ ! -x "$SCRIPT_DIR/gtest" ] || return 0
    configure_in "$BUILD" --enable-werror --with-verbs --disable-static \
        --enable-sanitizers=thread "CFLAGS=-O1 -g1" "CXXFLAGS=-O0 -g1" \
        "CPPFLAGS=-include $EFA_TOP/test/system/mutants/mutant.h -D_GNU_SOURCE"
    make_in "$BUILD/src/uct/efa" libefa_impl.la
    need_gtest
    make_in "$BUILD/test/gtest" "$NODE"
    cc -Wall -Werror -c -o "$SCRIPT_DIR/shim.o" "$EFA_TOP/test/system/programs/races_shim.c"
    link_cases "$SCRIPT_DIR/gtest"
}

# Usage: sanitize COMMAND...
# The sanitizer cannot start where the kernel randomizes addresses widely.
sanitize() {
    local fixed=(setarch --addr-no-randomize)

    "${fixed[@]}" true || fixed=()
    capture "${fixed[@]}" env -u UCX_EFA_STATS "$@" --gtest_color=no
}

# Usage: clean LINK [WRAPPER...]
clean() {
    build
    sanitize "${@:2}" "$SCRIPT_DIR/gtest" \
        --gtest_filter="base_iface.runs_on_the_link*:$FILTER"
    grep -A 40 -m 1 ThreadSanitizer output || true # The log shows only its end
    expect "the status" "$STATUS" -eq 0
    expect_no_output ThreadSanitizer
    expect_output "^link=$1 "
    expect_output 'PASSED +\] [0-9]{2,} tests'
}

# Usage: mutant NAME CASES
# The sanitizer must find a race in the transport once that fault is switched on.
mutant() {
    build
    export EFA_MUTANT=$1
    TSAN_OPTIONS+=" halt_on_error=1"
    sanitize "$SCRIPT_DIR/gtest" --gtest_filter="$2" --gtest_repeat=20
    expect_output 'ThreadSanitizer: data race'
    expect_output '#[0-9]+ uct_efa_'
}

run_gtest_case "no race on UDP" clean udp
run_gtest_case "no race on SRD" clean srd "$EMU" --profile p4d
run_case "calls without the worker's lock are caught" mutant no_worker_lock \
    'base_takeover.*'
run_case "keys drawn without the domain's lock are caught" mutant no_key_lock \
    base_threads.share_a_memory_domain
