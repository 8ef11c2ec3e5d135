// SPDX-License-Identifier: GPL-2.0-only
/* The sysfs attributes of a handle. See Documentation/ABI/testing/sysfs-class-rnbd-server. */

#include "srv.h"

#include <linux/module.h>

static struct rnbd_srv_handle *to_handle(struct kobject *kobj)
{
	return container_of(kobj, struct rnbd_srv_handle, kobj);
}

static ssize_t read_only_show(struct kobject *kobj, struct kobj_attribute *attr,
			      char *buf)
{
	return sysfs_emit(buf, "%d\n", to_handle(kobj)->access == RNBD_ACCESS_RO);
}

static ssize_t access_mode_show(struct kobject *kobj,
				struct kobj_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", rnbd_access_name(to_handle(kobj)->access));
}

static ssize_t mapping_path_show(struct kobject *kobj,
				 struct kobj_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", to_handle(kobj)->path);
}

static ssize_t export_show(struct kobject *kobj, struct kobj_attribute *attr,
			   char *buf)
{
	const struct rnbd_srv_export *export = to_handle(kobj)->export;

	return sysfs_emit(buf, "%s\n", export ? export->name : "");
}

static ssize_t state_show(struct kobject *kobj, struct kobj_attribute *attr,
			  char *buf)
{
	struct rnbd_srv_handle *handle = to_handle(kobj);

	return sysfs_emit(buf, "%s\n", READ_ONCE(handle->closing) ? "closing" :
				       READ_ONCE(handle->stuck) ? "stuck" : "open");
}

static ssize_t stats_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	return rnbd_show_stats(to_handle(kobj)->stats, buf);
}

static ssize_t recent_latency_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	return rnbd_show_recent_latency(to_handle(kobj)->stats, buf);
}

static ssize_t client_version_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	struct rnbd_wire_release release = to_handle(kobj)->sess->release;

	return sysfs_emit(buf, "%s\n", rnbd_release_text(&release));
}

static ssize_t force_close_show(struct kobject *kobj,
				struct kobj_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "Usage: echo 1 > force_close\n");
}

static ssize_t force_close_store(struct kobject *kobj,
				 struct kobj_attribute *attr, const char *buf,
				 size_t count)
{
	struct rnbd_srv_handle *handle = to_handle(kobj);
	struct kernfs_node *self;
	int err;

	err = rnbd_check_trigger(attr->attr.name, buf, count);
	if (err)
		return err;

	/*
	 * Closing the handle removes this attribute, and would deadlock waiting for
	 * this write to return, so drop the active protection. sysfs keeps a reference
	 * to the handle meanwhile, but we must pin the module ourselves.
	 */
	if (!try_module_get(THIS_MODULE))
		return -ENODEV;
	self = sysfs_break_active_protection(kobj, &attr->attr);
	if (self) {
		rnbd_srv_handle_close(handle->sess, handle->id,
				      RNBD_CLOSED_BY_OPERATOR, NULL);
		err = wait_for_completion_killable(&handle->closed) ? -EINTR : 0;
		sysfs_unbreak_active_protection(self);
	} else {
		err = -ENODEV;
	}
	module_put(THIS_MODULE);
	return err ? err : count;
}

static struct kobj_attribute read_only_attr = __ATTR_RO(read_only);
static struct kobj_attribute access_mode_attr = __ATTR_RO(access_mode);
static struct kobj_attribute mapping_path_attr = __ATTR_RO(mapping_path);
static struct kobj_attribute export_attr = __ATTR_RO(export);
static struct kobj_attribute state_attr = __ATTR_RO(state);
static struct kobj_attribute stats_attr = __ATTR_RO(stats);
static struct kobj_attribute recent_latency_attr = __ATTR_RO(recent_latency);
static struct kobj_attribute client_version_attr = __ATTR_RO(client_version);
static struct kobj_attribute force_close_attr = __ATTR_RW(force_close);

static struct attribute *rnbd_srv_handle_attrs[] = {
	&read_only_attr.attr,
	&access_mode_attr.attr,
	&mapping_path_attr.attr,
	&export_attr.attr,
	&state_attr.attr,
	&stats_attr.attr,
	&recent_latency_attr.attr,
	&client_version_attr.attr,
	&force_close_attr.attr,
	NULL
};
ATTRIBUTE_GROUPS(rnbd_srv_handle);

const struct kobj_type rnbd_srv_handle_ktype = {
	.release = rnbd_srv_handle_release,
	.sysfs_ops = &kobj_sysfs_ops,
	.default_groups = rnbd_srv_handle_groups,
};
