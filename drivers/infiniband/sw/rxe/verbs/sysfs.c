// SPDX-License-Identifier: GPL-2.0-only
/* The device's own files in sysfs. */
#include <linux/netdevice.h>

#include "verbs/verbs.h"

static struct rxe_dev *device_to_rxe(struct device *device)
{
	return rdma_device_to_drv_device(device, struct rxe_dev, ibdev);
}

static ssize_t parent_show(struct device *device, struct device_attribute *attr, char *buf)
{
	struct net_device *ndev = ib_device_get_netdev(&device_to_rxe(device)->ibdev, RXE_PORT);
	ssize_t len;

	if (!ndev)
		return -ENODEV;
	len = sysfs_emit(buf, "%s\n", ndev->name);
	dev_put(ndev);
	return len;
}

static DEVICE_ATTR_RO(parent);

struct switch_attribute {
	struct device_attribute attr;
	size_t offset;		/* of its bool in struct rxe_dev */
};

static bool *switch_of(struct device *device, struct device_attribute *attr)
{
	return (void *)device_to_rxe(device) +
	       container_of(attr, struct switch_attribute, attr)->offset;
}

static ssize_t switch_show(struct device *device, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%d\n", READ_ONCE(*switch_of(device, attr)));
}

static ssize_t switch_store(struct device *device, struct device_attribute *attr, const char *buf,
			    size_t count)
{
	bool on;

	if (kstrtobool(buf, &on))
		return -EINVAL;
	WRITE_ONCE(*switch_of(device, attr), on);
	return count;
}

static struct switch_attribute batching = {
	.attr = __ATTR(batching, 0644, switch_show, switch_store),
	.offset = offsetof(struct rxe_dev, batching),
};

static struct switch_attribute batch_offload = {
	.attr = __ATTR(batch_offload, 0644, switch_show, switch_store),
	.offset = offsetof(struct rxe_dev, batch_offload),
};

static struct switch_attribute ecn = {
	.attr = __ATTR(ecn, 0644, switch_show, switch_store),
	.offset = offsetof(struct rxe_dev, ecn),
};

static struct switch_attribute shortcuts = {
	.attr = __ATTR(shortcuts, 0644, switch_show, switch_store),
	.offset = offsetof(struct rxe_dev, shortcuts),
};

static struct attribute *device_attrs[] = {
	&dev_attr_parent.attr,
	&batching.attr.attr,
	&batch_offload.attr.attr,
	&ecn.attr.attr,
	&shortcuts.attr.attr,
	NULL
};

static const struct attribute_group device_group = { .attrs = device_attrs };

const struct ib_device_ops rxe_sysfs_ops = {
	.device_group = &device_group,
};
