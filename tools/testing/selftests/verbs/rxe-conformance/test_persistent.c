// SPDX-License-Identifier: GPL-2.0-only
/* FLUSH to persistent memory. These cases overwrite the start of a DAX device. */
#include <fcntl.h>
#include <sys/mman.h>

#include "ring.h"
#include "suites.h"

#define REGION_LEN	(4 * MIB)

static struct endpoint a, b;

/* The whole region takes the responder several runs. */
static void write_then_flush(const void *row)
{
	struct setup setup = default_setup(IBV_QPT_RC);
	struct request rq;
	struct ibv_mr *mr;
	u8 *memory;

	CHECK(options.dax);
	memory = mmap(NULL, REGION_LEN, PROT_READ | PROT_WRITE, MAP_SHARED,
		      open(options.dax, O_RDWR), 0);
	CHECK(memory != MAP_FAILED);
	setup.map_rings = true;
	setup.qp_access |= ACCESS_FLUSH_PERSISTENT;
	pair_open(&a, &b, &setup);
	mr = ibv_reg_mr(b.pd, memory, REGION_LEN, ACCESS_ALL | ACCESS_FLUSH_PERSISTENT);
	CHECK(mr);

	memcpy(a.buffer, pattern(random_u64()), 50000);
	prepare(&rq, &a, IBV_WR_RDMA_WRITE, 50000);
	aim(&rq, (uintptr_t)memory + 77, mr->rkey);
	post(&a, &rq);
	post_flush(&a, (uintptr_t)memory + 77, mr->rkey, 50000, FLUSH_PERSISTENT,
		   row_is(row, "range") ? FLUSH_RANGE : FLUSH_WHOLE_MR);
	SEND_DONE(&a);
	CHECK_EQ(SEND_DONE(&a).opcode, WC_FLUSH);
	CHECK_BYTES(memory + 77, a.buffer, 50000);

	step("in memory that is not persistent");
	post_flush(&a, (uintptr_t)b.buffer, b.mr->rkey, 100, FLUSH_PERSISTENT, FLUSH_RANGE);
	EXPECT_SEND(&a, IBV_WC_REM_ACCESS_ERR);
}

void suite_persistent(void)
{
	static const char *const levels[] = { "range", "whole_mr" };

	RUN_TABLE(write_then_flush, levels);
}
