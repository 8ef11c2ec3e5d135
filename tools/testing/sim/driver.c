// SPDX-License-Identifier: GPL-2.0-only
/* Creating a QP as the verbs do, and posting to it and polling it as a program does. */
#include "driver.h"
#include "transport/run.h"

#define EVERY_RIGHT	(IB_ACCESS_LOCAL_WRITE | RXE_ACCESS_REMOTE)

int rxe_ring_create(struct rxe_ring *ring, const struct rxe_id *owner, u32 capacity,
		    size_t slot_size, struct ib_ucontext *context, struct mminfo *info)
{
	*ring = (struct rxe_ring){
		.mask = kmalloc_size_roundup(capacity + 1) - 1,
		.slot_shift = __builtin_ctzl(kmalloc_size_roundup(slot_size)),
	};
	ring->buf = calloc(1, sizeof(*ring->buf) + ((ring->mask + 1) << ring->slot_shift));
	return 0;
}

void rxe_ring_destroy(struct rxe_ring *ring)
{
	free(ring->buf);
}

static void post_send(struct driver *driver, const struct message *message)
{
	static const enum ib_wr_opcode opcodes[] = {
		[SEND] = IB_WR_SEND,
		[WRITE] = IB_WR_RDMA_WRITE,
		[WRITE_IMM] = IB_WR_RDMA_WRITE_WITH_IMM,
		[READ] = IB_WR_RDMA_READ,
		[ATOMIC] = IB_WR_ATOMIC_FETCH_AND_ADD,
		[FLUSH] = IB_WR_FLUSH,
		[LOCAL] = IB_WR_LOCAL_INV,
	};
	struct rxe_ring *ring = &driver->qp->sender.ring;
	struct rxe_send_wqe *slot = rxe_ring_vacant_slot(ring);
	u32 rkey = message->bad_key ? BAD_KEY : GOOD_KEY;
	struct rxe_send_wr *wr = &slot->wr;

	*slot = (struct rxe_send_wqe){ .dma.num_sge = 1 };
	slot->dma.sge[0] = (struct rxe_sge){ address_of(message), message->length, GOOD_KEY };
	wr->wr_id = message->id;
	wr->opcode = opcodes[message->opcode];
	wr->send_flags = message->signaled * IB_SEND_SIGNALED | message->fenced * IB_SEND_FENCE;
	/* Invalidating the key that earlier requests use has to wait for them. */
	wr->ex.invalidate_rkey = message->id % 2 ? GOOD_KEY : BAD_KEY;
	wr->wr.rdma.remote_addr = remote_address_of(message);
	if (message->opcode == ATOMIC) {
		wr->wr.atomic.compare_add = 1;
		wr->wr.atomic.rkey = rkey;
	} else if (message->opcode == FLUSH) {
		wr->wr.flush.type = IB_FLUSH_GLOBAL;
	} else {
		wr->wr.rdma.rkey = rkey;
	}
	rxe_ring_post(ring);
}

static void post_receive(struct host *host, const struct message *message)
{
	struct ib_sge sge = { address_of(message), message->length, GOOD_KEY };
	const struct ib_recv_wr wr = { .wr_id = message->id, .sg_list = &sge, .num_sge = 1 }, *bad;

	check(!rxe_rq_post(driver_of(host)->qp->receiver.rq, &wr, &bad), "a receive was refused");
}

/* Only a sequence NAK or a whole timeout spends a retry, and only a lost peer's count is 7. */
static void check_retries_are_spent(const struct driver *driver)
{
	const struct flow *flow = driver->flow;
	const struct ib_qp_attr *attr = &flow->work.attr;
	u64 timeout = max(4096ULL << attr->timeout, MIN_TIMEOUT);
	u64 timeouts = attr->timeout ? (now - driver->progress_at) / timeout : 0;
	bool peer_is_lost = flow->refused || now >= (flow->work.destroy_at ?: U64_MAX);

	check(driver->naks + timeouts > attr->retry_cnt, "a retry was spent before the timeout");
	check(peer_is_lost || attr->retry_cnt < 7, "it gave up within the grace time");
	check(peer_is_lost || network_counts.faults || flow->requester->paused.until ||
	      flow->responder->paused.until || 16 * driver->host.delay > timeout ||
	      network_counts.packets * packet_time() > timeout / 4,
	      "it ran out of retries on a faultless network");
}

/* This looks at once, so that the memory is as the completion promises and no later. */
static void poll_cq(struct ib_cq *ibcq, void *context)
{
	struct driver *driver = context;
	struct flow *flow = driver->flow;
	struct ib_wc wc;

	rxe_cq_pop(&driver->cq, 1, &wc);
	rxe_cq_arm(&driver->cq, IB_CQ_NEXT_COMP);
	if (wc.opcode & IB_WC_RECV) {
		if (!wc.status)
			flow_complete_receive(flow, wc.wr_id, wc.byte_len);
	} else if (!wc.status) {
		flow_complete(flow, wc.wr_id);
		host_wake_at(&driver->host, now + 1);
	} else if (wc.status != IB_WC_WR_FLUSH_ERR) {
		if (wc.status == IB_WC_RETRY_EXC_ERR)
			check_retries_are_spent(driver);
		flow_fail(flow, wc.wr_id, wc.status);
	}
}

static u64 run_requester(struct driver *driver)
{
	enum ib_qp_state state = within(driver->flow->work.drain) ? IB_QPS_SQD : IB_QPS_RTS;
	const struct period *drain = &driver->flow->work.drain;
	const struct message *message;
	bool posted = false;

	if (!rxe_qp_sends(driver->qp))
		return U64_MAX;
	if (rxe_qp_state(driver->qp) != state)
		rxe_qp_set_state(driver->qp, state);
	for (; (message = flow_fetch(driver->flow)); posted = true)
		post_send(driver, message);
	if (posted)
		rxe_qp_doorbell(driver->qp);

	if (now < drain->from)
		return drain->from;
	return now < drain->until ? drain->until : U64_MAX;
}

static u64 run_program(struct host *host)
{
	struct driver *driver = driver_of(host);
	u64 destroy_at = driver->flow->work.destroy_at;

	if (!host->responds)
		return run_requester(driver);
	if (!destroy_at || now < destroy_at)
		return destroy_at ?: U64_MAX;
	driver->dev->qps.objects.slots[RESPONDER_QPN] = NULL;
	rxe_qp_shut_down(driver->qp);
	return U64_MAX;
}

static u64 bytes_delivered(struct host *host)
{
	struct driver *driver = driver_of(host);
	u32 psn = rxe_requester_status(&driver->qp->sender.rc).unacked_psn;

	return (u64)(psn - driver->first_psn) * MTU;
}

static struct rxe_dev *create_device(struct driver *driver)
{
	struct rxe_region *region = calloc(1, sizeof(*region));
	struct rxe_dev *dev = calloc(1, sizeof(*dev));

	*region = (struct rxe_region){
		.kind = RXE_REGION_ON_DEMAND,
		.valid = true,
		.key = GOOD_KEY,
		.access = EVERY_RIGHT,
		.pd = &driver->pd,
		.length = U64_MAX,
	};
	dev->keys.objects.slots[rxe_key_index(GOOD_KEY)] = region;
	dev->counters = calloc(1, sizeof(*dev->counters));
	dev->active_mtu = MTU;
	return dev;
}

static void free_host(struct host *host)
{
	struct driver *driver = driver_of(host);
	struct rxe_dev *dev = driver->dev;

	rxe_qp_shut_down(driver->qp);
	rxe_ring_destroy(&driver->qp->sender.ring);
	rxe_ring_destroy(&driver->qp->receiver.own_rq.ring);
	rxe_qp_free(driver->qp);
	rxe_cq_cleanup(&driver->cq);
	if (!host->responds || !driver->flow->work.same_device) {
		check(!dev->held_bytes && !dev->holders, "held packets are still accounted");
		free(rxe_region_find(dev, GOOD_KEY));
		free(dev->counters);
		free(dev);
	}
	free(driver);
}

static void pause_with_host(struct rxe_half *half, struct host *host)
{
	half->timer.paused = &host->paused;
	half->work.paused = &host->paused;
}

static void create_qp(struct driver *driver, u32 qpn)
{
	struct rxe_qp *qp;

	rxe_qp_cache_init();
	qp = rxe_qp_alloc(1);
	qp->id = (struct rxe_id){ driver->dev, "qp", qpn };
	qp->ibqp = &driver->ibqp;
	qp->pd = rxe_region_find(driver->dev, GOOD_KEY)->pd;
	qp->send_cq = &driver->cq;
	qp->recv_cq = &driver->cq;
	qp->type = IB_QPT_RC;
	qp->receiver.rq = &qp->receiver.own_rq;
	rxe_ring_create(&qp->sender.ring, &qp->id, driver->flow->work.depth,
			sizeof(struct rxe_send_wqe) + sizeof(struct rxe_sge), NULL, NULL);
	rxe_rq_init(qp->receiver.rq, &qp->id, qp->pd, MAX_DEPTH, 1, NULL, NULL);
	rxe_qp_init(qp);
	pause_with_host(&qp->sender.half, &driver->host);
	pause_with_host(&qp->receiver.half, &driver->host);
	driver->dev->qps.objects.slots[qpn] = qp;
	driver->qp = qp;
}

static void connect_qp(struct driver *driver, u32 dest_qpn, u32 psn)
{
	const struct workload *work = &driver->flow->work;
	struct rxe_qp *qp = driver->qp;
	u32 resources = 1;

	qp->attr = work->attr;
	qp->attr.cap.max_send_sge = 1;
	qp->attr.dest_qp_num = dest_qpn;
	qp->attr.qp_access_flags = EVERY_RIGHT;
	qp->mtu_shift = MTU_SHIFT;
	/* Only whether it is set matters. */
	if (work->same_device)
		qp->sender.half.tx.local.target = (void *)driver;
	qp->service->start_receiving(qp, psn);
	qp->service->start_sending(qp, psn);
	while (resources < work->attr.max_dest_rd_atomic)
		resources *= 2;
	rxe_responder_swap_resources(&qp->receiver.rc,
				     calloc(resources, sizeof(struct rxe_resource)), resources);
	rxe_qp_set_state(qp, IB_QPS_RTS);
}

/* A flow's requester is made before its responder. */
struct host *driver_host(struct flow *flow, u32 psn)
{
	static const struct host_ops ops = {
		link_receive, run_program, free_host, post_receive, bytes_delivered
	};
	struct driver *driver = calloc(1, sizeof(*driver));
	bool responds = flow->requester;

	host_init(&driver->host, &ops);
	driver->flow = flow;
	driver->first_psn = psn;
	driver->dev = responds && flow->work.same_device ? driver_of(flow->requester)->dev :
							   create_device(driver);
	rxe_cq_init(&driver->cq, 1, NULL, NULL);
	driver->cq.ibcq = (struct ib_cq){
		.comp_handler = poll_cq,
		.cq_context = driver,
		/* This marks a CQ whose handler may be called on the spot. */
		.wc = (void *)driver,
	};
	rxe_cq_arm(&driver->cq, IB_CQ_NEXT_COMP);
	create_qp(driver, responds ? RESPONDER_QPN : REQUESTER_QPN);
	connect_qp(driver, responds ? REQUESTER_QPN : RESPONDER_QPN, psn);
	return &driver->host;
}
