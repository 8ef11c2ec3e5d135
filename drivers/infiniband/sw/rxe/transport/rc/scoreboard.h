/* SPDX-License-Identifier: GPL-2.0-only */
/* Private to the requester: tracking which PSNs have been acknowledged or answered. */
#ifndef RXE_RC_SCOREBOARD_H
#define RXE_RC_SCOREBOARD_H

#include "transport/rc/requester.h"
#include "wire/psn.h"

static inline struct rxe_request *rxe_oldest_request(const struct rxe_requester *req)
{
	return list_first_entry(req->requests, struct rxe_request, node);
}

/* Returns the PSN after the READ part or atomic of @request that contains @psn. */
static inline u32 rxe_read_end(const struct rxe_requester *req, const struct rxe_request *request,
			       u32 psn)
{
	u32 nth;

	for (nth = 0; nth < req->num_parts; nth++) {
		u32 index = (req->oldest_part + nth) % RXE_MAX_READ_PARTS;
		u16 ahead = req->part_ends[index] - req->una;

		if (rxe_psn_before(psn, req->una + ahead))
			return rxe_psn_min(req->una + ahead, request->end_psn);
	}
	return request->end_psn;
}

/* Whether a later response, or a NAK, shows that the oldest PSN is missing. */
static inline bool rxe_has_gap(const struct rxe_requester *req)
{
	return req->acked != req->una || req->nak;
}

/* No outstanding packet has AckReq set, so the peer does not have to answer. */
static inline bool rxe_nothing_asked(const struct rxe_requester *req)
{
	return req->asked == req->una && req->state == RXE_REQUESTER_OPEN;
}

static inline void rxe_requester_fail(struct rxe_requester *req, struct rxe_request *request,
				      enum rxe_requester_error error)
{
	req->state = RXE_REQUESTER_ERROR;
	req->ops->fail(req, request, error);
}

bool rxe_scoreboard_advance(struct rxe_requester *req, u32 psn);
void rxe_scoreboard_receive(struct rxe_requester *req, struct rxe_packet *pkt, u64 now);
void rxe_scoreboard_use_queued(struct rxe_requester *req, u64 now);

#endif /* RXE_RC_SCOREBOARD_H */
