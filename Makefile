# SPDX-License-Identifier: GPL-2.0-only
#
# Entry points. The kernel's build system reads Kbuild, not this file.

KDIR ?= /lib/modules/$(shell uname -r)/build
MINUTES ?= 30
SEEDS ?= 20000
PATHS ?= 100
PREFIX ?= /usr/local

# Recipes read these from the environment, so that the shell never parses them.
export KDIR KERNEL T INSTALL_MOD_PATH MINUTES SEED SEEDS PATHS ACCEL SHARD PREFIX

setup := scripts/setup.sh base
run := set -f; tools/testing/run $$T $${SEED:+--seed "$$SEED"} $${KERNEL:+--kernel "$$KERNEL"} \
	$(if $(filter 1,$(V)),--verbose)
quick := $(if $(KERNEL),,$(if $(filter 1,$(QUICK)),--kernel stock))

define HELP
Build
  make             the six modules, for the running kernel or KDIR=HEADERS;
                   with PROVIDER_ONLY=1, rdma_rxe alone; with DIAG=0, it has no
                   diagnostics and no fault injection
  make install     put them under updates/, ahead of the distribution's
                   (KDIR=, INSTALL_MOD_PATH=)
  make uninstall   remove them again
  make install-tools, make uninstall-tools
                   rxe, rxe-doctor, rnbdctl, the units and the udev rules (PREFIX=)
  make deb         a DKMS package, in build/
  make rpm         the same, for RPM
  make docs        the manual, in build/html
  make clean       remove what was built; the cache stays

In QEMU guests; these install the Debian 12 packages that they need
  make demo        verbs and RNBD I/O on a stock kernel; on other distributions too
  make shell       a prompt, with the modules loaded and rxe0 wired to rxe1
  make test        the gate: lint, KUnit, the riskiest selftests under the
                   sanitizers, real consumers, and the demo; 15 minutes at most
  make test-full   every test, on the debug kernel; resumes where it was stopped
  make list        the names of the tests
  make lint        lint alone
  make sim         the RC transport in its simulator: SEEDS=20000 scenarios and
                   PATHS=100 paths beside TCP, or with SEED=N one's packets
  make soak        the long forms of the tests, again and again for MINUTES=30
  make coverage    line coverage of each module
  make bench       ours against mainline, siw and TCP; with HOSTS="A B", between
                   two real hosts through ssh
  make bench-native   the ICRC and the copy on this CPU, with no guest
  make test-install   the packages, "make install" and the CI set-ups, in fresh Debian
                   roots (as root)
  make test-in-tree   build and boot the suite inside a kernel tree
  make test-cross     build for arm64 and s390x, and run KUnit on s390x

Variables
  T=PATTERN        only the tests or benchmark cases whose names match
  KERNEL=NAME      debug; stock (6.12), its flavours rt, cloud, arm64 and
                   arm64-16k; 6.1, 7.2, 7.3 or 7.3-rt. Without T, "make test"
                   then runs the stock-kernel tests
  QUICK=1          keep the debug kernel for hostile input, races and failed
                   allocations, and run the rest on the stock one
  SHARD=NAMES      only these parts of "make test-full"
  RESTART=1        let "make test-full" forget its earlier results
  SEED=N           repeat a run's generated input
  V=1              show commands, output and the kernel log
  ACCEL=kvm        use KVM instead of emulation
  RXE_SUITE_CACHE  where kernels and QEMU are kept (~/.cache/rxe-suite)
endef
export HELP

all: check-kdir
	$(MAKE) -C "$$KDIR" M="$$PWD" CONFIG_KUNIT= modules

check-kdir:
	@test -f "$$KDIR/Makefile" || { echo "No kernel headers in $$KDIR." \
		"Install linux-headers-$$(uname -r), or set KDIR." >&2; exit 1; }

install: all
	@scripts/install.sh install

uninstall: check-kdir
	@scripts/install.sh uninstall

install-tools uninstall-tools:
	@scripts/install-tools.sh $(@:-tools=) "$$PREFIX"

deb:
	@scripts/package/build-deb.sh build

rpm:
	@scripts/package/build-rpm.sh build

docs:
	@scripts/setup.sh lint
	@scripts/lint.sh --only manual

clean:
	rm -rf build probes.h .probes.h.cmd Module.symvers modules.order \
		.Module.symvers.cmd .modules.order.cmd .module-common.o ..module-common.o.cmd
	find drivers -type f \( -name '*.o' -o -name '*.ko' -o -name '*.mod' -o -name '*.mod.c' \
		-o -name '.*.cmd' -o -name '.*.d' -o -name modules.order \) -delete

demo shell:
	@$(setup) $(if $(filter arm64%,$(KERNEL)),cross)
	@tools/testing/$@ $${KERNEL:+--kernel "$$KERNEL"}

test:
	@$(setup) test lint $(if $(filter arm64%,$(KERNEL)),cross)
	@$(run) $(quick) $(if $(T),,$(if $(KERNEL),$(if $(filter debug,$(KERNEL)),,--stock-only),--gate))

test-full:
	@$(setup) test lint package cross containers
	@$(run) $(quick) $(if $(filter 1,$(RESTART)),--restart) --full $$SHARD

list:
	@$(setup) test
	@$(run) --list --soak $(if $(T),,'*')

lint:
	@$(setup) lint
	@scripts/lint.sh

sim:
	@$(MAKE) -s -C tools/testing/sim O="$$PWD/build/sim" all "$$PWD/build/sim/sim-fast"
	@if [ -n "$$SEED" ]; then build/sim/sim ladder "$$SEED"; \
	else build/sim/sim seeds 1 "$$SEEDS" && tools/testing/sim/paths.py 1 "$$PATHS"; fi

soak:
	@$(setup) test
	@$(run) --soak --minutes "$$MINUTES"

coverage:
	@$(setup) test
	@$(run) --coverage

# HOSTS must be on the command line: an inherited variable must not make us log in anywhere.
ifeq ($(origin HOSTS),command line)
# Without "value", make would expand a $ in these when it exports them.
override HOSTS := $(value HOSTS)
override ADDRESSES := $(value ADDRESSES)
export HOSTS ADDRESSES
bench:
	@set -f; tools/testing/benchmark --hosts="$$HOSTS" --addresses="$$ADDRESSES" $$T
else
bench:
	@$(setup) test
	@set -f; tools/testing/benchmark $$T
endif

bench-native:
	@$(setup) test
	@$(MAKE) -s -C tools/testing/native
	@set -f; build/native/icrc-bench $$T

test-cross:
	@$(setup) test cross
	@tools/testing/run --soak --jobs 1 lab.trees.cross lab.native.cross

test-in-tree:
	@$(setup) test
	@tools/testing/run --soak --jobs 1 lab.trees.in_tree

test-install:
	@$(setup) test package
	@tools/testing/run --soak --jobs 1 lab.install lab.service lab.ci

help:
	@echo "$$HELP"

.PHONY: all check-kdir install uninstall deb rpm docs clean demo shell test list lint sim soak coverage \
	bench bench-native test-full test-cross test-in-tree test-install help install-tools uninstall-tools
