#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Building and installing as a user does, from a copy of the checkout.

# shellcheck source=test/system/runners.sh
. "$(dirname "$0")/runners.sh"

CASE_LIMIT=900

copy_checkout() {
    mkdir "$1"
    project_files | tar -C "$EFA_TOP" -c -T - | tar -C "$1" -x
}

plain_build_outlives_checkout() {
    copy_checkout origin
    git -C origin init -q
    git -C origin add --all
    git -C origin -c user.name=test -c user.email=test@localhost commit -qm test
    git clone -q "file://$CASE_DIR/origin" checkout
    (
        cd checkout
        ./autogen.sh
        ./configure --prefix="$CASE_DIR/prefix" --without-verbs CFLAGS=-O0 |
            grep 'building the UDP link alone'
        make -j"$(nproc)"
        make install
    )
    rm -rf origin checkout

    EFA_RUN=$CASE_DIR/prefix/bin/ucx_efa_run
    hosts_create
    expect_listed
    mpi_check --max-size 64K
}

# Usage: configure_refuses REGEX OPTION...
configure_refuses() {
    capture "$EFA_TOP/configure" "${@:2}"
    expect "configure's status" "$STATUS" -ne 0
    expect_output "^configure: error: .*$1"
}

wrong_source_tree() {
    mkdir -p other/src/uct/base
    touch other/src/uct/base/uct_iface.h
    printf 'define([ucx_ver_%s], %d)\n' major 1 minor 2 patch 3 >other/configure.ac
    configure_refuses 'holds UCX 1\.2\.3, .* is 1\.[0-9.]+ .*releases/tag/v1\.' \
        --with-ucx-src=other
}

bad_options() {
    configure_refuses 'not a UCX source tree.* release 1\..*releases/tag/v1\.' \
        --with-ucx-src=nowhere
    configure_refuses 'no space or colon' --prefix="$CASE_DIR/a b"

    capture "$EFA_TOP/contrib/build.sh" --with-verbs --prefix 'a b'
    expect "build.sh's status" "$STATUS" -ne 0
    expect_output '^build.sh: .*no space or colon'
    capture "$EFA_TOP/contrib/matrix.sh" .
    expect "matrix.sh's status" "$STATUS" -ne 0
    expect_output '^matrix.sh: .* holds no source tree'
}

# With an empty cache, so that the download too is done without root.
demo_without_root() {
    copy_checkout checkout
    need_user
    ((EUID != 0)) || chown -R nobody checkout

    capture "${AS_USER[@]}" env -u EFA_CACHE_DIR -u EFA_BUILD_ROOT \
        "HOME=$CASE_DIR/checkout" checkout/contrib/demo.sh
    expect "the demo's status" "$STATUS" -eq 0
    expect_output 'Transport: efa'
    expect_output 'mpi_check: passed'
    expect "the number of runs that efa carried" \
        "$(grep -c '^efa sent [1-9]' output)" -eq 4
}

run_case "a build from a git URL works after its checkout is deleted" \
    plain_build_outlives_checkout
run_case "configure refuses the source of another UCX" wrong_source_tree
run_case "missing headers and a prefix with a space are explained" bad_options
run_case "the demo builds and runs without root" demo_without_root
