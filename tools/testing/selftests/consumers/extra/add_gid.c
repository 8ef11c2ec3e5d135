// SPDX-License-Identifier: GPL-2.0-only
/*
 * Preloaded into a program that addresses its peer by LID alone, which the RDMA
 * core refuses on any RoCE device. It adds GID_INDEX and the IPv4 address PEER.
 */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdlib.h>

static void add_gid(struct ibv_ah_attr *attr)
{
	attr->is_global = 1;
	attr->grh = (struct ibv_global_route){
		.dgid.raw = { [10] = 0xff, 0xff },
		.sgid_index = atoi(getenv("GID_INDEX")),
		.hop_limit = 64,
	};
	inet_pton(AF_INET, getenv("PEER"), attr->grh.dgid.raw + 12);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	int (*next)(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask);

	next = dlsym(RTLD_NEXT, __func__);
	if (mask & IBV_QP_AV)
		add_gid(&attr->ah_attr);
	return next(qp, attr, mask);
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct ibv_ah *(*next)(struct ibv_pd *pd, struct ibv_ah_attr *attr);

	next = dlsym(RTLD_NEXT, __func__);
	add_gid(attr);
	return next(pd, attr);
}
