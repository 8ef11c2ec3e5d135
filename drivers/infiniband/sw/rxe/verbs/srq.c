// SPDX-License-Identifier: GPL-2.0-only
/* Shared receive queues. */
#include "verbs/limits.h"
#include "verbs/objects.h"
#include "verbs/verbs.h"

static void raise_event(struct ib_srq *ibsrq, enum ib_event_type type)
{
	struct ib_event event = { .device = ibsrq->device, .element.srq = ibsrq, .event = type };

	if (ibsrq->event_handler)
		ibsrq->event_handler(&event, ibsrq->srq_context);
}

static void report_limit(struct work_struct *work)
{
	raise_event(&container_of(work, struct rxe_srq, limit_work)->ibsrq,
		    IB_EVENT_SRQ_LIMIT_REACHED);
}

static void report_error(struct work_struct *work)
{
	raise_event(&container_of(work, struct rxe_srq, error_work)->ibsrq, IB_EVENT_SRQ_ERR);
}

/* Raises IB_EVENT_SRQ_ERR, once. The caller must have locked a QP that uses the SRQ. */
void rxe_srq_fail(struct rxe_srq *srq)
{
	guard(spinlock_irqsave)(&srq->rq.lock);
	if (!srq->failed)
		queue_work(rxe_wq, &srq->error_work);
	WRITE_ONCE(srq->failed, true);
}

/* No QP uses the SRQ any more, so nothing can requeue its work. */
static void remove_srq(struct rxe_srq *srq)
{
	cancel_work_sync(&srq->limit_work);
	cancel_work_sync(&srq->error_work);
	rxe_ring_destroy(&srq->rq.ring);
	rxe_pool_remove(&srq->id.dev->srqs, &srq->id);
}

static int create_srq(struct rxe_srq *srq, struct ib_srq_init_attr *init, struct ib_udata *udata)
{
	struct rxe_create_srq_resp response = {};
	struct ib_srq_attr *attr = &init->attr;
	struct rxe_id *id = &srq->id;
	int err;

	if (init->srq_type != IB_SRQT_BASIC)
		return rxe_refuse(id, -EOPNOTSUPP, "SRQ type %u is not supported, only basic",
				  init->srq_type);

	err = rxe_check_udata(id, udata, sizeof(response));
	if (err)
		return err;
	err = rxe_check_limit(id, "max_wr", attr->max_wr, 1, rxe_limit(id->dev, RXE_LIMIT_SRQ_WR));
	if (err)
		return err;
	err = rxe_check_limit(id, "max_sge", attr->max_sge, 0, rxe_limit(id->dev, RXE_LIMIT_SGE));
	if (err)
		return err;
	err = rxe_pool_reserve(&id->dev->srqs, id, RXE_GFP_CHARGED);
	if (err)
		return err;

	INIT_WORK(&srq->limit_work, report_limit);
	INIT_WORK(&srq->error_work, report_error);
	srq->rq.limit_work = &srq->limit_work;
	response.srq_num = id->num;
	err = rxe_rq_init(&srq->rq, id, srq->ibsrq.pd, attr->max_wr, attr->max_sge ?: 1,
			  rxe_udata_context(udata), &response.mi);
	if (!err)
		err = rxe_respond(id, udata, &response, sizeof(response));
	if (err) {
		remove_srq(srq);
		return err;
	}
	attr->max_wr = srq->rq.ring.mask;
	attr->max_sge = srq->rq.max_sge;
	return 0;
}

static int rxe_create_srq(struct ib_srq *ibsrq, struct ib_srq_init_attr *init,
			  struct ib_udata *udata)
{
	struct rxe_srq *srq = to_rxe_srq(ibsrq);

	srq->id = RXE_ID(to_rxe_dev(ibsrq->device), "srq");
	return rxe_verb_done(create_srq, &srq->id, create_srq(srq, init, udata));
}

static int send_mapping(struct rxe_srq *srq, struct ib_udata *udata, const struct mminfo *info)
{
	struct rxe_modify_srq_cmd cmd;

	if (udata->inlen < sizeof(cmd))
		return rxe_refuse(&srq->id, -EINVAL, "udata has %zu bytes of input, expected %zu",
				  udata->inlen, sizeof(cmd));
	if (ib_copy_from_udata(&cmd, udata, sizeof(cmd)) ||
	    copy_to_user(u64_to_user_ptr(cmd.mmap_info_addr), info, sizeof(*info)))
		return rxe_refuse(&srq->id, -EFAULT, "cannot write to udata's mmap_info_addr");
	return 0;
}

/* The rings are swapped last, so that the old one stays in use after any failure. */
static int resize_srq(struct rxe_srq *srq, u32 max_wr, struct ib_udata *udata)
{
	struct mminfo info = {};
	struct rxe_ring ring;
	int err;

	err = rxe_ring_create(&ring, &srq->id, max_wr, rxe_rq_slot_size(srq->rq.max_sge),
			      rxe_udata_context(udata), &info);
	if (!err && udata)
		err = send_mapping(srq, udata, &info);
	if (!err)
		err = rxe_rq_swap_ring(&srq->rq, &ring, max_wr);
	rxe_ring_destroy(&ring);
	return err;
}

static int modify_srq(struct rxe_srq *srq, const struct ib_srq_attr *attr, u32 mask,
		      struct ib_udata *udata)
{
	u32 max_wr = mask & IB_SRQ_MAX_WR ? attr->max_wr : READ_ONCE(srq->rq.ring.mask);
	u32 limit = mask & IB_SRQ_LIMIT ? attr->srq_limit : READ_ONCE(srq->rq.limit);
	int err;

	err = rxe_check_flags(&srq->id, "attribute mask", mask, IB_SRQ_MAX_WR | IB_SRQ_LIMIT);
	if (err)
		return err;
	err = rxe_check_limit(&srq->id, "srq_limit", limit, 0, max_wr);
	if (err)
		return err;

	if (mask & IB_SRQ_MAX_WR) {
		err = rxe_check_limit(&srq->id, "max_wr", max_wr, 1,
				      rxe_limit(srq->id.dev, RXE_LIMIT_SRQ_WR));
		if (err)
			return err;
		err = resize_srq(srq, max_wr, udata);
		if (err)
			return err;
	}
	if (mask & IB_SRQ_LIMIT) {
		guard(spinlock_irqsave)(&srq->rq.lock);
		srq->rq.limit = limit;
	}
	return 0;
}

static int rxe_modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr,
			  enum ib_srq_attr_mask mask, struct ib_udata *udata)
{
	struct rxe_srq *srq = to_rxe_srq(ibsrq);

	return rxe_verb_done(modify_srq, &srq->id, modify_srq(srq, attr, mask, udata));
}

static int rxe_query_srq(struct ib_srq *ibsrq, struct ib_srq_attr *attr)
{
	struct rxe_srq *srq = to_rxe_srq(ibsrq);

	attr->max_wr = READ_ONCE(srq->rq.ring.mask);
	attr->max_sge = srq->rq.max_sge;
	attr->srq_limit = READ_ONCE(srq->rq.limit);
	return rxe_verb_done(query_srq, &srq->id, 0);
}

static int rxe_destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata)
{
	struct rxe_srq *srq = to_rxe_srq(ibsrq);

	remove_srq(srq);
	return rxe_verb_done(destroy_srq, &srq->id, 0);
}

static int rxe_post_srq_recv(struct ib_srq *ibsrq, const struct ib_recv_wr *wr,
			     const struct ib_recv_wr **bad_wr)
{
	struct rxe_srq *srq = to_rxe_srq(ibsrq);

	return rxe_verb_done(post_srq_recv, &srq->id, rxe_rq_post(&srq->rq, wr, bad_wr));
}

const struct ib_device_ops rxe_srq_ops = {
	.create_srq = rxe_create_srq,
	.modify_srq = rxe_modify_srq,
	.query_srq = rxe_query_srq,
	.destroy_srq = rxe_destroy_srq,
	.post_srq_recv = rxe_post_srq_recv,
	INIT_RDMA_OBJ_SIZE(ib_srq, rxe_srq, ibsrq),
};
