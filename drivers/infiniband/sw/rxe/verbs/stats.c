// SPDX-License-Identifier: GPL-2.0-only
/* Counters and QP details for "rdma statistic", "rdma resource" and sysfs. */
#include <net/netlink.h>
#include <rdma/ib_pma.h>
#include <rdma/restrack.h>

#include "verbs/objects.h"
#include "verbs/verbs.h"

static struct rdma_hw_stats *rxe_alloc_hw_port_stats(struct ib_device *ibdev, u32 port)
{
	return rdma_alloc_hw_stats_struct(rxe_counter_descs, RXE_NUM_COUNTERS,
					  RDMA_HW_STATS_DEFAULT_LIFESPAN);
}

static int rxe_get_hw_stats(struct ib_device *ibdev, struct rdma_hw_stats *stats, u32 port,
			    int index)
{
	int i;

	for (i = 0; i < RXE_NUM_COUNTERS; i++)
		stats->value[i] = rxe_counter_read(to_rxe_dev(ibdev), i);
	return RXE_NUM_COUNTERS;
}

/* The standard error counters are 8 or 16 bits wide, and saturate instead of wrapping. */
static void fill_error_counters(const struct rxe_dev *dev, struct ib_pma_portcounters *counters)
{
	u64 malformed = rxe_counter_read(dev, RXE_DROP_BAD_ICRC) +
			rxe_counter_read(dev, RXE_DROP_BAD_LENGTH) +
			rxe_counter_read(dev, RXE_DROP_BAD_VERSION) +
			rxe_counter_read(dev, RXE_DROP_BAD_OPCODE);

	counters->link_downed_counter = min_t(u64, rxe_counter_read(dev, RXE_LINK_DOWNED), U8_MAX);
	counters->port_rcv_errors = cpu_to_be16(min_t(u64, malformed, U16_MAX));
	counters->port_xmit_discards =
		cpu_to_be16(min_t(u64, rxe_counter_read(dev, RXE_SEND_ERR), U16_MAX));
	counters->port_rcv_constraint_errors =
		min_t(u64, rxe_counter_read(dev, RXE_DROP_BAD_PKEY), U8_MAX);
}

/* The standard data counters count 32-bit words. */
static void fill_traffic_counters(const struct rxe_dev *dev,
				  struct ib_pma_portcounters_ext *counters)
{
	counters->port_xmit_data = cpu_to_be64(rxe_counter_read(dev, RXE_SENT_BYTES) / 4);
	counters->port_rcv_data = cpu_to_be64(rxe_counter_read(dev, RXE_RCVD_BYTES) / 4);
	counters->port_xmit_packets = cpu_to_be64(rxe_counter_read(dev, RXE_SENT_PKTS));
	counters->port_rcv_packets = cpu_to_be64(rxe_counter_read(dev, RXE_RCVD_PKTS));
}

/*
 * The core reads the standard counters for sysfs by passing a MAD to this op. MADs from the network
 * have a @wc, and are not answered.
 */
static int rxe_process_mad(struct ib_device *ibdev, int flags, u32 port, const struct ib_wc *wc,
			   const struct ib_grh *grh, const struct ib_mad *in, struct ib_mad *out,
			   size_t *out_size, u16 *out_pkey_index)
{
	void *data = ((struct ib_pma_mad *)out)->data;

	if (wc || in->mad_hdr.mgmt_class != IB_MGMT_CLASS_PERF_MGMT ||
	    in->mad_hdr.method != IB_MGMT_METHOD_GET)
		return IB_MAD_RESULT_SUCCESS;

	if (in->mad_hdr.attr_id == IB_PMA_CLASS_PORT_INFO)
		((struct ib_class_port_info *)data)->capability_mask =
			IB_PMA_CLASS_CAP_EXT_WIDTH_NOIETF;
	else if (in->mad_hdr.attr_id == IB_PMA_PORT_COUNTERS)
		fill_error_counters(to_rxe_dev(ibdev), data);
	else if (in->mad_hdr.attr_id == IB_PMA_PORT_COUNTERS_EXT)
		fill_traffic_counters(to_rxe_dev(ibdev), data);
	else
		return IB_MAD_RESULT_SUCCESS;
	return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}

/* The values are read without locks, so they may be from slightly different moments. */
static int rxe_fill_res_qp_entry(struct sk_buff *msg, struct ib_qp *ibqp)
{
	struct rxe_requester_status status;
	const struct rxe_qp *qp;
	struct nlattr *table;
	u32 expected_psn;

	guard(rcu)();
	qp = to_rxe_qp_rcu(ibqp);
	if (!qp)
		return 0;

	table = nla_nest_start_noflag(msg, RDMA_NLDEV_ATTR_DRIVER);
	if (!table)
		return -EMSGSIZE;

	qp->service->query(qp, &status, &expected_psn);
	if (rdma_nl_put_driver_u32(msg, "next_psn", status.next_psn & RXE_PSN_MASK) ||
	    rdma_nl_put_driver_u32(msg, "unacked_psn", status.unacked_psn & RXE_PSN_MASK) ||
	    rdma_nl_put_driver_u32(msg, "expected_psn", expected_psn & RXE_PSN_MASK) ||
	    rdma_nl_put_driver_u32(msg, "window", status.window) ||
	    rdma_nl_put_driver_u32(msg, "rtt_us", DIV_ROUND_UP(status.srtt_ns, NSEC_PER_USEC)) ||
	    rdma_nl_put_driver_string(msg, "last_error", READ_ONCE(qp->last_error) ?: "none")) {
		nla_nest_cancel(msg, table);
		return -EMSGSIZE;
	}
	nla_nest_end(msg, table);
	return 0;
}

const struct ib_device_ops rxe_stats_ops = {
	.alloc_hw_port_stats = rxe_alloc_hw_port_stats,
	.get_hw_stats = rxe_get_hw_stats,
	.process_mad = rxe_process_mad,
	.fill_res_qp_entry = rxe_fill_res_qp_entry,
};
