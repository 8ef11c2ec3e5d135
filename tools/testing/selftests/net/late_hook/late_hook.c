// SPDX-License-Identifier: GPL-2.0-only
/* Runs the input hooks of each UDP packet again from a task, as older kernels do after NFQUEUE. */
#include <linux/ip.h>
#include <linux/module.h>
#include <linux/netfilter_ipv4.h>
#include <net/dst.h>

#define SEEN	0x1a7e

static unsigned int resumed;
module_param(resumed, uint, 0444);

static struct sk_buff_head queue;
static int (*deliver)(struct net *net, struct sock *sk, struct sk_buff *skb);

static void resume_all(struct work_struct *work)
{
	struct sk_buff *skb;

	while ((skb = skb_dequeue(&queue))) {
		struct net_device *dev = skb->dev;

		resumed++;
		if (nf_hook(NFPROTO_IPV4, NF_INET_LOCAL_IN, &init_net, NULL, skb, dev, NULL,
			    READ_ONCE(deliver)) == 1) {
			local_bh_disable();
			READ_ONCE(deliver)(&init_net, NULL, skb);
			local_bh_enable();
		}
		dev_put(dev);
		cond_resched();
	}
}

static DECLARE_WORK(work, resume_all);

static unsigned int divert(void *priv, struct sk_buff *skb, const struct nf_hook_state *state)
{
	if (skb->mark == SEEN || ip_hdr(skb)->protocol != IPPROTO_UDP || !skb_dst_force(skb))
		return NF_ACCEPT;
	skb->mark = SEEN;
	WRITE_ONCE(deliver, state->okfn);
	dev_hold(skb->dev);
	skb_queue_tail(&queue, skb);
	queue_work(system_long_wq, &work);
	return NF_STOLEN;
}

static const struct nf_hook_ops hook = {
	.hook = divert,
	.pf = NFPROTO_IPV4,
	.hooknum = NF_INET_LOCAL_IN,
};

static int __init late_hook_init(void)
{
	skb_queue_head_init(&queue);
	return nf_register_net_hook(&init_net, &hook);
}
module_init(late_hook_init);

static void __exit late_hook_exit(void)
{
	nf_unregister_net_hook(&init_net, &hook);
	synchronize_net();
	flush_work(&work);
}
module_exit(late_hook_exit);

MODULE_DESCRIPTION("Resumes netfilter's input hooks from a task, for the provider's tests");
MODULE_LICENSE("GPL");
