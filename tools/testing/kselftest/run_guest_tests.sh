#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Runs the gate's guest tests, or those that T names, for kselftest. Prints pytest's output
# as diagnostic lines, and then the results in KTAP.
set -fuo pipefail

KSFT_SKIP=4

if [[ ! -x ${RXE_SUITE_TOP-}/tools/testing/run ]]; then
	echo "1..0 # SKIP these tests need the kernel's source: run them with \"make kselftest\""
	exit $KSFT_SKIP
fi
cd "$RXE_SUITE_TOP" || exit
if ! /usr/bin/python3 -c 'import pytest_timeout, xdist' 2>/dev/null; then
	echo "1..0 # SKIP first run $PWD/scripts/setup.sh base test"
	exit $KSFT_SKIP
fi

# The kernel's Makefile exports variables that would mislead the builds for the guests' kernels.
environment=()
for name in HOME PATH ACCEL RXE_SUITE_CACHE http_proxy https_proxy; do
	[[ -v $name ]] && environment+=("$name=${!name}")
done

rm -f build/junit.xml
# shellcheck disable=SC2086 # T is a list of patterns.
env -i "${environment[@]}" tools/testing/run ${T:---gate --guests-only} \
	${KERNEL:+--kernel "$KERNEL"} ${SEED:+--seed "$SEED"} 2>&1 | sed -u 's/^/# /'
status=$?
tools/testing/kselftest/junit-to-ktap build/junit.xml && ((status == 0))
