// SPDX-License-Identifier: GPL-2.0-only
/* Adjustable device limits. A new limit applies only to objects created or modified later. */
#include <linux/mm.h>

#include "queue/cq.h"
#include "queue/rq.h"
#include "verbs/limits.h"

static const u32 ceilings[RXE_NUM_LIMITS] = {
	[RXE_LIMIT_SGE] = RXE_MAX_SGE,
	[RXE_LIMIT_INLINE] = RXE_MAX_INLINE,
	[RXE_LIMIT_RD_ATOMIC] = RXE_MAX_RD_ATOMIC,
	[RXE_LIMIT_QP_WR] = RXE_MAX_WR,
	[RXE_LIMIT_SRQ_WR] = RXE_MAX_WR,
	[RXE_LIMIT_CQE] = RXE_MAX_CQE,
};

/* Returns the largest size of one entry for a limit on queue depth, or 0 for any other limit. */
static size_t entry_size(enum rxe_limit limit)
{
	size_t receive = roundup_pow_of_two(rxe_rq_slot_size(RXE_MAX_SGE));

	switch (limit) {
	case RXE_LIMIT_QP_WR:
		return receive + roundup_pow_of_two(sizeof(struct rxe_send_wqe) + RXE_MAX_INLINE);
	case RXE_LIMIT_SRQ_WR:
		return receive;
	case RXE_LIMIT_CQE:
		return roundup_pow_of_two(rxe_cq_slot_size(true));
	default:
		return 0;
	}
}

/*
 * Returns the default of a limit. Creating a queue with every limit at its maximum must be
 * possible, so a queue depth is capped to what fits in a third of RAM.
 */
u32 rxe_limit_default(enum rxe_limit limit)
{
	size_t size = entry_size(limit);
	u64 entries;

	if (!size)
		return ceilings[limit];
	entries = div_u64((u64)totalram_pages() << PAGE_SHIFT, 3 * size);
	return min_t(u64, ceilings[limit], BIT_ULL(ilog2(entries)) - 1);
}

void rxe_limits_init(struct rxe_dev *dev)
{
	int limit;

	for (limit = 0; limit < RXE_NUM_LIMITS; limit++)
		dev->limits[limit] = rxe_limit_default(limit);
}

/* Stores the device's current limits in @attr. */
void rxe_limits_advertise(const struct rxe_dev *dev, struct ib_device_attr *attr)
{
	attr->max_send_sge = rxe_limit(dev, RXE_LIMIT_SGE);
	attr->max_recv_sge = attr->max_send_sge;
	attr->max_sge_rd = attr->max_send_sge;
	attr->max_srq_sge = attr->max_send_sge;
	attr->max_qp_rd_atom = rxe_limit(dev, RXE_LIMIT_RD_ATOMIC);
	attr->max_qp_init_rd_atom = attr->max_qp_rd_atom;
	attr->max_res_rd_atom = attr->max_qp_rd_atom * RXE_MAX_OBJECTS;
	attr->max_qp_wr = rxe_limit(dev, RXE_LIMIT_QP_WR);
	attr->max_srq_wr = rxe_limit(dev, RXE_LIMIT_SRQ_WR);
	attr->max_cqe = rxe_limit(dev, RXE_LIMIT_CQE);
}

/* Sets a limit. Returns 0, or -ERANGE if @value is not allowed. May sleep. */
int rxe_limit_set(struct rxe_dev *dev, enum rxe_limit limit, u32 value)
{
	static DEFINE_MUTEX(limits_lock);

	/* Only the inline size may be 0, because some HCAs do not support inline data. */
	if (value > ceilings[limit] || (!value && limit != RXE_LIMIT_INLINE))
		return -ERANGE;

	guard(mutex)(&limits_lock);
	WRITE_ONCE(dev->limits[limit], value);
	/* rdma_cm and kernel consumers read the core's cached attributes, so update those too. */
	rxe_limits_advertise(dev, &dev->ibdev.attrs);
	return 0;
}
