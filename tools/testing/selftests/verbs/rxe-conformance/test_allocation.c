// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fails every allocation and user copy of each verb in turn, and then a share
 * of those on the data path. kmemleak judges the unwinding.
 */
#include <fcntl.h>
#include <sys/mman.h>

#include "ring.h"
#include "suites.h"
#include "system.h"

#define FAILSLAB	"/sys/kernel/debug/failslab/"
#define FAIL_PAGES	"/sys/kernel/debug/fail_page_alloc/"

/* Closing the device at the end releases whatever the attempts created. */
struct verb {
	const char *name;
	bool (*attempt)(void);
};

static struct endpoint a, b;

static bool open_device(void)
{
	return ibv_open_device(a.context->device);
}

static bool alloc_pd(void)
{
	return ibv_alloc_pd(a.context);
}

static bool create_ah(void)
{
	struct ibv_ah_attr attr = endpoint_ah_attr(&a, &b.gid);

	return ibv_create_ah(a.pd, &attr);
}

static bool create_cq(void)
{
	return ibv_create_cq(a.context, 7, NULL, NULL, 0);
}

static bool create_srq(void)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_wr = 3, .max_sge = 1 } };

	return ibv_create_srq(a.pd, &attr);
}

static bool create_qp(void)
{
	struct ibv_qp_init_attr attr = endpoint_qp_attr(&a);

	attr.srq = NULL;
	attr.cap = (struct ibv_qp_cap){ 1, 1, 1, 1 };
	return ibv_create_qp(a.pd, &attr);
}

static bool reg_mr(void)
{
	return ibv_reg_mr(a.pd, a.buffer, a.setup.buffer_len, ACCESS_ALL);
}

static bool reg_on_demand(void)
{
	return ibv_reg_mr(a.pd, a.buffer, a.setup.buffer_len, ACCESS_ALL | IBV_ACCESS_ON_DEMAND);
}

static bool reg_implicit(void)
{
	return ibv_reg_mr(a.pd, NULL, SIZE_MAX, ACCESS_ALL | IBV_ACCESS_ON_DEMAND);
}

static bool alloc_mw(void)
{
	return ibv_alloc_mw(a.pd, IBV_MW_TYPE_2);
}

/* Where the library fails to map the new ring it cannot go on, so these stay below it. */
static bool resize_cq(void)
{
	struct ib_uverbs_resize_cq cmd = { .cq_handle = a.recv_cq->handle, .cqe = 15 };
	u8 resp[sizeof(struct ib_uverbs_resize_cq_resp) + sizeof(struct rxe_resize_cq_resp)];

	return !uverbs_write(a.context, IB_USER_VERBS_CMD_RESIZE_CQ, &cmd, sizeof(cmd), resp,
			     sizeof(resp));
}

static bool resize_srq(void)
{
	struct mminfo info;
	struct {
		u32 handle, mask, max_wr, limit;
		u64 info;
	} cmd = { a.srq->handle, IBV_SRQ_MAX_WR, 15, 0, (uintptr_t)&info };

	return !uverbs_write(a.context, IB_USER_VERBS_CMD_MODIFY_SRQ, &cmd, sizeof(cmd), NULL, 0);
}

static bool connect_qp(void)
{
	struct ibv_qp_attr reset = { .qp_state = IBV_QPS_RESET };
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT, .port_num = 1 };

	return !ibv_modify_qp(a.qp, &reset, IBV_QP_STATE) &&
	       !ibv_modify_qp(a.qp, &init, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX |
			      IBV_QP_ACCESS_FLAGS) &&
	       !endpoint_try_rtr(&a, &a.remote);
}

static bool attach_mcast(void)
{
	static union ibv_gid gid = { .raw = { [10] = 0xff, 0xff, 233, 252, 0, 0 } };

	gid.raw[15]++;
	return !ibv_attach_mcast(a.qp, &gid, 0);
}

static void allow_faults(void)
{
	if (access(FAILSLAB, F_OK))
		skip("the kernel has no fault injection");
	override_file(FAILSLAB "verbose", "0");
	override_file(FAILSLAB "ignore-gfp-wait", "N");
	override_file(FAIL_PAGES "verbose", "0");
	override_file(FAIL_PAGES "ignore-gfp-wait", "N");
	override_file(FAIL_PAGES "ignore-gfp-highmem", "N");
	override_file(FAIL_PAGES "min-order", "0");
	override_file("/sys/kernel/debug/fail_usercopy/verbose", "0");
}

static void each_failure(const void *row)
{
	const struct verb *verb = row;
	struct setup setup = default_setup(verb->attempt == attach_mcast ? IBV_QPT_UD : IBV_QPT_RC);
	u32 nth = 0, refusals = 0;
	char left[16];
	bool worked;
	int control;

	allow_faults();
	setup.srq = true;
	pair_open(&a, &b, &setup);
	control = open("/proc/thread-self/fail-nth", O_RDWR);
	CHECK(control >= 0);
	/* A page fault that fails would kill the process, so take them all now. */
	CHECK(verb->attempt());
	CHECK(!mlockall(MCL_CURRENT));
	do {
		step("failure %u", ++nth);
		snprintf(left, sizeof(left), "%u", nth);
		CHECK(pwrite(control, left, strlen(left), 0) > 0);
		worked = verb->attempt();
		/* The read makes a copy of its own, which fails if its turn has come. */
		if (pread(control, left, sizeof(left), 0) < 0)
			left[0] = '1';
		while (pwrite(control, "0", 1, 0) < 0)
			;
		refusals += !worked;
	} while (left[0] == '0');
	CHECK(worked);
	CHECK_GE(refusals, 2);

	if (verb->attempt == connect_qp)
		endpoint_to_rts(&a);
	pair_check_works(&a, &b);
}

static void fail_within_the_driver(const char *percent, u32 times)
{
	const char *module = strstr(read_file("/proc/modules"), "rdma_rxe ");
	u64 start = number_after(module, "Live ");

	override_file(FAILSLAB "require-start", text("%#llx", start));
	override_file(FAILSLAB "require-end", text("%#llx", start + number_after(module, " ")));
	override_file(FAILSLAB "times", text("%u", times));
	override_file(FAILSLAB "probability", percent);
}

static void data_path_retries(const void *row)
{
	struct setup setup = default_setup(IBV_QPT_RC);

	allow_faults();
	if (row_is(row, "on_demand"))
		setup.mr_access = ACCESS_ALL | IBV_ACCESS_ON_DEMAND;
	pair_open(&a, &b, &setup);
	fail_within_the_driver("20", 10 * options.scale);
	for (u32 i = 0; strtol(read_file(FAILSLAB "times"), NULL, 0) > 0; i++) {
		CHECK_LE(i, 1000 * options.scale);
		pair_check_mix(&a, &b);
	}
}

void suite_allocation(void)
{
#define VERB(attempt) { #attempt, attempt }
	static const struct verb verbs[] = {
		VERB(open_device), VERB(alloc_pd), VERB(create_ah), VERB(create_cq),
		VERB(create_srq), VERB(create_qp), VERB(reg_mr), VERB(reg_on_demand),
		VERB(reg_implicit), VERB(alloc_mw), VERB(resize_cq), VERB(resize_srq),
		VERB(connect_qp), VERB(attach_mcast),
	};
	static const char *const regions[] = { "pinned", "on_demand" };

	RUN_TABLE(each_failure, verbs);
	RUN_TABLE(data_path_retries, regions);
}
