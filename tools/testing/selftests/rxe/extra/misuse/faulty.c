// SPDX-License-Identifier: GPL-2.0-only
/* Programs with one mistake each. Most of them get the right data on a soft device. */
#include "pair.h"

static void send_changed(void)
{
	post_receive(&b, 0, 100);
	post(IBV_WR_SEND, 0, 100, SIGNALED); /* the post */
	a.buffer[0] = 1;
	succeed(&a); /* the poll */
}

static void last_byte_changed(void)
{
	post(IBV_WR_RDMA_WRITE, 0, LEN, SIGNALED);
	a.buffer[LEN - 1] = 1;
	succeed(&a);
}

/* The device is done with the buffer, but the program has not been told. */
static void changed_after_delivery(void)
{
	post_receive(&b, 0, 100);
	post(IBV_WR_SEND, 0, 100, SIGNALED);
	succeed(&b);
	a.buffer[50] = 1;
	succeed(&a);
}

static void unsignaled_changed(void)
{
	post(IBV_WR_RDMA_WRITE, 0, 100, 0);
	a.buffer[0] = 1;
	post(IBV_WR_RDMA_WRITE, 1000, 100, SIGNALED);
	succeed(&a);
}

static void changed_and_never_polled(void)
{
	post(IBV_WR_RDMA_WRITE, 0, 100, 0);
	a.buffer[0] = 1;
}

static void refilled_and_restored(void)
{
	post(IBV_WR_RDMA_WRITE, 0, 100, 0);
	a.buffer[0] = 1;
	post(IBV_WR_RDMA_WRITE, 0, 100, SIGNALED);
	a.buffer[0] = 0;
	succeed(&a);
}

static void second_sge_changed(void)
{
	struct ibv_sge sges[] = {
		{ (uintptr_t)a.buffer, 10, a.mr->lkey },
		{ (uintptr_t)a.buffer + 500, 10, a.mr->lkey },
	};
	struct ibv_send_wr *bad, wr = { 1, NULL, sges, 2, IBV_WR_SEND, SIGNALED };

	post_receive(&b, 0, 100);
	MUST(!ibv_post_send(a.qp, &wr, &bad));
	a.buffer[505] = 1;
	succeed(&a);
}

static void scribble(void)
{
	a.buffer[7] = 1;
}

static void changed_by_a_thread(void)
{
	post(IBV_WR_RDMA_WRITE, 0, 100, SIGNALED);
	in_thread(scribble);
	succeed(&a);
}

static void send_freed(void)
{
	use_memory(&a, calloc(1, 1000), 1000, 0);
	post(IBV_WR_RDMA_WRITE, 0, 1000, SIGNALED);
	free(a.buffer);
	succeed(&a);
}

static void send_reallocated(void)
{
	use_memory(&a, calloc(1, 1000), 1000, 0);
	post(IBV_WR_RDMA_WRITE, 0, 1000, SIGNALED);
	a.buffer = realloc(a.buffer, 64 * LEN);
	succeed(&a);
}

static void receive_freed(void)
{
	use_memory(&b, calloc(1, 1000), 1000, ALL_ACCESS);
	post_receive(&b, 0, 1000);
	free(b.buffer);
}

/* The message then covers what was written. */
static void receive_written(void)
{
	post_receive(&b, 0, 100);
	b.buffer[3] = 1;
	post(IBV_WR_SEND, 0, 100, SIGNALED);
	succeed(&b);
}

static void receive_written_in_vain(void)
{
	post_receive(&b, 0, 100);
	b.buffer[3] = 1;
}

static void read_written(void)
{
	post(IBV_WR_RDMA_READ, 0, 100, SIGNALED);
	a.buffer[3] = 1;
	succeed(&a);
}

static void receive_twice(void)
{
	post_receive(&b, 0, 100);
	post_receive(&b, 0, 100);
}

static void receives_overlap(void)
{
	post_receive(&b, 0, 100);
	post_receive(&b, 99, 100);
	post(IBV_WR_SEND, 0, 100, SIGNALED);
	succeed(&b);
}

static void read_twice(void)
{
	post(IBV_WR_RDMA_READ, 0, 100, 0);
	post(IBV_WR_RDMA_READ, 0, 100, SIGNALED);
	succeed(&a);
}

static void deregistered_under_send(void)
{
	post(IBV_WR_RDMA_WRITE, 0, 100, SIGNALED);
	ibv_dereg_mr(a.mr);
}

static void deregistered_under_receive(void)
{
	post_receive(&b, 0, 100);
	ibv_dereg_mr(b.mr);
}

static void unmapped_under_send(void)
{
	post(IBV_WR_RDMA_WRITE, 0, 100, SIGNALED);
	munmap(a.buffer, LEN);
	succeed(&a);
}

static void unmapped_under_receive(void)
{
	post_receive(&b, 0, 100);
	munmap(b.buffer, LEN);
	post(IBV_WR_SEND, 0, 100, SIGNALED);
	succeed(&b);
}

static void write_once(void)
{
	post(IBV_WR_RDMA_WRITE, 0, 100, SIGNALED);
	await(&a);
}

static void cached_across_munmap(void)
{
	munmap(a.buffer, LEN);
	map(a.buffer, LEN);
	write_once();
}

static void cached_across_map_fixed(void)
{
	map(a.buffer, LEN);
	write_once();
}

static void cached_across_mremap(void)
{
	void *elsewhere = map(NULL, LEN);

	MUST(mremap(a.buffer, LEN, LEN, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere) == elsewhere);
	write_once();
}

static void cached_across_madvise(void)
{
	MUST(!madvise(a.buffer, LEN, MADV_DONTNEED));
	write_once();
}

/* malloc() maps a block of this size, and free() unmaps it. */
static void cached_across_free(void)
{
	use_memory(&a, malloc(4 * LEN), 4 * LEN, 0);
	free(a.buffer);
	write_once();
}

static void cached_at_the_target(void)
{
	map(b.buffer, LEN);
	write_once();
}

static void key_after_deregistration(void)
{
	struct ibv_mr copy = *a.mr;

	ibv_dereg_mr(a.mr);
	a.mr = &copy;
	post(IBV_WR_RDMA_WRITE, 0, 100, SIGNALED);
}

static void wrong_lkey(void)
{
	a.mr->lkey ^= 0x55555500;
	post(IBV_WR_RDMA_WRITE, 0, 100, SIGNALED);
}

static void past_the_region(void)
{
	post(IBV_WR_RDMA_WRITE, LEN - 99, 100, SIGNALED);
}

static void receive_without_right(void)
{
	use_memory(&b, b.buffer, LEN, 0);
	post_receive(&b, 0, 100);
}

static void wrong_pd(void)
{
	a.mr = ibv_reg_mr(b.pd, a.buffer, LEN, ALL_ACCESS);
	post(IBV_WR_RDMA_WRITE, 0, 100, SIGNALED);
}

static void wrong_rkey(void)
{
	b.mr->rkey ^= 0x55555500;
	post(IBV_WR_RDMA_WRITE, 0, 100, SIGNALED);
}

static void write_without_right(void)
{
	use_memory(&b, b.buffer, LEN, IBV_ACCESS_REMOTE_READ);
	post(IBV_WR_RDMA_WRITE, 0, 100, SIGNALED);
}

static void receive_too_short(void)
{
	post_receive(&b, 0, 10);
	post(IBV_WR_SEND, 0, 100, SIGNALED);
	await(&b);
}

static void never_polled(void)
{
	for (int i = 0; i < 100; i++)
		try_post(IBV_WR_RDMA_WRITE, 0, 0, 8, SIGNALED);
}

static void never_signaled(void)
{
	struct ibv_wc wc;

	for (int i = 0; i < 100 && !try_post(IBV_WR_RDMA_WRITE, i, 0, 8, 0); i++)
		try_poll(&a, &wc);
}

static void sends_overflow_cq(void)
{
	for (int i = 0; i <= a.cq->cqe; i++)
		post(IBV_WR_RDMA_WRITE, 0, 8, SIGNALED);
}

static void receives_overflow_cq(void)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	for (int i = 0; i <= b.cq->cqe; i++) {
		post_receive(&b, 8 * i, 8);
		post(IBV_WR_SEND, 0, 8, SIGNALED);
		if (i < b.cq->cqe)
			succeed(&a);
	}
	while (!ibv_query_qp(b.qp, &attr, IBV_QP_STATE, &init) && attr.qp_state != IBV_QPS_ERR)
		usleep(100);
}

static void unfenced_forward(void)
{
	post_receive(&b, 1000, 100);
	post(IBV_WR_RDMA_READ, 0, 100, 0);
	post(IBV_WR_SEND, 0, 100, SIGNALED);
	succeed(&a);
}

static void unfenced_overwrite(void)
{
	post(IBV_WR_RDMA_READ, 0, 100, 0);
	post(IBV_WR_RDMA_WRITE, 1000, 100, SIGNALED);
	succeed(&a);
}

static void fenced_but_inline(void)
{
	post(IBV_WR_RDMA_READ, 0, 16, 0);
	post(IBV_WR_RDMA_WRITE, 0, 16, SIGNALED | IBV_SEND_FENCE | IBV_SEND_INLINE);
	succeed(&a);
}

static void armed_after_the_post(void)
{
	post(IBV_WR_RDMA_WRITE, 0, 8, SIGNALED);
	ibv_req_notify_cq(a.cq, 0);
	await_event(&a);
	ibv_ack_cq_events(a.cq, 1);
	MUST(succeed(&a).wr_id == 0);
}

/* A later READ's completion proves that the message has been received. */
static void armed_after_the_message(void)
{
	post_receive(&b, 1000, 8);
	post(IBV_WR_SEND, 0, 8, 0);
	post(IBV_WR_RDMA_READ, 100, 8, SIGNALED);
	succeed(&a);
	ibv_req_notify_cq(b.cq, 0);
	await_event(&b);
	ibv_ack_cq_events(b.cq, 1);
	MUST(succeed(&b).wr_id == 1000);
}

static void never_armed(void)
{
	post(IBV_WR_RDMA_WRITE, 0, 8, SIGNALED);
	await_event(&a);
	ibv_ack_cq_events(a.cq, 1);
	succeed(&a);
}

static void get_one_event(void)
{
	ibv_req_notify_cq(a.cq, 0);
	post(IBV_WR_RDMA_WRITE, 0, 8, SIGNALED);
	await_event(&a);
	succeed(&a);
}

static void event_unacknowledged(void)
{
	get_one_event();
	rdma_destroy_qp(a.id);
	MUST(!ibv_destroy_cq(a.cq));
}

static void event_unacknowledged_at_exit(void)
{
	get_one_event();
}

static void event_acknowledged_twice(void)
{
	get_one_event();
	ibv_ack_cq_events(a.cq, 2);
}

static void async_event_unacknowledged(void)
{
	struct ibv_async_event event;

	set_state(&b, IBV_QPS_ERR);
	while (!ibv_get_async_event(b.qp->context, &event) &&
	       event.event_type != IBV_EVENT_QP_LAST_WQE_REACHED)
		ibv_ack_async_event(&event);
	MUST(!ibv_destroy_qp(b.qp));
}

static void cq_in_use(void)
{
	MUST(ibv_destroy_cq(a.cq));
}

static void pd_in_use(void)
{
	MUST(ibv_dealloc_pd(a.pd));
}

static void ah_in_use(void)
{
	post(IBV_WR_SEND, 0, 8, SIGNALED);
	ibv_destroy_ah(a.ah);
}

static void qp_destroyed_twice(void)
{
	ibv_destroy_qp(a.qp);
	MUST(ibv_destroy_qp(a.qp));
}

/* The second region would get the first one's address. */
static void region_deregistered_twice(void)
{
	struct ibv_mr *old = a.mr;

	ibv_dereg_mr(old);
	use_memory(&a, a.buffer, LEN, 0);
	MUST(ibv_dereg_mr(old));
}

static void post_after_destroy(void)
{
	ibv_destroy_qp(a.qp);
	MUST(try_post(IBV_WR_RDMA_WRITE, 0, 0, 8, SIGNALED) == EINVAL);
}

/* Only AddressSanitizer can see this read. */
static void receive_read_early(void)
{
	post_receive(&b, 0, 128);
	fprintf(stderr, "%d\n", b.buffer[64]); /* the early read */
}

/* Exits with 3 if the rest of the message is not there with its last byte. */
static void poll_last_byte(uint32_t length)
{
	volatile unsigned char *bytes = b.buffer;

	for (int value = 1; value <= 4; value++) {
		memset(a.buffer, value, length);
		post(IBV_WR_RDMA_WRITE, 0, length, SIGNALED);
		while (bytes[length - 1] != value)
			continue;
		if (bytes[0] != value)
			_exit(3);
		succeed(&a);
	}
}

static void last_byte_of_a_packet(void)
{
	poll_last_byte(64);
}

static void last_byte_of_a_message(void)
{
	poll_last_byte(65537);
}

/* Exits with 3 if the peer's having the message does not mean that the send has completed. */
static void completion_assumed(void)
{
	struct ibv_wc wc;

	post_receive(&b, 0, 8);
	post(IBV_WR_SEND, 0, 8, SIGNALED);
	while (!try_poll(&b, &wc))
		continue;
	if (!try_poll(&a, &wc))
		_exit(3);
}

const struct program faulty[] = {
	PROGRAM(send_changed, 0), VARIANT(send_changed, extended, EXTENDED),
	VARIANT(send_changed, datagram, DATAGRAMS), PROGRAM(last_byte_changed, 0),
	PROGRAM(changed_after_delivery, 0), PROGRAM(unsignaled_changed, 0),
	PROGRAM(changed_and_never_polled, 0), PROGRAM(refilled_and_restored, 0),
	PROGRAM(second_sge_changed, 0), PROGRAM(changed_by_a_thread, 0), PROGRAM(send_freed, 0),
	PROGRAM(send_reallocated, 0), PROGRAM(receive_freed, 0), PROGRAM(receive_written, 0),
	VARIANT(receive_written, srq, WITH_SRQ), VARIANT(receive_written, extended, EXTENDED),
	PROGRAM(receive_written_in_vain, 0), PROGRAM(read_written, 0),
	VARIANT(read_written, extended, EXTENDED), PROGRAM(receive_twice, 0),
	VARIANT(receive_twice, srq, WITH_SRQ), PROGRAM(receives_overlap, 0), PROGRAM(read_twice, 0),
	PROGRAM(deregistered_under_send, 0), PROGRAM(deregistered_under_receive, 0),
	VARIANT(deregistered_under_receive, srq, WITH_SRQ), PROGRAM(unmapped_under_send, 0),
	PROGRAM(unmapped_under_receive, 0), PROGRAM(cached_across_munmap, 0),
	PROGRAM(cached_across_map_fixed, 0), PROGRAM(cached_across_mremap, 0),
	PROGRAM(cached_across_madvise, 0), PROGRAM(cached_across_free, 0),
	PROGRAM(cached_at_the_target, ROCE), PROGRAM(key_after_deregistration, 0),
	PROGRAM(wrong_lkey, 0), VARIANT(wrong_lkey, extended, EXTENDED),
	PROGRAM(past_the_region, 0), PROGRAM(receive_without_right, 0), PROGRAM(wrong_pd, 0),
	PROGRAM(wrong_rkey, ROCE), PROGRAM(write_without_right, ROCE),
	PROGRAM(receive_too_short, ROCE), PROGRAM(never_polled, 0),
	VARIANT(never_polled, extended, EXTENDED), PROGRAM(never_signaled, 0),
	PROGRAM(sends_overflow_cq, SMALL_CQ), PROGRAM(receives_overflow_cq, SMALL_CQ | ROCE),
	PROGRAM(unfenced_forward, 0), VARIANT(unfenced_forward, extended, EXTENDED),
	PROGRAM(unfenced_overwrite, 0), PROGRAM(fenced_but_inline, 0),
	PROGRAM(armed_after_the_post, 0), VARIANT(armed_after_the_post, extended, EXTENDED),
	PROGRAM(armed_after_the_message, 0), PROGRAM(never_armed, 0),
	PROGRAM(event_unacknowledged, 0), PROGRAM(event_unacknowledged_at_exit, 0),
	PROGRAM(event_acknowledged_twice, 0), PROGRAM(async_event_unacknowledged, WITH_SRQ | ROCE),
	PROGRAM(cq_in_use, 0), PROGRAM(pd_in_use, 0), PROGRAM(ah_in_use, DATAGRAMS),
	PROGRAM(qp_destroyed_twice, 0), PROGRAM(region_deregistered_twice, 0),
	PROGRAM(post_after_destroy, 0), VARIANT(post_after_destroy, extended, EXTENDED),
	PROGRAM(receive_read_early, RACY), PROGRAM(last_byte_of_a_packet, RACY),
	PROGRAM(last_byte_of_a_message, RACY), PROGRAM(completion_assumed, RACY),
	{}
};
