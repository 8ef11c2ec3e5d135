// SPDX-License-Identifier: GPL-2.0-only
/* modify_qp. All checks and allocations come first, so a failed call changes nothing. */
#include "verbs/limits.h"
#include "verbs/objects.h"
#include "verbs/verbs.h"

#define MAX_TIMER_CODE	31
#define MAX_RETRY_COUNT	7

struct qp_change {
	const struct ib_qp_attr *attr;
	int mask;
	struct rxe_path path;
	struct rxe_resource *resources;
	u32 num_resources;
};

static int check_values(const struct rxe_id *id, const struct ib_qp_attr *attr, int mask)
{
	u32 max_reads = rxe_limit(id->dev, RXE_LIMIT_RD_ATOMIC);
	const struct {
		int bit;
		const char *name;
		u32 value, min, max;
	} ranges[] = {
		{ IB_QP_STATE, "qp_state", attr->qp_state, IB_QPS_RESET, IB_QPS_ERR },
		{ IB_QP_PKEY_INDEX, "P_Key index", attr->pkey_index, 0, 0 },
		{ IB_QP_PATH_MTU, "path_mtu", attr->path_mtu, IB_MTU_256, IB_MTU_4096 },
		{ IB_QP_TIMEOUT, "timeout", attr->timeout, 0, MAX_TIMER_CODE },
		{ IB_QP_MIN_RNR_TIMER, "min_rnr_timer", attr->min_rnr_timer, 0, MAX_TIMER_CODE },
		{ IB_QP_RETRY_CNT, "retry_cnt", attr->retry_cnt, 0, MAX_RETRY_COUNT },
		{ IB_QP_RNR_RETRY, "rnr_retry", attr->rnr_retry, 0, MAX_RETRY_COUNT },
		{ IB_QP_MAX_QP_RD_ATOMIC, "max_rd_atomic", attr->max_rd_atomic, 0, max_reads },
		{ IB_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", attr->max_dest_rd_atomic, 0,
		  max_reads },
		{ IB_QP_DEST_QPN, "dest_qp_num", attr->dest_qp_num, 0, RXE_QPN_MASK },
	};
	int i, err;

	err = rxe_check_flags(id, "attribute mask", (u32)mask,
			      IB_QP_ATTR_STANDARD_BITS & ~IB_QP_ALT_PATH);
	for (i = 0; i < ARRAY_SIZE(ranges) && !err; i++)
		if (mask & ranges[i].bit)
			err = rxe_check_limit(id, ranges[i].name, ranges[i].value, ranges[i].min,
					      ranges[i].max);
	if (!err && mask & IB_QP_PORT)
		err = rxe_check_port(id, attr->port_num);
	if (!err && mask & IB_QP_ACCESS_FLAGS)
		err = rxe_check_flags(id, "qp_access_flags", (u32)attr->qp_access_flags,
				      IB_ACCESS_SUPPORTED);
	return err;
}

static int prepare(struct rxe_qp *qp, struct qp_change *change)
{
	const struct ib_qp_attr *attr = change->attr;
	int err = check_values(&qp->id, attr, change->mask);

	if (!err && change->mask & IB_QP_AV)
		err = rxe_path_from_attr(&change->path, &qp->id, &attr->ah_attr);
	if (err || !(change->mask & IB_QP_MAX_DEST_RD_ATOMIC) || !attr->max_dest_rd_atomic)
		return err;

	/*
	 * Mainline rxe's requester rounds its max_rd_atomic up to a power of two, so allow for
	 * that.
	 */
	change->num_resources = roundup_pow_of_two(attr->max_dest_rd_atomic);
	change->resources = kcalloc(change->num_resources, sizeof(*change->resources),
				    RXE_GFP_CHARGED);
	if (!change->resources)
		return rxe_refuse(&qp->id, -ENOMEM, "no memory for %u responder resources",
				  change->num_resources);
	return 0;
}

static void store_attributes(struct ib_qp_attr *to, const struct ib_qp_attr *from, int mask)
{
	if (mask & IB_QP_ACCESS_FLAGS)
		to->qp_access_flags = from->qp_access_flags;
	if (mask & IB_QP_QKEY)
		to->qkey = from->qkey;
	if (mask & IB_QP_PATH_MTU)
		to->path_mtu = from->path_mtu;
	if (mask & IB_QP_PATH_MIG_STATE)
		to->path_mig_state = from->path_mig_state;
	if (mask & IB_QP_DEST_QPN)
		to->dest_qp_num = from->dest_qp_num;
	if (mask & IB_QP_RQ_PSN)
		to->rq_psn = from->rq_psn & RXE_PSN_MASK;
	if (mask & IB_QP_SQ_PSN)
		to->sq_psn = from->sq_psn & RXE_PSN_MASK;
	if (mask & IB_QP_TIMEOUT)
		to->timeout = from->timeout;
	if (mask & IB_QP_RETRY_CNT)
		to->retry_cnt = from->retry_cnt;
	if (mask & IB_QP_RNR_RETRY)
		to->rnr_retry = from->rnr_retry;
	if (mask & IB_QP_MIN_RNR_TIMER)
		to->min_rnr_timer = from->min_rnr_timer;
	if (mask & IB_QP_MAX_QP_RD_ATOMIC)
		to->max_rd_atomic = from->max_rd_atomic;
	if (mask & IB_QP_MAX_DEST_RD_ATOMIC)
		to->max_dest_rd_atomic = from->max_dest_rd_atomic;
	if (mask & IB_QP_AV) {
		to->ah_attr = from->ah_attr;
		to->ah_attr.grh.sgid_attr = NULL;
	}
}

static void apply(struct rxe_qp *qp, struct qp_change *change, enum ib_qp_state next)
{
	const struct ib_qp_attr *attr = change->attr;
	int mask = change->mask;

	store_attributes(&qp->attr, attr, mask);
	if (next != qp->state)
		qp->attr.en_sqd_async_notify = mask & IB_QP_EN_SQD_ASYNC_NOTIFY &&
					       attr->en_sqd_async_notify;
	if (mask & IB_QP_PATH_MTU)
		qp->mtu_shift = ilog2(ib_mtu_enum_to_int(attr->path_mtu));
	if (mask & IB_QP_AV) {
		rxe_tx_reset(&qp->sender.half.tx);
		rxe_tx_reset(&qp->receiver.half.tx);
		rxe_tx_aim(&qp->sender.half.tx, &change->path, qp->attr.dest_qp_num);
		rxe_tx_aim(&qp->receiver.half.tx, &change->path, qp->attr.dest_qp_num);
	}
	if (mask & IB_QP_RQ_PSN)
		qp->service->start_receiving(qp, qp->attr.rq_psn);
	if (mask & IB_QP_SQ_PSN)
		qp->service->start_sending(qp, qp->attr.sq_psn);
	if (change->resources)
		change->resources = rxe_responder_swap_resources(&qp->receiver.rc,
								 change->resources,
								 change->num_resources);
	rxe_qp_set_state(qp, next);
}

static int transition(struct rxe_qp *qp, struct qp_change *change)
{
	const struct ib_qp_attr *attr = change->attr;
	enum ib_qp_state next = change->mask & IB_QP_STATE ? attr->qp_state : qp->state;

	if (change->mask & IB_QP_CUR_STATE && attr->cur_qp_state != qp->state)
		return rxe_refuse(&qp->id, -EINVAL, "its state is %s, not %s",
				  rxe_state_name(qp->state), rxe_state_name(attr->cur_qp_state));
	if (!ib_modify_qp_is_ok(qp->state, next, qp->type, change->mask))
		return rxe_refuse(&qp->id, -EINVAL,
				  "illegal state change from %s to %s with attribute mask %#x for %s",
				  rxe_state_name(qp->state), rxe_state_name(next), change->mask,
				  rxe_type_name(qp->type));
	apply(qp, change, next);
	return 0;
}

static int rxe_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
			 struct ib_udata *udata)
{
	struct qp_change change = { .attr = attr, .mask = mask };
	struct rxe_qp *qp = to_rxe_qp(ibqp);
	int err = prepare(qp, &change);

	if (!err) {
		rxe_qp_lock(qp);
		err = transition(qp, &change);
		rxe_qp_unlock(qp);
	}
	kfree(change.resources);
	return rxe_verb_done(modify_qp, &qp->id, err);
}

const struct ib_device_ops rxe_modify_qp_ops = {
	.modify_qp = rxe_modify_qp,
};
