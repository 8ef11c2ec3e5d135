# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
#
# The cache, and Debian packages unpacked into it. Sourced by the scripts that
# prepare kernels and tools; they report on stderr and print a result on stdout.

set -euo pipefail
shopt -s inherit_errexit

TOP=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
CACHE=${RXE_SUITE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rxe-suite}
JOBS=${JOBS:-$(nproc)}
PATH=$PATH:/usr/sbin:/sbin
export TOP LC_ALL=C.UTF-8

# An outer make's variables (KERNEL=, V=, O=) must not reach kernel builds.
unset MAKEFLAGS MFLAGS MAKELEVEL

say() {
	printf '%s\n' "$*" >&2
}

die() {
	say "${0##*/}: $*"
	exit 1
}

# Print the host's distribution, such as debian-12.
distribution() {
	# shellcheck disable=SC1091 # it is the host's
	(. /etc/os-release && echo "${ID-}-${VERSION_ID-}")
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	else
		sudo "$@"
	fi
}

# apt_install PACKAGE...
apt_install() {
	(($#)) || return 0
	command -v apt-get >/dev/null || die "install what Debian calls $*"
	((EUID == 0)) || command -v sudo >/dev/null || die "have root run: apt-get install $*"
	say "Installing $*"
	as_root apt-get -qq update >&2
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 \
		install --no-install-recommends "$@" >/dev/null
}

# cached NAME COMMAND...: print the cache directory NAME, first filling it with
# "COMMAND... DIRECTORY" unless an earlier run finished doing so. Checkouts
# share the cache, hence the lock.
cached() {
	local dir=$CACHE/$1

	shift
	if [[ ! -e $dir/.complete ]]; then
		mkdir -p "$CACHE"
		(
			flock -n 9 || {
				say "Waiting for another run to prepare ${dir##*/}"
				flock 9
			}
			[[ -e $dir/.complete ]] && exit
			rm -rf "$dir"
			mkdir "$dir"
			"$@" "$dir" >&2
			touch "$dir/.complete"
		) 9>"$dir.lock"
	fi
	printf '%s\n' "$dir"
}

# apt_field PACKAGE FIELD: a control field of the version that apt would install.
apt_field() {
	apt-cache show --no-all-versions "$1" | sed -n "s/^$2: //p" | grep . ||
		die "apt does not know $1; run apt-get update"
}

# unpack_debs DIRECTORY PACKAGE...: unpack without installing.
unpack_debs() {
	local dir=$1 deb

	shift
	say "Downloading $*"
	mkdir -p "$dir/debs"
	(cd "$dir/debs" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$@")
	for deb in "$dir"/debs/*.deb; do
		dpkg-deb -x "$deb" "$dir"
	done
	rm -r "$dir/debs"
}

unpack_source() {
	unpack_debs "$1/deb" linux-source-6.12
	say "Unpacking the kernel source"
	tar -C "$1" --strip-components=1 -I "xz -T$JOBS" -xf "$1"/deb/usr/src/linux-source-6.12.tar.xz
	rm -r "$1/deb"
}

source_version() {
	apt_field linux-source-6.12 Version | tr -c 'A-Za-z0-9.\n-' _
}

# The pristine source of Debian's 6.12 kernel.
kernel_source() {
	local version

	version=$(source_version)
	cached "source-$version" unpack_source
}

# Pass on a build's errors, and a line of progress for every 200 objects.
build_progress() {
	local line objects=0

	while IFS= read -r line; do
		if [[ $line =~ ^\ \ (CC|AS)\  ]]; then
			((++objects % 200)) || say "  $objects objects after $((SECONDS / 60)) min"
		elif [[ ! $line =~ ^(\ \ [A-Z]|make.*directory) ]]; then
			say "$line"
		fi
	done
}

# configure_kernel SOURCE BUILD FRAGMENT [MAKE_ARGUMENT...]: enable only the options in FRAGMENT.
configure_kernel() {
	local source=$1 build=$2 fragment=$3 lost

	shift 3
	make -s -C "$source" O="$build" KCONFIG_ALLCONFIG="$fragment" "$@" allnoconfig
	if lost=$(grep ^CONFIG_ "$fragment" | grep -vxFf "$build/.config"); then
		die "these options did not take effect:"$'\n'"$lost"
	fi
}

# unpack_closure DIRECTORY PACKAGE...: unpack the packages and all their dependencies, with a merged
# /usr. Call use_suite first.
unpack_closure() {
	local dir=$1 deb name

	shift
	apt-get -qq --download-only --no-install-recommends install "$@" >/dev/null
	for name in bin sbin lib; do
		mkdir -p "$dir/usr/$name"
		ln -s "usr/$name" "$dir/$name"
	done
	for deb in "${APT_CONFIG%/*}"/cache/archives/*.deb; do
		dpkg-deb --fsys-tarfile "$deb" | tar -C "$dir" -x --keep-directory-symlink
		rm "$deb"
	done
}

# debian_mirror LABEL: Debian's mirror, as apt is configured.
debian_mirror() {
	# shellcheck disable=SC2016 # apt expands this
	apt-get indextargets --format '$(REPO_URI)' "Label: $1" | sort -u | grep -m1 . ||
		die "apt has no Debian mirror; run apt-get update"
}

# use_suite DIRECTORY SUITE...: let apt see only these suites for the rest of
# this shell, keeping their lists in DIRECTORY. The host's apt is not changed.
# ARCHITECTURE replaces amd64, and FOREIGN adds a second architecture.
use_suite() {
	local dir=$1 mirror suite

	shift
	mirror=$(debian_mirror Debian)
	mkdir -p "$dir"/{lists/partial,cache,none}
	for suite; do
		echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
	done >"$dir/sources.list"
	cat >"$dir/apt.conf" <<-EOF
		Dir::Etc::SourceList "$dir/sources.list";
		Dir::Etc::SourceParts "$dir/none";
		Dir::State::Lists "$dir/lists";
		Dir::State::Status "/dev/null";
		Dir::Cache "$dir/cache";
		APT::Architecture "${ARCHITECTURE:-amd64}";
		APT::Architectures { "${ARCHITECTURE:-${FOREIGN:-amd64}}"; };
		APT::Sandbox::User "$(id -un)";
	EOF
	export APT_CONFIG=$dir/apt.conf
	apt-get -qq --error-on=any update
}
