// SPDX-License-Identifier: GPL-2.0-only
/* Tests of the ring buffer. */
#include "queue/ring.h"
#include "tests/fixture.h"

KUNIT_DEFINE_ACTION_WRAPPER(destroy_ring, rxe_ring_destroy, struct rxe_ring *);

static struct rxe_ring *make_ring(struct kunit *test, u32 capacity, size_t slot_size)
{
	struct rxe_ring *ring = kunit_kzalloc(test, sizeof(*ring), GFP_KERNEL);
	struct fixture *fixture = test->priv;
	struct rxe_id id = RXE_ID(to_rxe_dev(fixture->ibdev), "ring");

	KUNIT_ASSERT_NOT_NULL(test, ring);
	KUNIT_ASSERT_EQ(test, rxe_ring_create(ring, &id, capacity, slot_size, NULL, NULL), 0);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, destroy_ring, ring), 0);
	return ring;
}

static bool post(struct rxe_ring *ring, u32 value)
{
	u32 *slot = rxe_ring_vacant_slot(ring);

	if (slot) {
		*slot = value;
		rxe_ring_post(ring);
	}
	return slot;
}

static void has_the_librarys_layout(struct kunit *test)
{
	struct rxe_ring *ring = make_ring(test, 8, 48);
	const u8 *base = (u8 *)ring->buf;

	KUNIT_EXPECT_EQ(test, ring->buf->log2_elem_size, 6);
	KUNIT_EXPECT_EQ(test, ring->buf->index_mask, 15);
	KUNIT_EXPECT_EQ(test, (u8 *)rxe_ring_slot(ring, 0) - base, 384);
	KUNIT_EXPECT_EQ(test, (u8 *)rxe_ring_slot(ring, 17) - base, 384 + 64);
}

static void fills_and_wraps_in_order(struct kunit *test)
{
	struct rxe_ring *ring = make_ring(test, 3, sizeof(u32));
	u32 round, posted = 0, taken = 0;

	for (round = 0; round < 10; round++) {
		while (post(ring, posted))
			posted++;
		KUNIT_ASSERT_EQ(test, posted - taken, 3);
		KUNIT_ASSERT_EQ(test, rxe_ring_posted(ring), 3);
		KUNIT_EXPECT_EQ(test, *(u32 *)rxe_ring_slot(ring, ring->index), taken++);
		rxe_ring_consume(ring, 1);
		KUNIT_EXPECT_LE(test, ring->buf->consumer_index, ring->mask);
	}
}

static void ignores_a_scribbled_header(struct kunit *test)
{
	struct rxe_ring *ring = make_ring(test, 3, sizeof(u32));

	memset(ring->buf, 0xff, sizeof(*ring->buf));
	KUNIT_EXPECT_EQ(test, rxe_ring_posted(ring), 3);
	KUNIT_EXPECT_PTR_EQ(test, rxe_ring_slot(ring, U32_MAX), (void *)&ring->buf->data[12]);
	rxe_ring_consume(ring, 1);
	KUNIT_EXPECT_EQ(test, ring->buf->consumer_index, 1);
}

static void moves_to_another_size_in_order(struct kunit *test)
{
	struct rxe_ring *old = make_ring(test, 3, sizeof(u32));
	struct rxe_ring *new = make_ring(test, 100, sizeof(u32));
	u32 i;

	for (i = 0; i < 5; i++) {
		KUNIT_ASSERT_TRUE(test, post(old, i));
		if (i < 2)
			rxe_ring_consume(old, 1);
	}
	rxe_ring_copy(new, old, old->index, rxe_ring_posted(old));
	KUNIT_ASSERT_EQ(test, rxe_ring_posted(new), 3);
	for (i = 0; i < 3; i++)
		KUNIT_EXPECT_EQ(test, *(u32 *)rxe_ring_slot(new, i), i + 2);
}

static struct kunit_case ring_cases[] = {
	KUNIT_CASE(has_the_librarys_layout),
	KUNIT_CASE(fills_and_wraps_in_order),
	KUNIT_CASE(ignores_a_scribbled_header),
	KUNIT_CASE(moves_to_another_size_in_order),
	{}
};

static struct kunit_suite ring_suite = FIXTURE_SUITE("rxe_ring", ring_cases);

kunit_test_suite(ring_suite);
