// SPDX-License-Identifier: GPL-2.0-only
/*
 * Wrappers of the ibv_wr_*() interface. Each call is forwarded to the provider at once. The
 * requests of a batch become outstanding only at ibv_wr_complete(), because the program may fill
 * their buffers until then. The QP's send lock is held from ibv_wr_start() to the end of the batch.
 */
#include "requests.h"

/* The program may have been built with newer headers than the checker. */
#define OPCODE_FLUSH		14
#define OPCODE_ATOMIC_WRITE	15
#define WITH_FLUSH		(1 << 11)
#define WITH_ATOMIC_WRITE	(1 << 12)

static struct qp *qp_of(struct ibv_qp_ex *handle)
{
	return object_find(handle, QP);
}

/* Returns the request that ibv_wr_set_*() applies to, or NULL if the batch has failed. */
static struct request *open_request(struct qp *qp)
{
	if (qp->batch_error || list_is_empty(&qp->batch))
		return NULL;
	return OWNER(qp->batch.prev, struct request, in_queue);
}

static void check_start(struct ibv_qp_ex *handle)
{
	struct qp *qp = qp_of(handle);

	pthread_mutex_lock(&qp->send_lock);
	qp->batch_error = object_refuses(handle, QP, THIS_CALL("ibv_wr_start")) ? EINVAL : 0;
	if (!qp->batch_error)
		qp->extended.wr_start(handle);
}

/* Posts the batch. The lock is dropped meanwhile. */
static int submit(struct qp *qp)
{
	uint64_t first = qp->batch_len ? first_request(&qp->batch)->serial : UINT64_MAX;
	struct list *requests = &qp->send.requests;
	struct call call = current;
	int err;

	while (!list_is_empty(&qp->batch))
		send_begin(first_request(&qp->batch));
	qp->batch_len = 0;
	leave();
	err = qp->extended.wr_complete(qp->object.handle);
	enter(call);
	while (err && !list_is_empty(requests) &&
	       OWNER(requests->prev, struct request, in_queue)->serial >= first)
		request_free(OWNER(requests->prev, struct request, in_queue));
	return err;
}

static void check_abort(struct ibv_qp_ex *handle)
{
	struct qp *qp = qp_of(handle);

	if (qp->object.state == LIVE) {
		qp->extended.wr_abort(handle);
		enter((struct call){});
		requests_free(&qp->batch);
		qp->batch_len = 0;
		leave();
	}
	pthread_mutex_unlock(&qp->send_lock);
}

static int check_complete(struct ibv_qp_ex *handle)
{
	struct qp *qp = qp_of(handle);
	int err = qp->batch_error;

	if (err) {
		check_abort(handle);
		return err;
	}
	enter(THIS_CALL("ibv_wr_complete"));
	err = submit(qp);
	leave();
	pthread_mutex_unlock(&qp->send_lock);
	return err;
}

/* A fence may wait for READs in the current batch, so post the batch so far and start another. */
static void await_reads(struct qp *qp)
{
	struct call call = current;

	qp->batch_error = submit(qp);
	send_await_reads(qp);
	leave();
	qp->extended.wr_start(qp->object.handle);
	enter(call);
}

/*
 * Adds a request to the batch, and replaces handle->wr_id with its token. Returns NULL if the batch
 * has failed. Otherwise the caller must call the provider, and then close_opcode().
 */
static struct qp *open_opcode(struct ibv_qp_ex *handle, struct call call, int opcode, uint32_t rkey,
			      uint64_t remote_addr)
{
	struct qp *qp = qp_of(handle);
	struct request *request;

	enter(call);
	if (!qp->batch_error && send_must_wait(qp, handle->wr_flags))
		await_reads(qp);
	if (!qp->batch_error && !send_has_room(qp, handle->wr_id))
		qp->batch_error = ENOMEM;
	if (!qp->batch_error) {
		/* In this interface, only ibv_wr_set_inline_data*() makes a request inline. */
		request = request_create(&qp->send, handle->wr_id, opcode,
					 handle->wr_flags & ~IBV_SEND_INLINE);
		request->rkey = rkey;
		request->remote_addr = remote_addr;
		list_append(&qp->batch, &request->in_queue);
		qp->batch_len++;
		handle->wr_id = request->token.start;
	}
	leave();
	return qp->batch_error ? NULL : qp;
}

static void close_opcode(struct qp *qp)
{
	((struct ibv_qp_ex *)qp->object.handle)->wr_id = open_request(qp)->wr_id;
}

/*
 * The body of one opcode's wrapper, which must have an argument "handle". @ops may refer to "qp".
 */
#define BUILD(ops, name, opcode, rkey, remote_addr, ...) do {				\
	struct qp *qp = open_opcode(handle, THIS_CALL("ibv_wr_" #name), opcode, rkey,	\
				    remote_addr);					\
											\
	if (qp) {									\
		(ops).wr_##name(handle, ##__VA_ARGS__);					\
		close_opcode(qp);							\
	}										\
} while (0)

static void check_send(struct ibv_qp_ex *handle)
{
	BUILD(qp->extended, send, IBV_WR_SEND, 0, 0);
}

static void check_send_imm(struct ibv_qp_ex *handle, __be32 imm)
{
	BUILD(qp->extended, send_imm, IBV_WR_SEND_WITH_IMM, 0, 0, imm);
}

static void check_send_inv(struct ibv_qp_ex *handle, uint32_t rkey)
{
	BUILD(qp->extended, send_inv, IBV_WR_SEND_WITH_INV, rkey, 0, rkey);
}

static void check_send_tso(struct ibv_qp_ex *handle, void *header, uint16_t size, uint16_t mss)
{
	BUILD(qp->extended, send_tso, IBV_WR_TSO, 0, 0, header, size, mss);
}

static void check_rdma_read(struct ibv_qp_ex *handle, uint32_t rkey, uint64_t address)
{
	BUILD(qp->extended, rdma_read, IBV_WR_RDMA_READ, rkey, address, rkey, address);
}

static void check_rdma_write(struct ibv_qp_ex *handle, uint32_t rkey, uint64_t address)
{
	BUILD(qp->extended, rdma_write, IBV_WR_RDMA_WRITE, rkey, address, rkey, address);
}

static void check_rdma_write_imm(struct ibv_qp_ex *handle, uint32_t rkey, uint64_t address,
				 __be32 imm)
{
	BUILD(qp->extended, rdma_write_imm, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, address, rkey,
	      address, imm);
}

static void check_atomic_cmp_swp(struct ibv_qp_ex *handle, uint32_t rkey, uint64_t address,
				 uint64_t compare, uint64_t swap)
{
	BUILD(qp->extended, atomic_cmp_swp, IBV_WR_ATOMIC_CMP_AND_SWP, rkey, address, rkey,
	      address, compare, swap);
}

static void check_atomic_fetch_add(struct ibv_qp_ex *handle, uint32_t rkey, uint64_t address,
				   uint64_t add)
{
	BUILD(qp->extended, atomic_fetch_add, IBV_WR_ATOMIC_FETCH_AND_ADD, rkey, address, rkey,
	      address, add);
}

static void check_local_inv(struct ibv_qp_ex *handle, uint32_t rkey)
{
	BUILD(qp->extended, local_inv, IBV_WR_LOCAL_INV, 0, 0, rkey);
}

static void check_bind_mw_2(struct ibv_qp_ex *handle, struct ibv_mw *mw, uint32_t rkey,
			    const struct ibv_mw_bind_info *info)
{
	BUILD(qp->extended, bind_mw, IBV_WR_BIND_MW, 0, 0, mw, rkey, info);
}

static void check_atomic_write(struct ibv_qp_ex *handle, uint32_t rkey, uint64_t address,
			       const void *value)
{
	BUILD(qp->newer, atomic_write, OPCODE_ATOMIC_WRITE, rkey, address, rkey, address, value);
}

static void check_flush(struct ibv_qp_ex *handle, uint32_t rkey, uint64_t address, size_t length,
			uint8_t type, uint8_t level)
{
	BUILD(qp->newer, flush, OPCODE_FLUSH, rkey, address, rkey, address, length, type, level);
}

static void set_sges(struct ibv_qp_ex *handle, const struct ibv_sge *sges, int num_sge,
		     struct call call)
{
	struct qp *qp = qp_of(handle);

	if (qp->batch_error)
		return;
	enter(call);
	if (open_request(qp))
		sges = request_set_sges(open_request(qp), sges, &num_sge);
	leave();
	if (num_sge == 1)
		qp->extended.wr_set_sge(handle, sges->lkey, sges->addr, sges->length);
	else
		qp->extended.wr_set_sge_list(handle, num_sge, sges);
}

static void check_set_sge(struct ibv_qp_ex *handle, uint32_t lkey, uint64_t addr, uint32_t length)
{
	const struct ibv_sge sge = { addr, length, lkey };

	set_sges(handle, &sge, 1, THIS_CALL("ibv_wr_set_sge"));
}

static void check_set_sge_list(struct ibv_qp_ex *handle, size_t num_sge, const struct ibv_sge *sges)
{
	set_sges(handle, sges, num_sge, THIS_CALL("ibv_wr_set_sge_list"));
}

/* Checks inline data. Returns true if the call must be forwarded to the provider. */
static bool set_inline(struct qp *qp, const struct ibv_data_buf *buffers, size_t count,
		       struct call call)
{
	struct request *request;

	enter(call);
	request = open_request(qp);
	for (size_t i = 0; request && i < count; i++) {
		uintptr_t start = (uintptr_t)buffers[i].addr;

		request->flags |= IBV_SEND_INLINE;
		request->length += buffers[i].length;
		if (buffers[i].length)
			buffer_check_source(request, start, start + buffers[i].length);
	}
	leave();
	return !qp->batch_error;
}

static void check_set_inline_data(struct ibv_qp_ex *handle, void *addr, size_t length)
{
	const struct ibv_data_buf buffer = { addr, length };
	struct qp *qp = qp_of(handle);

	if (set_inline(qp, &buffer, 1, THIS_CALL("ibv_wr_set_inline_data")))
		qp->extended.wr_set_inline_data(handle, addr, length);
}

static void check_set_inline_data_list(struct ibv_qp_ex *handle, size_t count,
				       const struct ibv_data_buf *buffers)
{
	struct qp *qp = qp_of(handle);

	if (set_inline(qp, buffers, count, THIS_CALL("ibv_wr_set_inline_data_list")))
		qp->extended.wr_set_inline_data_list(handle, count, buffers);
}

static void check_set_ud_addr(struct ibv_qp_ex *handle, struct ibv_ah *ah, uint32_t qpn,
			      uint32_t qkey)
{
	struct qp *qp = qp_of(handle);

	if (qp->batch_error)
		return;
	enter(THIS_CALL("ibv_wr_set_ud_addr"));
	if (open_request(qp))
		send_set_ah(open_request(qp), ah);
	leave();
	qp->extended.wr_set_ud_addr(handle, ah, qpn, qkey);
}

/* The provider sets only the functions for the operations that the QP was created with. */
#define INTERCEPT(name, function) do {			\
	if (ops->wr_##name)				\
		ops->wr_##name = function;		\
} while (0)

/* Installs the wrappers. @send_ops shows which of the newer members the provider's struct has. */
void wr_intercept(struct qp *qp, uint64_t send_ops)
{
	struct ibv_qp_ex *ops = qp->object.handle;
	struct newer_wr_ops *newer = (struct newer_wr_ops *)(&ops->wr_abort + 1);

	memcpy(&qp->extended, ops, (char *)newer - (char *)ops);
	INTERCEPT(atomic_cmp_swp, check_atomic_cmp_swp);
	INTERCEPT(atomic_fetch_add, check_atomic_fetch_add);
	INTERCEPT(bind_mw, check_bind_mw_2);
	INTERCEPT(local_inv, check_local_inv);
	INTERCEPT(rdma_read, check_rdma_read);
	INTERCEPT(rdma_write, check_rdma_write);
	INTERCEPT(rdma_write_imm, check_rdma_write_imm);
	INTERCEPT(send, check_send);
	INTERCEPT(send_imm, check_send_imm);
	INTERCEPT(send_inv, check_send_inv);
	INTERCEPT(send_tso, check_send_tso);
	INTERCEPT(set_ud_addr, check_set_ud_addr);
	INTERCEPT(set_inline_data, check_set_inline_data);
	INTERCEPT(set_inline_data_list, check_set_inline_data_list);
	INTERCEPT(set_sge, check_set_sge);
	INTERCEPT(set_sge_list, check_set_sge_list);
	INTERCEPT(start, check_start);
	INTERCEPT(complete, check_complete);
	INTERCEPT(abort, check_abort);
	if (send_ops & WITH_ATOMIC_WRITE) {
		qp->newer.wr_atomic_write = newer->wr_atomic_write;
		newer->wr_atomic_write = check_atomic_write;
	}
	if (send_ops & WITH_FLUSH) {
		qp->newer.wr_flush = newer->wr_flush;
		newer->wr_flush = check_flush;
	}
}
