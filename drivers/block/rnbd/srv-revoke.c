// SPDX-License-Identifier: GPL-2.0-only
/* Closes the handles and fences the claims that a changed export no longer allows. */

#include "srv.h"

#include <linux/wait_bit.h>

/* How long the removal of an export waits for its handles to close. */
#define RNBD_REMOVAL_WAIT	(2 * HZ)

/*
 * Finds a handle that the export no longer allows, marks it as revoked, and returns it
 * with a reference. Handles without a disk are skipped: they are either closed already,
 * or still being opened and will fail rnbd_srv_check_handle() themselves.
 */
static struct rnbd_srv_handle *rnbd_srv_revoke_next(struct rnbd_srv_export *export)
{
	struct rnbd_srv_handle *handle;

	guard(mutex)(&rnbd_srv_disks_lock);
	list_for_each_entry(handle, &export->handles, export_node) {
		if (handle->revoked || !handle->disk || !rnbd_srv_check_handle(handle))
			continue;
		handle->revoked = true;
		atomic_inc(&export->nr_revoked);
		kobject_get(&handle->kobj);
		return handle;
	}
	return NULL;
}

/*
 * Revokes the open handles first, and the stored claims second. A handle that closes
 * concurrently has then either been revoked, or has left a claim that the second step
 * finds.
 */
static int rnbd_srv_revoke(struct rnbd_srv_export *export, bool withdrawn)
{
	struct rnbd_srv_handle *handle;
	int err;

	while ((handle = rnbd_srv_revoke_next(export))) {
		rnbd_srv_handle_close(handle->sess, handle->id, RNBD_CLOSED_BY_REVOCATION, NULL);
		kobject_put(&handle->kobj);
	}

	err = rnbd_srv_store_load();
	if (err)
		return err;
	scoped_guard(mutex, &rnbd_srv_disks_lock) {
		if (export->enabled)
			rnbd_srv_claims_revoke(export->name_hash, &export->rights);
		else if (withdrawn)
			rnbd_srv_claims_revoke(export->name_hash, NULL);
	}
	return rnbd_srv_store_sync();
}

/**
 * rnbd_srv_enforce() - apply a change of an export to its clients
 * @export: the changed export
 * @withdrawn: the export has been disabled permanently, not for a restart of the
 *	server. Its disconnected writers are then fenced too.
 *
 * Return: 0 once no I/O that the export now forbids can reach the disk, -EINTR, or the
 * store's error if the change could not be written to the state file.
 */
int rnbd_srv_enforce(struct rnbd_srv_export *export, bool withdrawn)
{
	int err = rnbd_srv_revoke(export, withdrawn);

	if (wait_var_event_killable(&export->nr_revoked, !atomic_read(&export->nr_revoked)))
		return -EINTR;
	if (err)
		return err;
	return rnbd_srv_store_sync();
}

/**
 * rnbd_srv_enforce_removal() - like rnbd_srv_enforce(), for an export that is being
 *	removed
 * @export: the disabled export
 * @withdrawn: as for rnbd_srv_enforce()
 *
 * rmdir cannot fail at this point, so the wait has a timeout. A stuck disk stays open
 * until its last request completes.
 */
void rnbd_srv_enforce_removal(struct rnbd_srv_export *export, bool withdrawn)
{
	rnbd_srv_revoke(export, withdrawn);
	wait_var_event_timeout(&export->nr_revoked, !atomic_read(&export->nr_revoked),
			       RNBD_REMOVAL_WAIT);
}
