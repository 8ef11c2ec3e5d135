// SPDX-License-Identifier: GPL-2.0-only
#include <sched.h>

#include "peer.h"
#include "system.h"

struct endpoint subject;
u32 peer_qpn;
bool peer_is_mainline;

static u32 first_unseen_psn;
/* A message has ended without AckReq. The subject may acknowledge it at any time. */
static bool ack_is_optional;

struct setup peer_setup(enum ibv_qp_type type)
{
	struct setup setup = default_setup(type);

	setup.timeout = 0;
	if (one_in(2))
		setup.psn = PSN_MASK - random_below(4);
	return setup;
}

struct address peer_address(void)
{
	return (struct address){ envelope.source, peer_qpn, PEER_RKEY, PEER_ADDRESS };
}

void peer_prepare(const struct setup *setup)
{
	/* Packets sent from two CPUs could overtake each other in the backlog queues. */
	stay_on_cpu(sched_getcpu());
	endpoint_open(&subject, options.peer_device, setup);
	link_open(&subject.gid);
	/* Tells this case's packets from an earlier one's. */
	peer_qpn = 0x800000 | getpid() << 1;
}

void peer_start(const struct setup *setup)
{
	struct address address;

	peer_prepare(setup);
	address = peer_address();
	endpoint_connect(&subject, &address);
}

void peer_start_default(enum ibv_qp_type type)
{
	struct setup setup = peer_setup(type);

	peer_start(&setup);
}

const u8 *message(u32 offset)
{
	return pattern(1) + offset;
}

struct packet packet_for(u8 opcode, u32 psn, u32 len)
{
	return (struct packet){
		.opcode = opcode,
		.migrated = !peer_is_mainline,
		.pkey = 0xffff,
		.qpn = subject.qp->qp_num,
		.psn = psn,
		.address = (uintptr_t)subject.buffer,
		.rkey = subject.mr->rkey,
		.dma_len = len,
		.syndrome = ACK,
		.qkey = QKEY,
		.source_qpn = peer_qpn,
		.immediate = IMMEDIATE,
		.payload = message(psn * MTU % MIB),
		.len = len,
	};
}

static bool ends_a_message(u8 opcode)
{
	return (opcode >= SEND_LAST && opcode <= SEND_ONLY_IMM) ||
	       (opcode >= WRITE_LAST && opcode <= WRITE_ONLY_IMM);
}

void peer_send_batch(const struct packet *packets, u32 count)
{
	static u8 bytes[MAX_DATAGRAM + MAX_PACKET];
	size_t len = 0, each = 0;

	for (u32 i = 0; i < count; i++) {
		struct packet packet = packets[i];

		CHECK_EQ(len, i * each);
		ack_is_optional |= !packet.ack_request && ends_a_message(packet.opcode);
		packet.psn = (packet.psn + subject.setup.psn) & PSN_MASK;
		len += packet_encode(&packet, bytes + len);
		each = each ?: len;
		CHECK_LE(len, MIN((i + 1) * each, MAX_DATAGRAM));
	}
	link_send(bytes, len, each);
}

void peer_send(const struct packet *packet)
{
	peer_send_batch(packet, 1);
}

void peer_put(u8 opcode, u32 psn, u32 len)
{
	struct packet packet = packet_for(opcode, psn, len);

	peer_send(&packet);
}

void peer_ask(u8 opcode, u32 psn, u32 len)
{
	struct packet packet = packet_for(opcode, psn, len);

	packet.ack_request = true;
	peer_send(&packet);
}

void peer_write_first(u32 psn, u32 total_len)
{
	u8 service = subject.setup.type == IBV_QPT_UC ? UC : 0;
	struct packet packet = packet_for(service | WRITE_FIRST, psn, MTU);

	packet.dma_len = total_len;
	peer_send(&packet);
}

void peer_read(u32 psn, u32 offset, u32 len)
{
	struct packet packet = packet_for(READ_REQUEST, psn, 0);

	packet.address += offset;
	packet.dma_len = len;
	packet.ack_request = true;
	peer_send(&packet);
}

void peer_answer(u8 syndrome, u32 psn)
{
	struct packet packet = packet_for(ACKNOWLEDGE, psn, 0);

	packet.syndrome = syndrome;
	peer_send(&packet);
}

bool peer_poll(struct packet *packet, int timeout_ms)
{
	do {
		if (!link_receive(packet, timeout_ms))
			return false;
	} while (packet->qpn != peer_qpn);
	if (packet->opcode != CNP)
		packet->psn = (packet->psn - subject.setup.psn) & PSN_MASK;
	return true;
}

static bool is_request(const struct packet *packet)
{
	return packet->opcode != CNP &&
	       (packet->opcode < READ_FIRST || packet->opcode > ATOMIC_ACKNOWLEDGE);
}

/* Notes the PSNs that a request covers, and tells whether they were seen before. */
static bool seen_before(const struct packet *packet)
{
	u32 count = packet->opcode == READ_REQUEST ? MAX(howmany(packet->dma_len, MTU), 1) : 1;

	if (!is_request(packet))
		return false;
	if (packet->psn < first_unseen_psn)
		return true;
	first_unseen_psn = packet->psn + count;
	return false;
}

static struct packet next_at(const char *where, bool only_new)
{
	u64 since = now_ms();
	struct packet packet;

	do {
		if (now_ms() - since > PATIENCE_MS || !peer_poll(&packet, PATIENCE_MS))
			fail_at(where, "gave up waiting for a packet");
	} while (seen_before(&packet) && only_new);
	return packet;
}

struct packet peer_next(void)
{
	return next_at(HERE, false);
}

struct packet peer_next_new(void)
{
	return next_at(HERE, true);
}

struct packet peer_next_past_faults(void)
{
	struct packet packet;

	do
		packet = peer_next();
	while (packet.opcode == ACKNOWLEDGE && (packet.syndrome & 0xe0) == RNR_NAK);
	return packet;
}

void peer_discard(void)
{
	struct packet packet;

	while (peer_poll(&packet, 0))
		seen_before(&packet);
}

struct packet expect_packet_at(const char *where, u8 opcode, u32 psn)
{
	struct packet packet;

	do
		packet = next_at(where, true);
	while (ack_is_optional && packet.opcode == ACKNOWLEDGE && packet.syndrome == ACK &&
	       packet.psn < psn);

	if (packet.opcode != opcode || packet.psn != psn)
		fail_at(where, "got opcode %#x, PSN %u, syndrome %#x; expected %#x, PSN %u",
			packet.opcode, packet.psn, packet.syndrome, opcode, psn);
	return packet;
}

struct packet expect_answer_at(const char *where, u8 syndrome, u32 psn)
{
	struct packet packet = expect_packet_at(where, ACKNOWLEDGE, psn);

	check_equal_at(where, "the syndrome", packet.syndrome, syndrome);
	return packet;
}

struct packet expect_resend_at(const char *where, u32 psn)
{
	u64 since = now_ms();
	struct packet packet;

	do {
		if (now_ms() - since > PATIENCE_MS)
			fail_at(where, "PSN %u was not sent again", psn);
		packet = next_at(where, false);
	} while (!is_request(&packet) || packet.psn != psn);
	return packet;
}

void peer_check_quiet(u32 psn)
{
	peer_ask(WRITE_ONLY, psn, 0);
	EXPECT_ANSWER(ACK, psn);
}

void peer_barrier(void)
{
	struct setup setup = peer_setup(IBV_QPT_UD);
	struct address address = peer_address();
	struct packet packet = packet_for(UD_SEND, 0, 0);
	static struct endpoint witness;

	if (!witness.qp) {
		endpoint_sibling(&witness, &subject, &setup);
		endpoint_connect(&witness, &address);
		witness.buffer = alloc_pages(GRH_LEN);
		witness.mr = register_range(&witness, 0, GRH_LEN, IBV_ACCESS_LOCAL_WRITE);
	}
	post_recv(&witness, 0, GRH_LEN);
	packet.qpn = witness.qp->qp_num;
	peer_send(&packet);
	RECV_DONE(&witness);
}
