#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Usage: build.sh [--prefix DIR] [--with-ucx=DIR] [--with-ucx-src=DIR]
#                 [--with-verbs=DIR] [--add] [CONFIGURE_OPTION...]
#
# Builds efa for one UCX, and installs it beside the builds for any others. It
# gets the source of that UCX by itself, and installs missing Debian packages.
#
#   --prefix DIR        where to install; install/ in the checkout by default
#   --with-ucx=DIR      UCX's prefix, or the directory of a wheel's libraries;
#                       by default the active conda environment, or else the
#                       UCX of the ucx_info in PATH, or else Debian's
#   --with-ucx-src=DIR  its source tree, in place of a download
#   --with-verbs=DIR    the prefix of another rdma-core
#   --add               install only what depends on UCX, as into a package's
#                       directories
#
#   EFA_UCX_MIRROR      a URL or directory with UCX's archives, or one archive
#   EFA_UCX_SHA256      the checksum of an archive that efa does not know

set -euo pipefail
# shellcheck source=contrib/common.sh
. "$(dirname "$0")/common.sh"

BUILD=$EFA_BUILD_ROOT/release
LOG=$EFA_BUILD_ROOT/release.log

declare -A dirs=([--prefix]=$EFA_TOP/install)
options=()
only_add=false

# Usage: take_directory OPTION DIR. Configure runs elsewhere, so it needs
# absolute paths.
take_directory() {
    local dir=$2

    [ -n "$dir" ] || die "$1 needs a directory"
    # The shell leaves a tilde after "=" alone
    [[ $dir != \~/* ]] || dir=$HOME/${dir#\~/}
    [[ $1 == --with-* && ($dir == yes || $dir == no) ]] ||
        dir=$(realpath -ms -- "$dir")
    dirs[$1]=$dir
}

parse_arguments() {
    while (($# > 0)); do
        case $1 in
        -h | --help) print_usage && exit ;;
        --add) only_add=true ;;
        --prefix | --libdir | --with-ucx | --with-ucx-src | --with-verbs)
            if [[ ${2--} != -* ]]; then
                take_directory "$1" "$2"
                shift
            elif [ "$1" = --with-verbs ]; then
                take_directory "$1" yes
            else
                die "$1 needs a directory"
            fi
            ;;
        --prefix=* | --libdir=* | --with-ucx=* | --with-ucx-src=* | --with-verbs=*)
            take_directory "${1%%=*}" "${1#*=}"
            ;;
        --without-verbs) take_directory --with-verbs no ;;
        -* | *=*) options+=("$1") ;;
        *) die "unknown argument '$1'; to install there, give --prefix before it" ;;
        esac
        shift
    done
}

# Usage: check_writable REMEDY DIR...
# Tries each, or the nearest directory above it that exists.
check_writable() {
    local dir trial

    for dir in "${@:2}"; do
        until [[ -e $dir || -L $dir ]]; do
            dir=$(dirname "$dir")
        done
        trial=$(mktemp -d "$dir/.efa.XXXXXX" 2>&1) ||
            die "cannot write to $dir (${trial##*: }); $1"
        rmdir "$trial"
    done
}

# An installation must not be left half old and half new.
check_destination() {
    local remedy="choose another --prefix, or run this as its owner"
    local version targets

    [[ $prefix$libdir$EFA_TOP != *[:\ ]* ]] ||
        die "the checkout and the prefix must have no space or colon in their paths"

    version=$(sed -n 's/^AC_INIT(\[efa\], \[\(.*\)\])$/\1/p' "$EFA_TOP/configure.ac")
    targets=("$libdir/ucx-efa-$version"{/.,/*})
    if ! $only_add; then
        targets+=("$libdir"/{.,ucx} "$prefix"/{bin,lib/efa_emu{,/cuda}}
            "$prefix"/share/{man/man1,modulefiles,ucx-efa})
    elif [[ ! -d $libdir/ucx-efa-$version || ! -e $libdir/ucx/libuct_efa.so.0 ]]; then
        die "--add needs an installation of efa $version in $libdir;" \
            "use the source of the installed release, or leave --add out"
    fi

    check_writable "$remedy" "${targets[@]}"
    check_writable "set EFA_BUILD_ROOT to another directory" "$BUILD"
}

# A conda environment or a module may bring a tool, so this asks for a package
# only if its command is missing.
install_packages() {
    local -A tools=([make]=make)
    local packages=() tool

    if [ -z "${CC-}" ]; then
        tools[gcc]=gcc
        [[ $(type -P gcc || echo /usr/) != /usr/* ]] || packages+=(libc6-dev)
    fi
    if is_configure_stale; then
        tools+=([autoconf]=autoconf [automake]=automake [libtoolize]=libtool)
    fi
    if [ "$ucx" = /usr ]; then
        packages+=("${UCX_PACKAGES[@]}")
        [ -n "${dirs[--with-ucx-src]-}" ] || packages+=(dpkg-dev xz-utils)
    elif [ -z "${dirs[--with-ucx-src]-}" ]; then
        tools[curl]=curl
        # Debian's curl only recommends them
        type -P curl >/dev/null || packages+=(ca-certificates)
    fi
    if [[ ${dirs[--with-verbs]-yes} == @(yes|/usr) &&
        ($ucx == /usr || ! -f $ucx/include/infiniband/verbs.h) ]]; then
        packages+=(libibverbs-dev)
    fi

    for tool in "${!tools[@]}"; do
        type -P "$tool" >/dev/null || packages+=("${tools[$tool]}")
    done
    need_packages "${packages[@]}"
    for tool in "${!tools[@]}"; do
        type -P "$tool" >/dev/null || die "$tool is missing; install ${tools[$tool]}"
    done
}

# As it is after "git pull". A release archive has one that is up to date.
is_configure_stale() {
    [ ! -x "$EFA_TOP/configure" ] || [ -n "$(find "$EFA_TOP"/configure.ac \
        "$EFA_TOP"/config/m4 -type f -newer "$EFA_TOP/configure")" ]
}

# Usage: logged COMMAND...
# Configure's own line of error says all. Other failures need their context.
logged() {
    local error

    # A process that the command leaves behind must not hold the lock
    "$@" >>"$LOG" 2>&1 9>&- && return
    if error=$(grep -o -m 1 'configure: error: .*' "$LOG"); then
        die "${error#configure: error: }"
    fi
    tail -n 30 "$LOG" >&2
    die "the build failed; all its output is in $LOG"
}

configure() {
    local name

    for name in "${!dirs[@]}"; do
        options+=("$name=${dirs[$name]}")
    done

    # The UCX at that path may have changed since the last build
    rm -f "$BUILD/options"
    ! is_configure_stale || logged "$EFA_TOP/autogen.sh"
    logged configure_in "$BUILD" --enable-option-checking=fatal "${options[@]}"
    sed -nE 's/^configure: (WARNING:|UCX|Verbs|Prefix)/\1/p' "$LOG"
}

# Runs from one checkout share a build directory, so they take turns. Some
# parallel file systems have no locks, and the build goes on without one there.
lock_build() {
    local status=0

    exec 9>"$BUILD.lock"
    flock --nonblock --conflict-exit-code 3 9 2>/dev/null || status=$?
    if ((status == 3)); then
        echo "Waiting for another build.sh that uses $BUILD"
        flock 9
    fi
}

parse_arguments "$@"
[[ ${dirs[--with-ucx]-yes} != yes ]] || dirs[--with-ucx]=$(chosen_ucx)
ucx=${dirs[--with-ucx]}
prefix=${dirs[--prefix]}
libdir=${dirs[--libdir]-$prefix/lib}
[[ ${EFA_UCX_MIRROR:-://} == @(*://*|/*|\~/*) ]] || EFA_UCX_MIRROR=$PWD/$EFA_UCX_MIRROR

# Others run what is installed, and 'make install' sets the mode of files alone
umask 022
check_destination
mkdir -p "$BUILD"
lock_build
install_packages 9>&-
: >"$LOG"
configure

echo "Building; the output goes to $LOG"
logged make_in "$BUILD"
if $only_add; then
    logged make_in "$BUILD/src/uct/efa" install-ucxbuildLTLIBRARIES
    logged make_in "$BUILD/src/tools/info" install-ucxbuildPROGRAMS
else
    logged make_in "$BUILD" install
fi

echo "Installed. Try: $prefix/bin/ucx_efa_run ucx_info -d"
