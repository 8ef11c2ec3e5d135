/* SPDX-License-Identifier: GPL-2.0-only */
/* Loss recovery of an RC QP: what to send again, when, and when to give up. */
#ifndef RXE_TRANSPORT_RECOVERY_H
#define RXE_TRANSPORT_RECOVERY_H

#include <linux/ktime.h>

enum rxe_recovery_phase {
	RXE_NO_LOSS,
	RXE_REPAIRING,		/* the gap alone has been sent again */
	RXE_GOING_BACK,		/* the peer kept nothing, so everything is */
	RXE_AWAITING_RECEIVER,	/* after an RNR NAK, until @probe_at */
};

struct rxe_recovery {
	enum rxe_recovery_phase phase;
	bool after_rnr;		/* the phase began with an RNR NAK, and not with loss */
	u32 repair_psn;		/* the range that the phase sends again */
	u32 repair_end;
	u32 resend_psn;		/* how far the requester has got with it */
	u32 doubt_end;		/* what was sent before this may have been lost too */

	/* What responses have said since the last review. */
	bool alarm;		/* a packet is missing */
	bool nak_seen;
	bool ack_seen;

	u32 progress_psn;	/* the oldest unacknowledged PSN at the last review */
	ktime_t progress_at;
	ktime_t timeout_at;
	ktime_t probe_at;
	ktime_t loss_at;	/* 0 if there has been none */
	bool timing;		/* the deadlines above are valid */
	u8 retries;		/* these four count since the last progress */
	u8 rnr_retries;
	u8 probes;
	u8 backoff;

	ktime_t sample_at;	/* 0 unless the round trip to @sample_end is being timed */
	u32 sample_end;
};

struct rxe_sender;

void rxe_recovery_not_ready(struct rxe_sender *sender, u8 syndrome);
void rxe_recovery_review(struct rxe_sender *sender);
void rxe_recovery_check_deadlines(struct rxe_sender *sender);
void rxe_recovery_arm(struct rxe_sender *sender, bool asked_anew);

#endif /* RXE_TRANSPORT_RECOVERY_H */
