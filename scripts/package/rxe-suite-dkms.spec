# SPDX-License-Identifier: GPL-2.0-only

# The manual pages are staged compressed.
%global __brp_compress %{nil}

# The units and rules go below /usr/lib and the commands below /usr/sbin everywhere,
# so no distribution's macros are needed.
Name:           rxe-suite-dkms
Version:        1.2.0
Release:        1
Summary:        Software RoCEv2, RTRS and RNBD kernel modules (DKMS)
License:        GPL-2.0-only
Source0:        rxe-suite-%{version}.tar.gz
BuildArch:      noarch
Requires:       dkms, iproute, keyutils-libs, openssl, python3 >= 3.9, util-linux
Requires(posttrans): dkms
Requires(preun): dkms
Recommends:     binutils, gcc, libibverbs, libibverbs-utils, rdma-core-devel

%description
The rdma_rxe provider gives any Ethernet interface an RDMA device, and RNBD
maps remote block devices over RDMA through the RTRS transport. These modules
take the place of the kernel's own. The headers of each kernel that is to have
them must be installed.

%prep
%setup -q -n rxe-suite-%{version}

%install
scripts/package/stage.sh %{buildroot} %{version}
install -m 644 COPYING %{buildroot}/usr/share/doc/%{name}

# After the old version has gone, since removing that would take the new modules with it.
%posttrans
for headers in /lib/modules/*/build; do
	[ -d "$headers" ] || continue
	release=${headers#/lib/modules/}
	dkms install -m rxe-suite -v %{version} -k "${release%/build}" || :
done
# The units are neither enabled nor restarted: that would interrupt disks in use.
[ ! -d /run/systemd/system ] || systemctl daemon-reload || :

%preun
[ -z "$(dkms status -m rxe-suite -v %{version})" ] || dkms remove -m rxe-suite -v %{version} --all
find /usr/lib/rxe-suite -name __pycache__ -prune -exec rm -r {} +

%postun
if [ "$1" = 0 ]; then
	rm -f /etc/systemd/system/*.wants/rnbd-client.service \
		/etc/systemd/system/*.wants/rnbd-server.service \
		/etc/systemd/system/*.wants/rnbd-metrics.timer \
		/etc/systemd/system/*.wants/rxe-secure.service
fi
[ ! -d /run/systemd/system ] || systemctl daemon-reload || :

%files
/usr/bin/*
/usr/sbin/*
/usr/lib/rxe-suite
/usr/lib/systemd/system/*
/usr/lib/udev/rules.d/*
/usr/share/bash-completion/completions/*
/usr/share/containers/oci/hooks.d/*
/usr/share/doc/%{name}
/usr/share/man/*/*
/usr/src/rxe-suite-%{version}
