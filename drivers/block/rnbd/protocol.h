/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The RNBD wire protocol, version 2.2, and our extensions of it.
 *
 * Each message is the user message of one RTRS request. The reply is that request's
 * read data, and is valid only if the RTRS status is 0. Reserved bytes are sent as zero
 * and never read, because some peers leave them uninitialized.
 */
#ifndef RNBD_PROTOCOL_H
#define RNBD_PROTOCOL_H

#include <linux/bits.h>
#include <linux/build_bug.h>
#include <linux/stddef.h>
#include <linux/types.h>

#define RNBD_VERSION		2
#define RNBD_DEFAULT_PORT	1234

/* Size of a device path or a session name, including the NUL. */
#define RNBD_NAME_SIZE		255

enum rnbd_msg_type {
	RNBD_MSG_SESS_INFO	= 0,
	RNBD_MSG_SESS_INFO_RSP	= 1,
	RNBD_MSG_OPEN		= 2,
	RNBD_MSG_OPEN_RSP	= 3,
	RNBD_MSG_IO		= 4,
	RNBD_MSG_CLOSE		= 5,
	/* Extensions. Mainline's server fails them with -EINVAL. Replies use the same type. */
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

/**
 * struct rnbd_wire_header - the start of every message and reply
 * @type: an &enum rnbd_msg_type
 * @reserved: sent as zero and ignored
 */
struct rnbd_wire_header {
	__le16 type;
	u8 reserved[2];
};

/**
 * struct rnbd_wire_release - the sender's module version (extension)
 * @magic: %RNBD_RELEASE_MAGIC
 * @text: the version, NUL-terminated
 *
 * This occupies bytes that mainline treats as reserved. The server sends its version
 * only if the client has sent one.
 */
struct rnbd_wire_release {
	__le32 magic;
	char text[24];
};

#define RNBD_RELEASE_MAGIC	0x53524556	/* "VERS" */

/**
 * struct rnbd_wire_sess_info - SESS_INFO and its reply
 * @header: the message type
 * @version: the client's protocol version; in the reply, the version that both will use
 * @reserved: sent as zero and ignored
 * @release: the sender's module version
 */
struct rnbd_wire_sess_info {
	struct rnbd_wire_header header;
	u8 version;
	u8 reserved[3];
	struct rnbd_wire_release release;
};

/**
 * struct rnbd_wire_open - OPEN, which asks the server to open a disk
 * @header: the message type
 * @access: an &enum rnbd_access
 * @flags: RNBD_OPEN_* (extension); valid only if a &struct rnbd_wire_owner follows
 * @path: an export's name or a device path, NUL-terminated
 * @reserved: sent as zero and ignored
 */
struct rnbd_wire_open {
	struct rnbd_wire_header header;
	u8 access;
	u8 flags;
	char path[RNBD_NAME_SIZE];
	u8 reserved[3];
};

/*
 * rnbd_wire_open.flags: this host has had access to the disk all along, because the
 * mapping is still open or is one path of a multipath device.
 */
#define RNBD_OPEN_PRESENT	BIT(0)
/* AUTH_OPEN only: on success, both ends derive a key that authenticates the session's paths. */
#define RNBD_OPEN_NEW_PATH_KEY	BIT(1)

/**
 * struct rnbd_wire_resume - an OPEN that says whether it is automatic (extension)
 * @open: the standard message. Mainline's server ignores the bytes after it.
 * @magic: %RNBD_RESUME_MAGIC if the client is resuming an existing mapping by itself,
 *	or 0 if an administrator asked for this OPEN
 */
struct rnbd_wire_resume {
	struct rnbd_wire_open open;
	__le32 magic;
};

#define RNBD_RESUME_MAGIC	0x4d555352	/* "RSUM" */

/**
 * struct rnbd_wire_owner - identifies the mapping that sends an OPEN (extension)
 * @magic: %RNBD_OWNER_MAGIC
 * @id: a random ID, which the client keeps until it unmaps the disk
 *
 * This follows a &struct rnbd_wire_resume or a &struct rnbd_wire_auth_open. It also
 * tells the server that the client checks the write verifier.
 */
struct rnbd_wire_owner {
	__le32 magic;
	u8 id[16];
};

#define RNBD_OWNER_MAGIC	0x524e574f	/* "OWNR" */

/**
 * struct rnbd_wire_identity - identifies the opened disk within one server boot
 *	(extension)
 * @magic: %RNBD_IDENTITY_MAGIC
 * @boot: hash of the server's boot ID
 * @disk: hash of the boot ID, the disk's sequence number and the partition's start
 *
 * This occupies bytes that mainline treats as reserved.
 */
struct rnbd_wire_identity {
	__le16 magic;
	u8 boot[2];
	u8 disk[6];
};

#define RNBD_IDENTITY_MAGIC	0x4449		/* "ID" */

/**
 * struct rnbd_wire_open_rsp - the reply to OPEN
 * @header: the message type
 * @device_id: identifies the open disk in later messages
 * @sectors: size of the disk, in 512-byte sectors
 * @max_hw_sectors: the disk's largest request; our client uses the RTRS limit instead
 * @max_write_zeroes_sectors: largest write-zeroes request, or 0 if unsupported
 * @max_discard_sectors: largest discard, or 0 if unsupported
 * @discard_granularity: in bytes
 * @discard_alignment: in bytes
 * @physical_block_size: in bytes
 * @logical_block_size: in bytes
 * @max_segments: the disk's segment limit; our client uses the RTRS limit instead
 * @secure_erase: nonzero if the disk supports secure erase
 * @reserved1: sent as zero and ignored
 * @cache: RNBD_CACHE_*
 * @identity: identity of the disk
 */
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

/**
 * struct rnbd_wire_close - CLOSE, which has no reply data
 * @header: the message type
 * @device_id: the ID that the reply to OPEN returned
 */
struct rnbd_wire_close {
	struct rnbd_wire_header header;
	__le32 device_id;
};

/**
 * struct rnbd_wire_io - one block request
 * @header: the message type
 * @device_id: the ID that the reply to OPEN returned
 * @sector: the first 512-byte sector; meaningless for a flush
 * @op_flags: an &enum rnbd_op and RNBD_IO_* flags
 * @length: in bytes
 * @ioprio: the Linux I/O priority
 * @reserved: sent as zero and ignored
 */
struct rnbd_wire_io {
	struct rnbd_wire_header header;
	__le32 device_id;
	__le64 sector;
	__le32 op_flags;
	__le32 length;
	__le16 ioprio;
	u8 reserved[6];
};

/**
 * struct rnbd_wire_describe - DESCRIBE, which asks for details of an open disk
 *	(extension)
 * @header: the message type
 * @device_id: the ID that the reply to OPEN returned
 *
 * After the first DESCRIBE, the server sends an RTRS notice whenever the disk's size or
 * cache mode changes, or the client's access is revoked.
 */
struct rnbd_wire_describe {
	struct rnbd_wire_header header;
	__le32 device_id;
};

/**
 * struct rnbd_wire_describe_rsp - the reply to DESCRIBE
 * @header: the message type
 * @reserved: sent as zero and ignored
 * @sectors: the disk's current size
 * @uuid: the export's UUID, or zero if the disk was opened by path
 * @flags: RNBD_DESCRIBE_*. In release 1.1.0 the reply ends before this member: its
 *	client provides no room for the rest, and its server leaves the rest zero.
 * @io_min: smallest efficient I/O size, in bytes
 * @io_opt: optimal I/O size, in bytes
 * @alignment_offset: offset of the disk's start from its physical alignment, in bytes
 * @verifier: the write verifier. It changes if the server may have lost this client's
 *	unflushed writes.
 * @disk_id: identifies the disk across server reboots, or is 0
 */
struct rnbd_wire_describe_rsp {
	struct rnbd_wire_header header;
	u8 reserved[4];
	__le64 sectors;
	u8 uuid[16];
	__le32 flags;
	__le32 io_min;
	__le32 io_opt;
	__le32 alignment_offset;
	__le64 verifier;
	__le64 disk_id;
};

#define RNBD_WIRE_DESCRIBE_RSP_MIN_SIZE	offsetof(struct rnbd_wire_describe_rsp, flags)

/* rnbd_wire_describe_rsp.flags: the server has filled in the whole reply. */
#define RNBD_DESCRIBE_EXTENDED		BIT(0)
/* The disk has a volatile write cache. */
#define RNBD_DESCRIBE_WRITE_CACHE	BIT(1)
/* Another client has had the disk open for writing since this client last opened it. */
#define RNBD_DESCRIBE_SHARED		BIT(2)
/* Another client uses the same session name. */
#define RNBD_DESCRIBE_NAME_CLASH	BIT(3)

/**
 * struct rnbd_wire_list - LIST, which asks for the next export that the session may
 *	open (extension)
 * @header: the message type
 * @cursor: the table index at which to start searching
 *
 * The status is -ENOENT if there is no further export.
 */
struct rnbd_wire_list {
	struct rnbd_wire_header header;
	__le32 cursor;
};

/**
 * struct rnbd_wire_list_rsp - the reply to LIST
 * @header: the message type
 * @cursor: this export's table index
 * @sectors: size of the export's disk
 * @uuid: the export's UUID
 * @access: the highest &enum rnbd_access that the session may request
 * @needs_secret: nonzero if the export can be opened only with AUTH_OPEN
 * @name: the export's name, NUL-terminated
 * @reserved: sent as zero and ignored
 */
struct rnbd_wire_list_rsp {
	struct rnbd_wire_header header;
	__le32 cursor;
	__le64 sectors;
	u8 uuid[16];
	u8 access;
	u8 needs_secret;
	char name[RNBD_NAME_SIZE];
	u8 reserved[7];
};

#define RNBD_NONCE_SIZE		32
#define RNBD_PROOF_SIZE		32

/**
 * struct rnbd_wire_challenge_rsp - the reply to CHALLENGE, a message that has only a
 *	header (extension)
 * @header: the message type
 * @nonce: random bytes, valid for one AUTH_OPEN in this session
 */
struct rnbd_wire_challenge_rsp {
	struct rnbd_wire_header header;
	u8 nonce[RNBD_NONCE_SIZE];
};

/**
 * struct rnbd_wire_auth_open - AUTH_OPEN, an OPEN with mutual authentication
 *	(extension)
 * @resume: the OPEN
 * @server_nonce: the nonce from the session's last CHALLENGE
 * @client_nonce: random bytes chosen by the client
 * @proof: the client's HMAC; see rnbd_secret_prove()
 */
struct rnbd_wire_auth_open {
	struct rnbd_wire_resume resume;
	u8 server_nonce[RNBD_NONCE_SIZE];
	u8 client_nonce[RNBD_NONCE_SIZE];
	u8 proof[RNBD_PROOF_SIZE];
};

/**
 * struct rnbd_wire_auth_open_rsp - the reply to AUTH_OPEN
 * @open: the reply to the OPEN
 * @proof: the server's HMAC; see rnbd_secret_prove()
 */
struct rnbd_wire_auth_open_rsp {
	struct rnbd_wire_open_rsp open;
	u8 proof[RNBD_PROOF_SIZE];
};

/*
 * RNBD_PR_READ corresponds to SCSI's PERSISTENT RESERVE IN, and the others to service
 * actions of PERSISTENT RESERVE OUT.
 */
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

/**
 * struct rnbd_wire_pr - RESERVATION, a persistent reservation command (extension)
 * @header: the message type
 * @device_id: the ID that the reply to OPEN returned
 * @sequence: a nonzero command number. The server does not execute a command again if
 *	it has the same number as the previous one.
 * @action: an &enum rnbd_pr_action
 * @type: an enum pr_type
 * @reserved: sent as zero and ignored
 * @key: the sender's registered key
 * @action_key: the key to register or to preempt
 *
 * The status is -EBADE for a reservation conflict and -EDOM for an invalid field. It is
 * -EINPROGRESS while the disk is still executing I/O that the command has forbidden;
 * the client then repeats the message.
 */
struct rnbd_wire_pr {
	struct rnbd_wire_header header;
	__le32 device_id;
	__le32 sequence;
	u8 action;
	u8 type;
	u8 reserved[2];
	__le64 key;
	__le64 action_key;
};

/**
 * struct rnbd_wire_pr_rsp - the reply to RESERVATION; all zero except for %RNBD_PR_READ
 * @header: the message type
 * @generation: counts changes to the registrations
 * @type: an enum pr_type, or 0 if the disk is not reserved
 * @nr_keys: number of entries in @keys
 * @reserved: sent as zero and ignored
 * @holder: the reservation holder's key, or 0 for an all-registrants reservation
 * @keys: the registered keys
 */
struct rnbd_wire_pr_rsp {
	struct rnbd_wire_header header;
	__le32 generation;
	u8 type;
	u8 nr_keys;
	u8 reserved[6];
	__le64 holder;
	__le64 keys[RNBD_MAX_REGISTRANTS];
};

/* Mainline's client on 32-bit x86 pads struct rnbd_wire_io to only this size. */
#define RNBD_WIRE_IO_MIN_SIZE	28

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
