#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Usage: install-in-tree.sh KERNEL_SOURCE
# Copy the suite into a Linux 6.12 source tree. It replaces the tree's own rxe, rtrs
# and rnbd directories, so the tree's existing Kconfig and Makefile lines build ours.
set -euo pipefail

DRIVERS=(drivers/infiniband/sw/rxe drivers/infiniband/ulp/rtrs drivers/block/rnbd)
SELFTESTS=tools/testing/selftests/rxe-suite
MANUAL=Documentation/infiniband/rxe-suite

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

(($# == 1)) || die "usage: install-in-tree.sh KERNEL_SOURCE"
tree=$(realpath -m -- "$1")
[[ -f $tree/drivers/infiniband/Kconfig ]] || die "$1 is not a kernel source tree"
[[ $(sed -n 's/^\(VERSION\|PATCHLEVEL\) = //p' "$tree/Makefile" | xargs) == "6 12" ]] ||
	die "$1 is not Linux 6.12; for other kernels, use make install"
for name in WQ_PERCPU queue_limits_commit_update_frozen 'DEFINE_LOCK_GUARD_1(spinlock_bh'; do
	grep -qF "$name" "$tree"/include/linux/{workqueue,blkdev,spinlock}.h ||
		die "$1 lacks $name; update it to the latest stable 6.12, or use make install"
done
cd "$(dirname "$0")/.."

sources() {
	find "$@" -name __pycache__ -prune -o -type f ! -name '*.o' ! -name '*.ko' ! -name '*.mod' \
		! -name '*.mod.c' ! -name '.*.cmd' ! -name modules.order -print
}

# copy DESTINATION PATH...
copy() {
	mkdir -p "$tree/$1"
	sources "${@:2}" | xargs -d '\n' cp --parents --remove-destination --preserve=mode,timestamps \
		-t "$tree/$1"
}

for directory in "${DRIVERS[@]}" "$SELFTESTS" "$MANUAL"; do
	rm -rf "${tree:?}/$directory"
done
copy . "${DRIVERS[@]}" include Documentation/ABI

# Replace each entry whose title is in our MAINTAINERS. An entry ends at an empty line.
awk 'NR == FNR { if (/^[A-Z]:\t/) entry[title] = entry[title] "\n" $0; else title = $0; next }
	$0 in entry { print $0 entry[$0]; replaced = 1; next }
	!NF { replaced = 0 }
	!replaced' MAINTAINERS "$tree/MAINTAINERS" >"$tree/MAINTAINERS.new"
mv "$tree/MAINTAINERS.new" "$tree/MAINTAINERS"

(cd Documentation && copy "$MANUAL" . -name ABI -prune -o -name conf.py -prune -o)
index=$tree/Documentation/infiniband/index.rst
grep -q rxe-suite/index "$index" || sed -i 's|^   sysfs$|   rxe-suite/index\n&|' "$index"

# The test harness expects a checkout, so create one with symlinks to the tree's sources.
copy "$SELFTESTS" Makefile Kbuild MAINTAINERS README* Documentation scripts tools
sources "${DRIVERS[@]}" include | while IFS= read -r file; do
	mkdir -p "$tree/$SELFTESTS/${file%/*}"
	ln -sr "$tree/$file" "$tree/$SELFTESTS/$file"
done

# "make kselftest" finds the suite through these.
cp --remove-destination tools/testing/kselftest/{GNUmakefile,run_guest_tests.sh,settings} \
	"$tree/$SELFTESTS"
targets=$tree/tools/testing/selftests/Makefile
grep -q '^TARGETS += rxe-suite$' "$targets" ||
	sed -i 's/^TARGETS += rust$/&\nTARGETS += rxe-suite/' "$targets"

echo "Now enable RDMA_RXE, INFINIBAND_RTRS_CLIENT, INFINIBAND_RTRS_SERVER, BLK_DEV_RNBD_CLIENT"
echo "and BLK_DEV_RNBD_SERVER. To test: make kselftest TARGETS=rxe-suite"
