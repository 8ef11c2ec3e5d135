// SPDX-License-Identifier: GPL-2.0-only
/*
 * TCP as Linux runs it by default, on a link with an MTU of 1500: CUBIC with HyStart, SACK,
 * RACK-TLP, PRR, undo and ECN, and no pacing. It shares no code with the driver.
 *
 * The unit of sequence is a segment. The receiver keeps a log of what has arrived, and an ACK
 * carries the length of that log, which stands for its SACK and DSACK blocks.
 */
#include <math.h>

#include "tcp.h"

#define MSS		1448
/* The headers of TCP, with timestamps, are this much longer than those of RoCE. */
#define EXTRA_HEADERS	8
/* No RoCE packet has this opcode. */
#define OPCODE		0xff
#define RING		16384
#define BETA		0.7
#define C		0.4
#define DELAYED_ACK	(40 * MS)

enum state { OPEN, CWR, RECOVERY, LOSS };

struct segment {
	u64 sent_at;		/* of its latest copy */
	bool sacked, lost, resent;
};

/* One copy of a segment, as it was sent or as it arrived. */
struct copy {
	u32 seq;
	u64 sent_at;
};

struct cubic {
	double last_max, origin, k, reno, fraction;
	u64 epoch;
	u64 round_start, last_ack, round_rtt;
	u32 round_end, samples;
};

struct tcp {
	struct host sender, receiver;
	struct tcp_settings settings;
	u32 per_message;	/* segments */

	/* The receiver. */
	struct copy log[RING];
	bool have[RING];
	u32 logged, expected, highest, unacknowledged;
	bool echo_mark;
	u64 ack_at;

	/* The sender. */
	struct segment segments[RING];
	struct copy flight[RING];	/* in the order of sending */
	u32 first_copy, end_copy;
	u32 seen;			/* of the receiver's log */
	u32 una, nxt, next_lost;
	u32 in_flight, sacked, lost;
	enum state state;
	u32 recovery_point;
	u32 cwnd, ssthresh, prior_cwnd, prior_ssthresh;
	u32 max_in_flight, max_until;
	u32 prr_delivered, prr_out;
	u32 unproven;			/* retransmissions that no DSACK has shown to be needless */
	bool may_undo;
	struct cubic cubic;

	u64 srtt, rttvar, min_rtt;
	u64 rack_sent_at, rack_rtt;
	u32 rack_seq, fack, reo_steps;
	bool reordering_seen;
	u64 rack_at, probe_at, timeout_at;
	u32 backoff;
	bool probing;
};

static struct segment *segment_at(struct tcp *tcp, u32 seq)
{
	return &tcp->segments[seq % RING];
}

static u32 length_of(const struct tcp *tcp, u32 seq)
{
	return min(tcp->settings.message_len - seq % tcp->per_message * MSS, MSS);
}

static void sample_rtt(struct tcp *tcp, u64 rtt)
{
	u64 error = abs_diff(rtt, tcp->srtt);

	tcp->rttvar = (3 * tcp->rttvar + error) / 4;
	tcp->srtt = (7 * tcp->srtt + rtt) / 8;
	tcp->min_rtt = min(tcp->min_rtt, rtt);
}

static void restart_timers(struct tcp *tcp)
{
	u64 rto = tcp->srtt + max(4 * tcp->rttvar, tcp->settings.min_rto);
	u64 slack = tcp->nxt - tcp->una == 1 ? tcp->settings.min_rto :
					       min(2 * MS, tcp->settings.min_rto);

	tcp->timeout_at = tcp->una == tcp->nxt ? U64_MAX :
						 now + min(rto << tcp->backoff, 120ULL * SEC);
	tcp->probe_at = U64_MAX;
	if (tcp->una != tcp->nxt && tcp->state <= CWR && !tcp->sacked && !tcp->probing)
		tcp->probe_at = min(now + 2 * tcp->srtt + slack, tcp->timeout_at);
}

/* Slow start ends when a train of ACKs lasts half a round trip, or when the delay has risen. */
static void hystart(struct tcp *tcp, u64 rtt)
{
	struct cubic *cubic = &tcp->cubic;

	if (tcp->una >= cubic->round_end) {
		cubic->round_start = now;
		cubic->last_ack = now;
		cubic->round_end = tcp->nxt;
		cubic->round_rtt = U64_MAX;
		cubic->samples = 0;
	}
	if (tcp->cwnd < 16)
		return;
	if (now - cubic->last_ack <= 2 * MS) {
		cubic->last_ack = now;
		if (now - cubic->round_start > tcp->min_rtt / 2 + min(MS, tcp->min_rtt))
			tcp->ssthresh = tcp->cwnd;
	}
	cubic->round_rtt = min(cubic->round_rtt, rtt);
	if (++cubic->samples > 8 &&
	    cubic->round_rtt > tcp->min_rtt + clamp(tcp->min_rtt / 8, 4ULL * MS, 16ULL * MS))
		tcp->ssthresh = tcp->cwnd;
}

static void grow(struct tcp *tcp, u32 acked)
{
	struct cubic *cubic = &tcp->cubic;
	double t, target;

	if (tcp->cwnd < tcp->ssthresh) {
		if (tcp->cwnd < 2 * tcp->max_in_flight)
			tcp->cwnd = min(tcp->cwnd + acked, tcp->ssthresh);
		return;
	}
	if (tcp->max_in_flight < tcp->cwnd)
		return;
	if (!cubic->epoch) {
		cubic->epoch = now;
		cubic->reno = tcp->cwnd;
		cubic->origin = fmax(cubic->last_max, tcp->cwnd);
		cubic->k = cbrt((cubic->origin - tcp->cwnd) / C);
	}
	t = (double)(now - cubic->epoch + tcp->min_rtt) / SEC - cubic->k;
	cubic->reno += 3 * (1 - BETA) / (1 + BETA) * acked / tcp->cwnd;
	target = fmax(floor(cubic->origin + C * t * t * t), floor(cubic->reno));
	if (!cubic->last_max)
		target = fmax(target, 1.05 * tcp->cwnd);
	cubic->fraction += acked * clamp((target - tcp->cwnd) / tcp->cwnd, 0.01 / tcp->cwnd, 0.5);
	tcp->cwnd += (u32)cubic->fraction;
	cubic->fraction -= (u32)cubic->fraction;
}

static void enter(struct tcp *tcp, enum state state)
{
	if (tcp->state == OPEN) {
		struct cubic *cubic = &tcp->cubic;

		tcp->prior_cwnd = tcp->cwnd;
		tcp->prior_ssthresh = tcp->ssthresh;
		tcp->ssthresh = max((u32)(tcp->cwnd * BETA), 2U);
		tcp->prr_delivered = 0;
		tcp->prr_out = 0;
		tcp->unproven = 0;
		tcp->may_undo = state != CWR;
		cubic->last_max = tcp->cwnd < cubic->last_max ? floor(tcp->cwnd * (1 + BETA) / 2) :
								tcp->cwnd;
		cubic->epoch = 0;
		cubic->fraction = 0;
	}
	tcp->state = state;
	tcp->recovery_point = tcp->nxt;
	tcp->probe_at = U64_MAX;
}

static void undo(struct tcp *tcp)
{
	tcp->may_undo = false;
	tcp->cwnd = max(tcp->cwnd, tcp->prior_cwnd);
	tcp->ssthresh = max(tcp->ssthresh, tcp->prior_ssthresh);
	tcp->state = OPEN;
}

/* Proportional rate reduction. */
static void reduce(struct tcp *tcp, u32 delivered)
{
	s32 room = tcp->ssthresh - tcp->in_flight, count;

	tcp->prr_delivered += delivered;
	if (room < 0)
		count = DIV_ROUND_UP((u64)tcp->ssthresh * tcp->prr_delivered, tcp->prior_cwnd) -
			tcp->prr_out;
	else
		count = min(room, max_t(s32, tcp->prr_delivered - tcp->prr_out, delivered));
	tcp->cwnd = tcp->in_flight + max(count, tcp->prr_out ? 0 : 1);
}

static void mark_lost(struct tcp *tcp, u32 seq)
{
	segment_at(tcp, seq)->lost = true;
	tcp->in_flight--;
	tcp->lost++;
	tcp->next_lost = min(tcp->next_lost, seq);
}

/* RACK. A copy is lost if a later one has arrived, and the reorder window has passed. */
static void detect_losses(struct tcp *tcp)
{
	u64 window = min(tcp->min_rtt / 4 * tcp->reo_steps, tcp->srtt);

	if (!tcp->reordering_seen && (tcp->state >= RECOVERY || tcp->sacked >= 3))
		window = 0;
	tcp->rack_at = U64_MAX;
	for (; tcp->first_copy != tcp->end_copy; tcp->first_copy++) {
		const struct copy *copy = &tcp->flight[tcp->first_copy % RING];
		const struct segment *segment = segment_at(tcp, copy->seq);

		if (copy->seq < tcp->una || segment->sacked || segment->lost ||
		    segment->sent_at != copy->sent_at)
			continue;
		if (copy->sent_at > tcp->rack_sent_at ||
		    (copy->sent_at == tcp->rack_sent_at && copy->seq > tcp->rack_seq))
			break;
		if (now < copy->sent_at + tcp->rack_rtt + window) {
			tcp->rack_at = copy->sent_at + tcp->rack_rtt + window;
			break;
		}
		mark_lost(tcp, copy->seq);
	}
	if (tcp->lost && tcp->state < RECOVERY)
		enter(tcp, RECOVERY);
}

/* Returns whether @copy is the first of its segment to arrive. */
static bool note_arrival(struct tcp *tcp, const struct copy *copy)
{
	struct segment *segment = segment_at(tcp, copy->seq);

	if (copy->seq < tcp->una || segment->sacked) {
		tcp->reo_steps = min(tcp->reo_steps + (tcp->reordering_seen && tcp->unproven), 4U);
		if (tcp->unproven && !--tcp->unproven && tcp->may_undo)
			undo(tcp);
		return false;
	}
	tcp->reordering_seen |= copy->seq < tcp->fack &&
				(!segment->resent || copy->sent_at != segment->sent_at);
	tcp->fack = max(tcp->fack, copy->seq);
	if (copy->sent_at >= tcp->rack_sent_at) {
		tcp->rack_sent_at = copy->sent_at;
		tcp->rack_seq = copy->seq;
		tcp->rack_rtt = now - copy->sent_at;
	}
	/* A probe that has mended a loss by itself still counts as one. */
	if (tcp->probing && segment->resent && copy->sent_at == segment->sent_at &&
	    tcp->state == OPEN)
		enter(tcp, CWR);
	*(segment->lost ? &tcp->lost : &tcp->in_flight) -= 1;
	segment->lost = false;
	segment->sacked = true;
	tcp->sacked++;
	return true;
}

static void receive_ack(struct tcp *tcp, u32 logged, bool echo_mark)
{
	u32 end = tcp->state == CWR ? tcp->recovery_point + 1 : tcp->recovery_point;
	u32 una = tcp->una, delivered = 0;
	u64 rtt = 0;

	if ((s32)(logged - tcp->seen) <= 0)
		return;
	for (; tcp->seen != logged; tcp->seen++) {
		delivered += note_arrival(tcp, &tcp->log[tcp->seen % RING]);
		rtt = now - tcp->log[tcp->seen % RING].sent_at;
	}
	sample_rtt(tcp, rtt);
	for (; tcp->una != tcp->nxt && segment_at(tcp, tcp->una)->sacked; tcp->una++)
		tcp->sacked--;

	if (tcp->state != OPEN && tcp->una >= end) {
		if (tcp->state != LOSS)
			tcp->cwnd = tcp->ssthresh;
		tcp->state = OPEN;
	} else if (echo_mark && tcp->state == OPEN) {
		enter(tcp, CWR);
	}
	detect_losses(tcp);
	if (tcp->sacked)
		tcp->probe_at = U64_MAX;
	if (tcp->ssthresh == U32_MAX)
		hystart(tcp, rtt);
	if (tcp->state == CWR || tcp->state == RECOVERY)
		reduce(tcp, delivered);
	else
		grow(tcp, delivered);
	if (tcp->una != una) {
		tcp->backoff = 0;
		tcp->probing = false;
		restart_timers(tcp);
	}
}

static void receive_acks(struct host *host)
{
	struct rxe_packet pkt;
	bool marked;

	while (host_receive(host, &pkt, &marked))
		receive_ack(container_of(host, struct tcp, sender), pkt.addr, pkt.solicited);
}

static void send_segment(struct tcp *tcp, u32 seq)
{
	struct segment *segment = segment_at(tcp, seq);
	struct rxe_packet pkt = {
		.opcode = OPCODE,
		.psn = seq,
		.addr = seq,
		.operand = now,
		.len = length_of(tcp, seq) + EXTRA_HEADERS,
	};

	tcp->unproven += seq != tcp->nxt;
	tcp->in_flight += seq == tcp->nxt || segment->lost;
	tcp->lost -= seq != tcp->nxt && segment->lost;
	*segment = (struct segment){ .sent_at = now, .resent = seq != tcp->nxt };
	tcp->nxt += seq == tcp->nxt;
	tcp->prr_out++;
	check(tcp->end_copy - tcp->first_copy < RING, "TCP has too many segments in flight");
	tcp->flight[tcp->end_copy++ % RING] = (struct copy){ seq, now };
	host_send(&tcp->sender, &pkt);
	if (seq == tcp->una || (!segment->resent && tcp->state <= CWR))
		restart_timers(tcp);
}

static bool has_new_segment(const struct tcp *tcp)
{
	const struct tcp_settings *settings = &tcp->settings;

	return tcp->nxt / tcp->per_message - tcp->una / tcp->per_message < settings->depth &&
	       (u64)(tcp->nxt - tcp->una) * (settings->message_len / tcp->per_message) <
	       settings->max_window;
}

static void time_out(struct tcp *tcp)
{
	enter(tcp, LOSS);
	for (u32 seq = tcp->una; seq != tcp->nxt; seq++)
		if (!segment_at(tcp, seq)->sacked && !segment_at(tcp, seq)->lost)
			mark_lost(tcp, seq);
	tcp->cubic = (struct cubic){};
	tcp->cwnd = 1;
	tcp->backoff = min(tcp->backoff + 1, 20U);
	tcp->first_copy = tcp->end_copy;
}

static u64 run_sender(struct host *host)
{
	struct tcp *tcp = container_of(host, struct tcp, sender);

	if (now >= tcp->probe_at) {
		tcp->probing = true;
		send_segment(tcp, has_new_segment(tcp) ? tcp->nxt : tcp->nxt - 1);
		restart_timers(tcp);
	} else if (now >= tcp->timeout_at) {
		time_out(tcp);
	}
	if (now >= tcp->rack_at) {
		detect_losses(tcp);
		if (tcp->state == RECOVERY)
			reduce(tcp, 1);
	}

	while (tcp->in_flight < tcp->cwnd && (tcp->lost || has_new_segment(tcp))) {
		tcp->next_lost = max(tcp->next_lost, tcp->una);
		while (tcp->lost && !segment_at(tcp, tcp->next_lost)->lost)
			tcp->next_lost++;
		send_segment(tcp, tcp->lost ? tcp->next_lost : tcp->nxt);
	}
	if (tcp->una >= tcp->max_until || tcp->in_flight > tcp->max_in_flight) {
		tcp->max_in_flight = tcp->in_flight;
		tcp->max_until = tcp->nxt;
	}
	return min3(tcp->rack_at, tcp->probe_at, tcp->timeout_at);
}

static u64 bytes_delivered(struct host *host)
{
	struct tcp *tcp = container_of(host, struct tcp, sender);

	return (u64)(tcp->una / tcp->per_message) * tcp->settings.message_len +
	       tcp->una % tcp->per_message * MSS;
}

/* Every second segment is acknowledged, and at once a gap, a mark or the end of a message. */
static void receive_segments(struct host *host)
{
	struct tcp *tcp = container_of(host, struct tcp, receiver);
	struct rxe_packet pkt;
	bool marked;

	while (host_receive(host, &pkt, &marked)) {
		u32 seq = pkt.addr;
		bool quick = seq != tcp->expected || tcp->highest > seq || marked || seq < 16 ||
			     !((seq + 1) % tcp->per_message) || ++tcp->unacknowledged >= 2;

		tcp->log[tcp->logged++ % RING] = (struct copy){ seq, pkt.operand };
		tcp->echo_mark |= marked;
		tcp->highest = max(tcp->highest, seq);
		tcp->have[seq % RING] = seq >= tcp->expected;
		for (; tcp->have[tcp->expected % RING]; tcp->expected++)
			tcp->have[tcp->expected % RING] = false;
		tcp->ack_at = min(tcp->ack_at, quick ? now : now + min(tcp->srtt, DELAYED_ACK));
	}
}

static u64 run_receiver(struct host *host)
{
	struct tcp *tcp = container_of(host, struct tcp, receiver);
	struct rxe_packet ack = {
		.opcode = OPCODE,
		.psn = tcp->expected,
		.addr = tcp->logged,
		.solicited = tcp->echo_mark,
	};

	if (now >= tcp->ack_at) {
		host_send(host, &ack);
		tcp->ack_at = U64_MAX;
		tcp->unacknowledged = 0;
		tcp->echo_mark = false;
	}
	return tcp->ack_at;
}

static void free_tcp(struct host *host)
{
	free(container_of(host, struct tcp, sender));
}

struct host *tcp_start(const struct tcp_settings *settings, u32 index)
{
	static const struct host_ops sender_ops = {
		receive_acks, run_sender, free_tcp, .delivered = bytes_delivered
	};
	static const struct host_ops receiver_ops = { receive_segments, run_receiver };
	struct tcp *tcp = calloc(1, sizeof(*tcp));

	tcp->settings = *settings;
	tcp->per_message = DIV_ROUND_UP(settings->message_len, MSS);
	tcp->cwnd = 10;
	tcp->ssthresh = U32_MAX;
	tcp->srtt = settings->handshake_rtt;
	tcp->rttvar = settings->handshake_rtt / 2;
	tcp->min_rtt = settings->handshake_rtt;
	tcp->reo_steps = 1;
	tcp->rack_at = U64_MAX;
	tcp->ack_at = U64_MAX;
	restart_timers(tcp);

	tcp->sender = (struct host){ .peer = &tcp->receiver, .flow = index };
	tcp->receiver = (struct host){ .peer = &tcp->sender, .flow = index };
	tcp->sender.responds = settings->from_responder;
	tcp->receiver.responds = !settings->from_responder;
	host_init(&tcp->sender, &sender_ops);
	host_init(&tcp->receiver, &receiver_ops);
	host_wake_at(&tcp->sender, settings->start_at);
	return &tcp->sender;
}
