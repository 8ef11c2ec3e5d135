// SPDX-License-Identifier: GPL-2.0-only
/* The congestion window. */
#include <kunit/test.h>

#include "transport/congestion.h"

/* Acknowledges one full window, starting just below the wrap. */
static void ack_window(struct rxe_congestion *cc, u32 *psn)
{
	u32 end = *psn + cc->window;

	rxe_congestion_acked(cc, *psn, end, end);
	*psn = end;
}

static void doubles_up_to_its_limit(struct kunit *test)
{
	struct rxe_congestion cc;
	u32 i, psn = U32_MAX - 10;

	rxe_congestion_init(&cc);
	ack_window(&cc, &psn);
	KUNIT_EXPECT_EQ(test, cc.window, 2 * RXE_INITIAL_WINDOW);
	for (i = 0; i < 20; i++)
		ack_window(&cc, &psn);
	KUNIT_EXPECT_EQ(test, cc.window, RXE_MAX_WINDOW);
}

static void does_not_grow_unused(struct kunit *test)
{
	struct rxe_congestion cc;
	u32 psn;

	rxe_congestion_init(&cc);
	for (psn = 0; psn < 1000; psn++)
		rxe_congestion_acked(&cc, psn, psn + 1, psn + 1);
	KUNIT_EXPECT_EQ(test, cc.window, RXE_INITIAL_WINDOW);
}

static void shrinks_once_per_window(struct kunit *test)
{
	struct rxe_congestion cc;
	u32 reduced;

	rxe_congestion_init(&cc);
	rxe_congestion_marked(&cc, 64);
	reduced = cc.window;
	KUNIT_EXPECT_LT(test, reduced, RXE_INITIAL_WINDOW);
	rxe_congestion_marked(&cc, 70);
	rxe_congestion_lost(&cc, 70);
	KUNIT_EXPECT_EQ(test, cc.window, reduced);

	rxe_congestion_acked(&cc, 64, 65, 70);
	rxe_congestion_marked(&cc, 70);
	KUNIT_EXPECT_LT(test, cc.window, reduced);
}

static void loss_behind_a_queue_costs_more(struct kunit *test)
{
	struct rxe_congestion lossy, queued;
	int i;

	rxe_congestion_init(&lossy);
	rxe_congestion_measured(&lossy, 200);
	queued = lossy;
	for (i = 0; i < 8; i++) {
		rxe_congestion_measured(&lossy, 250);
		rxe_congestion_measured(&queued, 8000);
	}
	rxe_congestion_lost(&lossy, 0);
	rxe_congestion_lost(&queued, 0);
	KUNIT_EXPECT_LT(test, lossy.window, RXE_INITIAL_WINDOW);
	KUNIT_EXPECT_LT(test, queued.window, lossy.window);
}

static void starts_slowly_after_timeouts(struct kunit *test)
{
	struct rxe_congestion cc;
	u32 threshold, psn = 0;

	rxe_congestion_init(&cc);
	rxe_congestion_timed_out(&cc);
	threshold = cc.threshold;
	rxe_congestion_timed_out(&cc);
	KUNIT_EXPECT_EQ(test, cc.window, RXE_MIN_WINDOW);
	KUNIT_EXPECT_EQ(test, cc.threshold, threshold);
	ack_window(&cc, &psn);
	KUNIT_EXPECT_EQ(test, cc.window, 2 * RXE_MIN_WINDOW);
}

static struct kunit_case congestion_cases[] = {
	KUNIT_CASE(doubles_up_to_its_limit),
	KUNIT_CASE(does_not_grow_unused),
	KUNIT_CASE(shrinks_once_per_window),
	KUNIT_CASE(loss_behind_a_queue_costs_more),
	KUNIT_CASE(starts_slowly_after_timeouts),
	{}
};

static struct kunit_suite congestion_suite = {
	.name = "rxe_congestion",
	.test_cases = congestion_cases,
};

kunit_test_suite(congestion_suite);
