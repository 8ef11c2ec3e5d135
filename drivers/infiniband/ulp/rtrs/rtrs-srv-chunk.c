// SPDX-License-Identifier: GPL-2.0-only
/*
 * Allocating and registering a path's chunks. Paths do not share chunks, so a request that
 * is resent on another path cannot overwrite the data of a copy that is still running.
 */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "rtrs-srv-priv.h"

static size_t rtrs_srv_bytes_per_chunk(bool packed)
{
	return PAGE_ALIGN(rtrs_srv_config.chunk_size) + (packed ? PAGE_SIZE : 0);
}

/**
 * rtrs_srv_chunk_bytes() - get the memory that a path's chunks need
 * @packed: the path uses packed messages
 *
 * Return: the number of bytes.
 */
u64 rtrs_srv_chunk_bytes(bool packed)
{
	return (u64)rtrs_srv_config.queue_depth * rtrs_srv_bytes_per_chunk(packed);
}

static int rtrs_srv_alloc_pages(struct rtrs_srv_path *path)
{
	u32 size = rtrs_srv_config.chunk_size, depth = rtrs_srv_config.queue_depth;
	struct scatterlist *sg;
	u32 id;

	path->chunks = kvcalloc(depth, sizeof(*path->chunks), GFP_KERNEL);
	if (!path->chunks || sg_alloc_table(&path->table, depth, GFP_KERNEL))
		return rtrs_link_abort(&path->link, -ENOMEM, "cannot allocate %u chunks", depth);

	for_each_sgtable_sg(&path->table, sg, id) {
		struct page *page = rtrs_srv_get_buffer();

		if (!page)
			return rtrs_link_abort(&path->link, -ENOMEM,
					       "cannot allocate chunk %u of %u bytes", id, size);
		path->chunks[id].id = id;
		path->chunks[id].page = page;
		sg_set_page(sg, page, size, 0);
		cond_resched();
	}
	return 0;
}

static int rtrs_srv_map_pages(struct rtrs_srv_path *path)
{
	struct rtrs_dma_cursor cursor = { .sg = path->table.sgl };
	struct rtrs_link *link = &path->link;
	int nr_mapped, err = 0;

	nr_mapped = rtrs_dma_map_sg(link, path->table.sgl, path->table.orig_nents,
				    DMA_BIDIRECTIONAL);
	if (nr_mapped < 0)
		return rtrs_link_abort(link, nr_mapped, "cannot map the chunks");
	path->mapped = true;

	cursor.nr_mapped = nr_mapped;
	for (u32 id = 0; !err && id < rtrs_srv_config.queue_depth; id++)
		err = rtrs_dma_take(link, &cursor, rtrs_srv_config.chunk_size,
				    &path->chunks[id].dma);
	return err;
}

static int rtrs_srv_alloc_private_pages(struct rtrs_srv_path *path)
{
	for (u32 id = 0; id < rtrs_srv_config.queue_depth; id++) {
		struct page *page = alloc_page(RTRS_GFP_BULK | __GFP_ZERO);
		struct rtrs_srv_chunk *chunk = &path->chunks[id];
		int err;

		if (!page)
			return rtrs_link_abort(&path->link, -ENOMEM,
					       "cannot allocate a page for chunk %u", id);
		err = rtrs_dma_map(&path->link, page_address(page), RTRS_INLINE_DATA_MAX,
				   DMA_TO_DEVICE, &chunk->private_dma);
		if (err) {
			put_page(page);
			return err;
		}
		chunk->private_page = page;
	}
	return 0;
}

static int rtrs_srv_register(struct rtrs_srv_path *path, struct rtrs_srv_chunk *chunk,
			     struct rtrs_wire_desc *desc)
{
	struct rtrs_link *link = &path->link;
	u32 size = rtrs_srv_config.chunk_size;
	unsigned long page_size = rtrs_mr_page_size(&link->pd->device->attrs, size);
	struct scatterlist run;
	struct ib_reg_wr reg;

	if (!page_size)
		return rtrs_link_abort(link, -EOPNOTSUPP, "%s cannot register %u bytes",
				       dev_name(&link->pd->device->dev), size);

	/* The DMA address may not be page-aligned, which takes one extra page. */
	chunk->mr = rtrs_mr_alloc(link, size / page_size + 1);
	if (!chunk->mr)
		return rtrs_link_error(link);

	sg_init_table(&run, 1);
	sg_set_page(&run, chunk->page, size, 0);
	sg_dma_address(&run) = chunk->dma;
	sg_dma_len(&run) = size;
	if (rtrs_mr_map(link, chunk->mr, &run, 1, page_size))
		return rtrs_link_abort(link, -EINVAL, "cannot register chunk %u", chunk->id);

	rtrs_mr_build_reg(&reg, chunk->mr, RTRS_MR_WRITABLE);
	desc->addr = cpu_to_le64(chunk->mr->iova);
	desc->rkey = cpu_to_le32(chunk->mr->rkey);
	desc->len = cpu_to_le32(size);
	return rtrs_con_post_wait(link->cons[0], &reg.wr);
}

/**
 * rtrs_srv_create_chunks() - allocate and register the chunks, and build the info response
 * @path: the path
 *
 * Return: 0, or an error that has failed the link.
 */
int rtrs_srv_create_chunks(struct rtrs_srv_path *path)
{
	u32 depth = rtrs_srv_config.queue_depth;
	struct rtrs_link *link = &path->link;
	size_t proof_size = path->has_proof ? sizeof(path->proof) : 0;
	struct rtrs_wire_info_rsp *rsp;
	int err;

	mutex_lock(&rtrs_srv_mutex);
	err = rtrs_srv_charge(path, rtrs_srv_chunk_bytes(path->packed));
	mutex_unlock(&rtrs_srv_mutex);
	if (err)
		return err;

	err = rtrs_srv_alloc_pages(path);
	if (err)
		return err;
	err = rtrs_srv_map_pages(path);
	if (!err && path->packed)
		err = rtrs_srv_alloc_private_pages(path);
	if (err)
		return err;
	err = rtrs_buf_alloc(link, &path->info_rsp, struct_size(rsp, descs, depth) + proof_size,
			     DMA_TO_DEVICE);
	if (err)
		return err;
	err = rtrs_buf_alloc(link, &path->responses, depth * sizeof(union rtrs_srv_rsp_msg),
			     DMA_TO_DEVICE);
	if (err)
		return err;

	rsp = path->info_rsp.cpu;
	rsp->type = cpu_to_le16(RTRS_MSG_INFO_RSP);
	rsp->nr_descs = cpu_to_le16(depth);
	memcpy(path->info_rsp.cpu + struct_size(rsp, descs, depth), &path->proof, proof_size);
	for (u32 id = 0; !err && id < depth; id++)
		err = rtrs_srv_register(path, &path->chunks[id], &rsp->descs[id]);
	return err;
}

/**
 * rtrs_srv_unmap_chunks() - deregister and DMA-unmap a path's chunks
 * @path: a quiesced path. The user may still be using the chunks' pages.
 */
void rtrs_srv_unmap_chunks(struct rtrs_srv_path *path)
{
	struct rtrs_link *link = &path->link;

	if (!path->mapped)
		return;
	for (u32 id = 0; id < rtrs_srv_config.queue_depth; id++) {
		struct rtrs_srv_chunk *chunk = &path->chunks[id];

		if (chunk->mr)
			rtrs_mr_free(link, chunk->mr);
		if (chunk->private_page)
			ib_dma_unmap_single(link->pd->device, chunk->private_dma,
					    RTRS_INLINE_DATA_MAX, DMA_TO_DEVICE);
	}
	rtrs_buf_free(link, &path->responses);
	rtrs_buf_free(link, &path->info_rsp);
	ib_dma_unmap_sg_attrs(link->pd->device, path->table.sgl, path->table.orig_nents,
			      DMA_BIDIRECTIONAL, DMA_ATTR_SKIP_CPU_SYNC);
}

/**
 * rtrs_srv_free_chunks() - free the buffers of the chunks that have no running request
 * @path: the path
 *
 * Return: the total size of the buffers that are still in use.
 */
u64 rtrs_srv_free_chunks(struct rtrs_srv_path *path)
{
	u64 kept = 0;

	for (u32 id = 0; path->chunks && id < rtrs_srv_config.queue_depth; id++) {
		struct rtrs_srv_chunk *chunk = &path->chunks[id];

		if (test_bit_acquire(id, path->running_ids)) {
			kept += rtrs_srv_bytes_per_chunk(path->packed);
		} else if (chunk->page) {
			rtrs_srv_put_buffer(chunk->page);
			chunk->page = NULL;
			if (chunk->private_page)
				put_page(chunk->private_page);
		}
	}
	return kept;
}
