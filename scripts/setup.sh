#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Usage: setup.sh GROUP...
# Install what is missing from these groups of packages.txt. Elsewhere than on Debian 12 and
# 13, only name the programs that are missing.

# shellcheck source=scripts/lab/common.sh
. "$(dirname "$0")/lab/common.sh"

group() {
	awk -v want="[$1]" '/^\[/ { group = $1; next } group == want && !/^#/' \
		"$TOP/scripts/packages.txt" | xargs -r -n1 | grep . ||
		die "packages.txt has no group '$1'"
}

check_programs() {
	local program missing=()

	for program in $(group programs); do
		command -v "$program" >/dev/null || missing+=("$program")
	done
	((${#missing[@]} == 0)) || die "install these programs first: ${missing[*]}"
}

install_packages() {
	local name wanted installed missing

	wanted=$(for name; do group "$name"; done | sort -u)
	installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' |
		sed -n 's/^installed //p' | sort -u)
	mapfile -t missing < <(comm -23 <(echo "$wanted") <(echo "$installed"))
	apt_install "${missing[@]}"
}

(($#)) || die "usage: setup.sh GROUP..."
host=$(distribution)
[[ $host == debian-12 || $* == base ]] ||
	die "this needs Debian 12; \"make demo\" and \"rxe run\" do not"
case $host in
debian-12 | debian-13) install_packages "$@" "$host" ;;
*) check_programs ;;
esac
