# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
#
# Kernels that come as packages, unpacked into the cache. Sourced by prepare.sh.

plain_make() {
	printf '#!/bin/sh\nexec make "$@"\n' >"$1/make"
	chmod +x "$1/make"
}

# dependency PACKAGE PATTERN: the dependency of PACKAGE whose name matches.
dependency() {
	apt_field "$1" Depends | tr ',|' '\n' | awk '{ print $1 }' | grep -m1 -E "$2" ||
		die "$1 does not depend on $2"
}

# Install the modules that a guest can use. Decompress them now, which is slow in a guest.
install_modules() {
	local dir=$1 from=$2 to=$1/lib/modules/${2##*/} drivers

	drivers='(acpi/nfit|block|dax|dca|i2c/algos|infiniband/(core|sw|ulp)|md|nvdimm|nvme|target'
	drivers+='|virtio|net/(bonding|ipvlan|ethernet/intel/(e1000e|igb)))/|(char|net|scsi)/[^/]*$'
	mkdir -p "$to"
	cp "$from"/modules.{builtin*,order} "$to"
	(cd "$from" && find kernel -type f |
		grep -E "^kernel/((arch|block|crypto|fs|lib|mm|net)/|drivers/($drivers))" |
		cpio --quiet -pd "$to")
	find "$to" -name '*.xz' -print0 | xargs -0 -r -n100 -P"$JOBS" xz -d
	find "$to" -name '*.zst' -print0 | xargs -0 -r -n100 -P"$JOBS" zstd -qd --rm
	find "$to" -name rdma_rxe.ko -exec install -D -m 644 {} "$dir/mainline/rdma_rxe.ko" \; -delete
	depmod -b "$dir" "${to##*/}"
}

# A hash of install_modules for the cache name, so that changing the list rebuilds the entry.
module_choice() {
	declare -f install_modules | sha256sum | cut -c1-8
}

# unpack_kernel HEADERS DIRECTORY IMAGE_PACKAGE...
unpack_kernel() {
	local package=$1 dir=$2 headers=${1%:*} common kbuild

	shift 2
	common=$(dependency "$package" '^linux-headers-.*common')
	kbuild=$(dependency "$package" '^linux-kbuild')
	unpack_debs "$dir" "$package" "$common" "$kbuild"
	rm -rf "$dir"/{,usr/}lib/modules
	ln -s "usr/src/$headers" "$dir/build"
	sed -i "s|/usr/src/|$dir/usr/src/|" "$dir/build/Makefile"
	# Without vmlinux, kbuild skips BTF generation, which would need pahole.
	rm -f "$dir/build/vmlinux"

	unpack_debs "$dir/image" "$@"
	find "$dir/image" -type f -name 'vmlinuz*' -exec cp {} "$dir/vmlinuz" \;
	install_modules "$dir" \
		"$(find "$dir/image" -type d -path "*/lib/modules/${headers#linux-headers-}")"
	rm -r "$dir/image"
}

# The cloud kernel lacks the file system through which a guest sees its host.
add_9p() {
	local dir=$1 source trees=("$1"/lib/modules/*)

	source=$(kernel_source)
	mkdir "$dir/9p"
	cp -r "$source/net/9p" "$dir/9p/net"
	cp -r "$source/fs/9p" "$dir/9p/fs"
	echo 'obj-m := net/ fs/' >"$dir/9p/Kbuild"
	make -s -C "$dir/build" M="$dir/9p" -j"$JOBS" modules CONFIG_{NET_9P{,_VIRTIO},9P_FS}=m \
		CONFIG_DEBUG_INFO{,_BTF_MODULES}=
	install -D -m 644 -t "${trees[0]}/extra" "$dir"/9p/*/*.ko
	depmod -b "$dir" "${trees[0]##*/}"
	rm -r "$dir/9p"
}

unpack_own_kernel() {
	unpack_kernel "$1" "$2" "linux-image-${1#linux-headers-}-unsigned"
	plain_make "$2"
	[[ $1 != *-cloud-* ]] || add_9p "$2"
}

# own_kernel METAPACKAGE: prepare a kernel from the host's own Debian release.
own_kernel() {
	local headers

	headers=$(dependency "$1" '^linux-headers-')
	cached "stock-${headers#linux-headers-}-$(module_choice)" unpack_own_kernel "$headers"
}

# newest_headers SERIES FLAVOUR, among the suites in use.
newest_headers() {
	apt-cache pkgnames "linux-headers-$1" | grep -E "deb[0-9]+-$2\$" | sort -V | tail -n1 ||
		die "Debian's backports no longer have Linux $1 for $2"
}

# Debian 13's kernel needs that release's compiler and C library. Its "make"
# runs with their files in place of /usr, in a mount namespace of its own.
unpack_trixie_toolchain() {
	say "Downloading Debian 13's compiler"
	use_suite "$1/apt" trixie
	unpack_closure "$1" bash binutils coreutils dash diffutils findutils gcc-14 grep \
		libdw1t64 libelf1t64 libssl3t64 make mawk sed
	ln -s mawk "$1/usr/bin/awk"
	rm -r "$1/apt"
}

unpack_trixie_kernel() {
	local dir=$3 headers

	ln -s "$(cached toolchain-13 unpack_trixie_toolchain)" "$dir/toolchain"
	use_suite "$dir/apt" trixie trixie-backports
	headers=$(newest_headers "$1" "$2")
	unpack_kernel "$headers" "$dir" linux-{base,binary-unsigned,modules}-"${headers#linux-headers-}"
	rm -r "$dir/apt"
	cat >"$dir/make" <<-'EOF'
		#!/bin/sh
		[ "$(id -u)" = 0 ] || user=--map-root-user
		exec unshare --mount $user sh -c 'mount --bind "$0" /usr && exec make "$@"' \
			"$(dirname "$0")/toolchain/usr" "$@"
	EOF
	chmod +x "$dir/make"
}

trixie_kernel() {
	cached "stock-$1-$2-$(module_choice)" unpack_trixie_kernel "$@"
}

# These headers select the cross compiler themselves, and use the host's kbuild programs.
unpack_arm64_kernel() {
	local dir=$2 headers

	FOREIGN=arm64 use_suite "$dir/apt" bookworm-backports
	headers=$(newest_headers 6.12 "$1")
	unpack_kernel "$headers:arm64" "$dir" "linux-image-${headers#linux-headers-}-unsigned:arm64"
	plain_make "$dir"
	rm -r "$dir/apt"
}

arm64_kernel() {
	cached "stock-6.12-$1-$(module_choice)" unpack_arm64_kernel "$1"
}

copy_installed_kernel() {
	local modules=/lib/modules/$1 dir=$2 image=/boot/vmlinuz-$1

	[[ ! -e $modules/vmlinuz ]] || image=$modules/vmlinuz
	[[ -r $image ]] || die "$image must be readable"
	cp "$image" "$dir/vmlinuz"
	ln -s "$modules/build" "$dir/build"
	install_modules "$dir" "$modules"
	plain_make "$dir"
}

# Prepare the newest installed kernel that has its headers.
installed_kernel() {
	local release

	release=$(find /lib/modules/*/build/ -maxdepth 0 2>/dev/null | cut -d/ -f4 | sort -V |
		tail -n1 | grep .) || die "install a kernel with its headers; no /lib/modules/*/build"
	cached "stock-installed-$release-$(module_choice)" copy_installed_kernel "$release"
}
