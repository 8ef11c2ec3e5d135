// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which clients may resume writing, and whether their writes have survived.
 *
 * Each writer has a stored claim, from before its OPEN is answered until it closes the
 * disk itself. A client that lost its connection may resume only while its claim exists.
 * The claim is taken away, or fenced, when another client opens the disk for writing,
 * when the client loses its right, and by force_close.
 *
 * A claim also has a verifier, as in NFSv3 (RFC 1813, 3.3.7). It is marked as unflushed
 * while it has a handle, and the mark is removed once the closed handle has been flushed.
 * A claim that is found with the mark has been through a crash or a failed flush, and
 * gets a new verifier. The client knows whether it had unflushed writes.
 *
 * Two writers may be connected together, as during a migration. One of them is overtaken
 * if the other has written since it was last heard from, and then it may not resume: its
 * held writes would land on newer ones. The times are kept in memory. So that a crash
 * is safe too, a claim is stored as overtaken for as long as the other writer is connected.
 * While the disk is reserved, a registered writer is exempt: its cluster would have
 * preempted it before it replaced it.
 *
 * These functions change records in memory. Their callers hold rnbd_srv_disks_lock,
 * and sync the store.
 */

#include "srv.h"

#include <linux/random.h>
#include <linux/unaligned.h>

static struct rnbd_srv_identity rnbd_record_identity(const struct rnbd_record *record)
{
	return (struct rnbd_srv_identity) {
		.boot = le64_to_cpu(record->boot),
		.diskseq = le64_to_cpu(record->diskseq),
		.start = le64_to_cpu(record->start),
		.end = le64_to_cpu(record->end),
		.id = le64_to_cpu(record->id),
		.dev = le32_to_cpu(record->dev),
	};
}

static void rnbd_record_set_identity(struct rnbd_record *record,
				     const struct rnbd_srv_identity *identity)
{
	record->boot = cpu_to_le64(identity->boot);
	record->diskseq = cpu_to_le64(identity->diskseq);
	record->start = cpu_to_le64(identity->start);
	record->end = cpu_to_le64(identity->end);
	record->id = cpu_to_le64(identity->id);
	record->dev = cpu_to_le32(identity->dev);
}

static void rnbd_record_set_client(struct rnbd_record *record, const struct rnbd_srv_handle *handle)
{
	const struct rnbd_srv_session *sess = handle->sess;

	record->nr_addresses = min(sess->nr_addresses, ARRAY_SIZE(record->addresses));
	memcpy(record->addresses, sess->addresses, sizeof(record->addresses));
	if (handle->has_owner || handle->described)
		record->flags |= RNBD_CLAIM_MARKS_RESUMES;
}

/*
 * Mainline's client reopens a disk with the same message with which it maps one. It can
 * be recognised only by its RTRS session, so a record of that must stay.
 */
static void rnbd_srv_fence(struct rnbd_srv_entry *claim)
{
	if (claim->record.flags & RNBD_CLAIM_MARKS_RESUMES) {
		rnbd_srv_store_remove(claim);
		return;
	}
	claim->record.kind = RNBD_RECORD_FENCE;
	rnbd_srv_store_changed(claim);
}

static struct rnbd_srv_entry *rnbd_srv_find_claim(u64 name, const uuid_t *owner)
{
	struct rnbd_srv_entry *entry;
	unsigned long slot;

	xa_for_each(&rnbd_srv_entries, slot, entry)
		if ((entry->record.kind == RNBD_RECORD_CLAIM ||
		     entry->record.kind == RNBD_RECORD_FENCE) &&
		    le64_to_cpu(entry->record.name) == name &&
		    uuid_equal(&entry->record.owner, owner))
			return entry;
	return NULL;
}

/* All that is known of an adopted writer is the name of its session. */
static uuid_t rnbd_srv_adopted_owner(const char *session)
{
	uuid_t owner = {};

	put_unaligned_le64(rnbd_srv_hash(session, strlen(session)), owner.b);
	return owner;
}

/**
 * rnbd_srv_adopt() - make a claim for a writer of a server that kept none
 * @export: that server has flushed its disk, and nobody has written to it since
 * @session: the name of the writer's session
 * @client: the session's addresses, each with the writer's access mode
 *
 * Return: 0, or the store's error.
 */
int rnbd_srv_adopt(const struct rnbd_srv_export *export, const char *session,
		   const struct rnbd_srv_rights *client)
{
	uuid_t owner = rnbd_srv_adopted_owner(session);
	struct rnbd_srv_entry *claim;
	struct rnbd_record *record;

	guard(mutex)(&rnbd_srv_store_lock);
	if (rnbd_srv_find_claim(export->name_hash, &owner))
		return 0;
	claim = rnbd_srv_store_add(RNBD_RECORD_CLAIM);
	if (IS_ERR(claim))
		return PTR_ERR(claim);
	record = &claim->record;
	record->owner = owner;
	record->name = cpu_to_le64(export->name_hash);
	record->verifier = cpu_to_le64(get_random_u64());
	record->flags = RNBD_CLAIM_MARKS_RESUMES;
	record->access = client->rules[0].right;
	record->nr_addresses = min(client->count, ARRAY_SIZE(record->addresses));
	for (unsigned int i = 0; i < record->nr_addresses; i++)
		record->addresses[i] = client->rules[i].network.addr;
	rnbd_record_set_identity(record, &export->identity);
	return 0;
}

/* Whether @entry is a claim on the disk with this name and identity. */
static bool rnbd_srv_claims_disk(const struct rnbd_srv_entry *entry, u64 name,
				 const struct rnbd_srv_identity *identity)
{
	struct rnbd_srv_identity other = rnbd_record_identity(&entry->record);

	return entry->record.kind == RNBD_RECORD_CLAIM &&
	       (le64_to_cpu(entry->record.name) == name || rnbd_srv_may_overlap(&other, identity));
}

static bool rnbd_srv_are_rivals(const struct rnbd_srv_entry *entry,
				const struct rnbd_srv_entry *claim)
{
	struct rnbd_srv_identity identity = rnbd_record_identity(&claim->record);

	return entry != claim &&
	       rnbd_srv_claims_disk(entry, le64_to_cpu(claim->record.name), &identity);
}

static bool rnbd_srv_is_overtaken(const struct rnbd_srv_entry *claim)
{
	s64 heard_at = atomic64_read(&claim->heard_at);
	const struct rnbd_srv_entry *entry;
	unsigned long slot;

	xa_for_each(&rnbd_srv_entries, slot, entry)
		if (atomic64_read(&entry->wrote_at) > heard_at && rnbd_srv_are_rivals(entry, claim))
			return true;
	return claim->overtaken_at > heard_at;
}

/* Brings the flag up to date that a server will go by after a crash. */
static void rnbd_srv_update_overtaken(struct rnbd_srv_entry *claim)
{
	bool overtaken = rnbd_srv_is_overtaken(claim);
	const struct rnbd_srv_entry *entry;
	unsigned long slot;

	xa_for_each(&rnbd_srv_entries, slot, entry)
		overtaken |= entry->in_use && rnbd_srv_are_rivals(entry, claim);
	if (overtaken == !!(claim->record.flags & RNBD_CLAIM_OVERTAKEN))
		return;
	claim->record.flags ^= RNBD_CLAIM_OVERTAKEN;
	rnbd_srv_store_changed(claim);
}

/* For a claim whose client has come or gone. Its rivals keep the time of its last write. */
static void rnbd_srv_update_rivals(struct rnbd_srv_entry *claim)
{
	struct rnbd_srv_entry *entry;
	unsigned long slot;

	xa_for_each(&rnbd_srv_entries, slot, entry) {
		if (!rnbd_srv_are_rivals(entry, claim))
			continue;
		entry->overtaken_at = max(entry->overtaken_at, atomic64_read(&claim->wrote_at));
		rnbd_srv_update_overtaken(entry);
	}
	rnbd_srv_update_overtaken(claim);
}

static int rnbd_srv_refuse_resume(const struct rnbd_srv_handle *handle, int err, const char *why)
{
	rnbd_srv_log(warn, handle->sess, "may not resume " RNBD_TEXT_FMT ": %s; %s\n",
		     (int)strlen(handle->path), handle->path, why,
		     handle->resume ? "remap it on the client" : "map it in a new session");
	return err;
}

static int rnbd_srv_check_overtaken(const struct rnbd_srv_handle *handle,
				    const struct rnbd_srv_entry *claim)
{
	if (handle->present || (handle->reserved && handle->registered) ||
	    !rnbd_srv_is_overtaken(claim))
		return 0;
	return rnbd_srv_refuse_resume(handle, -EPERM, "another client has written meanwhile");
}

/* For a writer that resumes with a handle which the server never saw it lose. */
int rnbd_srv_claim_check(const struct rnbd_srv_handle *handle)
{
	guard(mutex)(&rnbd_srv_store_lock);
	return rnbd_srv_check_overtaken(handle, handle->claim);
}

/* Notes a sign of life from a connected writer. Returns whether the store must be synced. */
bool rnbd_srv_claim_renew(const struct rnbd_srv_handle *handle)
{
	struct rnbd_srv_entry *claim = handle->claim;

	guard(mutex)(&rnbd_srv_store_lock);
	atomic64_set(&claim->heard_at, ktime_get_ns());
	if (!(claim->record.flags & RNBD_CLAIM_OVERTAKEN))
		return false;
	rnbd_srv_update_overtaken(claim);
	return !(claim->record.flags & RNBD_CLAIM_OVERTAKEN);
}

static int rnbd_srv_check_resume(const struct rnbd_srv_handle *handle, struct rnbd_srv_entry *claim)
{
	struct rnbd_srv_identity old;
	int err;

	if (!claim || claim->record.kind == RNBD_RECORD_FENCE) {
		/* A client that marks its resumes now knows, and does not ask again. */
		if (claim && handle->resume)
			rnbd_srv_store_remove(claim);
		return rnbd_srv_refuse_resume(handle, -EPERM, "it has no claim on the disk");
	}
	old = rnbd_record_identity(&claim->record);
	if (!rnbd_srv_is_same(&old, &handle->identity))
		return rnbd_srv_refuse_resume(handle, -EMEDIUMTYPE, "that is another disk now");

	err = rnbd_srv_check_overtaken(handle, claim);
	/* This client would not look at the verifier. */
	if (!err && !handle->has_owner && (claim->record.flags & RNBD_CLAIM_UNFLUSHED))
		err = rnbd_srv_refuse_resume(handle, -EPERM, "its writes may have been lost");
	if (err) {
		if (handle->resume)
			claim->record.flags |= RNBD_CLAIM_MARKS_RESUMES;
		rnbd_srv_fence(claim);
	}
	return err;
}

/**
 * rnbd_srv_claim_find() - decide whether a writer's OPEN is a resume, and judge it if so
 * @handle: the new handle
 *
 * On success @handle->claim is set if it resumes, and rnbd_srv_claim_release() must follow.
 *
 * Return: 0, -EPERM if the client is fenced, -EMEDIUMTYPE if the disk is not the one
 * that it had, or -EBUSY while its earlier handle is still closing.
 */
int rnbd_srv_claim_find(struct rnbd_srv_handle *handle)
{
	uuid_t adopted = rnbd_srv_adopted_owner(handle->sess->name);
	struct rnbd_srv_entry *claim;
	int err;

	guard(mutex)(&rnbd_srv_store_lock);
	claim = rnbd_srv_find_claim(handle->name, &handle->owner);
	if (!claim && handle->resume)
		claim = rnbd_srv_find_claim(handle->name, &adopted);
	if (claim && claim->in_use)
		return -EBUSY;
	if (!handle->resume && (!claim || (claim->record.flags & RNBD_CLAIM_MARKS_RESUMES)))
		return 0;
	err = rnbd_srv_check_resume(handle, claim);
	if (err)
		return err;

	if (claim->record.flags & RNBD_CLAIM_UNFLUSHED) {
		le64_add_cpu(&claim->record.verifier, 1);
		rnbd_srv_store_changed(claim);
	}
	claim->in_use = true;
	handle->claim = claim;
	return 0;
}

static bool rnbd_srv_is_rival(const struct rnbd_srv_entry *entry,
			      const struct rnbd_srv_handle *handle)
{
	return entry != handle->claim &&
	       rnbd_srv_claims_disk(entry, handle->name, &handle->identity);
}

/*
 * For a new writer. Those that are connected have been counted, and share the disk with it.
 * So may those that are away, if the disk is reserved and they are still registered.
 */
void rnbd_srv_fence_rivals(const struct rnbd_srv_handle *handle)
{
	bool joins_cluster = handle->reserved && handle->access == RNBD_ACCESS_MIGRATION;
	struct rnbd_srv_entry *entry;
	unsigned long slot;

	guard(mutex)(&rnbd_srv_store_lock);
	xa_for_each(&rnbd_srv_entries, slot, entry) {
		if (!rnbd_srv_is_rival(entry, handle))
			continue;
		if (!entry->in_use && !joins_cluster) {
			rnbd_srv_fence(entry);
			continue;
		}
		if (!entry->in_use) {
			entry->overtaken_at = ktime_get_ns();
			entry->record.flags |= RNBD_CLAIM_OVERTAKEN;
		}
		entry->record.flags |= RNBD_CLAIM_SHARED;
		rnbd_srv_store_changed(entry);
	}
}

static bool rnbd_srv_has_rival(const struct rnbd_srv_handle *handle)
{
	const struct rnbd_srv_entry *entry;
	unsigned long slot;

	xa_for_each(&rnbd_srv_entries, slot, entry)
		if (rnbd_srv_is_rival(entry, handle))
			return true;
	return false;
}

/* Makes or renews the claim of a writer that has been admitted. */
int rnbd_srv_claim_take(struct rnbd_srv_handle *handle)
{
	struct rnbd_srv_entry *claim = handle->claim;
	struct rnbd_record *record;

	guard(mutex)(&rnbd_srv_store_lock);
	if (!claim) {
		claim = rnbd_srv_store_add(RNBD_RECORD_CLAIM);
		if (IS_ERR(claim))
			return PTR_ERR(claim);
		claim->record.verifier = cpu_to_le64(get_random_u64());
		claim->in_use = true;
		handle->claim = claim;
	}
	record = &claim->record;
	handle->verifier = le64_to_cpu(record->verifier);
	handle->shared = (record->flags & RNBD_CLAIM_SHARED) || rnbd_srv_has_rival(handle);

	record->owner = handle->owner;
	record->name = cpu_to_le64(handle->name);
	record->access = handle->access;
	record->flags &= RNBD_CLAIM_MARKS_RESUMES;
	if (!handle->write_through)
		record->flags |= RNBD_CLAIM_UNFLUSHED;
	if (rnbd_srv_has_rival(handle))
		record->flags |= RNBD_CLAIM_SHARED;
	rnbd_record_set_identity(record, &handle->identity);
	rnbd_record_set_client(record, handle);
	rnbd_srv_store_changed(claim);
	atomic64_set(&claim->heard_at, ktime_get_ns());
	rnbd_srv_update_rivals(claim);
	return 0;
}

/**
 * rnbd_srv_claim_release() - part a handle from its claim
 * @handle: has no I/O left
 * @closer: who has closed it
 * @flushed: every write that it has acknowledged is on stable storage
 */
void rnbd_srv_claim_release(struct rnbd_srv_handle *handle, enum rnbd_srv_closer closer,
			    bool flushed)
{
	struct rnbd_srv_entry *claim = handle->claim;

	guard(mutex)(&rnbd_srv_store_lock);
	handle->claim = NULL;
	claim->in_use = false;
	rnbd_record_set_client(&claim->record, handle);
	rnbd_srv_update_rivals(claim);
	switch (closer) {
	case RNBD_CLOSED_BY_CLIENT:
		rnbd_srv_store_remove(claim);
		break;
	case RNBD_CLOSED_BY_OUTAGE:
		if (flushed)
			claim->record.flags &= ~RNBD_CLAIM_UNFLUSHED;
		else
			claim->record.flags |= RNBD_CLAIM_UNFLUSHED;
		rnbd_srv_store_changed(claim);
		break;
	default:
		rnbd_srv_fence(claim);
	}
}

static bool rnbd_record_has_right(const struct rnbd_record *record,
				  const struct rnbd_srv_rights *rights)
{
	for (unsigned int i = 0; i < record->nr_addresses; i++)
		if (rnbd_srv_right_of(rights, &record->addresses[i]) < record->access)
			return false;
	return true;
}

/**
 * rnbd_srv_claims_revoke() - fence the absent writers that have lost their right
 * @name: the hash of an export's name
 * @rights: what it allows now. NULL withdraws it, which also frees it from its disk.
 */
void rnbd_srv_claims_revoke(u64 name, const struct rnbd_srv_rights *rights)
{
	struct rnbd_srv_entry *entry;
	unsigned long slot;

	guard(mutex)(&rnbd_srv_store_lock);
	xa_for_each(&rnbd_srv_entries, slot, entry) {
		const struct rnbd_record *record = &entry->record;

		if (le64_to_cpu(record->name) != name || entry->in_use)
			continue;
		if (record->kind == RNBD_RECORD_BINDING && !rights)
			rnbd_srv_store_remove(entry);
		else if (record->kind == RNBD_RECORD_CLAIM &&
			 !(rights && rnbd_record_has_right(record, rights)))
			rnbd_srv_fence(entry);
	}
}

static struct rnbd_srv_entry *rnbd_srv_find_binding(u64 name)
{
	struct rnbd_srv_entry *entry;
	unsigned long slot;

	xa_for_each(&rnbd_srv_entries, slot, entry)
		if (entry->record.kind == RNBD_RECORD_BINDING &&
		    le64_to_cpu(entry->record.name) == name)
			return entry;
	return NULL;
}

/**
 * rnbd_srv_bind() - remember which disk an export stands for
 * @name: the hash of the export's name
 * @settings: stands for its device path and uuid. An operator who changes either has
 *	chosen the disk anew.
 * @identity: of the disk that the path leads to now
 *
 * Return: 0, -EMEDIUMTYPE if the same settings have led to another disk, or the
 * store's error.
 */
int rnbd_srv_bind(u64 name, const uuid_t *settings, const struct rnbd_srv_identity *identity)
{
	struct rnbd_srv_entry *binding;

	guard(mutex)(&rnbd_srv_store_lock);
	binding = rnbd_srv_find_binding(name);
	if (binding && uuid_equal(&binding->record.owner, settings)) {
		struct rnbd_srv_identity old = rnbd_record_identity(&binding->record);

		return rnbd_srv_is_same(&old, identity) ? 0 : -EMEDIUMTYPE;
	}
	if (binding)
		rnbd_srv_store_remove(binding);
	if (!identity->unique)
		return 0;

	binding = rnbd_srv_store_add(RNBD_RECORD_BINDING);
	if (IS_ERR(binding))
		return PTR_ERR(binding);
	binding->record.owner = *settings;
	binding->record.name = cpu_to_le64(name);
	rnbd_record_set_identity(&binding->record, identity);
	return 0;
}
