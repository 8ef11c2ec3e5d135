// SPDX-License-Identifier: GPL-2.0-only
/* What a seed makes: a network, faults that end, and a few flows with work that ends. */
#include "driver.h"
#include "sim.h"

#define MAX_FLOWS	4
/*
 * Once the faults have ended, everything completes within the longest back-off, twice,
 * and so many loaded round trips for each PSN that was left.
 */
#define HEALING_TIME		(2 * SEC)
#define ROUND_TRIPS_PER_PSN	4
#define MIN_PSNS		64
/* The driver's default, and the longest that it waits for one retry unless a program asks. */
#define RETRY_GRACE		(30 * SEC)
#define MAX_RTO			SEC

static u64 delay;

/* Most scenarios have few kinds of fault, so that one kind cannot hide another's bugs. */
static u32 sometimes(u32 low, u32 high)
{
	return random_below(3) ? 0 : random_scale(low, high);
}

static struct period some_period(u64 rtt)
{
	u64 from = now + random_scale(rtt / 4, 30 * rtt);

	if (random_below(6))
		return (struct period){};
	return (struct period){ from, min(from + random_scale(rtt, 6 * SEC), network.heal_at) };
}

static u64 make_network(void)
{
	u64 rtt;

	network.mbit = random_scale(100, 100000);
	network.card_mbit = random_below(3) ? 0 : network.mbit << random_below(3);
	network.carries_data = true;
	delay = random_scale(5 * US, 100 * MS) / 2;
	network.queue = random_below(3) ? 100000 : random_scale(4, 256);
	network.mark_above = sometimes(2, 64);
	rtt = 2 * delay + packet_time();
	network.heal_at = random_below(8) ? now + random_scale(4 * rtt, max(100 * rtt, 8 * SEC)) :
					    now;
	allocation_failures = sometimes(PERCENT / 2, 20 * PERCENT);
	holding_failures = random_below(6) ? 0 : random_scale(10 * PERCENT, 200 * PERCENT);
	/* The hosts can still have their faults. */
	if (network.heal_at == now || !random_below(8))
		return rtt;

	network.loss = sometimes(PERCENT / 2, 40 * PERCENT);
	network.burst = sometimes(PERCENT / 4, 3 * PERCENT);
	network.burst_len = random_scale(2, 64);
	network.early = sometimes(PERCENT / 2, 30 * PERCENT);
	network.late = sometimes(PERCENT / 2, 30 * PERCENT);
	network.late_by = random_scale(rtt / 8, 8 * rtt);
	network.duplicate = sometimes(PERCENT / 2, 20 * PERCENT);
	network.outage[0] = some_period(rtt);
	network.outage[1] = random_below(2) ? network.outage[0] : some_period(rtt);
	return rtt;
}

static struct workload make_workload(u64 rtt)
{
	struct workload work = {
		.messages = random_scale(1, 48),
		.opcodes = random_below(2) ? BIT(OPCODES) - 1 : 1 + random_below(BIT(LOCAL) - 1),
		.min_packets = 1,
		.max_packets = random_scale(1, random_below(16) ? 48 : 1024),
		.depth = random_scale(1, MAX_DEPTH),
		.reads = MAX_DEPTH,
		.signaled = random_below(101) * PERCENT,
		.fenced = sometimes(5 * PERCENT, 50 * PERCENT),
		.start_at = now + random_below(2 * rtt),
		.think = sometimes(10 * PERCENT, 100 * PERCENT),
		.think_time = random_scale(rtt / 4, 4 * rtt + 2 * MS),
		.not_ready = sometimes(2 * PERCENT, 50 * PERCENT),
		.page_fault[0] = sometimes(PERCENT / 2, 10 * PERCENT),
		.page_fault[1] = sometimes(PERCENT / 2, 10 * PERCENT),
		.host_full = sometimes(PERCENT / 2, 10 * PERCENT),
		.stall_time = random_scale(rtt / 4, random_below(4) ? min(16 * rtt, SEC) : SEC),
		.drain = some_period(rtt),
		.attr = {
			.timeout = 8 + random_below(10),
			.retry_cnt = random_below(4) ? 7 : random_below(7),
			.min_rnr_timer = 1 + random_below(18),
			.rnr_retry = 6 + random_below(2),
			.max_rd_atomic = random_scale(1, 32),
		},
	};

	/* A program may connect with too high a max_rd_atomic, as long as it never uses it. */
	work.attr.max_dest_rd_atomic = work.attr.max_rd_atomic;
	if (!random_below(4)) {
		work.reads = random_scale(1, work.attr.max_rd_atomic);
		work.attr.max_dest_rd_atomic = work.reads;
	}
	/* A frozen file system makes a fault outlast all the retries of a QP. */
	if (!random_below(16)) {
		work.page_fault[1] = 10 * PERCENT;
		work.stall_time = SEC;
		work.attr.retry_cnt = random_below(7);
	}
	if (work.not_ready || work.page_fault[1])
		work.attr.rnr_retry = 7;
	if (!random_below(24))
		work.bad_message = 1 + random_below(work.messages);
	return work;
}

/* It wraps on the wire, in the driver's 32 bits, or not at all. */
static u32 some_psn(void)
{
	static const u32 wraps[] = { 0, RXE_PSN_MASK + 1, 1U << 31, 1000 };

	return wraps[random_below(ARRAY_SIZE(wraps))] - random_scale(1, 200);
}

static void start_flow(struct flow *flow, u32 index, u64 rtt, bool *all_ours)
{
	static const enum peer pairs[][2] = {
		{ OURS, OURS }, { OURS, OURS }, { OURS, STRICT }, { OURS, MAINLINE },
		{ OURS, TO_THE_END }, { STRICT, OURS }, { MAINLINE, OURS },
	};
	static const char *const names[] = { "ours", "strict", "mainline", "to the end" };
	const enum peer *pair = pairs[random_below(ARRAY_SIZE(pairs))];
	struct workload *work = &flow->work;

	*work = make_workload(rtt);
	if (pair[0] != OURS) {
		/* It has no window of its own, and its program must know the path. */
		network.queue = 100000;
		while ((4096ULL << work->attr.timeout) < 2 * rtt + 4096 * packet_time())
			work->attr.timeout++;
	} else if (pair[1] == OURS && !random_below(16)) {
		work->destroy_at = now + random_scale(rtt, 30 * rtt);
	} else if (!work->bad_message && !random_below(8)) {
		work->attr.timeout = 0;
	}
	work->same_device = pair[0] == OURS && pair[1] == OURS && !random_below(3);
	*all_ours &= pair[0] == OURS && pair[1] == OURS;

	flow_start(flow, index, pair[0], pair[1], some_psn());
	flow->requester->delay = delay;
	flow->responder->delay = delay;
	flow->requester->paused = some_period(rtt);
	flow->responder->paused = some_period(rtt);
	flow->requester->poll_delay = sometimes(US, 100 * US);
	flow->responder->poll_delay = sometimes(US, 100 * US);
	trace("%2u is %s to %s: %u messages, depth %u, %u reads, timeout %u, retry_cnt %u",
	      index, names[pair[0]], names[pair[1]], work->messages, work->depth,
	      work->attr.max_rd_atomic, work->attr.timeout, work->attr.retry_cnt);
}

static bool all_over(const struct flow *flows, u32 count)
{
	while (count--)
		if (!flow_is_over(&flows[count]))
			return false;
	return true;
}

/* How long a requester may go on retrying after its peer has stopped for good. */
static u64 time_to_give_up(const struct workload *work)
{
	u64 retries = (work->attr.retry_cnt + 2) * max(4096ULL << work->attr.timeout, MAX_RTO);

	return retries + (work->attr.retry_cnt == 7 && !work->same_device ? RETRY_GRACE : 0);
}

static void check_gave_up(void *argument)
{
	struct flow *flow = argument;

	check(flow_is_over(flow), "flow %u still retries, long after its peer was destroyed",
	      flow->requester->flow);
}

static u64 healing_time(const struct flow *flows, u32 count, u64 rtt)
{
	u64 psns = MIN_PSNS, waits = 0;

	for (const struct flow *flow = flows; flow < flows + count; flow++) {
		const struct workload *work = &flow->work;

		psns += (work->messages - flow->completed) * work->max_packets;
		waits = max(waits, (work->attr.retry_cnt + 2) *
				   max(4096ULL << work->attr.timeout, 4 * rtt) + work->stall_time);
		if (work->bad_message || work->destroy_at)
			waits += time_to_give_up(work);
		rtt += flow->requester->poll_delay + flow->responder->poll_delay;
	}
	return HEALING_TIME + waits + psns * ROUND_TRIPS_PER_PSN * (rtt + RXE_ACK_DELAY_NS);
}

/* The shortest wait for a probe is well above the round trip here, even with a queue. */
static void check_nothing_was_repeated(const struct flow *flows, u32 count)
{
	for (u32 i = 0; i < count; i++)
		check(!flows[i].naks &&
		      (!flows[i].retransmitted || flows[i].refused || flows[i].work.destroy_at),
		      "flow %u sent something twice on a faultless network", i);
}

void run_seed(u64 new_seed)
{
	static struct flow flows[MAX_FLOWS];
	bool all_ours = true;
	u64 rtt, limit;
	u32 count;

	clock_reset(new_seed);
	network_reset();
	rtt = make_network();
	count = random_below(4) ? 1 : 2 + random_below(MAX_FLOWS - 1);
	for (u32 i = 0; i < count; i++) {
		flows[i] = (struct flow){};
		start_flow(&flows[i], i, rtt, &all_ours);
		if (flows[i].work.destroy_at)
			schedule(max(flows[i].work.destroy_at, network.heal_at) + 2 * SEC +
				 time_to_give_up(&flows[i].work), check_gave_up, &flows[i]);
	}
	trace("%u Mbit/s, round trip %llu us, queue %u, faults for %llu us", network.mbit, rtt / US,
	      network.queue, (network.heal_at - now) / US);

	while (!all_over(flows, count) && run_next_event(network.heal_at))
		;
	limit = network.heal_at + healing_time(flows, count, rtt);
	while (!all_over(flows, count))
		check(run_next_event(limit), "it has not completed by %llu us", (limit - SEC) / US);

	if (network.heal_at == SEC && !network_counts.faults && all_ours &&
	    rtt + network_counts.packets * packet_time() < 10 * MS)
		check_nothing_was_repeated(flows, count);
	for (u32 i = 0; i < count; i++)
		flow_end(&flows[i]);
}
