// SPDX-License-Identifier: GPL-2.0-only
/* Creates a device on a netdev, tracks the netdev's state, and removes the device. */
#include <kunit/visibility.h>
#include <linux/etherdevice.h>
#include <linux/if_vlan.h>
#include <net/addrconf.h>
#include <rdma/rdma_netlink.h>

#include "netdev.h"
#include "transport/dispatch.h"
#include "verbs/limits.h"
#include "verbs/port.h"
#include "verbs/verbs.h"

/* rdma-core's provider rejects any higher version, so this can never change. */
#define RXE_UVERBS_ABI_VERSION	2

/* Serialises device creation, so that no two devices get the same netdev or GUID. */
static DEFINE_MUTEX(link_add_lock);

/*
 * The RDMA core calls this at the end of registration, and an error aborts that. The netdev may
 * have been unregistered or moved to another namespace meanwhile. netdev_event() cannot have
 * handled that, because it could not find the device yet, so fail with -ENODEV here.
 */
static int rxe_enable_driver(struct ib_device *ibdev)
{
	struct net_device *ndev = ib_device_get_netdev(ibdev, RXE_PORT);
	struct rxe_dev *dev = to_rxe_dev(ibdev);
	int err = -ENODEV;

	rtnl_lock();
	if (ndev && ndev->reg_state == NETREG_REGISTERED && net_eq(dev_net(ndev), dev->net)) {
		rxe_port_update(dev, ndev);
		/* The core enables a device again when it moves to another namespace. */
		if (!dev->bus_dev)
			dev->bus_dev = get_device(ndev->dev.parent);
		err = rxe_sysfs_link_bus_dev(dev);
	}
	rtnl_unlock();
	dev_put(ndev);
	if (err)
		return err;
	return xa_err(xa_store(&rxe_devices, ibdev->index, dev, GFP_KERNEL));
}

/* All objects and GIDs have been removed, so no new packet can find the device. */
static void rxe_dealloc_driver(struct ib_device *ibdev)
{
	struct rxe_dev *dev = to_rxe_dev(ibdev);

	xa_cmpxchg(&rxe_devices, ibdev->index, dev, NULL, 0);
	synchronize_net();
	rxe_pool_destroy(&dev->keys);
	rxe_pool_destroy(&dev->qps);
	rxe_pool_destroy(&dev->srqs);
	rxe_pool_destroy(&dev->cqs);
	rxe_pool_destroy(&dev->ahs);
	rxe_pool_destroy(&dev->pds);
	rxe_pool_destroy(&dev->contexts);
	free_percpu(dev->counters);
	put_device(dev->bus_dev);
	rxe_links_close(dev);
}

static const struct ib_device_ops driver_ops = {
	.owner = THIS_MODULE,
	.driver_id = RDMA_DRIVER_RXE,
	.uverbs_abi_ver = RXE_UVERBS_ABI_VERSION,
	.enable_driver = rxe_enable_driver,
	.dealloc_driver = rxe_dealloc_driver,
};

static const struct ib_device_ops * const all_ops[] = {
	&driver_ops, &rxe_device_ops, &rxe_port_ops, &rxe_stats_ops, &rxe_sysfs_ops,
	&rxe_context_ops, &rxe_pd_ops, &rxe_ah_ops, &rxe_cq_ops, &rxe_srq_ops, &rxe_qp_ops,
	&rxe_modify_qp_ops, &rxe_post_ops, &rxe_mr_ops, &rxe_mw_ops, &rxe_multicast_ops,
};

static bool guid_is_taken(__be64 guid)
{
	unsigned long index;
	struct rxe_dev *dev;

	guard(rcu)();
	xa_for_each(&rxe_devices, index, dev)
		if (dev->ibdev.node_guid == guid)
			return true;
	return false;
}

/*
 * Derives the node GUID from the MAC address. The CM uses the GUID to tell connections apart, so it
 * must be unique even among ipvlan devices, which share one MAC address.
 */
static __be64 choose_guid(const struct net_device *ndev)
{
	u8 mac[ETH_ALEN];
	__be64 guid;

	if (ndev->addr_len == ETH_ALEN)
		memcpy(mac, ndev->dev_addr, sizeof(mac));
	else
		eth_random_addr(mac);
	addrconf_addr_eui48((u8 *)&guid, mac);
	/* Bytes 3 and 4 of an EUI-64 are filler, so they can be changed to resolve a clash. */
	while (guid_is_taken(guid))
		get_random_bytes((u8 *)&guid + 3, 2);
	return guid;
}

static void init_device(struct rxe_dev *dev, const struct net_device *ndev)
{
	struct ib_device *ibdev = &dev->ibdev;
	int i;

	rxe_pool_init(&dev->contexts, RXE_MAX_OBJECTS);
	rxe_pool_init(&dev->pds, RXE_MAX_OBJECTS);
	rxe_pool_init(&dev->ahs, RXE_MAX_OBJECTS);
	rxe_pool_init(&dev->cqs, RXE_MAX_OBJECTS);
	rxe_pool_init(&dev->srqs, RXE_MAX_OBJECTS);
	rxe_pool_init_random(&dev->qps, RXE_MAX_OBJECTS, RXE_FIRST_QPN);
	rxe_pool_cluster(&dev->qps);
	rxe_pool_init_random(&dev->keys, RXE_MAX_KEYS, 1);
	dev->receive = rxe_receive;
	dev->port_state = IB_PORT_DOWN;
	dev->batching = true;
	dev->shortcuts = true;
	rxe_limits_init(dev);

	strscpy(ibdev->node_desc, "rxe", sizeof(ibdev->node_desc));
	ibdev->node_guid = choose_guid(ndev);
	dev->sys_image_guid = ibdev->node_guid;
	ibdev->node_type = RDMA_NODE_IB_CA;
	ibdev->phys_port_cnt = 1;
	ibdev->num_comp_vectors = num_possible_cpus();
	ibdev->uverbs_cmd_mask |= BIT_ULL(IB_USER_VERBS_CMD_POST_SEND) |
				  BIT_ULL(IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);
	if (IS_ENABLED(CONFIG_RDMA_RXE_DIAG) && IS_ENABLED(CONFIG_INFINIBAND_USER_ACCESS))
		ibdev->driver_def = rxe_seed_definitions;
	for (i = 0; i < ARRAY_SIZE(all_ops); i++)
		ib_set_device_ops(ibdev, all_ops[i]);
}

static int register_device(struct rxe_dev *dev, const char *name, struct net_device *ndev)
{
	int err;

	dev->counters = alloc_percpu(struct rxe_counters);
	if (!dev->counters)
		return -ENOMEM;

	err = rxe_links_open(dev, ndev);
	if (err)
		return err;

	ib_mark_name_assigned_by_user(&dev->ibdev);
	err = ib_device_set_netdev(&dev->ibdev, ndev, RXE_PORT);
	if (err)
		return err;
	return ib_register_device(&dev->ibdev, name, NULL);
}

static int add_device(const char *name, struct net_device *ndev)
{
	struct ib_device *existing;
	struct rxe_dev *dev;
	int err;

	if (is_vlan_dev(ndev)) {
		pr_err_ratelimited("%s is a VLAN: add the link to its parent, %s\n",
				   ndev->name, vlan_dev_real_dev(ndev)->name);
		return -EPERM;
	}

	guard(mutex)(&link_add_lock);
	existing = ib_device_get_by_netdev(ndev, RDMA_DRIVER_RXE);
	if (existing) {
		pr_err_ratelimited("%s already has the device %s\n", ndev->name,
				   dev_name(&existing->dev));
		ib_device_put(existing);
		return -EEXIST;
	}

	dev = ib_alloc_device(rxe_dev, ibdev);
	if (!dev)
		return -ENOMEM;

	init_device(dev, ndev);
	err = register_device(dev, name, ndev);
	if (err)
		ib_dealloc_device(&dev->ibdev);
	return err;
}

/**
 * rxe_newlink() - Create and register a device, for "rdma link add".
 * @name: name of the new device
 * @ndev: the netdev that it sends and receives on
 *
 * Context: Process context. The RTNL must not be held.
 * Return: 0, -EPERM if @ndev is a VLAN, -EEXIST if it already has a device, or another negative
 *	errno.
 */
int rxe_newlink(const char *name, struct net_device *ndev)
{
	int err = add_device(name, ndev);

	if (err)
		pr_err_ratelimited("%*pE: link add on %s failed: %pe\n", (int)strlen(name), name,
				   ndev->name, ERR_PTR(err));
	return err;
}
EXPORT_SYMBOL_IF_KUNIT(rxe_newlink);

static struct rdma_link_ops link_ops = {
	.type = "rxe",
	.newlink = rxe_newlink,
};

static int netdev_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct net_device *ndev = netdev_notifier_info_to_dev(info);
	struct ib_device *ibdev = ib_device_get_by_netdev(ndev, RDMA_DRIVER_RXE);

	if (event == NETDEV_CHANGEUPPER)
		rxe_links_follow_vrf(ndev);
	if (!ibdev)
		return NOTIFY_DONE;

	/* NETDEV_UNREGISTER is also sent when a netdev moves to another namespace. */
	if (event == NETDEV_UNREGISTER)
		ib_unregister_device_queued(ibdev);
	else if (event == NETDEV_UP || event == NETDEV_DOWN || event == NETDEV_CHANGE ||
		 event == NETDEV_CHANGEMTU)
		rxe_port_update(to_rxe_dev(ibdev), ndev);
	ib_device_put(ibdev);
	return NOTIFY_OK;
}

static struct notifier_block netdev_notifier = { .notifier_call = netdev_event };

int rxe_netdevs_init(void)
{
	int err = register_netdevice_notifier(&netdev_notifier);

	if (!err)
		rdma_link_register(&link_ops);
	return err;
}

void rxe_netdevs_exit(void)
{
	rdma_link_unregister(&link_ops);
	ib_unregister_driver(RDMA_DRIVER_RXE);
	unregister_netdevice_notifier(&netdev_notifier);
}
