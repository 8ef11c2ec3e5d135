// SPDX-License-Identifier: GPL-2.0-only
/* What an operator sees with dynamic debug off: the log, the trace, counters and resources. */
#include "endpoint.h"
#include "suites.h"
#include "system.h"

static struct endpoint a, b;

static void use_every_object(void)
{
	struct setup setup = default_setup(IBV_QPT_RC);
	struct ibv_srq_attr srq_attr = {};

	pair_open_default(&a, &b, IBV_QPT_UD);
	endpoint_close(&a);
	setup.srq = true;
	pair_open(&a, &b, &setup);
	pair_check_mix(&a, &b);
	CHECK_EQ(ibv_dealloc_mw(open_window(&a, 0, 8, ACCESS_REMOTE)), 0);
	CHECK_EQ(ibv_resize_cq(a.send_cq, 100), 0);
	CHECK_EQ(ibv_req_notify_cq(a.send_cq, 0), 0);
	CHECK_EQ(ibv_modify_srq(a.srq, &srq_attr, IBV_SRQ_LIMIT), 0);
	CHECK_EQ(ibv_query_srq(a.srq, &srq_attr), 0);
	CHECK_EQ(qp_state(&a), IBV_QPS_RTS);
	set_qp_state(&a, IBV_QPS_ERR);
	post_op(&a, IBV_WR_SEND, 8);
	EXPECT_SEND(&a, IBV_WC_WR_FLUSH_ERR);
	endpoint_close(&a);
}

static void success_is_silent(void)
{
	kernel_log();
	use_every_object();
	CHECK_EQ(count_lines(kernel_log(), "rxe"), 0);
}

static void success_is_traced(void)
{
	static const char *const verbs[] = {
		"alloc_ucontext", "dealloc_ucontext", "mmap", "alloc_pd", "dealloc_pd", "create_ah",
		"destroy_ah", "create_cq", "resize_cq", "req_notify_cq", "destroy_cq", "create_srq",
		"modify_srq", "query_srq", "destroy_srq", "create_qp", "modify_qp", "query_qp",
		"post_send", "destroy_qp", "alloc_mw", "dealloc_mw",
	};
	const char *near = options.near_device, *far = options.far_device;

	trace_start("rxe:*");
	use_every_object();
	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		AWAIT_TRACE(" %s: %s: [a-z]+#[0-9]+: .*result=0$", verbs[i], near);
	AWAIT_TRACE(" reg_user_mr: %s: mr#%u: key=%#x ", far, b.mr->lkey >> 8, b.mr->lkey);
	AWAIT_TRACE(" dereg_mr: %s: .*key=%#x ", near, b.remote.rkey);
	AWAIT_TRACE(" qp_state: %s: qp#%u: RTS -> ERR$", near, b.remote.qpn);
	AWAIT_TRACE(" post_wr: %s: qp#%u: wr_id=0x3 opcode=RDMA_READ", near, b.remote.qpn);
	AWAIT_TRACE(" complete_wr: %s: qp#%u: wr_id=0x3 .*SUCCESS$", near, b.remote.qpn);
	AWAIT_TRACE(" packet_tx: %s: RC_SEND_FIRST dest_qp=%u psn=%u length=1024$", near,
		    b.qp->qp_num, b.setup.psn);
	AWAIT_TRACE(" packet_rx: %s: RC_SEND_FIRST dest_qp=%u psn=%u ", far, b.qp->qp_num,
		    b.setup.psn);
}

/* A process that repeats a mistake gets one line in five seconds. */
static void error_storm_is_rate_limited(void)
{
	struct ibv_qp_attr attr = { .timeout = 32 };
	u64 since = now_ms();
	u32 calls = 0, lines;

	pair_open_default(&a, &b, IBV_QPT_RC);
	kernel_log();
	do {
		CHECK_LE(now_ms() - since, PATIENCE_MS);
		for (int i = 0; i < 500; i++, calls++)
			CHECK_EQ(ibv_modify_qp(a.qp, &attr, IBV_QP_TIMEOUT), EINVAL);
		lines = count_lines(kernel_log(), "modify_qp failed: -EINVAL: timeout 32 is above");
	} while (!lines);
	note("%u failures left %u lines", calls, lines);
	CHECK_LE(lines, (now_ms() - since) / 5000 + 1);
}

static u64 port_counter(const char *device, const char *name)
{
	return atoll(read_file("%s/%s", device_file(device, "ports/1/counters"), name));
}

/* UC, so that a slow machine cannot add retransmissions. */
static void counters_are_exact(void)
{
	/* Three packets, each with a BTH and an ICRC */
	const u32 packets = 3, bytes = 3000 + 3 * 16;
	const struct {
		u64 (*read)(const char *device, const char *name);
		const char *device, *name;
		u64 rise;
	} rows[] = {
		{ counter, options.near_device, "sent_pkts", packets },
		{ counter, options.near_device, "sent_bytes", bytes },
		{ counter, options.near_device, "rdma_sends", 1 },
		{ counter, options.far_device, "rcvd_pkts", packets },
		{ counter, options.far_device, "rcvd_bytes", bytes },
		{ counter, options.far_device, "rdma_recvs", 1 },
		{ port_counter, options.near_device, "port_xmit_packets", packets },
		{ port_counter, options.near_device, "port_xmit_data", bytes / 4 },
		{ port_counter, options.far_device, "port_rcv_packets", packets },
		{ port_counter, options.far_device, "port_rcv_data", bytes / 4 },
		{ port_counter, options.far_device, "port_rcv_errors", 0 },
	};
	u64 before[ARRAY_SIZE(rows)];

	pair_open_default(&a, &b, IBV_QPT_UC);
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		before[i] = rows[i].read(rows[i].device, rows[i].name);
	pair_check_works(&a, &b);
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		step("%s", rows[i].name);
		WAIT_UNTIL(rows[i].read(rows[i].device, rows[i].name) == before[i] + rows[i].rise);
	}
}

static void statistic_begins_like_mainline(void)
{
	static const char *const names[] = {
		"sent_pkts", "rcvd_pkts", "duplicate_request", "out_of_seq_request", "rcvd_rnr_err",
		"send_rnr_err", "rcvd_seq_err", "ack_deferred", "retry_exceeded_err",
		"retry_rnr_exceeded_err", "completer_retry_err", "send_err", "link_downed",
		"rdma_sends", "rdma_recvs",
	};
	const char *link = text("%s/1", options.near_device), *regex = link;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		regex = text("%s %s [0-9]+", regex, names[i]);
	CHECK_EQ(count_lines(COMMAND("rdma", "statistic", "show", "link", link), regex), 1);
}

static void resource_shows_a_qp(void)
{
	const char *shown;
	struct request rq;

	pair_open_default(&a, &b, IBV_QPT_RC);
	/* A round trip is measured only where nothing had to be sent again. */
	do {
		pair_check_works(&a, &b);
		CHECK_LE(a.sends_posted, 50);
		shown = qp_resource(options.near_device, a.qp->qp_num);
	} while (!number_after(shown, "_rtt_us "));
	CHECK_EQ(number_after(shown, "next_psn "), (a.setup.psn + 3 * a.sends_posted) & PSN_MASK);
	CHECK_EQ(number_after(shown, "_unacked_psn "), number_after(shown, "next_psn "));
	CHECK_EQ(number_after(shown, "_expected_psn "), a.setup.psn);
	CHECK_GE(number_after(shown, "_window "), 1);
	CHECK(strstr(shown, "last_error none"));

	prepare(&rq, &a, IBV_WR_RDMA_WRITE, 8);
	rq.wr.wr.rdma.rkey ^= 1;
	post(&a, &rq);
	EXPECT_SEND(&a, IBV_WC_REM_ACCESS_ERR);
	CHECK(strstr(qp_resource(options.near_device, a.qp->qp_num), "last_error REM_ACCESS_ERR"));
}

void suite_observe(void)
{
	RUN(success_is_silent);
	RUN(success_is_traced);
	RUN(error_storm_is_rate_limited);
	RUN(counters_are_exact);
	RUN(statistic_begins_like_mainline);
	RUN(resource_shows_a_qp);
}
