// SPDX-License-Identifier: GPL-2.0-only
/* /sys/class/rtrs-client; see Documentation/ABI/testing/sysfs-class-rtrs-client. */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/ctype.h>
#include <linux/module.h>

#include "rtrs-clt.h"

#define RTRS_CLT_MAX_ATTEMPTS	9999

static const struct {
	const char *name;
	const char *letters;
} rtrs_clt_policies[] = {
	[RTRS_CLT_ROUND_ROBIN]	= { "round-robin", "RR" },
	[RTRS_CLT_MIN_INFLIGHT]	= { "min-inflight", "MI" },
	[RTRS_CLT_MIN_LATENCY]	= { "min-latency", "ML" },
};

static struct rtrs_clt_sess *to_sess(struct device *dev)
{
	return container_of(dev, struct rtrs_clt_sess, dev);
}

static struct rtrs_clt_path *to_path(struct kobject *kobj)
{
	return container_of(kobj, struct rtrs_clt_path, dir.kobj);
}

/* Copies @buf without surrounding white space. The result is empty if it does not fit. */
static char *rtrs_clt_word(char *word, size_t size, const char *buf)
{
	if (strscpy(word, skip_spaces(buf), size) < 0)
		word[0] = '\0';
	return strim(word);
}

static ssize_t max_reconnect_attempts_show(struct device *dev, struct device_attribute *attr,
					   char *buf)
{
	return sysfs_emit(buf, "%d\n", READ_ONCE(to_sess(dev)->max_reconnect_attempts));
}

static ssize_t max_reconnect_attempts_store(struct device *dev, struct device_attribute *attr,
					    const char *buf, size_t count)
{
	char word[32];
	int limit;

	if (kstrtoint(rtrs_clt_word(word, sizeof(word), buf), 10, &limit) || limit < -1 ||
	    limit > RTRS_CLT_MAX_ATTEMPTS) {
		pr_err_ratelimited("max_reconnect_attempts: expected -1 to %d\n",
				   RTRS_CLT_MAX_ATTEMPTS);
		return -EINVAL;
	}
	WRITE_ONCE(to_sess(dev)->max_reconnect_attempts, limit);
	return count;
}
static DEVICE_ATTR_RW(max_reconnect_attempts);

static ssize_t mpath_policy_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	enum rtrs_clt_policy policy = READ_ONCE(to_sess(dev)->policy);

	return sysfs_emit(buf, "%s (%s: %d)\n", rtrs_clt_policies[policy].name,
			  rtrs_clt_policies[policy].letters, policy);
}

static ssize_t mpath_policy_store(struct device *dev, struct device_attribute *attr,
				  const char *buf, size_t count)
{
	char text[32];
	const char *word = rtrs_clt_word(text, sizeof(text), buf);
	unsigned int number;

	if (kstrtouint(word, 10, &number))
		number = UINT_MAX;
	for (unsigned int i = 0; i < ARRAY_SIZE(rtrs_clt_policies); i++) {
		if (i == number || !strcasecmp(word, rtrs_clt_policies[i].name) ||
		    !strcasecmp(word, rtrs_clt_policies[i].letters)) {
			WRITE_ONCE(to_sess(dev)->policy, i);
			return count;
		}
	}
	pr_err_ratelimited("mpath_policy: expected round-robin, min-inflight or min-latency\n");
	return -EINVAL;
}
static DEVICE_ATTR_RW(mpath_policy);

static ssize_t add_path_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "Usage: echo [<source addr>@]<destination addr> > add_path\n\n"
			       "*addr ::= [ ip:<ipv4|ipv6> | gid:<gid> ]\n");
}

static ssize_t add_path_store(struct device *dev, struct device_attribute *attr, const char *buf,
			      size_t count)
{
	struct rtrs_clt_sess *sess = to_sess(dev);
	struct rtrs_route route;
	struct rtrs_addr addr = { .src = &route.client, .dst = &route.server };

	if (rtrs_parse_path(sess->net, buf, count, sess->port, &addr)) {
		pr_err_ratelimited("add_path: expected [ADDR@]ADDR, each with ip: or gid:\n");
		return -EINVAL;
	}
	if (!READ_ONCE(sess->opened))
		return -EBUSY;
	return rtrs_clt_path_add(sess, &addr) ?: count;
}
static DEVICE_ATTR_RW(add_path);

static ssize_t stale_requests_show(struct device *dev, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%u\n", READ_ONCE(to_sess(dev)->nr_stale));
}
static DEVICE_ATTR_RO(stale_requests);

static struct attribute *rtrs_clt_sess_attrs[] = {
	&dev_attr_stale_requests.attr,
	&dev_attr_max_reconnect_attempts.attr,
	&dev_attr_mpath_policy.attr,
	&dev_attr_add_path.attr,
	NULL
};

static const struct attribute_group rtrs_clt_sess_group = { .attrs = rtrs_clt_sess_attrs };
const struct attribute_group *rtrs_clt_sess_groups[] = { &rtrs_clt_sess_group, NULL };

static ssize_t state_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	bool connected = READ_ONCE(to_path(kobj)->state) == RTRS_CLT_CONNECTED;

	return sysfs_emit(buf, "%s\n", connected ? "connected" : "disconnected");
}

static ssize_t cur_latency_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	struct rtrs_clt_link *cl;
	unsigned long latency;

	rcu_read_lock();
	cl = rtrs_clt_live_link(to_path(kobj));
	latency = cl ? READ_ONCE(cl->link.hb.latency_ns) : 0;
	rcu_read_unlock();
	return sysfs_emit(buf, "%lu ns\n", latency);
}

static ssize_t reconnect_store(struct kobject *kobj, struct kobj_attribute *attr, const char *buf,
			       size_t count)
{
	if (!rtrs_trigger_valid(buf))
		return -EINVAL;
	return rtrs_clt_path_reconnect(to_path(kobj)) ?: count;
}

static ssize_t disconnect_store(struct kobject *kobj, struct kobj_attribute *attr, const char *buf,
				size_t count)
{
	if (!rtrs_trigger_valid(buf))
		return -EINVAL;
	rtrs_clt_path_disconnect(to_path(kobj));
	return count;
}

static ssize_t remove_path_store(struct kobject *kobj, struct kobj_attribute *attr,
				 const char *buf, size_t count)
{
	if (!rtrs_trigger_valid(buf))
		return -EINVAL;
	if (!rtrs_clt_path_claim_removal(to_path(kobj)))
		return -EBUSY;

	/* Once the file is removed, this write no longer pins the session or the module. */
	__module_get(THIS_MODULE);
	sysfs_remove_file_self(kobj, &attr->attr);
	rtrs_clt_path_remove(to_path(kobj));
	module_put(THIS_MODULE);
	return count;
}

static struct kobj_attribute state_attr = __ATTR_RO(state);
static struct kobj_attribute cur_latency_attr = __ATTR_RO(cur_latency);
static RTRS_TRIGGER_ATTR(reconnect);
static RTRS_TRIGGER_ATTR(disconnect);
static RTRS_TRIGGER_ATTR(remove_path);

static struct attribute *rtrs_clt_path_attrs[] = {
	&state_attr.attr,
	&cur_latency_attr.attr,
	&reconnect_attr.attr,
	&disconnect_attr.attr,
	&remove_path_attr.attr,
	NULL
};

static ssize_t rdma_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	struct rtrs_clt_path *path = to_path(kobj);
	char more[40];

	snprintf(more, sizeof(more), " %u %llu", atomic_read(&path->inflight),
		 atomic64_read(&path->failovers));
	return rtrs_io_stats_show(&path->stats->io, more, buf);
}

static ssize_t rdma_store(struct kobject *kobj, struct kobj_attribute *attr, const char *buf,
			  size_t count)
{
	if (!rtrs_trigger_valid(buf))
		return -EINVAL;
	rtrs_io_stats_reset(&to_path(kobj)->stats->io);
	atomic64_set(&to_path(kobj)->failovers, 0);
	return count;
}

static ssize_t reconnects_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%d %d\n", atomic_read(&to_path(kobj)->reconnects),
			  atomic_read(&to_path(kobj)->failed_reconnects));
}

static ssize_t reconnects_store(struct kobject *kobj, struct kobj_attribute *attr, const char *buf,
				size_t count)
{
	if (!rtrs_trigger_valid(buf))
		return -EINVAL;
	atomic_set(&to_path(kobj)->reconnects, 0);
	atomic_set(&to_path(kobj)->failed_reconnects, 0);
	return count;
}

static ssize_t rtrs_clt_show_migration(struct kobject *kobj, bool to, char *buf)
{
	int cpu, len = 0;

	for_each_possible_cpu(cpu) {
		struct rtrs_clt_stats *stats = per_cpu_ptr(to_path(kobj)->stats, cpu);

		len += sysfs_emit_at(buf, len, "%d ",
				     atomic_read(to ? &stats->migrated_to : &stats->migrated_from));
	}
	return len + sysfs_emit_at(buf, len, "\n");
}

static ssize_t migration_from_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	return rtrs_clt_show_migration(kobj, false, buf);
}

static ssize_t migration_to_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	return rtrs_clt_show_migration(kobj, true, buf);
}

static ssize_t migration_store(struct kobject *kobj, struct kobj_attribute *attr, const char *buf,
			       size_t count)
{
	int cpu;

	if (!rtrs_trigger_valid(buf))
		return -EINVAL;
	for_each_possible_cpu(cpu) {
		atomic_set(&per_cpu_ptr(to_path(kobj)->stats, cpu)->migrated_from, 0);
		atomic_set(&per_cpu_ptr(to_path(kobj)->stats, cpu)->migrated_to, 0);
	}
	return count;
}

static ssize_t reset_all_show(struct kobject *kobj, struct kobj_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "echo 1 to reset all statistics\n");
}

static ssize_t reset_all_store(struct kobject *kobj, struct kobj_attribute *attr, const char *buf,
			       size_t count)
{
	/* All three validate the input in the same way, so one result is enough. */
	rdma_store(kobj, attr, buf, count);
	reconnects_store(kobj, attr, buf, count);
	return migration_store(kobj, attr, buf, count);
}

static struct kobj_attribute rdma_attr = __ATTR_RW(rdma);
static struct kobj_attribute reconnects_attr = __ATTR_RW(reconnects);
static struct kobj_attribute migration_from_attr =
	__ATTR(cpu_migration_from, 0644, migration_from_show, migration_store);
static struct kobj_attribute migration_to_attr =
	__ATTR(cpu_migration_to, 0644, migration_to_show, migration_store);
static struct kobj_attribute reset_all_attr = __ATTR_RW(reset_all);

static struct attribute *rtrs_clt_stats_attrs[] = {
	&rdma_attr.attr,
	&reconnects_attr.attr,
	&migration_from_attr.attr,
	&migration_to_attr.attr,
	&reset_all_attr.attr,
	NULL
};

static const struct attribute_group rtrs_clt_path_group = { .attrs = rtrs_clt_path_attrs };
static const struct attribute_group rtrs_clt_stats_group = {
	.name = "stats",
	.attrs = rtrs_clt_stats_attrs,
};

static const struct attribute_group *rtrs_clt_path_groups[] = {
	&rtrs_path_dir_group,
	&rtrs_clt_path_group,
	&rtrs_clt_stats_group,
	NULL
};

const struct kobj_type rtrs_clt_path_type = {
	.release = rtrs_clt_path_release,
	.sysfs_ops = &kobj_sysfs_ops,
	.default_groups = rtrs_clt_path_groups,
};
