// SPDX-License-Identifier: GPL-2.0-only
/*
 * The UDP tunnel sockets that are bound to the RoCE port. There are two kinds:
 *
 * - Each netdev that has a device or a GID has a wildcard socket, which is bound to that netdev. It
 *   therefore matches whether the netdev is in a VRF or not.
 * - Each GID has a socket that is bound to its address, and only this one enables GRO. On a
 *   wildcard socket, GRO would also merge RoCE packets that this host forwards.
 *
 * The sockets hold no reference to their namespace. A dying namespace loses its netdevs first,
 * which removes every device and GID in it; it then waits for their sockets to close.
 */
#include <linux/hashtable.h>
#include <linux/netfilter_ipv4.h>
#include <linux/netfilter_ipv6.h>
#include <net/ip.h>
#include <net/netns/generic.h>
#include <net/udp_tunnel.h>

#include "device.h"
#include "link/udp/receive.h"
#include "link/udp/socket.h"

struct rxe_socket {
	struct hlist_node node;
	struct net *net;
	struct in6_addr ip;	/* IPv4 is mapped */
	int ifindex;		/* 0 unless it is bound to a netdev */
	unsigned int users;
	struct socket *sock;
};

/* Protects the table of sockets, and each namespace's count of them. */
static DEFINE_MUTEX(sockets_lock);
static DEFINE_HASHTABLE(sockets, 8);
static unsigned int count_id;
/* udp_prot, which not every kernel exports. It is set before the first device is registered. */
static struct proto *udp_protocol;

#ifdef CONFIG_NETFILTER

/*
 * UDP segments a batch before it gives it to a tunnel socket, unless the batch is marked as a
 * tunnel's. This hook only sets that mark; it neither takes nor drops a packet. Only speed depends
 * on it, and Documentation/infiniband/performance.rst gives the gain.
 */
static unsigned int keep_batch_whole(void *priv, struct sk_buff *skb,
				     const struct nf_hook_state *state)
{
	const struct udphdr *udp;
	struct udphdr copy;

	if (!skb_is_gso(skb) || (skb_shinfo(skb)->gso_type & ~SKB_GSO_DODGY) != SKB_GSO_UDP_L4)
		return NF_ACCEPT;

	udp = skb_header_pointer(skb, skb_transport_offset(skb), sizeof(copy), &copy);
	if (udp && udp->dest == htons(ROCE_V2_UDP_DPORT) && !skb_unclone(skb, GFP_ATOMIC))
		skb_shinfo(skb)->gso_type |= SKB_GSO_UDP_TUNNEL;
	return NF_ACCEPT;
}

static const struct nf_hook_ops hooks[] = {
	{
		.hook = keep_batch_whole,
		.pf = NFPROTO_IPV4,
		.hooknum = NF_INET_LOCAL_IN,
		.priority = NF_IP_PRI_LAST,
	}, {
		.hook = keep_batch_whole,
		.pf = NFPROTO_IPV6,
		.hooknum = NF_INET_LOCAL_IN,
		.priority = NF_IP6_PRI_LAST,
	},
};

static int add_hooks(struct net *net)
{
	return nf_register_net_hooks(net, hooks, ARRAY_SIZE(hooks));
}

static void remove_hooks(struct net *net)
{
	nf_unregister_net_hooks(net, hooks, ARRAY_SIZE(hooks));
}

#else

static int add_hooks(struct net *net) { return 0; }
static void remove_hooks(struct net *net) {}

#endif

static bool is_wildcard(const struct in6_addr *ip)
{
	return ipv6_addr_any(ip) || (ipv6_addr_v4mapped(ip) && !ip->s6_addr32[3]);
}

static int bind_socket(const struct rxe_socket *socket)
{
	struct sockaddr_in ipv4 = {
		.sin_family = AF_INET,
		.sin_port = htons(ROCE_V2_UDP_DPORT),
		.sin_addr.s_addr = socket->ip.s6_addr32[3],
	};
	struct sockaddr_in6 ipv6 = {
		.sin6_family = AF_INET6,
		.sin6_port = htons(ROCE_V2_UDP_DPORT),
		.sin6_addr = socket->ip,
	};
	struct sock *sk = socket->sock->sk;
	int err;

	/*
	 * Our sockets share the port. SO_REUSEPORT admits any socket of the same
	 * user, so use root.
	 */
	sock_set_reuseport(sk);
	SOCK_INODE(socket->sock)->i_uid = GLOBAL_ROOT_UID;
	sk->sk_uid = GLOBAL_ROOT_UID;
	/* GID 0 need not be an address of the netdev, and one that is may still be tentative. */
	ip_sock_set_freebind(sk);
	err = sock_bindtoindex(sk, socket->ifindex, true);
	if (err)
		return err;
	if (sk->sk_family == AF_INET)
		return kernel_bind(socket->sock, (void *)&ipv4, sizeof(ipv4));

	sk->sk_ipv6only = true;
	udp_set_no_check6_rx(sk, true);
	return kernel_bind(socket->sock, (void *)&ipv6, sizeof(ipv6));
}

static int open_socket(struct rxe_socket *socket)
{
	struct udp_tunnel_sock_cfg tunnel = { .encap_type = 1, .encap_rcv = rxe_udp_receive };
	bool ipv4 = ipv6_addr_v4mapped(&socket->ip), gro = !is_wildcard(&socket->ip);
	struct sock *sk;
	int err;

	err = sock_create_kern(socket->net, ipv4 ? AF_INET : AF_INET6, SOCK_DGRAM, 0,
			       &socket->sock);
	if (err)
		return err;
	sk = socket->sock->sk;
	if (ipv4)
		WRITE_ONCE(udp_protocol, sk->sk_prot);

	err = bind_socket(socket);
	if (err == -EADDRINUSE)
		pr_err_ratelimited("UDP port %u is in use over IPv%u; see ss -ulpn sport = %u\n",
				   ROCE_V2_UDP_DPORT, ipv4 ? 4 : 6, ROCE_V2_UDP_DPORT);
	if (err) {
		sock_release(socket->sock);
		return err;
	}

	if (gro && IS_ENABLED(CONFIG_NETFILTER))
		udp_set_bit(GRO_ENABLED, sk);
	setup_udp_tunnel_sock(socket->net, socket->sock, &tunnel);
	udp_allow_gso(sk);
	/*
	 * Checksum conversion would make the stack sum every payload of a batch
	 * that it segments.
	 */
	inet_dec_convert_csum(sk);
	/*
	 * Reclaim may be waiting for an ACK, so NIC drivers must receive from the memory reserves.
	 * That memory comes back at once, because no skb is ever queued on this socket.
	 */
	sk_set_memalloc(sk);
	return 0;
}

static void close_socket(struct rxe_socket *socket)
{
	sk_clear_memalloc(socket->sock->sk);
	sock_release(socket->sock);
}

static struct rxe_socket *add_socket(struct net *net, const struct in6_addr *ip, int ifindex)
{
	unsigned int *count = net_generic(net, count_id);
	struct rxe_socket *socket;
	int err;

	socket = kzalloc(sizeof(*socket), GFP_KERNEL);
	if (!socket)
		return ERR_PTR(-ENOMEM);
	socket->net = net;
	socket->ip = *ip;
	socket->ifindex = ifindex;
	socket->users = 1;

	err = open_socket(socket);
	if (err)
		goto free_socket;
	err = *count ? 0 : add_hooks(net);
	if (err)
		goto release_sock;
	WRITE_ONCE(*count, *count + 1);
	return socket;

release_sock:
	close_socket(socket);
free_socket:
	kfree(socket);
	return ERR_PTR(err);
}

/* Returns NULL for IPv6 on a kernel that has none. */
static struct rxe_socket *get_socket(struct net *net, const struct in6_addr *ip, int ifindex)
{
	u32 key = ipv6_addr_hash(ip) ^ ifindex ^ net_hash_mix(net);
	struct rxe_socket *socket;

	if (!ipv6_addr_v4mapped(ip) && !ipv6_mod_enabled())
		return NULL;

	guard(mutex)(&sockets_lock);
	hash_for_each_possible(sockets, socket, node, key) {
		if (net_eq(socket->net, net) && socket->ifindex == ifindex &&
		    ipv6_addr_equal(&socket->ip, ip)) {
			socket->users++;
			return socket;
		}
	}

	if (!maybe_get_net(net))
		return ERR_PTR(-ENODEV);
	socket = add_socket(net, ip, ifindex);
	if (!IS_ERR(socket))
		hash_add(sockets, &socket->node, key);
	put_net(net);
	return socket;
}

/**
 * rxe_socket_for_netdev() - get a reference to the wildcard socket of a netdev
 * @net: the netdev's namespace
 * @ndev: the netdev
 * @family: AF_INET or AF_INET6
 *
 * Return: the socket, an ERR_PTR(), or NULL for IPv6 on a kernel that has none.
 */
struct rxe_socket *rxe_socket_for_netdev(struct net *net, const struct net_device *ndev,
					 int family)
{
	struct in6_addr any = IN6ADDR_ANY_INIT;

	if (family == AF_INET)
		ipv6_addr_set_v4mapped(htonl(INADDR_ANY), &any);
	return get_socket(net, &any, ndev->ifindex);
}

/**
 * rxe_socket_for_address() - get a reference to the socket of one GID
 * @net: the netdev's namespace
 * @ndev: the GID's netdev
 * @ip: the GID
 *
 * GRO looks the socket up at the lowest netdev of a stack, so it is bound to @ndev only for a
 * link-local address, where IPv6 requires that. Otherwise it is bound to the VRF of @ndev, which is
 * where packets arrive after an IPsec tunnel has decrypted them.
 *
 * Return: the socket, an ERR_PTR(), or NULL for IPv6 on a kernel that has none.
 */
struct rxe_socket *rxe_socket_for_address(struct net *net, struct net_device *ndev,
					  const struct in6_addr *ip)
{
	bool scoped = ipv6_addr_type(ip) & IPV6_ADDR_LINKLOCAL;

	return get_socket(net, ip, scoped ? ndev->ifindex : l3mdev_master_ifindex(ndev));
}

/**
 * rxe_socket_put() - drop a reference to a socket, and close it with the last one
 * @socket: a socket, NULL or an ERR_PTR()
 *
 * The socket may still deliver packets for one RCU grace period.
 */
void rxe_socket_put(struct rxe_socket *socket)
{
	unsigned int *count;

	if (IS_ERR_OR_NULL(socket))
		return;

	guard(mutex)(&sockets_lock);
	if (--socket->users)
		return;
	hash_del(&socket->node);
	close_socket(socket);

	count = net_generic(socket->net, count_id);
	if (*count == 1)
		remove_hooks(socket->net);
	/* exit_namespace() must see the new count before wake_up_var() looks for waiters. */
	smp_store_mb(*count, *count - 1);
	wake_up_var(count);
	kfree(socket);
}

/**
 * rxe_socket_for_accounting() - allocate an unbound socket whose only use is to own skbs
 * @gfp: allocation flags
 *
 * It is a UDP socket, because the stack may look into the socket of an skb. It belongs to the
 * initial namespace, because queued skbs may keep it alive after any other has gone.
 *
 * Return: the socket, or NULL.
 */
struct sock *rxe_socket_for_accounting(gfp_t gfp)
{
	struct sock *sk = sk_alloc(&init_net, AF_INET, gfp, READ_ONCE(udp_protocol), true);

	if (sk)
		sock_init_data(NULL, sk);
	return sk;
}

static void __net_exit exit_namespace(struct net *net)
{
	unsigned int *count = net_generic(net, count_id);

	wait_var_event(count, !READ_ONCE(*count));
}

static struct pernet_operations namespace_ops = {
	.exit = exit_namespace,
	.id = &count_id,
	.size = sizeof(unsigned int),
};

int rxe_sockets_init(void)
{
	int err = rxe_udp_receive_init();

	if (err)
		return err;
	err = register_pernet_subsys(&namespace_ops);
	if (err)
		rxe_udp_receive_exit();
	return err;
}

void rxe_sockets_exit(void)
{
	unregister_pernet_subsys(&namespace_ops);
	/* The last sockets and hooks may still be running. */
	synchronize_net();
	rxe_udp_receive_exit();
}
