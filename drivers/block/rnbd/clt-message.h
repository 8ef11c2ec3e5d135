/* SPDX-License-Identifier: GPL-2.0-only */
/* Conversions between the client's block-layer values and wire messages. All are stateless. */
#ifndef RNBD_CLT_MESSAGE_H
#define RNBD_CLT_MESSAGE_H

#include <linux/blkdev.h>
#include <linux/uuid.h>

#include "common.h"
#include "rtrs.h"

/**
 * struct rnbd_limits - queue limits of a mapped disk, validated so that the block layer
 *	accepts them
 * @logical_block_size: in bytes
 * @physical_block_size: in bytes
 * @max_sectors: largest read or write
 * @max_segments: most scatterlist entries in one request
 * @max_write_zeroes_sectors: largest write-zeroes request, or 0 if unsupported
 * @max_discard_sectors: largest discard, or 0 if unsupported
 * @max_secure_erase_sectors: largest secure erase, or 0 if unsupported
 * @discard_granularity: in bytes
 * @discard_alignment: in bytes
 * @io_min: smallest efficient I/O size, in bytes
 * @io_opt: optimal I/O size in bytes, or 0 if unknown
 * @alignment_offset: offset of the disk's start from its physical alignment, in bytes
 */
struct rnbd_limits {
	u32 logical_block_size;
	u32 physical_block_size;
	u32 max_sectors;
	u32 max_segments;
	u32 max_write_zeroes_sectors;
	u32 max_discard_sectors;
	u32 max_secure_erase_sectors;
	u32 discard_granularity;
	u32 discard_alignment;
	u32 io_min;
	u32 io_opt;
	u32 alignment_offset;
};

/**
 * struct rnbd_export_info - the validated replies to an OPEN and to the DESCRIBE that
 *	follows it
 * @id: device ID to use in later messages
 * @sectors: size of the server's disk
 * @limits: queue limits
 * @identity: identity of the server's disk, or all zero if the server sent none
 * @uuid: UUID of the export, or all zero if the server sent none
 * @write_cache: the server's disk has a volatile write cache
 * @extended: the server sent a full DESCRIBE reply, so the members below are valid
 * @shared: see %RNBD_DESCRIBE_SHARED
 * @name_clash: see %RNBD_DESCRIBE_NAME_CLASH
 * @verifier: write verifier; see &struct rnbd_wire_describe_rsp
 * @disk_id: identifies the disk across server reboots, or is 0
 */
struct rnbd_export_info {
	u32 id;
	sector_t sectors;
	struct rnbd_limits limits;
	struct rnbd_wire_identity identity;
	uuid_t uuid;
	bool write_cache;
	bool extended;
	bool shared;
	bool name_clash;
	u64 verifier;
	u64 disk_id;
};

int rnbd_clt_decode_sess_info(const struct rnbd_wire_sess_info *rsp);
int rnbd_clt_decode_open(const struct rnbd_wire_open_rsp *rsp,
			 const struct rtrs_attrs *attrs,
			 struct rnbd_export_info *info);
int rnbd_clt_decode_describe(const struct rnbd_wire_describe_rsp *rsp,
			     struct rnbd_export_info *info);
int rnbd_clt_check_list(const struct rnbd_wire_list_rsp *rsp, u32 cursor);
int rnbd_clt_encode_op(blk_opf_t opf);
blk_status_t rnbd_clt_decode_status(int err);
unsigned long rnbd_clt_retry_timeout(int err, unsigned long timeout);

#endif /* RNBD_CLT_MESSAGE_H */
