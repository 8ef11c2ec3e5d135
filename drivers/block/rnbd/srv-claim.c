// SPDX-License-Identifier: GPL-2.0-only
/*
 * Claims decide which clients may resume writing after an outage, and tell them whether
 * their unflushed writes have survived.
 *
 * Each writer has a claim in the state file. The claim is stored before the OPEN is
 * answered, and removed when the client sends CLOSE. A client that has lost its
 * connection may resume only if its claim still exists. The server fences the client,
 * which means that it takes the claim away, when another client opens the disk for
 * writing, when the client's access is revoked, and on force_close.
 *
 * A claim has a write verifier, as in NFSv3 (RFC 1813, 3.3.7). While a handle uses the
 * claim, the claim is marked as unflushed. The mark is cleared after the handle has
 * been closed and the disk flushed. If a client resumes and the mark is still set, the
 * server has crashed or a flush has failed, so the claim gets a new verifier. The
 * client, which knows whether it had unflushed writes, then decides whether it can
 * continue.
 *
 * Two writers can be connected at once, for example during a migration. A writer is
 * "overtaken" if the other one has written since the first one's last request. An
 * overtaken writer may not resume, because its held writes would overwrite newer data.
 * The times of the requests are kept only in memory. To be safe after a crash, a claim
 * is therefore stored as overtaken for as long as another writer is connected. A
 * registered writer is exempt while the disk has a persistent reservation: its cluster
 * would have preempted its key before replacing it.
 *
 * The functions in this file change only the records in memory, and their callers sync
 * the store. Callers hold rnbd_srv_disks_lock, or the session's lock for
 * rnbd_srv_claim_check() and rnbd_srv_claim_renew().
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
 * Takes a claim away. If the client marks its resumes, removing the claim is enough.
 * Mainline's client sends the same OPEN for a resume as for a new mapping, so its claim
 * becomes a fence record, which recognizes the client by its RTRS session.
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

/* An adopted writer is known only by its session name, so its owner ID is a hash of that. */
static uuid_t rnbd_srv_adopted_owner(const char *session)
{
	uuid_t owner = {};

	put_unaligned_le64(rnbd_srv_hash(session, strlen(session)), owner.b);
	return owner;
}

/**
 * rnbd_srv_adopt() - create a claim for a client of a previous server that stored no
 *	claims
 * @export: the export. The previous server flushed its disk, and nobody has written to
 *	it since.
 * @session: the writer's session name
 * @client: the session's addresses, each with the writer's access mode
 *
 * Return: 0, or the error from rnbd_srv_store_add().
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

/* Returns true if @entry is a claim with this @name, or on sectors that @identity may cover. */
static bool rnbd_srv_claims_disk(const struct rnbd_srv_entry *entry, u64 name,
				 const struct rnbd_srv_identity *identity)
{
	struct rnbd_srv_identity other = rnbd_record_identity(&entry->record);

	return entry->record.kind == RNBD_RECORD_CLAIM &&
	       (le64_to_cpu(entry->record.name) == name || rnbd_srv_may_overlap(&other, identity));
}

/* Returns true if @entry is another client's claim on the same disk as @claim. */
static bool rnbd_srv_claims_overlap(const struct rnbd_srv_entry *entry,
				    const struct rnbd_srv_entry *claim)
{
	struct rnbd_srv_identity identity = rnbd_record_identity(&claim->record);

	return entry != claim &&
	       rnbd_srv_claims_disk(entry, le64_to_cpu(claim->record.name), &identity);
}

/* Returns true if another client has written since the last request of @claim's client. */
static bool rnbd_srv_is_overtaken(const struct rnbd_srv_entry *claim)
{
	s64 heard_at = atomic64_read(&claim->heard_at);
	const struct rnbd_srv_entry *entry;
	unsigned long slot;

	xa_for_each(&rnbd_srv_entries, slot, entry)
		if (atomic64_read(&entry->wrote_at) > heard_at &&
		    rnbd_srv_claims_overlap(entry, claim))
			return true;
	return claim->overtaken_at > heard_at;
}

/* Updates RNBD_CLAIM_OVERTAKEN, which replaces the in-memory times after a crash. */
static void rnbd_srv_update_overtaken(struct rnbd_srv_entry *claim)
{
	bool overtaken = rnbd_srv_is_overtaken(claim);
	const struct rnbd_srv_entry *entry;
	unsigned long slot;

	xa_for_each(&rnbd_srv_entries, slot, entry)
		overtaken |= entry->in_use && rnbd_srv_claims_overlap(entry, claim);
	if (overtaken == !!(claim->record.flags & RNBD_CLAIM_OVERTAKEN))
		return;
	claim->record.flags ^= RNBD_CLAIM_OVERTAKEN;
	rnbd_srv_store_changed(claim);
}

/*
 * Updates the other claims on the disk after @claim's client has connected or left.
 * They record the time of its last write, because @claim itself may be removed.
 */
static void rnbd_srv_update_other_claims(struct rnbd_srv_entry *claim)
{
	struct rnbd_srv_entry *entry;
	unsigned long slot;

	xa_for_each(&rnbd_srv_entries, slot, entry) {
		if (!rnbd_srv_claims_overlap(entry, claim))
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

/**
 * rnbd_srv_claim_check() - check a resume by a writer whose handle is still open
 * @handle: the existing handle. The client saw an outage, but the server did not.
 *
 * Return: 0, or -EPERM if another client has written in the meantime.
 */
int rnbd_srv_claim_check(const struct rnbd_srv_handle *handle)
{
	guard(mutex)(&rnbd_srv_store_lock);
	return rnbd_srv_check_overtaken(handle, handle->claim);
}

/**
 * rnbd_srv_claim_renew() - record that a writer is still connected
 * @handle: the writer's handle
 *
 * Return: true if the claim is no longer marked as overtaken, and the store must be
 * synced.
 */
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
		/*
		 * This client will now stop retrying, so the fence record is no longer
		 * needed.
		 */
		if (claim && handle->resume)
			rnbd_srv_store_remove(claim);
		return rnbd_srv_refuse_resume(handle, -EPERM, "the client is fenced or unknown");
	}
	old = rnbd_record_identity(&claim->record);
	if (!rnbd_srv_is_same(&old, &handle->identity))
		return rnbd_srv_refuse_resume(handle, -EMEDIUMTYPE, "the disk has been replaced");

	err = rnbd_srv_check_overtaken(handle, claim);
	/* A client without an owner ID does not check the verifier, so refuse it here. */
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
 * rnbd_srv_claim_find() - if a writer's OPEN is a resume, find and check its claim
 * @handle: the new handle
 *
 * For a permitted resume this sets @handle->claim, and the caller must later call
 * rnbd_srv_claim_release(). For a new mapping, @handle->claim stays NULL.
 *
 * Return: 0, -EPERM if the client is fenced, -EMEDIUMTYPE if the disk has been
 * replaced, or -EBUSY if the client's previous handle is still closing.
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

/* Returns true if @entry is another client's claim on @handle's disk. */
static bool rnbd_srv_is_other_claim(const struct rnbd_srv_entry *entry,
				    const struct rnbd_srv_handle *handle)
{
	return entry != handle->claim &&
	       rnbd_srv_claims_disk(entry, handle->name, &handle->identity);
}

/**
 * rnbd_srv_fence_other_writers() - fence the disconnected writers of a disk that has a new
 *	writer
 * @handle: the new writer's handle
 *
 * Connected writers keep their claims, because the access modes have already allowed
 * them to share the disk. If the disk has a persistent reservation and the new writer
 * uses migration mode, disconnected writers keep their claims too. They are marked as
 * overtaken, so they can resume only while they are still registered.
 */
void rnbd_srv_fence_other_writers(const struct rnbd_srv_handle *handle)
{
	bool joins_cluster = handle->reserved && handle->access == RNBD_ACCESS_MIGRATION;
	struct rnbd_srv_entry *entry;
	unsigned long slot;

	guard(mutex)(&rnbd_srv_store_lock);
	xa_for_each(&rnbd_srv_entries, slot, entry) {
		if (!rnbd_srv_is_other_claim(entry, handle))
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

static bool rnbd_srv_has_other_claim(const struct rnbd_srv_handle *handle)
{
	const struct rnbd_srv_entry *entry;
	unsigned long slot;

	xa_for_each(&rnbd_srv_entries, slot, entry)
		if (rnbd_srv_is_other_claim(entry, handle))
			return true;
	return false;
}

/**
 * rnbd_srv_claim_take() - create or update the claim of a writer that has been admitted
 * @handle: the writer's handle
 *
 * Return: 0, or the error from rnbd_srv_store_add().
 */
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
	handle->shared = (record->flags & RNBD_CLAIM_SHARED) || rnbd_srv_has_other_claim(handle);

	record->owner = handle->owner;
	record->name = cpu_to_le64(handle->name);
	record->access = handle->access;
	record->flags &= RNBD_CLAIM_MARKS_RESUMES;
	if (!handle->write_through)
		record->flags |= RNBD_CLAIM_UNFLUSHED;
	if (rnbd_srv_has_other_claim(handle))
		record->flags |= RNBD_CLAIM_SHARED;
	rnbd_record_set_identity(record, &handle->identity);
	rnbd_record_set_client(record, handle);
	rnbd_srv_store_changed(claim);
	atomic64_set(&claim->heard_at, ktime_get_ns());
	rnbd_srv_update_other_claims(claim);
	return 0;
}

/**
 * rnbd_srv_claim_release() - update a writer's stored right to resume when its handle closes
 * @handle: the client's open disk, with no I/O in flight
 * @closer: why it closes. After the client's own CLOSE, the claim is removed. After an outage it is
 *	kept. Otherwise the client is fenced: the server will refuse to resume its mapping.
 * @flushed: every write that was acknowledged through @handle is on stable storage. If not, a
 *	client that resumes is told that its unflushed writes may be lost.
 *
 * Context: Takes rnbd_srv_store_lock. The caller writes the state file afterwards.
 */
void rnbd_srv_claim_release(struct rnbd_srv_handle *handle, enum rnbd_srv_closer closer,
			    bool flushed)
{
	struct rnbd_srv_entry *claim = handle->claim;

	guard(mutex)(&rnbd_srv_store_lock);
	handle->claim = NULL;
	claim->in_use = false;
	rnbd_record_set_client(&claim->record, handle);
	rnbd_srv_update_other_claims(claim);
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
 * rnbd_srv_claims_revoke() - fence the disconnected writers that an export no longer
 *	allows
 * @name: hash of the export's name
 * @rights: the export's access control list, or NULL if the export is being withdrawn.
 *	NULL fences all its disconnected writers, and removes its binding.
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
 * rnbd_srv_bind() - check that an export still has the same disk, or record its disk
 * @name: hash of the export's name
 * @settings: hashes of the export's device path and UUID. If the administrator has
 *	changed either, the old binding is replaced.
 * @identity: the disk that the device path refers to now
 *
 * Only a disk with a unique persistent name, such as a WWN, gets a binding.
 *
 * Return: 0, -EMEDIUMTYPE if the same settings used to refer to another disk, or the
 * error from rnbd_srv_store_add().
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
