// SPDX-License-Identifier: GPL-2.0-only
/* Taking an export away from the clients that it no longer allows. */

#include "srv.h"

#include <linux/wait_bit.h>

/* How long removing an export waits for its disk to be released. */
#define RNBD_REMOVAL_WAIT	(2 * HZ)

/*
 * Returns, with a reference, a handle that has just lost its right. One that has no
 * disk is either closed, or still being opened and about to fail its next check.
 */
static struct rnbd_srv_handle *rnbd_srv_bar_next(struct rnbd_srv_export *export)
{
	struct rnbd_srv_handle *handle;

	guard(mutex)(&rnbd_srv_disks_lock);
	list_for_each_entry(handle, &export->handles, export_node) {
		if (handle->barred || !handle->disk || !rnbd_srv_check_handle(handle))
			continue;
		handle->barred = true;
		atomic_inc(&export->nr_barred);
		kobject_get(&handle->kobj);
		return handle;
	}
	return NULL;
}

/*
 * The handles come first. One that closes meanwhile has then either been barred, or
 * has left a claim that the second step finds.
 */
static int rnbd_srv_revoke(struct rnbd_srv_export *export, bool withdrawn)
{
	struct rnbd_srv_handle *handle;
	int err;

	while ((handle = rnbd_srv_bar_next(export))) {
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
 * rnbd_srv_enforce() - carry out a change of an export
 * @export: has been changed
 * @withdrawn: it has been disabled for good, and not for a restart of the server.
 *	Its absent writers are then fenced too.
 *
 * Return: 0 once nothing that the export no longer allows can reach its disk, -EINTR,
 * or the store's error if that could not be stored.
 */
int rnbd_srv_enforce(struct rnbd_srv_export *export, bool withdrawn)
{
	int err = rnbd_srv_revoke(export, withdrawn);

	if (wait_var_event_killable(&export->nr_barred, !atomic_read(&export->nr_barred)))
		return -EINTR;
	return err ?: rnbd_srv_store_sync();
}

/* For an export that is being removed. A stuck disk stays claimed until its last request ends. */
void rnbd_srv_enforce_briefly(struct rnbd_srv_export *export, bool withdrawn)
{
	rnbd_srv_revoke(export, withdrawn);
	wait_var_event_timeout(&export->nr_barred, !atomic_read(&export->nr_barred),
			       RNBD_REMOVAL_WAIT);
}
