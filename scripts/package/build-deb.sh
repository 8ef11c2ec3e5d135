#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Usage: build-deb.sh DIRECTORY
# Build the DKMS package there, and print its path.
set -euo pipefail
umask 022

output=$(realpath -m -- "${1:?usage: build-deb.sh DIRECTORY}")
cd "$(dirname "$0")/../.."
version=$(sed -n 's/^#define RXE_SUITE_VERSION "\([0-9.]*\).*/\1/p' include/rxe_suite_compat.h)
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"

# fill TEMPLATE MODE DESTINATION
fill() {
	sed "s/@VERSION@/$version/" "scripts/package/$1" | install -D -m "$2" /dev/stdin "$root/$3"
}

source=usr/src/rxe-suite-$version
find Kbuild drivers include scripts/compat -type f ! -name '*.mod.c' \
	\( -name '*.[chS]' -o -name '*.sh' -o -name Makefile -o -name Kbuild \) \
	-exec install -D -m 644 {} "$root/$source/{}" \;
fill dkms.conf 644 "$source/dkms.conf"
fill control 644 DEBIAN/control
fill postinst 755 DEBIAN/postinst
fill prerm 755 DEBIAN/prerm
fill postrm 755 DEBIAN/postrm
fill copyright 644 usr/share/doc/rxe-suite-dkms/copyright
scripts/install-tools.sh install "$root/usr"
find README* Documentation -type f ! -name conf.py ! -path '*/man/*' \
	-exec install -D -m 644 {} "$root/usr/share/doc/rxe-suite-dkms/{}" \;

mkdir -p "$output"
package=$output/rxe-suite-dkms_${version}_all.deb
dpkg-deb --root-owner-group --build "$root" "$package" >/dev/null
echo "$package"
