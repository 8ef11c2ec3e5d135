#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Usage: ci-setup.sh [NETDEV] | --key | --build RELEASE
# Give a CI runner an RDMA device: install what is missing, build rdma_rxe unless that has been
# done, load it, and run "rxe up". The standard output is RXE_DEVICE=, RXE_GID_INDEX= and
# RXE_ADDRESS=. --key prints the build's name in the cache, and --build stops before loading.

# shellcheck source=scripts/lab/common.sh
. "$(dirname "$0")/lab/common.sh"

SOURCES=(Kbuild drivers/infiniband/sw/rxe include scripts/compat)

sources() {
	(cd "$TOP" && find "${SOURCES[@]}" -type f ! -name '*.mod.c' \
		\( -name '*.[chS]' -o -name '*.sh' -o -name Makefile -o -name Kbuild \) | sort)
}

key() {
	local sum

	sum=$(sources | (cd "$TOP" && xargs sha256sum) | sha256sum)
	echo "provider-$release-$(uname -m)-${sum:0:16}"
}

install_tools() {
	local pair missing=()

	for pair in rdma:iproute2 modprobe:kmod python3:python3 ibv_devinfo:ibverbs-utils; do
		command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
	done
	[[ -e /etc/libibverbs.d/rxe.driver ]] || missing+=(ibverbs-providers)
	# Ubuntu keeps the RDMA core in a package of its own.
	grep -qs /ib_core.ko "/lib/modules/$release"/modules.{dep,builtin} ||
		missing+=("linux-modules-extra-$release")
	apt_install "${missing[@]}"
}

build() {
	local dir=$1 headers=/lib/modules/$release/build missing=()

	command -v gcc >/dev/null || missing+=(gcc)
	command -v make >/dev/null || missing+=(make)
	[[ -e $headers/Makefile ]] || missing+=("linux-headers-$release")
	apt_install "${missing[@]}"

	say "Building rdma_rxe for $release"
	mkdir "$dir/source"
	sources | (cd "$TOP" && xargs cp --parents -t "$dir/source")
	make -s -j"$JOBS" -C "$headers" M="$dir/source" PROVIDER_ONLY=1 CONFIG_KUNIT= \
		CONFIG_DEBUG_INFO{,_BTF_MODULES}= modules
	mv "$dir/source/drivers/infiniband/sw/rxe/rdma_rxe.ko" "$dir"
	rm -r "$dir/source"
}

load() {
	local needed

	[[ ! -e /sys/module/rdma_rxe ]] || return 0
	IFS=, read -ra needed < <(modinfo -F depends "$1")
	((${#needed[@]} == 0)) || as_root modprobe -a "${needed[@]}"
	as_root insmod "$1"
}

up() {
	as_root "$TOP/scripts/rxe" up --json "$@" | python3 -c '
import json, sys
if text := sys.stdin.read():
    device, = json.loads(text)["devices"]
    if device["address"] is None:
        sys.exit(device["netdev"] + " is down or has no address")
    for name in "device", "gid_index", "address":
        print(f"RXE_{name.upper()}={device[name]}")'
}

release=$(uname -r)
case $#:${1-} in
1:--key) key && exit ;;
2:--build) release=$2 ;;
0: | 1:[!-]*) ;;
*) die "usage: ci-setup.sh [NETDEV] | --key | --build RELEASE" ;;
esac
install_tools
built=$(cached "$(key)" build)
[[ ${1-} != --build ]] || exit 0
load "$built/rdma_rxe.ko"
up "$@"
