// SPDX-License-Identifier: GPL-2.0-only
/* The driver's own sysfs attributes of a device. */
#include <linux/netdevice.h>

#include "link/link.h"
#include "verbs/limits.h"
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

/* Prometheus's node_exporter reports no device at all if one lacks these two files. */
static ssize_t board_id_show(struct device *device, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "rxe\n");
}

static DEVICE_ATTR_RO(board_id);

static ssize_t hca_type_show(struct device *device, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "Soft-RoCE\n");
}

static DEVICE_ATTR_RO(hca_type);

/*
 * Creates the "device" symlink, which libraries follow to find an HCA's PCI address and NUMA node.
 * The NIC is not made the RDMA device's parent, because it can be unplugged before the RDMA device
 * has been removed.
 */
int rxe_sysfs_link_bus_dev(struct rxe_dev *dev)
{
	int err;

	if (!dev->bus_dev)
		return 0;
	err = sysfs_create_link_nowarn(&dev->ibdev.dev.kobj, &dev->bus_dev->kobj, "device");
	return err == -EEXIST ? 0 : err;
}

/*
 * rdma-core's udev rule renames any device that has the "device" link. Our udev rules write to this
 * file to remove the link while that rule runs.
 */
static ssize_t device_link_store(struct device *device, struct device_attribute *attr,
				 const char *buf, size_t count)
{
	struct rxe_dev *dev = device_to_rxe(device);
	int err = 0;
	bool on;

	if (kstrtobool(buf, &on))
		return -EINVAL;
	if (on)
		err = rxe_sysfs_link_bus_dev(dev);
	else
		sysfs_remove_link(&dev->ibdev.dev.kobj, "device");
	return err ?: count;
}

static DEVICE_ATTR_WO(device_link);

struct switch_attribute {
	struct device_attribute attr;
	size_t offset;		/* offset of the bool in struct rxe_dev */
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
	rxe_links_changed(device_to_rxe(device));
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

static struct switch_attribute strict = {
	.attr = __ATTR(strict, 0644, switch_show, switch_store),
	.offset = offsetof(struct rxe_dev, strict),
};

struct limit_attribute {
	struct device_attribute attr;
	enum rxe_limit limit;
};

static enum rxe_limit limit_of(struct device_attribute *attr)
{
	return container_of(attr, struct limit_attribute, attr)->limit;
}

static ssize_t limit_show(struct device *device, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%u\n", rxe_limit(device_to_rxe(device), limit_of(attr)));
}

static ssize_t limit_store(struct device *device, struct device_attribute *attr, const char *buf,
			   size_t count)
{
	u32 value = rxe_limit_default(limit_of(attr));

	if (!sysfs_streq(buf, "default") && kstrtou32(buf, 10, &value))
		return -EINVAL;
	return rxe_limit_set(device_to_rxe(device), limit_of(attr), value) ?: count;
}

#define LIMIT_ATTR(name, which) struct limit_attribute limit_##name = {	\
	.attr = __ATTR(name, 0644, limit_show, limit_store),		\
	.limit = (which),						\
}

static LIMIT_ATTR(max_sge, RXE_LIMIT_SGE);
static LIMIT_ATTR(max_inline_data, RXE_LIMIT_INLINE);
static LIMIT_ATTR(max_qp_rd_atom, RXE_LIMIT_RD_ATOMIC);
static LIMIT_ATTR(max_qp_wr, RXE_LIMIT_QP_WR);
static LIMIT_ATTR(max_srq_wr, RXE_LIMIT_SRQ_WR);
static LIMIT_ATTR(max_cqe, RXE_LIMIT_CQE);

static struct attribute *device_attrs[] = {
	&dev_attr_parent.attr,
	&dev_attr_board_id.attr,
	&dev_attr_hca_type.attr,
	&dev_attr_device_link.attr,
	&batching.attr.attr,
	&batch_offload.attr.attr,
	&ecn.attr.attr,
	&shortcuts.attr.attr,
	&limit_max_sge.attr.attr,
	&limit_max_inline_data.attr.attr,
	&limit_max_qp_rd_atom.attr.attr,
	&limit_max_qp_wr.attr.attr,
	&limit_max_srq_wr.attr.attr,
	&limit_max_cqe.attr.attr,
	IS_ENABLED(CONFIG_RDMA_RXE_DIAG) ? &strict.attr.attr : NULL,
	NULL
};

static const struct attribute_group device_group = { .attrs = device_attrs };

const struct ib_device_ops rxe_sysfs_ops = {
	.device_group = &device_group,
};
