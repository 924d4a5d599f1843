#!/bin/sh
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Usage: get_source.sh FILE CACHE_DIR
#
# Prints the directory that holds the source of the Debian package that owns
# FILE, after downloading it into CACHE_DIR if it is not there.
# Needs no root and changes none of apt's settings or state.

set -eu

die() {
    echo "get_source.sh: $*" >&2
    exit 1
}

# Prints "NAME VERSION" of the source package that file $1 was built from.
source_package() {
    owner=$(dpkg-query --search "$(readlink -f "$1")" 2>/dev/null) || return
    dpkg-query --show --showformat='${source:Package} ${source:Version}\n' \
        "${owner%%: *}"
}

# Prints "URI SUITE COMPONENT" for each repository that can be the
# distribution's, the likeliest first. Apt does the parsing, so both
# sources.list and deb822 files count.
repositories() {
    # shellcheck disable=SC2016 # apt expands these
    apt-get indextargets --no-release-info \
        --format '$(REPO_URI) $(RELEASE) $(COMPONENT)' 'Created-By: Packages' |
        awk -v id="$ID" -v codename="$VERSION_CODENAME" '
            BEGIN {
                suites = "^(" codename "|(old)*stable|testing|unstable|sid)" \
                         "(-(updates|security|backports|proposed-updates))?$"
            }
            $2 ~ suites && $3 ~ /^(main|universe)$/ && !seen[$0]++ {
                print (index($1, id) ? 0 : 2) + ($2 != codename), $0
            }' | sort -s -n -k1,1 | cut -d' ' -f2-
}

# Makes an apt that keeps all its state in the current directory and runs none
# of the system's hooks.
make_private_apt() {
    mkdir -p parts lists/partial cache/archives/partial
    cat >apt.conf <<EOF
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
Dir::Etc::SourceList "$PWD/sources.list";
Dir::Etc::SourceParts "$PWD/parts";
Dir::State::Lists "$PWD/lists";
Dir::Cache "$PWD/cache";
APT::Sandbox::User "$(id -un)";
Acquire::Retries "3";
EOF
}

# Downloads the package into the current directory from the first repository
# that has it. Only the distribution's keys are trusted, where they are known.
download() {
    keyring=/usr/share/keyrings/$ID-archive-keyring.gpg
    options=
    if [ -f "$keyring" ]; then
        options="[signed-by=$keyring]"
    fi

    repositories >candidates
    while read -r repository; do
        echo "deb-src $options $repository" >sources.list
        if apt-get -c apt.conf update </dev/null &&
            apt-get -c apt.conf source --download-only --only-source \
                "$name=$version" </dev/null; then
            return 0
        fi
    done <candidates
    echo "No repository of $ID $VERSION_CODENAME has it."
    return 1
}

[ $# -eq 2 ] || die "usage: get_source.sh FILE CACHE_DIR"
package=$(source_package "$1") || die "$1 is not from a Debian package"
name=${package% *}
version=${package#* }

mkdir -p "$2"
cache=$(cd "$2" && pwd)
tree=$cache/$name-$(echo "$version" | tr : _)

if [ ! -d "$tree" ]; then
    command -v dpkg-source >/dev/null ||
        die "dpkg-source is missing; install the package dpkg-dev"

    ID=debian
    VERSION_CODENAME=sid
    # shellcheck source=/dev/null
    . /etc/os-release

    work=$(mktemp -d "$cache/download.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    trap 'exit 1' HUP INT TERM
    cd "$work"

    echo "downloading the source package $name $version" >&2
    make_private_apt
    if ! { download && dpkg-source --extract ./*.dsc tree; } >log 2>&1; then
        cat log >&2
        die "cannot get the source package $name $version"
    fi

    # Another build may have finished the same download meanwhile
    mv -T tree "$tree" 2>/dev/null || [ -d "$tree" ]
fi

echo "$tree"
