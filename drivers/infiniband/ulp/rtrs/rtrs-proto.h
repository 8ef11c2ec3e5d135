/* SPDX-License-Identifier: GPL-2.0-only */
/* Wire formats of RTRS protocol 2.0 and of our extensions. */
#ifndef RTRS_PROTO_H
#define RTRS_PROTO_H

#include <linux/bitfield.h>
#include <linux/bits.h>
#include <linux/build_bug.h>
#include <linux/types.h>
#include <linux/uuid.h>

#define RTRS_MAGIC		0x1bbd
#define RTRS_VERSION		0x0200
#define RTRS_VERSION_MAJOR	GENMASK(15, 8)

#define RTRS_MAX_PATHS		128
#define RTRS_MAX_CONS		4096
#define RTRS_NAME_SIZE		255

/*
 * Fields of the immediate data. In a request, the payload holds the chunk id and the
 * header's offset; see rtrs_offset_bits().
 */
#define RTRS_IMM_PAYLOAD_BITS	28
#define RTRS_IMM_TYPE		GENMASK(31, 28)
#define RTRS_IMM_PAYLOAD	GENMASK(27, 0)
#define RTRS_IMM_RSP_ERRNO	GENMASK(27, 19)
#define RTRS_IMM_RSP_ID		GENMASK(18, 0)

enum rtrs_imm_type {
	RTRS_IMM_REQUEST		= 0,
	RTRS_IMM_RESPONSE		= 1,
	RTRS_IMM_RESPONSE_INVALIDATED	= 2,
	RTRS_IMM_HEARTBEAT		= 8,
	RTRS_IMM_HEARTBEAT_ACK		= 9,
	/*
	 * Extension: the client has given up the path with this token, so the server must
	 * not start any more requests from it. Sent only to a server that put a token in
	 * its accept.
	 */
	RTRS_IMM_FENCE			= 15,
	/* Extension: sent by rtrs_srv_notify(). The payload is reserved. */
	RTRS_IMM_NOTICE			= 14,
};

enum rtrs_msg_type {
	RTRS_MSG_INFO_REQ	= 0,
	RTRS_MSG_INFO_RSP	= 1,
	RTRS_MSG_WRITE		= 2,
	RTRS_MSG_READ		= 3,
	RTRS_MSG_RKEY_RSP	= 4,
};

/* Mainline declares this flag as a bit field, so its big-endian builds set the top bit. */
#define RTRS_FIRST_CONN		BIT(0)
#define RTRS_FIRST_CONN_BE	BIT(7)

struct rtrs_wire_connect {
	u8 cm_header[2];
	__le16 magic;
	__le16 version;
	__le16 cid;
	__le16 nr_cons;
	__le16 attempt;
	uuid_t path_uuid;
	uuid_t sess_uuid;
	u8 first_conn;
	u8 reserved[11];
} __packed;

#define RTRS_ACCEPT_NEW_RKEY	BIT(1)
#define RTRS_FENCE_MAGIC	0x434e4546	/* "FENC" */
#define RTRS_NONCE_MAGIC	0x434e4f4e	/* "NONC" */
#define RTRS_NONCE_SIZE		16

/* Private data of an accept or a reject. Mainline treats everything after @flags as reserved. */
struct rtrs_wire_reply {
	__le16 magic;
	__le16 version;
	__le16 error;
	__le16 queue_depth;
	__le32 max_io_size;
	__le32 max_hdr_size;
	__le32 flags;
	u8 reserved[8];
	__le32 nonce_magic;
	u8 nonce[RTRS_NONCE_SIZE];
	__le32 fence_magic;
	__le32 fence_token;
} __packed;

struct rtrs_wire_desc {
	__le64 addr;
	__le32 rkey;
	__le32 len;
} __packed;

struct rtrs_wire_info_req {
	__le16 type;
	char name[RTRS_NAME_SIZE];
	u8 reserved[15];
} __packed;

/*
 * Extension: the client appends this to the info request if it has a key and the accept had
 * a nonce. A server that also has a key appends its own 8-byte proof to the info response.
 */
struct rtrs_wire_proof {
	u8 nonce[RTRS_NONCE_SIZE];
	__le64 proof;
} __packed;

struct rtrs_wire_info_rsp {
	__le16 type;
	__le16 nr_descs;
	u8 reserved[4];
	struct rtrs_wire_desc descs[];
} __packed;

#define RTRS_READ_NEED_INVAL	BIT(0)

/* A write's header ends before @flags, and a dataless read's before @desc. */
struct rtrs_wire_request {
	__le16 type;
	__le16 usr_len;
	__le16 flags;
	__le16 nr_descs;
	struct rtrs_wire_desc desc;
} __packed;

#define RTRS_WRITE_HDR_SIZE	offsetof(struct rtrs_wire_request, flags)
#define RTRS_READ_HDR_SIZE	offsetof(struct rtrs_wire_request, desc)

struct rtrs_wire_rkey_rsp {
	__le16 type;
	__le16 id;
	__le32 rkey;
} __packed;

static_assert(sizeof(struct rtrs_wire_connect) == 56);
static_assert(sizeof(struct rtrs_wire_reply) == 56);
static_assert(sizeof(struct rtrs_wire_info_req) == 272);
static_assert(sizeof(struct rtrs_wire_info_rsp) == 8);
static_assert(sizeof(struct rtrs_wire_request) == 24);
static_assert(sizeof(struct rtrs_wire_rkey_rsp) == 8);

#endif /* RTRS_PROTO_H */
