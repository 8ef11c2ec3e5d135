#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Usage: setup.sh GROUP...
# Install what is missing from these groups of packages.txt.

# shellcheck source=scripts/lab/common.sh
. "$(dirname "$0")/lab/common.sh"

group_packages() {
	awk -v want="[$1]" '/^\[/ { group = $1; next } group == want && !/^#/' \
		"$TOP/scripts/packages.txt" | xargs -r -n1 | grep . ||
		die "packages.txt has no group '$1'"
}

(($#)) || die "usage: setup.sh GROUP..."
command -v apt-get >/dev/null || die "this needs Debian 12; see scripts/packages.txt"

wanted=$(for group; do group_packages "$group"; done | sort -u)
installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p' | sort -u)
mapfile -t missing < <(comm -23 <(echo "$wanted") <(echo "$installed"))
((${#missing[@]})) || exit 0

say "Installing ${missing[*]}"
as_root apt-get -qq update
as_root env DEBIAN_FRONTEND=noninteractive \
	apt-get -qq -o DPkg::Lock::Timeout=600 install --no-install-recommends "${missing[@]}" >/dev/null
