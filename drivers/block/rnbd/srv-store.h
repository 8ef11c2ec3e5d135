/* SPDX-License-Identifier: GPL-2.0-only */
/* The server's state file: its format, and its records in memory. */
#ifndef RNBD_SRV_STORE_H
#define RNBD_SRV_STORE_H

#include <linux/in6.h>
#include <linux/mutex.h>
#include <linux/uuid.h>
#include <linux/xarray.h>

#include "common.h"

#define RNBD_RECORD_MAGIC	0x44424e52	/* "RNBD" */
#define RNBD_RECORD_VERSION	1
#define RNBD_RESERVATION_VERSION 2
#define RNBD_REGISTRANT_ADDRESSES 5
#define RNBD_RECORD_ADDRESSES	24
#define RNBD_MAX_RECORDS	4096

/**
 * enum rnbd_record_kind - what a record stands for
 * @RNBD_RECORD_CLAIM: a client may resume writing to a disk
 * @RNBD_RECORD_FENCE: a client that does not mark its resumes may not
 * @RNBD_RECORD_BINDING: an export stands for this disk
 * @RNBD_RECORD_RESERVATION: an export's registrations; see &struct rnbd_reservation
 */
enum rnbd_record_kind {
	RNBD_RECORD_CLAIM	= 1,
	RNBD_RECORD_FENCE	= 2,
	RNBD_RECORD_BINDING	= 3,
	RNBD_RECORD_RESERVATION	= 4,
};

/* The disk's cache may hold writes that have been acknowledged. */
#define RNBD_CLAIM_UNFLUSHED		BIT(0)
/* The client tells its own reopens from its operator's. */
#define RNBD_CLAIM_MARKS_RESUMES	BIT(1)
/* Another client has had the disk for writing at the same time. */
#define RNBD_CLAIM_SHARED		BIT(2)
/* That client may have written since this one was last heard from. */
#define RNBD_CLAIM_OVERTAKEN		BIT(3)

/**
 * struct rnbd_record - one sector of the state file
 * @magic: %RNBD_RECORD_MAGIC
 * @version: %RNBD_RECORD_VERSION
 * @kind: an &enum rnbd_record_kind
 * @flags: of a claim
 * @owner: a claim's mapping, or its RTRS session if the client names no mapping.
 *	In a binding, a hash of the export's device path and uuid.
 * @name: a hash of the export's name, or of the path that was opened
 * @verifier: changes whenever writes of this claim may have been lost
 * @changed_at: seconds since 1970
 * @boot: see &struct rnbd_srv_identity, as for the next five
 * @diskseq: the disk's sequence number in that boot
 * @start: the first sector
 * @end: the sector after the last
 * @id: the disk's lasting name
 * @dev: the disk's device number in that boot
 * @access: an &enum rnbd_access
 * @nr_addresses: in @addresses
 * @reserved: zero
 * @addresses: the client's
 * @padding: zero
 * @checksum: rnbd_srv_hash() of all that comes before it
 *
 * Every later release must read this version. A new layout gets a new number.
 */
struct rnbd_record {
	__le32 magic;
	__le16 version;
	u8 kind;
	u8 flags;
	uuid_t owner;
	__le64 name;
	__le64 verifier;
	__le64 changed_at;
	__le64 boot;
	__le64 diskseq;
	__le64 start;
	__le64 end;
	__le64 id;
	__le32 dev;
	u8 access;
	u8 nr_addresses;
	u8 reserved[2];
	struct in6_addr addresses[RNBD_RECORD_ADDRESSES];
	u8 padding[24];
	__le64 checksum;
};

static_assert(sizeof(struct rnbd_record) == 512);

/**
 * struct rnbd_registrant - a client that has registered a key
 * @key: never zero
 * @session: rnbd_srv_hash() of its session's name
 * @addresses: likewise, of its addresses; zero where unused
 */
struct rnbd_registrant {
	__le64 key;
	__le64 session;
	__le64 addresses[RNBD_REGISTRANT_ADDRESSES];
};

/**
 * struct rnbd_reservation - a sector that holds all of an export's persistent reservation
 * @magic: %RNBD_RECORD_MAGIC
 * @version: %RNBD_RESERVATION_VERSION
 * @kind: %RNBD_RECORD_RESERVATION
 * @type: an &enum pr_type, or zero if nobody has reserved the disk
 * @uuid: the export's if its operator has chosen one, or else zero
 * @name: a hash of the export's name
 * @generation: counts the changes of the registrations
 * @holder: the index of the registrant that has made the reservation
 * @nr_registrants: in @registrants
 * @reserved: zero
 * @changed_at: as in &struct rnbd_record, and in the same place
 * @registrants: oldest first
 * @padding: zero
 * @checksum: likewise
 *
 * Being one sector, it goes through a crash with all of a command's changes or with none.
 */
struct rnbd_reservation {
	__le32 magic;
	__le16 version;
	u8 kind;
	u8 type;
	uuid_t uuid;
	__le64 name;
	__le32 generation;
	u8 holder;
	u8 nr_registrants;
	u8 reserved[2];
	__le64 changed_at;
	struct rnbd_registrant registrants[RNBD_MAX_REGISTRANTS];
	u8 padding[8];
	__le64 checksum;
};

static_assert(sizeof(struct rnbd_reservation) == 512);

union rnbd_sector {
	struct rnbd_record record;
	struct rnbd_reservation reservation;
};

/**
 * struct rnbd_srv_entry - a record in memory
 * @record: its content; rnbd_srv_store_changed() follows each change
 * @reservation: the same, for that kind of record
 * @slot: its place in the file
 * @in_use: a handle points to it, so it must not be removed
 * @heard_at: when the claim's client last sent a request. These three are from
 *	ktime_get_ns(), or 0 if that was before the file was read.
 * @wrote_at: when it last sent a write; I/O sets this and @heard_at without the lock
 * @overtaken_at: when a writer that has since left last wrote to the same disk
 */
struct rnbd_srv_entry {
	union {
		struct rnbd_record record;
		struct rnbd_reservation reservation;
	};
	u32 slot;
	bool in_use;
	atomic64_t heard_at;
	atomic64_t wrote_at;
	s64 overtaken_at;
};

/* Protects the entries. It is never held during file I/O. */
extern struct mutex rnbd_srv_store_lock;
extern struct xarray rnbd_srv_entries;

int rnbd_srv_store_init(void);
void rnbd_srv_store_exit(void);
int rnbd_srv_store_load(void);
int rnbd_srv_store_sync(void);
int rnbd_srv_store_sync_local(void);
struct rnbd_srv_entry *rnbd_srv_store_add(enum rnbd_record_kind kind);
void rnbd_srv_store_changed(struct rnbd_srv_entry *entry);
void rnbd_srv_store_remove(struct rnbd_srv_entry *entry);

#endif /* RNBD_SRV_STORE_H */
