/* SPDX-License-Identifier: GPL-2.0-only */
/* What the client's and the server's sysfs trees have in common. */
#ifndef RTRS_SYSFS_H
#define RTRS_SYSFS_H

#include <linux/device.h>

#include "rtrs-link.h"

/**
 * struct rtrs_path_dir - a path's directory
 * @kobj: its release frees the path
 * @route: the path's addresses, fixed before the directory appears
 * @lock: protects @hca_name and @hca_port, which a reconnect may change
 * @hca_name: name of the device last used
 * @hca_port: port number on that device
 */
struct rtrs_path_dir {
	struct kobject kobj;
	struct rtrs_route route;
	spinlock_t lock;	/* process context only */
	char hca_name[IB_DEVICE_NAME_MAX];
	u32 hca_port;
	/** @added: the directory exists in sysfs */
	bool added;
};

/**
 * struct rtrs_io_stats - per-CPU counters behind stats/rdma
 * @requests: number of requests, indexed by %READ or %WRITE
 * @bytes: bytes of data and user message, indexed likewise
 */
struct rtrs_io_stats {
	u64 requests[2];
	u64 bytes[2];
};

static inline void rtrs_io_stats_add(struct rtrs_io_stats __percpu *stats, int dir, size_t bytes)
{
	this_cpu_inc(stats->requests[dir]);
	this_cpu_add(stats->bytes[dir], bytes);
}

int rtrs_io_stats_show(struct rtrs_io_stats __percpu *stats, const char *more, char *buf);
void rtrs_io_stats_reset(struct rtrs_io_stats __percpu *stats);

extern const struct attribute_group rtrs_path_dir_group;

void rtrs_path_dir_init(struct rtrs_path_dir *dir, const struct kobj_type *type);
void rtrs_path_dir_set_device(struct rtrs_path_dir *dir, const struct rtrs_link *link);
int rtrs_path_dir_add(struct rtrs_path_dir *dir, struct kobject *paths);
void rtrs_path_dir_del(struct rtrs_path_dir *dir);
struct kobject *rtrs_sess_dir_add(struct device *dev, const char *name);
void rtrs_sess_dir_announce(struct device *dev);
void rtrs_sess_dir_del(struct device *dev, struct kobject *paths);

ssize_t rtrs_trigger_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf);
bool rtrs_trigger_valid(const char *buf);

#define RTRS_TRIGGER_ATTR(name) \
	struct kobj_attribute name##_attr = __ATTR(name, 0644, rtrs_trigger_show, name##_store)

#endif /* RTRS_SYSFS_H */
