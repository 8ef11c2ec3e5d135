// SPDX-License-Identifier: GPL-2.0-only
/*
 * The client's sysfs attributes. See sysfs-class-rnbd-client and sysfs-block-rnbd in
 * Documentation/ABI/testing/.
 */

#include "clt.h"

#include <linux/cleanup.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "ctl.h"
#include "reservation.h"

static struct rnbd_ctl rnbd_clt_ctl = { .class.name = "rnbd-client" };

static struct rnbd_clt_device *to_device(struct kobject *kobj)
{
	return container_of(kobj, struct rnbd_clt_device, kobj);
}

static ssize_t state_show(struct kobject *kobj, struct kobj_attribute *attr,
			  char *buf)
{
	return sysfs_emit(buf, "%s\n", rnbd_clt_state_name(to_device(kobj)));
}

static ssize_t closed_reason_show(struct kobject *kobj,
				  struct kobj_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", rnbd_clt_closed_reason(to_device(kobj)));
}

static ssize_t held_reason_show(struct kobject *kobj,
				struct kobj_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", rnbd_clt_held_reason(to_device(kobj)));
}

static ssize_t held_requests_show(struct kobject *kobj,
				  struct kobj_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%d\n", atomic_read(&to_device(kobj)->waiting));
}

static ssize_t reopen_error_show(struct kobject *kobj,
				 struct kobj_attribute *attr, char *buf)
{
	struct rnbd_clt_device *dev = to_device(kobj);

	return sysfs_emit(buf, "%d\n",
			  rnbd_clt_awaits_reopen(dev) ? -READ_ONCE(dev->reopen_err) : 0);
}

static ssize_t io_errors_show(struct kobject *kobj, struct kobj_attribute *attr,
			      char *buf)
{
	return sysfs_emit(buf, "%lu\n", atomic_long_read(&to_device(kobj)->io_errors));
}

static ssize_t stats_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	return rnbd_show_stats(to_device(kobj)->stats, buf);
}

static ssize_t recent_latency_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	return rnbd_show_recent_latency(to_device(kobj)->stats, buf);
}

static ssize_t server_version_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	struct rnbd_wire_release release = to_device(kobj)->sess->release;

	return sysfs_emit(buf, "%s\n", rnbd_release_text(&release));
}

static ssize_t unflushed_writes_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%lu\n", rnbd_clt_count_unflushed(to_device(kobj)));
}

static ssize_t reservation_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	struct rnbd_wire_pr_rsp rsp;
	int err;

	err = rnbd_clt_read_reservation(to_device(kobj), &rsp);
	if (err)
		return err;
	return rnbd_show_reservation(&rsp, buf);
}

static ssize_t dest_port_show(struct kobject *kobj, struct kobj_attribute *attr,
			      char *buf)
{
	return sysfs_emit(buf, "%u\n", to_device(kobj)->sess->port);
}

static ssize_t key_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	struct rnbd_clt_device *dev = to_device(kobj);

	guard(mutex)(&dev->sess->lock);
	return sysfs_emit(buf, "%s\n", dev->secret ? dev->secret->name : "");
}

static ssize_t key_store(struct kobject *kobj, struct kobj_attribute *attr,
			 const char *buf, size_t count)
{
	struct rnbd_secret *secret = rnbd_secret_from_text(buf, count);
	struct rnbd_clt_device *dev = to_device(kobj);
	int err = -EINTR;

	if (IS_ERR(secret))
		return PTR_ERR(secret);
	if (!mutex_lock_killable(&dev->sess->admin_lock)) {
		scoped_guard(mutex, &dev->sess->lock)
			swap(dev->secret, secret);
		mutex_unlock(&dev->sess->admin_lock);
		err = 0;
	}
	rnbd_secret_free(secret);
	return err ? err : count;
}

static ssize_t stale_requests_show(struct kobject *kobj,
				   struct kobj_attribute *attr, char *buf)
{
	struct rnbd_clt_device *dev = to_device(kobj);
	unsigned int count;

	rtrs_clt_count_stale(dev->sess->rtrs, dev->object, &count);
	return sysfs_emit(buf, "%u\n", count);
}

static ssize_t session_show(struct kobject *kobj, struct kobj_attribute *attr,
			    char *buf)
{
	return sysfs_emit(buf, "%s\n", to_device(kobj)->sess->name);
}

static ssize_t mapping_path_show(struct kobject *kobj,
				 struct kobj_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", to_device(kobj)->path);
}

static ssize_t access_mode_show(struct kobject *kobj,
				struct kobj_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", rnbd_access_name(to_device(kobj)->access));
}

static ssize_t nr_poll_queues_show(struct kobject *kobj,
				   struct kobj_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%u\n", to_device(kobj)->sess->nr_poll_queues);
}

static ssize_t hold_time_show(struct kobject *kobj, struct kobj_attribute *attr,
			      char *buf)
{
	return sysfs_emit(buf, "%u\n", READ_ONCE(to_device(kobj)->hold_time));
}

static ssize_t hold_time_store(struct kobject *kobj, struct kobj_attribute *attr,
			       const char *buf, size_t count)
{
	struct rnbd_word word;
	unsigned int seconds;

	if (rnbd_clt_parse_hold_time(rnbd_word(&word, buf, count), &seconds))
		return rnbd_refuse_value(attr->attr.name, buf, count,
					 RNBD_HOLD_TIME_SYNTAX);
	WRITE_ONCE(to_device(kobj)->hold_time, seconds);
	return count;
}

static ssize_t write_through_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%d\n", READ_ONCE(to_device(kobj)->cache.write_through));
}

static ssize_t write_through_store(struct kobject *kobj, struct kobj_attribute *attr,
				   const char *buf, size_t count)
{
	bool wanted;

	if (kstrtobool(buf, &wanted))
		return rnbd_refuse_value(attr->attr.name, buf, count, "0 or 1");
	WRITE_ONCE(to_device(kobj)->cache.write_through, wanted);
	return count;
}

static ssize_t unmap_device_show(struct kobject *kobj,
				 struct kobj_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "Usage: echo <normal|force> > unmap_device\n");
}

static int rnbd_clt_unmap_and_wait(struct kobject *kobj,
				   const struct attribute *attr, bool force)
{
	struct rnbd_clt_device *dev = to_device(kobj);
	struct kernfs_node *self;
	int err;

	/*
	 * The unmap removes this attribute, and would deadlock waiting for this write
	 * to return. sysfs keeps a reference to @dev until the protection is restored.
	 */
	self = sysfs_break_active_protection(kobj, attr);
	if (!self)
		return -EALREADY;
	err = rnbd_clt_unmap(dev, force);
	if (!err && wait_for_completion_killable(&dev->removed))
		err = -EINTR;
	sysfs_unbreak_active_protection(self);
	return err;
}

static ssize_t unmap_device_store(struct kobject *kobj,
				  struct kobj_attribute *attr, const char *buf,
				  size_t count)
{
	struct rnbd_word word;
	const char *how = rnbd_word(&word, buf, count);
	bool force = !strcmp(how, "force");
	int err;

	if (!force && strcmp(how, "normal"))
		return rnbd_refuse_value(attr->attr.name, buf, count,
					 "normal or force");

	/* Without active protection, nothing else keeps the module loaded during this write. */
	if (!try_module_get(THIS_MODULE))
		return -ENODEV;
	err = rnbd_clt_unmap_and_wait(kobj, &attr->attr, force);
	module_put(THIS_MODULE);
	return err ? err : count;
}

static ssize_t remap_device_show(struct kobject *kobj,
				 struct kobj_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "Usage: echo <1> > remap_device\n");
}

static ssize_t remap_device_store(struct kobject *kobj,
				  struct kobj_attribute *attr, const char *buf,
				  size_t count)
{
	int err;

	err = rnbd_check_trigger(attr->attr.name, buf, count);
	if (err)
		return err;
	err = rnbd_clt_remap(to_device(kobj));
	return err ? err : count;
}

static ssize_t resize_show(struct kobject *kobj, struct kobj_attribute *attr,
			   char *buf)
{
	return sysfs_emit(buf, "Usage: echo <new size in sectors> > resize\n");
}

static ssize_t resize_store(struct kobject *kobj, struct kobj_attribute *attr,
			    const char *buf, size_t count)
{
	struct rnbd_word word;
	u64 sectors;
	int err;

	if (kstrtou64(rnbd_word(&word, buf, count), 0, &sectors))
		return rnbd_refuse_value(attr->attr.name, buf, count,
					 "a number of sectors");
	err = rnbd_clt_resize(to_device(kobj), sectors);
	return err ? err : count;
}

static struct kobj_attribute state_attr = __ATTR_RO(state);
static struct kobj_attribute stats_attr = __ATTR_RO(stats);
static struct kobj_attribute recent_latency_attr = __ATTR_RO(recent_latency);
static struct kobj_attribute server_version_attr = __ATTR_RO(server_version);
static struct kobj_attribute closed_reason_attr = __ATTR_RO(closed_reason);
static struct kobj_attribute held_reason_attr = __ATTR_RO(held_reason);
static struct kobj_attribute held_requests_attr = __ATTR_RO(held_requests);
static struct kobj_attribute reopen_error_attr = __ATTR_RO(reopen_error);
static struct kobj_attribute io_errors_attr = __ATTR_RO(io_errors);
static struct kobj_attribute unflushed_writes_attr = __ATTR_RO(unflushed_writes);
static struct kobj_attribute reservation_attr = __ATTR_RO_MODE(reservation, 0400);
static struct kobj_attribute dest_port_attr = __ATTR_RO(dest_port);
static struct kobj_attribute key_attr = __ATTR_RW(key);
static struct kobj_attribute stale_requests_attr = __ATTR_RO(stale_requests);
static struct kobj_attribute session_attr = __ATTR_RO(session);
static struct kobj_attribute mapping_path_attr = __ATTR_RO(mapping_path);
static struct kobj_attribute access_mode_attr = __ATTR_RO(access_mode);
static struct kobj_attribute nr_poll_queues_attr = __ATTR_RO(nr_poll_queues);
static struct kobj_attribute hold_time_attr = __ATTR_RW(hold_time);
static struct kobj_attribute write_through_attr = __ATTR_RW(write_through);
static struct kobj_attribute unmap_device_attr = __ATTR_RW(unmap_device);
static struct kobj_attribute remap_device_attr = __ATTR_RW(remap_device);
static struct kobj_attribute resize_attr = __ATTR_RW(resize);

static struct attribute *rnbd_clt_device_attrs[] = {
	&state_attr.attr,
	&stats_attr.attr,
	&recent_latency_attr.attr,
	&server_version_attr.attr,
	&closed_reason_attr.attr,
	&held_reason_attr.attr,
	&held_requests_attr.attr,
	&reopen_error_attr.attr,
	&io_errors_attr.attr,
	&unflushed_writes_attr.attr,
	&reservation_attr.attr,
	&dest_port_attr.attr,
	&key_attr.attr,
	&stale_requests_attr.attr,
	&session_attr.attr,
	&mapping_path_attr.attr,
	&access_mode_attr.attr,
	&nr_poll_queues_attr.attr,
	&hold_time_attr.attr,
	&write_through_attr.attr,
	&unmap_device_attr.attr,
	&remap_device_attr.attr,
	&resize_attr.attr,
	NULL
};
ATTRIBUTE_GROUPS(rnbd_clt_device);

const struct kobj_type rnbd_clt_device_ktype = {
	.release = rnbd_clt_device_release,
	.sysfs_ops = &kobj_sysfs_ops,
	.default_groups = rnbd_clt_device_groups,
};

static struct rnbd_clt_device *disk_to_device(struct device *disk_dev)
{
	return dev_to_disk(disk_dev)->private_data;
}

static ssize_t serial_show(struct device *disk_dev, struct device_attribute *attr, char *buf)
{
	struct rnbd_evidence *evidence = &disk_to_device(disk_dev)->evidence;
	uuid_t uuid;

	scoped_guard(spinlock_irqsave, &evidence->lock)
		uuid_copy(&uuid, &evidence->uuid);
	return uuid_is_null(&uuid) ? sysfs_emit(buf, "\n") : sysfs_emit(buf, "%pUb\n", &uuid);
}
static DEVICE_ATTR_RO(serial);

static ssize_t alias_show(struct device *disk_dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", disk_to_device(disk_dev)->alias);
}
static DEVICE_ATTR_RO(alias);

static ssize_t mapping_show(struct device *disk_dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", disk_to_device(disk_dev)->link_name);
}
static DEVICE_ATTR_RO(mapping);

/*
 * udev needs these attributes when it sees the new disk, which is before the disk's
 * "rnbd" directory can be created.
 */
static struct attribute *rnbd_clt_disk_attrs[] = {
	&dev_attr_serial.attr,
	&dev_attr_alias.attr,
	&dev_attr_mapping.attr,
	NULL
};

static const struct attribute_group rnbd_clt_disk_group = { .attrs = rnbd_clt_disk_attrs };
const struct attribute_group *rnbd_clt_disk_groups[] = { &rnbd_clt_disk_group, NULL };

/**
 * rnbd_clt_sysfs_add() - create a device's "rnbd" directory and its link in ctl/devices
 * @dev: the device, whose disk has been added
 *
 * Return: 0 or a negative errno.
 */
int rnbd_clt_sysfs_add(struct rnbd_clt_device *dev)
{
	struct kobject *disk_dir = &disk_to_dev(dev->disk)->kobj;
	int err;

	err = sysfs_create_link(rnbd_clt_ctl.devices, disk_dir, dev->link_name);
	if (err)
		return err;
	err = kobject_add(&dev->kobj, disk_dir, "rnbd");
	if (err)
		sysfs_remove_link(rnbd_clt_ctl.devices, dev->link_name);
	return err;
}

/**
 * rnbd_clt_sysfs_del() - undo rnbd_clt_sysfs_add(), and wait for running attribute
 *	calls
 * @dev: the device
 */
void rnbd_clt_sysfs_del(struct rnbd_clt_device *dev)
{
	sysfs_remove_link(rnbd_clt_ctl.devices, dev->link_name);
	kobject_del(&dev->kobj);
}

static ssize_t map_device_show(struct device *ctl, struct device_attribute *attr,
			       char *buf)
{
	return sysfs_emit(buf,
			  "Usage: echo \"[dest_port=server port number] sessname=<name of the rtrs session> path=<[srcaddr@]dstaddr> [path=<[srcaddr@]dstaddr>] device_path=<full path on remote side> [access_mode=<ro|rw|migration>] [nr_poll_queues=<number of queues>]\" > map_device\n\naddr ::= [ ip:<ipv4> | ip:<ipv6> | gid:<gid> ]\n");
}

static ssize_t map_device_store(struct device *ctl, struct device_attribute *attr,
				const char *buf, size_t count)
{
	struct rnbd_map_options *opts __free(kfree) =
		kmalloc(sizeof(*opts), GFP_KERNEL);
	int err;

	if (!opts)
		return -ENOMEM;
	err = rnbd_clt_parse_options(buf, count, opts);
	if (err)
		return err;
	err = rnbd_clt_map(opts);
	return err ? err : count;
}
static DEVICE_ATTR_RW(map_device);

/**
 * rnbd_clt_sysfs_init() - create /sys/class/rnbd-client
 *
 * Return: 0 or a negative errno.
 */
int rnbd_clt_sysfs_init(void)
{
	int err;

	err = rnbd_ctl_create(&rnbd_clt_ctl);
	if (err)
		return err;

	/* Create map_device last, because a mapping needs the directories above. */
	err = device_create_file(rnbd_clt_ctl.dev, &dev_attr_map_device);
	if (err) {
		rnbd_ctl_destroy(&rnbd_clt_ctl);
		return err;
	}
	kobject_uevent(&rnbd_clt_ctl.dev->kobj, KOBJ_CHANGE);
	return 0;
}

/**
 * rnbd_clt_sysfs_stop_mapping() - remove map_device, and wait for mappings in progress
 */
void rnbd_clt_sysfs_stop_mapping(void)
{
	device_remove_file(rnbd_clt_ctl.dev, &dev_attr_map_device);
}

/**
 * rnbd_clt_sysfs_exit() - remove /sys/class/rnbd-client, after all devices are unmapped
 */
void rnbd_clt_sysfs_exit(void)
{
	rnbd_ctl_destroy(&rnbd_clt_ctl);
}
