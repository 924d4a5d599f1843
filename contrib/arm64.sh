#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Usage: arm64.sh build DIR
#        arm64.sh run PROGRAM [ARGUMENT...]
#
#   build  builds the product for arm64 in DIR, with warnings as errors, and the
#          core's googletest cases as DIR/test/gtest/gtest_core
#   run    runs an arm64 program under qemu-user
#
# It needs a Debian machine of another architecture. Debian's arm64 libraries are
# unpacked into the cache, so dpkg's architectures and binfmt stay as they are.

set -euo pipefail
# shellcheck source=contrib/common.sh
. "$(dirname "$0")/common.sh"

TARGET=aarch64-linux-gnu
SYSROOT=$EFA_CACHE_DIR/arm64
LIBRARIES=$SYSROOT/usr/lib/$TARGET:$SYSROOT/lib/$TARGET

# The cross compiler brings the C and C++ libraries
PACKAGES=(libucx0 "${UCX_PACKAGES[@]}" libnuma1 zlib1g libibverbs1 libibverbs-dev
    ibverbs-providers libnl-3-200 libnl-route-3-200 libgtest-dev)

# A Graviton2, the oldest that has EFA
QEMU=(qemu-aarch64 -cpu neoverse-n1 -L "/usr/$TARGET"
    -E "LD_LIBRARY_PATH=$LIBRARIES")

# Downloads PACKAGES into the current directory, where apt keeps its state too.
download() {
    mkdir -p lists/partial
    cat >apt.conf <<END
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Architectures;
APT::Architecture "arm64";
APT::Architectures "arm64";
APT::Sandbox::User "$(id -un)";
Acquire::IndexTargets::deb::Packages::KeepCompressed "false";
Acquire::Languages "none";
Acquire::Retries "3";
Dir::Cache "$PWD";
Dir::Cache::pkgcache "pkgcache.bin";
Dir::State::Lists "$PWD/lists";
Dir::State::status "/dev/null";
END
    # One broken repository fails the update but need not stop the download
    apt-get -c apt.conf -qq update || true
    apt-get -c apt.conf -qq download "${PACKAGES[@]}" ||
        die "cannot download Debian's packages for arm64"
}

make_sysroot() (
    work=$(mktemp -d "$EFA_CACHE_DIR/download.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    cd "$work"

    download
    for package in *.deb; do
        dpkg-deb --extract "$package" root
    done
    mv root/usr/bin/ucx_info{,.arm64}
    echo "${PACKAGES[*]}" >root/packages
    rm -rf "$SYSROOT"
    mv root "$SYSROOT"
)

# Configure runs UCX's ucx_info, which the kernel cannot start by itself.
wrap_ucx_info() {
    local program=$SYSROOT/usr/bin/ucx_info

    printf '#!/bin/bash\nexec %s "$@"\n' \
        "$(printf '%q ' "${QEMU[@]}" "$program.arm64")" >"$program"
    chmod +x "$program"
}

build() {
    local source

    need_packages "${TOOL_PACKAGES[@]}" "${UCX_PACKAGES[@]}" "${ARM64_PACKAGES[@]}"
    mkdir -p "$EFA_CACHE_DIR"
    [[ $(cat "$SYSROOT/packages" 2>&1) == "${PACKAGES[*]}" ]] || make_sysroot
    wrap_ucx_info

    # Debian builds UCX from one source for all architectures
    source=$(sh "$EFA_TOP/config/get_source.sh" /usr/bin/ucx_info "$EFA_CACHE_DIR")
    configure_in "$1" --host="$TARGET" --build="$(gcc -dumpmachine)" \
        --enable-werror --with-gtest \
        --with-ucx="$SYSROOT/usr" --with-ucx-src="$source" \
        --with-verbs="$SYSROOT/usr" CFLAGS=-O2 CXXFLAGS=-Og \
        CPPFLAGS="-idirafter $SYSROOT/usr/include" \
        LDFLAGS="-L$SYSROOT/usr/lib/$TARGET -Wl,-rpath-link,$LIBRARIES"
    make_in "$1"
    make_in "$1/test/gtest" gtest_core
}

case ${1-}:$# in
build:2) build "$(realpath -m "$2")" ;;
run:1) die "run needs a program; see --help" ;;
run:*) exec "${QEMU[@]}" "${@:2}" ;;
-h:* | --help:*) print_usage ;;
*) die "expected 'build DIR' or 'run PROGRAM'; see --help" ;;
esac
