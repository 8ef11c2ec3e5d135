/* SPDX-License-Identifier: GPL-2.0-only */
/* The driver's wrappers of RDMA core objects that more than one file uses. */
#ifndef RXE_VERBS_OBJECTS_H
#define RXE_VERBS_OBJECTS_H

#include "transport/run.h"
#include "transport/wqe.h"

struct rxe_pd {
	struct ib_pd ibpd;
	struct rxe_id id;
	void *memcg_pad;
};

struct rxe_ah {
	struct ib_ah ibah;
	struct rxe_id id;
	struct rdma_ah_attr attr;	/* for query_ah; holds no GID reference */
	struct rxe_address_handle *handle;
};

struct rxe_srq {
	struct ib_srq ibsrq;
	struct rxe_id id;
	struct rxe_rq rq;
	struct work_struct limit_work;
	struct work_struct error_work;
	bool failed;			/* set by an injected fault, under rq.lock */
};

/* The core's QP. The transport's struct rxe_qp is separate, because it is freed through RCU. */
struct rxe_qp_handle {
	struct ib_qp ibqp;
	struct rxe_qp *qp;		/* NULL once the destroy op has run */
};

struct rxe_mr {
	struct ib_mr ibmr;
	struct rxe_region *region;
		u32 staged_pages;		/* counted by the current map_mr_sg */
};

static inline struct rxe_pd *to_rxe_pd(struct ib_pd *ibpd)
{
	return container_of(ibpd, struct rxe_pd, ibpd);
}

static inline struct rxe_ah *to_rxe_ah(struct ib_ah *ibah)
{
	return container_of(ibah, struct rxe_ah, ibah);
}

static inline struct rxe_srq *to_rxe_srq(struct ib_srq *ibsrq)
{
	return container_of(ibsrq, struct rxe_srq, ibsrq);
}

static inline struct rxe_qp *to_rxe_qp(struct ib_qp *ibqp)
{
	return container_of(ibqp, struct rxe_qp_handle, ibqp)->qp;
}

/*
 * For the ops that "rdma resource" uses. Many kernel versions can call them during and after
 * destroy_qp. Returns NULL in that case. Otherwise the QP stays allocated until rcu_read_unlock().
 */
static inline struct rxe_qp *to_rxe_qp_rcu(struct ib_qp *ibqp)
{
	return READ_ONCE(container_of(ibqp, struct rxe_qp_handle, ibqp)->qp);
}

static inline struct rxe_region *to_rxe_region(struct ib_mr *ibmr)
{
	return container_of(ibmr, struct rxe_mr, ibmr)->region;
}

void rxe_srq_fail(struct rxe_srq *srq);
int rxe_path_from_attr(struct rxe_path *path, const struct rxe_id *id,
		       const struct rdma_ah_attr *attr);

#endif /* RXE_VERBS_OBJECTS_H */
