#!/usr/bin/env bash
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
# Usage: rxe_vm.sh COMMAND...
#
# Runs a command as root on Debian's kernel, in a virtual machine with two
# Soft-RoCE devices, and returns its status. Needs an x86-64 Debian 12, but no
# KVM, and no root once QEMU is installed.
#
#   rxe0 on roce0    198.19.0.1, fd00:efa:1::1
#   rxe1 on roce1    198.19.0.2, fd00:efa:1::2
#
# A veth pair of MTU 9000 joins them, and there is no other network. The command
# gets this environment and these files, read-only but for the current directory;
# what it writes to /tmp is lost. It has no input, and its outputs are merged.

set -euo pipefail
# shellcheck source=contrib/common.sh
. "$(dirname "$0")/common.sh"

PARTS=$EFA_CACHE_DIR/rxe-vm

# Each comes after those that it needs
MODULES=(virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev
    virtio_pci netfs fscache 9pnet 9pnet_virtio 9p overlay veth crc32c_generic libcrc32c
    nfnetlink nf_tables nft_numgen nft_objref crc32_generic udp_tunnel
    ip6_udp_tunnel ib_core ib_uverbs rdma_rxe)

#
# In the guest
#

# Usage: add_device INDEX
# Soft-RoCE works in the first network namespace only, so both addresses are
# local. The rules send packets over the veth all the same.
# shellcheck disable=SC2317 # called by the job
add_device() {
    local device=roce$1 self=$(($1 + 1)) peer=$((2 - $1)) prefix length family

    echo 1 >"/proc/sys/net/ipv4/conf/$device/accept_local"
    echo 0 >"/proc/sys/net/ipv6/conf/$device/accept_dad"
    ip link set "$device" address "02:00:00:00:00:0$self" mtu 9000 up
    while read -r family prefix length; do
        ip "$family" -batch - <<END
address add $prefix$self/$length dev $device
neighbour add $prefix$peer lladdr 02:00:00:00:00:0$peer dev $device
route add $prefix$peer dev $device table $self
rule add priority $self iif lo from $prefix$self to $prefix$peer table $self
END
    done <<<$'-4 198.19.0. 24\n-6 fd00:efa:1:: 64'
}

# shellcheck disable=SC2317 # called by the job
set_up_guest() {
    local family

    ip link set lo up
    ip link add roce0 type veth peer name roce1
    for family in -4 -6; do
        ip "$family" -batch - <<<$'rule add priority 9 table local\nrule del priority 0'
    done
    add_device 0
    add_device 1
    rdma link add rxe0 type rxe netdev roce0
    rdma link add rxe1 type rxe netdev roce1
    until (($(rdma link | grep -c 'state ACTIVE') == 2)); do sleep 0.1; done
    ulimit -l unlimited
}

#
# On the host
#

download_parts() {
    local kernel

    kernel=$(apt-cache depends linux-image-amd64 |
        awk '$1 == "Depends:" { print $2; exit }') || true
    env -C "$WORK" apt-get -qq download "${kernel:-linux-image-amd64}" \
        busybox-static 2>"$WORK/apt"
}

# Unpacks the kernel and BusyBox into PARTS, without installing either.
fetch_parts() {
    local dir=$WORK/parts patterns=("${MODULES[@]/#/*/}")

    mkdir -p "$dir" "$EFA_CACHE_DIR"
    if ! download_parts; then
        # Apt's lists may be missing, or name a kernel that has been withdrawn
        ((EUID != 0)) || apt-get -qq update >&2 || true
        rm -f "$WORK"/*.deb
        download_parts ||
            die "cannot download Debian's kernel; try 'apt-get update'." "$(cat "$WORK/apt")"
    fi

    dpkg-deb --fsys-tarfile "$WORK"/linux-image-*.deb |
        tar -x -C "$dir" --transform 's|.*/||;s|^vmlinuz.*|vmlinuz|' \
            --wildcards '*/vmlinuz-*' "${patterns[@]/%/.ko}"
    dpkg-deb --fsys-tarfile "$WORK"/busybox-static_*.deb |
        tar -x -C "$dir" --transform 's|.*/||' --wildcards '*/bin/busybox'
    rm -rf "$PARTS"
    mv "$dir" "$PARTS"
    echo "${MODULES[*]}" >"$PARTS/modules"
}

# The first process. It mounts the host's files, and hands over to the job.
print_init() {
    cat <<END
#!/busybox sh
set -e
for module in ${MODULES[*]}; do /busybox insmod /\$module.ko; done
options=trans=virtio,version=9p2000.L,msize=512000
/busybox mkdir /host
/busybox mount -t 9p -o \$options,ro,cache=loose root /host
/busybox mount -t proc proc /host/proc
/busybox mount -t sysfs sysfs /host/sys
/busybox mount -t devtmpfs dev /host/dev
/busybox mkdir /host/dev/shm /host/dev/pts
/busybox mount -t devpts pts /host/dev/pts
/busybox mount -t tmpfs shm /host/dev/shm
/busybox mount -t tmpfs run /host/run
/busybox ln -s /proc/self/fd /host/dev/fd
/busybox mkdir -m 1777 /host/run/tmp /host/run/tmp.work
/busybox mount -t overlay tmp /host/tmp \\
    -o lowerdir=/host/tmp,upperdir=/host/run/tmp,workdir=/host/run/tmp.work
/busybox mount -t 9p -o \$options work /host${PWD@Q}
/busybox cp /job /busybox /host/run
exec /busybox switch_root /host /bin/bash /run/job
END
}

# Usage: print_job COMMAND...
# The first serial port is the kernel's console, and the second is the output.
print_job() {
    export -p
    declare -f add_device set_up_guest
    cat <<END
set -e
export TMPDIR=/tmp PATH=\$PATH:/usr/sbin:/sbin
cd ${PWD@Q}
set_up_guest
set +e
exec 3>/dev/ttyS1
stty raw <&3
${*@Q} </dev/null >&3 2>&3 3>&-
echo "rxe_vm: status \$?"
stty drain raw <&3
stty drain raw
/run/busybox poweroff -f
END
}

# Usage: share TAG DIR [OPTION]. Prints the argument of -virtfs.
share() {
    echo "local,mount_tag=$1,path=${2//,/,,},security_model=none,multidevs=remap${3:+,$3}"
}

if (($# == 0)) || [[ $1 == -h || $1 == --help ]]; then
    print_usage
    exit $(($# == 0))
fi

[ "$(dpkg --print-architecture 2>/dev/null)" = amd64 ] ||
    die "this needs Debian on x86-64"
[ "$PWD" != / ] || die "the current directory is shared for writing, so it cannot be /"
need_packages qemu-system-x86 iproute2 ibverbs-providers >&2

WORK=$(mktemp -d)
qemu=
trap '[ -z "$qemu" ] || kill "$qemu"; rm -rf "$WORK"' EXIT
trap 'exit 1' HUP INT TERM
[ "$(cat "$PARTS/modules" 2>/dev/null)" = "${MODULES[*]}" ] || fetch_parts

mkdir "$WORK/root"
cp "$PARTS"/*.ko "$PARTS/busybox" "$WORK/root"
print_init >"$WORK/root/init"
print_job "$@" >"$WORK/root/job"
chmod +x "$WORK/root/init"
(cd "$WORK/root" && find . | ./busybox cpio -o -H newc) >"$WORK/initrd" 2>/dev/null

# Without no_timer_check, the kernel may take a busy host for a broken timer. The
# rest is for speed: at fixed addresses, QEMU translates each library only once.
options=(console=ttyS0 quiet panic=-1 no_timer_check norandmaps mitigations=off
    init_on_alloc=0 cryptomgr.notests apparmor=0)
qemu-system-x86_64 -accel tcg -smp 2 -m 1536 -nodefaults -nic none \
    -display none -no-reboot -kernel "$PARTS/vmlinuz" -initrd "$WORK/initrd" \
    -append "${options[*]}" \
    -virtfs "$(share root / readonly=on)" -virtfs "$(share work "$PWD")" \
    -serial "file:$WORK/console" -serial stdio </dev/null &
qemu=$!
wait "$qemu" || true
qemu=

status=$(sed -n 's/.*rxe_vm: status \([0-9]*\).*/\1/p' "$WORK/console")
[ -n "$status" ] ||
    die "the machine stopped before the command had ended:"$'\n'"$(tail -n 40 "$WORK/console")"
exit "$status"
