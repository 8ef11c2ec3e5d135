/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The RC requester decides what to send, processes the responses, and gives up when it must.
 *
 * Its owner calls rxe_requester_receive() for each range of responses, and then
 * rxe_requester_run(). It also calls rxe_requester_run() for new requests, and at the deadline
 * that the last call returned. Times are in nanoseconds.
 */
#ifndef RXE_RC_REQUESTER_H
#define RXE_RC_REQUESTER_H

#include <linux/list.h>

#include "counters.h"
#include "transport/rc/congestion.h"
#include "transport/rc/ooo.h"

#define RXE_MAX_READ_PARTS	32
/* A peer that ignores this many partial READ replays in a row is asked for whole ones. */
#define RXE_PARTIAL_REPLAYS	8

/**
 * struct rxe_request - the part of a send WQE that the protocol needs
 * @node: links it into the list of outstanding requests
 * @first_psn: its first PSN
 * @end_psn: the PSN after its last; equal to @first_psn for a local operation
 * @reads: it is a READ, an atomic or a FLUSH, which only its own response completes
 * @fills_packet: it has at least one full packet of payload
 * @fenced: it must wait for all earlier READs and atomics
 * @urgent: the consumer is waiting for its completion, so it asks for an ACK
 * @failed: it has failed locally; the owner may set this in any op
 */
struct rxe_request {
	struct list_head node;
	u32 first_psn;
	u32 end_psn;
	bool reads;
	bool fills_packet;
	bool fenced;
	bool urgent;
	bool failed;
};

/**
 * struct rxe_segment - consecutive PSNs of one request, to be sent together
 * @request: the request
 * @psn: the first PSN
 * @count: the number of packets, or of responses that one READ request asks for
 * @ack_req: set AckReq on the last packet
 * @retransmission: these PSNs have been sent before
 * @begins_repair: this is the first segment of a repair
 */
struct rxe_segment {
	struct rxe_request *request;
	u32 psn;
	u32 count;
	bool ack_req;
	bool retransmission;
	bool begins_repair;
};

enum rxe_requester_error {
	RXE_REQUEST_FAILED,	/* the owner has set the request's failed flag */
	RXE_RETRY_EXCEEDED,
	RXE_RNR_RETRY_EXCEEDED,
	/* These are in the order of their NAK codes. */
	RXE_REMOTE_INVALID_REQUEST,
	RXE_REMOTE_ACCESS_ERROR,
	RXE_REMOTE_OPERATION_ERROR,
};

struct rxe_requester;

/**
 * struct rxe_requester_ops - what the requester needs from its owner
 * @fetch: appends the next request to the list, starting at the given PSN; NULL if there is none
 * @reads_posted: counts the READs and atomics that are not yet fetched, up to the next fence
 * @run_local: executes a local operation; returns false if it has to wait
 * @transmit: sends a segment; returns how many of its PSNs were sent or requested
 * @place: copies at most the given number of responses to memory, and skips them in the range
 * @complete: completes and unlinks the oldest request; returns false if the QP has failed
 * @fail: moves the QP to the error state, because of the given request
 * @in_grace: tells whether to keep retrying although retry_cnt is used up
 * @delivered: reports how many more request packets have been acknowledged
 * @lost: reports the loss of the packet at a PSN
 * @repairing: reports the start of a repair, for tracing
 * @count: adds to a device counter
 *
 * If an op does less than it was asked to, the owner must run the requester again later.
 */
struct rxe_requester_ops {
	struct rxe_request *(*fetch)(struct rxe_requester *req, u32 psn);
	u32 (*reads_posted)(struct rxe_requester *req);
	bool (*run_local)(struct rxe_requester *req, struct rxe_request *request);
	u32 (*transmit)(struct rxe_requester *req, const struct rxe_segment *segment);
	void (*place)(struct rxe_requester *req, struct rxe_request *request,
		      struct rxe_packet *pkt, u32 limit);
	bool (*complete)(struct rxe_requester *req, struct rxe_request *request);
	void (*fail)(struct rxe_requester *req, struct rxe_request *request,
		     enum rxe_requester_error error);
	bool (*in_grace)(struct rxe_requester *req, u64 silent_ns);
	void (*delivered)(struct rxe_requester *req, u32 count);
	void (*lost)(struct rxe_requester *req, u32 psn);
	void (*repairing)(struct rxe_requester *req, u32 psn, u32 count, const char *reason);
	void (*count)(struct rxe_requester *req, enum rxe_counter counter, u32 psn, u32 packets);
};

/* Copies of the fields of struct ib_qp_attr that have the same names. */
struct rxe_requester_attr {
	u8 timeout;
	u8 retry_cnt;
	u8 rnr_retry;
	u8 max_rd_atomic;
};

enum rxe_requester_state {
	RXE_REQUESTER_OPEN,
	RXE_REQUESTER_RECOVERY,		/* resending a gap */
	RXE_REQUESTER_PROBE,		/* tail-loss probe or timeout: resending the oldest PSN */
	RXE_REQUESTER_GO_BACK,		/* resending everything that is outstanding */
	RXE_REQUESTER_RNR_WAIT,		/* waiting for the timer of an RNR NAK */
	RXE_REQUESTER_RNR_RETRY,	/* resending only the packet that got the RNR NAK */
	RXE_REQUESTER_ERROR,
};

/* What the responses since the last run contained. */
enum rxe_requester_event {
	RXE_SAW_ACK	= BIT(0),
	RXE_SAW_GAP	= BIT(1),
};

/**
 * struct rxe_requester - the protocol state of the send half of an RC QP
 * @ops: the owner's operations
 * @requests: the owner's list of outstanding requests, oldest first
 * @ooo: the owner's queue for responses that arrive out of order
 * @quirks: the enum rxe_quirk bits of the peer's responder
 */
struct rxe_requester {
	const struct rxe_requester_ops *ops;
	struct list_head *requests;
	struct rxe_ooo_queue *ooo;
	u8 quirks;

	/* private: */
	u8 events;			/* enum rxe_requester_event */
	bool stalled;			/* the next response is queued behind a page fault */
	bool ack_all;			/* set AckReq on every message */
	struct rxe_requester_attr attr;
	struct rxe_request *unsent;	/* the newest request, until it is fully sent */
	enum rxe_requester_state state;

	/* The scoreboard. All of its PSNs lie from @una to @nxt. */
	u32 una;			/* the oldest PSN that lacks its ACK or response */
	u32 acked;			/* the peer has executed the PSNs before this */
	u32 fack;			/* the PSNs before this have left the network */
	u32 asked;			/* the PSN after the last packet with AckReq */
	u32 nxt;			/* the first PSN that has never been sent */
	u32 last_una;			/* @una at the last run */
	bool nak;			/* a sequence NAK for @acked has arrived */

	/* Outstanding READs and atomics. A long READ is requested in several parts. */
	u8 num_reads;			/* each part counts as one */
	u8 read_depth;			/* the most that the program has had posted at once */
	u8 oldest_part;			/* the head of the ring @part_ends */
	u8 num_parts;			/* its length; a READ's last part is not in it */
	u8 partial_replays;		/* how many more may go unanswered */
	u32 short_read_end;		/* the oldest READ was requested again only up to here */
	u16 part_ends[RXE_MAX_READ_PARTS];	/* the low 16 bits of each PSN */

	/* The current repair, which resends the PSNs from @rtx_start to @rtx_end. */
	u32 rtx_start;
	u32 rtx_psn;			/* the next PSN to resend */
	u32 rtx_end;
	u32 rtx_high;			/* @nxt when the repair began */
	u64 rtx_at;			/* when its first packet was sent; 0 once answered */
	u32 recovery_point;		/* losses before this PSN do not reduce the window */
	u32 ssthresh_point;		/* losses before this PSN do not reduce ssthresh */
	u8 rounds;			/* further repairs in this recovery */
	bool sent_twice;		/* @rtx_start has been requested exactly twice */

	/* The reorder window. */
	u8 reo_wnd_steps;		/* its length, in quarters of min_rtt */
	u8 reo_persist;			/* recoveries left until it is reset */
	u8 early_answers;		/* see answers_first_copy() */
	u64 lost_at;			/* when the current gap counts as a loss */

	/* Timers. The first three counts restart on progress. */
	u64 progress_at;
	u64 probe_at;			/* also the end of an RNR wait */
	u64 timeout_at;			/* the QP's own timeout, which uses up a retry */
	u8 retries;
	u8 rnr_retries;
	u8 probes;
	u8 probe_backoff;		/* doublings of the probe timer */
	u8 answered_probes;		/* since the last RTT sample */

	/* Pacing and congestion control. */
	bool paced;			/* the path is long, or was congested recently */
	u16 max_flight;			/* the most PSNs outstanding in the last round trip */
	u32 max_flight_end;		/* @nxt at that time */
	u64 pace_at;			/* when the next segment may be sent */
	u64 congested_until;		/* 0 until the first loss or ECN mark */
	u32 marked_psn;			/* @nxt at the last ECN mark */
	u32 sample_psn;			/* the PSN whose round trip is being timed */
	u64 sample_at;			/* when it was sent, or 0 if none is being timed */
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

/* Whether the last response from the peer was an RNR NAK. */
static inline bool rxe_requester_awaits_receive(const struct rxe_requester *req)
{
	return req->state == RXE_REQUESTER_RNR_WAIT || req->state == RXE_REQUESTER_RNR_RETRY;
}

/**
 * struct rxe_requester_status - a snapshot of the requester, for queries and diagnostics
 * @unacked_psn: the oldest unacknowledged PSN
 * @next_psn: the first PSN that has never been sent
 * @asked_psn: the PSN after the last packet with AckReq
 * @window: the congestion window, in PSNs
 * @srtt_ns: the smoothed round-trip time
 */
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
