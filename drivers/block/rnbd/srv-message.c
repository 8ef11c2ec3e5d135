// SPDX-License-Identifier: GPL-2.0-only
/*
 * The client can modify a message while the server reads it. Each decoder therefore
 * copies the message once, and validates and uses only the copy.
 */

#include "srv-message.h"

#include <kunit/visibility.h>
#include <linux/ioprio.h>

struct rnbd_admin_layout {
	size_t msg_len;
	size_t reply_len;
	int dir;
};

static const struct rnbd_admin_layout rnbd_admin_layouts[] = {
	[RNBD_MSG_SESS_INFO] = {
		.msg_len = sizeof(struct rnbd_wire_sess_info),
		.reply_len = sizeof(struct rnbd_wire_sess_info),
		.dir = READ,
	},
	[RNBD_MSG_OPEN] = {
		.msg_len = sizeof(struct rnbd_wire_open),
		.reply_len = sizeof(struct rnbd_wire_open_rsp),
		.dir = READ,
	},
	[RNBD_MSG_CLOSE] = {
		.msg_len = sizeof(struct rnbd_wire_close),
		.dir = WRITE,
	},
	[RNBD_MSG_DESCRIBE] = {
		.msg_len = sizeof(struct rnbd_wire_describe),
		.reply_len = RNBD_WIRE_DESCRIBE_RSP_MIN_SIZE,
		.dir = READ,
	},
	[RNBD_MSG_LIST] = {
		.msg_len = sizeof(struct rnbd_wire_list),
		.reply_len = sizeof(struct rnbd_wire_list_rsp),
		.dir = READ,
	},
	[RNBD_MSG_CHALLENGE] = {
		.msg_len = sizeof(struct rnbd_wire_header),
		.reply_len = sizeof(struct rnbd_wire_challenge_rsp),
		.dir = READ,
	},
	[RNBD_MSG_AUTH_OPEN] = {
		.msg_len = sizeof(struct rnbd_wire_auth_open),
		.reply_len = sizeof(struct rnbd_wire_auth_open_rsp),
		.dir = READ,
	},
	[RNBD_MSG_RESERVATION] = {
		.msg_len = sizeof(struct rnbd_wire_pr),
		.reply_len = sizeof(struct rnbd_wire_pr_rsp),
		.dir = READ,
	},
};

struct rnbd_op_layout {
	blk_opf_t opf;
	int dir;
	bool has_data;
	/* The flags to pass on. Others would make the block layer warn or misbehave. */
	u32 flags;
};

static const struct rnbd_op_layout rnbd_op_layouts[] = {
	[RNBD_OP_READ] = { REQ_OP_READ, READ, true, RNBD_IO_SYNC },
	[RNBD_OP_WRITE] = { REQ_OP_WRITE, WRITE, true,
			    RNBD_IO_SYNC | RNBD_IO_FUA | RNBD_IO_PREFLUSH },
	[RNBD_OP_FLUSH] = { REQ_OP_WRITE | REQ_PREFLUSH, READ, false,
			    RNBD_IO_SYNC },
	[RNBD_OP_DISCARD] = { REQ_OP_DISCARD, WRITE, false, RNBD_IO_SYNC },
	[RNBD_OP_SECURE_ERASE] = { REQ_OP_SECURE_ERASE, WRITE, false,
				   RNBD_IO_SYNC },
	[RNBD_OP_WRITE_ZEROES] = { REQ_OP_WRITE_ZEROES, WRITE, false,
				   RNBD_IO_SYNC | RNBD_IO_NOUNMAP },
};

/**
 * rnbd_srv_msg_type() - read the type of a message
 * @raw: the request as RTRS delivered it
 *
 * The client can change the type afterwards, so the caller must not read it again.
 *
 * Return: the type, or -EINVAL if the message is too short.
 */
int rnbd_srv_msg_type(const struct rnbd_srv_raw *raw)
{
	struct rnbd_wire_header header;

	if (raw->msg_len < sizeof(header))
		return -EINVAL;
	memcpy(&header, raw->msg, sizeof(header));
	return le16_to_cpu(header.type);
}
EXPORT_SYMBOL_IF_KUNIT(rnbd_srv_msg_type);

static void rnbd_srv_decode_owner(const struct rnbd_srv_raw *raw, size_t offset,
				  struct rnbd_srv_admin_cmd *cmd)
{
	struct rnbd_wire_owner owner = {};

	if (raw->msg_len >= offset + sizeof(owner))
		memcpy(&owner, raw->msg + offset, sizeof(owner));
	cmd->has_owner = le32_to_cpu(owner.magic) == RNBD_OWNER_MAGIC;
	import_uuid(&cmd->owner, owner.id);
}

/**
 * rnbd_srv_decode_admin() - validate and decode a message other than I/O
 * @raw: the request as RTRS delivered it
 * @type: the result of rnbd_srv_msg_type()
 * @cmd: receives the decoded message
 *
 * This also checks that the client's buffer is large enough for the reply.
 *
 * Return: 0 or -EINVAL.
 */
int rnbd_srv_decode_admin(const struct rnbd_srv_raw *raw, int type,
			  struct rnbd_srv_admin_cmd *cmd)
{
	const struct rnbd_admin_layout *layout;
	union {
		struct rnbd_wire_sess_info info;
		struct rnbd_wire_open open;
		struct rnbd_wire_resume resume;
		struct rnbd_wire_auth_open auth;
		struct rnbd_wire_close close;
		struct rnbd_wire_describe describe;
		struct rnbd_wire_list list;
		struct rnbd_wire_pr pr;
	} msg;

	if (type < 0 || type >= ARRAY_SIZE(rnbd_admin_layouts))
		return -EINVAL;
	layout = &rnbd_admin_layouts[type];
	if (!layout->msg_len || raw->msg_len < layout->msg_len ||
	    raw->data_len < layout->reply_len || raw->dir != layout->dir)
		return -EINVAL;

	memcpy_and_pad(&msg, sizeof(msg), raw->msg, raw->msg_len, 0);
	cmd->type = type;
	switch (type) {
	case RNBD_MSG_SESS_INFO:
		cmd->version = msg.info.version;
		cmd->release = msg.info.release;
		break;
	case RNBD_MSG_AUTH_OPEN:
		cmd->auth = msg.auth;
		fallthrough;
	case RNBD_MSG_OPEN:
		if (msg.open.access >= RNBD_ACCESS_COUNT ||
		    !memchr(msg.open.path, '\0', sizeof(msg.open.path)))
			return -EINVAL;
		cmd->access = msg.open.access;
		cmd->resume = le32_to_cpu(msg.resume.magic) == RNBD_RESUME_MAGIC;
		strscpy(cmd->path, msg.open.path, sizeof(cmd->path));
		rnbd_srv_decode_owner(raw, type == RNBD_MSG_OPEN ? sizeof(msg.resume) :
								   sizeof(msg.auth), cmd);
		cmd->flags = cmd->has_owner ? msg.open.flags : 0;
		break;
	case RNBD_MSG_CLOSE:
		cmd->device_id = le32_to_cpu(msg.close.device_id);
		break;
	case RNBD_MSG_DESCRIBE:
		cmd->device_id = le32_to_cpu(msg.describe.device_id);
		break;
	case RNBD_MSG_LIST:
		cmd->cursor = le32_to_cpu(msg.list.cursor);
		break;
	case RNBD_MSG_RESERVATION:
		cmd->pr = msg.pr;
		break;
	}
	return 0;
}
EXPORT_SYMBOL_IF_KUNIT(rnbd_srv_decode_admin);

static blk_opf_t rnbd_srv_block_flags(u32 flags)
{
	blk_opf_t opf = 0;

	if (flags & RNBD_IO_SYNC)
		opf |= REQ_SYNC;
	if (flags & RNBD_IO_FUA)
		opf |= REQ_FUA;
	if (flags & RNBD_IO_PREFLUSH)
		opf |= REQ_PREFLUSH;
	if (flags & RNBD_IO_NOUNMAP)
		opf |= REQ_NOUNMAP;
	return opf;
}

/**
 * rnbd_srv_decode_io() - validate and decode an I/O message
 * @raw: the request as RTRS delivered it
 * @cmd: receives the decoded message. Its length is 0 only for a flush.
 *
 * Return: 0, -EOPNOTSUPP for an unknown operation, or -EINVAL.
 */
int rnbd_srv_decode_io(const struct rnbd_srv_raw *raw, struct rnbd_srv_io_cmd *cmd)
{
	const struct rnbd_op_layout *layout;
	struct rnbd_wire_io msg;
	u32 op_flags, op;

	if (raw->msg_len < RNBD_WIRE_IO_MIN_SIZE)
		return -EINVAL;
	memcpy(&msg, raw->msg, RNBD_WIRE_IO_MIN_SIZE);

	op_flags = le32_to_cpu(msg.op_flags);
	op = op_flags & RNBD_IO_OP_MASK;
	if (op >= ARRAY_SIZE(rnbd_op_layouts))
		return -EOPNOTSUPP;
	layout = &rnbd_op_layouts[op];

	cmd->device_id = le32_to_cpu(msg.device_id);
	cmd->length = le32_to_cpu(msg.length);
	cmd->opf = layout->opf | rnbd_srv_block_flags(op_flags & layout->flags);
	if (raw->dir != layout->dir ||
	    raw->data_len != (layout->has_data ? cmd->length : 0))
		return -EINVAL;
	if (cmd->length ? op == RNBD_OP_FLUSH : !(cmd->opf & REQ_PREFLUSH))
		return -EINVAL;
	cmd->sector = cmd->length ? le64_to_cpu(msg.sector) : 0;

	/* Drop an invalid priority, because I/O schedulers index arrays by its class. */
	cmd->ioprio = le16_to_cpu(msg.ioprio);
	if (!ioprio_valid(cmd->ioprio))
		cmd->ioprio = 0;
	return 0;
}
EXPORT_SYMBOL_IF_KUNIT(rnbd_srv_decode_io);

/**
 * rnbd_srv_extent() - RTRS callback that reports which sectors a request modifies
 * @msg: the message
 * @msg_len: its length
 * @extent: receives the range; left unchanged if the request modifies nothing
 *
 * RTRS uses the range to order overlapping writes. A client that modifies the message
 * after this call affects only the order of its own writes.
 */
void rnbd_srv_extent(const void *msg, size_t msg_len, struct rtrs_extent *extent)
{
	struct rnbd_wire_io io;
	u32 op;

	if (msg_len < RNBD_WIRE_IO_MIN_SIZE)
		return;
	memcpy(&io, msg, RNBD_WIRE_IO_MIN_SIZE);
	op = le32_to_cpu(io.op_flags) & RNBD_IO_OP_MASK;
	if (le16_to_cpu(io.header.type) != RNBD_MSG_IO || op == RNBD_OP_READ)
		return;
	extent->object = le32_to_cpu(io.device_id);
	extent->start = le64_to_cpu(io.sector);
	extent->length = le32_to_cpu(io.length) >> SECTOR_SHIFT;
}

/**
 * rnbd_srv_check_io() - check a decoded I/O message against the disk
 * @cmd: the decoded message
 * @capacity: the disk's size, in sectors
 * @block_size: the disk's logical block size
 * @read_only: the handle or the disk is read-only
 *
 * Return: 0, -EROFS, or -EINVAL if the range is misaligned or beyond the end of the
 * disk.
 */
int rnbd_srv_check_io(const struct rnbd_srv_io_cmd *cmd, sector_t capacity,
		      unsigned int block_size, bool read_only)
{
	sector_t sectors = cmd->length >> SECTOR_SHIFT;

	if (!cmd->length)
		return 0;
	if (read_only && op_is_write(cmd->opf))
		return -EROFS;
	if (cmd->sector > capacity || sectors > capacity - cmd->sector)
		return -EINVAL;
	if (!IS_ALIGNED(cmd->length | cmd->sector << SECTOR_SHIFT, block_size))
		return -EINVAL;
	return 0;
}
EXPORT_SYMBOL_IF_KUNIT(rnbd_srv_check_io);

/**
 * rnbd_srv_encode_limits() - fill in the queue limits in the reply to OPEN
 * @lim: the disk's limits
 * @rsp: the reply, whose limit fields are zero on entry
 *
 * Return: 0, or -EOPNOTSUPP if the logical block size does not fit its field.
 */
int rnbd_srv_encode_limits(const struct queue_limits *lim,
			   struct rnbd_wire_open_rsp *rsp)
{
	/* This is the largest power of two that fits the 16-bit block size fields. */
	const unsigned int max_block_size = SZ_32K;

	if (lim->logical_block_size > max_block_size)
		return -EOPNOTSUPP;

	rsp->logical_block_size = cpu_to_le16(lim->logical_block_size);
	rsp->physical_block_size =
		cpu_to_le16(min(lim->physical_block_size, max_block_size));
	rsp->max_hw_sectors = cpu_to_le32(lim->max_hw_sectors);
	rsp->max_segments = cpu_to_le16(lim->max_segments);
	rsp->max_write_zeroes_sectors =
		cpu_to_le32(lim->max_write_zeroes_sectors);
	rsp->max_discard_sectors = cpu_to_le32(lim->max_discard_sectors);
	rsp->discard_granularity = cpu_to_le32(lim->discard_granularity);
	rsp->secure_erase = cpu_to_le16(!!lim->max_secure_erase_sectors);
	if (lim->features & BLK_FEAT_WRITE_CACHE)
		rsp->cache |= RNBD_CACHE_WRITE_BACK;
	if (lim->features & BLK_FEAT_FUA)
		rsp->cache |= RNBD_CACHE_FUA;
	return 0;
}
EXPORT_SYMBOL_IF_KUNIT(rnbd_srv_encode_limits);
