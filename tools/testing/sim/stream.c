// SPDX-License-Identifier: GPL-2.0-only
/* Streams of messages over one path: what each flow delivers, and what the queue drops. */
#include <err.h>

#include "flow.h"
#include "sim.h"
#include "tcp.h"
#include "transport/rc/congestion.h"

#define MAX_FLOWS	256

/* Chances are in parts per million. The manual's page on the simulator describes these. */
static struct {
	u64 seed, mbit, card_mbit, rtt_us, rtt_classes, queue, mark_above;
	u64 loss, burst, burst_len, late, late_us, detour_us;
	u64 flows, tcp_every, min_rto_us, kib, depth, read, responder;
	u64 stagger_us, warm_up_us, measure_us, outage_us, bad_spell_us, step_us, patience_us;
} path = {
	.seed = 1, .mbit = 1000, .card_mbit = 10000, .rtt_us = 200, .rtt_classes = 1,
	.queue = 100000, .flows = 1, .min_rto_us = 200000, .kib = 64, .depth = MAX_DEPTH,
	.measure_us = 1000000, .step_us = 1000,
};

#define ROW(name)	{ #name, &path.name }

static struct host *senders[MAX_FLOWS];

void set_stream_setting(const char *name, u64 value)
{
	static const struct {
		const char *name;
		u64 *value;
	} settings[] = {
		ROW(seed), ROW(mbit), ROW(card_mbit), ROW(rtt_us), ROW(rtt_classes), ROW(queue),
		ROW(mark_above), ROW(loss), ROW(burst), ROW(burst_len), ROW(late), ROW(late_us),
		ROW(flows), ROW(tcp_every), ROW(min_rto_us), ROW(kib), ROW(depth), ROW(read),
		ROW(responder), ROW(stagger_us), ROW(warm_up_us), ROW(measure_us), ROW(outage_us),
		ROW(bad_spell_us), ROW(step_us), ROW(patience_us), ROW(detour_us),
	};

	for (u32 i = 0; i < ARRAY_SIZE(settings); i++) {
		if (!strcmp(settings[i].name, name)) {
			*settings[i].value = value;
			return;
		}
	}
	errx(2, "there is no setting '%s'", name);
}

static struct host *start_rdma(struct flow *flow, u32 index, u64 start_at)
{
	flow->work = (struct workload){
		.opcodes = BIT(path.read ? READ : WRITE),
		.min_packets = path.kib,
		.max_packets = path.kib,
		.depth = path.depth,
		.reads = MAX_DEPTH,
		.signaled = 100 * PERCENT,
		.start_at = start_at,
		.attr = {
			.timeout = 14,
			.retry_cnt = 7,
			.max_rd_atomic = MAX_DEPTH,
			.max_dest_rd_atomic = MAX_DEPTH,
		},
	};
	flow_start(flow, index, OURS, path.responder, 0);
	return flow->requester;
}

/* Flows 0 and 1 have the shortest round trip, 2 and 3 twice that, and so on in turn. */
static void start_flow(struct flow *flow, u32 index)
{
	u64 rtt = path.rtt_us * US << index / 2 % path.rtt_classes;
	struct tcp_settings tcp = {
		.message_len = path.kib * MTU,
		.depth = path.depth,
		.max_window = RXE_MAX_WINDOW * MTU,
		.min_rto = path.min_rto_us * US,
		.handshake_rtt = rtt + packet_time(),
		.start_at = now + path.stagger_us * US * random_below(1024) / 1024 +
			    random_below(16 * packet_time()),
		.from_responder = path.read,
	};
	bool is_tcp = path.tcp_every && !((index + 1) % path.tcp_every);
	struct host *sender = is_tcp ? tcp_start(&tcp, index) :
				       start_rdma(flow, index, tcp.start_at);

	sender->delay = rtt / 2;
	sender->peer->delay = rtt / 2;
	/* Hosts that answered in no time would keep in step with the queue. */
	sender->poll_delay = min(4 * packet_time(), rtt / 4);
	sender->peer->poll_delay = sender->poll_delay;
	senders[index] = sender;
}

static void run_for(u64 us)
{
	u64 end = now + us * US;

	while (run_next_event(end))
		;
	now = end;
}

static u64 delivered_by(u32 index)
{
	return senders[index]->ops->delivered(senders[index]);
}

static u64 delivered_by_all(void)
{
	u64 sum = 0;

	for (u32 i = 0; i < path.flows; i++)
		sum += delivered_by(i);
	return sum;
}

/* After @us of @loss, prints when the first step begins that delivers half of @bytes_per_step. */
static void recover(const char *name, u32 loss, u64 us, u64 bytes_per_step)
{
	u64 waited = 0, before;

	network.loss = loss;
	run_for(us);
	network.loss = path.loss;
	for (; waited < path.patience_us; waited += path.step_us) {
		before = delivered_by_all();
		run_for(path.step_us);
		if (2 * (delivered_by_all() - before) >= bytes_per_step)
			break;
	}
	printf(", \"%s\": %llu", name, waited);
}

static void check_settings(void)
{
	if (!path.mbit || !path.rtt_us || !path.rtt_classes || path.rtt_classes > 8 ||
	    !path.queue || !path.kib || path.kib > SZ_1M || !path.measure_us || !path.step_us ||
	    path.responder > TO_THE_END)
		errx(2, "a setting is 0, or too large");
	if (!path.flows || path.flows > MAX_FLOWS || !path.depth || path.depth > MAX_DEPTH)
		errx(2, "flows must be 1 to %u, and depth 1 to %u", MAX_FLOWS, MAX_DEPTH);
}

void run_streams(void)
{
	static struct flow flows[MAX_FLOWS];
	u64 before[MAX_FLOWS], per_step;

	check_settings();
	clock_reset(path.seed);
	network = (struct network){
		.mbit = path.mbit,
		.card_mbit = path.card_mbit,
		.queue = path.queue,
		.mark_above = path.mark_above,
		.loss = path.loss,
		.burst = path.burst,
		.burst_len = path.burst_len,
		.late = path.late,
		.late_by = path.late_us * US,
		.heal_at = U64_MAX,
	};
	for (u32 i = 0; i < path.flows; i++)
		start_flow(&flows[i], i);
	run_for(path.stagger_us + path.warm_up_us);

	network_counts = (struct network_counts){};
	for (u32 i = 0; i < path.flows; i++) {
		before[i] = delivered_by(i);
		senders[i]->delay += path.detour_us * US;
	}
	per_step = delivered_by_all();
	run_for(path.measure_us);
	per_step = (double)(delivered_by_all() - per_step) * path.step_us / path.measure_us;

	printf("{\"packets\": %llu, \"dropped\": %llu, \"bytes\": [", network_counts.packets,
	       network_counts.overflows);
	for (u32 i = 0; i < path.flows; i++)
		printf("%s%llu", i ? ", " : "", delivered_by(i) - before[i]);
	printf("]");
	if (path.outage_us)
		recover("after_outage_us", 100 * PERCENT, path.outage_us, per_step);
	if (path.bad_spell_us)
		recover("after_bad_spell_us", 30 * PERCENT, path.bad_spell_us, per_step);
	printf("}\n");

	for (u32 i = 0; i < path.flows; i++) {
		if (flows[i].requester)
			flow_end(&flows[i]);
		else
			senders[i]->ops->free(senders[i]);
	}
}
