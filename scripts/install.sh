#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Usage: KDIR=HEADERS [INSTALL_MOD_PATH=ROOT] install.sh install | uninstall
# The modules are taken from the current directory, where they were built.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

release=$(sed -n 's/^#define UTS_RELEASE "\(.*\)"/\1/p' "${KDIR:?}/include/generated/utsrelease.h") ||
	die "$KDIR is not a configured kernel"
root=${INSTALL_MOD_PATH:-/}
# depmod prefers updates/ to the distribution's kernel/.
target=${root%/}/lib/modules/$release/updates/rxe-suite
# Without these udev rules, rdma-core would rename an rxe device whose netdev is a PCI card.
rules=${root%/}/usr/local/lib/udev/rules.d

case ${1-} in
install)
	mapfile -t modules < <(sed 's/\.o$/.ko/' modules.order)
	install -D -m 644 -t "$target" "${modules[@]}" || die "cannot install into $target"
	install -D -m 644 -t "$rules" "$(dirname "$0")"/system/*-rxe-name.rules
	echo "Installed in $target"
	;;
uninstall)
	[[ -d $target ]] || die "nothing is installed in $target"
	rm -r "$target"
	rmdir --ignore-fail-on-non-empty "${target%/*}"
	compgen -G "${root%/}/lib/modules/*/updates/rxe-suite" >/dev/null ||
		rm -f "$rules"/*-rxe-name.rules
	echo "Removed $target"
	;;
*)
	die "usage: install.sh install | uninstall"
	;;
esac
depmod -b "$root" "$release"

if [[ $root == / && $release == "$(uname -r)" && -d /sys/module/rdma_rxe ]]; then
	echo "The rdma_rxe that is loaded stays until you delete its links and run: rmmod rdma_rxe"
fi
