#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Usage: stage.sh ROOT VERSION
# Install into ROOT what every package contains: the source for DKMS, the tools and the manual.
set -euo pipefail
umask 022

usage="usage: stage.sh ROOT VERSION"
root=$(realpath -m -- "${1:?$usage}")
version=${2:?$usage}
cd "$(dirname "$0")/../.."

source=$root/usr/src/rxe-suite-$version
find Kbuild drivers include scripts/compat -type f ! -name '*.mod.c' \
	\( -name '*.[chS]' -o -name Makefile -o -name Kbuild \) \
	-exec install -D -m 644 {} "$source/{}" \; -o \
	-name '*.sh' -exec install -D -m 755 {} "$source/{}" \;
sed "s/@VERSION@/$version/" scripts/package/dkms.conf >"$source/dkms.conf"
scripts/install-tools.sh install "$root/usr"
find README* CHANGELOG Documentation -type f ! -name conf.py ! -path '*/man/*' \
	-exec install -D -m 644 {} "$root/usr/share/doc/rxe-suite-dkms/{}" \;
