// SPDX-License-Identifier: GPL-2.0-only
/*
 * The state file, which keeps claims, bindings and reservations across a module reload
 * or a reboot.
 *
 * The file is an array of records. Each record is one sector and is overwritten in
 * place, so a crash leaves either the old or the new record. A record with a wrong
 * checksum or an unknown version is ignored. That is safe, because a client can resume
 * only if its claim is present.
 *
 * The file is open only while it is read or written, so that its file system can be
 * unmounted. All file I/O runs on an ordered workqueue. This serializes it, and
 * resolves the path in the same mount namespace for every caller.
 */

#include "srv-store.h"

#include <linux/bitmap.h>
#include <linux/fs.h>
#include <linux/moduleparam.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "reservation.h"
#include "srv-identity.h"

static char *state_file = "/var/lib/rnbd-server.state";
module_param(state_file, charp, 0444);
MODULE_PARM_DESC(state_file,
		 "File that records which clients may resume writing (default: /var/lib/rnbd-server.state)");

/* Protects the entries, rnbd_store_state and rnbd_store_dirty. */
DEFINE_MUTEX(rnbd_srv_store_lock);
DEFINE_XARRAY_ALLOC(rnbd_srv_entries);

/**
 * enum rnbd_store_state - how the entries in memory relate to the file
 * @RNBD_STORE_UNREAD: the file has not been read yet, so there are no entries
 * @RNBD_STORE_UNSAVED: the file did not exist. If one appears later, for example
 *	through a mount, it is out of date and is truncated.
 * @RNBD_STORE_CURRENT: the entries match the file, except for the dirty slots
 */
enum rnbd_store_state {
	RNBD_STORE_UNREAD,
	RNBD_STORE_UNSAVED,
	RNBD_STORE_CURRENT,
};

static enum rnbd_store_state rnbd_store_state;
static DECLARE_BITMAP(rnbd_store_dirty, RNBD_MAX_RECORDS);

static struct workqueue_struct *rnbd_store_wq;
/* Only the work item that is running on rnbd_store_wq uses these two. */
static union rnbd_sector rnbd_store_buffer;
static DECLARE_BITMAP(rnbd_store_writing, RNBD_MAX_RECORDS);

struct rnbd_store_call {
	struct work_struct work;
	int (*function)(void);
	int err;
};

static void rnbd_store_work(struct work_struct *work)
{
	struct rnbd_store_call *call = container_of(work, struct rnbd_store_call, work);

	call->err = call->function();
}

/* Runs @function on the store's workqueue, and waits for its result. */
static int rnbd_store_run(int (*function)(void))
{
	struct rnbd_store_call call = { .function = function };

	INIT_WORK_ONSTACK(&call.work, rnbd_store_work);
	queue_work(rnbd_store_wq, &call.work);
	flush_work(&call.work);
	destroy_work_on_stack(&call.work);
	return call.err;
}

static __le64 rnbd_record_checksum(const struct rnbd_record *record)
{
	return cpu_to_le64(rnbd_srv_hash(record, offsetof(struct rnbd_record, checksum)));
}

static __le16 rnbd_record_version(enum rnbd_record_kind kind)
{
	return cpu_to_le16(kind == RNBD_RECORD_RESERVATION ? RNBD_RESERVATION_VERSION :
							     RNBD_RECORD_VERSION);
}

static bool rnbd_sector_is_valid(const union rnbd_sector *sector)
{
	const struct rnbd_reservation *reservation = &sector->reservation;
	const struct rnbd_record *record = &sector->record;

	if (le32_to_cpu(record->magic) != RNBD_RECORD_MAGIC ||
	    record->version != rnbd_record_version(record->kind) ||
	    record->checksum != rnbd_record_checksum(record))
		return false;
	if (record->kind != RNBD_RECORD_RESERVATION)
		return record->nr_addresses <= RNBD_RECORD_ADDRESSES;
	return reservation->type <= RNBD_LAST_PR_TYPE &&
	       reservation->nr_registrants <= RNBD_MAX_REGISTRANTS &&
	       (!reservation->type || reservation->holder < reservation->nr_registrants);
}

static void rnbd_store_free_entries(void)
{
	struct rnbd_srv_entry *entry;
	unsigned long slot;

	xa_for_each(&rnbd_srv_entries, slot, entry)
		kfree(entry);
	xa_destroy(&rnbd_srv_entries);
}

static int rnbd_store_insert(const struct rnbd_record *record, u32 slot)
{
	struct rnbd_srv_entry *entry = kzalloc(sizeof(*entry), GFP_KERNEL);
	int err;

	if (!entry)
		return -ENOMEM;
	entry->record = *record;
	entry->slot = slot;
	/* heard_at is 0, so any later time marks the claim as overtaken. */
	entry->overtaken_at = !!(record->flags & RNBD_CLAIM_OVERTAKEN);
	err = xa_insert(&rnbd_srv_entries, slot, entry, GFP_KERNEL);
	if (err)
		kfree(entry);
	return err;
}

/*
 * Fences all writers in migration mode. A damaged record may have been the reservation
 * that kept one of them from writing.
 */
static void rnbd_store_fence_shared_writers(void)
{
	struct rnbd_srv_entry *entry;
	unsigned long slot;

	guard(mutex)(&rnbd_srv_store_lock);
	xa_for_each(&rnbd_srv_entries, slot, entry) {
		if (entry->record.kind != RNBD_RECORD_CLAIM ||
		    entry->record.access != RNBD_ACCESS_MIGRATION)
			continue;
		entry->record.kind = RNBD_RECORD_FENCE;
		rnbd_srv_store_changed(entry);
	}
}

static int rnbd_store_read_records(struct file *file)
{
	struct rnbd_record *record = &rnbd_store_buffer.record;
	unsigned int damaged = 0;
	loff_t pos = 0;

	for (u32 slot = 0; slot < RNBD_MAX_RECORDS; slot++) {
		ssize_t len = kernel_read(file, record, sizeof(*record), &pos);
		int err;

		if (len < 0)
			return len;
		if (!len)
			break;
		if (len < sizeof(*record) || !rnbd_sector_is_valid(&rnbd_store_buffer)) {
			damaged += !!memchr_inv(record, 0, len);
			continue;
		}
		scoped_guard(mutex, &rnbd_srv_store_lock)
			err = rnbd_store_insert(record, slot);
		if (err)
			return err;
	}
	if (damaged) {
		pr_err("%s: %u records are damaged or from a later version; their clients, and all writers in migration mode, must remap\n",
		       state_file, damaged);
		rnbd_store_fence_shared_writers();
	}
	return 0;
}

static int rnbd_store_read(void)
{
	struct file *file;
	int err;

	scoped_guard(mutex, &rnbd_srv_store_lock) {
		if (rnbd_store_state != RNBD_STORE_UNREAD)
			return 0;
	}
	file = filp_open(state_file, O_RDONLY | O_LARGEFILE, 0);
	if (file == ERR_PTR(-ENOENT)) {
		guard(mutex)(&rnbd_srv_store_lock);
		rnbd_store_state = RNBD_STORE_UNSAVED;
		return 0;
	}
	if (IS_ERR(file))
		return PTR_ERR(file);
	err = rnbd_store_read_records(file);
	__fput_sync(file);

	guard(mutex)(&rnbd_srv_store_lock);
	if (err)
		rnbd_store_free_entries();
	else
		rnbd_store_state = RNBD_STORE_CURRENT;
	return err;
}

/*
 * Reports errors of the state file as -EIO. Clients and administrators would mistake an
 * error such as -EROFS for an error of the exported disk.
 */
static int rnbd_store_errno(int err)
{
	return !err || err == -ENOMEM ? err : -EIO;
}

/**
 * rnbd_srv_store_load() - read the state file, unless it has been read already
 *
 * The file is read on first use, because the module may be loaded before its file
 * system is mounted. No entry may be used until this function has succeeded.
 *
 * Return: 0, also if the file does not exist; -ENOMEM or -EIO.
 */
int rnbd_srv_store_load(void)
{
	int err = rnbd_store_run(rnbd_store_read);

	if (err)
		pr_err_ratelimited("cannot read %s: %pe\n", state_file, ERR_PTR(err));
	return rnbd_store_errno(err);
}

static int rnbd_store_write_slot(struct file *file, u32 slot)
{
	struct rnbd_record *record = &rnbd_store_buffer.record;
	loff_t pos = slot * sizeof(*record);
	ssize_t len;

	memset(record, 0, sizeof(*record));
	scoped_guard(mutex, &rnbd_srv_store_lock) {
		const struct rnbd_srv_entry *entry = xa_load(&rnbd_srv_entries, slot);

		if (entry) {
			*record = entry->record;
			record->checksum = rnbd_record_checksum(record);
		}
	}
	len = kernel_write(file, record, sizeof(*record), &pos);
	if (len < 0)
		return len;
	return len == sizeof(*record) ? 0 : -ENOSPC;
}

static int rnbd_store_write_slots(int flags)
{
	struct file *file = filp_open(state_file, O_WRONLY | O_CREAT | O_LARGEFILE | flags, 0600);
	unsigned int slot;
	int err = 0;

	if (IS_ERR(file))
		return PTR_ERR(file);
	for_each_set_bit(slot, rnbd_store_writing, RNBD_MAX_RECORDS) {
		err = rnbd_store_write_slot(file, slot);
		if (err)
			break;
	}
	if (!err)
		err = vfs_fsync(file, 0);
	/* A deferred fput() could make an unmount that follows fail with -EBUSY. */
	__fput_sync(file);
	return err;
}

static int rnbd_store_write(void)
{
	bool unsaved;
	int err;

	scoped_guard(mutex, &rnbd_srv_store_lock) {
		if (bitmap_empty(rnbd_store_dirty, RNBD_MAX_RECORDS))
			return 0;
		bitmap_copy(rnbd_store_writing, rnbd_store_dirty, RNBD_MAX_RECORDS);
		bitmap_zero(rnbd_store_dirty, RNBD_MAX_RECORDS);
		unsaved = rnbd_store_state == RNBD_STORE_UNSAVED;
	}
	err = rnbd_store_write_slots(unsaved ? O_TRUNC : 0);

	guard(mutex)(&rnbd_srv_store_lock);
	if (!err) {
		rnbd_store_state = RNBD_STORE_CURRENT;
		return 0;
	}
	bitmap_or(rnbd_store_dirty, rnbd_store_dirty, rnbd_store_writing, RNBD_MAX_RECORDS);
	/*
	 * If the file does not exist and cannot be created, it is safe to continue: no
	 * outdated claim can be read from it later.
	 */
	if (unsaved && err == -EROFS) {
		pr_warn_once("cannot create %s, so writers must remap after a reload or a reboot\n",
			     state_file);
		return 0;
	}
	return err;
}

static int rnbd_store_sync(void)
{
	int err = rnbd_store_run(rnbd_store_write);

	if (err)
		pr_err_ratelimited("cannot write %s: %pe; make room there, or set state_file\n",
				   state_file, ERR_PTR(err));
	return err;
}

/**
 * rnbd_srv_store_sync() - write all changed records to the state file, and fsync it
 *
 * Records that could not be written are retried by the next call.
 *
 * Return: 0, -ENOMEM or -EIO.
 */
int rnbd_srv_store_sync(void)
{
	return rnbd_store_errno(rnbd_store_sync());
}

/**
 * rnbd_srv_store_sync_local() - like rnbd_srv_store_sync(), for a client on this host
 *
 * Such a client cannot survive a reboot, so a missing directory is not an error. A host
 * that is still in its initramfs can thus map its own disks.
 *
 * Return: 0, -ENOMEM or -EIO.
 */
int rnbd_srv_store_sync_local(void)
{
	int err = rnbd_store_sync();

	return err == -ENOENT ? 0 : rnbd_store_errno(err);
}

/**
 * rnbd_srv_store_changed() - mark a record to be written by the next sync
 * @entry: the modified entry
 *
 * Context: The caller holds rnbd_srv_store_lock.
 */
void rnbd_srv_store_changed(struct rnbd_srv_entry *entry)
{
	lockdep_assert_held(&rnbd_srv_store_lock);
	entry->record.changed_at = cpu_to_le64(ktime_get_real_seconds());
	__set_bit(entry->slot, rnbd_store_dirty);
}

/**
 * rnbd_srv_store_remove() - free an entry; the next sync zeroes its record
 * @entry: an entry that no handle uses
 *
 * Context: The caller holds rnbd_srv_store_lock.
 */
void rnbd_srv_store_remove(struct rnbd_srv_entry *entry)
{
	rnbd_srv_store_changed(entry);
	xa_erase(&rnbd_srv_entries, entry->slot);
	kfree(entry);
}

/*
 * Removes the oldest unused record, because clients that never return leave their
 * records behind. Bindings, and reservations that have registrants, are kept. Returns
 * false if no record can be removed.
 */
static bool rnbd_store_evict(void)
{
	struct rnbd_srv_entry *entry, *oldest = NULL;
	unsigned long slot;

	xa_for_each(&rnbd_srv_entries, slot, entry) {
		if (entry->in_use || entry->record.kind == RNBD_RECORD_BINDING ||
		    (entry->record.kind == RNBD_RECORD_RESERVATION &&
		     entry->reservation.nr_registrants))
			continue;
		if (!oldest ||
		    le64_to_cpu(entry->record.changed_at) < le64_to_cpu(oldest->record.changed_at))
			oldest = entry;
	}
	if (oldest)
		rnbd_srv_store_remove(oldest);
	return oldest;
}

/**
 * rnbd_srv_store_add() - create an empty record
 * @kind: the type of the record
 *
 * Context: The caller holds rnbd_srv_store_lock.
 * Return: the entry, or an ERR_PTR(). The error is -EUSERS if no slot can be freed.
 */
struct rnbd_srv_entry *rnbd_srv_store_add(enum rnbd_record_kind kind)
{
	struct rnbd_srv_entry *entry __free(kfree) = kzalloc(sizeof(*entry), GFP_KERNEL);
	int err;

	if (!entry)
		return ERR_PTR(-ENOMEM);
	do
		err = xa_alloc(&rnbd_srv_entries, &entry->slot, entry,
			       XA_LIMIT(0, RNBD_MAX_RECORDS - 1), GFP_KERNEL);
	while (err == -EBUSY && rnbd_store_evict());
	if (err)
		return ERR_PTR(err == -EBUSY ? -EUSERS : err);

	entry->record.magic = cpu_to_le32(RNBD_RECORD_MAGIC);
	entry->record.version = rnbd_record_version(kind);
	entry->record.kind = kind;
	rnbd_srv_store_changed(entry);
	return_ptr(entry);
}

/**
 * rnbd_srv_store_init() - set up the store, without reading the file yet
 *
 * Return: 0 or -ENOMEM.
 */
int rnbd_srv_store_init(void)
{
	rnbd_store_wq = alloc_ordered_workqueue("rnbd_state", WQ_MEM_RECLAIM);
	return rnbd_store_wq ? 0 : -ENOMEM;
}

/**
 * rnbd_srv_store_exit() - free the store's workqueue and entries
 */
void rnbd_srv_store_exit(void)
{
	destroy_workqueue(rnbd_store_wq);
	rnbd_store_free_entries();
}
