#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
#
# Usage: probe.sh PROBES.c COMPILER [OPTION...]
# Print a header that defines the name of each probe that this kernel does not
# compile cleanly, and then includes the compatibility header if it is needed.
set -eu

probes=$1
shift
# Put a #line before each probe, so that errors name the probe as their file.
messages=$(sed 's/^[A-Z]*(\([A-Z0-9_]*\),/#line 1 "RXE_\1"\n&/' "$probes" |
	LC_ALL=C "$@" -fsyntax-only -x c - 2>&1) || true
failed=$(printf '%s\n' "$messages" | sed -n 's/^\(RXE_[A-Z0-9_]*\):[0-9].*/\1/p' | sort -u)

# The last probe never compiles. If it is not named, the compiler stopped early.
case $failed in
*RXE_PROBED*) ;;
*)
	printf '%s\n%s\n' "$messages" "${0##*/}: cannot compile against this kernel's headers" >&2
	exit 1
	;;
esac

for name in $failed; do
	echo "#define $name 1"
done
if [ "$failed" != RXE_PROBED ]; then
	echo "#include \"$(cd "${probes%/*}" && pwd)/rxe_suite_compat.h\""
fi
