// SPDX-License-Identifier: GPL-2.0-only
/*
 * The server's I/O path. Each request becomes one bio, whose only segment is the RTRS
 * buffer. RTRS's work item serves other disks too, so it submits only bios that cannot
 * block. The others go to a per-handle workqueue.
 */

#include "srv.h"

#include <linux/bio.h>
#include <linux/module.h>
#include <trace/events/rnbd_srv.h>

#define RNBD_WATCH_INTERVAL	HZ

/**
 * struct rnbd_srv_io - a request on the server
 * @handle: the open disk
 * @op: the RTRS request
 * @cmd: the decoded message
 * @data: the RTRS buffer, or NULL for an operation without data
 * @start: when the request arrived, from ktime_get_ns()
 * @epoch: index of the handle's inflight counter that includes this request
 * @nowait: the bio is submitted with REQ_NOWAIT
 * @work: submits the bio from the handle's workqueue
 * @bio: must be last, because its inline vectors follow it
 */
struct rnbd_srv_io {
	struct rnbd_srv_handle *handle;
	struct rtrs_srv_op *op;
	struct rnbd_srv_io_cmd cmd;
	void *data;
	u64 start;
	bool epoch;
	bool nowait;
	struct work_struct work;
	struct bio bio;
};

/* The bio_set's mempool guarantees progress when memory is short. */
static struct bio_set rnbd_srv_bios;

struct workqueue_struct *rnbd_srv_wq;
atomic_t rnbd_srv_nr_stuck;

int rnbd_srv_io_init(void)
{
	int err;

	rnbd_srv_wq = alloc_workqueue("rnbd_server", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	if (!rnbd_srv_wq)
		return -ENOMEM;
	err = bioset_init(&rnbd_srv_bios, BIO_POOL_SIZE, offsetof(struct rnbd_srv_io, bio),
			  BIOSET_NEED_BVECS);
	if (err)
		destroy_workqueue(rnbd_srv_wq);
	return err;
}

void rnbd_srv_io_exit(void)
{
	bioset_exit(&rnbd_srv_bios);
	destroy_workqueue(rnbd_srv_wq);
}

/* Pins the module while a disk is stuck, because unloading would wait for it unkillably. */
static void rnbd_srv_set_stuck(struct rnbd_srv_handle *handle, bool stuck)
{
	if (stuck == handle->stuck || (stuck && !try_module_get(THIS_MODULE)))
		return;
	atomic_add(stuck ? 1 : -1, &rnbd_srv_nr_stuck);
	WRITE_ONCE(handle->stuck, stuck);
	if (!stuck)
		module_put(THIS_MODULE);
}

/*
 * Detects a stuck disk. The epoch flips once per interval, so a bio that is still counted
 * in the previous epoch is at least one interval old.
 */
static void rnbd_srv_watch_work(struct work_struct *work)
{
	struct rnbd_srv_handle *handle =
		container_of(work, struct rnbd_srv_handle, watch_work.work);
	bool stuck = atomic_read(&handle->inflight[!handle->epoch]);

	rnbd_srv_set_stuck(handle, stuck);
	if (!stuck)
		WRITE_ONCE(handle->epoch, !handle->epoch);
	if (stuck || atomic_read(&handle->inflight[0]) || atomic_read(&handle->inflight[1]))
		queue_delayed_work(rnbd_srv_wq, &handle->watch_work, RNBD_WATCH_INTERVAL);
}

/* Counts a bio that is about to be submitted, and returns its epoch. */
static bool rnbd_srv_watch(struct rnbd_srv_handle *handle)
{
	bool epoch = READ_ONCE(handle->epoch);

	atomic_inc(&handle->inflight[epoch]);
	/* Either we see that the work is pending, or the work sees our count. */
	smp_mb__after_atomic();
	if (unlikely(!delayed_work_pending(&handle->watch_work)))
		queue_delayed_work(rnbd_srv_wq, &handle->watch_work, RNBD_WATCH_INTERVAL);
	return epoch;
}

static void rnbd_srv_unwatch(struct rnbd_srv_handle *handle, bool epoch)
{
	if (atomic_dec_and_test(&handle->inflight[epoch]) && READ_ONCE(handle->stuck))
		mod_delayed_work(rnbd_srv_wq, &handle->watch_work, 0);
}

/* Flushes the disk when a handle closes, because the client can no longer do so. */
static void rnbd_srv_last_flush_work(struct work_struct *work)
{
	struct rnbd_srv_handle *handle = container_of(work, struct rnbd_srv_handle, flush_work);
	bool epoch = rnbd_srv_watch(handle);

	if (blkdev_issue_flush(handle->bdev))
		atomic_inc(&handle->disk->flush_errors);
	rnbd_srv_unwatch(handle, epoch);
	queue_work(rnbd_srv_wq, &handle->close_work);
}

/**
 * rnbd_srv_handle_io_init() - create a handle's workqueue and work items
 * @handle: the handle
 *
 * Return: 0 or -ENOMEM.
 */
int rnbd_srv_handle_io_init(struct rnbd_srv_handle *handle)
{
	INIT_WORK(&handle->flush_work, rnbd_srv_last_flush_work);
	INIT_DELAYED_WORK(&handle->watch_work, rnbd_srv_watch_work);
	handle->submit_wq = alloc_workqueue("rnbd_%pg", WQ_PERCPU | WQ_MEM_RECLAIM, 1,
					    handle->bdev);
	return handle->submit_wq ? 0 : -ENOMEM;
}

/**
 * rnbd_srv_handle_io_exit() - undo rnbd_srv_handle_io_init()
 * @handle: a handle that has no bio in flight and accepts no more
 */
void rnbd_srv_handle_io_exit(struct rnbd_srv_handle *handle)
{
	destroy_workqueue(handle->submit_wq);
	cancel_delayed_work_sync(&handle->watch_work);
	rnbd_srv_set_stuck(handle, false);
}

static struct rnbd_srv_handle *rnbd_srv_enter(struct rnbd_srv_session *sess,
					      u32 id)
{
	struct rnbd_srv_handle *handle;

	guard(rcu)();
	handle = xa_load(&sess->handles, id);
	return handle && refcount_inc_not_zero(&handle->active) ? handle : NULL;
}

/**
 * rnbd_srv_leave() - drop a reference to handle->active
 * @handle: the handle
 *
 * The last put flushes the disk if necessary, and then queues the close work.
 */
void rnbd_srv_leave(struct rnbd_srv_handle *handle)
{
	if (!refcount_dec_and_test(&handle->active))
		return;
	if (handle->unflushed)
		queue_work(handle->submit_wq, &handle->flush_work);
	else
		queue_work(rnbd_srv_wq, &handle->close_work);
}

static void rnbd_srv_submit_work(struct work_struct *work);

static void rnbd_srv_submit_later(struct rnbd_srv_io *io)
{
	io->nowait = false;
	INIT_WORK(&io->work, rnbd_srv_submit_work);
	queue_work(io->handle->submit_wq, &io->work);
}

/*
 * Records a completed write or flush, and returns the status for the client. A disk reports
 * a failed flush only once, and may have dropped the data. The client may never see that
 * error, so every later flush fails too.
 */
static int rnbd_srv_end_write(struct rnbd_srv_handle *handle, const struct rnbd_srv_io_cmd *cmd,
			      int err)
{
	bool flushes = cmd->opf & REQ_PREFLUSH, fua = cmd->opf & REQ_FUA;
	struct block_device *bdev = handle->bdev;

	if (cmd->length && !READ_ONCE(handle->written))
		WRITE_ONCE(handle->written, true);
	if (cmd->length && !fua && !READ_ONCE(handle->unflushed))
		WRITE_ONCE(handle->unflushed, 1);

	/* If the disk lacks FUA, the block layer emulates it with a flush. */
	if (unlikely(err) && (flushes || (fua && bdev_write_cache(bdev) && !bdev_fua(bdev))))
		atomic_inc(&handle->disk->flush_errors);
	if (flushes && !err && rnbd_srv_disk_lost_writes(handle))
		return -EIO;
	return err;
}

/*
 * Checks the request against the disk's persistent reservation. A flush is always allowed:
 * it changes no data, and the client would treat a failed flush as lost writes.
 */
static bool rnbd_srv_admit_io(struct rnbd_srv_handle *handle, const struct rnbd_srv_io_cmd *cmd)
{
	int dir = op_is_write(cmd->opf);

	if (!cmd->length)
		return true;
	/* Check first, so that a stream of refused requests cannot keep the counter above zero. */
	if (unlikely(READ_ONCE(handle->denied) & BIT(dir)))
		return false;
	atomic_inc(&handle->admitted[dir]);
	/* Pairs with rnbd_srv_has_denied_io(). */
	smp_mb__after_atomic();
	if (likely(!(READ_ONCE(handle->denied) & BIT(dir))))
		return true;
	atomic_dec(&handle->admitted[dir]);
	return false;
}

static void rnbd_srv_end_io(struct bio *bio)
{
	struct rnbd_srv_io *io = container_of(bio, struct rnbd_srv_io, bio);
	int err = blk_status_to_errno(bio->bi_status);
	struct rnbd_srv_handle *handle = io->handle;

	if (unlikely(err == -EAGAIN) && io->nowait) {
		rnbd_srv_submit_later(io);
		return;
	}
	rnbd_srv_unwatch(handle, io->epoch);
	if (io->cmd.length)
		atomic_dec(&handle->admitted[op_is_write(io->cmd.opf)]);
	if (op_is_write(io->cmd.opf))
		err = rnbd_srv_end_write(handle, &io->cmd, err);
	if (likely(!err))
		rnbd_count_success(handle->stats, io->cmd.opf, io->cmd.length, io->start);
	else
		rnbd_count_error(handle->stats, io->cmd.opf, io->cmd.length);

	trace_rnbd_srv_complete(io->op, err);
	rtrs_srv_resp_rdma(io->op, err);
	bio_put(bio);
	/* This must be last, because the module can be unloaded once the handle is closed. */
	rnbd_srv_leave(handle);
}

static void rnbd_srv_submit_bio(struct rnbd_srv_io *io)
{
	struct bio *bio = &io->bio;

	bio->bi_iter.bi_sector = io->cmd.sector;
	bio->bi_ioprio = io->cmd.ioprio;
	bio->bi_end_io = rnbd_srv_end_io;
	if (io->nowait)
		bio->bi_opf |= REQ_NOWAIT;
	if (io->data)
		__bio_add_page(bio, virt_to_page(io->data), io->cmd.length,
			       offset_in_page(io->data));
	else
		bio->bi_iter.bi_size = io->cmd.length;

	trace_rnbd_srv_submit(io->op, io->cmd.device_id, bio);
	submit_bio(bio);
}

static void rnbd_srv_submit_work(struct work_struct *work)
{
	struct rnbd_srv_io *io = container_of(work, struct rnbd_srv_io, work);

	bio_reset(&io->bio, io->handle->bdev, io->cmd.opf);
	rnbd_srv_submit_bio(io);
}

static void rnbd_srv_start(struct rnbd_srv_io *io)
{
	struct rnbd_srv_handle *handle = io->handle;

	io->start = ktime_get_ns();
	if (handle->claim) {
		atomic64_set(&handle->claim->heard_at, io->start);
		if (io->cmd.length && op_is_write(io->cmd.opf))
			atomic64_set(&handle->claim->wrote_at, io->start);
	}
	io->epoch = rnbd_srv_watch(handle);
	/* The flush covers all writes completed so far. Later completions set the flag again. */
	if (io->cmd.opf & REQ_PREFLUSH)
		xchg(&handle->unflushed, 0);

	/*
	 * Avoid REQ_NOWAIT on stacked drivers: a mirror may report success although one leg
	 * returned -EAGAIN.
	 */
	io->nowait = io->data && queue_is_mq(bdev_get_queue(handle->bdev));
	if (io->nowait || bdev_synchronous(handle->bdev))
		rnbd_srv_submit_bio(io);
	else
		rnbd_srv_submit_later(io);
}

/**
 * rnbd_srv_submit() - validate an I/O request, and submit it to the disk
 * @sess: the session
 * @op: the RTRS request
 * @raw: the client's message
 * @data: the RTRS buffer
 *
 * Return: 0 if the bio's completion will answer the request, or a negative errno for RTRS
 * to send.
 */
int rnbd_srv_submit(struct rnbd_srv_session *sess, struct rtrs_srv_op *op,
		    const struct rnbd_srv_raw *raw, void *data)
{
	struct rnbd_srv_handle *handle;
	struct block_device *bdev;
	struct rnbd_srv_io_cmd cmd;
	struct rnbd_srv_io *io;
	struct bio *bio;
	int err;

	err = rnbd_srv_decode_io(raw, &cmd);
	if (err)
		return err;
	handle = rnbd_srv_enter(sess, cmd.device_id);
	if (!handle)
		return -ENOTCONN;

	bdev = handle->bdev;
	err = rnbd_srv_check_io(&cmd, bdev_nr_sectors(bdev),
				bdev_logical_block_size(bdev),
				handle->access == RNBD_ACCESS_RO ||
				bdev_read_only(bdev));
	if (!err && !rnbd_srv_admit_io(handle, &cmd))
		err = -EBADE;
	if (err) {
		rnbd_count_error(handle->stats, cmd.opf, cmd.length);
		rnbd_srv_leave(handle);
		return err;
	}

	if (handle->write_through && raw->data_len && op_is_write(cmd.opf))
		cmd.opf |= REQ_FUA;

	bio = bio_alloc_bioset(bdev, raw->data_len ? 1 : 0, cmd.opf, GFP_NOIO,
			       &rnbd_srv_bios);
	io = container_of(bio, struct rnbd_srv_io, bio);
	io->handle = handle;
	io->op = op;
	io->cmd = cmd;
	io->data = raw->data_len ? data : NULL;
	rnbd_srv_start(io);
	return 0;
}
