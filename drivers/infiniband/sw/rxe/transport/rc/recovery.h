/* SPDX-License-Identifier: GPL-2.0-only */
/* Private to the requester: loss detection, retransmission timers and retry counts. */
#ifndef RXE_RC_RECOVERY_H
#define RXE_RC_RECOVERY_H

#include "transport/rc/requester.h"

/* A path counts as congested for this long after a loss or an ECN mark. */
#define RXE_CONGESTION_MEMORY_NS	(2 * NSEC_PER_SEC)

void rxe_recovery_restart_timers(struct rxe_requester *req, u64 now);
void rxe_recovery_not_ready(struct rxe_requester *req, u8 syndrome, u64 now);
bool rxe_recovery_reduce_window(struct rxe_requester *req);
void rxe_recovery_was_spurious(struct rxe_requester *req);
void rxe_recovery_update(struct rxe_requester *req, u64 now);
u64 rxe_recovery_deadline(const struct rxe_requester *req);

#endif /* RXE_RC_RECOVERY_H */
