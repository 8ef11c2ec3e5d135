// SPDX-License-Identifier: GPL-2.0-only
/*
 * Connects persistent reservations to exports: this file finds an export's reservation
 * in the store, matches sessions to registrants, and tells the I/O path what is
 * forbidden.
 *
 * A registration must survive an unmap, and a reboot of either host. A client is
 * therefore identified by its session name together with any one of its addresses. The
 * name alone is not enough: two hosts may use the same name, and a client can choose
 * any name.
 */

#include "srv.h"

#include <linux/cleanup.h>

#include "srv-pr.h"

/* A generated UUID changes at every boot, so a reservation stores the null UUID instead. */
static const uuid_t *rnbd_srv_persistent_uuid(const struct rnbd_srv_export *export)
{
	return export->uuid_is_set ? &export->uuid : &uuid_null;
}

/* An export with a new UUID counts as a new disk, and starts without a reservation. */
static struct rnbd_srv_entry *rnbd_srv_find_reservation(const struct rnbd_srv_export *export)
{
	struct rnbd_srv_entry *entry;
	unsigned long slot;

	lockdep_assert_held(&rnbd_srv_store_lock);
	xa_for_each(&rnbd_srv_entries, slot, entry)
		if (entry->record.kind == RNBD_RECORD_RESERVATION &&
		    le64_to_cpu(entry->reservation.name) == export->name_hash &&
		    uuid_equal(&entry->reservation.uuid, rnbd_srv_persistent_uuid(export)))
			return entry;
	return NULL;
}

static struct rnbd_srv_entry *rnbd_srv_get_reservation(const struct rnbd_srv_export *export)
{
	struct rnbd_srv_entry *entry = rnbd_srv_find_reservation(export);

	if (entry)
		return entry;
	entry = rnbd_srv_store_add(RNBD_RECORD_RESERVATION);
	if (!IS_ERR(entry)) {
		entry->reservation.name = cpu_to_le64(export->name_hash);
		entry->reservation.uuid = *rnbd_srv_persistent_uuid(export);
	}
	return entry;
}

static __le64 rnbd_srv_hash_name(const struct rnbd_srv_session *sess)
{
	return cpu_to_le64(rnbd_srv_hash(sess->name, strlen(sess->name)));
}

static __le64 rnbd_srv_hash_address(const struct in6_addr *addr)
{
	return cpu_to_le64(rnbd_srv_hash(addr, sizeof(*addr)) ?: 1);
}

/* Returns the entry of @registrant's addresses that equals @hash, or NULL. */
static __le64 *rnbd_srv_find_address(struct rnbd_registrant *registrant, __le64 hash)
{
	for (int i = 0; i < RNBD_REGISTRANT_ADDRESSES; i++)
		if (registrant->addresses[i] == hash)
			return &registrant->addresses[i];
	return NULL;
}

/* Adds as many of the session's addresses as fit. Returns true if it added any. */
static bool rnbd_srv_add_addresses(struct rnbd_registrant *registrant,
				   const struct rnbd_srv_session *sess)
{
	bool added = false;

	for (unsigned int i = 0; i < sess->nr_addresses; i++) {
		__le64 hash = rnbd_srv_hash_address(&sess->addresses[i]);
		__le64 *unused = rnbd_srv_find_address(registrant, 0);

		if (unused && !rnbd_srv_find_address(registrant, hash)) {
			*unused = hash;
			added = true;
		}
	}
	return added;
}

static int rnbd_srv_find_registrant(struct rnbd_reservation *state,
				    const struct rnbd_srv_session *sess)
{
	__le64 session = rnbd_srv_hash_name(sess);

	lockdep_assert_held(&rnbd_srv_disks_lock);
	for (int client = 0; client < state->nr_registrants; client++) {
		struct rnbd_registrant *registrant = &state->registrants[client];

		for (unsigned int i = 0; i < sess->nr_addresses; i++)
			if (registrant->session == session &&
			    rnbd_srv_find_address(registrant,
						  rnbd_srv_hash_address(&sess->addresses[i])))
				return client;
	}
	return RNBD_UNREGISTERED;
}

/* Updates what the reservation in @entry allows @handle to do. */
static void rnbd_srv_update_access(struct rnbd_srv_handle *handle, struct rnbd_srv_entry *entry)
{
	struct rnbd_reservation *state = &entry->reservation;
	int client = rnbd_srv_find_registrant(state, handle->sess);

	WRITE_ONCE(handle->denied, rnbd_pr_denied(state, client));
	handle->reserved = state->type;
	handle->registered = client != RNBD_UNREGISTERED;
	/*
	 * Record the session's new addresses, because the client may reconnect from
	 * only those. They reach the state file with the next sync.
	 */
	if (handle->registered && rnbd_srv_add_addresses(&state->registrants[client], handle->sess))
		rnbd_srv_store_changed(entry);
}

/**
 * rnbd_srv_apply_reservation() - update what the export's reservation allows a handle
 *	to do
 * @handle: a handle that has just joined its export, or whose session has a new address
 *
 * Context: The caller holds rnbd_srv_disks_lock.
 */
void rnbd_srv_apply_reservation(struct rnbd_srv_handle *handle)
{
	struct rnbd_srv_entry *entry;

	guard(mutex)(&rnbd_srv_store_lock);
	entry = rnbd_srv_find_reservation(handle->export);
	if (entry)
		rnbd_srv_update_access(handle, entry);
}

static int rnbd_srv_change_reservation(const struct rnbd_srv_handle *sender,
				       const struct rnbd_wire_pr *cmd)
{
	struct rnbd_registrant candidate = { .session = rnbd_srv_hash_name(sender->sess) };
	const struct rnbd_srv_export *export = sender->export;
	struct rnbd_srv_handle *handle;
	struct rnbd_srv_entry *entry;
	int client, err;

	guard(mutex)(&rnbd_srv_disks_lock);
	if (sender->access == RNBD_ACCESS_RO)
		return -EROFS;
	if (rnbd_srv_session_right(sender->sess, export) < RNBD_ACCESS_MIGRATION)
		return -EOPNOTSUPP;

	guard(mutex)(&rnbd_srv_store_lock);
	entry = rnbd_srv_get_reservation(export);
	if (IS_ERR(entry))
		return PTR_ERR(entry);
	rnbd_srv_add_addresses(&candidate, sender->sess);
	client = rnbd_srv_find_registrant(&entry->reservation, sender->sess);
	err = rnbd_pr_execute(&entry->reservation, client, &candidate, cmd);
	if (err)
		return err;
	rnbd_srv_store_changed(entry);
	list_for_each_entry(handle, &export->handles, export_node)
		rnbd_srv_update_access(handle, entry);
	return 0;
}

/* Returns true if a request that the reservation now forbids is still in flight. */
static bool rnbd_srv_has_denied_io(const struct rnbd_srv_export *export)
{
	const struct rnbd_srv_handle *handle;

	guard(mutex)(&rnbd_srv_disks_lock);
	/* Pairs with rnbd_srv_admit_io(): either it sees ->denied, or we see ->admitted. */
	smp_mb();
	list_for_each_entry(handle, &export->handles, export_node) {
		for (int dir = READ; dir <= WRITE; dir++)
			if ((handle->denied & BIT(dir)) && atomic_read(&handle->admitted[dir]))
				return true;
	}
	return false;
}

/**
 * rnbd_srv_read_reservation() - report an export's reservation and registered keys
 * @export: the export
 * @rsp: the zeroed reply
 */
void rnbd_srv_read_reservation(const struct rnbd_srv_export *export, struct rnbd_wire_pr_rsp *rsp)
{
	const struct rnbd_srv_entry *entry;

	guard(mutex)(&rnbd_srv_disks_lock);
	guard(mutex)(&rnbd_srv_store_lock);
	rsp->header.type = cpu_to_le16(RNBD_MSG_RESERVATION);
	entry = rnbd_srv_find_reservation(export);
	if (entry)
		rnbd_pr_report(&entry->reservation, rsp);
}

/**
 * rnbd_srv_reservation() - answer a RESERVATION message
 * @sess: the session
 * @cmd: the message
 * @rsp: the zeroed reply, which only %RNBD_PR_READ fills in
 *
 * This never waits for the disk, so that a stuck disk does not block the session's
 * other admin messages.
 *
 * Return: 0 once the change is stored and no forbidden I/O is in flight, or one of the
 * errors that &struct rnbd_wire_pr describes.
 */
int rnbd_srv_reservation(struct rnbd_srv_session *sess, const struct rnbd_wire_pr *cmd,
			 struct rnbd_wire_pr_rsp *rsp)
{
	struct rnbd_srv_handle *handle;
	int err;

	guard(mutex)(&sess->lock);
	handle = xa_load(&sess->handles, le32_to_cpu(cmd->device_id));
	if (!handle)
		return -ENOTCONN;
	if (!handle->export)
		return -EOPNOTSUPP;
	if (cmd->action == RNBD_PR_READ) {
		rnbd_srv_read_reservation(handle->export, rsp);
		return 0;
	}
	if (!cmd->sequence)
		return -EDOM;

	if (cmd->sequence != handle->pr_sequence) {
		handle->pr_sequence = cmd->sequence;
		handle->pr_status = rnbd_srv_change_reservation(handle, cmd);
	}
	if (handle->pr_status)
		return handle->pr_status;
	err = rnbd_srv_store_sync();
	if (err)
		return err;
	return rnbd_srv_has_denied_io(handle->export) ? -EINPROGRESS : 0;
}
