// SPDX-License-Identifier: GPL-2.0-only
/* The port, whose state follows the netdev's, and its GID table. */
#include <linux/ethtool.h>
#include <linux/moduleparam.h>
#include <linux/rtnetlink.h>

#include "transport/qp.h"
#include "verbs/link_event.h"
#include "verbs/port.h"
#include "verbs/verbs.h"

/* The largest overhead of a full packet: IPv6, UDP, BTH, RETH, immediate data and ICRC. */
#define PACKET_OVERHEAD	84

/* Room for the default GID, one IPv4 address and one IPv6 address. */
#define MIN_GIDS	3
#define MAX_GIDS	1024

#define PORT_ID(ibdev, port) \
	((struct rxe_id){ .dev = to_rxe_dev(ibdev), .kind = "port", .num = (port) })

/*
 * Adjustable, because the core creates three sysfs files per table entry in every namespace that
 * sees the device.
 */
static unsigned int max_gids = MAX_GIDS;

static int set_max_gids(const char *text, const struct kernel_param *param)
{
	return param_set_uint_minmax(text, param, MIN_GIDS, MAX_GIDS);
}

module_param_call(max_gids, set_max_gids, param_get_uint, &max_gids, 0644);
MODULE_PARM_DESC(max_gids, "Length of a new device's GID table, from 3 to 1024");

static enum ib_mtu active_mtu(const struct net_device *ndev)
{
	return ib_mtu_int_to_enum((int)READ_ONCE(ndev->mtu) - PACKET_OVERHEAD);
}

static enum ib_port_state port_state(const struct rxe_dev *dev, const struct net_device *ndev)
{
	return netif_running(ndev) && netif_carrier_ok(ndev) && !atomic_read(&dev->forced_down) ?
	       IB_PORT_ACTIVE : IB_PORT_DOWN;
}

/* Updates the cached port state. Returns true if it has changed. */
static bool update_state(struct rxe_dev *dev, const struct net_device *ndev)
{
	enum ib_port_state old = dev->port_state, state = port_state(dev, ndev);

	ASSERT_RTNL();
	WRITE_ONCE(dev->port_state, state);
	if (state != old && old == IB_PORT_ACTIVE)
		rxe_count(dev, RXE_LINK_DOWNED, 1);
	return state != old;
}

/**
 * rxe_port_update() - Update the port's MTU and state from its netdev, and report a change.
 * @dev: the device
 * @ndev: its netdev
 *
 * QPs are not failed when the link goes down. They see packet loss, and can recover.
 *
 * Context: The RTNL must be held.
 */
void rxe_port_update(struct rxe_dev *dev, struct net_device *ndev)
{
	WRITE_ONCE(dev->active_mtu, ib_mtu_enum_to_int(active_mtu(ndev)));
	if (update_state(dev, ndev))
		rxe_dispatch_link_event(&dev->ibdev, ndev);
}

/* Updates and reports the port state after dev->forced_down has changed. Takes the RTNL. */
void rxe_port_notify_fault(struct rxe_dev *dev)
{
	struct net_device *ndev = ib_device_get_netdev(&dev->ibdev, RXE_PORT);
	struct ib_event event = { .device = &dev->ibdev, .element.port_num = RXE_PORT };

	rtnl_lock();
	if (ndev && update_state(dev, ndev)) {
		event.event = dev->port_state == IB_PORT_ACTIVE ? IB_EVENT_PORT_ACTIVE :
								  IB_EVENT_PORT_ERR;
		ib_dispatch_event(&event);
	}
	rtnl_unlock();
	dev_put(ndev);
}

/* ib_get_eth_speed() logs a warning for a netdev without link settings, such as lo or a dummy. */
static bool has_link_settings(struct net_device *ndev)
{
	struct ethtool_link_ksettings settings;
	bool known;

	rtnl_lock();
	known = ndev->reg_state == NETREG_REGISTERED &&
		!__ethtool_get_link_ksettings(ndev, &settings);
	rtnl_unlock();
	return known;
}

static int query_port(const struct rxe_id *id, struct ib_port_attr *attr)
{
	struct rxe_dev *dev = id->dev;
	struct net_device *ndev = ib_device_get_netdev(&dev->ibdev, RXE_PORT);

	*attr = (struct ib_port_attr){
		.state = IB_PORT_DOWN,
		.phys_state = IB_PORT_PHYS_STATE_DISABLED,
		.max_mtu = IB_MTU_4096,
		.active_mtu = IB_MTU_256,
		.gid_tbl_len = ib_port_immutable_read(&dev->ibdev, RXE_PORT)->gid_tbl_len,
		.ip_gids = true,
		.port_cap_flags = IB_PORT_CM_SUP,
		.max_msg_sz = RXE_MAX_MESSAGE_LEN,
		.bad_pkey_cntr = rxe_counter_read(dev, RXE_DROP_BAD_PKEY),
		.qkey_viol_cntr = rxe_counter_read(dev, RXE_DROP_BAD_QKEY) -
				  dev->qkey_violations_base,
		.pkey_tbl_len = 1,
		.max_vl_num = 1,
		.active_width = IB_WIDTH_1X,
		.active_speed = IB_SPEED_SDR,
	};
	/* The netdev is being unregistered, and the device will follow. */
	if (!ndev)
		return 0;

	attr->state = port_state(dev, ndev);
	attr->active_mtu = active_mtu(ndev);
	attr->phys_mtu = READ_ONCE(ndev->mtu);
	if (attr->state == IB_PORT_ACTIVE)
		attr->phys_state = IB_PORT_PHYS_STATE_LINK_UP;
	else if (netif_running(ndev))
		attr->phys_state = IB_PORT_PHYS_STATE_POLLING;

	/* Without link settings, report the lowest speed. */
	if (has_link_settings(ndev))
		ib_get_eth_speed(&dev->ibdev, RXE_PORT, &attr->active_speed, &attr->active_width);
	dev_put(ndev);
	return 0;
}

static int rxe_query_port(struct ib_device *ibdev, u32 port, struct ib_port_attr *attr)
{
	struct rxe_id id = PORT_ID(ibdev, port);
	int err;

	err = rxe_check_port(&id, port);
	if (!err)
		err = query_port(&id, attr);
	return rxe_verb_done(query_port, &id, err);
}

static int rxe_modify_port(struct ib_device *ibdev, u32 port, int mask, struct ib_port_modify *attr)
{
	struct rxe_id id = PORT_ID(ibdev, port);
	int err;

	/* Ignore the capability flags that the CM sets: only a subnet manager would read them. */
	err = rxe_check_port(&id, port);
	if (!err)
		err = rxe_check_flags(&id, "attribute mask", (u32)mask, IB_PORT_RESET_QKEY_CNTR);
	if (!err && mask)
		id.dev->qkey_violations_base = rxe_counter_read(id.dev, RXE_DROP_BAD_QKEY);
	return rxe_verb_done(modify_port, &id, err);
}

static int rxe_query_pkey(struct ib_device *ibdev, u32 port, u16 index, u16 *pkey)
{
	struct rxe_id id = PORT_ID(ibdev, port);
	int err;

	*pkey = RXE_DEFAULT_PKEY;
	err = rxe_check_port(&id, port);
	if (!err)
		err = rxe_check_limit(&id, "P_Key index", index, 0, 0);
	return rxe_verb_done(query_pkey, &id, err);
}

static int rxe_get_port_immutable(struct ib_device *ibdev, u32 port,
				  struct ib_port_immutable *immutable)
{
	*immutable = (struct ib_port_immutable){
		.pkey_tbl_len = 1,
		.gid_tbl_len = READ_ONCE(max_gids),
		.core_cap_flags = RDMA_CORE_PORT_IBA_ROCE_UDP_ENCAP,
		.max_mad_size = IB_MGMT_MAD_SIZE,
	};
	return 0;
}

static enum rdma_link_layer rxe_get_link_layer(struct ib_device *ibdev, u32 port)
{
	return IB_LINK_LAYER_ETHERNET;
}

static int rxe_add_gid(const struct ib_gid_attr *attr, void **context)
{
	struct rxe_id id = { to_rxe_dev(attr->device), "gid", attr->index };

	*context = rxe_links_add_gid(attr);
	return rxe_verb_done(add_gid, &id, PTR_ERR_OR_ZERO(*context));
}

static int rxe_del_gid(const struct ib_gid_attr *attr, void **context)
{
	struct rxe_id id = { to_rxe_dev(attr->device), "gid", attr->index };

	rxe_links_hide_gid(*context);
	rxe_qps_forget_routes(id.dev);
	rxe_links_free_gid(*context);
	return rxe_verb_done(del_gid, &id, 0);
}

const struct ib_device_ops rxe_port_ops = {
	.query_port = rxe_query_port,
	.modify_port = rxe_modify_port,
	.query_pkey = rxe_query_pkey,
	.get_port_immutable = rxe_get_port_immutable,
	.get_link_layer = rxe_get_link_layer,
	.add_gid = rxe_add_gid,
	.del_gid = rxe_del_gid,
};
