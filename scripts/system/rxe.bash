# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
#
# Completion for rxe.

_rxe() {
	local current=$2 previous=$3 path=() word words=''

	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		if [[ $word == -- ]]; then
			[[ $previous != -- ]] || mapfile -t COMPREPLY < <(compgen -c -- "$current")
			return
		fi
		[[ $word == -* || (${#path[@]} != 0 && ${path[*]} != fault) ]] || path+=("$word")
	done
	case $previous:${path[*]}:$current in
	--device:*) words=$(ls /sys/class/infiniband 2>/dev/null) ;;
	--object:*) words='context pd mr mw cq qp srq ah' ;;
	--status:*) words=$("$1" fault error --status '' 2>&1 | grep -oE '[A-Z_]+_ERR') ;;
	*:*:-*)
		words=$("$1" "${path[@]}" --help 2>/dev/null | grep -oE -- '--[a-z][a-z-]+') ;;
	*::*) words='up down secure exec rsh why top fault check strict capture run hook' ;;
	--kernel:* | --memory:* | --cpus:* | --nodes:* | --timeout:* | --ms:* | --rate:*) ;;
	exec:* | rsh:* | *:'fault partition':* | *:'fault shape':* | *:'fault heal':*)
		words=$(cat /dev/rxe-nodes/names 2>/dev/null) ;;
	*:fault:* | *:run:*)
		words='drop delay reorder duplicate corrupt rnr error qp-error cq-error srq-error'
		words+=' port-down fatal fail partition shape heal clear' ;;
	up:*) words=$(ls /sys/class/net) ;;
	strict:*) words='on off' ;;
	esac
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _rxe rxe
