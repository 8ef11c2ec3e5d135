/* SPDX-License-Identifier: GPL-2.0-only */
/* Wire formats of RTRS protocol 2.0 and of our extensions. */
#ifndef RTRS_PROTO_H
#define RTRS_PROTO_H

#include <linux/bitfield.h>
#include <linux/bits.h>
#include <linux/build_bug.h>
#include <linux/sizes.h>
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
	/* Extension: this SEND is a packed message. The payload is the credits returned. */
	RTRS_IMM_PACKED			= 13,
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

#define RTRS_PACKED_MAGIC	0x4b434150	/* "PACK" */

/*
 * Extension: an offer to use packed messages on one connection, in the reserved bytes of the
 * connect request and of the accept. @credits is the number of messages that the other side
 * may send before any credit is returned.
 */
struct rtrs_wire_offer {
	__le32 magic;
	__le16 credits;
	u8 reserved[2];
} __packed;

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
	u8 reserved[3];
	struct rtrs_wire_offer offer;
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
	struct rtrs_wire_offer offer;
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

/* The maximum length of a packed message, which is a sequence of records without padding */
#define RTRS_PACKED_SIZE	SZ_32K
/* The maximum length of the user message in a record */
#define RTRS_PACKED_USR_MAX	SZ_4K

/* A request within both these limits is inline: its data travels in a record. */
#define RTRS_INLINE_DATA_MAX	SZ_4K
#define RTRS_INLINE_USR_MAX	64

/*
 * A client's record. The user message follows, and then the data of an inline write. The data
 * of any other write has been written to the chunk. @addr and @rkey are the client's buffer
 * for a read that is not inline, and are otherwise zero.
 */
struct rtrs_wire_packed_req {
	__le16 type;		/* RTRS_MSG_WRITE or RTRS_MSG_READ */
	__le16 id;
	__le32 usr_len;
	__le32 data_len;
	__le32 rkey;
	__le64 addr;
} __packed;

/*
 * A server's record. @len bytes follow, which are the data of a successful inline read. @rkey
 * is the key for the chunk's next use.
 */
struct rtrs_wire_packed_rsp {
	__le32 result;		/* the same as a response's immediate data */
	__le32 rkey;
	__le32 len;
} __packed;

static_assert(sizeof(struct rtrs_wire_packed_req) == 24);
static_assert(sizeof(struct rtrs_wire_packed_rsp) == 12);
static_assert(sizeof(struct rtrs_wire_connect) == 56);
static_assert(sizeof(struct rtrs_wire_reply) == 56);
static_assert(sizeof(struct rtrs_wire_info_req) == 272);
static_assert(sizeof(struct rtrs_wire_info_rsp) == 8);
static_assert(sizeof(struct rtrs_wire_request) == 24);
static_assert(sizeof(struct rtrs_wire_rkey_rsp) == 8);

#endif /* RTRS_PROTO_H */
