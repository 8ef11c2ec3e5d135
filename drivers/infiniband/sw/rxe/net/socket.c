// SPDX-License-Identifier: GPL-2.0-only
/*
 * A tunnel socket owns the port. It would get a batch only after the stack had
 * cut it up, so a netfilter hook takes batches just before that. The hook also
 * takes single packets that have no checksum to verify, and saves their socket
 * lookup.
 *
 * Nothing here keeps a namespace alive. A dying namespace loses its netdevs
 * first, which removes every device and address in it; it then waits for that.
 */
#include <linux/netfilter_ipv4.h>
#include <linux/netfilter_ipv6.h>
#include <net/netns/generic.h>
#include <net/udp_tunnel.h>
#include <net/xfrm.h>

#include "net/receive.h"
#include "net/socket.h"

struct rxe_sockets {
	struct mutex lock;	/* the rest */
	unsigned int users;
	struct socket *ipv4;
	struct socket *ipv6;	/* NULL without IPv6 */
};

static unsigned int sockets_id;
/* UDP's, which is not exported by every kernel. It is set before there is any device. */
static struct proto *udp_protocol;

static int receive_at_socket(struct sock *sk, struct sk_buff *skb)
{
	rxe_rx_deliver(skb);
	return 0;
}

#ifdef CONFIG_NETFILTER

static unsigned int receive_early(void *priv, struct sk_buff *skb,
				  const struct nf_hook_state *state)
{
	bool ipv4 = state->pf == NFPROTO_IPV4;
	unsigned int offset;

	if ((ipv4 ? ip_hdr(skb)->protocol : ipv6_hdr(skb)->nexthdr) != IPPROTO_UDP)
		return NF_ACCEPT;

	offset = skb_transport_offset(skb);
	if (!pskb_may_pull(skb, offset + sizeof(struct udphdr)) ||
	    udp_hdr(skb)->dest != htons(ROCE_V2_UDP_DPORT) ||
	    ntohs(udp_hdr(skb)->len) != skb->len - offset)
		return NF_ACCEPT;

	if (skb_is_gso(skb) ? !(skb_shinfo(skb)->gso_type & SKB_GSO_UDP_L4) :
			      udp_hdr(skb)->check && !skb_csum_unnecessary(skb))
		return NF_ACCEPT;
	if (!xfrm_policy_check(NULL, XFRM_POLICY_IN, skb, state->pf))
		return NF_DROP;

	/* After NFQUEUE, some kernels run the remaining hooks in the process that answered. */
	local_bh_disable();
	rxe_rx_deliver(skb);
	local_bh_enable();
	return NF_STOLEN;
}

static const struct nf_hook_ops hooks[] = {
	{
		.hook = receive_early,
		.pf = NFPROTO_IPV4,
		.hooknum = NF_INET_LOCAL_IN,
		.priority = NF_IP_PRI_LAST,
	}, {
		.hook = receive_early,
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

static int open_socket(struct net *net, int family, struct socket **sock)
{
	struct udp_tunnel_sock_cfg tunnel = { .encap_type = 1, .encap_rcv = receive_at_socket };
	struct udp_port_cfg port = {
		.family = family,
		.local_udp_port = htons(ROCE_V2_UDP_DPORT),
		.ipv6_v6only = true,
	};
	int err = udp_sock_create(net, &port, sock);

	if (err == -EADDRINUSE)
		pr_err_ratelimited("UDP port %u is in use over IPv%u; see ss -ulpn sport = %u\n",
				   ROCE_V2_UDP_DPORT, family == AF_INET ? 4 : 6, ROCE_V2_UDP_DPORT);
	if (err)
		return err;

	setup_udp_tunnel_sock(net, *sock, &tunnel);
	/* Conversion would make the stack sum every payload of a batch that it splits. */
	inet_dec_convert_csum((*sock)->sk);
	if (IS_ENABLED(CONFIG_NETFILTER))
		udp_set_bit(GRO_ENABLED, (*sock)->sk);
	return 0;
}

static int open_port(struct net *net, struct rxe_sockets *sockets)
{
	int err;

	err = add_hooks(net);
	if (err)
		return err;

	err = open_socket(net, AF_INET, &sockets->ipv4);
	if (err)
		goto remove_hooks;
	WRITE_ONCE(udp_protocol, sockets->ipv4->sk->sk_prot_creator);

	if (ipv6_mod_enabled()) {
		err = open_socket(net, AF_INET6, &sockets->ipv6);
		if (err)
			goto close_ipv4;
	}
	return 0;

close_ipv4:
	udp_tunnel_sock_release(sockets->ipv4);
remove_hooks:
	remove_hooks(net);
	synchronize_net();
	return err;
}

/* Releasing a socket waits for the packets in flight, and so for the hooks too. */
static void close_port(struct net *net, struct rxe_sockets *sockets)
{
	remove_hooks(net);
	if (sockets->ipv6)
		udp_tunnel_sock_release(sockets->ipv6);
	udp_tunnel_sock_release(sockets->ipv4);
}

int rxe_sockets_get(struct net *net)
{
	struct rxe_sockets *sockets;
	int err = 0;

	if (!maybe_get_net(net))
		return -ENODEV;

	sockets = net_generic(net, sockets_id);
	mutex_lock(&sockets->lock);
	if (!sockets->users)
		err = open_port(net, sockets);
	if (!err)
		sockets->users++;
	mutex_unlock(&sockets->lock);
	put_net(net);
	return err;
}

void rxe_sockets_put(struct net *net)
{
	struct rxe_sockets *sockets = net_generic(net, sockets_id);

	mutex_lock(&sockets->lock);
	if (!--sockets->users)
		close_port(net, sockets);
	mutex_unlock(&sockets->lock);
	/* Orders the count before the look for waiters. */
	smp_mb();
	wake_up_var(sockets);
}

/*
 * A socket that only owns skbs. It is UDP's, since the stack may look into an skb's socket,
 * and of the initial namespace, since it may outlive any other. This does not sleep.
 */
struct sock *rxe_socket_for_accounting(void)
{
	struct sock *sk = sk_alloc(&init_net, AF_INET, GFP_ATOMIC | __GFP_NOWARN,
				   READ_ONCE(udp_protocol), true);

	if (sk)
		sock_init_data(NULL, sk);
	return sk;
}

static int __net_init init_namespace(struct net *net)
{
	struct rxe_sockets *sockets = net_generic(net, sockets_id);

	mutex_init(&sockets->lock);
	return 0;
}

static void __net_exit exit_namespace(struct net *net)
{
	struct rxe_sockets *sockets = net_generic(net, sockets_id);

	wait_var_event(sockets, !READ_ONCE(sockets->users));
	/* The last user may still be closing the port. */
	mutex_lock(&sockets->lock);
	mutex_unlock(&sockets->lock);
	mutex_destroy(&sockets->lock);
}

static struct pernet_operations namespace_ops = {
	.init = init_namespace,
	.exit = exit_namespace,
	.id = &sockets_id,
	.size = sizeof(struct rxe_sockets),
};

int rxe_sockets_init(void)
{
	return register_pernet_subsys(&namespace_ops);
}

void rxe_sockets_exit(void)
{
	unregister_pernet_subsys(&namespace_ops);
}
