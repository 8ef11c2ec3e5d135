#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Usage: install-tools.sh install | uninstall PREFIX
# Install or remove the commands, their man pages, the systemd units, the udev rules and the
# Podman hook.
set -euo pipefail

usage="usage: install-tools.sh install | uninstall PREFIX"
action=${1:?$usage}
prefix=$(realpath -m -- "${2:?$usage}")
cd "$(dirname "$0")/.."

# place SOURCE DESTINATION MODE
place() {
	if [[ $action == uninstall ]]; then
		rm -f "$prefix/$2"
	elif [[ $2 == *.gz ]]; then
		gzip -9n <"$1" | install -D -m "$3" /dev/stdin "$prefix/$2"
	else
		install -D -m "$3" "$1" "$prefix/$2"
	fi
}

[[ $action == install || $action == uninstall ]] || {
	echo "$usage" >&2
	exit 2
}
rm -rf "$prefix/lib/rxe-suite" "$prefix"/{sbin/rnbdctl,sbin/fence_rnbd,sbin/rxe,bin/rxe-doctor}
if [[ $action == install ]]; then
	# Python resolves the command's symlink, and finds the package next to its target.
	(cd scripts && find rxe_suite -name '*.py' -exec install -D -m 644 {} "$prefix/lib/rxe-suite/{}" \;)
	# "rxe check" compiles its library from these.
	install -D -m 644 -t "$prefix/lib/rxe-suite/rxe-check" scripts/rxe-check/*
	install -d "$prefix"/{bin,sbin}
	for command in sbin/rnbdctl sbin/fence_rnbd sbin/rxe bin/rxe-doctor; do
		place "scripts/${command#*/}" "lib/rxe-suite/${command#*/}" 755
		ln -s "../lib/rxe-suite/${command#*/}" "$prefix/$command"
	done
fi
for file in scripts/system/*.rules; do
	place "$file" "lib/udev/rules.d/${file##*/}" 644
done
place scripts/system/rxe-hook.json share/containers/oci/hooks.d/rxe-hook.json 644
place scripts/system/rnbdctl.bash share/bash-completion/completions/rnbdctl 644
place scripts/system/rxe.bash share/bash-completion/completions/rxe 644
for file in scripts/system/*.{service,timer}; do
	place "$file" "lib/systemd/system/${file##*/}" 644
done
for file in Documentation/man/*; do
	place "$file" "share/man/man${file##*.}/${file##*/}.gz" 644
done
