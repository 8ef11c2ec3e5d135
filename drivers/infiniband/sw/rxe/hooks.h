/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Callbacks into the diagnostics (diag/). The diagnostics are optional and sit above every other
 * layer, so lower layers call them only through this table. The table is set before the first
 * device is created.
 */
#ifndef RXE_HOOKS_H
#define RXE_HOOKS_H

#include <linux/jump_label.h>

#include "reason.h"

struct rxe_half;
struct rxe_qp;
struct rxe_sge;
struct rxe_tx;

/**
 * struct rxe_impairment - what the injected faults do to one packet
 * @drop: drop the packet
 * @corrupt: flip a bit, so that the ICRC check fails
 * @duplicate: send the packet twice
 * @delay_ns: delay the packet, and keep later packets behind it
 * @reorder_ns: delay the packet, and let later packets overtake it
 */
struct rxe_impairment {
	bool drop;
	bool corrupt;
	bool duplicate;
	u64 delay_ns;
	u64 reorder_ns;
};

/**
 * struct rxe_hooks - callbacks from the lower layers into the diagnostics
 * @on_report: A QP has failed. The error argument names the status or event, and the name argument
 *	the cause. Both are string constants.
 * @on_refuse: A verb has failed in the current task. The verb's name is a string constant.
 * @on_mad: QP1 is sending a MAD to the destination or, if that is NULL, has received one.
 * @on_explain: The requester is about to fail with an &enum rxe_requester_error. The hook may
 *	replace the send half's reason with a more specific one.
 * @on_count: An RC half has counted an abnormal event, such as a retransmission or an RNR NAK.
 * @on_drop: A request packet has been dropped and counted.
 * @on_watch: A half is running, so the diagnostics can check whether it has stalled.
 * @fail_create: Returns the errno with which creating an object must fail, or 0.
 * @fail_request: Returns the error status with which a work request must complete, or 0.
 * @hide_receive: Returns true if the QP must behave as if no receive were posted.
 * @is_impaired: Returns true if a packet fault applies to a half.
 * @impair: Returns what to do with one packet. The series and index identify the packet within its
 *	half, so that a seeded fault hits the same packets in every run.
 *
 * Hooks that take a QP or a &struct rxe_tx are called with the relevant half locked. The last five
 * inject faults, and may be called only if rxe_faults_on() returns true.
 */
struct rxe_hooks {
	void (*on_report)(const struct rxe_qp *qp, const char *error, const char *name,
			  const struct rxe_reason *reason);
	void (*on_refuse)(const struct rxe_id *id, const char *verb, const char *text);
	void (*on_mad)(struct rxe_dev *dev, const struct rxe_sge *sges, u32 num_sge,
		       const struct in6_addr *destination);
	void (*on_explain)(struct rxe_qp *qp, int error, u32 opcode);
	void (*on_count)(struct rxe_qp *qp, struct rxe_half *half, enum rxe_counter counter,
			 u32 psn, u32 packets);
	void (*on_drop)(struct rxe_qp *qp, enum rxe_counter counter, const struct rxe_packet *pkt,
			const struct rxe_rx *rx);
	void (*on_watch)(struct rxe_qp *qp, struct rxe_half *half);

	int (*fail_create)(const struct rxe_id *id);
	enum ib_wc_status (*fail_request)(struct rxe_qp *qp, struct rxe_half *half,
					  const char *opcode);
	bool (*hide_receive)(struct rxe_qp *qp);
	bool (*is_impaired)(struct rxe_tx *tx);
	struct rxe_impairment (*impair)(struct rxe_tx *tx, const struct rxe_packet *pkt,
					bool incoming, u32 series, u32 index);
};

extern const struct rxe_hooks *rxe_hooks;
DECLARE_STATIC_KEY_FALSE(rxe_faults_key);

/* Calls the on_* hook for an event, if the diagnostics are built. */
#define rxe_notify(hook, ...) do {			\
	if (IS_ENABLED(CONFIG_RDMA_RXE_DIAG))		\
		rxe_hooks->on_##hook(__VA_ARGS__);	\
} while (0)

/* Returns true while at least one fault injection rule exists. */
static inline bool rxe_faults_on(void)
{
	return IS_ENABLED(CONFIG_RDMA_RXE_DIAG) && static_branch_unlikely(&rxe_faults_key);
}

#endif /* RXE_HOOKS_H */
