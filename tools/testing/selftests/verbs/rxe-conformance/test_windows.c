// SPDX-License-Identifier: GPL-2.0-only
/* Memory windows. @b owns them and @a uses them. */
#include "ring.h"
#include "suites.h"

#define START	4104
#define LEN	5000

static struct endpoint a, b;

static struct ibv_mw *alloc_window(enum ibv_mw_type type)
{
	struct ibv_mw *mw = ibv_alloc_mw(b.pd, type);

	CHECK(mw);
	return mw;
}

static struct ibv_mw_bind_info usual_range(u32 access)
{
	return (struct ibv_mw_bind_info){ b.mr, (uintptr_t)b.buffer + START, LEN, access };
}

static void bind_window(struct ibv_mw *mw, const struct ibv_mw_bind_info *info,
			enum ibv_wc_status status)
{
	struct ibv_mw_bind bind = { 0, IBV_SEND_SIGNALED, *info };

	if (mw->type == IBV_MW_TYPE_1) {
		bind.wr_id = ++b.sends_posted;
		CHECK_EQ(ibv_bind_mw(b.qp, mw, &bind), 0);
	} else {
		mw->rkey = post_bind(&b, mw, info);
	}
	EXPECT_SEND(&b, status);
}

static struct ibv_mw *bound_window(enum ibv_mw_type type, u32 access)
{
	struct ibv_mw_bind_info info = usual_range(access);
	struct ibv_mw *mw = alloc_window(type);

	bind_window(mw, &info, IBV_WC_SUCCESS);
	return mw;
}

static enum ibv_mw_type type_of(const void *row)
{
	return row_is(row, "type_1") ? IBV_MW_TYPE_1 : IBV_MW_TYPE_2;
}

static void use(u32 opcode, u64 address, u32 len, u32 key, enum ibv_wc_status status)
{
	struct request rq;

	prepare(&rq, &a, opcode, len);
	aim(&rq, address, key);
	post(&a, &rq);
	EXPECT_SEND(&a, status);
}

static void check_usable(u64 address, u32 key)
{
	const u8 *data = pattern(random_u64());

	memcpy(a.buffer, data, LEN);
	use(IBV_WR_RDMA_WRITE, address, LEN, key, IBV_WC_SUCCESS);
	CHECK_BYTES(b.buffer + START, data, LEN);
	CHECK(untouched(b.buffer, START) && untouched(b.buffer + START + LEN, 64));
	memset(a.buffer, 0, LEN);
	use(IBV_WR_RDMA_READ, address, LEN, key, IBV_WC_SUCCESS);
	CHECK_BYTES(a.buffer, data, LEN);
	use(IBV_WR_ATOMIC_FETCH_AND_ADD, address, 8, key, IBV_WC_SUCCESS);
	CHECK_EQ(*(u64 *)(b.buffer + START), *(u64 *)a.buffer + 1);
}

static void check_refused(u32 key)
{
	use(IBV_WR_RDMA_READ, a.remote.buffer + START, 8, key, IBV_WC_REM_ACCESS_ERR);
}

static void invalidate(struct endpoint *ep, u32 opcode, u32 key, enum ibv_wc_status status)
{
	struct request rq;

	prepare(&rq, ep, opcode, 0);
	rq.wr.invalidate_rkey = key;
	post(ep, &rq);
	EXPECT_SEND(ep, status);
}

static void grants_more_than_its_region(const void *row)
{
	struct setup setup = default_setup(IBV_QPT_RC);

	setup.mr_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND;
	pair_open(&a, &b, &setup);
	check_usable(a.remote.buffer + START, bound_window(type_of(row), ACCESS_REMOTE)->rkey);
	check_refused(b.mr->rkey);
}

struct trespass {
	const char *name;
	u32 access;
	u32 opcode;
	int offset;
	u32 len;
};

static void trespass(const void *row)
{
	const struct trespass *t = row;
	u32 key;

	pair_open_default(&a, &b, IBV_QPT_RC);
	memcpy(a.buffer, pattern(0), 2 * LEN);
	key = bound_window(RANDOM_OF(IBV_MW_TYPE_1, IBV_MW_TYPE_2), t->access)->rkey;
	use(t->opcode, a.remote.buffer + START + t->offset, t->len, key, IBV_WC_REM_ACCESS_ERR);
	CHECK(untouched(b.buffer, b.setup.buffer_len));
	CHECK_BYTES(a.buffer, pattern(0), 2 * LEN);
}

static void unbound_grants_nothing(const void *row)
{
	pair_open_default(&a, &b, IBV_QPT_RC);
	check_refused(alloc_window(type_of(row))->rkey);
}

static void holds_its_region_until_freed(const void *row)
{
	struct ibv_mw *mw;
	u32 key;

	pair_open_default(&a, &b, IBV_QPT_RC);
	mw = bound_window(type_of(row), ACCESS_REMOTE);
	key = mw->rkey;
	CHECK_EQ(ibv_dereg_mr(b.mr), EBUSY);
	check_usable(a.remote.buffer + START, key);
	CHECK_EQ(ibv_dealloc_mw(mw), 0);
	check_refused(key);
	CHECK_EQ(ibv_dereg_mr(b.mr), 0);
}

static void type_1_rebinds_and_unbinds(void)
{
	struct ibv_mw_bind_info info;
	struct ibv_mw *mw;
	u32 old_key;

	pair_open_default(&a, &b, IBV_QPT_RC);
	mw = bound_window(IBV_MW_TYPE_1, IBV_ACCESS_REMOTE_READ);
	old_key = mw->rkey;
	info = usual_range(ACCESS_REMOTE);
	info.mr = register_range(&b, START, LEN, b.setup.mr_access);
	bind_window(mw, &info, IBV_WC_SUCCESS);
	CHECK_EQ(ibv_dereg_mr(b.mr), 0);
	check_usable(a.remote.buffer + START, mw->rkey);

	info.length = 0;
	bind_window(mw, &info, IBV_WC_SUCCESS);
	CHECK_EQ(ibv_dereg_mr(info.mr), 0);
	check_refused(RANDOM_OF(old_key, mw->rkey));
}

static void type_2_can_be_zero_based(void)
{
	u32 key;

	pair_open_default(&a, &b, IBV_QPT_RC);
	key = bound_window(IBV_MW_TYPE_2, ACCESS_REMOTE | IBV_ACCESS_ZERO_BASED)->rkey;
	check_usable(0, key);
	check_refused(key);
}

static void other_qp_of_the_pd(const void *row)
{
	struct endpoint a1, b1;
	u32 key;

	pair_open_default(&a, &b, IBV_QPT_RC);
	key = bound_window(type_of(row), ACCESS_REMOTE)->rkey;
	a1 = a;
	b1 = b;
	pair_siblings(&a, &b, &a1, &b1);
	if (type_of(row) == IBV_MW_TYPE_1)
		check_usable(a.remote.buffer + START, key);
	else
		check_refused(key);
}

static void type_2_is_invalidated(const void *row)
{
	struct ibv_mw_bind_info info;
	struct ibv_mw *mw;
	struct ibv_wc wc;
	u32 old_key;

	pair_open_default(&a, &b, IBV_QPT_RC);
	info = usual_range(ACCESS_REMOTE);
	mw = bound_window(IBV_MW_TYPE_2, ACCESS_REMOTE);
	old_key = mw->rkey;
	if (row_is(row, "locally")) {
		invalidate(&b, IBV_WR_LOCAL_INV, old_key, IBV_WC_SUCCESS);
	} else {
		post_recv(&b, 0, 0);
		invalidate(&a, IBV_WR_SEND_WITH_INV, old_key, IBV_WC_SUCCESS);
		wc = RECV_DONE(&b);
		CHECK_EQ(wc.wc_flags & ~IBV_WC_GRH, IBV_WC_WITH_INV);
		CHECK_EQ(wc.invalidated_rkey, old_key);
	}
	bind_window(mw, &info, IBV_WC_SUCCESS);
	check_usable(a.remote.buffer + START, mw->rkey);
	check_refused(old_key);
}

static void type_1_cannot_be_invalidated(void)
{
	struct request rq;

	pair_open_default(&a, &b, IBV_QPT_RC);
	prepare(&rq, &b, IBV_WR_LOCAL_INV, 0);
	rq.wr.invalidate_rkey = bound_window(IBV_MW_TYPE_1, ACCESS_REMOTE)->rkey;
	post(&b, &rq);
	CHECK(next_completion(b.send_cq).status != IBV_WC_SUCCESS);
	CHECK_EQ(ibv_dereg_mr(b.mr), EBUSY);
}

static void bind_follows_queue_order(void)
{
	struct ibv_mw_bind_info info;
	struct request rq;
	struct ibv_mw *mw;

	pair_open_default(&a, &b, IBV_QPT_RC);
	info = usual_range(ACCESS_REMOTE);
	mw = alloc_window(IBV_MW_TYPE_2);
	post_op(&b, IBV_WR_RDMA_WRITE, 50000);
	prepare(&rq, &b, IBV_WR_SEND_WITH_IMM, 0);
	rq.wr.imm_data = post_bind(&b, mw, &info);
	post_recv(&a, 0, 0);
	post(&b, &rq);
	check_usable(a.remote.buffer + START, RECV_DONE(&a).imm_data);
	CHECK_EQ(SEND_DONE(&b).opcode, IBV_WC_RDMA_WRITE);
	CHECK_EQ(SEND_DONE(&b).opcode, IBV_WC_BIND_MW);
	CHECK_EQ(SEND_DONE(&b).opcode, IBV_WC_SEND);
}

static void serves_uc_writes(void)
{
	u32 key;

	pair_open_default(&a, &b, IBV_QPT_UC);
	key = bound_window(IBV_MW_TYPE_2, IBV_ACCESS_REMOTE_WRITE)->rkey;
	memcpy(a.buffer, pattern(0), LEN);
	post_recv(&b, 0, 0);
	use(IBV_WR_RDMA_WRITE_WITH_IMM, a.remote.buffer + START, LEN, key, IBV_WC_SUCCESS);
	RECV_DONE(&b);
	CHECK_BYTES(b.buffer + START, pattern(0), LEN);
}

static void bad_bind(const void *row)
{
	struct setup setup = default_setup(IBV_QPT_RC);
	struct rxe_send_wqe *wqe;
	struct ibv_mw *mw;

	setup.map_rings = true;
	pair_open(&a, &b, &setup);
	if (row_is(row, "already_bound"))
		mw = bound_window(IBV_MW_TYPE_2, ACCESS_REMOTE);
	else if (row_is(row, "window_of_another_pd"))
		mw = ibv_alloc_mw(ibv_alloc_pd(b.context), IBV_MW_TYPE_2);
	else
		mw = alloc_window(row_is(row, "zero_based_type_1") ? IBV_MW_TYPE_1 : IBV_MW_TYPE_2);
	CHECK(mw);
	wqe = bind_slot(&b, mw, LEN);

	if (row_is(row, "region_of_another_pd"))
		wqe->wr.wr.mw.mr_lkey = ibv_reg_mr(ibv_alloc_pd(b.context), b.buffer, LEN,
						   setup.mr_access)->lkey;
	if (row_is(row, "region_forbids_windows"))
		wqe->wr.wr.mw.mr_lkey = register_range(&b, 0, LEN, ACCESS_ALL)->lkey;
	if (row_is(row, "region_is_read_only"))
		wqe->wr.wr.mw.mr_lkey = register_range(&b, 0, LEN, IBV_ACCESS_MW_BIND)->lkey;
	if (row_is(row, "region_is_a_window"))
		wqe->wr.wr.mw.mr_lkey = mw->rkey;
	if (row_is(row, "window_is_a_region"))
		wqe->wr.wr.mw.mw_rkey = b.mr->rkey;
	if (row_is(row, "stale_window_key"))
		wqe->wr.wr.mw.mw_rkey ^= 1;
	if (row_is(row, "before_the_region"))
		wqe->wr.wr.mw.addr--;
	if (row_is(row, "beyond_the_region"))
		wqe->wr.wr.mw.length = setup.buffer_len + 1;
	if (row_is(row, "length_wraps"))
		wqe->wr.wr.mw.length = -1;
	if (row_is(row, "empty_type_2"))
		wqe->wr.wr.mw.length = 0;
	if (row_is(row, "zero_based_type_1"))
		wqe->wr.wr.mw.access |= IBV_ACCESS_ZERO_BASED;
	submit_send_slot(&b);
	EXPECT_SEND(&b, IBV_WC_MW_BIND_ERR);
	CHECK_EQ(qp_state(&b), IBV_QPS_ERR);
	CHECK_EQ(ibv_dereg_mr(b.mr), row_is(row, "already_bound") ? EBUSY : 0);
}

void suite_windows(void)
{
	static const char *const types[] = { "type_1", "type_2" };
	static const char *const sides[] = { "locally", "remotely" };
	static const char *const bad_binds[] = {
		"already_bound", "window_of_another_pd", "region_of_another_pd",
		"region_forbids_windows", "region_is_read_only", "region_is_a_window",
		"window_is_a_region", "stale_window_key", "before_the_region",
		"beyond_the_region", "length_wraps", "empty_type_2", "zero_based_type_1",
	};
	static const struct trespass trespasses[] = {
		{ "write_before", ACCESS_REMOTE, IBV_WR_RDMA_WRITE, -1, 8 },
		{ "write_beyond", ACCESS_REMOTE, IBV_WR_RDMA_WRITE, 0, LEN + 1 },
		{ "read_beyond", ACCESS_REMOTE, IBV_WR_RDMA_READ, LEN, 1 },
		{ "atomic_beyond", ACCESS_REMOTE, IBV_WR_ATOMIC_FETCH_AND_ADD, LEN, 8 },
		{ "write_right", IBV_ACCESS_REMOTE_READ, IBV_WR_RDMA_WRITE, 0, 8 },
		{ "read_right", IBV_ACCESS_REMOTE_WRITE, IBV_WR_RDMA_READ, 0, 8 },
		{ "atomic_right", IBV_ACCESS_REMOTE_WRITE, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8 },
	};

	RUN_TABLE(grants_more_than_its_region, types);
	RUN_TABLE(trespass, trespasses);
	RUN_TABLE(unbound_grants_nothing, types);
	RUN_TABLE(holds_its_region_until_freed, types);
	RUN(type_1_rebinds_and_unbinds);
	RUN(type_2_can_be_zero_based);
	RUN_TABLE(other_qp_of_the_pd, types);
	RUN_TABLE(type_2_is_invalidated, sides);
	RUN(type_1_cannot_be_invalidated);
	RUN(bind_follows_queue_order);
	RUN(serves_uc_writes);
	RUN_TABLE(bad_bind, bad_binds);
}
