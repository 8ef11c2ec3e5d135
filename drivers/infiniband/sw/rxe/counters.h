/* SPDX-License-Identifier: GPL-2.0-only */
/* Per-device counters. Their names and order are ABI, so add new ones at the end. */
#ifndef RXE_COUNTERS_H
#define RXE_COUNTERS_H

#include <linux/types.h>

enum rxe_counter {
	RXE_SENT_PKTS,
	RXE_RCVD_PKTS,
	RXE_DUPLICATE_REQUEST,
	RXE_OUT_OF_SEQ_REQUEST,
	RXE_RCVD_RNR_ERR,
	RXE_SEND_RNR_ERR,
	RXE_RCVD_SEQ_ERR,
	RXE_ACK_DEFERRED,
	RXE_RETRY_EXCEEDED_ERR,
	RXE_RETRY_RNR_EXCEEDED_ERR,
	RXE_COMPLETER_RETRY_ERR,
	RXE_SEND_ERR,
	RXE_LINK_DOWNED,
	RXE_RDMA_SENDS,
	RXE_RDMA_RECVS,
	RXE_SENT_BYTES,
	RXE_RCVD_BYTES,
	RXE_DROP_BAD_LENGTH,
	RXE_DROP_BAD_VERSION,
	RXE_DROP_BAD_OPCODE,
	RXE_DROP_BAD_PKEY,
	RXE_DROP_BAD_QKEY,
	RXE_DROP_NO_GID,
	RXE_DROP_NO_QP,
	RXE_DROP_WRONG_SERVICE,
	RXE_DROP_WRONG_STATE,
	RXE_DROP_WRONG_ADDRESS,
	RXE_DROP_NO_RECEIVE,
	RXE_DROP_TOO_LONG,
	RXE_DROP_BAD_REQUEST,
	RXE_DROP_OUT_OF_SEQUENCE,
	RXE_DROP_STALE_RESPONSE,
	RXE_DROP_HOLD_FULL,
	RXE_DROP_BAD_ICRC,
	RXE_SENT_BATCHES,
	RXE_RCVD_BATCHES,
	RXE_BATCH_FALLBACKS,
	RXE_RETRANSMITTED_PKTS,
	RXE_SENT_PROBES,
	RXE_HELD_PKTS,
	RXE_ECN_MARKED_PKTS,
	RXE_SENT_CNPS,
	RXE_RCVD_CNPS,
	RXE_PAGE_FAULTS,
	RXE_NUM_COUNTERS
};

struct rxe_counters {
	u64 value[RXE_NUM_COUNTERS];
};

struct rxe_dev;
struct rxe_packet;

u64 rxe_counter_read(const struct rxe_dev *dev, enum rxe_counter counter);
void rxe_count_packets(struct rxe_dev *dev, enum rxe_counter counter, u32 qpn, u32 psn, u32 count);
void rxe_drop(struct rxe_dev *dev, enum rxe_counter reason, const struct rxe_packet *pkt);

#endif /* RXE_COUNTERS_H */
