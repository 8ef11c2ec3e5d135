#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Usage: build-deb.sh DIRECTORY
# Build the DKMS package there, and print its path.
set -euo pipefail
umask 022

output=$(realpath -m -- "${1:?usage: build-deb.sh DIRECTORY}")
cd "$(dirname "$0")/../.."
version=$(sed -n 's/^#define RXE_SUITE_VERSION "\([0-9.]*\).*/\1/p' include/rdma/rxe_suite.h)
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"

# fill TEMPLATE MODE DESTINATION
fill() {
	sed "s/@VERSION@/$version/; s/@SIZE@/${size-}/" "scripts/package/$1" |
		install -D -m "$2" /dev/stdin "$root/$3"
}

scripts/package/stage.sh "$root" "$version"
doc=usr/share/doc/rxe-suite-dkms
fill copyright 644 $doc/copyright
gzip -9n <scripts/package/changelog >"$root/$doc/changelog.gz"
fill lintian-overrides 644 usr/share/lintian/overrides/rxe-suite-dkms
size=$(du -sk --apparent-size "$root" | cut -f1)
fill control 644 DEBIAN/control
fill postinst 755 DEBIAN/postinst
fill prerm 755 DEBIAN/prerm
fill postrm 755 DEBIAN/postrm
(cd "$root" && find usr -type f -exec md5sum {} + | sort -k2 >DEBIAN/md5sums)

mkdir -p "$output"
package=$output/rxe-suite-dkms_${version}_all.deb
dpkg-deb --root-owner-group --build "$root" "$package" >/dev/null
echo "$package"
