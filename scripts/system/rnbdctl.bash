# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
#
# Completion for rnbdctl.

_rnbdctl() {
	local current=$2 previous=$3 command='' word words

	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		[[ -n $command || $word == *[-/.]* ]] || command=$word
	done
	case $previous:$command:$current in
	--config:* | --output:* | --secret-file:*) words= ;;
	--only:*) words='exports mappings' ;;
	--encryption:*) words='optional required' ;;
	--access:*) words='ro rw migration' ;;
	*:*:-*) words=$("$1" ${command:+"$command"} --help 2>/dev/null | grep -oE -- '--[a-z-]+') ;;
	*::*) words='export revoke unexport secret discover map unmap remap status health metrics check apply stop' ;;
	export:* | revoke:* | unexport:*) words=$(ls /sys/kernel/config/rnbd-server/exports 2>/dev/null) ;;
	unmap:* | remap:*) words=$(cat /sys/block/rnbd*/alias 2>/dev/null) ;;
	esac
	mapfile -t COMPREPLY < <(compgen -W "${words-}" -- "$current")
}

complete -o default -F _rnbdctl rnbdctl
