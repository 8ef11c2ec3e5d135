// SPDX-License-Identifier: GPL-2.0-only
/* Objects that are destroyed, reset, resized or killed while traffic runs through them. */
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "ring.h"
#include "suites.h"

#define ROUNDS	(8 * options.scale)

static struct endpoint a, b;

/* Fills the send queue. It tolerates failure: the QP may be going down. */
static void flood(struct endpoint *from, struct endpoint *to)
{
	struct ibv_sge sge = sge_at(to, 0, 64 * KIB);
	struct ibv_recv_wr receive = { .sg_list = &sge, .num_sge = 1 }, *bad_receive;
	struct ibv_send_wr *bad;
	struct ibv_wc wcs[64];
	struct request rq;

	ibv_poll_cq(from->send_cq, ARRAY_SIZE(wcs), wcs);
	ibv_poll_cq(to->recv_cq, ARRAY_SIZE(wcs), wcs);
	for (int i = 0; i < 12; i++) {
		u32 opcode = RANDOM_OF(IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
				       IBV_WR_ATOMIC_FETCH_AND_ADD);

		if (from->setup.type == IBV_QPT_UD)
			prepare(&rq, from, IBV_WR_SEND, KIB);
		else
			prepare(&rq, from, opcode, is_atomic(opcode) ? 8 : random_below(64 * KIB));
		if (rq.wr.opcode == IBV_WR_SEND && to->srq)
			ibv_post_srq_recv(to->srq, &receive, &bad_receive);
		else if (rq.wr.opcode == IBV_WR_SEND)
			ibv_post_recv(to->qp, &receive, &bad_receive);
		ibv_post_send(from->qp, &rq.wr, &bad);
	}
}

static void *flood_once(void *seed)
{
	random_seed((uintptr_t)seed, "flood");
	flood(&a, &b);
	return NULL;
}

static void *flood_without_receives(void *seed)
{
	struct ibv_send_wr *bad;
	struct request rq;

	random_seed((uintptr_t)seed, "flood");
	for (int i = 0; i < 20; i++) {
		prepare(&rq, &a, RANDOM_OF(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ), 64 * KIB);
		CHECK_EQ(ibv_post_send(a.qp, &rq.wr, &bad), 0);
	}
	return NULL;
}

static struct setup racing_setup(void)
{
	struct setup setup = default_setup(IBV_QPT_RC);

	setup.srq = one_in(2);
	if (one_in(3))
		setup.mr_access = ACCESS_ALL | IBV_ACCESS_ON_DEMAND;
	return setup;
}

static pthread_t start_thread(void *(*fn)(void *seed))
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, fn, (void *)(uintptr_t)random_u64()));
	usleep(random_below(20000));
	return thread;
}

static void take_away(struct endpoint *ep, struct ibv_mr *mr, const void *row)
{
	if (row_is(row, "destroy_qp"))
		CHECK_EQ(ibv_destroy_qp(ep->qp), 0);
	else if (row_is(row, "dereg_mr"))
		CHECK_EQ(ibv_dereg_mr(mr), 0);
	else if (row_is(row, "rereg_mr"))
		CHECK_EQ(uverbs_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, ep->pd,
					 ep->setup.mr_access & IBV_ACCESS_ON_DEMAND), 0);
	else
		set_qp_state(ep, row_is(row, "reset") ? IBV_QPS_RESET : IBV_QPS_ERR);
}

static void responder_goes(const void *row)
{
	for (u32 round = 0; round < ROUNDS; round++) {
		struct setup setup = racing_setup();
		pthread_t thread;

		pair_open(&a, &b, &setup);
		memset(a.buffer, 0, setup.buffer_len);
		memset(b.buffer, 0, setup.buffer_len);
		thread = start_thread(flood_without_receives);
		PROMPTLY(take_away(&b, b.mr, row));
		memset(b.buffer, GUARD, setup.buffer_len);

		CHECK(!pthread_join(thread, NULL));
		endpoint_close(&a);
		CHECK(untouched(b.buffer, setup.buffer_len));
		CHECK_EQ(ibv_close_device(b.context), 0);
	}
}

static void requester_goes(const void *row)
{
	for (u32 round = 0; round < ROUNDS; round++) {
		struct setup setup = racing_setup();
		struct ibv_mr *mr, copy;
		pthread_t thread;

		pair_open(&a, &b, &setup);
		memset(b.buffer, 0, setup.buffer_len);
		mr = a.mr;
		copy = *mr;
		a.mr = &copy;
		thread = start_thread(flood_once);
		PROMPTLY(take_away(&a, mr, row));
		memset(a.buffer, GUARD, setup.buffer_len);

		CHECK(!pthread_join(thread, NULL));
		CHECK_EQ(ibv_close_device(b.context), 0);
		CHECK(untouched(a.buffer, setup.buffer_len));
		CHECK_EQ(ibv_close_device(a.context), 0);
	}
}

static void *resize_away(void *stop)
{
	while (!__atomic_load_n((bool *)stop, __ATOMIC_RELAXED)) {
		struct ibv_srq_attr attr = { .max_wr = 31 + random_below(200) };

		PROMPTLY(CHECK_EQ(ibv_resize_cq(a.send_cq, attr.max_wr), 0));
		PROMPTLY(CHECK_EQ(ibv_resize_cq(b.recv_cq, attr.max_wr), 0));
		PROMPTLY(CHECK_EQ(ibv_modify_srq(b.srq, &attr, IBV_SRQ_MAX_WR), 0));
		usleep(1000);
	}
	return NULL;
}

static void resizing_loses_nothing(void)
{
	struct setup setup = default_setup(IBV_QPT_RC);
	pthread_t thread;
	bool stop = false;

	setup.srq = true;
	pair_open(&a, &b, &setup);
	CHECK(!pthread_create(&thread, NULL, resize_away, &stop));
	for (u32 round = 0; round < 2 * ROUNDS; round++) {
		for (int i = 0; i < 20; i++) {
			post_recv(&b, 0, 3000);
			post_op(&a, IBV_WR_SEND, 3000);
		}
		for (int i = 0; i < 20; i++) {
			CHECK_EQ(SEND_DONE(&a).wr_id, 20 * round + i + 1);
			CHECK_EQ(RECV_DONE(&b).wr_id, 20 * round + i + 1);
		}
	}
	__atomic_store_n(&stop, true, __ATOMIC_RELAXED);
	CHECK(!pthread_join(thread, NULL));
}

/* Uses every kind of object, and goes on whatever happens to the device. */
static noreturn void run_everything(int ready_fd)
{
	union ibv_gid group = { .raw = { [10] = 0xff, 0xff, 233, 252, 0, 7 } };
	struct setup setup = default_setup(IBV_QPT_RC);
	struct endpoint ends[3][2];

	pair_open(&ends[0][0], &ends[0][1], &setup);
	open_window(&ends[0][0], 0, KIB, ACCESS_REMOTE);
	setup.srq = true;
	setup.mr_access = ACCESS_ALL | IBV_ACCESS_ON_DEMAND;
	pair_open(&ends[1][0], &ends[1][1], &setup);
	pair_open_default(&ends[2][0], &ends[2][1], IBV_QPT_UD);
	CHECK_EQ(ibv_attach_mcast(ends[2][1].qp, &group, 0), 0);
	for (u32 round = 0;; round++) {
		for (u32 i = 0; i < ARRAY_SIZE(ends); i++)
			flood(&ends[i][0], &ends[i][1]);
		if (!round)
			dprintf(ready_fd, "# running\n");
		usleep(2000);
	}
}

static void process_is_killed(void)
{
	pair_open_default(&a, &b, IBV_QPT_RC);
	for (u32 round = 0; round < ROUNDS / 2; round++) {
		int ends[2], status;
		pid_t pid;

		CHECK(!pipe(ends));
		pid = fork();
		if (!pid)
			run_everything(ends[1]);
		CHECK(readable(ends[0], PATIENCE_MS));
		usleep(random_below(30000));
		CHECK(!kill(pid, SIGKILL));
		CHECK_EQ(waitpid(pid, &status, 0), pid);
		CHECK_EQ(WTERMSIG(status), SIGKILL);
		close(ends[0]);
		close(ends[1]);
		pair_check_mix(&a, &b);
	}
}

static void until_killed(void)
{
	run_everything(STDOUT_FILENO);
}

void suite_races(void)
{
	static const char *const responder_ends[] = {
		"destroy_qp", "dereg_mr", "rereg_mr", "reset", "error",
	};
	static const char *const requester_ends[] = { "dereg_mr", "reset", "error" };

	RUN_TABLE(responder_goes, responder_ends);
	RUN_TABLE(requester_goes, requester_ends);
	RUN(resizing_loses_nothing);
	RUN(process_is_killed);
	run_case("background/until_killed", until_killed);
}
