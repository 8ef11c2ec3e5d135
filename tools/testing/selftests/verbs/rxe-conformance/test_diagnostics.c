// SPDX-License-Identifier: GPL-2.0-only
/*
 * Every failure explains itself: its errno or status, an error line, a detail
 * line and a trace event. The driver's dynamic debug must be switched on.
 */
#include <sys/mman.h>

#include "mistake.h"
#include "suites.h"
#include "system.h"

/* Log records begin with their level. */
#define ERROR_LINE	"^3,.*%s: %s#[0-9]+: %s$"
#define DETAIL_LINE	"^7,.*%s: %s#[0-9]+: .*%s"

struct refusal {
	const char *name;
	int (*provoke)(void);
	const char *object;
	const char *verb;
	int error;
	const char *detail;
};

/* A mistake, and who explains it */
struct failure {
	const char *mistake;
	const char *opcode;
	const char *status;
	const char *responder_line;
	const char *detail;
	const char *translation;
};

static struct endpoint a, b;

static int errno_unless(const void *object)
{
	return object ? 0 : errno;
}

static int modify(struct ibv_qp_attr attr, int mask)
{
	return ibv_modify_qp(a.qp, &attr, mask);
}

static int pkey_index(void)
{
	return modify((struct ibv_qp_attr){ .pkey_index = 3 }, IBV_QP_PKEY_INDEX);
}

static int state_change(void)
{
	return modify((struct ibv_qp_attr){ .qp_state = IBV_QPS_INIT }, IBV_QP_STATE);
}

static int wrong_current_state(void)
{
	return modify((struct ibv_qp_attr){ .cur_qp_state = IBV_QPS_SQD }, IBV_QP_CUR_STATE);
}

static int timeout(void)
{
	return modify((struct ibv_qp_attr){ .timeout = 32 }, IBV_QP_TIMEOUT);
}

static int read_depth(void)
{
	return modify((struct ibv_qp_attr){ .max_rd_atomic = 129 }, IBV_QP_MAX_QP_RD_ATOMIC);
}

static int qp_access(void)
{
	return modify((struct ibv_qp_attr){ .qp_access_flags = BIT(15) }, IBV_QP_ACCESS_FLAGS);
}

static int send_before_rts(void)
{
	struct ibv_send_wr *bad;
	struct request rq;

	endpoint_reset(&a);
	prepare(&rq, &a, IBV_WR_SEND, 8);
	return ibv_post_send(a.qp, &rq.wr, &bad);
}

static int create_qp_with(struct ibv_qp_cap cap)
{
	struct ibv_qp_init_attr attr = endpoint_qp_attr(&a);

	attr.cap = cap;
	return errno_unless(ibv_create_qp(a.pd, &attr));
}

static int send_sges(void)
{
	return create_qp_with((struct ibv_qp_cap){ .max_send_sge = 33 });
}

static int inline_room(void)
{
	return create_qp_with((struct ibv_qp_cap){ .max_inline_data = 513 });
}

static int qp_type(void)
{
	struct ibv_qp_init_attr attr = endpoint_qp_attr(&a);

	attr.qp_type = IBV_QPT_RAW_PACKET;
	return errno_unless(ibv_create_qp(a.pd, &attr));
}

static int cq_size(void)
{
	return errno_unless(ibv_create_cq(a.context, 4 * MIB, NULL, NULL, 0));
}

static int create_cq_by_hand(size_t extra_in, size_t room)
{
	struct ib_uverbs_create_cq core = { .cqe = 1, .comp_channel = -1 };
	u8 cmd[sizeof(core) + 8] = {}, resp[64];

	memcpy(cmd, &core, sizeof(core));
	return uverbs_write(a.context, IB_USER_VERBS_CMD_CREATE_CQ, cmd, sizeof(core) + extra_in,
			    resp, sizeof(struct ib_uverbs_create_cq_resp) + room);
}

static int udata_too_small(void)
{
	return create_cq_by_hand(0, 8);
}

static int udata_unexpected(void)
{
	return create_cq_by_hand(8, sizeof(struct rxe_create_cq_resp));
}

static int cq_too_small_for_its_content(void)
{
	post_recv(&a, 0, 8);
	post_recv(&a, 0, 8);
	set_qp_state(&a, IBV_QPS_ERR);
	return ibv_resize_cq(a.recv_cq, 1);
}

static int srq_size(void)
{
	struct ibv_srq_init_attr attr = { .attr = { .max_sge = 1 } };

	return errno_unless(ibv_create_srq(a.pd, &attr));
}

static int srq_limit(void)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = 7, .max_sge = 1 } };
	struct ibv_srq_attr attr = { .srq_limit = 8 };

	return ibv_modify_srq(ibv_create_srq(a.pd, &init), &attr, IBV_SRQ_LIMIT);
}

static int unmapped_memory(void)
{
	return errno_unless(ibv_reg_mr(a.pd, (void *)4096, 100, ACCESS_ALL));
}

static int not_persistent(void)
{
	need_flush();
	return errno_unless(ibv_reg_mr(a.pd, a.buffer, 100, ACCESS_FLUSH_PERSISTENT));
}

static int bound_windows(void)
{
	open_window(&a, 0, 100, ACCESS_REMOTE);
	return ibv_dereg_mr(a.mr);
}

static int mixed_families(void)
{
	union ibv_gid gid = { .raw = { 0xff, 0x0e, [15] = 1 } };
	struct ibv_ah_attr attr = endpoint_ah_attr(&a, &gid);

	return errno_unless(ibv_create_ah(a.pd, &attr));
}

static int unknown_ring(void)
{
	void *ring = mmap(NULL, 4096, PROT_READ, MAP_SHARED, a.context->cmd_fd, 1000 * MIB);

	return ring == MAP_FAILED ? errno : 0;
}

#define REFUSAL(provoke, ...) { #provoke, provoke, __VA_ARGS__ }

static const struct refusal refusals[] = {
	REFUSAL(pkey_index, "qp", "modify_qp", EINVAL, "P_Key index 3 .* limit of 0"),
	REFUSAL(state_change, "qp", "modify_qp", EINVAL, "illegal state change from RTS to INIT"),
	REFUSAL(wrong_current_state, "qp", "modify_qp", EINVAL, "state is RTS, not SQD"),
	REFUSAL(timeout, "qp", "modify_qp", EINVAL, "timeout 32 .* limit of 31"),
	REFUSAL(read_depth, "qp", "modify_qp", EINVAL, "max_rd_atomic 129 .* limit of 128"),
	REFUSAL(qp_access, "qp", "modify_qp", EOPNOTSUPP, "0x8000 is not supported"),
	REFUSAL(send_before_rts, "qp", "post_send", EINVAL, "state INIT"),
	REFUSAL(send_sges, "qp", "create_qp", EINVAL, "max_send_sge 33 .* limit of 32"),
	REFUSAL(inline_room, "qp", "create_qp", EINVAL, "max_inline_data 513 .* limit of 512"),
	REFUSAL(qp_type, "qp", "create_qp", EOPNOTSUPP, "QP type 8"),
	REFUSAL(cq_size, "cq", "create_cq", EINVAL, "cqe 4194304 .* limit of 4194303"),
	REFUSAL(udata_too_small, "cq", "create_cq", EINVAL, "room for 8 bytes, and needs 16"),
	REFUSAL(udata_unexpected, "cq", "create_cq", EINVAL, "udata has 8 bytes of input"),
	REFUSAL(cq_too_small_for_its_content, "cq", "resize_cq", EINVAL, "cqe 1 .* the 2 entries"),
	REFUSAL(srq_size, "srq", "create_srq", EINVAL, "max_wr 0 .* minimum of 1"),
	REFUSAL(srq_limit, "srq", "modify_srq", EINVAL, "srq_limit 8 .* limit of 7"),
	REFUSAL(unmapped_memory, "mr", "reg_user_mr", EFAULT, "cannot pin 0x1000\\+100"),
	REFUSAL(not_persistent, "mr", "reg_user_mr", EINVAL, "not all persistent memory"),
	REFUSAL(bound_windows, "mr", "dereg_mr", EBUSY, "1 memory windows are bound"),
	REFUSAL(mixed_families, "ah", "create_ah", EINVAL, "of another family than ff0e::1"),
	REFUSAL(unknown_ring, "context", "mmap", EINVAL, "no shared ring"),
};

#define ACCESS_EVENT	"failed with QP_ACCESS_ERR"
#define REQUEST_EVENT	"failed with QP_REQ_ERR"

static const struct failure failures[] = {
	{ "SEND_lkey_tag", "SEND", "LOC_PROT_ERR", NULL, "bad key: key 0x", "bad key" },
	{ "WRITE_lkey_foreign", "RDMA_WRITE", "LOC_PROT_ERR", NULL, "another PD", "bad PD" },
	{ "READ_lkey_read_only", "RDMA_READ", "LOC_PROT_ERR", NULL, "has rights 0x4, needs 0x1",
	  "bad rights" },
	{ "WRITE_local_beyond", "RDMA_WRITE", "LOC_PROT_ERR", NULL,
	  "\\+3000 covers only .*\\+16384", "bad range" },
	{ "WRITE_too_long", "RDMA_WRITE", "LOC_LEN_ERR", NULL,
	  "length 4294970296 .* limit of 2147483648" },
	{ "SEND_too_many_sges", "SEND", "LOC_QP_OP_ERR", NULL, "num_sge 1000 .* limit of 16" },
	{ "SEND_inline_too_long", "SEND", "LOC_LEN_ERR", NULL, "length 3000 .* limit of 256" },
	{ "SEND_unknown_opcode", "UNKNOWN", "LOC_QP_OP_ERR", NULL, "opcode 999" },
	{ "ADD_atomic_of_4", "ATOMIC_FETCH_AND_ADD", "LOC_LEN_ERR", NULL, "length 4 is not 8" },
	{ "ADD_misaligned", "ATOMIC_FETCH_AND_ADD", "REM_INV_REQ_ERR", REQUEST_EVENT,
	  "address 0x.*4 is not aligned to 8" },
	{ "READ_not_enabled", "RDMA_READ", "REM_INV_REQ_ERR", REQUEST_EVENT, "access flags 0x4" },
	{ "WRITE_rkey_stale", "RDMA_WRITE", "REM_ACCESS_ERR", ACCESS_EVENT, "names no region",
	  "bad key" },
	{ "READ_remote_beyond", "RDMA_READ", "REM_ACCESS_ERR", ACCESS_EVENT, "covers only",
	  "bad range" },
	{ "SEND_receive_small", "SEND", "REM_INV_REQ_ERR", "RECV completed with LOC_LEN_ERR",
	  "3000 bytes .* length of 2999" },
	{ "SEND_receive_sges", "SEND", "REM_OP_ERR", "RECV completed with LOC_QP_OP_ERR",
	  "num_sge 1000 .* limit of 4" },
};

/* Earlier cases may have used up the line's rate limit, so the cause is provoked until it shows. */
static bool logged(const char *device, const char *object, const char *line, u64 since_ms)
{
	if (count_lines(kernel_log(), text(ERROR_LINE, device, object, line)))
		return true;
	if (now_ms() - since_ms > PATIENCE_MS)
		FAIL("no error line \"%s\" in:\n%s", line, kernel_log());
	usleep(500000);
	return false;
}

static void verb(const void *row)
{
	const struct refusal *r = row;
	const char *line = text("%s failed: -%s: .*%s.*", r->verb, strerrorname_np(r->error),
				r->detail);
	const char *device = options.near_device;
	u64 since = now_ms();

	kernel_log();
	trace_start(text("rxe:%s rxe:mr_alloc_failed rxe:mr_dereg_failed", r->verb));
	do {
		pair_open_default(&a, &b, IBV_QPT_RC);
		CHECK_EQ(r->provoke(), r->error);
	} while (!logged(device, r->object, line, since));

	AWAIT_LOG(DETAIL_LINE "%d$", device, r->object, text("call %s: .*result=", r->verb),
		  -r->error);
	AWAIT_TRACE(" %s: %s: %s#[0-9]+: .*result=-%d$", r->verb, device, r->object, r->error);
	if (!strcmp(r->object, "mr"))
		AWAIT_TRACE(" mr_%s_failed: %s: .*result=-%d$",
			    r->provoke == bound_windows ? "dereg" : "alloc", device, r->error);
}

static const struct mistake *mistake_named(const char *name)
{
	for (size_t i = 0; i < mistake_count; i++)
		if (row_is(&mistakes[i], name))
			return &mistakes[i];
	FAIL("no mistake %s", name);
}

static void completion(const void *row)
{
	const struct failure *f = row;
	const struct mistake *mistake = mistake_named(f->mistake);
	const char *line = text("%s completed with %s", f->opcode, f->status);
	const char *culprit = f->responder_line ? options.far_device : options.near_device;
	u64 since = now_ms();
	struct scene scene;

	kernel_log();
	trace_start("rxe:complete_wr rxe:mr_translate_failed");
	do {
		scene_open(&scene);
		scene_post(&scene, mistake);
		EXPECT_SEND(&scene.a, mistake->status);
		WAIT_UNTIL(!f->responder_line || qp_state(&scene.b) == IBV_QPS_ERR);
	} while (!logged(options.near_device, "qp", line, since) ||
		 (f->responder_line && !logged(culprit, "qp", f->responder_line, since)));

	AWAIT_LOG(DETAIL_LINE, culprit, "qp", f->detail);
	AWAIT_TRACE(" complete_wr: %s: qp#%u: wr_id=0x1 opcode=%s status=%s$", options.near_device,
		    scene.a.qp->qp_num, f->opcode, f->status);
	if (f->translation)
		AWAIT_TRACE(" mr_translate_failed: %s: .*reason=%s$", culprit, f->translation);
}

static void full_cq(void)
{
	struct setup setup = default_setup(IBV_QPT_RC);
	u64 since = now_ms();

	setup.cq_depth = 1;
	kernel_log();
	do {
		pair_open(&a, &b, &setup);
		post_op(&a, IBV_WR_RDMA_WRITE, 0);
		post_op(&a, IBV_WR_RDMA_WRITE, 0);
		EXPECT_EVENTS(&a, BIT(IBV_EVENT_CQ_ERR) | BIT(IBV_EVENT_QP_FATAL));
	} while (!logged(options.near_device, "cq", "overflowed: CQ_ERR", since));
	AWAIT_LOG(DETAIL_LINE, options.near_device, "cq", "all 1 entries");
}

static void exhausted_retries(const void *row)
{
	struct setup setup = default_setup(IBV_QPT_RC);
	bool rnr = row_is(row, "RNR_RETRY_EXC_ERR");
	u64 since = now_ms();

	setup.retry_cnt = rnr ? 7 : 1;
	setup.rnr_retry = 1;
	kernel_log();
	trace_start("rxe:retransmit");
	do {
		pair_open(&a, &b, &setup);
		if (!rnr)
			set_qp_state(&b, IBV_QPS_RESET);
		post_op(&a, IBV_WR_SEND, 8);
		EXPECT_SEND(&a, rnr ? IBV_WC_RNR_RETRY_EXC_ERR : IBV_WC_RETRY_EXC_ERR);
	} while (!logged(options.near_device, "qp", text("SEND completed with %s", row_name(row)),
			 since));
	AWAIT_LOG(DETAIL_LINE, options.near_device, "qp",
		  rnr ? "rnr_retry is 1" : "retry_cnt is 1");
	AWAIT_TRACE(" retransmit: .*qp#%u: psn=%u .*reason=%s$", a.qp->qp_num, setup.psn,
		    rnr ? "RNR NAK" : "timeout");
}

void suite_diagnostics(void)
{
	static const char *const budgets[] = { "RETRY_EXC_ERR", "RNR_RETRY_EXC_ERR" };

	RUN_TABLE(completion, failures);
	RUN_TABLE(verb, refusals);
	RUN(full_cq);
	RUN_TABLE(exhausted_retries, budgets);
}
