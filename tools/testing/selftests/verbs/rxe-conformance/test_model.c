// SPDX-License-Identifier: GPL-2.0-only
/*
 * Random mixes of RC operations, many in flight at once, compared with a model
 * that applies them one by one to copies of both buffers.
 *
 * Near buffer: one slot for each request of a round.
 * Far buffer: an area that all RDMA operations share, then the receive slots.
 */
#include "far.h"
#include "ring.h"
#include "suites.h"

#define ROUND_REQUESTS	24
#define ROUNDS		12
#define MAX_MESSAGE	(70 * KIB)
#define BUFFER_LEN	(512 * KIB)
#define SHARED_LEN	(96 * KIB)
/* Atomics crowd into a few words, so that a second execution changes later results. */
#define ATOMIC_WORDS	4

struct mix {
	const char *name;
	u32 max_len;
	u32 opcodes;
};

#define ATOMICS		(BIT(IBV_WR_ATOMIC_FETCH_AND_ADD) | BIT(IBV_WR_ATOMIC_CMP_AND_SWP))
#define PLACEMENT	(BIT(IBV_WR_RDMA_WRITE) | BIT(IBV_WR_ATOMIC_WRITE) | BIT(WR_FLUSH))
#define CLASSIC		(BIT(IBV_WR_SEND) | BIT(IBV_WR_SEND_WITH_IMM) | BIT(IBV_WR_RDMA_WRITE) | \
			 BIT(IBV_WR_RDMA_WRITE_WITH_IMM) | BIT(IBV_WR_RDMA_READ) | ATOMICS)
#define EVERYTHING	(CLASSIC | PLACEMENT | BIT(IBV_WR_SEND_WITH_INV))

static const struct mix mixes[] = {
	{ "classic", MAX_MESSAGE, CLASSIC },
	{ "no_reads", MAX_MESSAGE, CLASSIC & ~BIT(IBV_WR_RDMA_READ) },
	{ "short", 300, CLASSIC },
	{ "atomics", 8, ATOMICS },
	{ "placement", 9 * KIB, PLACEMENT },
	{ "everything", MAX_MESSAGE, EVERYTHING },
};

struct action {
	u32 opcode;
	u32 len;
	u32 local;
	u32 remote;
	u32 flags;
	u32 immediate;
	u64 operand;
	u64 swap;
};

static struct endpoint near;
static u8 *near_model, *far_model, *far_copy;
static struct action actions[ROUND_REQUESTS];
static u32 near_used, far_used;

static bool is_send(u32 opcode)
{
	return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM ||
	       opcode == IBV_WR_SEND_WITH_INV;
}

static bool takes_receive(u32 opcode)
{
	return is_send(opcode) || opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

/* A retried READ sees memory again, so only a fence keeps later writes out of it. */
static bool needs_fence(const struct action *action)
{
	if (action->opcode == IBV_WR_RDMA_READ || action->opcode == WR_FLUSH)
		return false;
	for (const struct action *earlier = action; earlier-- > actions;) {
		if (earlier->opcode == IBV_WR_RDMA_READ &&
		    earlier->remote < action->remote + action->len &&
		    action->remote < earlier->remote + earlier->len)
			return true;
		if (earlier->flags & IBV_SEND_FENCE)
			break;
	}
	return false;
}

static u32 take(u32 *used, u32 len)
{
	u32 offset = *used + 1 + random_below(32);

	*used = offset + len;
	return offset;
}

static u32 choose_opcode(const struct mix *mix)
{
	u32 opcode;

	/* READs have the most ways to go wrong. */
	do
		opcode = one_in(16) ? IBV_WR_RDMA_READ : random_below(16);
	while (!(mix->opcodes & BIT(opcode)) || (opcode == WR_FLUSH && options.no_flush));
	return opcode;
}

static void choose(struct action *action, const struct mix *mix)
{
	u32 room = BUFFER_LEN - 4 * KIB - MIN(MAX(near_used, far_used), BUFFER_LEN - 4 * KIB);
	u32 limit = RANDOM_OF(64, 64, 1100, 1100, 5000, 5000, 20000, MAX_MESSAGE);

	*action = (struct action){
		.opcode = choose_opcode(mix),
		.len = random_below(MIN(MIN(limit, mix->max_len), room) + 1),
		.flags = one_in(3) ? 0 : IBV_SEND_SIGNALED,
		.immediate = random_u64(),
		.operand = random_u64(),
		.swap = random_u64(),
	};
	if (action == &actions[ROUND_REQUESTS - 1] || action->opcode == WR_FLUSH)
		action->flags = IBV_SEND_SIGNALED;

	if (is_atomic(action->opcode) || action->opcode == IBV_WR_ATOMIC_WRITE) {
		action->len = sizeof(u64);
		action->remote = sizeof(u64) * random_below(ATOMIC_WORDS);
		near_used = roundup(near_used, sizeof(u64));
		action->local = near_used;
		near_used += sizeof(u64);
	} else {
		action->local = take(&near_used, action->len);
		action->remote = is_send(action->opcode) ? take(&far_used, action->len) :
			random_below(SHARED_LEN - action->len);
	}
	if (!needs_fence(action))
		return;
	/* Another READ takes the same room, and waits for none. */
	if (options.no_fences)
		action->opcode = IBV_WR_RDMA_READ;
	else
		action->flags |= IBV_SEND_FENCE;
}

static void apply(struct action *action)
{
	u8 *local = near_model + action->local, *remote = far_model + action->remote;
	u64 *word = (u64 *)remote;

	switch (action->opcode) {
	case WR_FLUSH:
		break;
	case IBV_WR_RDMA_READ:
		memcpy(local, remote, action->len);
		break;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		memcpy(local, word, sizeof(*word));
		*word += action->operand;
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		memcpy(local, word, sizeof(*word));
		if (!one_in(3)) {
			action->operand = *word;
			*word = action->swap;
		}
		break;
	default:
		memcpy(local, pattern(random_u64()), action->len);
		memcpy(near.buffer + action->local, local, action->len);
		memcpy(remote, local, action->len);
	}
}

static void make_ready(struct action *action)
{
	struct layout layout = { 1, { { action->remote, action->len } } };

	if (action->opcode == IBV_WR_SEND_WITH_INV)
		action->immediate = far_open_window();
	layout.count = is_send(action->opcode);
	if (takes_receive(action->opcode))
		far_post_recv(&layout);
}

static void submit_atomic_write(const struct action *action)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(near.qp);

	ibv_wr_start(qp);
	qp->wr_id = ++near.sends_posted;
	qp->wr_flags = action->flags;
	ibv_wr_atomic_write(qp, near.remote.rkey, near.remote.buffer + action->remote,
			    near.buffer + action->local);
	CHECK_EQ(ibv_wr_complete(qp), 0);
}

static void submit(const struct action *action)
{
	u64 address = near.remote.buffer + action->remote;
	struct request rq;

	if (action->opcode == WR_FLUSH) {
		post_flush(&near, address, near.remote.rkey, MAX(action->len, 1), FLUSH_GLOBAL,
			   RANDOM_OF(FLUSH_RANGE, FLUSH_WHOLE_MR));
		return;
	}
	if (action->opcode == IBV_WR_ATOMIC_WRITE) {
		submit_atomic_write(action);
		return;
	}
	prepare(&rq, &near, action->opcode, action->len);
	aim(&rq, address, near.remote.rkey);
	rq.sge.addr += action->local;
	rq.wr.send_flags = action->flags;
	rq.wr.imm_data = action->immediate;
	if (is_atomic(action->opcode)) {
		rq.wr.wr.atomic.compare_add = action->operand;
		rq.wr.wr.atomic.swap = action->swap;
	} else if (action->opcode != IBV_WR_RDMA_READ && action->len <= 64 && one_in(2)) {
		rq.wr.send_flags |= IBV_SEND_INLINE;
	}
	post(&near, &rq);
}

static int completion_of(u32 opcode)
{
	switch (opcode) {
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		return IBV_WC_RDMA_WRITE;
	case IBV_WR_RDMA_READ:
		return IBV_WC_RDMA_READ;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return IBV_WC_FETCH_ADD;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		return IBV_WC_COMP_SWAP;
	case IBV_WR_ATOMIC_WRITE:
		return IBV_WC_ATOMIC_WRITE;
	case WR_FLUSH:
		return WC_FLUSH;
	default:
		return IBV_WC_SEND;
	}
}

static void collect(const struct action *action, u64 wr_id)
{
	struct ibv_wc wc;

	if (action->flags & IBV_SEND_SIGNALED) {
		wc = SEND_DONE(&near);
		CHECK_EQ(wc.wr_id, wr_id);
		CHECK_EQ(wc.opcode, completion_of(action->opcode));
	}
	if (takes_receive(action->opcode)) {
		wc = far_next_recv();
		CHECK_EQ(wc.byte_len, action->len);
		if (action->opcode != IBV_WR_SEND)
			CHECK_EQ(wc.imm_data, action->immediate);
	}
}

static void plan_round(const struct mix *mix)
{
	near_used = 0;
	far_used = SHARED_LEN;
	for (int i = 0; i < ROUND_REQUESTS; i++) {
		choose(&actions[i], mix);
		apply(&actions[i]);
		make_ready(&actions[i]);
	}
}

static void play_round(u32 round)
{
	u64 first_id = near.sends_posted + 1;

	for (int i = 0; i < ROUND_REQUESTS; i++)
		submit(&actions[i]);
	for (int i = 0; i < ROUND_REQUESTS; i++) {
		step("round %u, request %d: opcode %u, %u bytes", round, i, actions[i].opcode,
		     actions[i].len);
		collect(&actions[i], first_id + i);
	}

	step("round %u, comparing memory", round);
	CHECK(cq_is_empty(near.send_cq));
	CHECK_BYTES(near.buffer, near_model, near_used + 64);
	far_load(0, far_copy, far_used + 64);
	CHECK_BYTES(far_copy, far_model, far_used + 64);
}

static void start(void)
{
	struct setup setup = default_setup(IBV_QPT_RC);

	setup.buffer_len = BUFFER_LEN;
	setup.extended = true;
	setup.map_rings = true;
	setup.rd_atomic = RANDOM_OF(1, 4, 16);
	setup.psn = PSN_MASK - random_below(200);
	far_connect(&near, &setup);

	near_model = memset(alloc_pages(BUFFER_LEN), GUARD, BUFFER_LEN);
	far_model = memset(alloc_pages(BUFFER_LEN), GUARD, BUFFER_LEN);
	far_copy = alloc_pages(BUFFER_LEN);
	memcpy(far_model, pattern(0), SHARED_LEN);
	far_store(0, far_model, SHARED_LEN);
}

static void mix(const void *row)
{
	start();
	for (u32 round = 0; round < ROUNDS * options.scale; round++) {
		plan_round(row);
		play_round(round);
	}

	CHECK_BYTES(near.buffer, near_model, BUFFER_LEN);
	far_load(0, far_copy, BUFFER_LEN);
	CHECK_BYTES(far_copy, far_model, BUFFER_LEN);
}

/* For a test that stops the peer between two rounds */
static void around_input(void)
{
	start();
	plan_round(&mixes[0]);
	play_round(0);
	plan_round(&mixes[0]);
	note("running");
	CHECK(readable(STDIN_FILENO, PATIENCE_MS));
	play_round(1);
}

void suite_model(void)
{
	RUN_TABLE(mix, mixes);
	run_case("background/around_input", around_input);
}
