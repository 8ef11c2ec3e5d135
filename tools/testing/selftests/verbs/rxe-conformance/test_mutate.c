// SPDX-License-Identifier: GPL-2.0-only
/*
 * Packets with right ICRCs and wrong fields, singly and in batches. The QP may
 * fail, but memory outside its grant stays unwritten and unsent, and all that
 * it sends is well-formed, which receiving it checks.
 */
#include "peer.h"
#include "suites.h"
#include "system.h"

#define GRANT_START	(16 * KIB)
#define GRANT_LEN	(32 * KIB)
#define MAX_RUN		8

static u32 next_psn, window_key;

static u64 awkward(u64 right)
{
	return RANDOM_OF(0, 1, right + 1, right - 1, right + 4, right - 8, right + GRANT_LEN,
			 right ^ BIT(random_below(64)), -1, 1U << 31, random_u64());
}

static void mutate(struct packet *p)
{
	switch (random_below(12)) {
	case 0:
		p->opcode = RANDOM_OF(random_below(0x20), random_below(0x100), p->opcode + 1, CNP);
		break;
	case 1:
		p->psn += RANDOM_OF(-1, -2, 1, 2, 100, BIT(23), BIT(23) - 1, random_u64());
		break;
	case 2:
		p->address = awkward(p->address);
		break;
	case 3:
		p->rkey = one_in(2) ? window_key : awkward(p->rkey);
		break;
	case 4:
		p->dma_len = awkward(p->dma_len);
		break;
	case 5:
		p->len = RANDOM_OF(0, 1, 8, MTU - 1, MTU, MTU + 1, random_below(4097));
		break;
	case 6:
		p->syndrome = random_u64();
		break;
	case 7:
		p->immediate = RANDOM_OF(window_key, subject.mr->rkey, random_u64());
		break;
	case 8:
		p->flush = random_u64();
		break;
	case 9:
		p->qpn = RANDOM_OF(0, 1, 0xffffff, p->qpn + 1);
		p->qkey = RANDOM_OF(QKEY, 0x80010000);
		break;
	case 10:
		p->pkey = random_u64();
		p->version = one_in(2);
		break;
	default:
		p->ack_request ^= 1;
		p->solicited = true;
	}
}

/* A message that would be right, as a request or as a response to what is pending. */
static u32 compose(struct packet *packets)
{
	u8 service = subject.setup.type == IBV_QPT_UC ? UC : 0;
	u8 first = RANDOM_OF(SEND_FIRST, WRITE_FIRST, READ_FIRST);
	u32 count = one_in(2) ? 1 : 2 + random_below(MAX_RUN - 1);
	u32 psn = first == READ_FIRST ? random_below(8) : next_psn;

	for (u32 i = 0; i < count; i++) {
		u8 opcode = first + (i ? 1 + (i == count - 1) : 0);

		if (count == 1)
			opcode = RANDOM_OF(SEND_ONLY, SEND_ONLY_IMM, SEND_ONLY_INV, WRITE_ONLY,
					   WRITE_ONLY_IMM, READ_REQUEST, READ_ONLY, ACKNOWLEDGE,
					   ATOMIC_ACKNOWLEDGE, COMPARE_SWAP, FETCH_ADD, FLUSH,
					   ATOMIC_WRITE);
		opcode = subject.setup.type == IBV_QPT_UD ? UD_SEND + i % 2 : service | opcode;
		packets[i] = packet_for(opcode, psn + i, MTU);
		packets[i].dma_len = count * MTU;
		packets[i].flush = 1;
		packets[i].ack_request = i == count - 1;
		if (opcode == ATOMIC_WRITE) {
			packets[i].dma_len = 8;
			packets[i].len = 8;
		}
		if (opcode == READ_REQUEST || opcode == FLUSH ||
		    (opcode >= ACKNOWLEDGE && opcode <= FETCH_ADD))
			packets[i].len = 0;
	}
	if (first != READ_FIRST)
		next_psn += count;
	return count;
}

static void send_mutated(bool batch)
{
	static u8 bytes[MAX_RUN * (MAX_PACKET + 64)];
	struct packet packets[MAX_RUN];
	u32 count = compose(packets);
	size_t len = 0, each = 0;

	for (u32 i = 0; i < count; i++) {
		size_t one;

		while (one_in(2 + count))
			mutate(&packets[i]);
		packets[i].psn = (packets[i].psn + subject.setup.psn) & PSN_MASK;
		one = packet_encode(&packets[i], bytes + len);
		if (one_in(30))
			bytes[len + random_below(BTH_LEN)] = random_u64();
		if (one_in(30))
			one = 1 + random_below(MIN(one, 48));

		/* A batch ends where the length changes. */
		if (len && (!batch || one != each)) {
			link_send(bytes, len, each);
			memmove(bytes, bytes + len, one);
			len = 0;
		}
		each = one;
		len += one;
	}
	link_send(bytes, len, each);
}

static void check_what_was_sent(void)
{
	static const u8 secret[16] = { [0 ... 15] = GUARD };
	struct packet packet;

	while (peer_poll(&packet, 0))
		CHECK(!memmem(packet.payload, packet.len, secret, sizeof(secret)));
}

static void reconnect(void)
{
	struct address address = peer_address();
	struct ibv_async_event event;

	while (readable(subject.context->async_fd, 0) &&
	       !ibv_get_async_event(subject.context, &event))
		ibv_ack_async_event(&event);
	endpoint_reset(&subject);
	endpoint_connect_under_fire(&subject, &address);
	next_psn = 0;
	for (int i = 0; i < 8; i++)
		post_recv(&subject, 0, MAX_RUN * MTU);
	if (subject.setup.type != IBV_QPT_RC)
		return;
	post_op(&subject, IBV_WR_RDMA_READ, RANDOM_OF(1, 2, 5) * MTU);
	post_op(&subject, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	post_op(&subject, IBV_WR_SEND, 2 * MTU);
}

static void play(const void *row, bool batch)
{
	struct setup setup = peer_setup(service_of(row));
	struct ibv_mw_bind bind;
	struct endpoint binder;
	struct address address;
	struct ibv_mw *mw;
	u8 *whole;

	peer_prepare(&setup);
	whole = subject.buffer;
	CHECK_EQ(ibv_dereg_mr(subject.mr), 0);
	subject.buffer = memset(whole + GRANT_START, 0, GRANT_LEN);
	subject.mr = register_range(&subject, 0, GRANT_LEN, setup.mr_access);

	setup.type = IBV_QPT_RC;
	address = peer_address();
	endpoint_sibling(&binder, &subject, &setup);
	endpoint_connect(&binder, &address);
	bind = (struct ibv_mw_bind){
		1, IBV_SEND_SIGNALED, { subject.mr, (uintptr_t)subject.buffer, 5000, ACCESS_REMOTE }
	};
	mw = ibv_alloc_mw(subject.pd, IBV_MW_TYPE_1);
	CHECK(mw && !ibv_bind_mw(binder.qp, mw, &bind));
	SEND_DONE(&binder);
	window_key = mw->rkey;

	for (u32 round = 0; round < 25 * options.scale; round++) {
		step("round %u", round);
		reconnect();
		for (int i = 0; i < 16 && qp_state(&subject) == IBV_QPS_RTS; i++)
			send_mutated(batch);
		check_what_was_sent();
	}
	peer_barrier();
	CHECK(untouched(whole, GRANT_START));
	CHECK(untouched(subject.buffer + GRANT_LEN, setup.buffer_len - GRANT_START - GRANT_LEN));
}

static void singly(const void *row)
{
	play(row, false);
}

static void in_batches(const void *row)
{
	need_batches();
	play(row, true);
}

static void junk_flood_is_bounded(void)
{
	const u32 batches = 300 * options.scale, per_batch = 60;
	u64 before;

	peer_start_default(IBV_QPT_RC);
	kernel_log();
	before = meminfo_kib("SUnreclaim:");
	for (u32 i = 0; i < batches; i++) {
		envelope.bad_icrc = one_in(2);
		link_send(pattern(i), per_batch * 64, 64);
		envelope.bad_icrc = false;
		if (i % 10 == 0)
			peer_check_quiet(i / 10);
	}
	CHECK_EQ(count_lines(kernel_log(), "rxe"), 0);
	/* KASAN's quarantine may keep a thirty-second of memory. */
	CHECK_LE(meminfo_kib("SUnreclaim:") - before, meminfo_kib("MemTotal:") / 16);
}

void suite_mutate(void)
{
	static const char *const services[] = { "rc", "uc", "ud" };

	RUN_TABLE(singly, services);
	RUN_TABLE(in_batches, services);
	RUN(junk_flood_is_bounded);
}
