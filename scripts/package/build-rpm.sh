#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Usage: build-rpm.sh DIRECTORY
# Build the DKMS package there, and print its path.
set -euo pipefail

output=$(realpath -m -- "${1:?usage: build-rpm.sh DIRECTORY}")
cd "$(dirname "$0")/../.."
command -v rpmbuild >/dev/null || {
	echo "rpmbuild is missing; install rpm-build or, on Debian, rpm" >&2
	exit 1
}
top=$(mktemp -d)
trap 'rm -rf "$top"' EXIT

# rpmbuild pastes paths into shell code, so build in a temporary directory, not the user's.
mkdir "$top/SOURCES"
spec=scripts/package/rxe-suite-dkms.spec
name=rxe-suite-$(sed -n 's/^Version: *//p' $spec)
tar -czf "$top/SOURCES/$name.tar.gz" --transform "s,^,$name/," \
	CHANGELOG COPYING README Kbuild Documentation drivers include scripts
rpmbuild --quiet -bb --define "_topdir $top" --define "_dbpath $top/db" $spec >&2

package=$(basename "$top"/RPMS/noarch/*.rpm)
install -D -m 644 "$top/RPMS/noarch/$package" "$output/$package"
echo "$output/$package"
