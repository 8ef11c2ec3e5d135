// SPDX-License-Identifier: GPL-2.0-only
/*
 * The send, receive and completion queues of one connection.
 *
 * Posting holds no lock, so a software provider can transmit in the caller's context. Most
 * work requests are unsignalled. After every RTRS_SQ_BATCH of them, the poster adds a
 * signalled zero-length RDMA WRITE. Its completion shows that at least that many send queue
 * entries are free again, whatever the order in which concurrent posters ran.
 */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "rtrs-link.h"
#include "rtrs-mem.h"
#include "rtrs-msg.h"

#define RTRS_SQ_BATCH		128U
#define RTRS_SQ_ROOM		500U
/* The extra entries are for the signalled write after each batch, and for the drain. */
#define RTRS_SQ_SIZE		(RTRS_SQ_ROOM + DIV_ROUND_UP(RTRS_SQ_ROOM, RTRS_SQ_BATCH) + 1)

/*
 * Each receive is reposted when it completes. If they run out, the peer retries after an
 * RNR NAK.
 */
#define RTRS_RQ_SPARE		32U	/* for heartbeats and fences */
#define RTRS_RQ_MAX		4000U

/**
 * rtrs_con_reserve() - reserve send queue entries for rtrs_con_post()
 * @con: the connection
 * @nr_wrs: the number of entries
 *
 * Return: false, with nothing reserved, if fewer are available.
 */
bool rtrs_con_reserve(struct rtrs_con *con, int nr_wrs)
{
	int room = atomic_read(&con->sq_avail);

	do {
		if (room < nr_wrs)
			return false;
	} while (!atomic_try_cmpxchg(&con->sq_avail, &room, room - nr_wrs));
	return true;
}

static void rtrs_con_post_send(struct rtrs_con *con, const struct ib_send_wr *wr)
{
	int err = ib_post_send(con->cm_id->qp, wr, NULL);

	if (unlikely(err))
		rtrs_link_abort(con->link, err, "connection %u: cannot post a send", con->cid);
}

/**
 * rtrs_con_post() - post a chain of work requests
 * @con: the connection
 * @first: the chain, whose send queue entries the caller has reserved
 *
 * An error fails the link, and the link's teardown then recovers the requests.
 *
 * Context: Under RCU, normally from the post callback of a &struct rtrs_send.
 */
void rtrs_con_post(struct rtrs_con *con, struct ib_send_wr *first)
{
	unsigned int nr_wrs = 0, posted;

	for (struct ib_send_wr *wr = first; wr; wr = wr->next) {
		if (!wr->wr_cqe)
			wr->wr_cqe = &con->send_cqe;
		nr_wrs++;
	}
	rtrs_con_post_send(con, first);

	posted = atomic_add_return(nr_wrs, &con->sq_posted);
	if (unlikely(posted % RTRS_SQ_BATCH < nr_wrs)) {
		struct ib_rdma_wr credit = {
			.wr.wr_cqe = &con->credit_cqe,
			.wr.opcode = IB_WR_RDMA_WRITE,
			.wr.send_flags = IB_SEND_SIGNALED,
		};

		rtrs_con_post_send(con, &credit.wr);
	}
}
EXPORT_SYMBOL_GPL(rtrs_con_post);

/**
 * rtrs_con_post_imm() - post a zero-length RDMA WRITE with immediate data
 * @con: the connection
 * @imm: the immediate data, in host byte order
 *
 * Context: As for rtrs_con_post().
 */
void rtrs_con_post_imm(struct rtrs_con *con, u32 imm)
{
	struct ib_rdma_wr write = {
		.wr.opcode = IB_WR_RDMA_WRITE_WITH_IMM,
		.wr.ex.imm_data = cpu_to_be32(imm),
	};

	rtrs_con_post(con, &write.wr);
}
EXPORT_SYMBOL_GPL(rtrs_con_post_imm);

static struct rtrs_send *rtrs_con_next_send(struct rtrs_con *con)
{
	struct rtrs_send *send;
	unsigned long flags;

	spin_lock_irqsave(&con->backlog_lock, flags);
	send = list_first_entry_or_null(&con->backlog, struct rtrs_send, entry);
	if (send && rtrs_con_reserve(con, send->nr_wrs))
		list_del(&send->entry);
	else
		send = NULL;
	spin_unlock_irqrestore(&con->backlog_lock, flags);
	return send;
}

static void rtrs_con_run_backlog(struct rtrs_con *con)
{
	struct rtrs_send *send;

	while (!rtrs_link_error(con->link) && (send = rtrs_con_next_send(con)))
		send->post(con, send);
}

/**
 * rtrs_con_send() - post work requests, now or when the send queue has room
 * @con: the connection
 * @send: builds and posts them; dropped if the link has failed
 *
 * Sends may be posted in a different order than they were submitted.
 *
 * Context: Any.
 */
void rtrs_con_send(struct rtrs_con *con, struct rtrs_send *send)
{
	guard(rcu)();
	if (unlikely(rtrs_link_error(con->link)))
		return;
	if (likely(list_empty(&con->backlog) && rtrs_con_reserve(con, send->nr_wrs))) {
		send->post(con, send);
		return;
	}

	scoped_guard(spinlock_irqsave, &con->backlog_lock)
		list_add_tail(&send->entry, &con->backlog);
	/* Entries may have been freed since we looked. */
	rtrs_con_run_backlog(con);
}
EXPORT_SYMBOL_GPL(rtrs_con_send);

/**
 * rtrs_con_post_wait() - wait for a send queue entry, and post one work request
 * @con: the connection
 * @wr: the work request
 *
 * Connection set-up uses this because, unlike rtrs_con_send(), it preserves order.
 *
 * Return: 0, or the link's error.
 */
int rtrs_con_post_wait(struct rtrs_con *con, struct ib_send_wr *wr)
{
	struct rtrs_link *link = con->link;

	wait_event_idle(link->wait, rtrs_link_error(link) || rtrs_con_reserve(con, 1));
	rcu_read_lock();
	if (!rtrs_link_error(link))
		rtrs_con_post(con, wr);
	rcu_read_unlock();
	return rtrs_link_error(link);
}
EXPORT_SYMBOL_GPL(rtrs_con_post_wait);

/**
 * rtrs_con_send_buf() - SEND a set-up message
 * @con: the connection
 * @buf: the message, which must stay allocated until the link is quiesced
 *
 * Context: Sleeps.
 * Return: 0, or the link's error.
 */
int rtrs_con_send_buf(struct rtrs_con *con, struct rtrs_buf *buf)
{
	struct ib_sge sge = rtrs_sge(con->link, buf->dma, buf->size);
	struct ib_send_wr wr = { .opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1 };

	ib_dma_sync_single_for_device(con->link->pd->device, buf->dma, buf->size, buf->dir);
	return rtrs_con_post_wait(con, &wr);
}
EXPORT_SYMBOL_GPL(rtrs_con_send_buf);

void rtrs_con_wc_error(struct rtrs_con *con, const struct ib_wc *wc, const char *what)
{
	if (!rtrs_link_error(con->link))
		rtrs_link_abort(con->link, -ECONNRESET, "connection %u: %s failed (%s)", con->cid,
				what, ib_wc_status_msg(wc->status));
}
EXPORT_SYMBOL_GPL(rtrs_con_wc_error);

static void rtrs_con_send_done(struct ib_cq *cq, struct ib_wc *wc)
{
	rtrs_con_wc_ok(cq->cq_context, wc, "send");
}

static void rtrs_con_credit_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rtrs_con *con = cq->cq_context;

	if (!rtrs_con_wc_ok(con, wc, "send"))
		return;
	atomic_add(RTRS_SQ_BATCH, &con->sq_avail);
	rtrs_con_run_backlog(con);
	rtrs_batch_flush(con);
	wake_up_all(&con->link->wait);
}

static int rtrs_con_post_recv(struct rtrs_con *con, struct ib_cqe *cqe, u64 dma, u32 len)
{
	struct ib_sge sge = rtrs_sge(con->link, dma, len);
	struct ib_recv_wr wr = { .wr_cqe = cqe, .sg_list = &sge, .num_sge = !!len };
	int err = ib_post_recv(con->cm_id->qp, &wr, NULL);

	if (unlikely(err))
		rtrs_link_abort(con->link, err, "connection %u: cannot post a receive", con->cid);
	return err;
}

/**
 * rtrs_con_recv_buf() - post a receive for a buffer
 * @con: the connection
 * @buf: receives the message
 * @cqe: handles the completion
 *
 * The receive for a set-up message must be posted before rtrs_con_start_recv().
 *
 * Return: 0, or an error that has failed the link.
 */
int rtrs_con_recv_buf(struct rtrs_con *con, struct rtrs_buf *buf, struct ib_cqe *cqe)
{
	return rtrs_con_post_recv(con, cqe, buf->dma, buf->size);
}
EXPORT_SYMBOL_GPL(rtrs_con_recv_buf);

static int rtrs_con_refill(struct rtrs_con *con, unsigned int index)
{
	size_t len = con->rq_buf.cpu ? sizeof(struct rtrs_wire_rkey_rsp) : 0;

	return rtrs_con_post_recv(con, &con->recv_cqe, con->rq_buf.dma + index * len, len);
}

/**
 * rtrs_con_start_recv() - fill the receive queue
 * @con: the connection
 * @key_responses: give each receive a buffer for an RKEY_RSP message
 *
 * Return: 0, or an error that has failed the link.
 */
int rtrs_con_start_recv(struct rtrs_con *con, bool key_responses)
{
	int err = 0;

	if (rtrs_con_is_packed(con))
		return rtrs_packed_start_recv(con);
	if (key_responses)
		err = rtrs_buf_alloc(con->link, &con->rq_buf,
				     con->rq_size * sizeof(struct rtrs_wire_rkey_rsp),
				     DMA_FROM_DEVICE);
	for (unsigned int i = 0; !err && i < con->rq_size; i++)
		err = rtrs_con_refill(con, i);
	return err;
}
EXPORT_SYMBOL_GPL(rtrs_con_start_recv);

static void rtrs_con_copy_msg(struct rtrs_con *con, struct rtrs_wire_rkey_rsp *msg)
{
	struct ib_device *device = con->link->pd->device;
	size_t offset = con->rq_next * sizeof(*msg);
	u64 dma = con->rq_buf.dma + offset;

	ib_dma_sync_single_for_cpu(device, dma, sizeof(*msg), DMA_FROM_DEVICE);
	memcpy(msg, con->rq_buf.cpu + offset, sizeof(*msg));
	ib_dma_sync_single_for_device(device, dma, sizeof(*msg), DMA_FROM_DEVICE);
}

/**
 * rtrs_con_dispatch() - handle a message that is not a packed one
 * @con: the connection
 * @imm: its immediate data
 * @msg: the RKEY_RSP message that came with it, or NULL
 */
void rtrs_con_dispatch(struct rtrs_con *con, u32 imm, const struct rtrs_wire_rkey_rsp *msg)
{
	u32 type = FIELD_GET(RTRS_IMM_TYPE, imm);
	struct rtrs_link *link = con->link;

	rtrs_heartbeat_received(link);
	if (type == RTRS_IMM_HEARTBEAT && !con->cid)
		rtrs_heartbeat_answer(link);
	else if (type == RTRS_IMM_HEARTBEAT_ACK && !con->cid)
		rtrs_heartbeat_acked(link);
	else if (!link->ops->recv(con, imm, msg))
		rtrs_info(link, "connection %u: ignored a message of type %u", con->cid, type);
}

static void rtrs_con_recv_done(struct ib_cq *cq, struct ib_wc *wc)
{
	bool has_msg = wc->opcode != IB_WC_RECV_RDMA_WITH_IMM;
	struct rtrs_con *con = cq->cq_context;
	struct rtrs_wire_rkey_rsp msg;

	if (!rtrs_con_wc_ok(con, wc, "receive"))
		return;
	if (unlikely(!(wc->wc_flags & IB_WC_WITH_IMM) ||
		     (has_msg && (!con->rq_buf.cpu || wc->byte_len != sizeof(msg))))) {
		rtrs_link_abort(con->link, -EPROTO, "connection %u: unexpected send of %u bytes",
				con->cid, wc->byte_len);
		return;
	}

	if (has_msg)
		rtrs_con_copy_msg(con, &msg);
	if (rtrs_con_refill(con, con->rq_next))
		return;
	if (++con->rq_next == con->rq_size)
		con->rq_next = 0;
	rtrs_con_dispatch(con, be32_to_cpu(wc->ex.imm_data), has_msg ? &msg : NULL);
}

static void rtrs_con_drain_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rtrs_con *con = cq->cq_context;

	atomic_dec(&con->draining);
	wake_up_all(&con->link->wait);
}

/**
 * rtrs_con_start_drain() - disconnect, and start flushing both work queues
 * @con: the connection
 *
 * ib_drain_qp() drains one queue at a time and sleeps for 100 ms on each polled CQ. That is
 * too slow for failover, so the link drains all its connections in parallel.
 */
void rtrs_con_start_drain(struct rtrs_con *con)
{
	struct ib_rdma_wr send = {
		.wr.wr_cqe = &con->drain_cqe,
		.wr.opcode = IB_WR_RDMA_WRITE,
		.wr.send_flags = IB_SEND_SIGNALED,
	};
	struct ib_recv_wr recv = { .wr_cqe = &con->drain_cqe };
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };
	struct ib_qp *qp = con->cm_id->qp;

	if (!qp)
		return;
	rdma_disconnect(con->cm_id);

	atomic_set(&con->draining, 2);
	if (ib_modify_qp(qp, &attr, IB_QP_STATE) || ib_post_send(qp, &send.wr, NULL) ||
	    ib_post_recv(qp, &recv, NULL)) {
		/* The QP cannot be drained. Destroying it also stops its DMA. */
		rdma_destroy_qp(con->cm_id);
	}
}

/**
 * rtrs_con_finish_drain() - wait for the flush that rtrs_con_start_drain() started
 * @con: the connection
 */
void rtrs_con_finish_drain(struct rtrs_con *con)
{
	if (!con->cm_id->qp)
		return;
	do {
		if (con->polled)
			ib_process_cq_direct(con->cq, -1);
	} while (!wait_event_timeout(con->link->wait, !atomic_read(&con->draining), 1));
}

/**
 * rtrs_con_init() - add a connection to a link
 * @con: the zeroed connection
 * @link: the link
 * @cid: its connection id
 * @cm_id: its rdma_cm ID, which the link owns from now on
 */
void rtrs_con_init(struct rtrs_con *con, struct rtrs_link *link, unsigned int cid,
		   struct rdma_cm_id *cm_id)
{
	con->link = link;
	con->cid = cid;
	con->cm_id = cm_id;
	atomic_set(&con->sq_avail, RTRS_SQ_ROOM);
	spin_lock_init(&con->backlog_lock);
	INIT_LIST_HEAD(&con->backlog);
	rtrs_batch_init(&con->batch);
	con->send_cqe.done = rtrs_con_send_done;
	con->credit_cqe.done = rtrs_con_credit_done;
	con->recv_cqe.done = rtrs_con_recv_done;
	con->drain_cqe.done = rtrs_con_drain_done;
	link->cons[cid] = con;
}
EXPORT_SYMBOL_GPL(rtrs_con_init);

static void rtrs_con_qp_event(struct ib_event *event, void *context)
{
	struct rtrs_con *con = context;

	switch (event->event) {
	case IB_EVENT_COMM_EST:
		rdma_notify(con->cm_id, event->event);
		break;
	case IB_EVENT_QP_FATAL:
	case IB_EVENT_QP_REQ_ERR:
	case IB_EVENT_QP_ACCESS_ERR:
		rtrs_link_abort(con->link, -ECONNRESET, "connection %u: %s: %s", con->cid,
				dev_name(&event->device->dev), ib_event_msg(event->event));
		break;
	default:
		rtrs_dbg(con->link, "connection %u: %s", con->cid, ib_event_msg(event->event));
	}
}

/**
 * rtrs_con_create_qp() - create the connection's CQ and QP
 * @con: the connection
 * @queue_depth: maximum number of outstanding requests
 * @poll_ctx: how the CQ is polled
 *
 * Return: 0, or an error that has failed the link. rtrs_link_destroy() frees whatever was
 * created.
 */
int rtrs_con_create_qp(struct rtrs_con *con, u32 queue_depth, enum ib_poll_context poll_ctx)
{
	struct ib_device *device = con->cm_id->device;
	struct ib_qp_init_attr attr = {
		.event_handler = rtrs_con_qp_event,
		.qp_context = con,
		.cap.max_send_wr = RTRS_SQ_SIZE,
		.cap.max_send_sge = min(device->attrs.max_send_sge, RTRS_BATCH_SGES),
		.cap.max_recv_sge = 1,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_RC,
	};
	/*
	 * Connection n serves CPU n - 1, and completion vector n - 1 usually interrupts
	 * that CPU.
	 */
	int vector = (con->cid ? con->cid - 1 : 0) % device->num_comp_vectors;
	struct ib_cq *cq;
	int err;

	err = rtrs_link_attach(con->link, con->cm_id);
	if (err)
		return err;
	rtrs_set_ack_timeout(con->cm_id);
	con->max_send_sge = attr.cap.max_send_sge;

	/* Two extra receives are needed for the set-up message and for the drain. */
	con->rq_size = min3(queue_depth + RTRS_RQ_SPARE, RTRS_RQ_MAX,
			    (u32)device->attrs.max_qp_wr - 2);
	attr.cap.max_recv_wr = con->rq_size + 2;

	cq = ib_alloc_cq(device, con, RTRS_SQ_SIZE + attr.cap.max_recv_wr, vector, poll_ctx);
	if (IS_ERR(cq))
		return rtrs_link_abort(con->link, PTR_ERR(cq), "cannot create a completion queue");
	con->cq = cq;
	con->polled = poll_ctx == IB_POLL_DIRECT;

	attr.send_cq = cq;
	attr.recv_cq = cq;
	err = rdma_create_qp(con->cm_id, con->link->pd, &attr);
	if (err)
		return rtrs_link_abort(con->link, err, "cannot create a queue pair");
	return 0;
}
EXPORT_SYMBOL_GPL(rtrs_con_create_qp);

/**
 * rtrs_con_destroy_qp() - free the QP, the CQ and the receive buffers, where they exist
 * @con: the connection
 */
void rtrs_con_destroy_qp(struct rtrs_con *con)
{
	if (con->cm_id->qp)
		rdma_destroy_qp(con->cm_id);
	if (con->cq)
		ib_free_cq(con->cq);
	rtrs_buf_free(con->link, &con->rq_buf);
	rtrs_packed_free(con);
}
