#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Usage: ci-check.sh COMMAND [SECONDS]
# After ci-setup.sh, run the shell command under "rxe check", and close with what "rxe why" says.
# If the command is interrupted or runs out of time, that is asked while it still hangs. On
# GitHub the report also goes into the job's summary.

# shellcheck source=scripts/lab/common.sh
. "$(dirname "$0")/lab/common.sh"

# report OUTCOME [OPTION...]
report() {
	local text

	text=$(echo "The command $1." && "$TOP/scripts/rxe" why "${@:2}" 2>&1) || true
	# Indented, no name of a process can pass for Markdown or for a command to the runner.
	printf '%s\n' "== rxe: closing report" "| ${text//$'\n'/$'\n'| }"
	[[ -z ${GITHUB_STEP_SUMMARY-} ]] ||
		printf '%s\n' "### rxe check" "" "    ${text//$'\n'/$'\n'    }" >>"$GITHUB_STEP_SUMMARY"
}

# abort OUTCOME STATUS
abort() {
	trap '' INT TERM
	report "$1" --history
	kill -- "-$job" "-$timer" 2>/dev/null || true
	exit "$2"
}

seconds=${2:-infinity}
[[ ($# == 1 || $# == 2) && -n $1 && $seconds =~ ^([1-9][0-9]*|infinity)$ ]] ||
	die "usage: ci-check.sh COMMAND [SECONDS]"
[[ ! ${1,,} =~ ^(true|false|yes|no|on|off|0|1)$ ]] ||
	die "check takes the command to run, such as \"make test\", and not \"$1\""

# The checker is compiled where it is used.
missing=()
command -v cc >/dev/null || missing+=(gcc)
[[ -e /usr/include/infiniband/verbs.h ]] || missing+=(libibverbs-dev)
apt_install "${missing[@]}"

# Each job gets a process group, so that all of it can be ended.
set -m
"$TOP/scripts/rxe" check -- bash -e -o pipefail -c "$1" </dev/null &
job=$!
sleep "$seconds" >/dev/null 2>&1 &
timer=$!
set +m
trap 'abort "was interrupted" 130' INT
trap 'abort "was interrupted" 143' TERM

status=0
wait -n -p ended "$job" "$timer" || status=$?
[[ ${ended-} != "$timer" ]] || abort "was still running after $seconds s" 124
kill "$timer"
report "has ended with status $status"
exit "$status"
