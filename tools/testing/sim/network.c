// SPDX-License-Identifier: GPL-2.0-only
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "network.h"
#include "wire/psn.h"

#define MAX_RANGE	64
#define CNP_INTERVAL	(50 * US)

struct link {
	u64 free_at;
	u64 burst_until;
};

struct network network;
struct network_counts network_counts;

static struct link links[2];
/* Packets are kept for use again, and all belong to the pool. */
static struct packet **pool, **spare;
static u32 pooled, spares;

void network_reset(void)
{
	network = (struct network){};
	network_counts = (struct network_counts){};
	memset(links, 0, sizeof(links));
	for (spares = 0; spares < pooled; spares++)
		spare[spares] = pool[spares];
}

static struct packet *new_packet(void)
{
	if (spares)
		return spare[--spares];
	if (!(pooled & (pooled - 1))) {
		pool = reallocarray(pool, 2 * pooled + 1, sizeof(*pool));
		spare = reallocarray(spare, 2 * pooled + 1, sizeof(*spare));
	}
	return pool[pooled++] = malloc(sizeof(**pool));
}

static void free_packet(struct packet *packet)
{
	spare[spares++] = packet;
}

static u64 wire_time(u32 len, u32 mbit)
{
	return (len + OVERHEAD) * 8000ULL / mbit;
}

u64 packet_time(void)
{
	return wire_time(MTU, network.mbit);
}

static const char *packet_name(const struct packet *packet)
{
	const struct rxe_packet *pkt = &packet->pkt;

	if (packet->cnp)
		return "CNP";
	if (pkt->traits & RXE_IS_SEND)
		return "SEND";
	if (pkt->traits & RXE_IS_WRITE)
		return "WRITE";
	if (!(pkt->traits & RXE_IS_RESPONSE))
		return pkt->traits & RXE_IS_READ ? "READ" :
		       pkt->traits & RXE_HAS_ATOMIC_ETH ? "atomic" : "FLUSH";
	if (pkt->traits & (RXE_HAS_PAYLOAD | RXE_HAS_ATOMIC_ACK))
		return "response";
	if (pkt->syndrome == RXE_ACK_NO_CREDITS)
		return "ACK";
	return pkt->syndrome < RXE_AETH_NAK ? "RNR NAK" :
	       pkt->syndrome == RXE_NAK_SEQUENCE ? "NAK" : "fatal NAK";
}

/* The requester is on the left. @fate is NULL when the packet arrives. */
static void draw(const struct packet *packet, const char *fate)
{
	const struct rxe_packet *pkt = &packet->pkt;
	bool rightwards = packet->to->responds, left = rightwards == !!fate;
	char text[64], span[16] = "";

	if (!ladder)
		return;
	if (pkt->traits & RXE_IS_READ)
		snprintf(span, sizeof(span), "+%u", rxe_psn_span(pkt->dma_len, MTU_SHIFT));
	snprintf(text, sizeof(text), "%s %u%s%s%s", packet_name(packet), pkt->psn, span,
		 pkt->ack_req ? " ask" : "", packet->marked ? " CE" : "");
	print_line("%2u %-28s %s %-28s %s", packet->to->flow, left ? text : "",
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
	INIT_LIST_HEAD(&host->arrivals);
}

static bool joins_range(const struct packet *first, const struct packet *next, u32 count)
{
	const struct rxe_packet *a = &first->pkt, *b = &next->pkt;

	return a->traits == b->traits && a->traits & RXE_HAS_PAYLOAD &&
	       !a->ack_req && !b->ack_req &&
	       !(a->traits & (RXE_IS_FIRST | RXE_IS_LAST | RXE_HAS_EXTENSION)) &&
	       first->marked == next->marked && b->psn == ((a->psn + count) & RXE_PSN_MASK);
}

static void receive_range(struct host *host)
{
	static u8 packets[MAX_RANGE][RXE_BTH_LEN + sizeof(u64)];
	static const u8 *wires[MAX_RANGE];
	struct packet *next = list_first_entry(&host->arrivals, struct packet, node), first = *next;
	u32 count = 0;

	do {
		draw(next, NULL);
		wires[count] = packets[count];
		memcpy(packets[count++] + RXE_BTH_LEN, &next->data, sizeof(next->data));
		list_del(&next->node);
		free_packet(next);
		next = list_first_entry(&host->arrivals, struct packet, node);
	} while (!list_empty(&host->arrivals) && count < MAX_RANGE &&
		 joins_range(&first, next, count));

	first.pkt.payload = wires[0] + RXE_BTH_LEN;
	first.pkt.wires = wires;
	first.pkt.count = count;
	if (first.cnp)
		host->ops->notified(host);
	else
		host->ops->receive(host, &first.pkt, first.marked);
}

static void poll_arrivals(void *argument)
{
	struct host *host = argument;

	if (within(host->paused)) {
		schedule(host->paused.until, poll_arrivals, host);
		return;
	}
	host->polling = false;
	while (!list_empty(&host->arrivals))
		receive_range(host);
	run_host(host);
}

static void arrive(void *argument)
{
	struct packet *packet = argument;
	struct host *host = packet->to;

	list_add_tail(&packet->node, &host->arrivals);
	if (host->polling)
		return;
	host->polling = true;
	if (host->poll_delay)
		schedule(now + random_below(host->poll_delay), poll_arrivals, host);
	else
		poll_arrivals(host);
}

static void drop(struct packet *packet, const char *why)
{
	network_counts.faults++;
	draw(packet, why);
	free_packet(packet);
}

static void travel_with_faults(struct link *link, struct packet *packet)
{
	u64 delay = network.delay;

	if (chance(network.burst))
		link->burst_until = link->free_at + random_below(network.burst_len) * packet_time();
	if (link->free_at <= link->burst_until || chance(network.loss) ||
	    within(network.outage[link - links])) {
		drop(packet, "lost");
		return;
	}

	if (chance(network.duplicate)) {
		struct packet *copy = new_packet();

		*copy = *packet;
		network_counts.faults++;
		schedule(link->free_at + delay + random_below(network.late_by), arrive, copy);
	}
	if (chance(network.early))
		delay = 0;
	else if (chance(network.late))
		delay += 1 + random_below(network.late_by);
	network_counts.faults += delay != network.delay;
	draw(packet, delay == network.delay ? "" : delay ? "late" : "early");
	schedule(link->free_at + delay, arrive, packet);
}

/* As with netem, the limit counts a short packet like a long one when it comes. */
static void enqueue(void *argument)
{
	struct packet *packet = argument;
	struct link *link = &links[packet->to->responds];
	u64 waiting = (max(link->free_at, now) - now) / packet_time();

	network_counts.packets += !!packet->pkt.len;
	if (waiting >= network.queue) {
		network_counts.overflows += !!packet->pkt.len;
		drop(packet, "queue full");
		return;
	}
	packet->marked = network.mark_above && waiting >= network.mark_above && packet->pkt.len;
	link->free_at = max(link->free_at, now) + wire_time(packet->pkt.len, network.mbit);
	if (now < network.heal_at) {
		travel_with_faults(link, packet);
	} else {
		draw(packet, "");
		schedule(link->free_at + network.delay, arrive, packet);
	}
}

static void send_packet(struct host *host, struct packet *packet)
{
	u64 time;

	packet->to = host->peer;
	if (!network.card_mbit) {
		enqueue(packet);
		return;
	}
	time = wire_time(packet->pkt.len, network.card_mbit);
	host->card_free_at = max(host->card_free_at, now) + time;
	/* An exact beat would win every free place in a full queue. */
	schedule(host->card_free_at - random_below(time), enqueue, packet);
}

void host_send(struct host *host, const struct rxe_packet *pkt, u64 data)
{
	struct packet *packet = new_packet();

	*packet = (struct packet){ .pkt = *pkt, .data = data };
	packet->pkt.psn &= RXE_PSN_MASK;
	send_packet(host, packet);
}

void host_send_cnp(struct host *host)
{
	struct packet *packet;

	if (now < host->next_cnp_at)
		return;
	host->next_cnp_at = now + CNP_INTERVAL;
	packet = new_packet();
	*packet = (struct packet){ .cnp = true };
	send_packet(host, packet);
}
