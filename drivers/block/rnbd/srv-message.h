/* SPDX-License-Identifier: GPL-2.0-only */
/* Decodes and validates the messages that clients send. All functions are stateless. */
#ifndef RNBD_SRV_MESSAGE_H
#define RNBD_SRV_MESSAGE_H

#include <linux/blkdev.h>
#include <linux/uuid.h>

#include "common.h"
#include "rtrs.h"

/**
 * struct rnbd_srv_raw - a request as RTRS delivered it
 * @msg: the message. The client can still modify it, so copy it before validating it.
 * @msg_len: length of @msg
 * @data_len: length of the write data, or of the buffer for the reply
 * @dir: the RTRS direction, READ or WRITE
 */
struct rnbd_srv_raw {
	const void *msg;
	size_t msg_len;
	size_t data_len;
	int dir;
};

/**
 * struct rnbd_srv_admin_cmd - a decoded message other than I/O
 * @type: selects the valid members of the union
 * @op: the RTRS request to answer; set by the decoder's caller
 * @version: SESS_INFO: the client's protocol version
 * @release: SESS_INFO: the client's module version, not validated
 * @device_id: CLOSE and DESCRIBE: the handle's ID
 * @cursor: LIST: the table index at which to start
 * @pr: RESERVATION: a copy of the message, which rnbd_pr_execute() validates
 * @access: OPEN and AUTH_OPEN, like the members below: the requested access mode
 * @resume: the client is resuming by itself; see &struct rnbd_wire_resume
 * @has_owner: the client sent a &struct rnbd_wire_owner
 * @flags: RNBD_OPEN_*
 * @owner: the mapping's ID, if @has_owner
 * @path: an export's name or a device path
 * @auth: AUTH_OPEN only: a copy of the whole message, from which the proofs are
 *	computed
 */
struct rnbd_srv_admin_cmd {
	enum rnbd_msg_type type;
	struct rtrs_srv_op *op;
	union {
		struct {
			u8 version;
			struct rnbd_wire_release release;
		};
		u32 device_id;
		u32 cursor;
		struct rnbd_wire_pr pr;
		struct {
			enum rnbd_access access;
			bool resume;
			bool has_owner;
			u8 flags;
			uuid_t owner;
			char path[RNBD_NAME_SIZE];
			struct rnbd_wire_auth_open auth;
		};
	};
};

/**
 * struct rnbd_srv_io_cmd - a decoded I/O message
 * @sector: the first sector, or 0 for a flush
 * @device_id: the handle's ID
 * @length: in bytes; 0 only for a flush
 * @opf: the operation and flags for the bio
 * @ioprio: a valid I/O priority
 */
struct rnbd_srv_io_cmd {
	sector_t sector;
	u32 device_id;
	u32 length;
	blk_opf_t opf;
	u16 ioprio;
};

int rnbd_srv_msg_type(const struct rnbd_srv_raw *raw);
int rnbd_srv_decode_admin(const struct rnbd_srv_raw *raw, int type,
			  struct rnbd_srv_admin_cmd *cmd);
int rnbd_srv_decode_io(const struct rnbd_srv_raw *raw, struct rnbd_srv_io_cmd *cmd);
void rnbd_srv_extent(const void *msg, size_t msg_len, struct rtrs_extent *extent);
int rnbd_srv_check_io(const struct rnbd_srv_io_cmd *cmd, sector_t capacity,
		      unsigned int block_size, bool read_only);
int rnbd_srv_encode_limits(const struct queue_limits *lim,
			   struct rnbd_wire_open_rsp *rsp);

#endif /* RNBD_SRV_MESSAGE_H */
