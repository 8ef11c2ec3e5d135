// SPDX-License-Identifier: GPL-2.0-only
/* KUnit fixture: a kernel consumer, on a private device whose netdev discards all packets. */
#include <linux/etherdevice.h>
#include <linux/iopoll.h>
#include <linux/module.h>
#include <net/addrconf.h>
#include <rdma/ib_cache.h>

#include "netdev.h"
#include "tests/fixture.h"

#define TIMEOUT_SECONDS	20

static struct net_device *ndev;
static struct ib_device *ibdev;
static union ib_gid gid;	/* the netdev's link-local address */

static netdev_tx_t discard(struct sk_buff *skb, struct net_device *dev)
{
	kfree_skb(skb);
	return NETDEV_TX_OK;
}

static const struct net_device_ops netdev_ops = { .ndo_start_xmit = discard };

static void set_up_netdev(struct net_device *dev)
{
	ether_setup(dev);
	eth_hw_addr_random(dev);
	dev->netdev_ops = &netdev_ops;
	dev->needs_free_netdev = true;
	dev->flags |= IFF_NOARP;
	dev->priv_flags |= IFF_NO_QUEUE;
}

static bool has_local_route(void)
{
	struct flowi6 key = { .flowi6_oif = ndev->ifindex };
	struct dst_entry *dst;
	bool local;

	memcpy(&key.daddr, &gid, sizeof(gid));
	dst = ip6_dst_lookup_flow(&init_net, NULL, &key, NULL);
	if (IS_ERR(dst))
		return false;
	local = dst->dev->flags & IFF_LOOPBACK;
	dst_release(dst);
	return local;
}

static int add_link(void)
{
	bool ready;
	int err;

	rtnl_lock();
	err = dev_open(ndev, NULL);
	rtnl_unlock();
	if (err)
		return err;
	err = rxe_newlink("rxe_kunit", ndev);
	if (err)
		return err;

	ibdev = ib_device_get_by_netdev(ndev, RDMA_DRIVER_RXE);
	err = rdma_query_gid(ibdev, RXE_PORT, 0, &gid);
	if (err)
		return err;
	return read_poll_timeout(has_local_route, ready, ready, USEC_PER_MSEC,
				 TIMEOUT_SECONDS * USEC_PER_SEC, false);
}

int fixture_add_device(struct kunit_suite *suite)
{
	int err;

	if (!ipv6_mod_enabled())
		return 0;

	ndev = alloc_netdev(0, "rxekunit%d", NET_NAME_ENUM, set_up_netdev);
	if (!ndev)
		return -ENOMEM;
	err = register_netdev(ndev);
	if (err) {
		free_netdev(ndev);
		ndev = NULL;
		return err;
	}

	err = add_link();
	if (err)
		fixture_remove_device(suite);
	return err;
}

void fixture_remove_device(struct kunit_suite *suite)
{
	if (ibdev)
		ib_unregister_device_and_put(ibdev);
	if (ndev)
		unregister_netdev(ndev);
	ibdev = NULL;
	ndev = NULL;
}

KUNIT_DEFINE_ACTION_WRAPPER(dealloc_pd, ib_dealloc_pd, struct ib_pd *);
KUNIT_DEFINE_ACTION_WRAPPER(destroy_cq, ib_destroy_cq, struct ib_cq *);
KUNIT_DEFINE_ACTION_WRAPPER(destroy_qp, ib_destroy_qp, struct ib_qp *);
KUNIT_DEFINE_ACTION_WRAPPER(destroy_srq, ib_destroy_srq, struct ib_srq *);
KUNIT_DEFINE_ACTION_WRAPPER(dereg_mr, ib_dereg_mr, struct ib_mr *);

static void destroy_ah(void *ah)
{
	rdma_destroy_ah(ah, 0);
}

static void *destroy_at_exit(struct kunit *test, void *object, kunit_action_t *destroy)
{
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, object);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, destroy, object), 0);
	return object;
}

static void wake_poller(struct ib_cq *cq, void *context)
{
	wake_up(&((struct fixture_cq *)context)->wait);
}

static void create_cq(struct kunit *test, struct fixture_cq *cq)
{
	struct ib_cq_init_attr attr = { .cqe = 4 * FIXTURE_DEPTH };

	init_waitqueue_head(&cq->wait);
	cq->cq = destroy_at_exit(test, ib_create_cq(ibdev, wake_poller, NULL, cq, &attr),
				 destroy_cq);
}

static void record_event(struct ib_event *event, void *context)
{
	struct fixture *fixture = context;

	set_bit(event->event, &fixture->events);
	wake_up(&fixture->event_wait);
}

void fixture_expect_event(struct kunit *test, enum ib_event_type event)
{
	struct fixture *fixture = test->priv;

	KUNIT_EXPECT_TRUE(test, wait_event_timeout(fixture->event_wait,
						   test_bit(event, &fixture->events),
						   TIMEOUT_SECONDS * HZ));
}

struct ib_qp *fixture_qp(struct kunit *test, enum ib_qp_type type, struct ib_srq *srq)
{
	struct fixture *fixture = test->priv;
	struct ib_qp_init_attr attr = {
		.event_handler = record_event,
		.qp_context = fixture,
		.send_cq = fixture->sends.cq,
		.recv_cq = fixture->receives.cq,
		.srq = srq,
		.cap = { FIXTURE_DEPTH, FIXTURE_DEPTH, FIXTURE_SGES, FIXTURE_SGES },
		.sq_sig_type = IB_SIGNAL_ALL_WR,
		.qp_type = type,
	};

	return destroy_at_exit(test, ib_create_qp(fixture->pd, &attr), destroy_qp);
}

struct ib_srq *fixture_srq(struct kunit *test)
{
	struct fixture *fixture = test->priv;
	struct ib_srq_init_attr attr = {
		.event_handler = record_event,
		.srq_context = fixture,
		.attr = { .max_wr = FIXTURE_DEPTH, .max_sge = FIXTURE_SGES },
	};

	return destroy_at_exit(test, ib_create_srq(fixture->pd, &attr), destroy_srq);
}

struct ib_mr *fixture_mr(struct kunit *test, enum ib_mr_type type, u32 entries)
{
	struct fixture *fixture = test->priv;

	return destroy_at_exit(test, ib_alloc_mr(fixture->pd, type, entries), dereg_mr);
}

void fixture_dereg_now(struct kunit *test, struct ib_mr *mr)
{
	kunit_release_action(test, dereg_mr, mr);
}

struct rdma_ah_attr fixture_address(void)
{
	struct rdma_ah_attr attr = { .type = RDMA_AH_ATTR_TYPE_ROCE, .port_num = RXE_PORT };

	rdma_ah_set_grh(&attr, &gid, 0, 0, 1, 0);
	return attr;
}

struct ib_ah *fixture_ah(struct kunit *test)
{
	struct rdma_ah_attr attr = fixture_address();
	struct fixture *fixture = test->priv;

	return destroy_at_exit(test, rdma_create_ah(fixture->pd, &attr, 0), destroy_ah);
}

void fixture_connect(struct kunit *test, struct ib_qp *qp, u32 remote_qpn)
{
	static const int masks[][3] = {
		[IB_QPT_RC] = {
			IB_QP_ACCESS_FLAGS,
			IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
			IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER,
			IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY | IB_QP_MAX_QP_RD_ATOMIC,
		},
		[IB_QPT_UD] = { IB_QP_QKEY },
	};
	const int *mask = masks[qp->qp_type];
	struct ib_qp_attr attr = {
		.port_num = RXE_PORT,
		.qkey = FIXTURE_QKEY,
		.qp_access_flags = FIXTURE_ACCESS,
		.ah_attr = fixture_address(),
		.path_mtu = IB_MTU_1024,
		.dest_qp_num = remote_qpn,
		.rq_psn = 0xfffff0,
		.sq_psn = 0xfffff0,
		.max_dest_rd_atomic = 4,
		.max_rd_atomic = 4,
		.min_rnr_timer = 12,
		.timeout = 18,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	attr.qp_state = IB_QPS_INIT;
	KUNIT_ASSERT_EQ(test, 0, ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_PKEY_INDEX |
							 IB_QP_PORT | mask[0]));
	attr.qp_state = IB_QPS_RTR;
	KUNIT_ASSERT_EQ(test, 0, ib_modify_qp(qp, &attr, IB_QP_STATE | mask[1]));
	attr.qp_state = IB_QPS_RTS;
	KUNIT_ASSERT_EQ(test, 0, ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_SQ_PSN | mask[2]));
}

int fixture_init(struct kunit *test)
{
	struct fixture *fixture = kunit_kzalloc(test, sizeof(*fixture), GFP_KERNEL);

	if (!ibdev)
		kunit_skip(test, "the test device gets its address from IPv6");

	KUNIT_ASSERT_NOT_NULL(test, fixture);
	test->priv = fixture;
	fixture->ibdev = ibdev;
	init_waitqueue_head(&fixture->event_wait);
	fixture->source = kunit_kmalloc(test, FIXTURE_BUFFER_LEN, GFP_KERNEL);
	fixture->target = kunit_kzalloc(test, FIXTURE_BUFFER_LEN, GFP_KERNEL);
	KUNIT_ASSERT_TRUE(test, fixture->source && fixture->target);
	get_random_bytes(fixture->source, FIXTURE_BUFFER_LEN);

	fixture->pd = destroy_at_exit(test, ib_alloc_pd(ibdev, 0), dealloc_pd);
	create_cq(test, &fixture->sends);
	create_cq(test, &fixture->receives);
	fixture->requester = fixture_qp(test, IB_QPT_RC, NULL);
	fixture->responder = fixture_qp(test, IB_QPT_RC, NULL);
	fixture_connect(test, fixture->requester, fixture->responder->qp_num);
	fixture_connect(test, fixture->responder, fixture->requester->qp_num);
	return 0;
}

struct ib_sge fixture_sge(struct kunit *test, void *addr, u32 length)
{
	struct fixture *fixture = test->priv;

	return (struct ib_sge){ (uintptr_t)addr, length, fixture->pd->local_dma_lkey };
}

void fixture_post_receive(struct kunit *test, struct ib_qp *qp, void *addr, u32 length)
{
	struct ib_sge sge = fixture_sge(test, addr, length);
	struct ib_recv_wr wr = { .wr_id = (uintptr_t)addr, .sg_list = &sge, .num_sge = 1 };

	KUNIT_ASSERT_EQ(test, 0, qp->srq ? ib_post_srq_recv(qp->srq, &wr, NULL) :
					   ib_post_recv(qp, &wr, NULL));
}

struct ib_wc fixture_completion(struct kunit *test, struct fixture_cq *cq)
{
	struct ib_wc wc = {};

	KUNIT_ASSERT_TRUE(test, wait_event_timeout(cq->wait,
						   ib_req_notify_cq(cq->cq, IB_CQ_NEXT_COMP |
								    IB_CQ_REPORT_MISSED_EVENTS),
						   TIMEOUT_SECONDS * HZ));
	KUNIT_ASSERT_EQ(test, ib_poll_cq(cq->cq, 1, &wc), 1);
	return wc;
}

enum ib_wc_status fixture_run(struct kunit *test, struct ib_qp *qp, struct ib_send_wr *wr)
{
	struct fixture *fixture = test->priv;
	struct ib_wc wc;

	KUNIT_ASSERT_EQ(test, ib_post_send(qp, wr, NULL), 0);
	wc = fixture_completion(test, &fixture->sends);
	KUNIT_EXPECT_PTR_EQ(test, wc.qp, qp);
	return wc.status;
}

enum ib_wc_status fixture_register(struct kunit *test, struct ib_mr *mr)
{
	struct ib_reg_wr wr = {
		.wr.opcode = IB_WR_REG_MR,
		.mr = mr,
		.key = mr->rkey,
		.access = FIXTURE_ACCESS,
	};
	struct fixture *fixture = test->priv;

	return fixture_run(test, fixture->responder, &wr.wr);
}

enum ib_wc_status fixture_rdma(struct kunit *test, enum ib_wr_opcode opcode, void *local,
			       u64 remote, u32 rkey, u32 length)
{
	struct ib_sge sge = fixture_sge(test, local, length);
	struct ib_rdma_wr wr = {
		.wr = { .opcode = opcode, .sg_list = &sge, .num_sge = 1 },
		.remote_addr = remote,
		.rkey = rkey,
	};
	struct fixture *fixture = test->priv;

	return fixture_run(test, fixture->requester, &wr.wr);
}

/* The device's DMA addresses are kernel addresses. */
void fixture_set_range(struct scatterlist *sg, void *addr, u32 length)
{
	sg_set_buf(sg, addr, length);
	sg_dma_address(sg) = (uintptr_t)addr;
	sg_dma_len(sg) = length;
}

/* Returns a registered fast-registration MR that covers one range. */
struct ib_mr *fixture_region(struct kunit *test, void *addr, u32 length)
{
	struct ib_mr *mr = fixture_mr(test, IB_MR_TYPE_SG_GAPS, 1);
	struct scatterlist sg;

	sg_init_table(&sg, 1);
	fixture_set_range(&sg, addr, length);
	KUNIT_ASSERT_EQ(test, ib_map_mr_sg(mr, &sg, 1, NULL, SZ_4K), 1);
	KUNIT_ASSERT_EQ(test, fixture_register(test, mr), IB_WC_SUCCESS);
	return mr;
}

MODULE_DESCRIPTION("KUnit tests of rdma_rxe");
MODULE_LICENSE("GPL");
MODULE_IMPORT_NS(EXPORTED_FOR_KUNIT_TESTING);
