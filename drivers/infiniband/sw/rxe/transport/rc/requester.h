/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The RC requester: what is sent when, what the responses say, and when to give up.
 *
 * Its owner calls rxe_requester_receive() for each range of responses, then
 * rxe_requester_run(), and that again for new requests and at the deadline which it
 * returns. The requester acts through its ops. Its fields are its own.
 */
#ifndef RXE_RC_REQUESTER_H
#define RXE_RC_REQUESTER_H

#include <linux/list.h>

#include "counters.h"
#include "transport/rc/congestion.h"
#include "transport/rc/ooo.h"

#define RXE_MAX_CUTS	32

/* A WQE, as far as the protocol cares. One that takes no PSN is a local operation. */
struct rxe_request {
	struct list_head node;
	u32 first_psn;
	u32 end_psn;
	bool reads;		/* a READ, an atomic or a FLUSH, which no ACK completes */
	bool fenced;
	bool urgent;		/* somebody waits for its completion */
	bool failed;		/* the owner may set this in any op */
};

/* Consecutive PSNs of one request: its packets, or the responses that one packet asks for. */
struct rxe_segment {
	struct rxe_request *request;
	u32 psn;
	u32 count;
	bool ack_req;		/* on the last packet */
	bool retransmission;
	bool begins_repair;
};

enum rxe_requester_error {
	RXE_REQUEST_FAILED,	/* as the owner said */
	RXE_RETRY_EXCEEDED,
	RXE_RNR_RETRY_EXCEEDED,
	/* In the order of their NAK codes. */
	RXE_REMOTE_INVALID_REQUEST,
	RXE_REMOTE_ACCESS_ERROR,
	RXE_REMOTE_OPERATION_ERROR,
};

struct rxe_requester;

/* After one has done less than it was asked, the owner will run the requester again. */
struct rxe_requester_ops {
	/* Appends the next request to the list, with PSNs from @psn on. NULL if there is none. */
	struct rxe_request *(*fetch)(struct rxe_requester *req, u32 psn);
	/* How many READs and atomics are posted behind those on the list, before any fence. */
	u32 (*reads_posted)(struct rxe_requester *req);
	bool (*run_local)(struct rxe_requester *req, struct rxe_request *request);
	/* Returns how many of the PSNs have been sent, or asked for. */
	u32 (*transmit)(struct rxe_requester *req, const struct rxe_segment *segment);
	/* Skips the responses of @pkt that it places, which are at most @limit. */
	void (*place)(struct rxe_requester *req, struct rxe_request *request,
		      struct rxe_packet *pkt, u32 limit);
	/* Takes the oldest request off the list. Returns false if the QP has failed. */
	bool (*complete)(struct rxe_requester *req, struct rxe_request *request);
	void (*fail)(struct rxe_requester *req, struct rxe_request *request,
		     enum rxe_requester_error error);
	/* Whether to go on after @silent_ns without progress, although the retries are spent. */
	bool (*in_grace)(struct rxe_requester *req, u64 silent_ns);
	/* @count more request packets have been acknowledged. */
	void (*delivered)(struct rxe_requester *req, u32 count);
	void (*lost)(struct rxe_requester *req);
	void (*repairing)(struct rxe_requester *req, u32 psn, u32 count, const char *reason);
	void (*count)(struct rxe_requester *req, enum rxe_counter counter, u32 psn, u32 packets);
};

/* The QP's attributes of these names. */
struct rxe_requester_attr {
	u8 timeout;
	u8 retry_cnt;
	u8 rnr_retry;
	u8 max_rd_atomic;
};

enum rxe_requester_state {
	RXE_REQUESTER_OPEN,
	RXE_REQUESTER_RECOVERY,		/* a gap is being sent again */
	RXE_REQUESTER_PROBE,		/* after silence, the oldest packet is being sent again */
	RXE_REQUESTER_GO_BACK,		/* all that is outstanding is being sent again */
	RXE_REQUESTER_RNR_WAIT,
	RXE_REQUESTER_RNR_RETRY,	/* the refused packet is sent again, alone */
	RXE_REQUESTER_ERROR,
};

/* What the responses since the last run have said. */
enum rxe_requester_news {
	RXE_NEWS_ACK	= BIT(0),
	RXE_NEWS_GAP	= BIT(1),
};

struct rxe_requester {
	const struct rxe_requester_ops *ops;
	struct list_head *requests;	/* oldest first */
	struct rxe_ooo_queue *ooo;
	struct rxe_request *unsent;	/* the newest, until all of it has been sent once */
	struct rxe_requester_attr attr;
	enum rxe_requester_state state;
	u8 quirks;			/* the responder's */
	u8 news;
	bool stalled;			/* the next response is here, and waits for its page */
	bool ack_all;			/* leaving AckReq off a message would cost time */

	/* The scoreboard. All of its PSNs lie from @una to @nxt. */
	u32 una;			/* the oldest that is not acknowledged, or not answered */
	u32 acked;			/* the peer has executed those before this */
	u32 fack;			/* those before this have left the network */
	u32 asked;			/* the last packet before this asked for an answer */
	u32 nxt;			/* never sent */
	u32 last_una;			/* @una at the last run */
	bool nak;			/* the peer says that it lacks @acked */

	/* Outstanding reads and atomics. A long READ is several, and has cuts between them. */
	u8 num_reads;
	u8 read_depth;			/* the most that the program has had posted at once */
	u8 oldest_cut;
	u8 num_cuts;
	u32 split;			/* the oldest has been asked for again, only up to here */
	u16 cuts[RXE_MAX_CUTS];		/* the low bits of their PSNs */

	/* The repair under way. */
	u32 rtx_start;
	u32 rtx_psn;			/* how far it has been sent */
	u32 rtx_end;
	u32 rtx_high;			/* @nxt when it began */
	u64 rtx_at;			/* when its first packet left; 0 once that is answered */
	u32 recovery_point;		/* losses before this have had their reduction */
	u8 rounds;			/* repairs since it was set */
	bool sent_twice;		/* its first PSN has been asked for twice, and no more */

	/* The reorder window. */
	u8 reo_wnd_steps;
	u8 quick_answers;		/* to repairs, since the last exact sample */
	u8 reo_persist;			/* recoveries until they are forgotten */
	u64 lost_at;			/* when what is missing counts as lost */

	/* Silence. */
	u64 progress_at;
	u64 probe_at;			/* also ends an RNR wait */
	u64 timeout_at;
	u64 congested_until;
	u8 retries;			/* these three count since the last progress */
	u8 rnr_retries;
	u8 probes;
	u8 probe_backoff;		/* since the last sample, by Karn's rule */

	u64 sample_at;			/* 0 unless the round trip to @sample_psn is being timed */
	u32 sample_psn;
	u64 pace_at;			/* when the next segment may be sent */
	u32 marked_psn;			/* @nxt at the last ECN mark */
	bool paced;			/* the path is long, or has been congested lately */
	struct rxe_rtt rtt;
	struct rxe_congestion cc;
};

void rxe_requester_init(struct rxe_requester *req, const struct rxe_requester_ops *ops,
			struct list_head *requests, struct rxe_ooo_queue *ooo, u32 psn);
void rxe_requester_receive(struct rxe_requester *req, struct rxe_packet *pkt, u64 now);
void rxe_requester_marked(struct rxe_requester *req, u64 now);
u64 rxe_requester_run(struct rxe_requester *req, u64 now);

static inline void rxe_requester_configure(struct rxe_requester *req,
					   struct rxe_requester_attr attr)
{
	req->attr = attr;
}

static inline bool rxe_path_is_long(const struct rxe_requester *req)
{
	return req->rtt.min_rtt >= NSEC_PER_MSEC;
}

/* The last that was heard from the peer is an RNR NAK. */
static inline bool rxe_requester_awaits_receive(const struct rxe_requester *req)
{
	return req->state == RXE_REQUESTER_RNR_WAIT || req->state == RXE_REQUESTER_RNR_RETRY;
}

struct rxe_requester_status {
	u32 unacked_psn;
	u32 next_psn;
	u32 asked_psn;
	u32 window;
	u32 srtt_ns;
};

static inline struct rxe_requester_status rxe_requester_status(const struct rxe_requester *req)
{
	return (struct rxe_requester_status){
		req->una, req->nxt, req->asked, rxe_congestion_window(&req->cc), req->rtt.srtt
	};
}

#endif /* RXE_RC_REQUESTER_H */
