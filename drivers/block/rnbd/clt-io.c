// SPDX-License-Identifier: GPL-2.0-only
/* The client's blk-mq operations. Nothing in the I/O path allocates memory. */

#include "clt.h"

#include <linux/uio.h>
#include <trace/events/rnbd_clt.h>

#define RNBD_REQUEUE_DELAY_MS	3

/* The default is so long that requests do not time out unless queue/io_timeout is set. */
#define RNBD_DEFAULT_IO_TIMEOUT	(24 * 60 * 60 * HZ)

/* How often the path of a failfast request in flight is checked */
#define RNBD_FAILFAST_INTERVAL	HZ

/**
 * struct rnbd_clt_io - driver data of a block request
 * @users: references to @permit: one for RTRS, and one for a running timeout handler
 * @permit: the RTRS permit
 * @generation: the device's generation when the request was sent
 * @err: the result
 * @start: when the request was last sent, from ktime_get_ns()
 * @refused: RTRS did not accept the request, so @err is not from the server
 * @sampled: result of rnbd_clt_sample_start()
 * @waiting: the request is counted in the device's waiting requests
 * @failfast: the request fails in an outage instead of being held
 * @cached: the request is a write that may stay in the server's volatile cache
 * @flush_mark: for a flush, the number of such writes completed when it was sent
 * @deadline: for a failfast request, when the queue's timeout expires
 * @held_node: in the device's list of held requests
 * @failed_over: the timeout has been restarted once, for a failover
 * @first_err: the error that is being retried; valid if RQF_DONTPREP is set
 * @first_failure: when @first_err first occurred, in jiffies
 * @sg: the request's data
 */
struct rnbd_clt_io {
	refcount_t users;
	struct rtrs_permit *permit;
	unsigned int generation;
	int err;
	u64 start;
	bool refused;
	bool sampled;
	bool waiting;
	bool failfast;
	bool cached;
	unsigned long flush_mark;
	unsigned long deadline;
	struct list_head held_node;
	bool failed_over;
	int first_err;
	unsigned long first_failure;
	struct scatterlist sg[];
};

static struct rnbd_clt_device *rnbd_rq_device(const struct request *rq)
{
	return rq->q->queuedata;
}

/* Keeps the count that the held_requests attribute shows. */
static void rnbd_clt_set_waiting(struct request *rq, bool waiting)
{
	struct rnbd_clt_io *io = blk_mq_rq_to_pdu(rq);

	if (likely(io->waiting == waiting))
		return;
	io->waiting = waiting;
	atomic_add(waiting ? 1 : -1, &rnbd_rq_device(rq)->waiting);
}

/*
 * md and dm-multipath mark their requests as failfast, but md does not mark its flushes.
 * The block layer marks all readahead, which would then fail in every outage. So flushes
 * and readahead are failfast only if the device's other requests are.
 */
static bool rnbd_clt_is_failfast(struct rnbd_clt_device *dev, const struct request *rq)
{
	/* After a mixed merge, the request's flags describe only its first bio. */
	bool marked = (rq->cmd_flags & REQ_FAILFAST_TRANSPORT) && !(rq->rq_flags & RQF_MIXED_MERGE);
	bool usual = READ_ONCE(dev->failfast);

	if (req_op(rq) == REQ_OP_FLUSH)
		return marked || usual;
	if (rq->cmd_flags & REQ_RAHEAD)
		return marked && usual;
	if (unlikely(marked != usual) && (marked || req_op(rq) == REQ_OP_WRITE))
		WRITE_ONCE(dev->failfast, marked);
	return marked;
}

/* Returns how long a request that failed with io->err is retried, in jiffies. */
static unsigned long rnbd_clt_retry_period(struct request *rq)
{
	struct rnbd_clt_device *dev = rnbd_rq_device(rq);
	struct rnbd_clt_io *io = blk_mq_rq_to_pdu(rq);

	if (io->err == -ECONNABORTED && (io->failfast || READ_ONCE(dev->unmapping)))
		return 0;
	if (io->err == -ECONNABORTED)
		return READ_ONCE(dev->hold_time) * HZ;
	return io->refused ? rnbd_clt_retry_timeout(io->err, READ_ONCE(rq->q->rq_timeout)) : 0;
}

static bool rnbd_clt_should_retry(struct request *rq)
{
	struct rnbd_clt_io *io = blk_mq_rq_to_pdu(rq);

	if (!(rq->rq_flags & RQF_DONTPREP) || io->first_err != io->err) {
		rq->rq_flags |= RQF_DONTPREP;
		io->first_err = io->err;
		io->first_failure = jiffies;
	}
	return jiffies - io->first_failure < rnbd_clt_retry_period(rq);
}

/* Some disks, such as loop devices, advertise these operations and then reject them. */
static bool rnbd_clt_is_optional(const struct request *rq)
{
	return req_op(rq) == REQ_OP_WRITE_ZEROES || req_op(rq) == REQ_OP_DISCARD;
}

static void rnbd_clt_count_error(struct rnbd_clt_device *dev, const struct request *rq)
{
	atomic_long_inc(&dev->io_errors);
	rnbd_count_error(dev->stats, rq->cmd_flags, blk_rq_bytes(rq));
}

static void rnbd_clt_fail_request(struct request *rq, int err)
{
	struct rnbd_clt_device *dev = rnbd_rq_device(rq);

	if (err == -EOPNOTSUPP && rnbd_clt_is_optional(rq)) {
		rq->rq_flags |= RQF_QUIET;
		if (!test_and_set_bit((__force int)req_op(rq), &dev->unsupported))
			queue_work(rnbd_clt_recovery_wq, &dev->unsupported_work);
	} else {
		rnbd_clt_count_error(dev, rq);
		rnbd_clt_sample_failed(&dev->evidence, rq);
		rnbd_clt_log(err, dev, "%s failed: %pe\n", blk_op_str(req_op(rq)), ERR_PTR(err));
	}
	blk_mq_end_request(rq, rnbd_clt_decode_status(err));
}

static blk_status_t rnbd_clt_refuse_request(struct request *rq, blk_status_t status)
{
	struct rnbd_clt_device *dev = rnbd_rq_device(rq);

	rnbd_clt_count_error(dev, rq);
	if (rq->rq_flags & RQF_DONTPREP)
		rnbd_clt_sample_failed(&dev->evidence, rq);
	return status;
}

static void rnbd_clt_complete(struct request *rq)
{
	struct rnbd_clt_device *dev = rnbd_rq_device(rq);
	struct rnbd_clt_io *io = blk_mq_rq_to_pdu(rq);

	trace_rnbd_clt_complete(dev->index, rq, io->err);
	rnbd_clt_sample_end(&dev->evidence, rq, io->sampled, io->err);
	if (likely(!io->err)) {
		rnbd_count_success(dev->stats, rq->cmd_flags, blk_rq_bytes(rq), io->start);
		blk_mq_end_request(rq, BLK_STS_OK);
		return;
	}
	if (rnbd_clt_should_retry(rq)) {
		rnbd_clt_set_waiting(rq, true);
		blk_mq_requeue_request(rq, false);
		blk_mq_delay_kick_requeue_list(rq->q, RNBD_REQUEUE_DELAY_MS);
		return;
	}

	if (io->refused && io->err == -EAGAIN)
		io->err = -ETIMEDOUT;
	if (io->err == -ENOTCONN)
		rnbd_clt_note_revoked(dev, io->generation);
	rnbd_clt_fail_request(rq, io->err);
}

static void rnbd_clt_io_put(struct request *rq)
{
	struct rnbd_clt_io *io = blk_mq_rq_to_pdu(rq);

	if (!refcount_dec_and_test(&io->users))
		return;
	rnbd_clt_put_permit(rnbd_rq_device(rq), io->permit);
	blk_mq_complete_request(rq);
}

static void rnbd_clt_io_done(void *priv, int err)
{
	struct request *rq = priv;
	struct rnbd_clt_io *io = blk_mq_rq_to_pdu(rq);

	/* Update the counters here, so that they are current when RTRS reports an outage. */
	if (io->cached && !err)
		rnbd_clt_note_write(rnbd_rq_device(rq));
	else if (req_op(rq) == REQ_OP_FLUSH && !io->refused)
		err = rnbd_clt_note_flush(rnbd_rq_device(rq), io->flush_mark, err);
	io->err = err;
	rnbd_clt_io_put(rq);
}

static int rnbd_clt_send_io(struct rnbd_clt_device *dev, struct request *rq,
			    u32 op_flags)
{
	struct rtrs_clt_req_ops ops = { .priv = rq, .conf_fn = rnbd_clt_io_done };
	struct rnbd_wire_io msg = {
		.header.type = cpu_to_le16(RNBD_MSG_IO),
		.device_id = cpu_to_le32(READ_ONCE(dev->id)),
		.sector = cpu_to_le64(blk_rq_pos(rq)),
		.op_flags = cpu_to_le32(op_flags),
		.length = cpu_to_le32(blk_rq_bytes(rq)),
		.ioprio = cpu_to_le16(req_get_ioprio(rq)),
	};
	struct kvec vec = { .iov_base = &msg, .iov_len = sizeof(msg) };
	struct rnbd_clt_io *io = blk_mq_rq_to_pdu(rq);
	struct rtrs_extent extent = {
		.object = dev->object,
		.start = blk_rq_pos(rq),
		.length = rq_data_dir(rq) == WRITE ? blk_rq_sectors(rq) : 0,
	};
	unsigned int data_len = 0, sg_cnt = 0;

	rtrs_clt_set_extent(io->permit, &extent);
	if (bio_has_data(rq->bio)) {
		data_len = blk_rq_bytes(rq);
		sg_init_table(io->sg, blk_rq_nr_phys_segments(rq));
		sg_cnt = blk_rq_map_sg(rq->q, rq, io->sg);
	}
	trace_rnbd_clt_submit(dev->index, rq, op_flags);
	return rtrs_clt_request(rq_data_dir(rq), &ops, dev->sess->rtrs,
				io->permit, &vec, 1, data_len, io->sg, sg_cnt);
}

/*
 * blk-mq does not time out a request that has not been started, so do it here. The requests
 * that hold the permits may take two timeouts (one per path), and blk-mq's timer may be a
 * second late.
 */
static blk_status_t rnbd_clt_no_permit(struct request *rq)
{
	struct rnbd_clt_device *dev = rnbd_rq_device(rq);
	unsigned long limit = 2UL * READ_ONCE(dev->disk->queue->rq_timeout) + HZ;
	unsigned long since = READ_ONCE(dev->short_since);

	if (since && jiffies - since > limit)
		return rnbd_clt_refuse_request(rq, BLK_STS_TIMEOUT);
	rnbd_clt_set_waiting(rq, true);
	return BLK_STS_RESOURCE;
}

/*
 * Holds or fails a request for a device that is not open. Held requests go on a private
 * list and the queue keeps running, so failfast requests are not stuck behind them.
 */
static blk_status_t rnbd_clt_hold(struct rnbd_clt_device *dev, struct request *rq)
{
	struct rnbd_clt_io *io = blk_mq_rq_to_pdu(rq);

	scoped_guard(spinlock_irqsave, &dev->held_lock) {
		enum rnbd_clt_state state = READ_ONCE(dev->state);

		if (state == RNBD_CLT_OPEN)
			return BLK_STS_RESOURCE;
		if (state == RNBD_CLT_HOLDING && !io->failfast) {
			rnbd_clt_set_waiting(rq, true);
			list_add_tail(&io->held_node, &dev->held);
			return BLK_STS_OK;
		}
	}
	return rnbd_clt_refuse_request(rq, BLK_STS_IOERR);
}

/**
 * rnbd_clt_release_held() - requeue the held requests
 * @dev: a device that has left %RNBD_CLT_HOLDING, so that no more are added
 */
void rnbd_clt_release_held(struct rnbd_clt_device *dev)
{
	struct rnbd_clt_io *io, *next;
	LIST_HEAD(held);

	scoped_guard(spinlock_irqsave, &dev->held_lock)
		list_splice_init(&dev->held, &held);
	list_for_each_entry_safe(io, next, &held, held_node)
		blk_mq_requeue_request(blk_mq_rq_from_pdu(io), false);
	blk_mq_kick_requeue_list(dev->disk->queue);
}

static blk_status_t rnbd_clt_dispatch(struct blk_mq_hw_ctx *hctx,
				      const struct blk_mq_queue_data *bd)
{
	struct request *rq = bd->rq;
	struct rnbd_clt_device *dev = rnbd_rq_device(rq);
	struct rnbd_clt_io *io = blk_mq_rq_to_pdu(rq);
	struct rnbd_clt_session *sess = dev->sess;
	int op_flags = rnbd_clt_encode_op(rq->cmd_flags);
	int err;

	rnbd_clt_set_waiting(rq, false);
	io->failfast = rnbd_clt_is_failfast(dev, rq);
	/* Pairs with rnbd_clt_set_state(): an open device has its id. */
	if (unlikely(smp_load_acquire(&dev->state) != RNBD_CLT_OPEN))
		return rnbd_clt_hold(dev, rq);
	if (unlikely(op_flags < 0))
		return BLK_STS_NOTSUPP;
	if (req_op(rq) == REQ_OP_WRITE &&
	    (!READ_ONCE(dev->cache.write_back) || READ_ONCE(dev->cache.write_through)))
		op_flags |= RNBD_IO_FUA;

	io->permit = rnbd_clt_get_permit(dev);
	if (unlikely(!io->permit))
		return rnbd_clt_no_permit(rq);
	if (hctx->type == HCTX_TYPE_POLL)
		rtrs_clt_set_polled(sess->rtrs, io->permit, hctx->queue_num);
	if (!bd->last)
		rtrs_clt_set_more(io->permit);

	/* Pairs with rnbd_clt_apply_open(): the id is no older than the generation. */
	io->generation = smp_load_acquire(&dev->generation);
	io->start = ktime_get_ns();
	io->refused = false;
	io->failed_over = false;
	io->sampled = rnbd_clt_sample_start(&dev->evidence, rq);
	io->cached = rq_data_dir(rq) == WRITE && !(op_flags & RNBD_IO_FUA);
	io->flush_mark = atomic_long_read(&dev->cache.written);
	if (unlikely(io->failfast)) {
		io->deadline = jiffies + READ_ONCE(rq->q->rq_timeout);
		rq->timeout = min(READ_ONCE(rq->q->rq_timeout), RNBD_FAILFAST_INTERVAL);
	}
	refcount_set(&io->users, 1);
	blk_mq_start_request(rq);

	err = rnbd_clt_send_io(dev, rq, op_flags);
	if (unlikely(err)) {
		if (err == -EAGAIN)
			WRITE_ONCE(dev->overlapped_at, jiffies);
		io->refused = true;
		rnbd_clt_io_done(rq, err);
	}
	return BLK_STS_OK;
}

static void rnbd_clt_commit_rqs(struct blk_mq_hw_ctx *hctx)
{
	struct rnbd_clt_device *dev = hctx->queue->queuedata;

	rtrs_clt_flush(dev->sess->rtrs);
}

static blk_status_t rnbd_clt_queue_rq(struct blk_mq_hw_ctx *hctx,
				      const struct blk_mq_queue_data *bd)
{
	blk_status_t status = rnbd_clt_dispatch(hctx, bd);

	/* Earlier requests may be on another path or connection, or this one was not sent. */
	if (bd->last)
		rnbd_clt_commit_rqs(hctx);
	return status;
}

static void rnbd_clt_give_up(struct request *rq, bool may_fail_over)
{
	struct rtrs_clt_sess *rtrs = rnbd_rq_device(rq)->sess->rtrs;
	struct rnbd_clt_io *io = blk_mq_rq_to_pdu(rq);

	if (!refcount_inc_not_zero(&io->users))
		return;
	if (may_fail_over && !io->failed_over && rtrs_clt_fail_over(rtrs, io->permit))
		io->failed_over = true;
	else
		rtrs_clt_abandon(rtrs, io->permit);
	rnbd_clt_io_put(rq);
}

/*
 * RTRS keeps a silent last path for 30 s, which is too long for a failfast request. A
 * request that merely waits for a slow disk keeps its full timeout.
 */
static void rnbd_clt_expire_if_silent(struct request *rq)
{
	struct rtrs_clt_sess *rtrs = rnbd_rq_device(rq)->sess->rtrs;
	struct rnbd_clt_io *io = blk_mq_rq_to_pdu(rq);

	if (!refcount_inc_not_zero(&io->users))
		return;
	if (rtrs_clt_is_silent(rtrs, io->permit))
		rtrs_clt_expire(rtrs, io->permit);
	rnbd_clt_io_put(rq);
}

/* If the request cannot be abandoned, RTRS fails its path. Either way RTRS completes it. */
static enum blk_eh_timer_return rnbd_clt_timeout(struct request *rq)
{
	struct rnbd_clt_io *io = blk_mq_rq_to_pdu(rq);

	if (io->failfast && time_before(jiffies, io->deadline)) {
		rnbd_clt_expire_if_silent(rq);
	} else {
		rq->timeout = READ_ONCE(rq->q->rq_timeout);
		rnbd_clt_give_up(rq, true);
	}
	return BLK_EH_RESET_TIMER;
}

static bool rnbd_clt_abandon_one(struct request *rq, void *unused)
{
	rnbd_clt_give_up(rq, false);
	return true;
}

/**
 * rnbd_clt_abandon_io() - fail the requests in flight
 * @dev: a device that is no longer open
 */
void rnbd_clt_abandon_io(struct rnbd_clt_device *dev)
{
	/* Wait for running calls of rnbd_clt_queue_rq(), which blk-mq makes under RCU. */
	synchronize_rcu();
	blk_mq_tagset_busy_iter(&dev->tag_set, rnbd_clt_abandon_one, NULL);
}

static int rnbd_clt_poll(struct blk_mq_hw_ctx *hctx, struct io_comp_batch *iob)
{
	struct rnbd_clt_device *dev = hctx->queue->queuedata;

	return max(rtrs_clt_rdma_cq_direct(dev->sess->rtrs, hctx->queue_num), 0);
}

static void rnbd_clt_map_queues(struct blk_mq_tag_set *set)
{
	struct blk_mq_queue_map *normal = &set->map[HCTX_TYPE_DEFAULT];
	struct blk_mq_queue_map *polled = &set->map[HCTX_TYPE_POLL];
	struct rnbd_clt_session *sess = set->driver_data;

	normal->nr_queues = set->nr_hw_queues - sess->nr_poll_queues;
	blk_mq_map_queues(normal);
	if (!sess->nr_poll_queues)
		return;

	set->map[HCTX_TYPE_READ].nr_queues = 0;
	polled->nr_queues = sess->nr_poll_queues;
	polled->queue_offset = normal->nr_queues;
	blk_mq_map_queues(polled);
}

static const struct blk_mq_ops rnbd_clt_mq_ops = {
	.queue_rq = rnbd_clt_queue_rq,
	.commit_rqs = rnbd_clt_commit_rqs,
	.complete = rnbd_clt_complete,
	.timeout = rnbd_clt_timeout,
	.poll = rnbd_clt_poll,
	.map_queues = rnbd_clt_map_queues,
};

/**
 * rnbd_clt_alloc_tags() - allocate a device's tag set
 * @dev: the device
 *
 * Devices do not share a tag set, because requests for a stuck disk keep their tags.
 *
 * Return: 0 or a negative errno.
 */
int rnbd_clt_alloc_tags(struct rnbd_clt_device *dev)
{
	struct rnbd_clt_session *sess = dev->sess;
	struct blk_mq_tag_set *set = &dev->tag_set;

	set->ops = &rnbd_clt_mq_ops;
	set->driver_data = sess;
	set->flags = BLK_MQ_F_SHOULD_MERGE | BLK_MQ_F_TAG_HCTX_SHARED |
		     BLK_MQ_F_NO_SCHED_BY_DEFAULT;
	set->queue_depth = min(sess->queue_depth, BLK_MQ_MAX_DEPTH);
	set->nr_hw_queues = num_online_cpus() + sess->nr_poll_queues;
	set->nr_maps = sess->nr_poll_queues ? HCTX_MAX_TYPES : 1;
	set->cmd_size = struct_size_t(struct rnbd_clt_io, sg, sess->max_segments);
	set->timeout = RNBD_DEFAULT_IO_TIMEOUT;
	set->numa_node = NUMA_NO_NODE;
	return blk_mq_alloc_tag_set(set);
}
