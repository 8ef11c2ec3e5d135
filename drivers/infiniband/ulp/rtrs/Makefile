# SPDX-License-Identifier: GPL-2.0-only

obj-$(CONFIG_INFINIBAND_RTRS) += rtrs-core.o
rtrs-core-y := rtrs-main.o rtrs-addr.o rtrs-msg.o rtrs-mem.o rtrs-con.o rtrs-link.o \
	       rtrs-batch.o rtrs-packed.o rtrs-heartbeat.o rtrs-local.o rtrs-sysfs.o

obj-$(CONFIG_INFINIBAND_RTRS_CLIENT) += rtrs-client.o
rtrs-client-y := rtrs-clt.o rtrs-clt-sysfs.o rtrs-clt-path.o rtrs-clt-query.o \
		 rtrs-clt-connect.o rtrs-clt-io.o rtrs-clt-probe.o rtrs-clt-submit.o \
		 rtrs-clt-slot.o rtrs-clt-proof.o rtrs-clt-stale.o rtrs-clt-permit.o \
		 rtrs-clt-state.o

obj-$(CONFIG_INFINIBAND_RTRS_SERVER) += rtrs-server.o
rtrs-server-y := rtrs-srv.o rtrs-srv-accept.o rtrs-srv-sess.o rtrs-srv-path.o \
		 rtrs-srv-quota.o rtrs-srv-chunk.o rtrs-srv-spare.o rtrs-srv-io.o \
		 rtrs-srv-proof.o rtrs-srv-stale.o rtrs-srv-rsp.o rtrs-srv-sysfs.o

obj-$(CONFIG_INFINIBAND_RTRS_KUNIT_TEST) += rtrs-kunit.o
rtrs-kunit-y := tests/addr.o tests/mem.o tests/msg.o
