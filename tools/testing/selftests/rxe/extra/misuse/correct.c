// SPDX-License-Identifier: GPL-2.0-only
/* Correct programs that look faulty. They compare their data, which the checker has handled. */
#include <sys/wait.h>

#include "pair.h"

#define FENCE		IBV_SEND_FENCE
#define MESSAGES	200

static void reused_after_completion(void)
{
	for (int i = 1; i <= 20; i++) {
		memset(a.buffer, i, 5000);
		memset(b.buffer, 0, 6000);
		post_receive(&b, 0, 6000);
		post(IBV_WR_SEND, 0, 5000, SIGNALED);
		succeed(&a);
		succeed(&b);
		MUST(is_all(b.buffer, i, 5000) && is_all(b.buffer + 5000, 0, 1000));
	}
}

static void inline_reused_at_once(void)
{
	unsigned char unregistered[16] = { 7 };

	a.buffer = unregistered;
	post_receive(&b, 0, 16);
	post(IBV_WR_SEND, 0, 16, SIGNALED | IBV_SEND_INLINE);
	unregistered[0] = 8;
	succeed(&a);
	succeed(&b);
	MUST(b.buffer[0] == 7);
}

static void unsignaled_covered(void)
{
	for (int i = 1; i <= 10 * DEPTH; i++) {
		a.buffer[8 * (i % 4)] = i;
		post(IBV_WR_RDMA_WRITE, 8 * (i % 4), 8, i % 4 ? 0 : SIGNALED);
		if (i % 4 == 0)
			succeed(&a);
	}
}

static void one_buffer_sent_often(void)
{
	for (int i = 1; i <= DEPTH; i++)
		post(IBV_WR_RDMA_WRITE, i % 2, 1000, i == DEPTH ? SIGNALED : 0);
	succeed(&a);
}

static void neighbours_changed(void)
{
	post_receive(&b, 100, 101);
	post(IBV_WR_SEND, 100, 101, SIGNALED);
	a.buffer[99] = 1;
	a.buffer[201] = 1;
	b.buffer[99] = 1;
	b.buffer[201] = 1;
	succeed(&a);
	MUST(succeed(&b).wr_id == 100 && b.buffer[99] && b.buffer[201]);
}

static void scattered(void)
{
	struct ibv_sge sges[] = {
		{ (uintptr_t)b.buffer + 500, 10, b.mr->lkey },
		{ (uintptr_t)b.buffer, 90, b.mr->lkey },
	};
	struct ibv_recv_wr *bad, wr = { UINT64_MAX, NULL, sges, 2 };

	MUST(!ibv_post_recv(b.qp, &wr, &bad));
	memset(a.buffer, 1, 10);
	memset(a.buffer + 10, 2, 40);
	post(IBV_WR_SEND, 0, 50, SIGNALED);
	MUST(succeed(&b).wr_id == UINT64_MAX);
	MUST(is_all(b.buffer + 500, 1, 10) && is_all(b.buffer, 2, 40) && !b.buffer[40]);
}

/* The message has a header of the program's, and then what two READs bring. */
static void fenced_forward(void)
{
	memset(b.buffer, 9, 5003);
	memset(a.buffer, 1, 8);
	post_receive(&b, 10000, 10014);
	post(IBV_WR_RDMA_READ, 8, 5003, 0);
	post(IBV_WR_RDMA_READ, 5011, 5003, SIGNALED);
	post(IBV_WR_SEND, 0, 10014, SIGNALED | FENCE);
	MUST(succeed(&a).wr_id == 5011 && succeed(&a).wr_id == 0);
	succeed(&b);
	MUST(is_all(b.buffer + 10000, 1, 8) && is_all(b.buffer + 10008, 9, 10006));
}

static void fenced_in_one_list(void)
{
	struct ibv_sge sge = { (uintptr_t)a.buffer, 100, a.mr->lkey };
	struct ibv_send_wr *bad, send = { 2, NULL, &sge, 1, IBV_WR_SEND, SIGNALED | FENCE };
	struct ibv_send_wr read = {
		1, &send, &sge, 1, IBV_WR_RDMA_READ, .wr.rdma = { (uintptr_t)b.buffer, b.mr->rkey }
	};

	memset(b.buffer, 9, 100);
	post_receive(&b, 1000, 100);
	MUST(!ibv_post_send(a.qp, &read, &bad) && succeed(&a).wr_id == 2);
	succeed(&b);
	MUST(is_all(b.buffer + 1000, 9, 100));
}

static void fenced_in_one_batch(void)
{
	memset(b.buffer, 9, 100);
	post_receive(&b, 1000, 100);
	ibv_wr_start(a.qp_ex);
	ibv_wr_rdma_read(a.qp_ex, b.mr->rkey, (uintptr_t)b.buffer);
	ibv_wr_set_sge(a.qp_ex, a.mr->lkey, (uintptr_t)a.buffer, 100);
	a.qp_ex->wr_flags = SIGNALED | FENCE;
	ibv_wr_send(a.qp_ex);
	ibv_wr_set_sge(a.qp_ex, a.mr->lkey, (uintptr_t)a.buffer, 100);
	MUST(!ibv_wr_complete(a.qp_ex));
	succeed(&b);
	MUST(is_all(b.buffer + 1000, 9, 100));
}

static void fenced_overwrite(void)
{
	b.buffer[0] = 9;
	post(IBV_WR_RDMA_READ, 0, 1, 0);
	post(IBV_WR_RDMA_WRITE, 1000, 100, SIGNALED | FENCE);
	succeed(&a);
	MUST(a.buffer[0] == 9);
}

/* The READ cannot finish until this thread has posted the receive. */
static void fenced_behind_a_message(void)
{
	b.buffer[0] = 9;
	post(IBV_WR_SEND, 2000, 8, 0);
	post(IBV_WR_RDMA_READ, 0, 8, 0);
	post(IBV_WR_RDMA_WRITE, 1000, 8, SIGNALED | FENCE);
	post_receive(&b, 100, 8);
	succeed(&a);
	MUST(a.buffer[0] == 9);
}

static void filled_within_the_batch(void)
{
	ibv_wr_start(a.qp_ex);
	ibv_wr_send(a.qp_ex);
	ibv_wr_set_sge(a.qp_ex, a.mr->lkey, (uintptr_t)a.buffer, 100);
	ibv_wr_abort(a.qp_ex);

	post_receive(&b, 0, 100);
	ibv_wr_start(a.qp_ex);
	a.qp_ex->wr_flags = SIGNALED;
	ibv_wr_send(a.qp_ex);
	ibv_wr_set_sge(a.qp_ex, a.mr->lkey, (uintptr_t)a.buffer, 100);
	memset(a.buffer, 5, 100);
	MUST(!ibv_wr_complete(a.qp_ex));
	succeed(&a);
	succeed(&b);
	MUST(is_all(b.buffer, 5, 100));
}

static void reply_into_the_request(void)
{
	struct ibv_sge sge = { (uintptr_t)b.buffer, 100, b.mr->lkey };
	struct ibv_send_wr *bad, reply = { 1, NULL, &sge, 1, IBV_WR_SEND, SIGNALED };

	memset(a.buffer, 1, 100);
	post_receive(&b, 0, 100);
	post_receive(&a, 0, 100);
	post(IBV_WR_SEND, 0, 100, 0);
	succeed(&b);
	MUST(is_all(b.buffer, 1, 100));
	memset(b.buffer, 2, 100);
	MUST(!ibv_post_send(b.qp, &reply, &bad));
	succeed(&a);
	MUST(is_all(a.buffer, 2, 100));
}

static void receives_for_immediates(void)
{
	for (int i = 0; i < 3; i++)
		post_receive(&b, 0, 100);
	memset(a.buffer, 4, 100);
	post(IBV_WR_RDMA_WRITE_WITH_IMM, 0, 100, SIGNALED);
	succeed(&b);
	MUST(is_all(b.buffer, 4, 100));
}

static void atomics_to_one_place(void)
{
	for (int i = 1; i <= 4; i++)
		post(IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8, i == 4 ? SIGNALED : 0);
	succeed(&a);
	MUST(*(uint64_t *)b.buffer == 4);
}

static void datagrams_share_their_grh(void)
{
	for (int i = 0; i < 2; i++) {
		struct ibv_sge sges[] = {
			{ (uintptr_t)b.buffer, 40, b.mr->lkey },
			{ (uintptr_t)b.buffer + 100 * (i + 1), 100, b.mr->lkey },
		};
		struct ibv_recv_wr *bad, wr = { i, NULL, sges, 2 };

		MUST(!ibv_post_recv(b.qp, &wr, &bad));
	}
	memset(a.buffer, 3, 100);
	post(IBV_WR_SEND, 0, 100, SIGNALED);
	succeed(&b);
	MUST(is_all(b.buffer + 100, 3, 100));
}

static void posts_until_full(void)
{
	unsigned int posted = 0, completed = 0;

	while (posted < 3 * a.cap.max_send_wr) {
		if (try_post(IBV_WR_RDMA_WRITE, posted, 0, 8, SIGNALED))
			MUST(succeed(&a).wr_id == completed++);
		else
			posted++;
	}
	MUST(completed == posted - a.cap.max_send_wr);
}

static void destroyed_with_requests(void)
{
	post_receive(&a, 1000, 100);
	post(IBV_WR_RDMA_WRITE, 0, 100, SIGNALED);
	rdma_destroy_qp(a.id);
	a.buffer[0] = 1;
	MUST(!ibv_dereg_mr(a.mr) && !munmap(a.buffer, LEN) && !ibv_destroy_cq(a.cq) &&
	     !ibv_destroy_comp_channel(a.channel) && !ibv_dealloc_pd(a.pd));
}

static void freed_after_disconnect(void)
{
	post_receive(&a, 0, 100);
	MUST(!rdma_disconnect(a.id));
	MUST(!ibv_dereg_mr(a.mr) && !munmap(a.buffer, LEN));
	MUST(await(&a).status == IBV_WC_WR_FLUSH_ERR);
}

static void polled_after_the_flush(void)
{
	memset(a.buffer, 6, 100);
	post_receive(&b, 0, 100);
	post(IBV_WR_SEND, 0, 100, SIGNALED);
	succeed(&a);
	set_state(&b, IBV_QPS_ERR);
	succeed(&b);
	MUST(is_all(b.buffer, 6, 100));
}

static void dead_peer(void)
{
	set_state(&b, IBV_QPS_RESET);
	post(IBV_WR_RDMA_WRITE, 0, 100, SIGNALED);
	post(IBV_WR_RDMA_WRITE, 100, 100, SIGNALED);
	MUST(await(&a).status == IBV_WC_RETRY_EXC_ERR);
	a.buffer[100] = 1;
	MUST(!ibv_dereg_mr(a.mr));
}

static void unmapped_and_registered_again(void)
{
	struct ibv_mr *old = a.mr;

	munmap(a.buffer, LEN);
	use_memory(&a, memset(map(a.buffer, LEN), 7, 100), LEN, 0);
	post_receive(&b, 0, 100);
	post(IBV_WR_SEND, 0, 100, SIGNALED);
	MUST(!ibv_dereg_mr(old));
	succeed(&b);
	MUST(is_all(b.buffer, 7, 100));
}

static void other_half_unmapped(void)
{
	post(IBV_WR_RDMA_WRITE, 0, 100, SIGNALED);
	munmap(a.buffer + LEN / 2, LEN / 2);
	succeed(&a);
	post(IBV_WR_RDMA_WRITE, 0, LEN / 2, SIGNALED);
	succeed(&a);
}

/* The allocator keeps the pages, so the region is still good. */
static void cached_across_small_free(void)
{
	unsigned char *block = malloc(200);
	uintptr_t address = (uintptr_t)block;

	use_memory(&a, block, 200, 0);
	free(block);
	a.buffer = malloc(200);
	MUST((uintptr_t)a.buffer == address);
	post(IBV_WR_RDMA_WRITE, 0, 200, SIGNALED);
	succeed(&a);
}

static void protected_by_the_program(void)
{
	memset(a.buffer, 8, 100);
	post_receive(&b, 0, 100);
	MUST(!mprotect(a.buffer, LEN, PROT_NONE) && !mprotect(b.buffer, LEN, PROT_READ));
	post(IBV_WR_SEND, 0, 100, SIGNALED);
	succeed(&a);
	succeed(&b);
	MUST(is_all(b.buffer, 8, 100));
}

static void polled_after_arming(void)
{
	struct ibv_wc wc;

	post(IBV_WR_RDMA_WRITE, 0, 8, SIGNALED);
	ibv_req_notify_cq(a.cq, 0);
	if (try_poll(&a, &wc))
		return;
	await_event(&a);
	ibv_ack_cq_events(a.cq, 1);
	succeed(&a);
}

static void events_acknowledged_together(void)
{
	for (int i = 0; i < 5; i++) {
		ibv_req_notify_cq(a.cq, 0);
		post(IBV_WR_RDMA_WRITE, 0, 8, SIGNALED);
		await_event(&a);
		succeed(&a);
	}
	ibv_ack_cq_events(a.cq, 5);
	rdma_destroy_qp(a.id);
	MUST(!ibv_destroy_cq(a.cq));
}

static void child_frees_its_copy(void)
{
	int status;

	post_receive(&b, 0, 100);
	if (!fork()) {
		munmap(b.buffer, LEN);
		exit(0);
	}
	MUST(wait(&status) > 0 && !status);
}

/* Each thread has a slot of its own, and whichever polls a completion frees that one's slot. */
static void *send_from_slot(void *argument)
{
	static bool busy[4];
	size_t slot = (size_t)argument;
	struct ibv_wc wc;

	for (int i = 0; i < MESSAGES; i++) {
		a.buffer[slot] = i;
		__atomic_store_n(&busy[slot], true, __ATOMIC_SEQ_CST);
		post(IBV_WR_RDMA_WRITE, slot, 1, SIGNALED);
		while (__atomic_load_n(&busy[slot], __ATOMIC_SEQ_CST)) {
			if (try_poll(&a, &wc))
				__atomic_store_n(&busy[wc.wr_id], wc.status, __ATOMIC_SEQ_CST);
			else
				usleep(50);
		}
	}
	return NULL;
}

static void threads_share_a_qp(void)
{
	pthread_t threads[4];

	for (size_t i = 0; i < 4; i++)
		MUST(!pthread_create(&threads[i], NULL, send_from_slot, (void *)i));
	for (size_t i = 0; i < 4; i++)
		MUST(!pthread_join(threads[i], NULL));
}

/* However their bytes are placed, all of each WRITE is there before the next request. */
static void writes_of_every_shape(void)
{
	static const uint32_t lengths[] = { 9, 1024, 1025, 1032, 2048, 4097, 70001, LEN - 8 };

	for (size_t i = 0; i < sizeof(lengths) / sizeof(*lengths); i++) {
		for (uint32_t j = 0; j < lengths[i]; j++)
			a.buffer[j] = j % 251 + i;
		post_receive(&b, LEN - 8, 8);
		post(IBV_WR_RDMA_WRITE, 0, lengths[i], 0);
		post(IBV_WR_SEND, 0, 1, SIGNALED);
		succeed(&b);
		MUST(!memcmp(a.buffer, b.buffer, lengths[i]));
		succeed(&a);
	}
}

/* One WRITE at a time, since the worst case does not hold back a stream. */
static void writes_until_told(void)
{
	for (uint8_t value = 0; access("enough", F_OK); value++) {
		memset(a.buffer, value, 64);
		post(IBV_WR_RDMA_WRITE, 0, 64, SIGNALED);
		succeed(&a);
		MUST(is_all(b.buffer, value, 64));
	}
}

const struct program correct[] = {
	PROGRAM(reused_after_completion, 0), VARIANT(reused_after_completion, srq, WITH_SRQ),
	VARIANT(reused_after_completion, extended, EXTENDED), PROGRAM(inline_reused_at_once, 0),
	VARIANT(inline_reused_at_once, extended, EXTENDED), PROGRAM(unsignaled_covered, 0),
	PROGRAM(one_buffer_sent_often, 0), PROGRAM(neighbours_changed, 0), PROGRAM(scattered, 0),
	PROGRAM(fenced_forward, 0), VARIANT(fenced_forward, extended, EXTENDED),
	PROGRAM(fenced_in_one_list, 0), PROGRAM(fenced_in_one_batch, EXTENDED),
	PROGRAM(fenced_overwrite, 0), PROGRAM(fenced_behind_a_message, ROCE),
	PROGRAM(filled_within_the_batch, EXTENDED), PROGRAM(reply_into_the_request, 0),
	PROGRAM(receives_for_immediates, ROCE), PROGRAM(atomics_to_one_place, ROCE),
	PROGRAM(datagrams_share_their_grh, DATAGRAMS), PROGRAM(posts_until_full, 0),
	VARIANT(posts_until_full, extended, EXTENDED), PROGRAM(destroyed_with_requests, 0),
	PROGRAM(freed_after_disconnect, 0), PROGRAM(polled_after_the_flush, ROCE),
	PROGRAM(dead_peer, ROCE), PROGRAM(unmapped_and_registered_again, 0),
	PROGRAM(other_half_unmapped, 0), PROGRAM(cached_across_small_free, 0),
	PROGRAM(protected_by_the_program, 0), PROGRAM(polled_after_arming, 0),
	PROGRAM(events_acknowledged_together, 0), PROGRAM(child_frees_its_copy, 0),
	PROGRAM(threads_share_a_qp, 0), VARIANT(threads_share_a_qp, extended, EXTENDED),
	PROGRAM(writes_of_every_shape, 0), PROGRAM(writes_until_told, RACY),
	{}
};
