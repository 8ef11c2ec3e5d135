#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Usage: ci-check.sh COMMAND [SECONDS]
# Run a shell command under "rxe check", and then print the output of "rxe why". If the command
# is interrupted or times out, "rxe why" runs before it is killed. On GitHub, the output also goes
# into the job summary. Run ci-setup.sh first.

# shellcheck source=scripts/lab/common.sh
. "$(dirname "$0")/lab/common.sh"

# report OUTCOME [OPTION...]
report() {
	local text

	text=$(echo "The command $1." && "$TOP/scripts/rxe" why "${@:2}" 2>&1) || true
	# Indent the text, so that a process name is never read as Markdown or as a runner command.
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

# "rxe check" compiles its library on first use.
missing=()
command -v cc >/dev/null || missing+=(gcc)
[[ -e /usr/include/infiniband/verbs.h ]] || missing+=(libibverbs-dev)
apt_install "${missing[@]}"

# Give each job its own process group, so that it can be killed as a whole.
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
