/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The RNBD wire protocol, version 2.2.
 *
 * A request is the user message of one RTRS request. A reply is that request's
 * read data, and exists only if its status is 0. Reserved bytes are sent as
 * zero and never read, because some peers leave them uninitialised.
 */
#ifndef RNBD_PROTOCOL_H
#define RNBD_PROTOCOL_H

#include <linux/bits.h>
#include <linux/build_bug.h>
#include <linux/stddef.h>
#include <linux/types.h>

#define RNBD_VERSION		2
#define RNBD_DEFAULT_PORT	1234

/* Room for a device path or a session name, with its NUL. */
#define RNBD_NAME_SIZE		255

enum rnbd_msg_type {
	RNBD_MSG_SESS_INFO	= 0,
	RNBD_MSG_SESS_INFO_RSP	= 1,
	RNBD_MSG_OPEN		= 2,
	RNBD_MSG_OPEN_RSP	= 3,
	RNBD_MSG_IO		= 4,
	RNBD_MSG_CLOSE		= 5,
	/* Extensions, which other servers answer with -EINVAL. Replies have the same type. */
	RNBD_MSG_DESCRIBE	= 64,
	RNBD_MSG_LIST		= 65,
	RNBD_MSG_CHALLENGE	= 66,
	RNBD_MSG_AUTH_OPEN	= 67,
	RNBD_MSG_RESERVATION	= 68,
};

enum rnbd_access {
	RNBD_ACCESS_RO		= 0,
	RNBD_ACCESS_RW		= 1,
	RNBD_ACCESS_MIGRATION	= 2,
	RNBD_ACCESS_COUNT
};

enum rnbd_op {
	RNBD_OP_READ		= 0,
	RNBD_OP_WRITE		= 1,
	RNBD_OP_FLUSH		= 2,
	RNBD_OP_DISCARD		= 3,
	RNBD_OP_SECURE_ERASE	= 4,
	RNBD_OP_WRITE_ZEROES	= 5,
};

/* rnbd_wire_io.op_flags */
#define RNBD_IO_OP_MASK		GENMASK(7, 0)
#define RNBD_IO_SYNC		BIT(8)
#define RNBD_IO_FUA		BIT(9)
#define RNBD_IO_PREFLUSH	BIT(10)
#define RNBD_IO_NOUNMAP		BIT(11)

/* rnbd_wire_open_rsp.cache */
#define RNBD_CACHE_FUA		BIT(0)
#define RNBD_CACHE_WRITE_BACK	BIT(1)

struct rnbd_wire_header {
	__le16 type;
	u8 reserved[2];
};

/*
 * An extension, in bytes that others take for reserved: the version of the sender's module.
 * The server sends its own only to a client that has sent one.
 */
struct rnbd_wire_release {
	__le32 magic;
	char text[24];
};

#define RNBD_RELEASE_MAGIC	0x53524556	/* "VERS" */

/* Both the request and its reply. */
struct rnbd_wire_sess_info {
	struct rnbd_wire_header header;
	u8 version;
	u8 reserved[3];
	struct rnbd_wire_release release;
};

struct rnbd_wire_open {
	struct rnbd_wire_header header;
	u8 access;
	/* An extension, which counts only if a &struct rnbd_wire_owner follows. */
	u8 flags;
	char path[RNBD_NAME_SIZE];
	u8 reserved[3];
};

/*
 * rnbd_wire_open.flags: this host has not been away from the disk. Either the mapping is
 * still open, or it is one path of a multipath device.
 */
#define RNBD_OPEN_PRESENT	BIT(0)
/* In an AUTH_OPEN: if it succeeds, both ends derive a key for the session's paths from it. */
#define RNBD_OPEN_NEW_PATH_KEY	BIT(1)

/*
 * An extension: an OPEN with which a client takes up a mapping by itself, and that
 * no operator has asked for. Other servers ignore what follows @open.
 */
struct rnbd_wire_resume {
	struct rnbd_wire_open open;
	__le32 magic;
};

#define RNBD_RESUME_MAGIC	0x4d555352	/* "RSUM" */

/*
 * An extension that follows a &struct rnbd_wire_resume or an AUTH_OPEN, and that other
 * servers ignore. It names the mapping, and promises that the client checks the verifier.
 */
struct rnbd_wire_owner {
	__le32 magic;
	u8 id[16];
};

#define RNBD_OWNER_MAGIC	0x524e574f	/* "OWNR" */

/* An extension, in bytes that others take for reserved. */
struct rnbd_wire_identity {
	__le16 magic;
	/* A hash of the server's boot id. */
	u8 boot[2];
	/* A hash of that id, the disk's sequence number and the partition's start. */
	u8 disk[6];
};

#define RNBD_IDENTITY_MAGIC	0x4449		/* "ID" */

struct rnbd_wire_open_rsp {
	struct rnbd_wire_header header;
	__le32 device_id;
	__le64 sectors;
	__le32 max_hw_sectors;
	__le32 max_write_zeroes_sectors;
	__le32 max_discard_sectors;
	__le32 discard_granularity;
	__le32 discard_alignment;
	__le16 physical_block_size;
	__le16 logical_block_size;
	__le16 max_segments;
	__le16 secure_erase;
	u8 reserved1;
	u8 cache;
	struct rnbd_wire_identity identity;
};

struct rnbd_wire_close {
	struct rnbd_wire_header header;
	__le32 device_id;
};

struct rnbd_wire_io {
	struct rnbd_wire_header header;
	__le32 device_id;
	__le64 sector;
	__le32 op_flags;
	__le32 length;
	/* Older clients end the message here. */
	__le16 ioprio;
	u8 reserved[6];
};

/* After this, the server sends RTRS notices when the reply changes or a right is lost. */
struct rnbd_wire_describe {
	struct rnbd_wire_header header;
	__le32 device_id;
};

struct rnbd_wire_describe_rsp {
	struct rnbd_wire_header header;
	u8 reserved[4];
	__le64 sectors;
	/* The export's, or zero. */
	u8 uuid[16];
	/* Older clients have no room for the rest, and older servers leave it zero. */
	__le32 flags;
	/* The disk's topology, in bytes. */
	__le32 io_min;
	__le32 io_opt;
	__le32 alignment_offset;
	/* A writer that resumes finds another value if its unflushed writes may be lost. */
	__le64 verifier;
	/* Stands for the disk across reboots of the server, or is zero. */
	__le64 disk_id;
};

#define RNBD_WIRE_DESCRIBE_RSP_MIN_SIZE	offsetof(struct rnbd_wire_describe_rsp, flags)

/* rnbd_wire_describe_rsp.flags: the server has filled in the whole reply. */
#define RNBD_DESCRIBE_EXTENDED		BIT(0)
/* The disk has a volatile write cache. */
#define RNBD_DESCRIBE_WRITE_CACHE	BIT(1)
/* Since the client's last open, another has had the disk for writing beside it. */
#define RNBD_DESCRIBE_SHARED		BIT(2)
/* Another client has the same session name. */
#define RNBD_DESCRIBE_NAME_CLASH	BIT(3)

/* Asks for the first export from @cursor on that the session may open; -ENOENT if none. */
struct rnbd_wire_list {
	struct rnbd_wire_header header;
	__le32 cursor;
};

struct rnbd_wire_list_rsp {
	struct rnbd_wire_header header;
	/* This export's. */
	__le32 cursor;
	__le64 sectors;
	u8 uuid[16];
	/* The most that the session may ask for. */
	u8 access;
	u8 needs_secret;
	char name[RNBD_NAME_SIZE];
	u8 reserved[7];
};

#define RNBD_NONCE_SIZE		32
#define RNBD_PROOF_SIZE		32

/* The request is a header alone. */
struct rnbd_wire_challenge_rsp {
	struct rnbd_wire_header header;
	u8 nonce[RNBD_NONCE_SIZE];
};

/* An OPEN that uses the session's last challenge up. secret.h defines the proofs. */
struct rnbd_wire_auth_open {
	struct rnbd_wire_resume resume;
	u8 server_nonce[RNBD_NONCE_SIZE];
	u8 client_nonce[RNBD_NONCE_SIZE];
	u8 proof[RNBD_PROOF_SIZE];
};

struct rnbd_wire_auth_open_rsp {
	struct rnbd_wire_open_rsp open;
	u8 proof[RNBD_PROOF_SIZE];
};

/* The service actions of PERSISTENT RESERVE OUT in SPC-4, and one for PERSISTENT RESERVE IN. */
enum rnbd_pr_action {
	RNBD_PR_READ			= 0,
	RNBD_PR_REGISTER		= 1,
	RNBD_PR_REGISTER_IGNORE_KEY	= 2,
	RNBD_PR_RESERVE			= 3,
	RNBD_PR_RELEASE			= 4,
	RNBD_PR_PREEMPT			= 5,
	RNBD_PR_CLEAR			= 6,
};

#define RNBD_MAX_REGISTRANTS	8

/*
 * The status is -EBADE for a reservation conflict and -EDOM for an invalid field. It is
 * -EINPROGRESS while the disk still has I/O that the command has forbidden, and the client
 * then repeats the message. A command with the handle's last @sequence is not run again.
 */
struct rnbd_wire_pr {
	struct rnbd_wire_header header;
	__le32 device_id;
	/* Never zero. */
	__le32 sequence;
	u8 action;
	/* An enum pr_type. */
	u8 type;
	u8 reserved[2];
	/* The sender's own, and the one that it registers or preempts. */
	__le64 key;
	__le64 action_key;
};

/* All zero, except after RNBD_PR_READ. */
struct rnbd_wire_pr_rsp {
	struct rnbd_wire_header header;
	__le32 generation;
	/* Zero if there is no reservation. */
	u8 type;
	u8 nr_keys;
	u8 reserved[6];
	/* Zero if all registrants hold it. */
	__le64 holder;
	__le64 keys[RNBD_MAX_REGISTRANTS];
};

#define RNBD_WIRE_IO_MIN_SIZE	offsetof(struct rnbd_wire_io, ioprio)

static_assert(sizeof(struct rnbd_wire_sess_info) == 36);
static_assert(sizeof(struct rnbd_wire_open) == 264);
static_assert(sizeof(struct rnbd_wire_open_rsp) == 56);
static_assert(sizeof(struct rnbd_wire_owner) == 20);
static_assert(sizeof(struct rnbd_wire_close) == 8);
static_assert(sizeof(struct rnbd_wire_io) == 32);
static_assert(sizeof(struct rnbd_wire_describe_rsp) == 64);
static_assert(sizeof(struct rnbd_wire_list_rsp) == 296);
static_assert(sizeof(struct rnbd_wire_auth_open) == 364);
static_assert(sizeof(struct rnbd_wire_auth_open_rsp) == 88);
static_assert(sizeof(struct rnbd_wire_pr) == 32);
static_assert(sizeof(struct rnbd_wire_pr_rsp) == 88);

#endif /* RNBD_PROTOCOL_H */
