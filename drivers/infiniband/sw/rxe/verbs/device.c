// SPDX-License-Identifier: GPL-2.0-only
/* Querying and modifying the device's attributes. */
#include "verbs/limits.h"
#include "verbs/verbs.h"

#define RXE_VENDOR_ID	0xffffff

#define ODP_DATAGRAM	(IB_ODP_SUPPORT_SEND | IB_ODP_SUPPORT_RECV | IB_ODP_SUPPORT_SRQ_RECV)

static const struct ib_device_attr device_attr = {
	.vendor_id = RXE_VENDOR_ID,
	.device_cap_flags = IB_DEVICE_BAD_PKEY_CNTR | IB_DEVICE_BAD_QKEY_CNTR |
			    IB_DEVICE_UD_AV_PORT_ENFORCE | IB_DEVICE_PORT_ACTIVE_EVENT |
			    IB_DEVICE_SYS_IMAGE_GUID | IB_DEVICE_RC_RNR_NAK_GEN |
			    IB_DEVICE_SRQ_RESIZE | IB_DEVICE_MEM_MGT_EXTENSIONS |
			    IB_DEVICE_MEM_WINDOW | IB_DEVICE_MEM_WINDOW_TYPE_2B |
			    IB_DEVICE_FLUSH_GLOBAL |
			    (IS_ENABLED(CONFIG_ARCH_HAS_PMEM_API) * IB_DEVICE_FLUSH_PERSISTENT) |
			    (IS_ENABLED(CONFIG_64BIT) * IB_DEVICE_ATOMIC_WRITE),
	.kernel_cap_flags = IBK_ALLOW_USER_UNREG | IBK_SG_GAPS_REG,
	.max_mr_size = U64_MAX,
	.page_size_cap = RXE_PAGE_SIZES,
	.max_pd = RXE_MAX_OBJECTS,
	.max_ah = RXE_MAX_OBJECTS,
	.max_cq = RXE_MAX_OBJECTS,
	.max_qp = RXE_MAX_OBJECTS,
	.max_srq = RXE_MAX_OBJECTS,
	.max_mr = RXE_MAX_KEYS,
	.max_mw = RXE_MAX_KEYS,
	.max_fast_reg_page_list_len = RXE_MAX_FAST_REG_PAGES,
	.atomic_cap = IB_ATOMIC_HCA,
	.max_mcast_grp = RXE_MAX_MCAST_GROUPS,
	.max_mcast_qp_attach = RXE_MAX_MCAST_QPS,
	.max_total_mcast_qp_attach = RXE_MAX_MCAST_GROUPS * RXE_MAX_MCAST_QPS,
	.max_pkeys = 64,
	.local_ca_ack_delay = 15,
};

static const struct ib_odp_caps odp_caps = {
	.general_caps = IB_ODP_SUPPORT | IB_ODP_SUPPORT_IMPLICIT,
	.per_transport_caps = {
		.rc_odp_caps = ODP_DATAGRAM | IB_ODP_SUPPORT_WRITE | IB_ODP_SUPPORT_READ |
			       IB_ODP_SUPPORT_ATOMIC,
		.ud_odp_caps = ODP_DATAGRAM,
	},
};

static int rxe_query_device(struct ib_device *ibdev, struct ib_device_attr *attr,
			    struct ib_udata *udata)
{
	struct rxe_id id = RXE_ID(to_rxe_dev(ibdev), "device");

	*attr = device_attr;
	rxe_limits_advertise(id.dev, attr);
	attr->sys_image_guid = id.dev->sys_image_guid;
	if (IS_ENABLED(CONFIG_INFINIBAND_ON_DEMAND_PAGING)) {
		attr->kernel_cap_flags |= IBK_ON_DEMAND_PAGING;
		attr->odp_caps = odp_caps;
	}
	return rxe_verb_done(query_device, &id, rxe_check_udata(&id, udata, 0));
}

static int rxe_modify_device(struct ib_device *ibdev, int mask, struct ib_device_modify *attr)
{
	struct rxe_id id = RXE_ID(to_rxe_dev(ibdev), "device");
	int err;

	err = rxe_check_flags(&id, "attribute mask", (u32)mask,
			      IB_DEVICE_MODIFY_SYS_IMAGE_GUID | IB_DEVICE_MODIFY_NODE_DESC);
	if (!err && mask & IB_DEVICE_MODIFY_SYS_IMAGE_GUID) {
		id.dev->sys_image_guid = cpu_to_be64(attr->sys_image_guid);
		ibdev->attrs.sys_image_guid = id.dev->sys_image_guid;
	}
	if (!err && mask & IB_DEVICE_MODIFY_NODE_DESC)
		memcpy(ibdev->node_desc, attr->node_desc, sizeof(ibdev->node_desc));
	return rxe_verb_done(modify_device, &id, err);
}

const struct ib_device_ops rxe_device_ops = {
	.query_device = rxe_query_device,
	.modify_device = rxe_modify_device,
};
