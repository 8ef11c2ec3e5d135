// SPDX-License-Identifier: GPL-2.0-only
/* Packets that are dropped: counted and traced by reason, never logged, answered or obeyed. */
#include "peer.h"
#include "suites.h"
#include "system.h"

struct drop {
	const char *name;
	const char *reason;
	enum ibv_qp_type type;
	/* Returns false if it has sent the packet itself. */
	bool (*spoil)(struct packet *packet);
};

static bool send_cut(const struct packet *packet, size_t len)
{
	u8 bytes[MAX_PACKET];

	packet_encode(packet, bytes);
	link_send(bytes, len, len);
	return false;
}

static bool no_bth(struct packet *packet)
{
	return send_cut(packet, BTH_LEN - 4);
}

static bool no_reth(struct packet *packet)
{
	return send_cut(packet, BTH_LEN + 12);
}

static bool more_pad_than_payload(struct packet *packet)
{
	packet->len = 1;
	return send_cut(packet, BTH_LEN + 16);
}

static bool icrc(struct packet *packet)
{
	envelope.bad_icrc = true;
	return true;
}

static bool version(struct packet *packet)
{
	packet->version = 1;
	return true;
}

static bool opcode(struct packet *packet)
{
	packet->opcode = RANDOM_OF(0x15, 0x1f, UC | READ_REQUEST, 0x44, 0x60, 0xff);
	return true;
}

static bool pkey(struct packet *packet)
{
	packet->pkey = 0x8001;
	return true;
}

static bool qkey(struct packet *packet)
{
	packet->qkey++;
	return true;
}

static bool qp_0(struct packet *packet)
{
	packet->qpn = 0;
	return true;
}

static bool unknown_qp(struct packet *packet)
{
	packet->qpn += 1000;
	return true;
}

static bool other_service(struct packet *packet)
{
	packet->opcode = subject.setup.type == IBV_QPT_RC ? UC | WRITE_ONLY : WRITE_ONLY;
	return true;
}

static bool qp_in_init(struct packet *packet)
{
	static struct endpoint idle;

	endpoint_sibling(&idle, &subject, &subject.setup);
	packet->qpn = idle.qp->qp_num;
	return true;
}

static bool stranger(struct packet *packet)
{
	envelope.source.raw[15]++;
	return true;
}

/* The host has this address, but on another interface. */
static bool foreign_destination(struct packet *packet)
{
	envelope.destination.raw[15] += 8;
	return true;
}

static bool as_it_is(struct packet *packet)
{
	return true;
}

static bool over_the_buffer(struct packet *packet)
{
	post_recv(&subject, 0, GRH_LEN + packet->len - 1);
	return true;
}

static bool rkey(struct packet *packet)
{
	packet->rkey ^= 1;
	return true;
}

static bool without_first(struct packet *packet)
{
	*packet = packet_for(UC | WRITE_LAST, 5, 64);
	return true;
}

static bool unasked_response(struct packet *packet)
{
	packet->opcode = READ_ONLY;
	return true;
}

#define DROP(type, spoil, reason) { #type "_" #spoil, reason, IBV_QPT_##type, spoil }

static const struct drop drops[] = {
	DROP(RC, no_bth, "bad_length"),
	DROP(RC, no_reth, "bad_length"),
	DROP(RC, more_pad_than_payload, "bad_length"),
	DROP(RC, icrc, "bad_icrc"),
	DROP(UC, icrc, "bad_icrc"),
	DROP(UD, icrc, "bad_icrc"),
	DROP(RC, version, "bad_version"),
	DROP(RC, opcode, "bad_opcode"),
	DROP(RC, pkey, "bad_pkey"),
	DROP(UD, qkey, "bad_qkey"),
	DROP(RC, qp_0, "no_qp"),
	DROP(RC, unknown_qp, "no_qp"),
	DROP(RC, other_service, "wrong_service"),
	DROP(UC, other_service, "wrong_service"),
	DROP(UD, other_service, "wrong_service"),
	DROP(RC, qp_in_init, "wrong_state"),
	DROP(RC, stranger, "wrong_address"),
	DROP(UC, stranger, "wrong_address"),
	DROP(UD, foreign_destination, "no_gid"),
	DROP(UD, as_it_is, "no_receive"),
	DROP(UD, over_the_buffer, "too_long"),
	DROP(UC, rkey, "bad_request"),
	DROP(UC, without_first, "out_of_sequence"),
	DROP(RC, unasked_response, "stale_response"),
};

static void dropped(const void *row)
{
	const struct drop *drop = row;
	const char *name = text("drop_%s", drop->reason);
	u64 before = counter(options.peer_device, name);
	struct ibv_port_attr port, old_port;
	struct envelope usual;
	struct packet packet;

	peer_start_default(drop->type);
	CHECK_EQ(ibv_query_port(subject.context, 1, &old_port), 0);
	kernel_log();
	trace_start("rxe:drop");
	usual = envelope;
	packet = packet_for(drop->type == IBV_QPT_UC ? UC | WRITE_ONLY : WRITE_ONLY, 0, 64);
	if (drop->type == IBV_QPT_UD)
		packet.opcode = UD_SEND;
	packet.ack_request = true;
	if (drop->spoil(&packet))
		peer_send(&packet);
	envelope = usual;

	AWAIT_TRACE("drop: %s: .*reason=%s$", options.peer_device, drop->reason);
	CHECK_EQ(counter(options.peer_device, name) - before, 1);
	CHECK_EQ(ibv_query_port(subject.context, 1, &port), 0);
	CHECK_EQ(port.bad_pkey_cntr - old_port.bad_pkey_cntr, drop->spoil == pkey);
	CHECK_EQ(port.qkey_viol_cntr - old_port.qkey_viol_cntr, drop->spoil == qkey);
	if (drop->type == IBV_QPT_RC)
		peer_check_quiet(0);
	CHECK(untouched(subject.buffer, MTU));
	CHECK(cq_is_empty(subject.recv_cq));
	CHECK_EQ(qp_state(&subject), IBV_QPS_RTS);
	CHECK_EQ(count_lines(kernel_log(), "rxe"), 0);
}

void suite_drops(void)
{
	RUN_TABLE(dropped, drops);
}
