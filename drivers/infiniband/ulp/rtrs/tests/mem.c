// SPDX-License-Identifier: GPL-2.0-only
/* Tests for merged scatterlists and mapping errors, which virtual DMA never produces. */

#include <kunit/test.h>

#include "../rtrs-mem.h"

#define NR_CHUNKS	6
#define CHUNK		SZ_8K
#define RUN_START(run)	(((run) + 1) * SZ_1M)

static const struct rtrs_link_ops link_ops = { .side = "test" };

static int refuse_dereg(struct ib_mr *mr, struct ib_udata *udata)
{
	return -EBUSY;
}

/* A link that has failed already, so that another failure starts no recovery */
static int make_link(struct kunit *test)
{
	struct ib_device *device = kunit_kzalloc(test, sizeof(*device), GFP_KERNEL);
	struct rtrs_link *link = kunit_kzalloc(test, sizeof(*link), GFP_KERNEL);
	struct ib_pd *pd = kunit_kzalloc(test, sizeof(*pd), GFP_KERNEL);

	if (!device || !link || !pd)
		return -ENOMEM;
	device->ops.dereg_mr = refuse_dereg;
	pd->device = device;
	*link = (struct rtrs_link) { .ops = &link_ops, .err = -EIO, .pd = pd, .name = "kunit" };
	test->priv = link;
	return 0;
}

/* Maps NR_CHUNKS entries to runs of these lengths, and returns the chunks found. */
static int walk(struct kunit *test, const u32 *run_lens, unsigned int nr_mapped, u64 *found)
{
	struct scatterlist sgl[NR_CHUNKS];
	struct rtrs_dma_cursor cursor = { .sg = sgl, .nr_mapped = nr_mapped };
	int nr = 0;

	sg_init_table(sgl, NR_CHUNKS);
	for (unsigned int i = 0; i < NR_CHUNKS; i++) {
		/* Entries past the last run look valid, and must not be used. */
		sg_dma_address(&sgl[i]) = RUN_START(i);
		sg_dma_len(&sgl[i]) = i < nr_mapped ? run_lens[i] : CHUNK;
	}
	while (nr <= NR_CHUNKS && !rtrs_dma_take(test->priv, &cursor, CHUNK, &found[nr]))
		nr++;
	return nr;
}

static void every_way_to_merge(struct kunit *test)
{
	/* Bit n: chunk n + 1 continues the run of chunk n. */
	for (unsigned int joins = 0; joins < BIT(NR_CHUNKS - 1); joins++) {
		u64 expected[NR_CHUNKS], found[NR_CHUNKS + 1];
		u32 run_lens[NR_CHUNKS] = {};
		unsigned int run = 0;

		for (unsigned int id = 0; id < NR_CHUNKS; id++) {
			if (id && !(joins & BIT(id - 1)))
				run++;
			expected[id] = RUN_START(run) + run_lens[run];
			run_lens[run] += CHUNK;
		}
		KUNIT_ASSERT_EQ(test, walk(test, run_lens, run + 1, found), NR_CHUNKS);
		for (unsigned int id = 0; id < NR_CHUNKS; id++)
			KUNIT_EXPECT_EQ_MSG(test, found[id], expected[id], "joins %#x", joins);
	}
}

static void chunk_across_runs(struct kunit *test)
{
	static const u32 run_lens[] = { 2 * CHUNK + CHUNK / 2, 3 * CHUNK + CHUNK / 2 };
	u64 found[NR_CHUNKS + 1];

	KUNIT_EXPECT_EQ(test, walk(test, run_lens, ARRAY_SIZE(run_lens), found), 2);
}

static void nothing_is_mapped(struct kunit *test)
{
	struct scatterlist sg;

	sg_init_table(&sg, 1);
	KUNIT_EXPECT_EQ(test, rtrs_dma_map_sg(test->priv, &sg, 0, DMA_TO_DEVICE), -ENOMEM);
}

static void region_is_not_freed(struct kunit *test)
{
	struct rtrs_link *link = test->priv;
	struct ib_mr mr = { .device = link->pd->device, .pd = link->pd, .rkey = 0x1234 };

	atomic_set(&link->pd->usecnt, 1);
	rtrs_mr_free(link, &mr);
	KUNIT_EXPECT_EQ(test, atomic_read(&link->pd->usecnt), 1);
}

static void page_size_is_one_that_the_device_has(struct kunit *test)
{
	static const struct {
		u64 offered;
		u32 list_len;
		unsigned long expected;
	} rows[] = {
		{ ~0xfffULL, 512, PAGE_SIZE },
		{ ~0xfffULL, 2, SZ_128K },
		{ SZ_4K, 33, SZ_4K },
		{ SZ_4K, 32, 0 },
		{ SZ_4K | SZ_64K, 32, SZ_64K },
		{ SZ_2M, 512, 0 },
	};
	struct ib_device_attr *attrs = &((struct rtrs_link *)test->priv)->pd->device->attrs;

	for (int i = 0; i < ARRAY_SIZE(rows); i++) {
		attrs->page_size_cap = rows[i].offered;
		attrs->max_fast_reg_page_list_len = rows[i].list_len;
		KUNIT_EXPECT_EQ_MSG(test, rtrs_mr_page_size(attrs, SZ_128K), rows[i].expected,
				    "row %d", i);
	}
}

static struct kunit_case mem_tests[] = {
	KUNIT_CASE(every_way_to_merge),
	KUNIT_CASE(chunk_across_runs),
	KUNIT_CASE(nothing_is_mapped),
	KUNIT_CASE(region_is_not_freed),
	KUNIT_CASE(page_size_is_one_that_the_device_has),
	{}
};

static struct kunit_suite mem_suite = {
	.name = "rtrs-mem",
	.init = make_link,
	.test_cases = mem_tests,
};

kunit_test_suite(mem_suite);
