/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns a client's bytes into checked requests. Nothing here has state. */
#ifndef RNBD_SRV_MESSAGE_H
#define RNBD_SRV_MESSAGE_H

#include <linux/blkdev.h>
#include <linux/uuid.h>

#include "common.h"
#include "rtrs.h"

/* A request as RTRS delivered it. The client may still be writing to @msg. */
struct rnbd_srv_raw {
	const void *msg;
	size_t msg_len;
	size_t data_len;
	int dir;
};

struct rnbd_srv_admin_cmd {
	enum rnbd_msg_type type;
	/* The request itself; the decoder leaves this alone. */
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
			/* The whole of an AUTH_OPEN, which its proofs cover. */
			struct rnbd_wire_auth_open auth;
		};
	};
};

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
int rnbd_srv_decode_io(const struct rnbd_srv_raw *raw, u8 version,
		       struct rnbd_srv_io_cmd *cmd);
void rnbd_srv_extent(const void *msg, size_t msg_len, struct rtrs_extent *extent);
int rnbd_srv_check_io(const struct rnbd_srv_io_cmd *cmd, sector_t capacity,
		      unsigned int block_size, bool read_only);
int rnbd_srv_encode_limits(const struct queue_limits *lim,
			   struct rnbd_wire_open_rsp *rsp);

#endif /* RNBD_SRV_MESSAGE_H */
