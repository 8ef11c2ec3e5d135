// SPDX-License-Identifier: GPL-2.0-only
/* Every operation that moves bytes, with the bytes and their surroundings compared. */
#include "far.h"
#include "suites.h"

#define BUFFER_LEN	(MIB + 64 * KIB)
/* A batch is one UDP datagram, of at most 128 packets with a BTH and an ICRC each. */
#define BATCH_BYTES	65507
#define BATCH_PACKETS	128
#define PACKET_OVERHEAD	16
/* SRQs allow fewer SGEs than QPs; stay within both. */
#define MANY_SGES	27

struct operation {
	const char *name;
	enum ibv_qp_type type;
	enum ibv_wr_opcode opcode;
	enum ibv_wc_opcode completion;
};

static const struct operation operations[] = {
	{ "rc_send", IBV_QPT_RC, IBV_WR_SEND, IBV_WC_SEND },
	{ "rc_send_imm", IBV_QPT_RC, IBV_WR_SEND_WITH_IMM, IBV_WC_SEND },
	{ "rc_send_inv", IBV_QPT_RC, IBV_WR_SEND_WITH_INV, IBV_WC_SEND },
	{ "rc_write", IBV_QPT_RC, IBV_WR_RDMA_WRITE, IBV_WC_RDMA_WRITE },
	{ "rc_write_imm", IBV_QPT_RC, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RDMA_WRITE },
	{ "rc_read", IBV_QPT_RC, IBV_WR_RDMA_READ, IBV_WC_RDMA_READ },
	{ "uc_send", IBV_QPT_UC, IBV_WR_SEND, IBV_WC_SEND },
	{ "uc_send_imm", IBV_QPT_UC, IBV_WR_SEND_WITH_IMM, IBV_WC_SEND },
	{ "uc_write", IBV_QPT_UC, IBV_WR_RDMA_WRITE, IBV_WC_RDMA_WRITE },
	{ "uc_write_imm", IBV_QPT_UC, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RDMA_WRITE },
	{ "ud_send", IBV_QPT_UD, IBV_WR_SEND, IBV_WC_SEND },
	{ "ud_send_imm", IBV_QPT_UD, IBV_WR_SEND_WITH_IMM, IBV_WC_SEND },
};

static struct endpoint near;
static u8 *expected, *actual;

static bool is_send(const struct operation *op)
{
	return op->completion == IBV_WC_SEND;
}

static bool has_immediate(const struct operation *op)
{
	return op->opcode == IBV_WR_SEND_WITH_IMM || op->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

/* Cuts @len bytes into pieces, some of them empty, with odd gaps. Returns the span. */
static u32 scatter(struct layout *layout, u32 len, u32 count)
{
	u32 offset = 1 + random_below(4200);

	layout->count = count;
	for (u32 i = 0; i < count; i++) {
		u32 piece = i == count - 1 ? len : random_below(2 * len / (count - i) + 1);

		if (i < count - 1 && one_in(8))
			piece = 0;
		layout->piece[i].offset = offset;
		layout->piece[i].len = piece;
		offset += piece + 1 + random_below(64);
		len -= piece;
	}
	return offset + 64;
}

static void paint(u8 *image, u32 span, const struct layout *layout, const u8 *data, u32 len)
{
	memset(image, GUARD, span);
	for (u32 i = 0; i < layout->count; i++) {
		u32 piece = MIN(len, layout->piece[i].len);

		memcpy(image + layout->piece[i].offset, data, piece);
		data += piece;
		len -= piece;
	}
}

static void offer_receive(const struct operation *op, const struct layout *target)
{
	struct layout layout = {};

	if (op->type == IBV_QPT_UD) {
		layout.piece[0].offset = near.setup.buffer_len - GRH_LEN;
		layout.piece[layout.count++].len = GRH_LEN;
	}
	for (u32 i = 0; is_send(op) && i < target->count; i++)
		layout.piece[layout.count++] = target->piece[i];
	far_post_recv(&layout);
}

static void check_receive(const struct operation *op, const struct ibv_send_wr *wr, u32 len)
{
	struct ibv_wc wc = far_next_recv();

	CHECK_EQ(wc.opcode, is_send(op) ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM);
	CHECK_EQ(wc.byte_len, len + (op->type == IBV_QPT_UD ? GRH_LEN : 0));
	CHECK_EQ(!!(wc.wc_flags & IBV_WC_WITH_IMM), has_immediate(op));
	if (has_immediate(op) || op->opcode == IBV_WR_SEND_WITH_INV)
		CHECK_EQ(wc.imm_data, wr->imm_data);
	if (op->type == IBV_QPT_UD)
		CHECK_EQ(wc.src_qp, near.qp->qp_num);
}

/* Nothing acknowledges a UC write; a message behind it shows that it has landed. */
static void await_unreliable_write(void)
{
	far_post_recv(&(struct layout){});
	post_op(&near, IBV_WR_SEND, 0);
	SEND_DONE(&near);
	far_next_recv();
}

static void transfer(const struct operation *op, u32 len, u32 sges, u32 flags)
{
	bool reads = op->opcode == IBV_WR_RDMA_READ;
	bool receives = is_send(op) || has_immediate(op);
	const u8 *data = pattern(random_u64());
	struct ibv_sge list[MAX_SGE];
	struct layout local, remote;
	u32 local_span, remote_span;
	struct request rq;
	struct ibv_wc wc;

	step("%u bytes in %u SGEs at MTU %u", len, sges, mtu_bytes(near.setup.mtu));
	local_span = scatter(&local, len, sges);
	if (is_send(op))
		remote_span = scatter(&remote, len + RANDOM_OF(0, 0, 1, 100), sges);
	else
		remote_span = scatter(&remote, len, 1);
	paint(near.buffer, local_span, &local, data, reads ? 0 : len);
	paint(expected, remote_span, &remote, data, reads ? len : 0);
	far_store(0, expected, remote_span);
	if (receives)
		offer_receive(op, &remote);

	prepare(&rq, &near, op->opcode, len);
	layout_to_sges(&local, &near, list);
	rq.wr.sg_list = list;
	rq.wr.num_sge = sges;
	rq.wr.send_flags |= flags;
	rq.wr.imm_data = op->opcode == IBV_WR_SEND_WITH_INV ? far_open_window() : random_u64();
	if (!is_send(op))
		rq.wr.wr.rdma.remote_addr += remote.piece[0].offset;
	post(&near, &rq);
	if (flags & IBV_SEND_INLINE)
		memset(near.buffer, 0, local_span);

	wc = SEND_DONE(&near);
	CHECK_EQ(wc.opcode, op->completion);
	if (receives)
		check_receive(op, &rq.wr, len);
	else if (op->type == IBV_QPT_UC)
		await_unreliable_write();

	if (reads) {
		CHECK_EQ(wc.byte_len, len);
		paint(expected, local_span, &local, data, len);
		CHECK_BYTES(near.buffer, expected, local_span);
	} else {
		paint(expected, remote_span, &remote, data, len);
		far_load(0, actual, remote_span);
		CHECK_BYTES(actual, expected, remote_span);
	}
}

static void start(const struct setup *setup)
{
	expected = alloc_pages(setup->buffer_len);
	actual = alloc_pages(setup->buffer_len);
	far_connect(&near, setup);
}

static u32 longest(const struct operation *op, u32 len)
{
	return op->type == IBV_QPT_UD ? mtu_bytes(near.setup.mtu) : len;
}

static void boundaries(const struct operation *op, enum ibv_mtu mtu)
{
	/* A last packet with an extra header joins a batch only if 4 bytes short. */
	static const int nearby[] = { -4, -3, 0, 1 };
	struct setup setup = default_setup(op->type);
	u32 bytes = mtu_bytes(mtu);
	u32 batch = MIN(BATCH_BYTES / (bytes + PACKET_OVERHEAD), BATCH_PACKETS);
	const u32 packets[] = { 1, 2, 3, batch, batch + 1, batch + 2, 2 * batch + 1 };

	setup.mtu = mtu;
	setup.buffer_len = 192 * KIB;
	start(&setup);
	for (u32 len = 0; len <= 5; len++)
		transfer(op, len, 1, 0);
	for (size_t i = 0; i < ARRAY_SIZE(packets); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(nearby); j++) {
			u32 len = packets[i] * bytes + nearby[j];

			if (len <= longest(op, len))
				transfer(op, len, 1, 0);
		}
	}
}

static void mtu_256(const void *row)
{
	boundaries(row, IBV_MTU_256);
}

static void mtu_1024(const void *row)
{
	boundaries(row, IBV_MTU_1024);
}

static void mtu_4096(const void *row)
{
	boundaries(row, IBV_MTU_4096);
}

static void sges(const void *row)
{
	const struct operation *op = row;
	struct setup setup = default_setup(op->type);

	setup.sges = MANY_SGES;
	setup.buffer_len = 128 * KIB;
	start(&setup);
	for (u32 count = 2; count < MANY_SGES; count += 1 + count / 4) {
		transfer(op, random_below(2 * count), count, 0);
		transfer(op, random_below(longest(op, RANDOM_OF(5000, 80000))), count, 0);
	}
}

static void inline_data(const void *row)
{
	static const u32 lens[] = { 0, 1, 7, 16, 17, 255, 256, 257, 511, 512 };
	const struct operation *op = row;
	struct setup setup = default_setup(op->type);

	setup.inline_len = 512;
	setup.mtu = IBV_MTU_256;
	start(&setup);
	for (size_t i = 0; i < ARRAY_SIZE(lens); i++)
		transfer(op, lens[i], 1 + i % 3, IBV_SEND_INLINE);
}

static void psn_wrap(const void *row)
{
	const struct operation *op = row;
	struct setup setup = default_setup(op->type);

	/* In the middle of the first message, or between two datagrams */
	setup.psn = PSN_MASK - (op->type == IBV_QPT_UD ? 1 : 1 + random_below(70));
	setup.buffer_len = 128 * KIB;
	start(&setup);
	for (int i = 0; i < 3; i++)
		transfer(op, longest(op, 75 * KIB + i), 2, 0);
}

static void megabyte(const void *row)
{
	struct setup setup = default_setup(IBV_QPT_RC);

	setup.buffer_len = BUFFER_LEN;
	start(&setup);
	transfer(row, MIB + 3, 3, 0);
}

static void run_one(const char *kind, void (*fn)(const void *row), const struct operation *op)
{
	run_table(kind, fn, op, sizeof(*op), sizeof(*op));
}

void suite_data(void)
{
	RUN_TABLE(mtu_256, operations);
	RUN_TABLE(mtu_1024, operations);
	RUN_TABLE(mtu_4096, operations);
	RUN_TABLE(sges, operations);
	RUN_TABLE(psn_wrap, operations);
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		if (operations[i].opcode != IBV_WR_RDMA_READ)
			run_one("inline", inline_data, &operations[i]);
		if (operations[i].type == IBV_QPT_RC)
			run_one("megabyte", megabyte, &operations[i]);
	}
}
