#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Usage: prepare.sh qemu | qemu-arm | arm64 | source | root | rdma-core | nfs
#        prepare.sh {kernel|mainline|release} NAME | bare-root SUITE
# Fetch or build one thing into the cache, once, and print its directory.
#
# A kernel's directory holds "vmlinuz", "build" (what KDIR names), "make" (runs
# make with the right compiler), "lib/modules" and, if the kernel came with
# mainline's rdma_rxe, "mainline". That module is kept out of modprobe's reach,
# so that it cannot stand in for ours.

# shellcheck source=scripts/lab/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=scripts/lab/packaged.sh
. "$(dirname "$0")/packaged.sh"

RELEASE=5106942
DEBUG=$TOP/tools/testing/configs/debug
ROOT_PACKAGES=dkms,git,fio,ibverbs-providers,ibverbs-utils,iproute2,linux-headers-6.12-amd64
ROOT_PACKAGES+=,linux-image-6.12-amd64,make,man-db,mount,openssl,python3
ROOT_PACKAGES+=,dbus,e2fsprogs,fdisk,libkeyutils1,lvm2,mdadm,rdmacm-utils,systemd,systemd-sysv,udev
ARM64_PACKAGES=(bash bsdutils busybox-static coreutils dash diffutils e2fsprogs ethtool findutils fio
	grep ibverbs-providers ibverbs-utils iproute2 iputils-ping kmod libc6-dev libibverbs-dev
	librdmacm-dev mawk mount nftables perftest procps rdmacm-utils sed util-linux zlib1g-dev)

# QEMU 7.2 of Debian 12 cannot run two emulated CPUs in parallel while the
# guest patches its own code.
unpack_qemu() {
	use_suite "$2/apt" bookworm-backports
	unpack_debs "$2" "qemu-system-$1" qemu-system-common qemu-system-data seabios
	rm -r "$2/apt"
}

qemu() {
	if [[ $(distribution) == debian-12 ]]; then
		cached qemu-10 unpack_qemu x86
	else
		[[ -x /usr/bin/qemu-system-x86_64 ]] || die "/usr/bin/qemu-system-x86_64 is missing"
		echo /
	fi
}

build_debug() {
	local dir=$1 source modules

	# Compile faster, with the same output: no diagnostics, and fewer garbage collections.
	export KCFLAGS="-w -ftrack-macro-expansion=0 --param=ggc-min-heapsize=1048576"
	source=$(kernel_source)
	say "Building the debug kernel, once: about 1700 objects and 20 CPU-minutes"
	configure_kernel "$source" "$dir/build" "$DEBUG.config"
	cp "$DEBUG".{mk,h} "$dir"
	export MAKEFILES=$dir/debug.mk
	make -C "$dir/build" -j"$JOBS" bzImage modules_prepare 2>&1 | build_progress
	cp "$dir/build/vmlinux.symvers" "$dir/build/Module.symvers"
	cp "$dir/build/arch/x86/boot/bzImage" "$dir/vmlinuz"
	make -s -C "$dir/build" -j"$JOBS" drivers/block/{brd,null_blk/null_blk}.ko
	modules=$dir/lib/modules/$(cat "$dir/build/include/config/kernel.release")
	mkdir -p "$modules"
	cp "$dir"/build/drivers/block/{brd,null_blk/null_blk}.ko "$dir"/build/modules.builtin* "$modules"
	touch "$modules/modules.order"
	depmod -b "$dir" "${modules##*/}"
	cp "$dir/build/vmlinux.symvers" "$dir/build/Module.symvers"
	plain_make "$dir"
}

debug_kernel() {
	local version config

	version=$(source_version)
	config=$({ grep ^CONFIG_ "$DEBUG.config" | sort && cat "$DEBUG".{mk,h}; } | sha256sum)
	cached "debug-$version-${config:0:8}" build_debug
}

stock_kernel() {
	case $(distribution) in
	debian-12) own_kernel linux-headers-6.12-amd64 ;;
	debian-13) own_kernel linux-headers-amd64 ;;
	*) installed_kernel ;;
	esac
}

kernel() {
	case $1 in
	debug) debug_kernel ;;
	stock | 6.12) stock_kernel ;;
	rt | cloud) own_kernel "linux-headers-6.12-$1-amd64" ;;
	6.1) own_kernel linux-headers-amd64 ;;
	7.2 | 7.3) trixie_kernel "$1" amd64 ;;
	7.3-rt) trixie_kernel 7.3 rt-amd64 ;;
	arm64 | arm64-16k) arm64_kernel "$1" ;;
	*) die "no kernel '$1'; \"make help\" lists them" ;;
	esac
}

# The /usr of an arm64 guest, which is also the sysroot for its test programs.
unpack_arm64_userland() {
	say "Downloading Debian 12's programs for arm64"
	ARCHITECTURE=arm64 use_suite "$1/apt" bookworm
	unpack_closure "$1" "${ARM64_PACKAGES[@]}"
	rm -r "$1/apt"
}

arm64_userland() {
	local packages

	packages=$(sha256sum <<<"${ARM64_PACKAGES[*]}")
	cached "arm64-${packages:0:8}" unpack_arm64_userland
}

# Mainline's drivers, as peers and baselines: Debian ships only rdma_rxe.
build_mainline() {
	local kernel=$1 dir=$2 source part
	local parts=(infiniband/ulp/rtrs block/rnbd infiniband/sw/siw)

	source=$(kernel_source)
	say "Building mainline's modules, once"
	[[ -d $kernel/mainline ]] || parts=(infiniband/ulp/rtrs block/rnbd infiniband/sw/rxe)
	for part in "${parts[@]}"; do
		mkdir -p "$dir/src/drivers/$part"
		cp "$source/drivers/$part"/* "$dir/src/drivers/$part"
		echo "obj-m += drivers/$part/"
	done >"$dir/Kbuild"
	echo "subdir-ccflags-y += -I$dir/src/drivers/infiniband/ulp/rtrs" >>"$dir/Kbuild"
	mv "$dir/Kbuild" "$dir/src"
	"$kernel/make" -s -C "$kernel/build" M="$dir/src" -j"$JOBS" modules \
		CONFIG_{RDMA_{RXE,SIW},INFINIBAND_RTRS{,_CLIENT,_SERVER},BLK_DEV_RNBD_{CLIENT,SERVER}}=m \
		CONFIG_DEBUG_INFO{,_BTF_MODULES}=
	find "$dir/src" -name '*.ko' -exec mv -t "$dir" {} +
	rm -r "$dir/src"
}

mainline() {
	local kernel

	kernel=$(kernel "$1")
	cached "mainline-${kernel##*/}" build_mainline "$kernel"
}

# The last release's tree and modules, as a peer of today's.
build_release() {
	local kernel=$1 dir=$2

	git -C "$TOP" cat-file -e "$RELEASE^{commit}" ||
		die "release $RELEASE is not in this checkout's history; git fetch --unshallow brings it"
	say "Building the modules of release $RELEASE, once"
	mkdir "$dir/src"
	git -C "$TOP" archive "$RELEASE" | tar -C "$dir/src" -x
	"$kernel/make" -s -C "$kernel/build" M="$dir/src" -j"$JOBS" modules CONFIG_KUNIT= \
		CONFIG_DEBUG_INFO{,_BTF_MODULES}= KCFLAGS=--param=ggc-min-heapsize=1048576
	find "$dir/src" -name '*.ko' -exec mv -t "$dir" {} +
}

release() {
	local kernel

	kernel=$(kernel "$1")
	cached "release-$RELEASE-${kernel##*/}" build_release "$kernel"
}

# bootstrap_root SUITE PACKAGES DIRECTORY
bootstrap_root() {
	local mirror

	mirror=$(debian_mirror Debian)
	say "Making a root of Debian $1, once"
	mmdebstrap --quiet --variant=apt --include="$2" \
		--dpkgopt=path-exclude=/etc/kernel/postinst.d/initramfs-tools \
		"$1" "$3/root" "$mirror" "deb $(debian_mirror Debian-Security) $1-security main"
}

debian_root() {
	local packages

	packages=$(sha256sum <<<"$ROOT_PACKAGES")
	cached "root-$(source_version)-${packages:0:8}" bootstrap_root bookworm "$ROOT_PACKAGES"
}

# Debian 12's rdma-core supports neither FLUSH nor prefetch for rxe.
fetch_rdma_core() {
	say "Downloading rdma-core 65"
	micromamba create --quiet --yes --prefix "$1/root" --channel conda-forge rdma-core=65
}

# Only unpack the NFS server: installing it would start its services on the host.
unpack_nfs_server() {
	unpack_debs "$1" libevent-core-2.1-7 libnfsidmap1 libwrap0 nfs-common nfs-kernel-server
}

case ${1-}:$# in
qemu:1) qemu ;;
qemu-arm:1) cached qemu-arm-10 unpack_qemu arm ;;
arm64:1) arm64_userland ;;
source:1) kernel_source ;;
root:1) debian_root ;;
bare-root:2) cached "bare-root-$2" bootstrap_root "$2" git ;;
nfs:1) cached nfs-server unpack_nfs_server ;;
rdma-core:1) cached rdma-core-65 fetch_rdma_core ;;
kernel:2) kernel "$2" ;;
mainline:2) mainline "$2" ;;
release:2) release "$2" ;;
*) die "the usage is at the top of $0" ;;
esac
