/* SPDX-License-Identifier: GPL-2.0-only */
/* Why something went wrong for a QP. It is written on error paths only, and always. */
#ifndef RXE_REASON_H
#define RXE_REASON_H

#include "log.h"

/* These are the vendor_err of completions. Their numbers and names are ABI: add at the end. */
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

struct rxe_reason {
	enum rxe_cause cause;
	char text[RXE_REASON_LEN];	/* its last byte is always 0 */
};

/* The packets that were refused since the last message, for the half's reason. */
struct rxe_refusals {
	u64 messages;
	u64 since;
	u64 formatted_at;
	u32 count;
	bool logged;
};

/* A half gets these when something first goes wrong, so that idle QPs stay small. */
struct rxe_debug_state {
	struct rxe_reason reason;	/* for the last thing that did */
	/* The rest is for the diagnostics. These are of a send half. */
	u64 retransmitted;
	u64 rnr_naks;
	u32 stale_psn;			/* in the last response to nothing outstanding */
	bool has_stale_psn;
	/* These are of a receive half. */
	struct rxe_refusals refusals;
};

extern const struct rxe_debug_state rxe_empty_debug_state;

/* Like rxe_refuse(), for a struct rxe_accessor, whose reason it keeps. */
#define rxe_record_cause(who, cause, result, fmt, ...) ({		\
	const struct rxe_accessor *__who = (who);			\
	struct rxe_reason *__kept = rxe_reason_of(__who->debug);	\
									\
	rxe_reason_set(__kept, cause, fmt, ##__VA_ARGS__);		\
	if (__kept)							\
		rxe_dbg(__who->id, "%s", __kept->text);			\
	result;								\
})

struct rxe_debug_state *rxe_debug_state_get(struct rxe_debug_state **debug);
struct rxe_reason *rxe_reason_of(struct rxe_debug_state **debug);
__printf(3, 4) __cold
enum rxe_cause rxe_reason_set(struct rxe_reason *reason, enum rxe_cause cause, const char *fmt,
			      ...);
const char *rxe_cause_name(enum rxe_cause cause);

#endif /* RXE_REASON_H */
