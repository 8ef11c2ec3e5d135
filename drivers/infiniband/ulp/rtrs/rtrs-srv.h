/* SPDX-License-Identifier: GPL-2.0-only */
/* The part of a request that a server's user may read. */
#ifndef RTRS_SRV_H
#define RTRS_SRV_H

#include "rtrs.h"

/**
 * struct rtrs_srv_op - a request, from rdma_ev until rtrs_srv_resp_rdma()
 * @dir: %READ if data goes to the client, %WRITE if it came from there
 */
struct rtrs_srv_op {
	u8 dir;
};

#endif /* RTRS_SRV_H */
