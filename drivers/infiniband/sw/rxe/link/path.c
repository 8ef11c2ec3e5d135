// SPDX-License-Identifier: GPL-2.0-only
/* Paths, and their IP headers. */
#include <net/ip.h>
#include <rdma/ib_cache.h>

#include "link/path.h"
#include "log.h"

/**
 * rxe_path_init() - fill in a path from the attributes of an address handle or a QP
 * @path: the result
 * @owner: the object to name in the log if the attributes are refused
 * @sgid: the source GID
 * @grh: the destination GID, and the other fields of the IP header
 * @sl: the service level
 *
 * Context: Does not sleep.
 * Return: 0, -EINVAL if the GIDs are of different IP versions, or -ENODEV if @sgid was removed.
 */
int rxe_path_init(struct rxe_path *path, const struct rxe_id *owner, const struct ib_gid_attr *sgid,
		  const struct ib_global_route *grh, u8 sl)
{
	*path = (struct rxe_path){
		.flow_label = grh->flow_label & IB_GRH_FLOWLABEL_MASK,
		.hop_limit = grh->hop_limit ?: IPDEFTTL,
		.traffic_class = grh->traffic_class,
		.sl = sl & 7,
	};
	memcpy(&path->saddr, &sgid->gid, sizeof(path->saddr));
	memcpy(&path->daddr, &grh->dgid, sizeof(path->daddr));
	if (ipv6_addr_v4mapped(&path->saddr) != ipv6_addr_v4mapped(&path->daddr))
		return rxe_refuse(owner, -EINVAL, "GID %u is %pI6c, of another family than %pI6c",
				  sgid->index, &path->saddr, &path->daddr);

	guard(rcu)();
	path->ndev = rdma_read_gid_attr_ndev_rcu(sgid);
	if (IS_ERR(path->ndev))
		return rxe_refuse(owner, -ENODEV, "GID %u has been removed", sgid->index);
	return 0;
}

/* Writes all of the IP header but its length, ID and checksum. */
void rxe_path_ip_header(const struct rxe_path *path, u8 dsfield, union rxe_net_headers *headers)
{
	if (rxe_path_is_ipv4(path)) {
		headers->v4.ip = (struct iphdr){
			.version = 4,
			.ihl = sizeof(struct iphdr) / 4,
			.tos = dsfield,
			.frag_off = htons(IP_DF),
			.ttl = path->hop_limit,
			.protocol = IPPROTO_UDP,
			.saddr = path->saddr.s6_addr32[3],
			.daddr = path->daddr.s6_addr32[3],
		};
		return;
	}
	headers->v6.ip = (struct ipv6hdr){
		.nexthdr = IPPROTO_UDP,
		.hop_limit = path->hop_limit,
		.saddr = path->saddr,
		.daddr = path->daddr,
	};
	ip6_flow_hdr(&headers->v6.ip, dsfield, htonl(path->flow_label));
}
