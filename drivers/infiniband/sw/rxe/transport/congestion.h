/* SPDX-License-Identifier: GPL-2.0-only */
/* The window of an RC QP, in PSNs: request packets and read responses alike. */
#ifndef RXE_TRANSPORT_CONGESTION_H
#define RXE_TRANSPORT_CONGESTION_H

#include <linux/ktime.h>

#define RXE_MIN_WINDOW		4
#define RXE_INITIAL_WINDOW	64
#define RXE_MAX_WINDOW		512

struct rxe_congestion {
	u32 window;
	u32 threshold;		/* where slow start ends */
	u32 credit;		/* PSNs acknowledged towards the next increase */
	bool reduced;		/* and not again for packets before @reduced_until */
	u32 reduced_until;

	/* Round trips, in microseconds; 0 until one has been measured. */
	u32 rtt;
	u32 rtt_deviation;
	u32 min_rtt;
};

void rxe_congestion_init(struct rxe_congestion *cc);
void rxe_congestion_measured(struct rxe_congestion *cc, u32 rtt);
void rxe_congestion_acked(struct rxe_congestion *cc, u32 first_psn, u32 end_psn, u32 next_psn);
void rxe_congestion_lost(struct rxe_congestion *cc, u32 next_psn);
void rxe_congestion_marked(struct rxe_congestion *cc, u32 next_psn);
void rxe_congestion_timed_out(struct rxe_congestion *cc);

#endif /* RXE_TRANSPORT_CONGESTION_H */
