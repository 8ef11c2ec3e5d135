// SPDX-License-Identifier: GPL-2.0-only
/* The server's configfs interface. See Documentation/ABI/testing/configfs-rnbd-server. */

#include "srv.h"

#include <linux/cleanup.h>
#include <linux/configfs.h>
#include <linux/module.h>

#include "reservation.h"

/* configfs truncates longer writes without telling the attribute, so they are rejected. */
#define RNBD_MAX_TEXT		(SZ_4K - 2)

struct rnbd_export_item {
	struct config_item item;
	/* Freed on rmdir. configfs calls no attribute method after that. */
	struct rnbd_srv_export *export;
};

static struct rnbd_srv_export *to_export(struct config_item *item)
{
	return container_of(item, struct rnbd_export_item, item)->export;
}

static int rnbd_check_text(const char *file, const char *text, size_t len)
{
	if (len > RNBD_MAX_TEXT || rnbd_has_embedded_nul(text, len))
		return rnbd_refuse_value(file, text, len, "at most 4094 bytes of text");
	return 0;
}

static int rnbd_parse_switch(const char *file, const char *text, size_t len, bool *value)
{
	struct rnbd_word buf;
	const char *word = rnbd_word(&buf, text, len);

	*value = !strcmp(word, "1");
	if (!*value && strcmp(word, "0"))
		return rnbd_refuse_value(file, text, len, "0 or 1");
	return 0;
}

static ssize_t rnbd_export_device_show(struct config_item *item, char *buf)
{
	guard(mutex)(&rnbd_srv_disks_lock);
	return scnprintf(buf, SZ_4K, "%s\n", to_export(item)->device ?: "");
}

static ssize_t rnbd_export_device_store(struct config_item *item, const char *buf, size_t count)
{
	char *path __free(kfree) = kmemdup_nul(buf, count, GFP_KERNEL);
	int err;

	if (!path)
		return -ENOMEM;
	err = rnbd_check_text("device", buf, count);
	if (err)
		return err;
	err = rnbd_srv_export_set_device(to_export(item), strim(path));
	return err ? err : count;
}

static ssize_t rnbd_export_dev_show(struct config_item *item, char *buf)
{
	struct rnbd_srv_export *export = to_export(item);

	guard(mutex)(&rnbd_srv_disks_lock);
	return print_dev_t(buf, export->file ? file_bdev(export->file)->bd_dev : 0);
}

static ssize_t rnbd_export_uuid_show(struct config_item *item, char *buf)
{
	guard(mutex)(&rnbd_srv_disks_lock);
	return sprintf(buf, "%pUb\n", &to_export(item)->uuid);
}

static ssize_t rnbd_export_uuid_store(struct config_item *item, const char *buf, size_t count)
{
	struct rnbd_word word;
	const char *text = rnbd_word(&word, buf, count);
	uuid_t uuid;
	int err;

	if (strlen(text) != UUID_STRING_LEN || uuid_parse(text, &uuid) || uuid_is_null(&uuid))
		return rnbd_refuse_value("uuid", buf, count, "a UUID other than zero");
	err = rnbd_srv_export_set_uuid(to_export(item), &uuid);
	return err ? err : count;
}

static ssize_t rnbd_export_clients_show(struct config_item *item, char *buf)
{
	guard(mutex)(&rnbd_srv_disks_lock);
	return rnbd_srv_print_rights(&to_export(item)->rights, buf, SZ_4K);
}

static ssize_t rnbd_export_clients_store(struct config_item *item, const char *buf, size_t count)
{
	struct rnbd_srv_rights *rights __free(kfree) = kzalloc(sizeof(*rights), GFP_KERNEL);
	int err;

	if (!rights)
		return -ENOMEM;
	err = rnbd_check_text("clients", buf, count);
	if (err)
		return err;
	err = rnbd_srv_parse_rights(buf, rights);
	if (err)
		return err;
	rnbd_srv_export_set_rights(to_export(item), rights);
	err = rnbd_srv_enforce(to_export(item), false);
	return err ? err : count;
}

static ssize_t rnbd_export_key_show(struct config_item *item, char *buf)
{
	struct rnbd_srv_export *export = to_export(item);

	guard(mutex)(&rnbd_srv_disks_lock);
	return sprintf(buf, "%s\n", export->secret ? export->secret->name : "");
}

static ssize_t rnbd_export_key_store(struct config_item *item, const char *buf, size_t count)
{
	struct rnbd_secret *secret = rnbd_secret_from_text(buf, count);
	int err;

	if (IS_ERR(secret))
		return PTR_ERR(secret);
	rnbd_srv_export_set_secret(to_export(item), secret);
	err = rnbd_srv_enforce(to_export(item), false);
	return err ? err : count;
}

static ssize_t rnbd_export_client_keys_show(struct config_item *item, char *buf)
{
	guard(mutex)(&rnbd_srv_disks_lock);
	return rnbd_srv_print_secrets(to_export(item)->client_secrets, buf, SZ_4K);
}

static ssize_t rnbd_export_client_keys_store(struct config_item *item, const char *buf,
					     size_t count)
{
	struct rnbd_srv_secrets *secrets;
	int err;

	/* rnbd_check_text() would log the text, which may contain a secret by mistake. */
	if (count > RNBD_MAX_TEXT || rnbd_has_embedded_nul(buf, count)) {
		pr_err("client_keys: expected at most %d bytes of text\n", RNBD_MAX_TEXT);
		return -EINVAL;
	}
	secrets = rnbd_srv_parse_secrets(buf);
	if (IS_ERR(secrets))
		return PTR_ERR(secrets);
	rnbd_srv_export_set_client_secrets(to_export(item), secrets);
	err = rnbd_srv_enforce(to_export(item), false);
	return err ? err : count;
}

static ssize_t rnbd_export_reservation_show(struct config_item *item, char *buf)
{
	struct rnbd_wire_pr_rsp rsp = {};

	rnbd_srv_read_reservation(to_export(item), &rsp);
	return rnbd_show_reservation(&rsp, buf);
}

static ssize_t rnbd_export_adopt_store(struct config_item *item, const char *buf, size_t count)
{
	struct rnbd_srv_rights *client __free(kfree) = kzalloc(sizeof(*client), GFP_KERNEL);
	char *session __free(kfree) = kmemdup_nul(buf, strcspn(buf, "\n"), GFP_KERNEL);
	size_t len = strcspn(buf, "\n");
	int err;

	if (!client || !session)
		return -ENOMEM;
	err = rnbd_check_text("adopt", buf, count);
	if (err)
		return err;
	err = rnbd_srv_parse_rights(buf + len, client);
	if (err)
		return err;
	if (!len || !client->count || client->rules[0].right < RNBD_ACCESS_RW)
		return rnbd_refuse_value("adopt", buf, count,
					 "a session's name, then lines of ADDRESS rw|migration");
	err = rnbd_srv_export_adopt(to_export(item), session, client);
	return err ? err : count;
}

static ssize_t rnbd_export_enable_show(struct config_item *item, char *buf)
{
	guard(mutex)(&rnbd_srv_disks_lock);
	return sprintf(buf, "%d\n", to_export(item)->enabled);
}

/*
 * Disables an export. Returns true if that withdraws it, so that its writers must be
 * fenced. Disabling it while the server is not listening is part of a restart, and
 * fences nobody.
 */
static bool rnbd_export_disable(struct rnbd_srv_export *export)
{
	return rnbd_srv_export_disable(export) && !rnbd_srv_is_stopped();
}

static ssize_t rnbd_export_enable_store(struct config_item *item, const char *buf, size_t count)
{
	struct rnbd_srv_export *export = to_export(item);
	bool enabled, withdrawn = false;
	int err;

	err = rnbd_parse_switch("enable", buf, count, &enabled);
	if (err)
		return err;
	if (enabled)
		err = rnbd_srv_export_enable(export);
	else
		withdrawn = rnbd_export_disable(export);
	if (err)
		return err;
	err = rnbd_srv_enforce(export, withdrawn);
	return err ? err : count;
}

CONFIGFS_ATTR(rnbd_export_, device);
CONFIGFS_ATTR_RO(rnbd_export_, dev);
CONFIGFS_ATTR(rnbd_export_, uuid);
CONFIGFS_ATTR(rnbd_export_, clients);
CONFIGFS_ATTR(rnbd_export_, key);
CONFIGFS_ATTR(rnbd_export_, client_keys);
CONFIGFS_ATTR_RO(rnbd_export_, reservation);
CONFIGFS_ATTR_WO(rnbd_export_, adopt);
CONFIGFS_ATTR(rnbd_export_, enable);

static struct configfs_attribute *rnbd_export_attrs[] = {
	&rnbd_export_attr_device,
	&rnbd_export_attr_dev,
	&rnbd_export_attr_uuid,
	&rnbd_export_attr_clients,
	&rnbd_export_attr_key,
	&rnbd_export_attr_client_keys,
	&rnbd_export_attr_reservation,
	&rnbd_export_attr_adopt,
	&rnbd_export_attr_enable,
	NULL
};

static void rnbd_export_item_release(struct config_item *item)
{
	kfree(container_of(item, struct rnbd_export_item, item));
}

static struct configfs_item_operations rnbd_export_item_ops = {
	.release = rnbd_export_item_release,
};

static const struct config_item_type rnbd_export_type = {
	.ct_owner = THIS_MODULE,
	.ct_item_ops = &rnbd_export_item_ops,
	.ct_attrs = rnbd_export_attrs,
};

static struct config_item *rnbd_exports_make(struct config_group *group, const char *name)
{
	struct rnbd_export_item *new __free(kfree) = kzalloc(sizeof(*new), GFP_KERNEL);

	if (!new)
		return ERR_PTR(-ENOMEM);
	if (!rnbd_is_plain_name(name))
		return ERR_PTR(rnbd_refuse_value("exports", name, strlen(name),
						 RNBD_PLAIN_NAME_SYNTAX));
	new->export = rnbd_srv_export_create(name);
	if (IS_ERR(new->export))
		return ERR_CAST(new->export);
	config_item_init_type_name(&new->item, name, &rnbd_export_type);
	return &no_free_ptr(new)->item;
}

static void rnbd_exports_drop(struct config_group *group, struct config_item *item)
{
	struct rnbd_srv_export *export = to_export(item);

	rnbd_srv_enforce_removal(export, rnbd_export_disable(export));
	rnbd_srv_export_destroy(export);
	config_item_put(item);
}

static struct configfs_group_operations rnbd_exports_ops = {
	.make_item = rnbd_exports_make,
	.drop_item = rnbd_exports_drop,
};

static const struct config_item_type rnbd_exports_type = {
	.ct_owner = THIS_MODULE,
	.ct_group_ops = &rnbd_exports_ops,
};

static ssize_t rnbd_root_listen_show(struct config_item *item, char *buf)
{
	int listening = rnbd_srv_is_listening();

	return listening < 0 ? listening : sprintf(buf, "%d\n", listening);
}

static ssize_t rnbd_root_listen_store(struct config_item *item, const char *buf, size_t count)
{
	bool listening;
	int err;

	err = rnbd_parse_switch("listen", buf, count, &listening);
	if (err)
		return err;
	err = rnbd_srv_set_listening(listening);
	return err ? err : count;
}

static ssize_t rnbd_root_by_path_show(struct config_item *item, char *buf)
{
	return sprintf(buf, "%s\n", rnbd_srv_path_access());
}

CONFIGFS_ATTR(rnbd_root_, listen);
CONFIGFS_ATTR_RO(rnbd_root_, by_path);

static struct configfs_attribute *rnbd_root_attrs[] = {
	&rnbd_root_attr_listen,
	&rnbd_root_attr_by_path,
	NULL
};

static const struct config_item_type rnbd_root_type = {
	.ct_owner = THIS_MODULE,
	.ct_attrs = rnbd_root_attrs,
};

static struct configfs_subsystem rnbd_subsystem;
static struct config_group rnbd_exports_group;

/**
 * rnbd_srv_configfs_init() - create /sys/kernel/config/rnbd-server
 *
 * Return: 0 or a negative errno.
 */
int rnbd_srv_configfs_init(void)
{
	mutex_init(&rnbd_subsystem.su_mutex);
	config_group_init_type_name(&rnbd_subsystem.su_group, "rnbd-server", &rnbd_root_type);
	config_group_init_type_name(&rnbd_exports_group, "exports", &rnbd_exports_type);
	configfs_add_default_group(&rnbd_exports_group, &rnbd_subsystem.su_group);
	return configfs_register_subsystem(&rnbd_subsystem);
}

/**
 * rnbd_srv_configfs_exit() - remove /sys/kernel/config/rnbd-server
 */
void rnbd_srv_configfs_exit(void)
{
	configfs_unregister_subsystem(&rnbd_subsystem);
}
