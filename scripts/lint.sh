#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only
#
# Usage: lint.sh [--only CHECK] [FILE...]
# Without files, check the whole tree, and also run the checks that need a build.

# shellcheck source=scripts/lab/common.sh
. "$(dirname "$0")/lab/common.sh"

FILE_CHECKS=(licence checkpatch shellcheck flake8)
TREE_CHECKS=(mypy sparse layers manual)

# Prefer Debian's tools to any others on the PATH.
PATH=/usr/bin:$PATH

named() {
	printf '%s\n' "${files[@]}" | grep -E "$1" || true
}

# scripts EXTENSION INTERPRETER: the files with that name or that first line.
scripts() {
	local file

	for file in "${files[@]}"; do
		if [[ $file == *."$1" ]] || { [[ -x $file ]] && head -n1 "$file" | grep -qE "^#!.*$2"; }; then
			echo "$file"
		fi
	done
}

each() {
	xargs -d '\n' -r "$@"
}

check_licence() {
	local missing

	missing=$({
		named '\.(c|h|S|rst)$|(^|/)(Kbuild|Kconfig|Makefile|GNUmakefile)$'
		scripts sh 'sh\b'
		scripts py python
	} | each grep -L SPDX-License-Identifier:) || true
	[[ -z $missing ]] || die "no SPDX line in: $missing"
}

check_checkpatch() {
	local source checkpatch status=0 compat='^scripts/compat/'
	local programs='^tools/|^scripts/rxe-check/'
	# Ignore advice that needs the kernel's headers, or that conflicts with libc and rdma-core.
	local userspace=CAMELCASE,NEW_TYPEDEFS,PREFER_DEFINED_ATTRIBUTE_MACRO,PREFER_KERNEL_TYPES
	userspace+=,BIT_MACRO,STRCPY,STRNCPY,STRLCPY,SSCANF_TO_KSTRTO,VOLATILE,AVOID_EXTERNS
	userspace+=,USE_NEGATIVE_ERRNO
	# The compatibility macros rewrite declarations, so the rules for statement macros do not
	# apply.
	local rewriting=MACRO_ARG_REUSE,MACRO_WITH_FLOW_CONTROL,COMPLEX_MACRO,AVOID_EXTERNS
	rewriting+=,UNSPECIFIED_INT,MULTISTATEMENT_MACRO_USE_DO_WHILE,TRAILING_SEMICOLON,EXPORT_SYMBOL
	# The simulator replaces kernel macros with stubs, which often ignore their arguments.
	local stand_ins='^tools/testing/sim/(kernel|rdma).h$'
	local stubs=MACRO_ARG_REUSE,MACRO_ARG_PRECEDENCE,MACRO_ARG_UNUSED,COMPLEX_MACRO
	stubs+=,EXPORT_SYMBOL,IS_ENABLED_CONFIG,MEMORY_BARRIER

	source=$(kernel_source)
	checkpatch=(-n8 -P"$JOBS" "$source/scripts/checkpatch.pl" --no-tree --strict --quiet --terse
		--no-summary --show-types --file)
	# Use ./Kconfig, or checkpatch reports each "source" line as naming its own file.
	named '\.[ch]$|(^|/)Kconfig$' | sed -E "\%$programs|$compat%d; s%^Kconfig%./&%" |
		each "${checkpatch[@]}" || status=1
	named "$compat" | each "${checkpatch[@]}" \
		--ignore "$rewriting" || status=1
	named "($programs).*\.[ch]$" | sed -E "\%$stand_ins%d" |
		each "${checkpatch[@]}" --ignore "$userspace" || status=1
	named "$stand_ins" | each "${checkpatch[@]}" --ignore "$userspace,$stubs" || status=1
	return $status
}

check_shellcheck() {
	{ scripts sh 'sh\b' && named '\.bash$'; } | each shellcheck --external-sources
}

check_flake8() {
	scripts py python | each flake8 --max-line-length 100
}

# Tests need no annotations. Check each program separately, because two may have the same name.
check_mypy() {
	scripts py python | grep -vE '^tools/testing/(selftests|harness|bench)/|^scripts/rxe_suite/' |
		MYPYPATH=tools/testing:scripts each -n1 mypy --strict --ignore-missing-imports \
			--no-error-summary --cache-dir build/mypy
	MYPYPATH=scripts mypy --strict --no-error-summary --cache-dir build/mypy -p rxe_suite
	MYPYPATH=tools/testing mypy --strict --ignore-missing-imports --no-error-summary \
		--cache-dir build/mypy -p harness
}

# W=1, and sparse with its endianness checks.
check_sparse() {
	tools/testing/sparse
}

# Check that no call goes up a layer, and that the object files have no dependency cycle.
check_layers() {
	tools/testing/layers
}

check_manual() {
	local source output

	source=$(kernel_source)
	output=$(KERNEL_SOURCE=$source sphinx-build -q -E -W --keep-going Documentation build/html 2>&1) ||
		die "$output"
	# kernel-doc's warnings do not reach Sphinx's exit status.
	[[ -z $output ]] || die "$output"
	# W=1 checks the kernel-doc of C files only, and Sphinx only what the manual includes.
	named '^(drivers|include)/.*\.h$' | each "$source/scripts/kernel-doc" -none -Werror
}

checks=("${FILE_CHECKS[@]}")
if [[ ${1-} == --only ]]; then
	declare -F "check_${2-}" >/dev/null || die "choose one of: ${FILE_CHECKS[*]} ${TREE_CHECKS[*]}"
	checks=("$2")
	shift 2
elif ((!$#)); then
	checks+=("${TREE_CHECKS[@]}")
fi

files=()
for file; do
	[[ -f $file ]] || die "no file $file"
	files+=("$(realpath --relative-to="$TOP" -- "$file")")
done
cd "$TOP"
if ((!$#)); then
	mapfile -t files < <(find . \( -name .git -o -name build -o -name __pycache__ -o -path ./probes.h \) \
		-prune -o \
		-type f ! -name '*.mod.c' ! -name '*.o' ! -name '*.ko' ! -name '.*.cmd' -printf '%P\n' | sort)
fi

failed=()
for check in "${checks[@]}"; do
	say "lint: $check"
	# Run it as a job: inside a condition, errexit would be ignored.
	"check_$check" &
	wait $! || failed+=("$check")
done
((!${#failed[@]})) || die "failed: ${failed[*]}"
