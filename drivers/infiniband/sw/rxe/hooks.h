/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Where the diagnostics attach. They are optional and lie above every other layer, so the
 * others reach them only through this table, which is set before there is any device.
 */
#ifndef RXE_HOOKS_H
#define RXE_HOOKS_H

#include <linux/jump_label.h>

#include "reason.h"

struct rxe_half;
struct rxe_qp;
struct rxe_sge;
struct rxe_tx;

/* What injected faults do to one packet. */
struct rxe_impairment {
	bool drop;
	bool corrupt;
	bool duplicate;
	u64 delay_ns;		/* later packets wait behind it */
	u64 reorder_ns;		/* later packets pass it */
};

/**
 * struct rxe_hooks - the diagnostics, as the layers below them see them
 * @on_report: A QP has failed with the status or event @error, for the cause @name.
 *	Both are constants.
 * @on_refuse: The current task's @verb, a constant, has failed. No lock is held for this hook.
 * @on_mad: QP1 is sending a MAD to @destination or, if that is NULL, has received one.
 * @on_explain: The requester is giving up with an enum rxe_requester_error. This may replace the
 *	send half's reason with a better one.
 * @on_count: An RC half has counted something that a clean run does not have.
 * @on_drop: A request has been dropped, and counted in @counter.
 * @on_watch: A half that may have stopped is running.
 * @fail_create: Returns the errno with which creating an object is to fail, or 0.
 * @fail_request: Returns the status with which a work request is to complete, or 0.
 * @hide_receive: Whether to act as if no receive were posted.
 * @is_impaired: Whether a packet fault covers a half.
 * @impair: What becomes of the packet that is number @index in its half's @series.
 *
 * The half in question is locked. The last five inject faults: call them only if
 * rxe_faults_on().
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

/* Tells the diagnostics of an event, if they are built. */
#define rxe_notify(hook, ...) do {			\
	if (IS_ENABLED(CONFIG_RDMA_RXE_DIAG))		\
		rxe_hooks->on_##hook(__VA_ARGS__);	\
} while (0)

static inline bool rxe_faults_on(void)
{
	return IS_ENABLED(CONFIG_RDMA_RXE_DIAG) && static_branch_unlikely(&rxe_faults_key);
}

#endif /* RXE_HOOKS_H */
