// SPDX-License-Identifier: GPL-2.0-only
/* The names of the counters, and helpers to read and update them. */
#include "device.h"
#include "wire/packet.h"

#include <trace/events/rxe.h>

const struct rdma_stat_desc rxe_counter_descs[RXE_NUM_COUNTERS] = {
	[RXE_SENT_PKTS].name = "sent_pkts",
	[RXE_RCVD_PKTS].name = "rcvd_pkts",
	[RXE_DUPLICATE_REQUEST].name = "duplicate_request",
	[RXE_OUT_OF_SEQ_REQUEST].name = "out_of_seq_request",
	[RXE_RCVD_RNR_ERR].name = "rcvd_rnr_err",
	[RXE_SEND_RNR_ERR].name = "send_rnr_err",
	[RXE_RCVD_SEQ_ERR].name = "rcvd_seq_err",
	[RXE_ACK_DEFERRED].name = "ack_deferred",
	[RXE_RETRY_EXCEEDED_ERR].name = "retry_exceeded_err",
	[RXE_RETRY_RNR_EXCEEDED_ERR].name = "retry_rnr_exceeded_err",
	[RXE_COMPLETER_RETRY_ERR].name = "completer_retry_err",
	[RXE_SEND_ERR].name = "send_err",
	[RXE_LINK_DOWNED].name = "link_downed",
	[RXE_RDMA_SENDS].name = "rdma_sends",
	[RXE_RDMA_RECVS].name = "rdma_recvs",
	[RXE_SENT_BYTES].name = "sent_bytes",
	[RXE_RCVD_BYTES].name = "rcvd_bytes",
	[RXE_DROP_BAD_LENGTH].name = "drop_bad_length",
	[RXE_DROP_BAD_VERSION].name = "drop_bad_version",
	[RXE_DROP_BAD_OPCODE].name = "drop_bad_opcode",
	[RXE_DROP_BAD_PKEY].name = "drop_bad_pkey",
	[RXE_DROP_BAD_QKEY].name = "drop_bad_qkey",
	[RXE_DROP_NO_GID].name = "drop_no_gid",
	[RXE_DROP_NO_QP].name = "drop_no_qp",
	[RXE_DROP_WRONG_SERVICE].name = "drop_wrong_service",
	[RXE_DROP_WRONG_STATE].name = "drop_wrong_state",
	[RXE_DROP_WRONG_ADDRESS].name = "drop_wrong_address",
	[RXE_DROP_NO_RECEIVE].name = "drop_no_receive",
	[RXE_DROP_TOO_LONG].name = "drop_too_long",
	[RXE_DROP_BAD_REQUEST].name = "drop_bad_request",
	[RXE_DROP_OUT_OF_SEQUENCE].name = "drop_out_of_sequence",
	[RXE_DROP_STALE_RESPONSE].name = "drop_stale_response",
	[RXE_DROP_HOLD_FULL].name = "drop_hold_full",
	[RXE_DROP_BAD_ICRC].name = "drop_bad_icrc",
	[RXE_SENT_BATCHES].name = "sent_batches",
	[RXE_RCVD_BATCHES].name = "rcvd_batches",
	[RXE_BATCH_FALLBACKS].name = "batch_fallbacks",
	[RXE_RETRANSMITTED_PKTS].name = "retransmitted_pkts",
	[RXE_SENT_PROBES].name = "sent_probes",
	[RXE_HELD_PKTS].name = "held_pkts",
	[RXE_ECN_MARKED_PKTS].name = "ecn_marked_pkts",
	[RXE_SENT_CNPS].name = "sent_cnps",
	[RXE_RCVD_CNPS].name = "rcvd_cnps",
	[RXE_PAGE_FAULTS].name = "page_faults",
};

/* Returns the sum of a counter over all CPUs. */
u64 rxe_counter_read(const struct rxe_dev *dev, enum rxe_counter counter)
{
	u64 sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(per_cpu_ptr(dev->counters, cpu)->value[counter]);
	return sum;
}

/**
 * rxe_count_packets() - Count consecutive packets, and trace them if they were dropped.
 * @dev: the device
 * @counter: the counter to add to
 * @qpn: destination QP of the packets
 * @psn: PSN of the first packet
 * @count: number of packets
 *
 * A remote host can cause any number of drops, so they are traced but never logged.
 *
 * Context: Any context.
 */
void rxe_count_packets(struct rxe_dev *dev, enum rxe_counter counter, u32 qpn, u32 psn, u32 count)
{
	rxe_count(dev, counter, count);
	if (counter == RXE_DROP_BAD_ICRC)
		WRITE_ONCE(dev->bad_icrc_at, jiffies ?: 1);
	if (!trace_drop_enabled() || counter < RXE_DROP_BAD_LENGTH || counter > RXE_DROP_BAD_ICRC)
		return;
	while (count--)
		trace_drop(dev, qpn, psn++, rxe_counter_descs[counter].name + strlen("drop_"));
}

/* Counts the range @pkt as dropped. @pkt is NULL for a packet that could not be parsed. */
void rxe_drop(struct rxe_dev *dev, enum rxe_counter reason, const struct rxe_packet *pkt)
{
	if (pkt)
		rxe_count_packets(dev, reason, pkt->qpn, pkt->psn, pkt->count);
	else
		rxe_count_packets(dev, reason, 0, 0, 1);
}
