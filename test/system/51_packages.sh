#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# The release archive, and the Debian and RPM packages that are built from it.
# Nothing is optimized, to save time, and nothing is installed on this machine.

# shellcheck source=test/system/runners.sh
. "$(dirname "$0")/runners.sh"

CASE_LIMIT=900

# Usage: configured VARIABLE. Prints its value in the build under test.
configured() {
    sed -n "s/^$1 = //p" "$EFA_BUILD_DIR/Makefile"
}

VERSION=$(configured PACKAGE_VERSION)
ARCHIVE=$SCRIPT_DIR/efa-$VERSION.tar.gz

# Usage: make_archive dist|distcheck [ARGUMENT...]
make_archive() {
    make_in "$EFA_BUILD_DIR" "$@"
    mv "$EFA_BUILD_DIR/${ARCHIVE##*/}" "$ARCHIVE"
}

need_archive() {
    [ -f "$ARCHIVE" ] || make_archive dist
}

# Usage: overlay_on_usr COMMAND...
# Runs a command on a copy of /usr and of dpkg's database, which goes with it.
overlay_on_usr() {
    mkdir layers
    unshare --mount mount -t tmpfs none layers ||
        skip "needs root, for a mount namespace"

    # shellcheck disable=SC2016 # for the inner shell
    unshare --mount bash -ec '
        mount -t tmpfs none layers
        mkdir layers/{upper,work}
        mount -t overlay none /usr \
            -o lowerdir=/usr,upperdir=layers/upper,workdir=layers/work ||
            { echo "the kernel has no overlay mounts" >"$0.skip" && exit 77; }
        cp -a /var/lib/dpkg layers/dpkg
        mount --bind layers/dpkg /var/lib/dpkg
        exec "$@"' "$CASE_DIR" "$@"
}

# Usage: expect_commands PREFIX. Each is there with its manual.
expect_commands() {
    local command

    for command in "$EFA_PREFIX"/bin/*; do
        "$1/bin/${command##*/}" --help >/dev/null
        ls "$1/share/man/man1/${command##*/}".1*
    done
    ls "$1/share/ucx-efa/ucx_efa.lua"
    "$1/bin/efa_emu" --profile p5 "$1/bin/ucx_efa_run" ucx_info -d >output
    expect_output 'Device: rdmap0s6:1'
}

# Usage: expect_no_search_path DIR. What is built for the system needs none.
expect_no_search_path() {
    find "$1" -type f \( -name '*.so*' -o -name ucx_efa_info -o -name efa_emu \) \
        -exec readelf --dynamic {} + >output
    expect_output 'SONAME.*libuct_efa'
    expect_no_output 'RPATH|RUNPATH'
}

# Usage: expect_manual DIR. The pages' links to pages, plots and examples work.
expect_manual() {
    local page link

    for page in "$1"/README.md "$1"/docs/*.md; do
        while read -r link; do
            [ -f "${page%/*}/$link" ] || fail "$page links to $link, which is missing"
            echo "$link"
        done < <(grep -oP '\]\(\K([^):#]*\.(md|svg)|[^):#]*examples/[^)#]*)' "$page")
    done >output
    expect_output '^plots/.*svg$'
}

# This also runs "make installcheck", and looks for what uninstalling leaves.
passes_distcheck() {
    make_archive distcheck "DISTCHECK_CONFIGURE_FLAGS=--without-gtest CFLAGS=-O0"
    expect "what the archive lacks" "$(comm -23 <(project_files | sort) \
        <(tar -tzf "$ARCHIVE" | cut -d/ -f2- | sort))" = ''
}

uninstalls_cleanly() {
    make_in "$EFA_BUILD_DIR" install "DESTDIR=$CASE_DIR/root"
    expect_commands "root$EFA_PREFIX"
    expect_no_search_path root
    make_in "$EFA_BUILD_DIR" uninstall "DESTDIR=$CASE_DIR/root"
    expect "what is left" "$(find "root$EFA_PREFIX" -mindepth 1 -regextype egrep \
        ! -regex '.*/(bin|lib|share|share/man|share/man/man1)')" = ''
}

debian_package() {
    local depends

    need_archive
    tar -xzf "$ARCHIVE"
    (cd "efa-$VERSION" && UCX_SRC=$(configured ucx_src) \
        DEB_BUILD_OPTIONS="noopt nocheck noautodbgsym" dpkg-buildpackage -b -uc)
    rm -rf "efa-$VERSION"
    lintian --fail-on error,warning ./*.changes

    depends=$(dpkg-deb --field "ucx-efa_$VERSION"_*.deb Depends)
    [[ $depends == *"libucx0 (<< 1.$(($(configured UCX_VERSION_MINOR) + 1))~)"* ]] ||
        fail "it allows a later UCX: $depends"
    dpkg-deb --extract ./*.deb root
    expect_no_search_path root
    expect_manual root/usr/share/doc/ucx-efa
    mv ./*.deb "$SCRIPT_DIR/ucx-efa.deb"
}

debian_package_runs() {
    [ -f "$SCRIPT_DIR/ucx-efa.deb" ] || debian_package
    hosts_create
    mpi_build_check
    mpi_command mpirun 2

    overlay_on_usr true
    rmdir layers
    # shellcheck disable=SC2016 # for the inner shell
    capture overlay_on_usr sh -ec '
        dpkg --log=/dev/null --no-triggers --install "$0"
        "$@"
        dpkg --log=/dev/null --no-triggers --purge ucx-efa
        ! find layers/upper -name "*efa*" | grep .' "$SCRIPT_DIR/ucx-efa.deb" \
        "$HOSTS_SH" exec "$HOST_A" env UCX_TLS=efa,self UCX_NET_DEVICES=eth0 \
        OMPI_MCA_osc=ucx OMPI_MCA_btl=self OMPI_MCA_mpi_yield_when_idle=1 \
        /usr/bin/ucx_efa_run "${COMMAND[@]}" "$PROGRAM" --max-size 64K
    mpi_expect_passed
}

# Debian's rpm knows of no installed package, hence --nodeps.
rpm_package() {
    local package

    need_archive
    rpmbuild -tb --nodeps --define "_topdir $CASE_DIR/rpm" \
        --define "_dbpath $CASE_DIR/rpm/db" --define "optflags -O0" \
        --define "ucx_src $(configured ucx_src)" "$ARCHIVE"
    package=$(echo rpm/RPMS/*/"ucx-efa-$VERSION"-*.rpm)

    capture rpm --dbpath "$CASE_DIR/rpm/db" -qp --requires --conflicts --provides "$package"
    expect_output "^ucx >= 1\.$(configured UCX_VERSION_MINOR)$"
    expect_output "^ucx >= 1\.$(($(configured UCX_VERSION_MINOR) + 1))$"
    expect_no_output 'lib.*efa_(emu|loader)|libuct_efa'

    rpm2archive - <"$package" | tar -xz
    expect_commands usr
    expect_no_search_path usr
    expect_manual usr/share/doc/ucx-efa*
}

need_packages debhelper lintian rpm build-essential

run_case "make distcheck passes" passes_distcheck
run_case "make uninstall leaves nothing" uninstalls_cleanly
run_case "the Debian package builds and is lintian-clean" debian_package
run_case "the Debian package installs, runs a job and goes" debian_package_runs
run_case "the RPM package builds and its commands run" rpm_package
