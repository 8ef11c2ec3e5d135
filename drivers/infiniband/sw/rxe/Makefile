# SPDX-License-Identifier: GPL-2.0-only

ccflags-y += -I$(src) -D'pr_fmt(fmt)=KBUILD_MODNAME ": " fmt'

obj-$(CONFIG_RDMA_RXE) += rdma_rxe.o

rdma_rxe-y := main.o netdev.o counters.o device.o log.o pool.o reason.o refusal.o
rdma_rxe-$(CONFIG_RDMA_RXE_DIAG) += link/impair.o $(addprefix diag/, cm.o diag.o explain.o \
		fault.o history.o owner.o peer.o recent.o reports.o rule.o rule_file.o watch.o)
rdma_rxe-$(CONFIG_RDMA_RXE_DIAG) += transport/strict.o \
		$(if $(CONFIG_INFINIBAND_USER_ACCESS),verbs/seed.o)
rdma_rxe-y += $(addprefix verbs/, ah.o check.o context.o cq.o device.o limits.o modify_qp.o \
		mr.o multicast.o mw.o pd.o port.o post.o qp.o srq.o stats.o sysfs.o)
rdma_rxe-y += $(addprefix transport/, dispatch.o execute.o half.o held.o multicast.o qp.o \
		recv_queue.o reliable_recv.o reliable_send.o run.o send_queue.o unreliable.o wqe.o)
rdma_rxe-y += $(addprefix transport/rc/, congestion.o ooo.o recovery.o requester.o responder.o \
		scoreboard.o)
rdma_rxe-y += $(addprefix link/, address.o link.o local.o path.o)
rdma_rxe-y += $(addprefix link/udp/, guard.o output.o receive.o route.o sndbuf.o socket.o \
		transmit.o)
rdma_rxe-y += $(addprefix queue/, cq.o ring.o rq.o)
rdma_rxe-y += $(addprefix memory/, cursor.o grant.o mapping.o payload.o region.o)
rdma_rxe-$(CONFIG_INFINIBAND_ON_DEMAND_PAGING) += memory/odp.o memory/pager.o
rdma_rxe-$(CONFIG_MEMCG) += memory/charge.o
rdma_rxe-y += $(addprefix wire/, icrc.o packet.o)
rdma_rxe-y += wire/crc.o
rdma_rxe-$(CONFIG_X86_64) += $(if $(CONFIG_UML),,wire/crc_x86.o)

obj-$(CONFIG_RDMA_RXE_KUNIT_TEST) += rdma_rxe_test.o
rdma_rxe_test-y := $(addprefix tests/, consumer_test.o fixture.o \
		memory_test.o refusal_test.o ring_test.o wire_test.o)
rdma_rxe_test-y += tests/icrc_test.o
