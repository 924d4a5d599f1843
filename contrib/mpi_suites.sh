#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Usage: mpi_suites.sh [OPTION...] [openmpi|mpich]... [udp|c5n|p4d|p5|tcp]...
#
# Builds the one-sided, point-to-point and collective tests of MPICH's suite,
# from Debian's source package, for the MPIs named or for both. Runs them across
# two hosts on the links named, or on udp, c5n, p4d and tcp: efa on lossy UDP,
# efa on those emulated SRD devices, and UCX's tcp, without loss, for comparison.
# Fails if a case fails on efa. Needs root, for network namespaces.
#
#   --prefix DIR    the installation to test; by default build.sh makes one
#   --with-ucx DIR  the UCX that it was built for, if not the system's. The Open
#                   MPI 5 in the same DIR is then the only MPI
#   --emulator FILE efa_emu, if not the one in the installation
#   --cases REGEX   only the cases whose names match, such as '^rma/reqops '
#   --quick         skips the cases in mpi_suites/slow.txt
#   --limit N       seconds for one case; 300 by default, and more in proportion
#                   where the suite allows more than its usual time
#   --jobs N        cases at a time; 4 by default
#   --loss PERCENT  of UDP's packets; 1 by default
#   --faults LIST   the emulator's faults; reorder=10 by default
#   --seed N        seed of the emulator; 1 by default
#   --output DIR    for logs and results; build/mpi_suites by default
#   --build-only    runs nothing
#
# mpi_suites/excluded.txt lists the cases that fail on tcp too. Only tcp runs
# them.

set -euo pipefail
# shellcheck source=contrib/suites/common.sh
. "$(dirname "$0")/suites/common.sh"

DATA_DIR=$EFA_TOP/contrib/mpi_suites

mpis=()
links=()
with_ucx=
emulator=
loss=1
quick=

parse_options() {
    while (($# > 0)); do
        case $1 in
        -h | --help) print_usage && exit ;;
        openmpi | mpich) mpis+=("$1") ;;
        udp | c5n | p4d | p5 | tcp) links+=("$1") ;;
        --build-only) build_only=1 ;;
        --quick) quick=1 ;;
        --prefix | --with-ucx | --emulator | --cases | --limit | --jobs | --loss | \
            --faults | --seed | --output) set_option "$@" && shift ;;
        *) die "unknown argument '$1'; see --help" ;;
        esac
        shift
    done

    check_options
    [[ $loss =~ ^[0-9]{1,2}(\.[0-9]+)?$ ]] || die "--loss needs a number below 100"
    ((${#links[@]} > 0)) || links=(udp c5n p4d tcp)
    if [ -n "$with_ucx" ]; then
        [[ ${mpis[*]} != *mpich* ]] || die "MPICH runs only on the system's UCX"
        [[ -n $prefix$build_only ]] || die "--with-ucx needs --prefix"
        [ -x "$with_ucx/bin/mpicc" ] || die "there is no Open MPI in $with_ucx"
        with_ucx=$(realpath "$with_ucx")
        mpis=(openmpi5)
    fi
    ((${#mpis[@]} > 0)) || mpis=(openmpi mpich)
}

# Usage: tool MPI mpicc|mpirun. The plain names may belong to either MPI.
tool() {
    if [ -n "$with_ucx" ]; then
        echo "$with_ucx/bin/$2"
    else
        echo "$2.$1"
    fi
}

#
# The build
#

# Writes the lists of cases that the suite's configure would: its own, those for
# many datatypes, and those for each of MPICH's collective algorithms.
make_lists() (
    local group

    [ ! -d "$SUITES_DIR/lists" ] || exit 0
    mkdir -p "$SUITES_DIR"/lists.new/{rma,pt2pt,coll,attr,part,cxx/{attr,datatype}}
    cd "$SUITES_DIR/lists.new"
    for group in rma pt2pt coll; do
        cp "$SUITE/$group/testlist.in" "$group/testlist"
    done
    bash "$SUITE/maint/gentests_dtp.sh" \
        --with-dtpools-datatypes=MPI_INT,MPI_INT:4+MPI_DOUBLE:8 >/dev/null
    python3 "$SUITE/maint/gen_coll_cvar.py" >/dev/null
    mv "$SUITES_DIR"/lists{.new,}
)

# Usage: build_for MPI
# A program that does not build fails its cases later, unless they are excluded.
build_for() {
    local dir=$SUITES_DIR/$1 wrapper programs defines=

    wrapper=$("$(tool "$1" mpicc)" -show)
    programs=$(python3 "$DATA_DIR/testlist.py" "$SUITES_DIR/lists" "$1" "$cases" \
        "$quick")
    # The tests of neighbourhood collectives are otherwise empty, but for MPICH
    [ "$1" = mpich ] || defines="USE_STRICT_MPI TEST_NEIGHB_COLL"
    local make=(make_in "$dir" -s -f "$DATA_DIR/suites.mk" "SUITE=$SUITE"
        "MPI_FLAGS=${wrapper#* }" "DEFINES=$defines")

    # Another installation of that MPI needs programs of its own
    [ "$(cat "$dir/wrapper" 2>/dev/null)" = "$wrapper" ] || rm -rf "$dir"
    mkdir -p "$dir"
    echo "$wrapper" >"$dir/wrapper"
    "${make[@]}" libmtest.so yield.so shared.h.gch
    # shellcheck disable=SC2086 # they are words
    "${make[@]}" -k $programs >"$dir/build.log" 2>&1 || true
}

# The programs stay in the cache, for any later choice of cases.
build_suites() {
    local tree mpi lock

    tree=$("$EFA_TOP/config/get_source.sh" /usr/bin/mpichversion "$EFA_CACHE_DIR")
    SUITE=$tree/test/mpi
    SUITES_DIR=$tree-suites

    exec {lock}>"$SUITES_DIR.lock"
    flock "$lock"
    echo "Building the suites in $SUITES_DIR"
    make_lists
    for mpi in "${mpis[@]}"; do
        build_for "$mpi"
    done
    exec {lock}>&-
}

#
# The run
#

# Usage: run_link MPI LINK
run_link() {
    local status=0 dropped

    : >"$output/$1-$2.tsv"
    : >"$output/$1-$2.counters"
    "$HOSTS_SH" loss "$HOSTS" "$loss"
    on_host_a python3 "$DATA_DIR/run_jobs.py" --link "$2" "${RUN_OPTIONS[@]}" \
        --mpi "$1" --mpirun "$(tool "$1" mpirun)" --suites "$SUITES_DIR" \
        --prefix "$prefix" --faults "$faults" --host-b "$HOSTS-b" "$HOST_B_PID" \
        --emulator "$emulator" ${quick:+--quick} || status=1

    if [ "$2" = udp ]; then
        dropped=$("$HOSTS_SH" dropped "$HOSTS")
        echo "dropped=$dropped" >>"$output/$1-$2.counters"
    fi
    echo "Counters: $(xargs <"$output/$1-$2.counters")"
    return "$status"
}

# Entering a host by way of a process on it is much quicker than by hosts.sh.
hold_host_b() {
    read -r HOST_B_PID < <("$HOSTS_SH" exec "$HOSTS-b" sh -c 'echo $$; exec sleep infinity')
}

parse_options "$@"
need_packages "${UCX_PACKAGES[@]}" "${MPI_PACKAGES[@]}" "${MPICH_PACKAGES[@]}" make \
    gcc libc6-dev dpkg-dev xz-utils python3 iproute2 nftables util-linux
build_suites
[ -z "$build_only" ] || exit 0

# Veth would pass, or lose, a GSO batch whole
prepare_run --gso-max-segs 1
emulator=$(realpath -m "${emulator:-$prefix/bin/efa_emu}")
[[ -x $emulator || ! ${links[*]} =~ c5n|p4d|p5 ]] || die "$emulator is missing"
hold_host_b

status=0
runs=()
for mpi in "${mpis[@]}"; do
    for link in "${links[@]}"; do
        runs+=("$mpi-$link")
        run_link "$mpi" "$link" || [ "$link" = tcp ] || status=1
    done
done
print_counts "${runs[@]}"
exit "$status"
