// SPDX-License-Identifier: GPL-2.0-only
/*
 * A local source address does not prove that the client is this kernel, because any process
 * can connect from one. So the client keeps each pending connect request on a list, and the
 * server looks the request up there.
 *
 * A path's UUID is random and is sent only to that path's server. A remote server cannot
 * replay it to the local one, because the addresses and ports must match too.
 */

#include <linux/export.h>
#include <linux/mutex.h>
#include <net/ipv6.h>
#include <rdma/ib.h>

#include "rtrs-local.h"

static DEFINE_MUTEX(rtrs_local_mutex);
static LIST_HEAD(rtrs_local_requests);

/**
 * rtrs_local_add() - record a connect request before sending it
 * @request: stays on the list until rtrs_local_del()
 */
void rtrs_local_add(struct rtrs_local_request *request)
{
	guard(mutex)(&rtrs_local_mutex);
	list_add(&request->entry, &rtrs_local_requests);
}
EXPORT_SYMBOL_GPL(rtrs_local_add);

/**
 * rtrs_local_del() - remove a connect request that has been answered
 * @request: the request
 */
void rtrs_local_del(struct rtrs_local_request *request)
{
	guard(mutex)(&rtrs_local_mutex);
	list_del(&request->entry);
}
EXPORT_SYMBOL_GPL(rtrs_local_del);

static bool rtrs_same_endpoint(const struct sockaddr_storage *a, const struct sockaddr_storage *b)
{
	const struct sockaddr_in6 *a6 = (const void *)a, *b6 = (const void *)b;
	const struct sockaddr_in *a4 = (const void *)a, *b4 = (const void *)b;
	const struct sockaddr_ib *a_ib = (const void *)a, *b_ib = (const void *)b;

	if (a->ss_family != b->ss_family)
		return false;
	switch (a->ss_family) {
	case AF_INET:
		return a4->sin_addr.s_addr == b4->sin_addr.s_addr && a4->sin_port == b4->sin_port;
	case AF_INET6:
		return ipv6_addr_equal(&a6->sin6_addr, &b6->sin6_addr) &&
		       a6->sin6_port == b6->sin6_port;
	case AF_IB:
		/* With GIDs, a request does not carry the client's port. */
		return !ib_addr_cmp(&a_ib->sib_addr, &b_ib->sib_addr);
	default:
		return false;
	}
}

/**
 * rtrs_is_local() - whether a connect request comes from this kernel's RTRS client
 * @cm_id: the server's end of the connection
 * @path_uuid: the path that the request names
 *
 * Context: Sleeps.
 * Return: true if the client is waiting for the answer to this very request.
 */
bool rtrs_is_local(const struct rdma_cm_id *cm_id, const uuid_t *path_uuid)
{
	const struct rdma_addr *server = &cm_id->route.addr;
	const struct rtrs_local_request *request;

	guard(mutex)(&rtrs_local_mutex);
	list_for_each_entry(request, &rtrs_local_requests, entry) {
		const struct rdma_addr *client = &request->cm_id->route.addr;

		if (uuid_equal(&request->path_uuid, path_uuid) &&
		    rtrs_same_endpoint(&client->src_addr, &server->dst_addr) &&
		    rtrs_same_endpoint(&client->dst_addr, &server->src_addr))
			return true;
	}
	return false;
}
EXPORT_SYMBOL_GPL(rtrs_is_local);
