// SPDX-License-Identifier: GPL-2.0-only
/* The sysfs files that the client and the server share. */

#include "rtrs-sysfs.h"

static struct rtrs_path_dir *to_dir(struct kobject *kobj)
{
	return container_of(kobj, struct rtrs_path_dir, kobj);
}

static ssize_t hca_name_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	struct rtrs_path_dir *dir = to_dir(kobj);
	ssize_t len;

	spin_lock(&dir->lock);
	len = sysfs_emit(buf, "%s\n", dir->hca_name);
	spin_unlock(&dir->lock);
	return len;
}

static ssize_t hca_port_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%u\n", READ_ONCE(to_dir(kobj)->hca_port));
}

static ssize_t rtrs_show_addr(const struct sockaddr_storage *addr, char *buf)
{
	char text[RTRS_ADDR_TEXT_SIZE];

	sockaddr_to_str((const struct sockaddr *)addr, text, sizeof(text));
	return sysfs_emit(buf, "%s\n", text);
}

static ssize_t src_addr_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	return rtrs_show_addr(&to_dir(kobj)->route.client, buf);
}

static ssize_t dst_addr_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	return rtrs_show_addr(&to_dir(kobj)->route.server, buf);
}

static struct kobj_attribute hca_name_attr = __ATTR_RO(hca_name);
static struct kobj_attribute hca_port_attr = __ATTR_RO(hca_port);
static struct kobj_attribute src_addr_attr = __ATTR_RO(src_addr);
static struct kobj_attribute dst_addr_attr = __ATTR_RO(dst_addr);

static struct attribute *rtrs_path_dir_attrs[] = {
	&hca_name_attr.attr,
	&hca_port_attr.attr,
	&src_addr_attr.attr,
	&dst_addr_attr.attr,
	NULL
};

const struct attribute_group rtrs_path_dir_group = { .attrs = rtrs_path_dir_attrs };
EXPORT_SYMBOL_GPL(rtrs_path_dir_group);

void rtrs_path_dir_init(struct rtrs_path_dir *dir, const struct kobj_type *type)
{
	kobject_init(&dir->kobj, type);
	spin_lock_init(&dir->lock);
}
EXPORT_SYMBOL_GPL(rtrs_path_dir_init);

void rtrs_path_dir_set_device(struct rtrs_path_dir *dir, const struct rtrs_link *link)
{
	spin_lock(&dir->lock);
	strscpy(dir->hca_name, dev_name(&link->pd->device->dev), sizeof(dir->hca_name));
	WRITE_ONCE(dir->hca_port, link->port);
	spin_unlock(&dir->lock);
}
EXPORT_SYMBOL_GPL(rtrs_path_dir_set_device);

/**
 * rtrs_path_dir_add() - add a path's directory to sysfs
 * @dir: the path's directory
 * @paths: the session's "paths" directory
 *
 * Return: 0 or a negative errno.
 */
int rtrs_path_dir_add(struct rtrs_path_dir *dir, struct kobject *paths)
{
	char name[RTRS_ROUTE_TEXT_SIZE];
	int err;

	rtrs_route_to_str(&dir->route, name);
	err = kobject_add(&dir->kobj, paths, "%s", name);
	dir->added = !err;
	return err;
}
EXPORT_SYMBOL_GPL(rtrs_path_dir_add);

/**
 * rtrs_path_dir_del() - remove a path's directory from sysfs, if it is there
 * @dir: the path's directory
 */
void rtrs_path_dir_del(struct rtrs_path_dir *dir)
{
	if (dir->added)
		kobject_del(&dir->kobj);
	dir->added = false;
}
EXPORT_SYMBOL_GPL(rtrs_path_dir_del);

/**
 * rtrs_sess_dir_add() - add a session's device to sysfs
 * @dev: the initialised device
 * @name: its name, which must not be in use
 *
 * No uevent is sent until rtrs_sess_dir_announce().
 *
 * Return: the session's "paths" directory, or an ERR_PTR().
 */
struct kobject *rtrs_sess_dir_add(struct device *dev, const char *name)
{
	struct kobject *paths;
	int err;

	dev_set_uevent_suppress(dev, true);
	err = dev_set_name(dev, "%s", name);
	if (err)
		return ERR_PTR(err);
	err = device_add(dev);
	if (err)
		return ERR_PTR(err);

	paths = kobject_create_and_add("paths", &dev->kobj);
	if (!paths) {
		device_del(dev);
		return ERR_PTR(-ENOMEM);
	}
	return paths;
}
EXPORT_SYMBOL_GPL(rtrs_sess_dir_add);

void rtrs_sess_dir_announce(struct device *dev)
{
	dev_set_uevent_suppress(dev, false);
	kobject_uevent(&dev->kobj, KOBJ_ADD);
}
EXPORT_SYMBOL_GPL(rtrs_sess_dir_announce);

void rtrs_sess_dir_del(struct device *dev, struct kobject *paths)
{
	kobject_del(paths);
	kobject_put(paths);
	device_del(dev);
}
EXPORT_SYMBOL_GPL(rtrs_sess_dir_del);

ssize_t rtrs_trigger_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "Usage: echo 1 > %s\n", attr->attr.name);
}
EXPORT_SYMBOL_GPL(rtrs_trigger_show);

/**
 * rtrs_trigger_valid() - check the text written to a trigger file
 * @buf: the text
 *
 * Return: true if it is "1", with or without a line ending.
 */
bool rtrs_trigger_valid(const char *buf)
{
	return sysfs_streq(buf, "1") || !strcmp(buf, "1\r\n");
}
EXPORT_SYMBOL_GPL(rtrs_trigger_valid);

/**
 * rtrs_io_stats_show() - print the four counters of stats/rdma
 * @stats: the per-CPU counters
 * @more: text to append to the line
 * @buf: the sysfs buffer
 *
 * Return: the length of the text.
 */
int rtrs_io_stats_show(struct rtrs_io_stats __percpu *stats, const char *more, char *buf)
{
	struct rtrs_io_stats sum = {};
	int cpu;

	for_each_possible_cpu(cpu) {
		for (int dir = READ; dir <= WRITE; dir++) {
			sum.requests[dir] += per_cpu_ptr(stats, cpu)->requests[dir];
			sum.bytes[dir] += per_cpu_ptr(stats, cpu)->bytes[dir];
		}
	}
	return sysfs_emit(buf, "%llu %llu %llu %llu%s\n", sum.requests[READ], sum.bytes[READ],
			  sum.requests[WRITE], sum.bytes[WRITE], more);
}
EXPORT_SYMBOL_GPL(rtrs_io_stats_show);

void rtrs_io_stats_reset(struct rtrs_io_stats __percpu *stats)
{
	int cpu;

	for_each_possible_cpu(cpu)
		memset(per_cpu_ptr(stats, cpu), 0, sizeof(struct rtrs_io_stats));
}
EXPORT_SYMBOL_GPL(rtrs_io_stats_reset);
