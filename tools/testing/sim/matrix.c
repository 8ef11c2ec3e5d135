// SPDX-License-Identifier: GPL-2.0-only
/*
 * Goodput and fairness over a range of paths. Every row has floors, so a rule that
 * gains in one row cannot quietly lose in another.
 */
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "flow.h"
#include "sim.h"

#define ENDLESS_QUEUE	100000

struct row {
	const char *name;
	u32 mbit;
	u32 rtt_us;
	u32 queue;
	u32 flows;
	u32 ms;
	/* In percent: of the link at least, dropped at the queue at most, Jain's index at least. */
	double goodput, dropped, jain;
	struct network faults;
	u32 stagger_ms;		/* over which the flows start, before the measurement */
	enum peer requester, responder;
};

static const struct row rows[] = {
	{ "clean-100g-5us", 100000, 5, 1000, 1, 10, 90, 1 },
	{ "clean-10g-100us", 10000, 100, 1000, 1, 100, 90, 1 },
	{ "clean-1g-20ms", 1000, 20000, 2000, 1, 3000, 80, 1 },
	{ "clean-100m-100ms", 100, 100000, 1000, 1, 20000, 80, 2 },
	{ "shallow-1g-20ms", 1000, 20000, 200, 1, 5000, 25, 8 },
	{ "shallow-10g-100us", 10000, 100, 32, 1, 100, 90, 2 },
	{ "8-flows-200m", 200, 200, 200, 8, 4000, 90, 2, 80 },
	{ "32-flows-100m", 100, 200, 64, 32, 4000, 85, 5, 90 },
	{ "32-flows-100m-staggered", 100, 200, 64, 32, 4000, 85, 5, 90, .stagger_ms = 3000 },
	{ "32-flows-100m-long", 100, 200, 64, 32, 60000, 85, 5, 90 },
	{ "256-flows-100m", 100, 200, 64, 256, 20000, 85, 20, 55 },
	{ "64-flows-25g", 25000, 10, 128, 64, 300, 85, 2, 70 },
	{ "64-flows-25g-50us", 25000, 50, 64, 64, 300, 85, 7, 30 },
	{ "64-flows-25g-staggered", 25000, 10, 128, 64, 300, 85, 2, 70, .stagger_ms = 50 },
	{ "64-flows-25g-ecn", 25000, 10, 256, 64, 300, 85, 1, 90, { .mark_above = 40 } },
	{ "loss-0.1%-1g-2ms", 1000, 2000, ENDLESS_QUEUE, 1, 3000, 75, 0, 0,
	  { .loss = PERCENT / 10 } },
	{ "loss-1%-1g-200us", 1000, 200, ENDLESS_QUEUE, 1, 1000, 65, 0, 0, { .loss = PERCENT } },
	{ "loss-5%-1g-200us", 1000, 200, ENDLESS_QUEUE, 1, 1000, 20, 0, 0,
	  { .loss = 5 * PERCENT } },
	{ "loss-1%-100m-20ms", 100, 20000, ENDLESS_QUEUE, 1, 30000, 14, 0, 0, { .loss = PERCENT } },
	{ "bursts-1g-200us", 1000, 200, ENDLESS_QUEUE, 1, 1000, 80, 0, 0,
	  { .burst = PERCENT / 10, .burst_len = 16 } },
	{ "early-1%-1g-400us", 1000, 400, ENDLESS_QUEUE, 1, 1000, 90, 0, 0, { .early = PERCENT } },
	{ "late-1%-1g-400us", 1000, 400, ENDLESS_QUEUE, 1, 1000, 90, 0, 0,
	  { .late = PERCENT, .late_by = 400 * US } },
	{ "jitter-loss-1g-1ms", 1000, 1000, ENDLESS_QUEUE, 1, 2000, 10, 0, 0,
	  { .loss = PERCENT, .late = 100 * PERCENT, .late_by = 500 * US } },
	{ "loss-1%-to-strict", 1000, 200, ENDLESS_QUEUE, 1, 1000, 50, 0, 0, { .loss = PERCENT },
	  .responder = STRICT },
	{ "loss-1%-to-mainline", 1000, 200, ENDLESS_QUEUE, 1, 1000, 50, 0, 0, { .loss = PERCENT },
	  .responder = MAINLINE },
	{ "late-1%-from-strict", 1000, 400, ENDLESS_QUEUE, 1, 1000, 20, 0, 0,
	  { .late = PERCENT, .late_by = 200 * US }, .requester = STRICT },
};

static void start_flows(const struct row *row, enum opcode opcode, struct flow *flows)
{
	for (u32 i = 0; i < row->flows; i++) {
		flows[i].work = (struct workload){
			.opcodes = BIT(opcode),
			.min_packets = 64,
			.max_packets = 64,
			.depth = MAX_DEPTH,
			.signaled = 100 * PERCENT,
			.start_at = now + (u64)row->stagger_ms * MS * i / row->flows +
				    random_below(16 * packet_time()),
			.ooo_limit = RXE_MAX_WINDOW,
			.attr = { .timeout = 14, .retry_cnt = 7, .max_rd_atomic = 64 },
		};
		flow_start(&flows[i], i, row->requester, row->responder, 0);
		/* Hosts that answered in no time would keep in step with the queue. */
		flows[i].requester->poll_delay = min(2 * packet_time(), row->rtt_us * US / 8);
		flows[i].responder->poll_delay = flows[i].requester->poll_delay;
	}
}

static void run_for(u32 ms)
{
	u64 end = now + (u64)ms * MS;

	while (run_next_event(end))
		;
}

static bool run_row(const struct row *row, enum opcode opcode, const char *name)
{
	struct flow *flows = calloc(row->flows, sizeof(*flows));
	double sum = 0, squares = 0, goodput, dropped, jain;
	bool met;

	clock_reset(1);
	network_reset();
	network = row->faults;
	network.mbit = row->mbit;
	network.card_mbit = max(row->mbit, 10000);
	network.delay = row->rtt_us * US / 2;
	network.queue = row->queue;
	network.heal_at = U64_MAX;
	start_flows(row, opcode, flows);
	if (row->stagger_ms) {
		run_for(row->stagger_ms);
		network_counts = (struct network_counts){};
		for (u32 i = 0; i < row->flows; i++)
			flows[i].completed_packets = 0;
	}
	run_for(row->ms);

	for (u32 i = 0; i < row->flows; i++) {
		sum += flows[i].completed_packets;
		squares += (double)flows[i].completed_packets * flows[i].completed_packets;
		flow_end(&flows[i]);
	}
	free(flows);
	goodput = 100 * sum * packet_time() / MS / row->ms;
	dropped = 100.0 * network_counts.overflows / network_counts.packets;
	jain = 100 * sum * sum / row->flows / squares;
	met = goodput >= row->goodput && dropped <= row->dropped && jain >= row->jain;
	printf("%-32s %6.1f %4.0f %8.2f %4.0f %6.1f %4.0f %8.1f  %s\n", name, goodput, row->goodput,
	       dropped, row->dropped, jain, row->jain, 100 * (network_counts.packets / sum - 1),
	       met ? "met" : "MISSED");
	return met;
}

int run_matrix(const char *pattern)
{
	int matched = 0, missed = 0;

	printf("%-32s %11s %13s %11s %8s\n", "in percent, each with its goal", "of the link",
	       "dropped", "Jain", "extra");
	for (const struct row *row = rows; row < rows + ARRAY_SIZE(rows); row++) {
		for (enum opcode opcode = WRITE; opcode <= READ; opcode += READ - WRITE) {
			char name[64];

			snprintf(name, sizeof(name), "%s-%s", row->name,
				 opcode == READ ? "read" : "write");
			if (fnmatch(pattern, name, 0))
				continue;
			matched++;
			missed += !run_row(row, opcode, name);
		}
	}
	check(matched, "no row matches '%s'", pattern);
	return missed;
}
