/* SPDX-License-Identifier: GPL-2.0-only */
/* The congestion window, in PSNs: request packets and read responses alike. */
#ifndef RXE_RC_CONGESTION_H
#define RXE_RC_CONGESTION_H

#include "transport/rc/rtt.h"

#define RXE_INITIAL_WINDOW	16
#define RXE_MAX_WINDOW		4096
#define RXE_CWND_SHIFT		16

/* Windows have a fraction, of RXE_CWND_SHIFT bits. */
struct rxe_congestion {
	u32 cwnd;
	u32 ssthresh;
	u32 prior_cwnd;		/* these two undo the last reduction */
	u32 prior_ssthresh;
	u32 calm;		/* round trips since the last decrease, with a fraction too */
	bool marked;		/* that was for a mark */
	u16 loss_level;		/* a leaky bucket, which losses fill and deliveries drain */
	u16 overload;		/* PSNs for which the path counts as congested anyhow */
};

void rxe_congestion_init(struct rxe_congestion *cc);
void rxe_congestion_acked(struct rxe_congestion *cc, const struct rxe_rtt *rtt, u32 acked,
			  u32 flight);
void rxe_congestion_lost(struct rxe_congestion *cc, const struct rxe_rtt *rtt, u32 flight);
void rxe_congestion_repairing(struct rxe_congestion *cc, const struct rxe_rtt *rtt, u32 psns);
void rxe_congestion_marked(struct rxe_congestion *cc);
void rxe_congestion_timed_out(struct rxe_congestion *cc);
void rxe_congestion_undo(struct rxe_congestion *cc);
u64 rxe_congestion_pace(const struct rxe_congestion *cc, const struct rxe_rtt *rtt, u64 pace_at,
			u32 psns, u64 now);

static inline u32 rxe_congestion_window(const struct rxe_congestion *cc)
{
	return cc->cwnd >> RXE_CWND_SHIFT ?: 1;
}

#endif /* RXE_RC_CONGESTION_H */
