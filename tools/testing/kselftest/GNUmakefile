# SPDX-License-Identifier: GPL-2.0-only
#
# scripts/install-in-tree.sh puts this file beside the suite's own Makefile, and make reads
# this one first. Only kselftest gives OUTPUT on the command line.

ifeq ($(origin OUTPUT),command line)
TEST_PROGS := run_guest_tests.sh
# With O=, kselftest runs a copy of that script in another directory.
export RXE_SUITE_TOP := $(CURDIR)
include ../lib.mk
else
include Makefile
endif
