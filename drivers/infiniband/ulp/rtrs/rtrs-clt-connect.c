// SPDX-License-Identifier: GPL-2.0-only
/*
 * Setting up a client's link, in the caller's context. Any error fails the link, so every
 * wait also ends on link->err. rtrs_clt_link_free() cleans up after any stage.
 */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/unaligned.h>
#include <net/net_namespace.h>
#include <rdma/ib_cm.h>

#include "rtrs-clt.h"
#include "rtrs-local.h"

#define RTRS_CLT_STEP_TIMEOUT	(30 * HZ)
/* An automatic retry that gets no answer in this time is cancelled, so the next can start. */
#define RTRS_CLT_RETRY_TIMEOUT	(9 * HZ / 2)
/*
 * The RDMA core can miss an early ARP reply and then waits for its whole timeout. So use a
 * short timeout, and try many times.
 */
#define RTRS_CLT_RESOLVE_MS	250
#define RTRS_CLT_RESOLVE_TRIES	14
#define RTRS_CLT_ROUTE_MS	4000
/* With SG_GAPS, a request needs a segment for each fragment, which may be less than a page. */
#define RTRS_CLT_MIN_SEGMENTS	128U
/* Connection 0 is created before the server has announced its queue depth. */
#define RTRS_CLT_ADMIN_DEPTH	448

/* Evaluates to 0 once @condition is true, or to the link's error. */
#define rtrs_clt_wait(link, condition, deadline, what) ({				\
	struct rtrs_link *__link = (link);						\
	long __left = max_t(long, (deadline) - jiffies, 1);				\
											\
	__left = wait_event_killable_timeout(__link->wait,				\
					     (condition) || rtrs_link_error(__link), __left); \
	if (__left < 0)									\
		rtrs_link_fail(__link, -EINTR);						\
	else if (!__left)								\
		rtrs_link_abort(__link, -ETIMEDOUT, "no answer to %s", what);		\
	rtrs_link_error(__link);							\
})

static int rtrs_clt_rejection(struct rdma_cm_id *cm_id, struct rdma_cm_event *event)
{
	u8 len = 0;
	const void *data = rdma_consumer_reject_data(cm_id, event, &len);

	return rtrs_reject_errno(data, len);
}

static void rtrs_clt_accepted(struct rtrs_clt_con *cc, const struct rdma_conn_param *param)
{
	struct rtrs_con *con = &cc->con;
	struct rtrs_limits limits;
	const char *error;

	error = rtrs_parse_accept(param->private_data, param->private_data_len, &limits);
	if (error)
		rtrs_link_abort(con->link, -ECONNRESET, "connection %u: %s", con->cid, error);
	else if (con->cid)
		cc->peer_credits = limits.credits;
	else
		to_clt_link(con->link)->limits = limits;
}

static int rtrs_clt_cm_event(struct rdma_cm_id *cm_id, struct rdma_cm_event *event)
{
	struct rtrs_clt_con *cc = cm_id->context;
	struct rtrs_con *con = &cc->con;

	rtrs_dbg(con->link, "connection %u: %s", con->cid, rdma_event_msg(event->event));

	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
	case RDMA_CM_EVENT_TIMEWAIT_EXIT:
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		rtrs_clt_accepted(cc, &event->param.conn);
		break;
	case RDMA_CM_EVENT_ADDR_ERROR:
		if (event->status == -ETIMEDOUT && ++cc->resolve_tries < RTRS_CLT_RESOLVE_TRIES)
			break;
		fallthrough;
	case RDMA_CM_EVENT_ROUTE_ERROR:
		rtrs_link_cm_error(con, event, -EHOSTUNREACH);
		break;
	case RDMA_CM_EVENT_REJECTED:
		if (event->status == IB_CM_REJ_STALE_CONN)
			WRITE_ONCE(to_clt_link(con->link)->stale_qpn, true);
		rtrs_link_cm_error(con, event, rtrs_clt_rejection(cm_id, event));
		break;
	case RDMA_CM_EVENT_UNREACHABLE:
		rtrs_link_cm_error(con, event, -ETIMEDOUT);
		break;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		rtrs_clt_path_give_up(to_clt_link(con->link)->path);
		rtrs_link_cm_error(con, event, -ENODEV);
		break;
	default:
		rtrs_link_cm_error(con, event, -ECONNRESET);
	}

	/* Pairs with the acquire in rtrs_clt_cm_wait(), for the limits. */
	smp_store_release(&cc->cm_event, event->event);
	wake_up_all(&con->link->wait);
	return 0;
}

/* Waits for the rdma_cm event that completes the last call. */
static int rtrs_clt_cm_wait(struct rtrs_clt_con *cc, unsigned long deadline, const char *what)
{
	/* Pairs with the release in rtrs_clt_cm_event(). */
	return rtrs_clt_wait(cc->con.link, smp_load_acquire(&cc->cm_event) >= 0, deadline, what);
}

static int rtrs_clt_resolve(struct rtrs_clt_con *cc, unsigned long deadline)
{
	struct rtrs_link *link = cc->con.link;
	struct rtrs_route *route = &to_clt_link(link)->path->dir.route;
	struct sockaddr *src = route->client.ss_family ? (struct sockaddr *)&route->client : NULL;
	struct rdma_cm_id *cm_id = cc->con.cm_id;
	int err;

	do {
		cc->cm_event = -1;
		err = rdma_resolve_addr(cm_id, src, (struct sockaddr *)&route->server,
					RTRS_CLT_RESOLVE_MS);
		/* A RoCE port may have this GID, but AF_IB routes exist only on InfiniBand. */
		if (route->server.ss_family == AF_IB &&
		    (err || !rdma_protocol_ib(cm_id->device, cm_id->port_num)))
			return rtrs_link_abort(link, -EHOSTUNREACH,
					       "gid: needs InfiniBand; on RoCE use ip: instead");
		if (err)
			return rtrs_link_abort(link, -EHOSTUNREACH,
					       "no RDMA device has a route (%pe)", ERR_PTR(err));
		err = rtrs_clt_cm_wait(cc, deadline, "address resolution");
		if (err)
			return err;
	} while (cc->cm_event == RDMA_CM_EVENT_ADDR_ERROR);

	cc->cm_event = -1;
	err = rdma_resolve_route(cm_id, RTRS_CLT_ROUTE_MS);
	if (err)
		return rtrs_link_abort(link, -EHOSTUNREACH, "no route (%pe)", ERR_PTR(err));
	return rtrs_clt_cm_wait(cc, deadline, "route resolution");
}

static int rtrs_clt_handshake(struct rtrs_clt_con *cc, struct rtrs_connect hello,
			      unsigned long deadline)
{
	struct rtrs_local_request request = {
		.cm_id = cc->con.cm_id,
		.path_uuid = hello.path_uuid,
	};
	struct rtrs_wire_connect msg;
	struct rdma_conn_param param = {
		.private_data = &msg,
		.private_data_len = sizeof(msg),
		.retry_count = RTRS_RETRY_COUNT,
		.rnr_retry_count = 7,
	};
	int err;

	hello.cid = cc->con.cid;
	if (hello.cid && to_clt_link(cc->con.link)->path->sess->offer_packed)
		hello.credits = rtrs_packed_alloc(&cc->con);
	rtrs_build_connect(&msg, &hello);
	cc->cm_event = -1;
	rtrs_local_add(&request);
	err = rdma_connect(cc->con.cm_id, &param);
	if (err)
		err = rtrs_link_abort(cc->con.link, err, "cannot send a connect request");
	else
		err = rtrs_clt_cm_wait(cc, deadline, "a connect request");
	rtrs_local_del(&request);
	if (!err)
		rtrs_packed_negotiate(&cc->con, cc->peer_credits);
	return err;
}

/**
 * rtrs_clt_con_connect() - resolve the route, create the QP and connect it
 * @cl: the link
 * @cid: the connection id
 * @hello: the connect request, except for its cid
 * @deadline: when to give up, in jiffies
 *
 * Return: 0, or an error that has failed the link.
 */
int rtrs_clt_con_connect(struct rtrs_clt_link *cl, unsigned int cid,
			 const struct rtrs_connect *hello, unsigned long deadline)
{
	struct rtrs_clt_path *path = cl->path;
	struct rtrs_clt_con *cc = &cl->cons[cid];
	struct rdma_cm_id *cm_id;
	int err;

	cm_id = rdma_create_id(path->sess->net, rtrs_clt_cm_event, cc,
			       path->dir.route.server.ss_family == AF_IB ? RDMA_PS_IB : RDMA_PS_TCP,
			       IB_QPT_RC);
	if (IS_ERR(cm_id))
		return rtrs_link_abort(&cl->link, PTR_ERR(cm_id), "cannot create a connection");
	rtrs_con_init(&cc->con, &cl->link, cid, cm_id);
	spin_lock_init(&cc->poll_lock);

	err = rtrs_clt_resolve(cc, deadline);
	if (err)
		return err;
	if (!path->resolved) {
		err = rtrs_clt_path_claim_route(path, &cm_id->route.addr.src_addr);
		memcpy(cl->link.name, path->name, sizeof(path->name));
		if (err)
			return rtrs_link_abort(&cl->link, err, "duplicate path");
	}

	cl->max_gather = min(cm_id->device->attrs.max_send_sge - 1, RTRS_CLT_GATHER_MAX);
	err = rtrs_con_create_qp(&cc->con, cid ? cl->limits.queue_depth : RTRS_CLT_ADMIN_DEPTH,
				 cid > path->sess->nr_io_cons ? IB_POLL_DIRECT : IB_POLL_SOFTIRQ);
	if (err)
		return err;
	return rtrs_clt_handshake(cc, *hello, deadline);
}

/* The session's first link sets the queue depth. Later links must announce the same. */
static int rtrs_clt_adopt_limits(struct rtrs_clt_link *cl)
{
	struct rtrs_clt_sess *sess = cl->path->sess;
	const struct rtrs_limits *limits = &cl->limits;

	if (!sess->permits) {
		if (rtrs_clt_alloc_permits(sess, limits))
			return rtrs_link_abort(&cl->link, -ENOMEM, "cannot allocate permits");
	} else if (limits->queue_depth != sess->server_depth) {
		cl->link.quiet = false;
		rtrs_link_abort(&cl->link, -ECONNRESET, "queue depth is %u, the session's is %u",
				limits->queue_depth, sess->server_depth);
		rtrs_clt_path_give_up(cl->path);
		return -ECONNRESET;
	}

	if (!(cl->link.pd->device->attrs.page_size_cap & RTRS_CLT_PAGE_SIZE))
		return rtrs_link_abort(&cl->link, -EOPNOTSUPP, "%s does not support 4 KiB pages",
				       dev_name(&cl->link.pd->device->dev));

	/* Data that is not page-aligned needs one extra segment. */
	cl->max_segments = clamp(DIV_ROUND_UP(limits->max_io_size, RTRS_CLT_PAGE_SIZE) + 1,
				 RTRS_CLT_MIN_SEGMENTS, (u32)U16_MAX);
	cl->max_segments = min(cl->max_segments,
			       cl->link.pd->device->attrs.max_fast_reg_page_list_len);
	return 0;
}

static int rtrs_clt_alloc_sink(struct rtrs_clt_link *cl)
{
	int err = rtrs_buf_alloc(&cl->link, &cl->sink, RTRS_CLT_PAGE_SIZE, DMA_FROM_DEVICE);

	if (err)
		return err;
	cl->sink_sg = kvmalloc_array(cl->max_segments, sizeof(*cl->sink_sg), GFP_KERNEL);
	if (!cl->sink_sg)
		return rtrs_link_abort(&cl->link, -ENOMEM, "cannot allocate a sink");

	sg_init_table(cl->sink_sg, cl->max_segments);
	for (u32 i = 0; i < cl->max_segments; i++) {
		sg_set_buf(&cl->sink_sg[i], cl->sink.cpu, RTRS_CLT_PAGE_SIZE);
		sg_dma_address(&cl->sink_sg[i]) = cl->sink.dma;
		sg_dma_len(&cl->sink_sg[i]) = RTRS_CLT_PAGE_SIZE;
	}
	return 0;
}

static int rtrs_clt_alloc_slots(struct rtrs_clt_link *cl)
{
	struct rtrs_clt_sess *sess = cl->path->sess;
	struct rtrs_link *link = &cl->link;

	cl->chunks = kvcalloc(cl->limits.queue_depth, sizeof(*cl->chunks), GFP_KERNEL);
	cl->slots = kvcalloc(sess->attrs.queue_depth, sizeof(*cl->slots), GFP_KERNEL);
	cl->held_cons = bitmap_zalloc(link->nr_cons, GFP_KERNEL);
	if (!cl->limits.token)
		cl->stale_set = kzalloc(struct_size(cl->stale_set, ids,
						    BITS_TO_LONGS(sess->attrs.queue_depth)),
					GFP_KERNEL);
	if (!cl->chunks || !cl->slots || !cl->held_cons || !(cl->limits.token || cl->stale_set))
		return rtrs_link_abort(link, -ENOMEM, "cannot allocate requests");

	for (u32 id = 0; id < sess->attrs.queue_depth; id++) {
		struct rtrs_clt_slot *slot = &cl->slots[id];

		if (rtrs_dma_map(link, sess->permits[id]->buf, rtrs_clt_buf_size(sess),
				 DMA_TO_DEVICE, &slot->buf_dma))
			break;
		cl->nr_slots++;
		slot->mr = rtrs_mr_alloc(link, cl->max_segments);
		if (!slot->mr)
			break;
	}
	return rtrs_link_error(link);
}

static void rtrs_clt_info_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rtrs_con *con = cq->cq_context;

	if (!rtrs_con_wc_ok(con, wc, "info response"))
		return;
	/* Pairs with the acquire in rtrs_clt_exchange_info(). */
	smp_store_release(&to_clt_link(con->link)->info_len,
			  wc->opcode == IB_WC_RECV ? wc->byte_len : 0);
	wake_up_all(&con->link->wait);
}

static int rtrs_clt_post_receives(struct rtrs_clt_link *cl)
{
	struct rtrs_wire_info_rsp *rsp;
	int err;

	cl->info_len = -1;
	cl->info_cqe.done = rtrs_clt_info_done;
	err = rtrs_buf_alloc(&cl->link, &cl->info_rsp,
			     struct_size(rsp, descs, cl->limits.queue_depth) + sizeof(__le64),
			     DMA_FROM_DEVICE);
	if (err)
		return err;
	err = rtrs_con_recv_buf(&cl->cons[0].con, &cl->info_rsp, &cl->info_cqe);
	for (unsigned int cid = 0; !err && cid < cl->link.nr_cons; cid++)
		err = rtrs_con_start_recv(&cl->cons[cid].con, cl->limits.new_rkey);
	return err;
}

static int rtrs_clt_exchange_info(struct rtrs_clt_link *cl)
{
	struct rtrs_link *link = &cl->link;
	struct rtrs_clt_expected expected = {};
	struct rtrs_wire_info_req *req;
	struct rtrs_wire_proof proof;
	const char *error;
	size_t proof_size;
	int err;

	proof_size = rtrs_clt_prove(cl, &proof, &expected) ? sizeof(proof) : 0;
	err = rtrs_buf_alloc(link, &cl->info_req, sizeof(*req) + proof_size, DMA_TO_DEVICE);
	if (err)
		return err;
	memcpy(cl->info_req.cpu + sizeof(*req), &proof, proof_size);
	req = cl->info_req.cpu;
	req->type = cpu_to_le16(RTRS_MSG_INFO_REQ);
	strscpy(req->name, cl->path->sess->name, sizeof(req->name));

	err = rtrs_con_send_buf(&cl->cons[0].con, &cl->info_req);
	if (err)
		return err;
	/* Pairs with the release in rtrs_clt_info_done(). */
	err = rtrs_clt_wait(link, smp_load_acquire(&cl->info_len) >= 0,
			    jiffies + RTRS_CLT_STEP_TIMEOUT, "the info request");
	if (err)
		return err;

	ib_dma_sync_single_for_cpu(link->pd->device, cl->info_rsp.dma, cl->info_rsp.size,
				   DMA_FROM_DEVICE);
	/* If the server sent a proof, it is in the last 8 bytes of the buffer. */
	if (cl->info_len == cl->info_rsp.size &&
	    expected.proof == get_unaligned((__le64 *)(cl->info_rsp.cpu + cl->info_len) - 1))
		cl->key_id = expected.key_id;
	error = rtrs_parse_info_rsp(cl->info_rsp.cpu, cl->info_len, &cl->limits, cl->chunks);
	return error ? rtrs_link_abort(link, -EPROTO, "%s", error) : 0;
}

/**
 * rtrs_clt_link_connect() - connect all of a link's connections, and exchange info
 * @cl: the link
 * @hello: the connect request, except for its cid
 * @retry: this is an automatic retry, which uses a shorter timeout
 *
 * Return: 0, or an error that has failed the link.
 */
int rtrs_clt_link_connect(struct rtrs_clt_link *cl, const struct rtrs_connect *hello, bool retry)
{
	unsigned long first_timeout = retry ? RTRS_CLT_RETRY_TIMEOUT : RTRS_CLT_STEP_TIMEOUT;
	struct rtrs_link *link = &cl->link;
	int err;

	err = rtrs_clt_con_connect(cl, 0, hello, jiffies + first_timeout);
	if (err)
		return err;
	err = rtrs_clt_adopt_limits(cl);
	if (err)
		return err;
	for (unsigned int cid = 1; cid < link->nr_cons; cid++) {
		err = rtrs_clt_con_connect(cl, cid, hello, jiffies + RTRS_CLT_STEP_TIMEOUT);
		if (err)
			return err;
	}
	err = rtrs_clt_alloc_slots(cl);
	if (err)
		return err;
	err = rtrs_clt_alloc_sink(cl);
	if (err)
		return err;
	err = rtrs_clt_post_receives(cl);
	if (err)
		return err;
	err = rtrs_clt_exchange_info(cl);
	if (err)
		return err;

	/* The server accepted this path's UUID, so it has freed the path's earlier links. */
	rtrs_clt_free_stale_sets(cl->path->sess, &hello->path_uuid, U64_MAX);
	rtrs_path_dir_set_device(&cl->path->dir, link);
	/* Measure the latency now, so that the min-latency policy has a value from the start. */
	rtrs_heartbeat_probe(link);
	wait_event_timeout(link->wait, READ_ONCE(link->hb.latency_ns) || rtrs_link_error(link), HZ);
	rtrs_heartbeat_start(link);
	return 0;
}

/**
 * rtrs_clt_link_alloc() - allocate an unconnected link
 * @path: the path
 * @ops: the link's callbacks
 * @nr_cons: number of connections
 *
 * Return: the link, or NULL.
 */
struct rtrs_clt_link *rtrs_clt_link_alloc(struct rtrs_clt_path *path,
					  const struct rtrs_link_ops *ops, unsigned int nr_cons)
{
	struct rtrs_clt_link *cl = kvzalloc(struct_size(cl, cons, nr_cons), GFP_KERNEL);

	if (!cl)
		return NULL;
	if (rtrs_link_init(&cl->link, ops, nr_cons)) {
		kvfree(cl);
		return NULL;
	}
	cl->path = path;
	memcpy(cl->link.name, path->name, sizeof(path->name));
	return cl;
}

/**
 * rtrs_clt_link_free() - destroy a link, however far its set-up got
 * @cl: a quiesced link without requests
 */
void rtrs_clt_link_free(struct rtrs_clt_link *cl)
{
	struct rtrs_link *link = &cl->link;

	for (u32 id = 0; id < cl->nr_slots; id++) {
		if (cl->slots[id].mr)
			rtrs_mr_free(link, cl->slots[id].mr);
		ib_dma_unmap_single(link->pd->device, cl->slots[id].buf_dma,
				    rtrs_clt_buf_size(cl->path->sess), DMA_TO_DEVICE);
	}
	rtrs_buf_free(link, &cl->sink);
	rtrs_buf_free(link, &cl->info_req);
	rtrs_buf_free(link, &cl->info_rsp);
	rtrs_link_destroy(link);

	kfree(cl->stale_set);
	bitmap_free(cl->held_cons);
	kvfree(cl->sink_sg);
	kvfree(cl->slots);
	kvfree(cl->chunks);
	kfree(link->cons);
	kvfree_rcu(cl, rcu);
}
