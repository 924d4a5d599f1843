#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Usage: build.sh [--prefix DIR] [--with-ucx=DIR] [--with-verbs=DIR]
#                 [--with-ucx-src=DIR] [CONFIGURE_OPTION...]
#
# Installs missing Debian packages, then configures, builds and installs efa.
# The prefix is install/ in the checkout unless given. With no --with-ucx it
# builds for the distribution's UCX, whose headers it downloads.

set -euo pipefail
# shellcheck source=contrib/common.sh
. "$(dirname "$0")/common.sh"

prefix=$EFA_TOP/install
options=()
ucx_packages=("${UCX_PACKAGES[@]}")
source_packages=(dpkg-dev xz-utils)
verbs_packages=(libibverbs-dev)

# Usage: take_directory OPTION DIR. Configure runs elsewhere, so it needs
# absolute paths.
take_directory() {
    local dir=$2

    [ -n "$dir" ] || die "$1 needs a directory"
    # The shell leaves a tilde after "=" alone
    [[ $dir != \~/* ]] || dir=$HOME/${dir#\~/}
    [[ $1 != --prefix && ($dir == yes || $dir == no) ]] ||
        dir=$(realpath -ms -- "$dir")

    case $1 in
    --prefix) prefix=$dir && return ;;
    --with-ucx) [[ $dir == /usr || $dir == yes ]] || ucx_packages=() ;;
    --with-ucx-src) source_packages=() ;;
    --with-verbs) [[ $dir == /usr || $dir == yes ]] || verbs_packages=() ;;
    esac
    options+=("$1=$dir")
}

while (($# > 0)); do
    case $1 in
    -h | --help) print_usage && exit ;;
    --prefix | --with-ucx | --with-ucx-src | --with-verbs)
        if [[ ${2--} != -* ]]; then
            take_directory "$1" "$2"
            shift
        elif [ "$1" = --with-verbs ]; then
            take_directory "$1" yes
        else
            die "$1 needs a directory"
        fi
        ;;
    --prefix=* | --with-ucx=* | --with-ucx-src=* | --with-verbs=*)
        take_directory "${1%%=*}" "${1#*=}"
        ;;
    --without-verbs) take_directory --with-verbs no ;;
    *) options+=("$1") ;;
    esac
    shift
done

[[ $prefix$EFA_TOP != *[:\ ]* ]] ||
    die "the checkout and the prefix must have no space or colon in their paths"

need_packages "${TOOL_PACKAGES[@]}" "${ucx_packages[@]}" \
    "${source_packages[@]}" "${verbs_packages[@]}"
configure_in "$EFA_BUILD_ROOT/release" --enable-option-checking=fatal \
    --prefix="$prefix" "${options[@]}"
make_in "$EFA_BUILD_ROOT/release" -s install

echo "Installed. Try: $prefix/bin/ucx_efa_run ucx_info -d"
