# SPDX-License-Identifier: GPL-2.0-only

subdir-ccflags-y += -I$(src)/../../infiniband/ulp/rtrs

obj-$(CONFIG_BLK_DEV_RNBD_CLIENT) += rnbd-client.o
rnbd-client-y := clt-admin.o clt-cache.o clt-call.o clt-device.o clt-discover.o \
		 clt-disk.o clt-identity.o clt-io.o clt-main.o clt-message.o \
		 clt-options.o clt-reopen.o clt-reservation.o clt-session.o clt-share.o \
		 clt-state.o clt-sysfs.o

obj-$(CONFIG_BLK_DEV_RNBD_SERVER) += rnbd-server.o
rnbd-server-y := srv-access.o srv-claim.o srv-disk.o srv-export.o srv-handle.o \
		 srv-identity.o srv-io.o srv-listen.o srv-main.o srv-message.o srv-open.o \
		 srv-path.o srv-pr.o srv-reservation.o srv-revoke.o srv-secret.o \
		 srv-session.o srv-store.o srv-sysfs.o srv-trace.o
rnbd-server-$(CONFIG_CONFIGFS_FS) += srv-configfs.o

obj-$(CONFIG_BLK_DEV_RNBD_KUNIT_TEST) += tests/
