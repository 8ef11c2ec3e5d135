#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Usage: prepare.sh qemu | source | root | rdma-core | {kernel|mainline|release} NAME
# Fetch or build one thing into the cache, once, and print its directory.
#
# A kernel's directory holds "vmlinuz", "build" (what KDIR names), "make" (runs
# make with the right compiler), "lib/modules" and, if the kernel came with
# mainline's rdma_rxe, "mainline". That module is kept out of modprobe's reach,
# so that it cannot stand in for ours.

# shellcheck source=scripts/lab/common.sh
. "$(dirname "$0")/common.sh"

RELEASE=fa6dd06
DEBUG=$TOP/tools/testing/configs/debug
ROOT_PACKAGES=dkms,git,fio,ibverbs-providers,ibverbs-utils,iproute2,linux-headers-6.12-amd64
ROOT_PACKAGES+=,linux-image-6.12-amd64,make,man-db,mount,openssl,python3
ROOT_PACKAGES+=,dbus,e2fsprogs,fdisk,libkeyutils1,lvm2,mdadm,rdmacm-utils,systemd,systemd-sysv,udev

# QEMU 7.2 of Debian 12 cannot run two emulated CPUs in parallel while the
# guest patches its own code.
unpack_qemu() {
	use_suite "$1/apt" bookworm-backports
	unpack_debs "$1" qemu-system-x86 qemu-system-common qemu-system-data seabios
	rm -r "$1/apt"
}

plain_make() {
	printf '#!/bin/sh\nexec make "$@"\n' >"$1/make"
	chmod +x "$1/make"
}

build_debug() {
	local dir=$1 source modules

	# The same code sooner: no bookkeeping for diagnostics, and fewer garbage collections.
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

# dependency PACKAGE PATTERN: the dependency of PACKAGE whose name matches.
dependency() {
	apt_field "$1" Depends | tr ',|' '\n' | awk '{ print $1 }' | grep -m1 -E "$2" ||
		die "$1 does not depend on $2"
}

# Keep the modules a guest can use, uncompressed: an emulated CPU is slow at xz.
install_modules() {
	local dir=$1 from=$2 to=$1/lib/modules/${2##*/}

	mkdir -p "$to" "$dir/mainline"
	cp "$from"/modules.{builtin*,order} "$to"
	(cd "$from" && {
		find kernel/{arch,block,crypto,fs,lib,mm,net} \
			kernel/drivers/{acpi/nfit,block,infiniband/{core,sw,ulp},net/bonding} \
			kernel/drivers/{nvdimm,nvme,target,virtio} \
			kernel/drivers/{dca,i2c/algos,net/ethernet/intel/{e1000e,igb}} -type f
		# The real-time kernel has none.
		find kernel/drivers -path '*/dax/*' -type f
		find kernel/drivers/{char,net,scsi} -maxdepth 1 -type f
	} | cpio --quiet -pdl "$to")
	find "$to" -name '*.xz' -print0 | xargs -0 -r -n100 -P"$JOBS" xz -df
	mv "$to/kernel/drivers/infiniband/sw/rxe/rdma_rxe.ko" "$dir/mainline"
	depmod -b "$dir" "${to##*/}"
}

# Part of a kernel's name in the cache, which must follow that list.
module_choice() {
	declare -f install_modules | sha256sum | cut -c1-8
}

# unpack_kernel HEADERS DIRECTORY IMAGE_PACKAGE...
unpack_kernel() {
	local headers=$1 dir=$2 release=${1#linux-headers-} common kbuild

	shift 2
	common=$(dependency "$headers" '^linux-headers-.*common')
	kbuild=$(dependency "$headers" '^linux-kbuild')
	unpack_debs "$dir" "$headers" "$common" "$kbuild"
	rm -rf "$dir"/{,usr/}lib/modules
	ln -s "usr/src/$headers" "$dir/build"
	sed -i "s|/usr/src/|$dir/usr/src/|" "$dir/build/Makefile"
	# Without it, modules are built without BTF, which would need pahole.
	rm -f "$dir/build/vmlinux"

	unpack_debs "$dir/image" "$@"
	find "$dir/image" -type f -name 'vmlinuz*' -exec cp {} "$dir/vmlinuz" \;
	install_modules "$dir" "$(find "$dir/image" -type d -path "*/lib/modules/$release")"
	rm -r "$dir/image"
}

unpack_bookworm_kernel() {
	unpack_kernel "$1" "$2" "linux-image-${1#linux-headers-}-unsigned"
	plain_make "$2"
}

bookworm_kernel() {
	local headers

	headers=$(dependency "$1" '^linux-headers-')
	cached "stock-${headers#linux-headers-}-$(module_choice)" unpack_bookworm_kernel "$headers"
}

# Debian 13's kernel needs that release's compiler and C library. Its "make"
# runs with their files in place of /usr, in a mount namespace of its own.
unpack_trixie_toolchain() {
	local dir=$1 deb

	say "Downloading Debian 13's compiler"
	apt-get -qq --download-only --no-install-recommends install bash binutils coreutils dash \
		diffutils findutils gcc-14 grep libdw1t64 libelf1t64 libssl3t64 make mawk sed >/dev/null
	for deb in "$dir"/apt/cache/archives/*.deb; do
		dpkg-deb -x "$deb" "$dir/toolchain"
	done
	ln -s mawk "$dir/toolchain/usr/bin/awk"
	cat >"$dir/make" <<-'EOF'
		#!/bin/sh
		[ "$(id -u)" = 0 ] || user=--map-root-user
		exec unshare --mount $user sh -c 'mount --bind "$0" /usr && exec make "$@"' \
			"$(dirname "$0")/toolchain/usr" "$@"
	EOF
	chmod +x "$dir/make"
}

unpack_trixie_kernel() {
	local series=$1 dir=$2 headers

	use_suite "$dir/apt" trixie trixie-backports
	headers=$(apt-cache pkgnames "linux-headers-$series" | grep -E '[0-9]-amd64$' | sort -V | tail -n1) ||
		die "trixie-backports no longer has Linux $series"
	unpack_kernel "$headers" "$dir" linux-{base,binary-unsigned,modules}-"${headers#linux-headers-}"
	unpack_trixie_toolchain "$dir"
	rm -r "$dir/apt"
}

kernel() {
	case $1 in
	debug) debug_kernel ;;
	stock | 6.12) bookworm_kernel linux-headers-6.12-amd64 ;;
	rt) bookworm_kernel linux-headers-6.12-rt-amd64 ;;
	6.1) bookworm_kernel linux-headers-amd64 ;;
	7.3) cached "stock-7.3-$(module_choice)" unpack_trixie_kernel 7.3 ;;
	*) die "no kernel '$1'; choose debug, stock, rt, 6.1 or 7.3" ;;
	esac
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

bootstrap_root() {
	local mirror

	mirror=$(debian_mirror Debian)
	say "Making a Debian 12 root, once"
	mmdebstrap --quiet --variant=apt --include="$ROOT_PACKAGES" \
		--dpkgopt=path-exclude=/etc/kernel/postinst.d/initramfs-tools \
		bookworm "$1/root" "$mirror" \
		"deb $(debian_mirror Debian-Security) bookworm-security main"
}

debian_root() {
	local packages

	packages=$(sha256sum <<<"$ROOT_PACKAGES")
	cached "root-$(source_version)-${packages:0:8}" bootstrap_root
}

# Debian 12's has neither FLUSH nor prefetch for rxe.
fetch_rdma_core() {
	say "Downloading rdma-core 65"
	micromamba create --quiet --yes --prefix "$1/root" --channel conda-forge rdma-core=65
}

case ${1-}:$# in
qemu:1) cached qemu-10 unpack_qemu ;;
source:1) kernel_source ;;
root:1) debian_root ;;
rdma-core:1) cached rdma-core-65 fetch_rdma_core ;;
kernel:2) kernel "$2" ;;
mainline:2) mainline "$2" ;;
release:2) release "$2" ;;
*) die "usage: prepare.sh qemu | source | root | rdma-core | {kernel|mainline|release} NAME" ;;
esac
