// SPDX-License-Identifier: GPL-2.0-only
/* Completion queue verbs. */
#include "queue/cq.h"
#include "transport/strict.h"
#include "verbs/limits.h"
#include "verbs/verbs.h"

static int create_cq(struct rxe_cq *cq, const struct ib_cq_init_attr *attr, struct ib_udata *udata)
{
	struct rxe_create_cq_resp response = {};
	struct rxe_id *id = &cq->id;
	int err;

	err = rxe_check_udata(id, udata, sizeof(response));
	if (err)
		return err;
	err = rxe_check_flags(id, "flags", attr->flags, IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN);
	if (err)
		return err;
	err = rxe_check_limit(id, "cqe", attr->cqe, 1, rxe_limit(id->dev, RXE_LIMIT_CQE));
	if (err)
		return err;
	err = rxe_pool_reserve(&id->dev->cqs, id, RXE_GFP_CHARGED);
	if (err)
		return err;

	cq->ignore_overrun = attr->flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN;
	err = rxe_cq_init(cq, attr->cqe, rxe_udata_context(udata), &response.mi);
	if (!err)
		err = rxe_respond(id, udata, &response, sizeof(response));
	if (err) {
		rxe_cq_cleanup(cq);
		rxe_pool_remove(&id->dev->cqs, id);
		return err;
	}
	cq->ibcq.cqe = cq->ring.mask;
	return 0;
}

static int rxe_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
			 struct uverbs_attr_bundle *attrs)
{
	struct rxe_cq *cq = to_rxe_cq(ibcq);

	cq->id = RXE_ID(to_rxe_dev(ibcq->device), "cq");
	return rxe_verb_done(create_cq, &cq->id,
			     create_cq(cq, attr, attrs ? &attrs->driver_udata : NULL));
}

/* The rings are swapped last, so that the old one stays in use after any failure. */
static int resize_cq(struct rxe_cq *cq, int cqe, struct ib_udata *udata)
{
	struct rxe_resize_cq_resp response = {};
		struct rxe_ring ring;
	u32 granted;
	int err;

	if (IS_ENABLED(CONFIG_RDMA_RXE_DIAG) && READ_ONCE(cq->id.dev->strict))
		rxe_strict_wait();
	err = rxe_check_udata(&cq->id, udata, sizeof(response));
	if (err)
		return err;
	err = rxe_check_limit(&cq->id, "cqe", (u32)cqe, 1, rxe_limit(cq->id.dev, RXE_LIMIT_CQE));
	if (err)
		return err;
	err = rxe_ring_create(&ring, &cq->id, cqe, rxe_cq_slot_size(udata),
			      rxe_udata_context(udata), &response.mi);
	if (err)
		return err;

	granted = ring.mask;
	err = rxe_respond(&cq->id, udata, &response, sizeof(response));
	if (!err)
		err = rxe_cq_swap_ring(cq, &ring, cqe);
	if (!err)
		cq->ibcq.cqe = granted;
	rxe_ring_destroy(&ring);
	return err;
}

static int rxe_resize_cq(struct ib_cq *ibcq, int cqe, struct ib_udata *udata)
{
	struct rxe_cq *cq = to_rxe_cq(ibcq);

	return rxe_verb_done(resize_cq, &cq->id, resize_cq(cq, cqe, udata));
}

static int destroy_cq(struct rxe_cq *cq)
{
	int users = atomic_read(&cq->ibcq.usecnt);

	if (users)
		return rxe_refuse(&cq->id, -EBUSY, "it is still in use by %d queues", users);
	rxe_cq_cleanup(cq);
	rxe_pool_remove(&cq->id.dev->cqs, &cq->id);
	return 0;
}

static int rxe_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata)
{
	struct rxe_cq *cq = to_rxe_cq(ibcq);

	return rxe_verb_done(destroy_cq, &cq->id, destroy_cq(cq));
}

static int rxe_poll_cq(struct ib_cq *ibcq, int wanted, struct ib_wc *wc)
{
	struct rxe_cq *cq = to_rxe_cq(ibcq);

	return rxe_verb_done(poll_cq, &cq->id, rxe_cq_pop(cq, wanted, wc));
}

static int rxe_peek_cq(struct ib_cq *ibcq, int wanted)
{
	struct rxe_cq *cq = to_rxe_cq(ibcq);

	return rxe_verb_done(peek_cq, &cq->id, clamp_t(int, wanted, 0, rxe_cq_count(cq)));
}

static int rxe_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags flags)
{
	struct rxe_cq *cq = to_rxe_cq(ibcq);
	bool missed = rxe_cq_arm(cq, flags & IB_CQ_SOLICITED_MASK);

	return rxe_verb_done(req_notify_cq, &cq->id, missed && flags & IB_CQ_REPORT_MISSED_EVENTS);
}

const struct ib_device_ops rxe_cq_ops = {
	.create_cq = rxe_create_cq,
	.resize_cq = rxe_resize_cq,
	.destroy_cq = rxe_destroy_cq,
	.poll_cq = rxe_poll_cq,
	.peek_cq = rxe_peek_cq,
	.req_notify_cq = rxe_req_notify_cq,
	INIT_RDMA_OBJ_SIZE(ib_cq, rxe_cq, ibcq),
};
