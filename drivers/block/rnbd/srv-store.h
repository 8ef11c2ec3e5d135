/* SPDX-License-Identifier: GPL-2.0-only */
/* The format of the server's state file, and the copy of its records in memory. */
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
 * enum rnbd_record_kind - the type of a record in the state file
 * @RNBD_RECORD_CLAIM: a client may resume writing to a disk after an outage
 * @RNBD_RECORD_FENCE: a client may not resume. This is needed for clients whose
 *	automatic reopens look like new mappings, as mainline's do.
 * @RNBD_RECORD_BINDING: ties an export to the identity of its disk
 * @RNBD_RECORD_RESERVATION: an export's persistent reservation; see &struct
 *	rnbd_reservation
 */
enum rnbd_record_kind {
	RNBD_RECORD_CLAIM	= 1,
	RNBD_RECORD_FENCE	= 2,
	RNBD_RECORD_BINDING	= 3,
	RNBD_RECORD_RESERVATION	= 4,
};

/* The disk's volatile cache may hold writes that were acknowledged to this client. */
#define RNBD_CLAIM_UNFLUSHED		BIT(0)
/* The client marks its automatic reopens with RNBD_RESUME_MAGIC. */
#define RNBD_CLAIM_MARKS_RESUMES	BIT(1)
/* Another client has had the disk open for writing at the same time. */
#define RNBD_CLAIM_SHARED		BIT(2)
/* Another client may have written since this client's last request. */
#define RNBD_CLAIM_OVERTAKEN		BIT(3)

/**
 * struct rnbd_record - a claim, a fence or a binding; one sector of the state file
 * @magic: %RNBD_RECORD_MAGIC
 * @version: %RNBD_RECORD_VERSION
 * @kind: an &enum rnbd_record_kind
 * @flags: RNBD_CLAIM_*
 * @owner: the ID of the client's mapping, or the UUID of its RTRS session if it sent no
 *	ID. In a binding, hashes of the export's device path and UUID.
 * @name: hash of the export's name, or of the path that was opened
 * @verifier: the write verifier, which changes whenever the client's writes may have
 *	been lost
 * @changed_at: time of the last change, in seconds since 1970
 * @boot: this and the next five members store a &struct rnbd_srv_identity
 * @diskseq: the disk's sequence number in that boot
 * @start: the first sector
 * @end: the sector after the last
 * @id: hash of the disk's persistent name
 * @dev: the disk's device number in that boot
 * @access: the client's &enum rnbd_access
 * @nr_addresses: number of entries in @addresses
 * @reserved: zero
 * @addresses: the client's addresses
 * @padding: zero
 * @checksum: rnbd_srv_hash() of all the preceding bytes
 *
 * Every later release must be able to read this layout. A changed layout needs a new
 * version number.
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
 * struct rnbd_registrant - a client that has registered a reservation key
 * @key: the key, which is never zero
 * @session: rnbd_srv_hash() of the client's session name
 * @addresses: rnbd_srv_hash() of each of the client's addresses; unused entries are
 *	zero
 */
struct rnbd_registrant {
	__le64 key;
	__le64 session;
	__le64 addresses[RNBD_REGISTRANT_ADDRESSES];
};

/**
 * struct rnbd_reservation - an export's persistent reservation; one sector of the state
 *	file
 * @magic: %RNBD_RECORD_MAGIC
 * @version: %RNBD_RESERVATION_VERSION
 * @kind: %RNBD_RECORD_RESERVATION
 * @type: an enum pr_type, or zero if the disk is not reserved
 * @uuid: the export's UUID if the administrator set one, otherwise zero
 * @name: hash of the export's name
 * @generation: counts changes to the registrations
 * @holder: index in @registrants of the client that made the reservation
 * @nr_registrants: number of entries in @registrants
 * @reserved: zero
 * @changed_at: as in &struct rnbd_record, at the same offset
 * @registrants: the registered clients, oldest first
 * @padding: zero
 * @checksum: as in &struct rnbd_record, at the same offset
 *
 * The whole state fits in one sector, so a crash preserves either all the changes of a
 * command or none.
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
 * struct rnbd_srv_entry - a record of the state file, in memory
 * @record: the record. Call rnbd_srv_store_changed() after modifying it.
 * @reservation: the same bytes, for a record of kind %RNBD_RECORD_RESERVATION
 * @slot: the record's index in the file
 * @in_use: a handle points to this entry, so it must not be removed
 * @heard_at: when the claim's client last sent a request
 * @wrote_at: when the claim's client last sent a write
 * @overtaken_at: time of the last write to the same disk by a client that has since
 *	left
 *
 * The times come from ktime_get_ns(), and are 0 for events from before the file was
 * read. The I/O path sets @heard_at and @wrote_at without the store's lock.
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

/* Protects rnbd_srv_entries and the entries in it. It is never held during file I/O. */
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
