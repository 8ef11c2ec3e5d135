// SPDX-License-Identifier: GPL-2.0-only
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>

#include "ring.h"

#define MAX_RINGS	256

static int by_slot_len(const void *a, const void *b)
{
	return ((const struct ring *)a)->slot_len - ((const struct ring *)b)->slot_len;
}

void rings_claim(struct ring *rings, int count)
{
	static void *known[MAX_RINGS];
	static int known_count;
	FILE *maps = fopen("/proc/self/maps", "r");
	void *mapped[MAX_RINGS];
	int mapped_count = 0;
	char line[512];
	int found = 0;

	CHECK(maps);
	while (fgets(line, sizeof(line), maps)) {
		struct rxe_queue_buf *shared = (void *)strtoul(line, NULL, 16);
		bool is_new = true;

		if (!strstr(line, "/uverbs"))
			continue;
		CHECK(mapped_count < MAX_RINGS);
		mapped[mapped_count++] = shared;
		for (int i = 0; i < known_count; i++)
			is_new &= known[i] != shared;
		if (is_new && found < count)
			rings[found] = (struct ring){ shared, 1U << shared->log2_elem_size,
						      shared->index_mask };
		found += is_new;
	}
	fclose(maps);
	memcpy(known, mapped, mapped_count * sizeof(*mapped));
	known_count = mapped_count;
	if (count) {
		CHECK_EQ(found, count);
		qsort(rings, count, sizeof(*rings), by_slot_len);
	}
}

void *ring_slot(const struct ring *ring, u32 index)
{
	return ring->shared->data + (size_t)(index & ring->mask) * ring->slot_len;
}

u32 ring_count(const struct ring *ring)
{
	return (__atomic_load_n(&ring->shared->producer_index, __ATOMIC_ACQUIRE) -
		__atomic_load_n(&ring->shared->consumer_index, __ATOMIC_ACQUIRE)) & ring->mask;
}

static void *clear_next_slot(const struct ring *ring)
{
	return memset(ring_slot(ring, ring->shared->producer_index), 0, ring->slot_len);
}

void ring_publish(const struct ring *ring)
{
	u32 *producer = &ring->shared->producer_index;

	__atomic_store_n(producer, (*producer + 1) & ring->mask, __ATOMIC_RELEASE);
}

static void fill_dma(struct rxe_dma_info *dma, const struct endpoint *ep, u32 len)
{
	dma->length = len;
	dma->resid = len;
	dma->num_sge = 1;
	dma->sge[0] = (struct rxe_sge){ (uintptr_t)ep->buffer, len, ep->mr->lkey };
}

struct rxe_send_wqe *send_slot(struct endpoint *ep, u32 opcode, u32 len)
{
	struct rxe_send_wqe *wqe = clear_next_slot(&ep->send_ring);

	wqe->wr.wr_id = ++ep->sends_posted;
	wqe->wr.opcode = opcode;
	wqe->wr.send_flags = IBV_SEND_SIGNALED;
	if (ep->setup.type == IBV_QPT_UD) {
		wqe->wr.wr.ud.remote_qpn = ep->remote.qpn;
		wqe->wr.wr.ud.remote_qkey = QKEY;
		wqe->wr.wr.ud.av.port_num = 1;
		wqe->wr.wr.ud.av.grh.sgid_index = ep->gid_index;
		wqe->wr.wr.ud.av.grh.hop_limit = 64;
		memcpy(&wqe->wr.wr.ud.av.grh.dgid, &ep->remote.gid, sizeof(ep->remote.gid));
	} else if (opcode == WR_FLUSH) {
		*flush_operands(wqe) = (struct flush_operands){
			ep->remote.buffer, 0, ep->remote.rkey, FLUSH_GLOBAL, FLUSH_RANGE
		};
	} else if (is_atomic(opcode)) {
		wqe->wr.wr.atomic.remote_addr = ep->remote.buffer;
		wqe->wr.wr.atomic.rkey = ep->remote.rkey;
	} else {
		wqe->wr.wr.rdma.remote_addr = ep->remote.buffer;
		wqe->wr.wr.rdma.rkey = ep->remote.rkey;
	}
	wqe->iova = ep->remote.buffer;
	fill_dma(&wqe->dma, ep, len);
	if (opcode == WR_FLUSH || opcode == IBV_WR_ATOMIC_WRITE)
		wqe->dma.num_sge = 0;
	return wqe;
}

struct rxe_send_wqe *bind_slot(struct endpoint *ep, const struct ibv_mw *mw, u32 len)
{
	struct rxe_send_wqe *wqe = send_slot(ep, IBV_WR_BIND_MW, 0);

	wqe->dma.num_sge = 0;
	wqe->wr.wr.mw.addr = (uintptr_t)ep->buffer;
	wqe->wr.wr.mw.length = len;
	wqe->wr.wr.mw.mr_lkey = ep->mr->lkey;
	wqe->wr.wr.mw.mw_rkey = mw->rkey;
	wqe->wr.wr.mw.rkey = ibv_inc_rkey(mw->rkey);
	wqe->wr.wr.mw.access = ACCESS_REMOTE;
	return wqe;
}

struct rxe_recv_wqe *recv_slot(struct endpoint *ep, u32 len)
{
	struct rxe_recv_wqe *wqe = clear_next_slot(&ep->recv_ring);

	wqe->wr_id = ++ep->recvs_posted;
	fill_dma(&wqe->dma, ep, len);
	return wqe;
}

int doorbell(const struct endpoint *ep)
{
	struct ib_uverbs_post_send cmd = {
		.qp_handle = ep->qp->handle,
		.wqe_size = sizeof(struct ib_uverbs_send_wr),
	};
	struct ib_uverbs_post_send_resp resp;

	return uverbs_write(ep->context, IB_USER_VERBS_CMD_POST_SEND, &cmd, sizeof(cmd), &resp,
			    sizeof(resp));
}

void submit_send_slot(struct endpoint *ep)
{
	ring_publish(&ep->send_ring);
	CHECK_EQ(doorbell(ep), 0);
}

void post_flush(struct endpoint *ep, u64 address, u32 rkey, u32 len, u8 placement, u8 level)
{
	struct rxe_send_wqe *wqe = send_slot(ep, WR_FLUSH, len);

	*flush_operands(wqe) = (struct flush_operands){ address, 0, rkey, placement, level };
	wqe->iova = address;
	submit_send_slot(ep);
}

int uverbs_write(struct ibv_context *context, u32 command, const void *cmd, size_t cmd_len,
		 void *resp, size_t resp_len)
{
	struct {
		struct ib_uverbs_cmd_hdr header;
		u64 body[64];
	} message;
	size_t len = sizeof(message.header) + cmd_len;

	CHECK(cmd_len <= sizeof(message.body));
	message.header = (struct ib_uverbs_cmd_hdr){ command, len / 4, resp_len / 4 };
	memcpy(message.body, cmd, cmd_len);
	if (resp)
		message.body[0] = (uintptr_t)resp;
	return write(context->cmd_fd, &message, len) < 0 ? errno : 0;
}

int uverbs_advise_mr(struct ibv_pd *pd, u32 advice, u32 flags, struct ibv_sge *sge)
{
	const struct ib_uverbs_attr attrs[] = {
		{ .attr_id = UVERBS_ATTR_ADVISE_MR_PD_HANDLE, .data = pd->handle },
		{ .attr_id = UVERBS_ATTR_ADVISE_MR_ADVICE, .len = 8, .data = advice },
		{ .attr_id = UVERBS_ATTR_ADVISE_MR_FLAGS, .len = 8, .data = flags },
		{ .attr_id = UVERBS_ATTR_ADVISE_MR_SGE_LIST, .len = sizeof(*sge),
		  .data = (uintptr_t)sge },
	};
	struct ib_uverbs_ioctl_hdr header = {
		.length = sizeof(header) + sizeof(attrs),
		.object_id = UVERBS_OBJECT_MR,
		.method_id = UVERBS_METHOD_ADVISE_MR,
		.num_attrs = ARRAY_SIZE(attrs),
		.driver_id = RDMA_DRIVER_RXE,
	};
	u8 message[sizeof(header) + sizeof(attrs)];

	memcpy(mempcpy(message, &header, sizeof(header)), attrs, sizeof(attrs));
	return ioctl(pd->context->cmd_fd, RDMA_VERBS_IOCTL, message) ? errno : 0;
}

int uverbs_rereg_mr(struct ibv_mr *mr, u32 flags, struct ibv_pd *pd, u32 access)
{
	struct ib_uverbs_rereg_mr cmd = {
		.mr_handle = mr->handle,
		.flags = flags,
		.pd_handle = pd->handle,
		.access_flags = access,
	};
	struct ib_uverbs_rereg_mr_resp resp;

	return uverbs_write(mr->context, IB_USER_VERBS_CMD_REREG_MR, &cmd, sizeof(cmd), &resp,
			    sizeof(resp));
}
