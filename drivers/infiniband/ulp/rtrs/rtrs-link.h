/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A link is the set of RC connections that one connect attempt made for a path. Each link
 * has its own protection domain, so no other peer can use its rkeys. A link is never
 * repaired: the first error fails it, and the client sets up a new one.
 *
 * Teardown has three steps:
 *
 * 1. rtrs_link_fail() sets link->err, from any context.
 *
 * 2. rtrs_link_quiesce() waits for an RCU grace period and drains the QPs. All code that
 *    posts work requests or handles completions runs under RCU and checks link->err first,
 *    so afterwards neither that code nor the device touches a request.
 *
 * 3. rtrs_link_destroy() frees the verbs objects. A provider may be slow to do that, so it
 *    comes after failover.
 */
#ifndef RTRS_LINK_H
#define RTRS_LINK_H

#include <linux/wait.h>
#include <linux/workqueue.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>

#include "rtrs-addr.h"
#include "rtrs-batch.h"
#include "rtrs-proto.h"

#define RTRS_RETRY_COUNT	7
#define RTRS_LINK_NAME_SIZE	(64 + RTRS_ROUTE_TEXT_SIZE)

struct rtrs_con;
struct rtrs_cursor;
struct rtrs_link;

/**
 * struct rtrs_buf - a buffer that stays DMA-mapped for a link's device
 * @cpu: kernel address, or NULL if the buffer is not allocated
 * @dma: DMA address
 * @size: size in bytes
 * @dir: DMA direction
 */
struct rtrs_buf {
	void *cpu;
	u64 dma;
	size_t size;
	enum dma_data_direction dir;
};

/**
 * struct rtrs_send - work requests that may have to wait for send queue entries
 * @entry: in the connection's backlog
 * @nr_wrs: number of work requests that @post posts
 * @post: builds the work requests and calls rtrs_con_post(). It is called under RCU, at
 *	most once, and never after the link has been quiesced.
 */
struct rtrs_send {
	struct list_head entry;
	unsigned int nr_wrs;
	void (*post)(struct rtrs_con *con, struct rtrs_send *send);
};

/**
 * struct rtrs_packed - a connection's state for packed messages
 * @bufs: the receive buffers
 * @nr_bufs: number of @bufs
 * @credits: the credits that we offered, or 0
 * @peer_credits: the credits that the peer offered; 0 unless both sides made an offer
 */
struct rtrs_packed {
	struct rtrs_buf *bufs;
	unsigned int nr_bufs;
	unsigned int credits;
	unsigned int peer_credits;
};

/**
 * struct rtrs_con - one RC connection
 * @link: the link that the connection belongs to
 * @cm_id: owns the QP, and holds a reference on the device
 * @cq: shared by both work queues, so only one completion handler runs at a time
 * @cid: connection id, the index in the link
 * @polled: @cq raises no interrupts, and its user polls it
 * @progress: a work request has completed since the last heartbeat tick
 * @max_send_sge: maximum number of SGEs in a send
 * @sq_avail: number of send queue entries that are not reserved
 * @sq_posted: total number of work requests posted
 * @backlog_lock: protects @backlog
 * @backlog: sends waiting for @sq_avail
 * @rq_size: number of receives kept posted, without packed messages
 * @rq_next: index of the receive that completes next
 * @rq_buf: an RKEY_RSP buffer for each receive, if the peer sends those
 * @packed: the receive buffers and credits for packed messages
 * @draining: number of drain work requests that have not completed
 * @send_cqe: for unsignalled work requests, which complete only on error
 * @credit_cqe: for the signalled work requests that replenish @sq_avail
 * @recv_cqe: for receives
 * @drain_cqe: for the last work request of each queue
 * @batch: requests or responses that are queued or being posted
 */
struct rtrs_con {
	struct rtrs_link *link;
	struct rdma_cm_id *cm_id;
	struct ib_cq *cq;
	unsigned int cid;
	bool polled;
	bool progress;

	unsigned int max_send_sge;
	atomic_t sq_avail;
	atomic_t sq_posted;
	spinlock_t backlog_lock;	/* taken from any context, innermost */
	struct list_head backlog;

	unsigned int rq_size;
	unsigned int rq_next;
	struct rtrs_buf rq_buf;
	struct rtrs_packed packed;

	atomic_t draining;
	struct ib_cqe send_cqe;
	struct ib_cqe credit_cqe;
	struct ib_cqe recv_cqe;
	struct ib_cqe drain_cqe;

	struct rtrs_batch batch;
};

/**
 * struct rtrs_link_ops - callbacks into the client or the server
 * @side: "client" or "server", for log messages
 * @recv: handles immediate data other than heartbeats. The last argument is the RKEY_RSP
 *	message, or NULL. Returns false if the type is unknown.
 * @unpack: handles the next record of a packed message. Returns NULL, or a description of
 *	the error.
 * @build: adds an item's work requests and SGEs to the connection's batch. Called under RCU.
 * @posted: optional. Called for each item after its batch has been posted.
 * @failed: called once when the link fails, under RCU and from any context
 * @has_alternative: returns true if the session has another healthy link
 * @probe_cons: optional. Called on each heartbeat tick with the tick's length. Returns the
 *	longest time for which any connection has been silent. Both are in milliseconds.
 */
struct rtrs_link_ops {
	const char *side;
	bool (*recv)(struct rtrs_con *con, u32 imm, const struct rtrs_wire_rkey_rsp *msg);
	const char *(*unpack)(struct rtrs_con *con, struct rtrs_cursor *cursor);
	void (*build)(struct rtrs_con *con, struct rtrs_item *item);
	void (*posted)(struct rtrs_con *con, struct rtrs_item *item);
	void (*failed)(struct rtrs_link *link);
	bool (*has_alternative)(struct rtrs_link *link);
	unsigned int (*probe_cons)(struct rtrs_link *link, unsigned int tick_ms);
};

/**
 * struct rtrs_heartbeat - liveness and latency of a link
 * @work: the periodic tick, and the only writer of @silent_ms and @con_silent_ms
 * @probe: sends our heartbeat
 * @ack: acknowledges the peer's heartbeat
 * @flags: bits from enum rtrs_heartbeat_flag
 * @silent_ms: time since the last receive. It is summed from ticks, so that a pause of this
 *	host does not count against the peer.
 * @con_silent_ms: the same, for the connection that has been silent longest
 * @sent: when @probe was posted
 * @latency_ns: the last round-trip time, or 0 if none has been measured
 */
struct rtrs_heartbeat {
	struct delayed_work work;
	struct rtrs_send probe;
	struct rtrs_send ack;
	unsigned long flags;
	unsigned int silent_ms;
	unsigned int con_silent_ms;
	ktime_t sent;
	unsigned long latency_ns;
};

enum rtrs_heartbeat_flag {
	RTRS_HB_RECEIVED,		/* something has arrived since the last tick */
	RTRS_HB_PROBE_QUEUED,
	RTRS_HB_PROBE_SENT,
	RTRS_HB_ACK_QUEUED,
	RTRS_HB_PORT_DOWN,
};

/**
 * struct rtrs_link - the connections of a path
 * @ops: callbacks into the client or the server
 * @err: 0, or the error that failed the link; set once
 * @pd: protection domain; NULL until rtrs_link_attach()
 * @port: port number on the device
 * @nr_cons: the size of @cons
 * @cons: indexed by connection id; the client or server allocates and frees them
 * @hb: heartbeat state
 * @wait: woken when @err is set, and by each step of set-up and draining
 * @events: handler for the device's asynchronous events
 * @quiet: a failure is expected, so log it only at debug level
 * @name: prefix of log messages and trace events
 */
struct rtrs_link {
	const struct rtrs_link_ops *ops;
	int err;
	struct ib_pd *pd;
	u32 port;
	unsigned int nr_cons;
	struct rtrs_con **cons;
	struct rtrs_heartbeat hb;
	wait_queue_head_t wait;
	struct ib_event_handler events;
	bool quiet;
	char name[RTRS_LINK_NAME_SIZE];
};

/* Runs heartbeats and failover. I/O depends on these, so they must not wait for other work. */
extern struct workqueue_struct *rtrs_recovery_wq;

/* @link may point to any structure with a "name" member. */
#define rtrs_dbg(link, fmt, ...) \
	pr_debug_ratelimited("%s: " fmt "\n", (link)->name, ##__VA_ARGS__)
#define rtrs_info(link, fmt, ...) \
	pr_info_ratelimited("%s: " fmt "\n", (link)->name, ##__VA_ARGS__)
#define rtrs_err(link, fmt, ...) \
	pr_err_ratelimited("%s: " fmt "\n", (link)->name, ##__VA_ARGS__)

/* Fails a link, and logs the reason if this is its first error. Evaluates to @error. */
#define rtrs_link_abort(link, error, fmt, ...) ({				\
	static DEFINE_RATELIMIT_STATE(__limit, DEFAULT_RATELIMIT_INTERVAL,	\
				      DEFAULT_RATELIMIT_BURST);			\
	__rtrs_link_abort(link, error, &__limit, fmt, ##__VA_ARGS__);		\
})

static inline int rtrs_link_error(const struct rtrs_link *link)
{
	return READ_ONCE(link->err);
}

static inline bool rtrs_con_is_packed(const struct rtrs_con *con)
{
	return con->packed.peer_credits;
}

/* Notes that the peer is alive. The bit is read first to keep its cache line shared. */
static inline void rtrs_heartbeat_received(struct rtrs_link *link)
{
	if (!test_bit(RTRS_HB_RECEIVED, &link->hb.flags))
		set_bit(RTRS_HB_RECEIVED, &link->hb.flags);
}

/* rtrs-link.c */
int rtrs_link_init(struct rtrs_link *link, const struct rtrs_link_ops *ops, unsigned int nr_cons);
void rtrs_format_name(char *name, const char *sess, const struct rtrs_route *route);
int rtrs_link_attach(struct rtrs_link *link, struct rdma_cm_id *cm_id);
void rtrs_link_fail(struct rtrs_link *link, int err);
__printf(4, 5)
int __rtrs_link_abort(struct rtrs_link *link, int err, struct ratelimit_state *limit,
		      const char *fmt, ...);
void rtrs_link_cm_error(struct rtrs_con *con, const struct rdma_cm_event *event, int err);
void rtrs_link_quiesce(struct rtrs_link *link);
void rtrs_link_destroy(struct rtrs_link *link);

/* rtrs-con.c */
void rtrs_con_init(struct rtrs_con *con, struct rtrs_link *link, unsigned int cid,
		   struct rdma_cm_id *cm_id);
int rtrs_con_create_qp(struct rtrs_con *con, u32 queue_depth, enum ib_poll_context poll_ctx);
int rtrs_con_recv_buf(struct rtrs_con *con, struct rtrs_buf *buf, struct ib_cqe *cqe);
int rtrs_con_start_recv(struct rtrs_con *con, bool key_responses);
void rtrs_con_dispatch(struct rtrs_con *con, u32 imm, const struct rtrs_wire_rkey_rsp *msg);
bool rtrs_con_reserve(struct rtrs_con *con, int nr_wrs);
void rtrs_con_send(struct rtrs_con *con, struct rtrs_send *send);
void rtrs_con_post(struct rtrs_con *con, struct ib_send_wr *first);
void rtrs_con_post_imm(struct rtrs_con *con, u32 imm);
int rtrs_con_post_wait(struct rtrs_con *con, struct ib_send_wr *wr);
int rtrs_con_send_buf(struct rtrs_con *con, struct rtrs_buf *buf);
void rtrs_con_wc_error(struct rtrs_con *con, const struct ib_wc *wc, const char *what);
void rtrs_con_start_drain(struct rtrs_con *con);
void rtrs_con_finish_drain(struct rtrs_con *con);
void rtrs_con_destroy_qp(struct rtrs_con *con);

/**
 * rtrs_con_wc_ok() - check a completion, as the first step of every handler
 * @con: the connection
 * @wc: the completion; an error status fails the link
 * @what: names the work request in the log
 *
 * Return: false if the link has failed. The handler must then do nothing.
 */
static inline bool rtrs_con_wc_ok(struct rtrs_con *con, const struct ib_wc *wc, const char *what)
{
	if (unlikely(wc->status != IB_WC_SUCCESS))
		rtrs_con_wc_error(con, wc, what);
	WRITE_ONCE(con->progress, true);
	return !rtrs_link_error(con->link);
}

/* rtrs-packed.c */
size_t rtrs_packed_bytes(const struct rtrs_link *link);
unsigned int rtrs_packed_alloc(struct rtrs_con *con);
void rtrs_packed_negotiate(struct rtrs_con *con, unsigned int peer_credits);
int rtrs_packed_start_recv(struct rtrs_con *con);
void rtrs_packed_free(struct rtrs_con *con);

/* rtrs-heartbeat.c */
void rtrs_heartbeat_init(struct rtrs_link *link);
void rtrs_heartbeat_start(struct rtrs_link *link);
void rtrs_heartbeat_probe(struct rtrs_link *link);
void rtrs_heartbeat_answer(struct rtrs_link *link);
void rtrs_heartbeat_acked(struct rtrs_link *link);
void rtrs_heartbeat_port_event(struct rtrs_link *link, bool up);
bool rtrs_link_healthy(const struct rtrs_link *link);
bool rtrs_link_silent(const struct rtrs_link *link);
void rtrs_set_ack_timeout(struct rdma_cm_id *cm_id);

#endif /* RTRS_LINK_H */
