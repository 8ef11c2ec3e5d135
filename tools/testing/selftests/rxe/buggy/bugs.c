// SPDX-License-Identifier: GPL-2.0-only
/* Programs with one mistake each. */
#include <sys/socket.h>

#include "ends.h"

/* The other end is another process. */
static void no_receive(void)
{
	int channel[2];
	struct end far;
	pid_t child;

	MUST(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel));
	child = fork();
	if (!child)
		a = b;
	open_end(&a, IBV_QPT_RC);
	a.attr.dest_qp_num = a.qp->qp_num;
	MUST(write(channel[!child], &a, sizeof(a)) > 0);
	MUST(read(channel[!child], &far, sizeof(far)) > 0);
	aim(&a, &far.gid, far.attr.dest_qp_num);
	connect_end(&a);
	if (!child)
		pause();
	printf("a=%u b=%u child=%d\n", a.qp->qp_num, a.attr.dest_qp_num, child);
	post_plain(IBV_WR_SEND, 8);
}

static void connect_and_send(uint32_t len)
{
	connect_both();
	post_receive(0, BUFFER_LEN);
	post_plain(IBV_WR_SEND, len);
}

static void wrong_psn(void)
{
	open_both(IBV_QPT_RC);
	b.attr.rq_psn = 200000;
	connect_and_send(8);
}

static void wrong_qpn(void)
{
	open_both(IBV_QPT_RC);
	a.attr.dest_qp_num = 9999;
	connect_and_send(8);
	complete(&a);
}

static void wrong_qpn_at_peer(void)
{
	open_both(IBV_QPT_RC);
	b.attr.dest_qp_num = 9999;
	connect_and_send(8);
}

static void wrong_mtu(void)
{
	open_both(IBV_QPT_RC);
	b.attr.path_mtu = IBV_MTU_512;
	connect_and_send(3000);
	complete(&a);
}

/* What fits the netdev goes through. */
static void mtu_above_netdev(void)
{
	open_both(IBV_QPT_RC);
	a.attr.path_mtu = IBV_MTU_4096;
	b.attr.path_mtu = IBV_MTU_4096;
	connect_and_send(1400);
	complete(&a);
	post_plain(IBV_WR_RDMA_WRITE, 8192);
	complete(&a);
}

static void wrong_qkey(void)
{
	struct request request;

	start(IBV_QPT_UD);
	post_receive(0, 100);
	prepare(&request, IBV_WR_SEND, 8)->wr.ud.remote_qkey = 0x2222;
	post(&request.wr);
	complete(&a);
}

static void datagram_without_receive(void)
{
	start(IBV_QPT_UD);
	post_plain(IBV_WR_SEND, 8);
	complete(&a);
}

static void datagram_to_nobody(void)
{
	start(IBV_QPT_UD);
	a.attr.dest_qp_num = 9999;
	post_plain(IBV_WR_SEND, 8);
	complete(&a);
}

static void long_datagram(void)
{
	start(IBV_QPT_UD);
	post_receive(0, BUFFER_LEN);
	post_plain(IBV_WR_SEND, 5000);
	complete(&a);
}

static void peer_not_ready(void)
{
	open_both(IBV_QPT_RC);
	connect_end(&a);
	post_plain(IBV_WR_RDMA_WRITE, 8);
}

static void peer_gone(void)
{
	start(IBV_QPT_RC);
	MUST(!ibv_destroy_qp(b.qp));
	post_plain(IBV_WR_RDMA_WRITE, 8);
	complete(&a);
}

/* It counts on more retries than it has asked for. */
static void slow_peer(void)
{
	struct ibv_wc wc;

	open_both(IBV_QPT_RC);
	a.attr.timeout = 10;
	connect_end(&a);
	post_plain(IBV_WR_RDMA_WRITE, 8);
	if (poll_for(&a, &wc, 1000)) {
		printf("a: status=%d vendor_err=%u\n", wc.status, wc.vendor_err);
		return;
	}
	connect_end(&b);
	complete(&a);
}

static void nothing_signaled(void)
{
	struct ibv_send_wr *bad;
	struct request request;
	int posted;

	start(IBV_QPT_RC);
	prepare(&request, IBV_WR_RDMA_WRITE, 8)->send_flags = 0;
	for (posted = 0; posted < DEPTH && !ibv_post_send(a.qp, &request.wr, &bad); posted++)
		usleep(2000);
	printf("posted=%d\n", posted);
}

static void unpolled_cq(void)
{
	start(IBV_QPT_RC);
	for (int i = 0; i < 3; i++)
		post_plain(IBV_WR_RDMA_WRITE, 8);
}

static void small_cq(void)
{
	a.cqe = 1;
	unpolled_cq();
}

static void write_with(uint32_t rkey, uint32_t offset)
{
	struct request request;

	post_receive(0, 8);
	prepare(&request, IBV_WR_RDMA_WRITE, 8)->wr.rdma.rkey = rkey;
	request.wr.wr.rdma.remote_addr += offset;
	post(&request.wr);
	complete(&a);
	complete(&b);
}

static void bad_key(void)
{
	start(IBV_QPT_RC);
	write_with(b.mr->rkey ^ 1, 0);
}

static void bad_range(void)
{
	start(IBV_QPT_RC);
	write_with(b.mr->rkey, BUFFER_LEN - 4);
}

static void bad_rights(void)
{
	start(IBV_QPT_RC);
	write_with(ibv_reg_mr(b.pd, b.buffer, BUFFER_LEN, IBV_ACCESS_REMOTE_READ)->rkey, 0);
}

static void bad_pd(void)
{
	start(IBV_QPT_RC);
	write_with(ibv_reg_mr(ibv_alloc_pd(b.context), b.buffer, BUFFER_LEN, ALL_ACCESS)->rkey, 0);
}

static void bad_local_key(void)
{
	struct request request;

	start(IBV_QPT_RC);
	prepare(&request, IBV_WR_ATOMIC_FETCH_AND_ADD, 8)->sg_list->lkey = 0;
	post(&request.wr);
	complete(&a);
	printf("remote=%d\n", (int)*(uint64_t *)b.buffer);
}

static void both_keys_bad(void)
{
	struct request request;

	start(IBV_QPT_RC);
	prepare(&request, IBV_WR_RDMA_READ, 8)->sg_list->lkey = 0;
	request.wr.wr.rdma.rkey ^= 1;
	post(&request.wr);
	complete(&a);
}

static void reused_buffer(void)
{
	start(IBV_QPT_RC);
	post_receive(0, 100);
	memset(a.buffer, 'A', 100);
	post_plain(IBV_WR_SEND, 100);
	memset(a.buffer, 'B', 100);
	complete(&a);
	complete(&b);
	printf("received=%c\n", b.buffer[99]);
}

/* It takes the peer's having the message for its own completion. */
static void completion_assumed(void)
{
	/* From the post until a strict device completes it. */
	const long strict_delay_us = 3000;
	struct ibv_wc wc;
	int completions;
	long posted;

	start(IBV_QPT_RC);
	/* A try in which this process was preempted for the whole delay shows nothing. */
	do {
		post_receive(0, 8);
		posted = now_us();
		post_plain(IBV_WR_SEND, 8);
		while (!ibv_poll_cq(b.cq, 1, &wc))
			usleep(100);
		usleep(200);
		completions = ibv_poll_cq(a.cq, 1, &wc);
	} while (completions && now_us() - posted >= strict_delay_us);
	printf("completions=%d\n", completions);
	MUST(!ibv_destroy_qp(a.qp));
}

static void too_many_reads(void)
{
	struct request reads[4];

	open_both(IBV_QPT_RC);
	b.attr.max_dest_rd_atomic = 3;
	connect_both();
	for (int i = 0; i < 4; i++)
		prepare(&reads[i], IBV_WR_RDMA_READ, 8)->next = i < 3 ? &reads[i + 1].wr : NULL;
	post(&reads[0].wr);
	for (int i = 0; i < 4; i++)
		complete(&a);
}

static void read_then_write(unsigned int flags)
{
	struct request read, write;

	start(IBV_QPT_RC);
	b.buffer[0] = 'O';
	a.buffer[100] = 'N';
	prepare(&write, IBV_WR_RDMA_WRITE, 8)->sg_list->addr += 100;
	write.wr.send_flags |= flags;
	prepare(&read, IBV_WR_RDMA_READ, 8)->next = &write.wr;
	post(&read.wr);
	complete(&a);
	complete(&a);
	printf("read=%c\n", a.buffer[0]);
}

static void unfenced_write(void)
{
	read_then_write(0);
}

static void fenced_write(void)
{
	read_then_write(IBV_SEND_FENCE);
}

static void forward_a_read(unsigned int flags)
{
	struct request read, send;

	start(IBV_QPT_RC);
	post_receive(100, 8);
	a.buffer[0] = 'O';
	b.buffer[0] = 'N';
	prepare(&send, IBV_WR_SEND, 8)->send_flags |= flags;
	prepare(&read, IBV_WR_RDMA_READ, 8)->next = &send.wr;
	post(&read.wr);
	complete(&a);
	complete(&a);
	complete(&b);
	printf("received=%c\n", b.buffer[100]);
}

static void unfenced_send(void)
{
	forward_a_read(0);
}

static void fenced_send(void)
{
	forward_a_read(IBV_SEND_FENCE);
}

const struct program bugs[] = {
	PROGRAM(no_receive), PROGRAM(wrong_psn), PROGRAM(wrong_qpn), PROGRAM(wrong_qpn_at_peer),
	PROGRAM(wrong_mtu), PROGRAM(mtu_above_netdev), PROGRAM(wrong_qkey),
	PROGRAM(datagram_without_receive), PROGRAM(datagram_to_nobody), PROGRAM(long_datagram),
	PROGRAM(peer_not_ready), PROGRAM(peer_gone), PROGRAM(slow_peer), PROGRAM(nothing_signaled),
	PROGRAM(unpolled_cq), PROGRAM(small_cq), PROGRAM(bad_key),
	PROGRAM(bad_range), PROGRAM(bad_rights), PROGRAM(bad_pd), PROGRAM(bad_local_key),
	PROGRAM(both_keys_bad), PROGRAM(reused_buffer), PROGRAM(completion_assumed),
	PROGRAM(too_many_reads), PROGRAM(unfenced_write), PROGRAM(fenced_write),
	PROGRAM(unfenced_send), PROGRAM(fenced_send),
	{}
};
