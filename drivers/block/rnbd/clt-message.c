// SPDX-License-Identifier: GPL-2.0-only
/* Validates the server's replies, and converts between block-layer and wire values. */

#include "clt-message.h"

#include <kunit/visibility.h>
#include <linux/log2.h>

/**
 * rnbd_clt_decode_sess_info() - validate the reply to SESS_INFO
 * @rsp: the reply
 *
 * Return: 0 or -EPROTO.
 */
int rnbd_clt_decode_sess_info(const struct rnbd_wire_sess_info *rsp)
{
	/* The version needs no check: all existing versions accept our messages. */
	if (le16_to_cpu(rsp->header.type) != RNBD_MSG_SESS_INFO_RSP)
		return -EPROTO;
	return 0;
}
EXPORT_SYMBOL_IF_KUNIT(rnbd_clt_decode_sess_info);

/* Rounds a limit down to whole blocks, and to a length that fits the 32-bit wire field. */
static u32 rnbd_range_limit(__le32 sectors, u32 block_size)
{
	return round_down(min(le32_to_cpu(sectors), U32_MAX >> SECTOR_SHIFT),
			  block_size >> SECTOR_SHIFT);
}

static void rnbd_decode_discard(const struct rnbd_wire_open_rsp *rsp,
				struct rnbd_limits *lim)
{
	u32 granularity = le32_to_cpu(rsp->discard_granularity);
	u32 alignment = le32_to_cpu(rsp->discard_alignment);
	u32 block_size = lim->logical_block_size;

	lim->max_discard_sectors =
		rnbd_range_limit(rsp->max_discard_sectors, block_size);
	if (!lim->max_discard_sectors)
		return;
	if (rsp->secure_erase)
		lim->max_secure_erase_sectors = lim->max_discard_sectors;

	/* Both values are only hints, so ignore those that are not whole blocks. */
	if (granularity < lim->physical_block_size || granularity > SZ_1G ||
	    !IS_ALIGNED(granularity, block_size))
		granularity = lim->physical_block_size;
	lim->discard_granularity = granularity;
	if (IS_ALIGNED(alignment, block_size))
		lim->discard_alignment = alignment % granularity;
}

/**
 * rnbd_clt_decode_open() - validate the reply to OPEN, and derive the queue limits
 * @rsp: the reply
 * @attrs: the limits of the RTRS session
 * @info: receives the result. Its ID is set even on failure, so that it can be closed.
 *
 * Return: 0, -EPROTO for an invalid reply, or -EOPNOTSUPP if the block size or the RTRS
 * limits do not work with this host's page size.
 */
int rnbd_clt_decode_open(const struct rnbd_wire_open_rsp *rsp,
			 const struct rtrs_attrs *attrs,
			 struct rnbd_export_info *info)
{
	u32 physical = le16_to_cpu(rsp->physical_block_size);
	u32 logical = le16_to_cpu(rsp->logical_block_size);
	struct rnbd_limits *lim = &info->limits;

	memset(info, 0, sizeof(*info));
	info->id = le32_to_cpu(rsp->device_id);
	info->sectors = le64_to_cpu(rsp->sectors);
	if (le16_to_cpu(rsp->header.type) != RNBD_MSG_OPEN_RSP ||
	    info->sectors > S64_MAX >> SECTOR_SHIFT ||
	    logical < SECTOR_SIZE || !is_power_of_2(logical))
		return -EPROTO;
	if (logical > PAGE_SIZE || attrs->max_io_size < PAGE_SIZE ||
	    !attrs->max_segments)
		return -EOPNOTSUPP;

	if (le16_to_cpu(rsp->identity.magic) == RNBD_IDENTITY_MAGIC)
		info->identity = rsp->identity;
	lim->logical_block_size = logical;
	lim->physical_block_size =
		is_power_of_2(physical) ? max(physical, logical) : logical;
	lim->max_sectors = round_down(attrs->max_io_size, logical) >> SECTOR_SHIFT;
	lim->max_segments = attrs->max_segments;
	lim->max_write_zeroes_sectors =
		rnbd_range_limit(rsp->max_write_zeroes_sectors, logical);
	rnbd_decode_discard(rsp, lim);
	lim->io_min = lim->physical_block_size;
	info->write_cache = rsp->cache & RNBD_CACHE_WRITE_BACK;
	return 0;
}
EXPORT_SYMBOL_IF_KUNIT(rnbd_clt_decode_open);

/* These values are only hints, so those that are not whole blocks are ignored. */
static void rnbd_decode_topology(const struct rnbd_wire_describe_rsp *rsp, struct rnbd_limits *lim)
{
	u32 alignment = le32_to_cpu(rsp->alignment_offset);
	u32 io_min = le32_to_cpu(rsp->io_min);
	u32 io_opt = le32_to_cpu(rsp->io_opt);

	if (io_min && io_min <= SZ_1G && IS_ALIGNED(io_min, lim->physical_block_size))
		lim->io_min = io_min;
	if (io_opt <= SZ_1G && IS_ALIGNED(io_opt, lim->physical_block_size))
		lim->io_opt = io_opt;
	if (alignment < lim->io_min && IS_ALIGNED(alignment, lim->logical_block_size))
		lim->alignment_offset = alignment;
}

/**
 * rnbd_clt_decode_describe() - validate the reply to DESCRIBE
 * @rsp: the reply
 * @info: is updated from the reply. Its block sizes must already be set.
 *
 * Return: 0 or -EPROTO.
 */
int rnbd_clt_decode_describe(const struct rnbd_wire_describe_rsp *rsp,
			     struct rnbd_export_info *info)
{
	u32 flags = le32_to_cpu(rsp->flags);

	if (le16_to_cpu(rsp->header.type) != RNBD_MSG_DESCRIBE ||
	    le64_to_cpu(rsp->sectors) > S64_MAX >> SECTOR_SHIFT)
		return -EPROTO;
	info->sectors = le64_to_cpu(rsp->sectors);
	import_uuid(&info->uuid, rsp->uuid);
	if (!(flags & RNBD_DESCRIBE_EXTENDED))
		return 0;

	info->extended = true;
	info->write_cache = flags & RNBD_DESCRIBE_WRITE_CACHE;
	info->shared = flags & RNBD_DESCRIBE_SHARED;
	info->name_clash = flags & RNBD_DESCRIBE_NAME_CLASH;
	info->verifier = le64_to_cpu(rsp->verifier);
	info->disk_id = le64_to_cpu(rsp->disk_id);
	rnbd_decode_topology(rsp, &info->limits);
	return 0;
}
EXPORT_SYMBOL_IF_KUNIT(rnbd_clt_decode_describe);

/**
 * rnbd_clt_check_list() - validate the reply to LIST
 * @rsp: the reply
 * @cursor: the cursor of the request. The reply's must not be lower, or the listing
 *	might never end.
 *
 * Return: 0 or -EPROTO.
 */
int rnbd_clt_check_list(const struct rnbd_wire_list_rsp *rsp, u32 cursor)
{
	if (le16_to_cpu(rsp->header.type) != RNBD_MSG_LIST ||
	    le32_to_cpu(rsp->cursor) < cursor || le32_to_cpu(rsp->cursor) > INT_MAX ||
	    le64_to_cpu(rsp->sectors) > S64_MAX >> SECTOR_SHIFT ||
	    rsp->access >= RNBD_ACCESS_COUNT || !rnbd_is_plain_name(rsp->name))
		return -EPROTO;
	return 0;
}

/**
 * rnbd_clt_encode_op() - convert a request's operation and flags to their wire format
 * @opf: the request's cmd_flags
 *
 * Return: the value for &rnbd_wire_io.op_flags, or -EOPNOTSUPP.
 */
int rnbd_clt_encode_op(blk_opf_t opf)
{
	int flags = 0;

	if (op_is_sync(opf))
		flags |= RNBD_IO_SYNC;
	/* Mainline 6.12 ignores RNBD_IO_PREFLUSH, so its client sets FUA too. Do the same. */
	if (op_is_flush(opf))
		flags |= RNBD_IO_FUA;
	if (opf & REQ_PREFLUSH)
		flags |= RNBD_IO_PREFLUSH;

	switch (opf & REQ_OP_MASK) {
	case REQ_OP_READ:
		return RNBD_OP_READ | flags;
	case REQ_OP_WRITE:
		return RNBD_OP_WRITE | flags;
	case REQ_OP_FLUSH:
		return RNBD_OP_FLUSH | flags;
	case REQ_OP_DISCARD:
		return RNBD_OP_DISCARD | flags;
	case REQ_OP_SECURE_ERASE:
		return RNBD_OP_SECURE_ERASE | flags;
	case REQ_OP_WRITE_ZEROES:
		if (opf & REQ_NOUNMAP)
			flags |= RNBD_IO_NOUNMAP;
		return RNBD_OP_WRITE_ZEROES | flags;
	default:
		return -EOPNOTSUPP;
	}
}
EXPORT_SYMBOL_IF_KUNIT(rnbd_clt_encode_op);

/**
 * rnbd_clt_decode_status() - convert a request's errno to a block status
 * @err: the errno from the server or from RTRS
 *
 * Only statuses that describe a failure are passed on. Others, such as
 * BLK_STS_RESOURCE, would let the server control how the block layer handles the
 * request.
 *
 * Return: the matching status, or BLK_STS_IOERR.
 */
blk_status_t rnbd_clt_decode_status(int err)
{
	switch (err) {
	case 0:
	case -EOPNOTSUPP:
	case -ETIMEDOUT:
	case -ENOSPC:
	case -EREMOTEIO:
	case -EBADE:
	case -ENODATA:
	case -EILSEQ:
		return errno_to_blk_status(err);
	default:
		return BLK_STS_IOERR;
	}
}
EXPORT_SYMBOL_IF_KUNIT(rnbd_clt_decode_status);

/**
 * rnbd_clt_retry_timeout() - decide how long to retry a request that RTRS did not
 *	accept
 * @err: the error from rtrs_clt_request()
 * @timeout: the queue's request timeout, in jiffies
 *
 * Return: the time in jiffies, or 0 if the request must fail at once.
 */
unsigned long rnbd_clt_retry_timeout(int err, unsigned long timeout)
{
	/* Bound the retries: a DMA mapping that can never succeed also gives -ENOMEM. */
	if (err == -ENOMEM)
		return min(timeout, 30UL * HZ);
	return err == -EAGAIN ? timeout : 0;
}
EXPORT_SYMBOL_IF_KUNIT(rnbd_clt_retry_timeout);
