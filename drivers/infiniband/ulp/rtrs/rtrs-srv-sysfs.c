// SPDX-License-Identifier: GPL-2.0-only
/* /sys/class/rtrs-server; see Documentation/ABI/testing/sysfs-class-rtrs-server. */

#include "rtrs-srv-priv.h"

static struct rtrs_srv_path *to_path(struct kobject *kobj)
{
	return container_of(kobj, struct rtrs_srv_path, dir.kobj);
}

static ssize_t held_requests_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	struct rtrs_srv_sess *sess = container_of(dev, struct rtrs_srv_sess, dev);
	struct rtrs_srv_path *path;
	unsigned int count = 0;

	guard(rcu)();
	list_for_each_entry_rcu(path, &sess->paths, entry)
		if (rtrs_srv_path_open(path))
			count += atomic_read(&path->nr_held);
	return sysfs_emit(buf, "%u\n", count);
}
static DEVICE_ATTR_RO(held_requests);

static ssize_t stale_requests_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	struct rtrs_srv_sess *sess = container_of(dev, struct rtrs_srv_sess, dev);
	struct rtrs_srv_path *path;
	unsigned int count = 0;

	guard(rcu)();
	list_for_each_entry_rcu(path, &sess->paths, entry)
		if (!rtrs_srv_path_open(path))
			count += bitmap_weight(path->running_ids, rtrs_srv_config.queue_depth);
	return sysfs_emit(buf, "%u\n", count);
}
static DEVICE_ATTR_RO(stale_requests);

static struct attribute *rtrs_srv_sess_attrs[] = {
	&dev_attr_held_requests.attr,
	&dev_attr_stale_requests.attr,
	NULL
};

static const struct attribute_group rtrs_srv_sess_group = { .attrs = rtrs_srv_sess_attrs };
const struct attribute_group *rtrs_srv_sess_groups[] = { &rtrs_srv_sess_group, NULL };

static ssize_t disconnect_store(struct kobject *kobj, struct kobj_attribute *attr, const char *buf,
				size_t count)
{
	if (!rtrs_trigger_valid(buf))
		return -EINVAL;
	rtrs_link_fail(&to_path(kobj)->link, -ECANCELED);
	return count;
}

static ssize_t rdma_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	return rtrs_io_stats_show(to_path(kobj)->stats, "", buf);
}

static ssize_t rdma_store(struct kobject *kobj, struct kobj_attribute *attr, const char *buf,
			  size_t count)
{
	if (!rtrs_trigger_valid(buf))
		return -EINVAL;
	rtrs_io_stats_reset(to_path(kobj)->stats);
	return count;
}

static RTRS_TRIGGER_ATTR(disconnect);
static struct kobj_attribute rdma_attr = __ATTR_RW(rdma);

static struct attribute *rtrs_srv_path_attrs[] = { &disconnect_attr.attr, NULL };
static struct attribute *rtrs_srv_stats_attrs[] = { &rdma_attr.attr, NULL };

static const struct attribute_group rtrs_srv_path_group = { .attrs = rtrs_srv_path_attrs };
static const struct attribute_group rtrs_srv_stats_group = {
	.name = "stats",
	.attrs = rtrs_srv_stats_attrs,
};

static const struct attribute_group *rtrs_srv_path_groups[] = {
	&rtrs_path_dir_group,
	&rtrs_srv_path_group,
	&rtrs_srv_stats_group,
	NULL
};

const struct kobj_type rtrs_srv_path_type = {
	.release = rtrs_srv_path_release,
	.sysfs_ops = &kobj_sysfs_ops,
	.default_groups = rtrs_srv_path_groups,
};
