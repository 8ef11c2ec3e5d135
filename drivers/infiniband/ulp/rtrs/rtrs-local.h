/* SPDX-License-Identifier: GPL-2.0-only */
/* Recognising a connect request that this kernel's own RTRS client has sent. */
#ifndef RTRS_LOCAL_H
#define RTRS_LOCAL_H

#include <linux/list.h>
#include <linux/uuid.h>
#include <rdma/rdma_cm.h>

/**
 * struct rtrs_local_request - a pending connect request of this kernel's client
 * @entry: in rtrs_local_requests
 * @cm_id: the client's end, with its addresses resolved
 * @path_uuid: the UUID in the request
 */
struct rtrs_local_request {
	struct list_head entry;
	const struct rdma_cm_id *cm_id;
	uuid_t path_uuid;
};

void rtrs_local_add(struct rtrs_local_request *request);
void rtrs_local_del(struct rtrs_local_request *request);
bool rtrs_is_local(const struct rdma_cm_id *cm_id, const uuid_t *path_uuid);

#endif /* RTRS_LOCAL_H */
