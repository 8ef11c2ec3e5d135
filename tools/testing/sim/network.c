// SPDX-License-Identifier: GPL-2.0-only
#include "network.h"
#include "wire/psn.h"

#define MAX_RANGE	64
/* This is twice the windows of the most flows that there can be. */
#define MAX_PACKETS	(1 << 21)
#define CNP_INTERVAL	(50 * US)

struct packet {
	struct packet *next;
	struct packet *next_in_pool;
	struct host *to;
	u64 due;		/* at the end of its lane */
	bool marked;
	u8 *wire;		/* room for a BTH and a payload, once it has carried data */
	struct rxe_packet pkt;
};

struct link {
	u64 free_at;
	u64 burst_until;
};

struct network network;
struct network_counts network_counts;

static struct link links[2];
/* Packets are kept for use again, and all belong to the pool. */
static struct packet *pool, *spare;
static u32 pooled;
/* Those of the range that a host is looking at. */
static struct packet *lent[MAX_RANGE];
static u32 num_lent;

static void free_packet(struct packet *packet)
{
	packet->next = spare;
	spare = packet;
}

void network_reset(void)
{
	network = (struct network){};
	network_counts = (struct network_counts){};
	memset(links, 0, sizeof(links));
	num_lent = 0;
	spare = NULL;
	pooled = 0;
	while (pool) {
		struct packet *packet = pool;

		pool = packet->next_in_pool;
		free(packet->wire);
		free(packet);
	}
}

static struct packet *new_packet(struct host *to, const struct rxe_packet *pkt)
{
	static const u8 zeros[RXE_BTH_LEN + MTU];
	struct packet *packet = spare;

	if (packet) {
		spare = packet->next;
	} else {
		check(++pooled < MAX_PACKETS, "the network is flooded");
		packet = calloc(1, sizeof(*packet));
		packet->next_in_pool = pool;
		pool = packet;
	}
	packet->to = to;
	packet->marked = false;
	packet->pkt = *pkt;
	packet->pkt.payload = zeros + RXE_BTH_LEN;
	if (network.carries_data && pkt->len) {
		packet->wire = packet->wire ?: malloc(sizeof(zeros));
		packet->pkt.payload = memcpy(packet->wire + RXE_BTH_LEN, pkt->payload, pkt->len);
	}
	return packet;
}

static void lane_add(struct lane *lane, struct packet *packet)
{
	packet->next = NULL;
	*(lane->first ? &lane->last->next : &lane->first) = packet;
	lane->last = packet;
}

static struct packet *lane_take(struct lane *lane)
{
	struct packet *packet = lane->first;

	lane->first = packet->next;
	return packet;
}

static u64 wire_time(u32 len, u32 mbit)
{
	return ((len + OVERHEAD) * 8000 + mbit / 2) / mbit;
}

/* OVERHEAD covers the BTH, but not the extended headers that follow it. */
static u32 packet_len(const struct rxe_packet *pkt)
{
	return pkt->len + max_t(u32, rxe_opcodes[pkt->opcode].headers_len, RXE_BTH_LEN) -
	       RXE_BTH_LEN;
}

u64 packet_time(void)
{
	return wire_time(MTU, network.mbit);
}

static const char *packet_name(const struct rxe_packet *pkt)
{
	if (pkt->opcode != IB_OPCODE_RC_ACKNOWLEDGE)
		return rxe_opcodes[pkt->opcode].name ?: "TCP";
	if (pkt->syndrome == RXE_ACK_NO_CREDITS)
		return "ACK";
	if (pkt->syndrome < RXE_AETH_NAK)
		return "RNR NAK";
	return pkt->syndrome == RXE_NAK_SEQUENCE ? "NAK" : "fatal NAK";
}

/* The requester is on the left. @fate is NULL when the packet arrives. */
static void draw(const struct packet *packet, const char *fate)
{
	const struct rxe_packet *pkt = &packet->pkt;
	char text[64], span[16] = "";
	bool rightwards, left;

	if (!ladder)
		return;
	rightwards = packet->to->responds;
	left = rightwards == !!fate;
	if (pkt->traits & RXE_IS_READ)
		snprintf(span, sizeof(span), "+%u", rxe_psn_span(pkt->dma_len, MTU_SHIFT));
	snprintf(text, sizeof(text), "%s %u%s%s%s", packet_name(pkt), pkt->psn, span,
		 pkt->ack_req ? " ask" : "", packet->marked ? " CE" : "");
	print_line("%2u %-40s %s %-40s %s", packet->to->flow, left ? text : "",
		   rightwards ? (fate ? "--    " : "    ->") : (fate ? "    --" : "<-    "),
		   left ? "" : text, fate ?: "");
}

static void run_host(struct host *host)
{
	u64 deadline = host->ops->run(host);

	check(deadline > now, "a deadline has passed, and nothing was done about it");
	host_wake_at(host, deadline);
}

static void timer_fires(void *argument)
{
	struct host *host = argument;

	if (now != host->timer_at)
		return;
	host->timer_at = U64_MAX;
	if (within(host->paused))
		host_wake_at(host, host->paused.until);
	else
		run_host(host);
}

void host_wake_at(struct host *host, u64 when)
{
	if (when < host->timer_at) {
		host->timer_at = max(when, now);
		schedule(when, timer_fires, host);
	}
}

void host_init(struct host *host, const struct host_ops *ops)
{
	host->ops = ops;
	host->timer_at = U64_MAX;
}

static bool joins_range(const struct packet *first, const struct packet *next)
{
	const struct rxe_packet *a = &first->pkt, *b = &next->pkt;

	return a->opcode == b->opcode && a->traits & RXE_HAS_PAYLOAD &&
	       !a->ack_req && !b->ack_req &&
	       !(a->traits & (RXE_IS_FIRST | RXE_IS_LAST | RXE_HAS_EXTENSION)) &&
	       first->marked == next->marked && b->psn == ((a->psn + num_lent) & RXE_PSN_MASK);
}

bool host_receive(struct host *host, struct rxe_packet *pkt, bool *marked)
{
	static const u8 *wires[MAX_RANGE];
	struct lane *arrivals = &host->arrivals;

	while (num_lent)
		free_packet(lent[--num_lent]);
	if (!arrivals->first)
		return false;

	do {
		draw(arrivals->first, NULL);
		wires[num_lent] = arrivals->first->pkt.payload - RXE_BTH_LEN;
		lent[num_lent++] = lane_take(arrivals);
	} while (arrivals->first && num_lent < MAX_RANGE && joins_range(lent[0], arrivals->first));

	*pkt = lent[0]->pkt;
	pkt->wires = wires;
	pkt->count = num_lent;
	*marked = lent[0]->marked;
	return true;
}

static void poll_arrivals(void *argument)
{
	struct host *host = argument;

	if (within(host->paused)) {
		schedule(host->paused.until, poll_arrivals, host);
		return;
	}
	host->polling = false;
	host->ops->receive(host);
	run_host(host);
}

static void arrive(void *argument)
{
	struct packet *packet = argument;
	struct host *host = packet->to;

	lane_add(&host->arrivals, packet);
	if (host->polling)
		return;
	host->polling = true;
	if (host->poll_delay)
		schedule(now + random_below(host->poll_delay), poll_arrivals, host);
	else
		poll_arrivals(host);
}

static void leave_wire(void *argument)
{
	struct lane *wire = argument;
	struct packet *packet = lane_take(wire);

	if (wire->first)
		schedule(wire->first->due, leave_wire, wire);
	arrive(packet);
}

static void travel_in_order(struct link *link, struct packet *packet)
{
	struct lane *wire = &packet->to->wire;

	draw(packet, "");
	packet->due = link->free_at + packet->to->delay;
	if (!wire->first)
		schedule(packet->due, leave_wire, wire);
	lane_add(wire, packet);
}

static void drop(struct packet *packet, const char *why)
{
	network_counts.faults++;
	draw(packet, why);
	free_packet(packet);
}

static void travel_out_of_order(struct packet *packet, u64 due, const char *fate)
{
	network_counts.faults++;
	draw(packet, fate);
	schedule(due, arrive, packet);
}

static void travel_with_faults(struct link *link, struct packet *packet)
{
	u64 due = link->free_at + packet->to->delay;

	if (chance(network.burst))
		link->burst_until = link->free_at + random_below(network.burst_len) * packet_time();
	if (link->free_at <= link->burst_until || chance(network.loss) ||
	    within(network.outage[link - links])) {
		drop(packet, "lost");
		return;
	}

	if (chance(network.duplicate))
		travel_out_of_order(new_packet(packet->to, &packet->pkt),
				    due + random_below(network.late_by), "copy");
	if (chance(network.early))
		travel_out_of_order(packet, link->free_at, "early");
	else if (chance(network.late))
		travel_out_of_order(packet, due + 1 + random_below(network.late_by), "late");
	else
		travel_in_order(link, packet);
}

/* As with netem, the limit counts a short packet like a long one when it comes. */
static void enqueue(struct packet *packet)
{
	struct link *link = &links[packet->to->responds];
	u64 waiting = max(link->free_at, now) - now, slot = packet_time();

	network_counts.packets += !!packet->pkt.len;
	if (waiting >= network.queue * slot) {
		network_counts.overflows += !!packet->pkt.len;
		drop(packet, "queue full");
		return;
	}
	packet->marked = network.mark_above && waiting >= network.mark_above * slot &&
			 packet->pkt.len;
	link->free_at = now + waiting + wire_time(packet_len(&packet->pkt), network.mbit);
	if (now < network.heal_at)
		travel_with_faults(link, packet);
	else
		travel_in_order(link, packet);
}

static void leave_card(void *argument)
{
	struct lane *card = argument;
	struct packet *packet = lane_take(card);

	if (card->first)
		schedule(card->first->due, leave_card, card);
	enqueue(packet);
}

void host_send(struct host *host, const struct rxe_packet *pkt)
{
	struct packet *packet = new_packet(host->peer, pkt);
	u64 time;

	packet->pkt.traits = rxe_opcodes[pkt->opcode].traits;
	packet->pkt.psn &= RXE_PSN_MASK;
	packet->pkt.source = NULL;
	if (!network.card_mbit) {
		enqueue(packet);
		return;
	}
	time = wire_time(packet_len(pkt), network.card_mbit);
	host->card_free_at = max(host->card_free_at, now) + time;
	/* An exact beat would win every free place in a full queue. */
	packet->due = host->card_free_at - random_below(time);
	if (!host->card.first)
		schedule(packet->due, leave_card, &host->card);
	lane_add(&host->card, packet);
}

void host_send_cnp(struct host *host)
{
	if (now < host->next_cnp_at)
		return;
	host->next_cnp_at = now + CNP_INTERVAL;
	host_send(host, &(struct rxe_packet){ .opcode = RXE_OPCODE_CNP });
}
