/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Records why a QP has failed or stalled. Only error paths write a reason, and they do so even if
 * the diagnostics are not built.
 */
#ifndef RXE_REASON_H
#define RXE_REASON_H

#include "log.h"

/*
 * Reported in the vendor_err field of completions. The numbers and names are ABI, so add new ones
 * at the end.
 */
enum rxe_cause {
	RXE_CAUSE_NONE,
	RXE_CAUSE_BAD_KEY,
	RXE_CAUSE_BAD_RANGE,
	RXE_CAUSE_BAD_RIGHTS,
	RXE_CAUSE_BAD_PD,
	RXE_CAUSE_BAD_PAGE,
	RXE_CAUSE_BAD_KEY_CHANGE,
	RXE_CAUSE_BAD_WQE,
	RXE_CAUSE_BAD_PACKET,
	RXE_CAUSE_MISALIGNED,
	RXE_CAUSE_NOT_ENABLED,
	RXE_CAUSE_TOO_MANY_READS,
	RXE_CAUSE_RECEIVE_TOO_SHORT,
	RXE_CAUSE_NO_RECEIVE,
	RXE_CAUSE_MTU_TOO_LARGE,
	RXE_CAUSE_MTU_MISMATCH,
	RXE_CAUSE_PSN_MISMATCH,
	RXE_CAUSE_QPN_MISMATCH,
	RXE_CAUSE_QKEY_MISMATCH,
	RXE_CAUSE_ADDRESS_MISMATCH,
	RXE_CAUSE_TYPE_MISMATCH,
	RXE_CAUSE_NOT_READY,
	RXE_CAUSE_NO_PEER_QP,
	RXE_CAUSE_PEER_FAILED,
	RXE_CAUSE_PEER_REFUSED,
	RXE_CAUSE_PORT_DOWN,
	RXE_CAUSE_NO_ROUTE,
	RXE_CAUSE_NO_NEIGHBOUR,
	RXE_CAUSE_FIREWALL,
	RXE_CAUSE_NO_ANSWER,
	RXE_CAUSE_CQ_OVERFLOW,
	RXE_CAUSE_INJECTED,
	RXE_NUM_CAUSES
};

/**
 * struct rxe_reason - the cause of an error, with a message for the user
 * @cause: the cause, or RXE_CAUSE_NONE
 * @text: the message; its last byte is always NUL, so that a racy copy is still terminated
 */
struct rxe_reason {
	enum rxe_cause cause;
	char text[RXE_REASON_LEN];
};

/**
 * struct rxe_refusals - request packets that a receive half has refused in a row
 * @messages: the half's count of executed messages at the first refusal
 * @since: time of the first refusal, in ns
 * @formatted_at: time when the reason's text was last formatted, in ns
 * @count: number of packets refused
 * @logged: a stall has been logged; a QP logs only its first
 */
struct rxe_refusals {
	u64 messages;
	u64 since;
	u64 formatted_at;
	u32 count;
	bool logged;
};

/**
 * struct rxe_debug_state - error history of one half of a QP
 * @reason: the most recent error
 * @retransmitted: send half: number of packets retransmitted
 * @rnr_naks: send half: number of RNR NAKs received
 * @stale_psn: send half: PSN of the last response that matched no outstanding request
 * @has_stale_psn: send half: @stale_psn is valid
 * @refusals: receive half: the packets refused since the last executed message
 *
 * It is allocated at the half's first error, so that healthy QPs stay small. Writers hold the
 * half's lock. Only the diagnostics use the members after @reason.
 */
struct rxe_debug_state {
	struct rxe_reason reason;
	u64 retransmitted;
	u64 rnr_naks;
	u32 stale_psn;
	bool has_stale_psn;
	struct rxe_refusals refusals;
};

extern const struct rxe_debug_state rxe_empty_debug_state;

/**
 * rxe_record_cause() - Record why an operation on a QP fails.
 * @who: the &struct rxe_accessor of the QP half
 * @cause: an &enum rxe_cause
 * @result: the value to return
 * @fmt: printf format of the message
 * @...: arguments for @fmt
 *
 * This is the data path's counterpart of rxe_refuse(). It does not change the QP's state.
 *
 * Context: The half's lock must be held.
 * Return: @result.
 */
#define rxe_record_cause(who, cause, result, fmt, ...) ({		\
	const struct rxe_accessor *__who = (who);			\
	struct rxe_reason *__reason = rxe_reason_of(__who->debug);	\
									\
	rxe_reason_set(__reason, cause, fmt, ##__VA_ARGS__);		\
	if (__reason)							\
		rxe_dbg(__who->id, "%s", __reason->text);		\
	result;								\
})

struct rxe_debug_state *rxe_debug_state_get(struct rxe_debug_state **debug);
struct rxe_reason *rxe_reason_of(struct rxe_debug_state **debug);
__printf(3, 4) __cold
enum rxe_cause rxe_reason_set(struct rxe_reason *reason, enum rxe_cause cause, const char *fmt,
			      ...);
const char *rxe_cause_name(enum rxe_cause cause);

#endif /* RXE_REASON_H */
