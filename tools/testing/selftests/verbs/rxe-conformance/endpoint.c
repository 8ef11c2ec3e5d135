// SPDX-License-Identifier: GPL-2.0-only
#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>

#include "ring.h"
#include "system.h"

#define GIDS_SEARCHED	16

static struct ibv_device **devices;

/* Listing devices is slow, so it is done once, before the cases fork. */
void devices_init(void)
{
	devices = ibv_get_device_list(NULL);
	CHECK(devices);
}

struct ibv_context *device_open(const char *name)
{
	struct ibv_context *context;

	if (!name)
		FAIL("this case needs a device that the options do not name");
	for (struct ibv_device **device = devices; *device; device++) {
		if (strcmp(ibv_get_device_name(*device), name))
			continue;
		context = ibv_open_device(*device);
		CHECK(context);
		return context;
	}
	FAIL("no device %s", name);
}

struct setup default_setup(enum ibv_qp_type type)
{
	return (struct setup){
		.type = type,
		.mtu = IBV_MTU_1024,
		.psn = random_below(PSN_MASK),
		.depth = 31,
		.cq_depth = 63,
		.sges = 4,
		.inline_len = 256,
		.buffer_len = 64 * KIB,
		.qp_access = ACCESS_REMOTE | ACCESS_FLUSH_IF_ANY,
		.mr_access = ACCESS_ALL | IBV_ACCESS_MW_BIND | ACCESS_FLUSH_IF_ANY,
		.timeout = options.timeout,
		.retry_cnt = 7,
		.rnr_retry = 7,
		.rnr_timer = 14,
		.rd_atomic = 16,
	};
}

enum ibv_qp_type service_of(const void *row)
{
	if (row_is(row, "rc"))
		return IBV_QPT_RC;
	return row_is(row, "uc") ? IBV_QPT_UC : IBV_QPT_UD;
}

u32 mtu_bytes(enum ibv_mtu mtu)
{
	return 128U << mtu;
}

static void find_gid(struct endpoint *ep)
{
	struct ibv_gid_entry entry;
	struct in6_addr ip;

	for (int i = 0; i < GIDS_SEARCHED; i++) {
		if (ibv_query_gid_ex(ep->context, 1, i, &entry, 0))
			continue;
		memcpy(&ip, &entry.gid, sizeof(ip));
		if (IN6_IS_ADDR_LINKLOCAL(&ip) || !IN6_IS_ADDR_V4MAPPED(&ip) != options.ipv6)
			continue;
		ep->gid = entry.gid;
		ep->gid_index = i;
		return;
	}
	FAIL("the device has no global IPv%d address", options.ipv6 ? 6 : 4);
}

struct ibv_qp_init_attr endpoint_qp_attr(const struct endpoint *ep)
{
	return (struct ibv_qp_init_attr){
		.qp_type = ep->setup.type,
		.send_cq = ep->send_cq,
		.recv_cq = ep->recv_cq,
		.srq = ep->srq,
		.sq_sig_all = ep->setup.signal_all,
		.cap = {
			.max_send_wr = ep->setup.depth,
			.max_recv_wr = ep->setup.depth,
			.max_send_sge = ep->setup.sges,
			.max_recv_sge = ep->setup.sges,
			.max_inline_data = ep->setup.inline_len,
		},
	};
}

static struct ibv_qp *create_extended_qp(struct endpoint *ep, const struct ibv_qp_init_attr *base)
{
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = base->qp_type,
		.send_cq = base->send_cq,
		.recv_cq = base->recv_cq,
		.srq = base->srq,
		.cap = base->cap,
		.pd = ep->pd,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM,
	};

	if (base->qp_type == IBV_QPT_RC)
		attr.send_ops_flags |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ |
				       IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD |
				       IBV_QP_EX_WITH_ATOMIC_WRITE;
	return ibv_create_qp_ex(ep->context, &attr);
}

static struct ibv_cq *create_cq(struct endpoint *ep, struct ring *ring)
{
	struct ibv_cq *cq = ibv_create_cq(ep->context, ep->setup.cq_depth, NULL, ep->channel, 0);

	CHECK(cq);
	if (ep->setup.map_rings)
		rings_claim(ring, 1);
	return cq;
}

void endpoint_to_init(struct endpoint *ep)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.qkey = QKEY,
		.qp_access_flags = ep->setup.qp_access,
	};
	int mask = IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX;

	mask |= ep->setup.type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
	CHECK_EQ(ibv_modify_qp(ep->qp, &attr, mask), 0);
}

static void create_queues(struct endpoint *ep)
{
	struct ibv_qp_init_attr attr;
	struct ring rings[2];

	if (ep->setup.map_rings)
		rings_claim(NULL, 0);
	ep->send_cq = create_cq(ep, &ep->send_cq_ring);
	ep->recv_cq = create_cq(ep, &ep->recv_cq_ring);
	if (ep->setup.srq && !ep->srq) {
		struct ibv_srq_init_attr srq_attr = {
			.attr = { .max_wr = ep->setup.depth, .max_sge = ep->setup.sges },
		};

		ep->srq = ibv_create_srq(ep->pd, &srq_attr);
		CHECK(ep->srq);
	}

	attr = endpoint_qp_attr(ep);
	ep->qp = ep->setup.extended ? create_extended_qp(ep, &attr) : ibv_create_qp(ep->pd, &attr);
	CHECK(ep->qp);
	if (ep->setup.map_rings) {
		rings_claim(rings, 2);
		ep->recv_ring = rings[0];
		ep->send_ring = rings[1];
	}
	endpoint_to_init(ep);
}

void endpoint_open(struct endpoint *ep, const char *device, const struct setup *setup)
{
	*ep = (struct endpoint){ .setup = *setup, .context = device_open(device) };
	/* A veth reorders what two CPUs send, and only RC recovers from that. */
	if (setup->type != IBV_QPT_RC)
		stay_on_cpu(sched_getcpu());
	find_gid(ep);
	ep->pd = ibv_alloc_pd(ep->context);
	CHECK(ep->pd);
	if (setup->channel) {
		ep->channel = ibv_create_comp_channel(ep->context);
		CHECK(ep->channel);
	}
	ep->buffer = memset(alloc_pages(setup->buffer_len), GUARD, setup->buffer_len);
	ep->mr = register_range(ep, 0, setup->buffer_len, setup->mr_access);
	create_queues(ep);
}

void endpoint_sibling(struct endpoint *ep, const struct endpoint *of, const struct setup *setup)
{
	*ep = (struct endpoint){
		.setup = *setup,
		.context = of->context,
		.channel = of->channel,
		.pd = of->pd,
		.mr = of->mr,
		.srq = setup->srq ? of->srq : NULL,
		.buffer = of->buffer,
		.gid = of->gid,
		.gid_index = of->gid_index,
	};
	create_queues(ep);
}

void endpoint_reset(struct endpoint *ep)
{
	set_qp_state(ep, IBV_QPS_RESET);
	while (!cq_is_empty(ep->send_cq) || !cq_is_empty(ep->recv_cq))
		;
	endpoint_to_init(ep);
}

void endpoint_destroy_qp(struct endpoint *ep)
{
	CHECK_EQ(ibv_destroy_qp(ep->qp), 0);
	CHECK_EQ(ibv_destroy_cq(ep->send_cq), 0);
	CHECK_EQ(ibv_destroy_cq(ep->recv_cq), 0);
	if (ep->ah)
		CHECK_EQ(ibv_destroy_ah(ep->ah), 0);
}

void endpoint_close(struct endpoint *ep)
{
	endpoint_destroy_qp(ep);
	if (ep->srq)
		CHECK_EQ(ibv_destroy_srq(ep->srq), 0);
	if (ep->channel)
		CHECK_EQ(ibv_destroy_comp_channel(ep->channel), 0);
	CHECK_EQ(ibv_dereg_mr(ep->mr), 0);
	CHECK_EQ(ibv_dealloc_pd(ep->pd), 0);
	CHECK_EQ(ibv_close_device(ep->context), 0);
	munmap(ep->buffer, ep->setup.buffer_len);
}

struct address endpoint_address(const struct endpoint *ep)
{
	return (struct address){
		.gid = ep->gid,
		.qpn = ep->qp->qp_num,
		.rkey = ep->mr->rkey,
		.buffer = (uintptr_t)ep->buffer,
	};
}

struct ibv_ah_attr endpoint_ah_attr(const struct endpoint *ep, const union ibv_gid *gid)
{
	return (struct ibv_ah_attr){
		.is_global = 1,
		.port_num = 1,
		.grh = {
			.dgid = *gid,
			.sgid_index = ep->gid_index,
			.hop_limit = 64,
			.traffic_class = ep->setup.traffic_class,
			.flow_label = ep->setup.flow_label,
		},
	};
}

int endpoint_try_rtr(struct endpoint *ep, const struct address *remote)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.ah_attr = endpoint_ah_attr(ep, &remote->gid),
		.path_mtu = ep->setup.mtu,
		.dest_qp_num = remote->qpn,
		.rq_psn = ep->setup.psn,
		.max_dest_rd_atomic = ep->setup.rd_atomic,
		.min_rnr_timer = ep->setup.rnr_timer,
	};
	int mask = IBV_QP_STATE;

	ep->remote = *remote;
	if (ep->setup.type != IBV_QPT_UD) {
		mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	} else {
		ep->ah = ibv_create_ah(ep->pd, &attr.ah_attr);
		if (!ep->ah)
			return errno;
	}
	if (ep->setup.type == IBV_QPT_RC)
		mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	return ibv_modify_qp(ep->qp, &attr, mask);
}

static int try_rts(struct endpoint *ep)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTS,
		.sq_psn = ep->setup.psn,
		.timeout = ep->setup.timeout,
		.retry_cnt = ep->setup.retry_cnt,
		.rnr_retry = ep->setup.rnr_retry,
		.max_rd_atomic = ep->setup.rd_atomic,
	};
	int mask = IBV_QP_STATE | IBV_QP_SQ_PSN;

	if (ep->setup.type == IBV_QPT_RC)
		mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			IBV_QP_MAX_QP_RD_ATOMIC;
	return ibv_modify_qp(ep->qp, &attr, mask);
}

void endpoint_to_rts(struct endpoint *ep)
{
	CHECK_EQ(try_rts(ep), 0);
}

void endpoint_connect_under_fire(struct endpoint *ep, const struct address *remote)
{
	CHECK_EQ(endpoint_try_rtr(ep, remote), 0);
	CHECK(!try_rts(ep) || qp_state(ep) == IBV_QPS_ERR);
}

void endpoint_connect(struct endpoint *ep, const struct address *remote)
{
	CHECK_EQ(endpoint_try_rtr(ep, remote), 0);
	endpoint_to_rts(ep);
}

void pair_connect(struct endpoint *a, struct endpoint *b)
{
	struct address of_a = endpoint_address(a), of_b = endpoint_address(b);

	endpoint_connect(a, &of_b);
	endpoint_connect(b, &of_a);
}

void pair_open(struct endpoint *a, struct endpoint *b, const struct setup *setup)
{
	endpoint_open(a, options.near_device, setup);
	endpoint_open(b, options.far_device, setup);
	pair_connect(a, b);
}

void pair_open_default(struct endpoint *a, struct endpoint *b, enum ibv_qp_type type)
{
	struct setup setup = default_setup(type);

	pair_open(a, b, &setup);
}

void pair_siblings(struct endpoint *a2, struct endpoint *b2, const struct endpoint *a,
		   const struct endpoint *b)
{
	endpoint_sibling(a2, a, &a->setup);
	endpoint_sibling(b2, b, &b->setup);
	pair_connect(a2, b2);
}

void pair_check_works(struct endpoint *a, struct endpoint *b)
{
	u32 header = a->setup.type == IBV_QPT_UD ? GRH_LEN : 0;
	u32 len = header ? 200 : 3000;
	const u8 *data = pattern(random_u64());

	memcpy(a->buffer, data, len);
	post_recv(b, 0, header + len);
	post_op(a, IBV_WR_SEND, len);
	SEND_DONE(a);
	CHECK_EQ(RECV_DONE(b).byte_len, header + len);
	CHECK_BYTES(b->buffer + header, data, len);
}

void pair_check_mix(struct endpoint *a, struct endpoint *b)
{
	const u8 *data = pattern(random_u64());
	u32 len = 8 + random_below(60 * KIB);

	pair_check_works(a, b);
	memcpy(a->buffer, data, len);
	post_op(a, IBV_WR_RDMA_WRITE, len);
	SEND_DONE(a);
	memset(a->buffer, 0, len);
	post_op(a, IBV_WR_RDMA_READ, len);
	SEND_DONE(a);
	CHECK_BYTES(a->buffer, data, len);
	post_op(a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	SEND_DONE(a);
	CHECK_BYTES(a->buffer, data, 8);
	CHECK_EQ(*(u64 *)b->buffer, *(u64 *)a->buffer + 1);
}

enum ibv_qp_state qp_state(const struct endpoint *ep)
{
	struct ibv_qp_init_attr init_attr;
	struct ibv_qp_attr attr;

	CHECK_EQ(ibv_query_qp(ep->qp, &attr, IBV_QP_STATE, &init_attr), 0);
	return attr.qp_state;
}

void set_qp_state(struct endpoint *ep, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };

	CHECK_EQ(ibv_modify_qp(ep->qp, &attr, IBV_QP_STATE), 0);
}

struct ibv_mr *register_range(struct endpoint *ep, u32 offset, u32 len, u32 access)
{
	struct ibv_mr *mr = ibv_reg_mr(ep->pd, ep->buffer + offset, len, access);

	CHECK(mr);
	return mr;
}

struct ibv_sge sge_at(const struct endpoint *ep, u32 offset, u32 len)
{
	return (struct ibv_sge){ (uintptr_t)ep->buffer + offset, len, ep->mr->lkey };
}

bool is_atomic(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

void aim(struct request *rq, u64 address, u32 rkey)
{
	if (is_atomic(rq->wr.opcode)) {
		rq->wr.wr.atomic.remote_addr = address;
		rq->wr.wr.atomic.rkey = rkey;
	} else {
		rq->wr.wr.rdma.remote_addr = address;
		rq->wr.wr.rdma.rkey = rkey;
	}
}

void prepare(struct request *rq, struct endpoint *ep, enum ibv_wr_opcode opcode, u32 len)
{
	rq->sge = sge_at(ep, 0, len);
	rq->wr = (struct ibv_send_wr){
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &rq->sge,
		.num_sge = 1,
		.imm_data = htobe32(IMMEDIATE),
	};
	if (ep->setup.type == IBV_QPT_UD) {
		rq->wr.wr.ud.ah = ep->ah;
		rq->wr.wr.ud.remote_qpn = ep->remote.qpn;
		rq->wr.wr.ud.remote_qkey = QKEY;
		return;
	}
	aim(rq, ep->remote.buffer, ep->remote.rkey);
	if (is_atomic(opcode))
		rq->wr.wr.atomic.compare_add = 1;
}

void post(struct endpoint *ep, struct request *rq)
{
	struct ibv_send_wr *bad;

	for (struct ibv_send_wr *wr = &rq->wr; wr; wr = wr->next)
		wr->wr_id = ++ep->sends_posted;
	CHECK_EQ(ibv_post_send(ep->qp, &rq->wr, &bad), 0);
}

void post_op(struct endpoint *ep, enum ibv_wr_opcode opcode, u32 len)
{
	struct request rq;

	prepare(&rq, ep, opcode, len);
	post(ep, &rq);
}

void post_recv_list(struct endpoint *ep, struct ibv_sge *sges, int count)
{
	struct ibv_recv_wr wr = { .wr_id = ++ep->recvs_posted, .sg_list = sges, .num_sge = count };
	struct ibv_recv_wr *bad;

	if (ep->srq)
		CHECK_EQ(ibv_post_srq_recv(ep->srq, &wr, &bad), 0);
	else
		CHECK_EQ(ibv_post_recv(ep->qp, &wr, &bad), 0);
}

void post_recv(struct endpoint *ep, u32 offset, u32 len)
{
	struct ibv_sge sge = sge_at(ep, offset, len);

	post_recv_list(ep, &sge, 1);
}

u32 post_bind(struct endpoint *ep, struct ibv_mw *mw, const struct ibv_mw_bind_info *info)
{
	struct request rq;

	prepare(&rq, ep, IBV_WR_BIND_MW, 0);
	rq.wr.num_sge = 0;
	rq.wr.imm_data = 0;
	rq.wr.bind_mw.mw = mw;
	rq.wr.bind_mw.rkey = ibv_inc_rkey(mw->rkey);
	rq.wr.bind_mw.bind_info = *info;
	post(ep, &rq);
	return rq.wr.bind_mw.rkey;
}

struct ibv_mw *open_window(struct endpoint *ep, u32 offset, u32 len, u32 access)
{
	struct ibv_mw_bind_info info = { ep->mr, (uintptr_t)ep->buffer + offset, len, access };
	struct ibv_mw *mw = ibv_alloc_mw(ep->pd, IBV_MW_TYPE_2);

	CHECK(mw);
	mw->rkey = post_bind(ep, mw, &info);
	CHECK_EQ(SEND_DONE(ep).opcode, IBV_WC_BIND_MW);
	return mw;
}

struct ibv_wc next_completion(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	WAIT_UNTIL(ibv_poll_cq(cq, 1, &wc) == 1);
	return wc;
}

bool cq_is_empty(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	return !ibv_poll_cq(cq, 1, &wc);
}

static struct ibv_wc expect(const char *where, const struct endpoint *ep,
			    struct ibv_cq *cq, enum ibv_wc_status status, u64 *last_done)
{
	u64 since = now_ms();
	struct ibv_wc wc;

	while (ibv_poll_cq(cq, 1, &wc) != 1)
		wait_step_at(where, "a completion", since);
	if (wc.status != status)
		fail_at(where, "request %llu ended with \"%s\", expected \"%s\"",
			(u64)wc.wr_id, ibv_wc_status_str(wc.status), ibv_wc_status_str(status));
	check_equal_at(where, "wc.qp_num", wc.qp_num, ep->qp->qp_num);
	check_range_at(where, "wc.wr_id", wc.wr_id, *last_done + 1, LLONG_MAX);
	*last_done = wc.wr_id;
	return wc;
}

struct ibv_wc expect_send_at(const char *where, struct endpoint *ep,
			     enum ibv_wc_status status)
{
	return expect(where, ep, ep->send_cq, status, &ep->last_send_done);
}

struct ibv_wc expect_recv_at(const char *where, struct endpoint *ep,
			     enum ibv_wc_status status)
{
	return expect(where, ep, ep->recv_cq, status, &ep->last_recv_done);
}

bool readable(int fd, int timeout_ms)
{
	struct pollfd waiter = { .fd = fd, .events = POLLIN };

	return poll(&waiter, 1, timeout_ms) == 1;
}

void expect_events_at(const char *where, struct endpoint *ep, u64 mask)
{
	struct ibv_async_event event;

	while (readable(ep->context->async_fd, mask ? PATIENCE_MS : 0)) {
		CHECK_EQ(ibv_get_async_event(ep->context, &event), 0);
		ibv_ack_async_event(&event);
		if (event.event_type == IBV_EVENT_GID_CHANGE)
			continue;
		if (!(mask & BIT(event.event_type)))
			fail_at(where, "unexpected event \"%s\"",
				ibv_event_type_str(event.event_type));
		mask &= ~BIT(event.event_type);
	}
	if (mask)
		fail_at(where, "no event \"%s\"", ibv_event_type_str(ffsll(mask) - 1));
}
