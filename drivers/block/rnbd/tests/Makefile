# SPDX-License-Identifier: GPL-2.0-only

obj-$(CONFIG_BLK_DEV_RNBD_KUNIT_TEST) += rnbd-test.o
rnbd-test-y := access.o clt-message.o options.o srv-message.o
