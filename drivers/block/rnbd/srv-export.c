// SPDX-License-Identifier: GPL-2.0-only
/*
 * The table of exports, and the access checks against it.
 *
 * A request can arrive on any path, so a session gets the lowest right that any of its
 * addresses has. Rights are checked when a handle is opened, when a path joins the
 * session, and when an export changes. They are not checked for each I/O, so every
 * change that can reduce access must be followed by rnbd_srv_enforce().
 */

#include "srv.h"

#include <linux/cleanup.h>
#include <linux/inet.h>
#include <linux/moduleparam.h>
#include <linux/unaligned.h>
#include <linux/wait_bit.h>
#include <net/ipv6.h>

/* rnbd_srv_disks_lock protects both variables. */
static DEFINE_XARRAY_ALLOC(rnbd_srv_exports);
static bool exports_only;

static int rnbd_srv_set_exports_only(const char *text, const struct kernel_param *param)
{
	bool value;

	if (kstrtobool(text ?: "1", &value))
		return -EINVAL;
	guard(mutex)(&rnbd_srv_disks_lock);
	if (!value && !xa_empty(&rnbd_srv_exports))
		return -EBUSY;
	if (!value && exports_only && rnbd_srv_paths_offered()) {
		pr_err("exports_only: clearing it would offer all of dev_search_path; reload the module for that\n");
		return -EPERM;
	}
	exports_only = value;
	return 0;
}

static const struct kernel_param_ops rnbd_srv_exports_only_ops = {
	.flags = KERNEL_PARAM_OPS_FL_NOARG,
	.set = rnbd_srv_set_exports_only,
	.get = param_get_bool,
};

module_param_cb(exports_only, &rnbd_srv_exports_only_ops, &exports_only, 0644);
MODULE_PARM_DESC(exports_only,
		 "Let clients open only the exports in configfs; set by creating an export (default: N)");

static void rnbd_srv_export_free(struct kref *kref)
{
	struct rnbd_srv_export *export = container_of(kref, struct rnbd_srv_export, kref);

	if (export->file)
		bdev_fput(export->file);
	rnbd_secret_free(export->secret);
	rnbd_srv_secrets_free(export->client_secrets);
	kfree(export->device);
	kfree(export);
}

static void rnbd_srv_export_put(struct rnbd_srv_export *export)
{
	kref_put(&export->kref, rnbd_srv_export_free);
}

/**
 * rnbd_srv_check_handle() - check whether the current exports allow a handle
 * @handle: a handle that is being opened, or an open handle of an export
 *
 * Context: The caller holds rnbd_srv_disks_lock.
 * Return: 0, -ENOENT if disks may not be opened by path, -EACCES if the client lacks
 * the right, or -ENOKEY if it has not authenticated with the required secret.
 */
int rnbd_srv_check_handle(const struct rnbd_srv_handle *handle)
{
	const struct rnbd_srv_export *export = handle->export;

	if (!export)
		return exports_only ? -ENOENT : 0;
	if (handle->revoked || rnbd_srv_session_right(handle->sess, export) < (int)handle->access)
		return -EACCES;
	return rnbd_srv_is_authenticated(handle) ? 0 : -ENOKEY;
}

static struct rnbd_srv_export *rnbd_srv_export_find(const char *path)
{
	const char *name = path + strspn(path, "/");
	struct rnbd_srv_export *export;
	unsigned long index;

	xa_for_each(&rnbd_srv_exports, index, export)
		if (export->enabled && !strcmp(export->name, name))
			return export;
	return NULL;
}

static int rnbd_srv_check_open(const struct rnbd_srv_export *export,
			       const struct rnbd_srv_session *sess,
			       const struct rnbd_srv_admin_cmd *cmd)
{
	/* Check the address first, so that unlisted hosts cannot guess at the secret. */
	if (rnbd_srv_session_right(sess, export) < (int)cmd->access)
		return -EACCES;
	if (cmd->access != RNBD_ACCESS_RO && bdev_read_only(file_bdev(export->file)))
		return -EROFS;
	return rnbd_srv_check_proof(export, sess, cmd);
}

static void rnbd_srv_log_no_right(const struct rnbd_srv_export *export,
				  const struct rnbd_srv_session *sess, enum rnbd_access access)
{
	char address[INET6_ADDRSTRLEN];

	for (unsigned int i = 0; i < sess->nr_addresses; i++) {
		const struct in6_addr *addr = &sess->addresses[i];

		if (rnbd_srv_right_of(&export->rights, addr) >= (int)access)
			continue;
		if (ipv6_addr_v4mapped(addr))
			snprintf(address, sizeof(address), "%pI4", &addr->s6_addr32[3]);
		else
			snprintf(address, sizeof(address), "%pI6c", addr);
		rnbd_srv_log(warn, sess,
			     "access denied; to allow it: rnbdctl export %s --client %s=%s\n",
			     export->name, address, rnbd_access_name(access));
	}
}

/**
 * rnbd_srv_authorize() - check an OPEN against the table of exports
 * @handle: a new handle, or the existing one if the OPEN is repeated
 * @cmd: the OPEN or AUTH_OPEN
 *
 * On success a new handle is added to its export. If @handle->export is still NULL, the
 * caller must open the disk by path.
 *
 * Return: 0, or a negative errno to send to the client.
 */
int rnbd_srv_authorize(struct rnbd_srv_handle *handle, const struct rnbd_srv_admin_cmd *cmd)
{
	struct rnbd_srv_export *export = handle->export;
	int err;

	guard(mutex)(&rnbd_srv_disks_lock);
	if (handle->file || !exports_only)
		return cmd->type == RNBD_MSG_AUTH_OPEN ? -EPROTONOSUPPORT : 0;
	if (!export)
		export = rnbd_srv_export_find(cmd->path);
	if (!export) {
		rnbd_srv_log(warn, handle->sess,
			     "there is no export " RNBD_TEXT_FMT
			     "; \"rnbdctl export\" creates one\n",
			     (int)strlen(cmd->path), cmd->path);
		return -ENOENT;
	}
	err = rnbd_srv_check_open(export, handle->sess, cmd);
	if (err == -EACCES)
		rnbd_srv_log_no_right(export, handle->sess, cmd->access);
	if (err)
		return err;

	if (!handle->export) {
		kref_get(&export->kref);
		handle->export = export;
		handle->bdev = file_bdev(export->file);
		handle->name = export->name_hash;
		list_add(&handle->export_node, &export->handles);
		rnbd_srv_apply_reservation(handle);
	}
	rnbd_srv_record_proof(handle);
	return 0;
}

/**
 * rnbd_srv_export_leave() - remove a handle from the export that rnbd_srv_authorize()
 *	found
 * @handle: the handle
 */
void rnbd_srv_export_leave(struct rnbd_srv_handle *handle)
{
	struct rnbd_srv_export *export = handle->export;

	scoped_guard(mutex, &rnbd_srv_disks_lock) {
		list_del(&handle->export_node);
		if (handle->revoked && atomic_dec_and_test(&export->nr_revoked))
			wake_up_var(&export->nr_revoked);
	}
	rnbd_srv_export_put(export);
}

/* Returns true if a path from @addr may use every export that @sess has open. */
static bool rnbd_srv_may_use_handles(const struct rnbd_srv_session *sess,
				     const struct in6_addr *addr)
{
	const struct rnbd_srv_handle *handle;
	const struct rnbd_srv_export *export;
	unsigned long index;

	xa_for_each(&rnbd_srv_exports, index, export) {
		list_for_each_entry(handle, &export->handles, export_node)
			if (handle->sess == sess && !handle->closing &&
			    (rnbd_srv_right_of(&export->rights, addr) < (int)handle->access ||
			     !rnbd_srv_shares_secret(export, sess, addr)))
				return false;
	}
	return true;
}

/* A session's new address may match a registration, so recompute its handles' access. */
static void rnbd_srv_apply_reservations(const struct rnbd_srv_session *sess)
{
	const struct rnbd_srv_export *export;
	struct rnbd_srv_handle *handle;
	unsigned long index;

	xa_for_each(&rnbd_srv_exports, index, export) {
		list_for_each_entry(handle, &export->handles, export_node)
			if (handle->sess == sess)
				rnbd_srv_apply_reservation(handle);
	}
}

/**
 * rnbd_srv_join() - RTRS callback that checks and records the address of a new path
 * @priv: the session
 * @client: the client's address on the new path
 *
 * Return: 0, -EACCES if the address may not use a disk that the session has open,
 * -EMLINK if the session has too many addresses, or -EAFNOSUPPORT.
 */
int rnbd_srv_join(void *priv, const struct sockaddr *client)
{
	struct rnbd_srv_session *sess = priv;
	struct in6_addr addr;

	if (!rnbd_srv_address_of(client, &addr))
		return -EAFNOSUPPORT;

	guard(mutex)(&rnbd_srv_disks_lock);
	for (unsigned int i = 0; i < sess->nr_addresses; i++)
		if (ipv6_addr_equal(&sess->addresses[i], &addr))
			return 0;
	if (sess->nr_addresses == ARRAY_SIZE(sess->addresses))
		return -EMLINK;
	if (!rnbd_srv_may_use_handles(sess, &addr))
		return -EACCES;
	sess->addresses[sess->nr_addresses++] = addr;
	rnbd_srv_apply_reservations(sess);
	return 0;
}

/**
 * rnbd_srv_list() - answer a LIST message
 * @sess: the session
 * @cursor: the table index at which to start searching
 * @rsp: the zeroed reply
 *
 * Return: 0, -ENOENT if the session may open no further export, or -EOPNOTSUPP if the
 * server does not use exports.
 */
int rnbd_srv_list(const struct rnbd_srv_session *sess, u32 cursor, struct rnbd_wire_list_rsp *rsp)
{
	const struct rnbd_srv_export *export;
	unsigned long index;

	guard(mutex)(&rnbd_srv_disks_lock);
	if (!exports_only)
		return -EOPNOTSUPP;
	xa_for_each_start(&rnbd_srv_exports, index, export, cursor) {
		int right = rnbd_srv_session_right(sess, export);

		if (right == RNBD_NO_RIGHT)
			continue;
		rsp->header.type = cpu_to_le16(RNBD_MSG_LIST);
		rsp->cursor = cpu_to_le32(index);
		rsp->sectors = cpu_to_le64(bdev_nr_sectors(file_bdev(export->file)));
		export_uuid(rsp->uuid, &export->uuid);
		rsp->access = bdev_read_only(file_bdev(export->file)) ? RNBD_ACCESS_RO : right;
		rsp->needs_secret = export->secret || export->client_secrets;
		strscpy(rsp->name, export->name, sizeof(rsp->name));
		return 0;
	}
	return -ENOENT;
}

/**
 * rnbd_srv_path_access() - report which clients may open a disk by path
 *
 * Return: the value of the by_path attribute.
 */
const char *rnbd_srv_path_access(void)
{
	guard(mutex)(&rnbd_srv_disks_lock);
	if (exports_only)
		return "nobody";
	return rnbd_srv_paths_offered() ? "anybody" : "local";
}

/**
 * rnbd_srv_export_set_rights() - replace an export's access control list
 * @export: the export
 * @rights: the new list, which is copied
 *
 * The caller must then call rnbd_srv_enforce().
 */
void rnbd_srv_export_set_rights(struct rnbd_srv_export *export,
				const struct rnbd_srv_rights *rights)
{
	guard(mutex)(&rnbd_srv_disks_lock);
	export->rights = *rights;
}

/**
 * rnbd_srv_export_set_secret() - replace an export's shared secret
 * @export: the export
 * @secret: the new secret, or NULL. The export takes ownership of it.
 *
 * Handles that authenticated with the previous secret stay open, so that a secret can
 * be rotated. The caller must then call rnbd_srv_enforce().
 */
void rnbd_srv_export_set_secret(struct rnbd_srv_export *export, struct rnbd_secret *secret)
{
	scoped_guard(mutex, &rnbd_srv_disks_lock)
		swap(export->secret, secret);
	rnbd_secret_free(secret);
}

/**
 * rnbd_srv_export_set_client_secrets() - replace an export's per-client secrets
 * @export: the export
 * @secrets: the new secrets, or NULL. The export takes ownership of them.
 *
 * This treats open handles as rnbd_srv_export_set_secret() does.
 */
void rnbd_srv_export_set_client_secrets(struct rnbd_srv_export *export,
					struct rnbd_srv_secrets *secrets)
{
	scoped_guard(mutex, &rnbd_srv_disks_lock)
		swap(export->client_secrets, secrets);
	rnbd_srv_secrets_free(secrets);
}

#define rnbd_export_err(export, fmt, ...) \
	pr_err("export %s: " fmt "\n", (export)->name, ##__VA_ARGS__)

/*
 * Checks that the export still has the same disk. A generated UUID changes at every
 * boot, so only a UUID that the administrator set is part of the binding.
 */
static int rnbd_srv_export_bind(const struct rnbd_srv_export *export)
{
	uuid_t settings = {};
	int err;

	put_unaligned_le64(rnbd_srv_hash(export->device, strlen(export->device)), settings.b);
	if (export->uuid_is_set)
		put_unaligned_le64(rnbd_srv_hash(&export->uuid, sizeof(export->uuid)),
				   settings.b + sizeof(u64));
	err = rnbd_srv_bind(export->name_hash, &settings, &export->identity);
	if (err == -EMEDIUMTYPE)
		rnbd_export_err(export, RNBD_TEXT_FMT
				" is not the disk that was exported before; to export it, set a new uuid",
				(int)strlen(export->device), export->device);
	return err;
}

static int rnbd_srv_check_has_device(const struct rnbd_srv_export *export)
{
	lockdep_assert_held(&rnbd_srv_disks_lock);
	if (export->file)
		return 0;
	rnbd_export_err(export, "no device is set");
	return -ENXIO;
}

/**
 * rnbd_srv_export_enable() - let clients open an export
 * @export: the export
 *
 * The caller must then call rnbd_srv_enforce(), which syncs the store.
 *
 * Return: 0 or a negative errno.
 */
int rnbd_srv_export_enable(struct rnbd_srv_export *export)
{
	const struct rnbd_srv_handle *handle;
	const struct rnbd_srv_export *other;
	unsigned long index;
	int err;

	err = rnbd_srv_store_load();
	if (err)
		return err;

	guard(mutex)(&rnbd_srv_disks_lock);
	err = rnbd_srv_check_has_device(export);
	if (err)
		return err;
	xa_for_each(&rnbd_srv_exports, index, other) {
		if (other != export && other->enabled && uuid_equal(&other->uuid, &export->uuid)) {
			rnbd_export_err(export, "%s has the same uuid", other->name);
			return -EEXIST;
		}
	}
	handle = rnbd_srv_find_opened_by_path(file_bdev(export->file));
	if (handle) {
		rnbd_export_err(export, "session " RNBD_TEXT_FMT " has its device open by path",
				(int)strlen(handle->sess->name), handle->sess->name);
		return -EBUSY;
	}
	err = rnbd_srv_export_bind(export);
	if (err)
		return err;
	/* Clients may have been removed from the list while the export was disabled. */
	rnbd_srv_claims_revoke(export->name_hash, &export->rights);
	export->enabled = true;
	return 0;
}

/**
 * rnbd_srv_export_disable() - stop clients from opening an export
 * @export: the export
 *
 * The caller must then call rnbd_srv_enforce(), which closes the open handles.
 *
 * Return: true if the export was enabled.
 */
bool rnbd_srv_export_disable(struct rnbd_srv_export *export)
{
	bool enabled = false;

	guard(mutex)(&rnbd_srv_disks_lock);
	swap(export->enabled, enabled);
	return enabled;
}

static int rnbd_srv_check_idle(const struct rnbd_srv_export *export)
{
	lockdep_assert_held(&rnbd_srv_disks_lock);
	if (!export->enabled && list_empty(&export->handles))
		return 0;
	rnbd_export_err(export, "disable it first");
	return -EBUSY;
}

/**
 * rnbd_srv_export_set_uuid() - set an export's UUID
 * @export: the export
 * @uuid: the new UUID
 *
 * Return: 0, or -EBUSY if the export is enabled or has handles.
 */
int rnbd_srv_export_set_uuid(struct rnbd_srv_export *export, const uuid_t *uuid)
{
	int err;

	guard(mutex)(&rnbd_srv_disks_lock);
	err = rnbd_srv_check_idle(export);
	if (err)
		return err;
	uuid_copy(&export->uuid, uuid);
	export->uuid_is_set = true;
	return 0;
}

/**
 * rnbd_srv_export_adopt() - let a writer resume whose mapping predates the state file
 * @export: a disabled export that has a device
 * @session: the writer's session name
 * @client: the writer's IP addresses, as access rules that all have its access mode
 *
 * A client may resume writing after an outage only if the server's state file has a record of it,
 * called a claim. Older versions of rnbd_server kept no such file, so after an upgrade rnbdctl adds
 * each connected writer through the export's "adopt" attribute, which calls this. The claim is
 * written to the file when the export is enabled.
 *
 * Context: Takes rnbd_srv_disks_lock.
 * Return: 0, -ENXIO if the export has no device, -EBUSY if it is enabled, or the state file's
 *	error.
 */
int rnbd_srv_export_adopt(struct rnbd_srv_export *export, const char *session,
			  const struct rnbd_srv_rights *client)
{
	int err = rnbd_srv_store_load();

	if (err)
		return err;

	guard(mutex)(&rnbd_srv_disks_lock);
	err = rnbd_srv_check_has_device(export);
	if (err)
		return err;
	err = rnbd_srv_check_idle(export);
	if (err)
		return err;
	return rnbd_srv_adopt(export, session, client);
}

/**
 * rnbd_srv_export_set_device() - open an export's block device, in place of any earlier one
 * @export: the export
 * @path: the device's path
 *
 * The device is opened exclusively, so it cannot be mounted or used by another export. It is opened
 * for writing too, unless it is read-only.
 *
 * Context: Takes rnbd_srv_disks_lock.
 * Return: 0, -EBUSY if the export is enabled or a client has it open, -EOPNOTSUPP for a zoned disk,
 *	or the error from opening the device, which is -EBUSY too if the device is in use.
 */
int rnbd_srv_export_set_device(struct rnbd_srv_export *export, const char *path)
{
	char *device __free(kfree) = kstrdup(path, GFP_KERNEL);
	struct rnbd_srv_identity identity;
	struct file *file;
	int err;

	if (!device)
		return -ENOMEM;
	file = bdev_file_open_by_path(path, BLK_OPEN_READ | BLK_OPEN_WRITE, export, NULL);
	if (file == ERR_PTR(-EACCES) || file == ERR_PTR(-EROFS))
		file = bdev_file_open_by_path(path, BLK_OPEN_READ, export, NULL);
	if (IS_ERR(file)) {
		rnbd_export_err(export, "cannot open " RNBD_TEXT_FMT " exclusively: %pe",
				(int)strlen(path), path, file);
		return PTR_ERR(file);
	}

	err = rnbd_srv_identify(file_bdev(file), &identity);
	if (bdev_is_zoned(file_bdev(file))) {
		rnbd_export_err(export, RNBD_TEXT_FMT " " RNBD_ZONED_REFUSAL, (int)strlen(path),
				path);
		err = -EOPNOTSUPP;
	}

	scoped_guard(mutex, &rnbd_srv_disks_lock) {
		if (!err)
			err = rnbd_srv_check_idle(export);
		if (!err) {
			export->identity = identity;
			swap(export->file, file);
			swap(export->device, device);
		}
	}
	if (file)
		bdev_fput(file);
	return err;
}

/**
 * rnbd_srv_export_create() - add a disabled export with a random UUID to the table
 * @name: the export's name
 *
 * Return: the export, or an ERR_PTR().
 */
struct rnbd_srv_export *rnbd_srv_export_create(const char *name)
{
	struct rnbd_srv_export *export __free(kfree) = kzalloc(sizeof(*export), GFP_KERNEL);
	int err;

	if (!export)
		return ERR_PTR(-ENOMEM);
	kref_init(&export->kref);
	INIT_LIST_HEAD(&export->handles);
	uuid_gen(&export->uuid);
	strscpy(export->name, name, sizeof(export->name));
	export->name_hash = rnbd_srv_hash(name, strlen(name));

	guard(mutex)(&rnbd_srv_disks_lock);
	err = xa_alloc(&rnbd_srv_exports, &export->index, export, xa_limit_31b, GFP_KERNEL);
	if (err)
		return ERR_PTR(err);
	/*
	 * This stays set after the last export is removed. Clearing it then would open
	 * every disk under dev_search_path to every client.
	 */
	exports_only = true;
	return_ptr(export);
}

/**
 * rnbd_srv_export_destroy() - remove a disabled export from the table
 * @export: the export
 *
 * Handles that are still closing keep the export, and its block device, open until they
 * finish.
 */
void rnbd_srv_export_destroy(struct rnbd_srv_export *export)
{
	scoped_guard(mutex, &rnbd_srv_disks_lock)
		xa_erase(&rnbd_srv_exports, export->index);
	rnbd_srv_export_put(export);
}
