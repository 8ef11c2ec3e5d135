// SPDX-License-Identifier: GPL-2.0-only
/* One request becomes one bio, whose only segment is the RTRS buffer. */

#include "srv.h"

#include <linux/bio.h>
#include <trace/events/rnbd_srv.h>

struct rnbd_srv_io {
	struct rnbd_srv_export *export;
	struct rtrs_srv_op *op;
	/* Last, because its inline vectors follow it. */
	struct bio bio;
};

/* Its reserve lets I/O go on when memory is short. */
static struct bio_set rnbd_srv_bios;

int rnbd_srv_io_init(void)
{
	return bioset_init(&rnbd_srv_bios, BIO_POOL_SIZE,
			   offsetof(struct rnbd_srv_io, bio), BIOSET_NEED_BVECS);
}

void rnbd_srv_io_exit(void)
{
	bioset_exit(&rnbd_srv_bios);
}

static struct rnbd_srv_export *rnbd_srv_enter(struct rnbd_srv_session *sess,
					      u32 id)
{
	struct rnbd_srv_export *export;

	guard(rcu)();
	export = xa_load(&sess->exports, id);
	return export && refcount_inc_not_zero(&export->active) ? export : NULL;
}

static void rnbd_srv_leave(struct rnbd_srv_export *export)
{
	if (refcount_dec_and_test(&export->active))
		complete(&export->drained);
}

/* Waits for the bios of an export that its session no longer lists. */
void rnbd_srv_drain(struct rnbd_srv_export *export)
{
	rnbd_srv_leave(export);
	wait_for_completion_io(&export->drained);
}

static void rnbd_srv_end_io(struct bio *bio)
{
	struct rnbd_srv_io *io = container_of(bio, struct rnbd_srv_io, bio);
	int err = blk_status_to_errno(bio->bi_status);
	struct rnbd_srv_export *export = io->export;

	trace_rnbd_srv_complete(io->op, err);
	rtrs_srv_resp_rdma(io->op, err);
	bio_put(bio);
	/* Last, because closing the export is what lets the module go. */
	rnbd_srv_leave(export);
}

/* Returns 0 if the request will be answered. */
int rnbd_srv_submit(struct rnbd_srv_session *sess, struct rtrs_srv_op *op,
		    const struct rnbd_srv_raw *raw, void *data)
{
	struct rnbd_srv_export *export;
	struct block_device *bdev;
	struct rnbd_srv_io_cmd cmd;
	struct rnbd_srv_io *io;
	struct bio *bio;
	int err;

	err = rnbd_srv_decode_io(raw, READ_ONCE(sess->version), &cmd);
	if (err)
		return err;
	export = rnbd_srv_enter(sess, cmd.device_id);
	if (!export)
		return -ENOTCONN;

	bdev = export->bdev;
	err = rnbd_srv_check_io(&cmd, bdev_nr_sectors(bdev),
				bdev_logical_block_size(bdev),
				export->access == RNBD_ACCESS_RO ||
				bdev_read_only(bdev));
	if (err) {
		rnbd_srv_leave(export);
		return err;
	}

	bio = bio_alloc_bioset(bdev, raw->data_len ? 1 : 0, cmd.opf, GFP_NOIO,
			       &rnbd_srv_bios);
	bio->bi_iter.bi_sector = cmd.sector;
	bio->bi_ioprio = cmd.ioprio;
	bio->bi_end_io = rnbd_srv_end_io;
	if (raw->data_len)
		__bio_add_page(bio, virt_to_page(data), cmd.length,
			       offset_in_page(data));
	else
		bio->bi_iter.bi_size = cmd.length;

	io = container_of(bio, struct rnbd_srv_io, bio);
	io->export = export;
	io->op = op;
	trace_rnbd_srv_submit(op, cmd.device_id, bio);
	submit_bio(bio);
	return 0;
}
