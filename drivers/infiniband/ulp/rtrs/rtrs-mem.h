/* SPDX-License-Identifier: GPL-2.0-only */
/* Mapping and registering memory. Each failure is logged and traced here. */
#ifndef RTRS_MEM_H
#define RTRS_MEM_H

#include "rtrs-link.h"

/* The peer influences these allocations, so they must fail instead of invoking the OOM killer. */
#define RTRS_GFP_BULK	(GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_NOWARN)

#define RTRS_MR_WRITABLE	(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE)

/**
 * struct rtrs_dma_cursor - position in a DMA-mapped scatterlist, whose entries may be
 * merged
 * @sg: the current entry
 * @nr_mapped: number of mapped entries left, including @sg
 * @offset: offset in @sg
 * @taken: number of buffers returned so far
 */
struct rtrs_dma_cursor {
	struct scatterlist *sg;
	unsigned int nr_mapped;
	unsigned int offset;
	u32 taken;
};

static inline struct ib_sge rtrs_sge(const struct rtrs_link *link, u64 dma, u32 len)
{
	return (struct ib_sge) { .addr = dma, .length = len, .lkey = link->pd->local_dma_lkey };
}

int rtrs_dma_map(struct rtrs_link *link, void *cpu, size_t size, enum dma_data_direction dir,
		 u64 *dma);
int rtrs_dma_map_sg(struct rtrs_link *link, struct scatterlist *sg, unsigned int nents,
		    enum dma_data_direction dir);
int rtrs_dma_take(struct rtrs_link *link, struct rtrs_dma_cursor *cursor, u32 len, u64 *dma);
int rtrs_buf_alloc(struct rtrs_link *link, struct rtrs_buf *buf, size_t size,
		   enum dma_data_direction dir);
void rtrs_buf_free(struct rtrs_link *link, struct rtrs_buf *buf);

unsigned long rtrs_mr_page_size(const struct ib_device_attr *attrs, u32 len);
struct ib_mr *rtrs_mr_alloc(struct rtrs_link *link, u32 max_segments);
void rtrs_mr_free(struct rtrs_link *link, struct ib_mr *mr);
int rtrs_mr_map(struct rtrs_link *link, struct ib_mr *mr, struct scatterlist *sg, int nents,
		unsigned int page_size);

/**
 * rtrs_mr_build_reg() - advance an MR's key, and build the REG_MR work request
 * @reg: receives the work request
 * @mr: the MR
 * @access: IB_ACCESS_* flags
 */
static inline void rtrs_mr_build_reg(struct ib_reg_wr *reg, struct ib_mr *mr, int access)
{
	ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
	*reg = (struct ib_reg_wr) {
		.wr.opcode = IB_WR_REG_MR,
		.mr = mr,
		.key = mr->rkey,
		.access = access,
	};
}

static inline void rtrs_mr_post_invalidate(struct rtrs_con *con, struct ib_mr *mr,
					   struct ib_cqe *cqe)
{
	struct ib_send_wr wr = {
		.wr_cqe = cqe,
		.opcode = IB_WR_LOCAL_INV,
		.send_flags = IB_SEND_SIGNALED,
		.ex.invalidate_rkey = mr->rkey,
	};

	rtrs_con_post(con, &wr);
}

#endif /* RTRS_MEM_H */
