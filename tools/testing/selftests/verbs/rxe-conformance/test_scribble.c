// SPDX-License-Identifier: GPL-2.0-only
/*
 * A process that rewrites its rings while the kernel reads them. Its own QPs
 * may fail in any way; a bystander on the same devices must notice nothing.
 */
#include <pthread.h>
#include <sched.h>

#include "ring.h"
#include "suites.h"
#include "system.h"

#define MARGIN	(16 * KIB)

static struct endpoint a, b, bystander_a, bystander_b;
static bool stop;

static u32 awkward_word(void)
{
	return RANDOM_OF(0, 1, random_below(40), random_below(5000), 1U << 31, -1, -8,
			 1U << random_below(32), random_u64(), a.mr->lkey, b.mr->lkey,
			 bystander_a.mr->lkey, bystander_b.mr->lkey);
}

static void scribble_on(const struct ring *ring)
{
	u32 recent = ring->shared->consumer_index + random_below(4);
	u32 *slot = ring_slot(ring, recent);
	u32 *word = slot + random_below(MIN(ring->slot_len, 256) / sizeof(u32));
	u32 *header = (u32 *)ring->shared;

	if (one_in(12))
		word = header + RANDOM_OF(0, 1, 32, 32, 64, 64);
	__atomic_store_n(word, awkward_word(), __ATOMIC_RELAXED);
}

static void scribble_once(void)
{
	struct endpoint *ep = one_in(2) ? &a : &b;

	scribble_on((void *)RANDOM_OF((uintptr_t)&a.send_ring, (uintptr_t)&a.send_ring,
				      (uintptr_t)&b.recv_ring, (uintptr_t)&ep->send_cq_ring,
				      (uintptr_t)&ep->recv_cq_ring));
}

static void *scribble_away(void *unused)
{
	stay_on_cpu(!sched_getcpu());
	while (!__atomic_load_n(&stop, __ATOMIC_RELAXED)) {
		scribble_once();
		if (one_in(8))
			usleep(100);
	}
	return NULL;
}

static void mend(const struct ring *ring, bool kernel_consumes)
{
	ring->shared->index_mask = ring->mask;
	ring->shared->log2_elem_size = ffs(ring->slot_len) - 1;
	if (!kernel_consumes)
		ring->shared->consumer_index = ring->shared->producer_index & ring->mask;
}

/* Goes round the library, which believes what the rings say. */
static void restart(struct endpoint *ep)
{
	set_qp_state(ep, IBV_QPS_RESET);
	mend(&ep->send_ring, true);
	mend(&ep->recv_ring, true);
	mend(&ep->send_cq_ring, false);
	mend(&ep->recv_cq_ring, false);
	endpoint_to_init(ep);
}

static void keep_busy(void)
{
	for (int i = 0; i < 12; i++) {
		u32 opcode = a.setup.type == IBV_QPT_UD ? IBV_WR_SEND : random_below(16);
		bool word = is_atomic(opcode) || opcode == IBV_WR_ATOMIC_WRITE;

		if (!one_in(20) && opcode > IBV_WR_ATOMIC_FETCH_AND_ADD && opcode < WR_FLUSH)
			opcode = IBV_WR_SEND;
		recv_slot(&b, 8 * KIB);
		ring_publish(&b.recv_ring);
		send_slot(&a, opcode, word ? 8 : random_below(RANDOM_OF(64, 1000, 8000)));
		if (one_in(3))
			scribble_once();
		ring_publish(&a.send_ring);
		doorbell(&a);
	}
}

static void confine(struct endpoint *ep)
{
	CHECK_EQ(ibv_dereg_mr(ep->mr), 0);
	ep->buffer += MARGIN;
	ep->mr = register_range(ep, 0, ep->setup.buffer_len - 2 * MARGIN, ep->setup.mr_access);
}

static bool margins_untouched(const struct endpoint *ep)
{
	return untouched(ep->buffer - MARGIN, MARGIN) &&
	       untouched(ep->buffer + ep->setup.buffer_len - 2 * MARGIN, MARGIN);
}

static void rings(const void *row)
{
	struct setup setup = default_setup(service_of(row));
	pthread_t thread;

	pair_open_default(&bystander_a, &bystander_b, IBV_QPT_RC);
	memset(bystander_a.buffer, 0x11, bystander_a.setup.buffer_len);
	setup.map_rings = true;
	endpoint_open(&a, options.near_device, &setup);
	endpoint_open(&b, options.far_device, &setup);
	confine(&a);
	confine(&b);
	memcpy(a.buffer, pattern(0), 8 * KIB);

	CHECK(!pthread_create(&thread, NULL, scribble_away, NULL));
	for (u32 round = 0; round < 100 * options.scale; round++) {
		struct address of_a = endpoint_address(&a), of_b = endpoint_address(&b);

		step("round %u", round);
		endpoint_connect_under_fire(&a, &of_b);
		endpoint_connect_under_fire(&b, &of_a);
		keep_busy();
		if (round % 10 == 0)
			pair_check_works(&bystander_a, &bystander_b);
		restart(&a);
		restart(&b);
	}
	__atomic_store_n(&stop, true, __ATOMIC_RELAXED);
	CHECK(!pthread_join(thread, NULL));

	CHECK(margins_untouched(&a) && margins_untouched(&b));
	CHECK(untouched(bystander_b.buffer + 3000, bystander_b.setup.buffer_len - 3000));
	EXPECT_NO_EVENT(&bystander_a);
	EXPECT_NO_EVENT(&bystander_b);
}

static void resize_with_wild_indices(void)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = 20, .max_sge = 2 } };
	struct ring ring;

	pair_open_default(&a, &b, IBV_QPT_RC);
	for (u32 i = 0; i < 40 * options.scale; i++) {
		struct ibv_srq_attr attr = { .max_wr = 1 + random_below(100) };
		struct ibv_srq *srq;
		struct ibv_cq *cq;
		int error;

		rings_claim(NULL, 0);
		cq = ibv_create_cq(a.context, 20, NULL, NULL, 0);
		rings_claim(&ring, 1);
		ring.shared->consumer_index = random_u64();
		ring.shared->producer_index = random_u64();
		ring.shared->index_mask = random_u64();
		error = ibv_resize_cq(cq, attr.max_wr);
		CHECK(!error || error == EINVAL);
		CHECK_EQ(ibv_destroy_cq(cq), 0);

		rings_claim(NULL, 0);
		srq = ibv_create_srq(a.pd, &init);
		rings_claim(&ring, 1);
		ring.shared->consumer_index = random_u64();
		ring.shared->producer_index = random_u64();
		ring.shared->log2_elem_size = random_u64();
		error = ibv_modify_srq(srq, &attr, IBV_SRQ_MAX_WR);
		CHECK(!error || error == EINVAL);
		CHECK_EQ(ibv_destroy_srq(srq), 0);
	}
	pair_check_works(&a, &b);
}

void suite_scribble(void)
{
	static const char *const services[] = { "rc", "uc", "ud" };

	RUN_TABLE(rings, services);
	RUN(resize_with_wild_indices);
}
