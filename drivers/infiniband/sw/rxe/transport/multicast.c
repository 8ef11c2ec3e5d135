// SPDX-License-Identifier: GPL-2.0-only
/* Which UD QPs are attached to which multicast groups. */
#include <linux/hashtable.h>
#include <net/ipv6.h>

#include "log.h"
#include "link/address.h"
#include "transport/multicast.h"

static DEFINE_MUTEX(members_lock);
/* Those of every device, by group. Readers hold the lock or RCU. */
static DEFINE_HASHTABLE(members, 12);

static struct hlist_head *bucket(const struct rxe_dev *dev, const struct in6_addr *addr)
{
	return &members[__ipv6_addr_jhash(addr, hash32_ptr(dev)) % HASH_SIZE(members)];
}

/* Walks the members of a group. @previous is NULL for the first. */
struct rxe_member *rxe_group_next(const struct rxe_dev *dev, const struct in6_addr *addr,
				  struct rxe_member *previous)
{
	struct hlist_node __rcu **link = previous ? &hlist_next_rcu(&previous->node) :
						    &hlist_first_rcu(bucket(dev, addr));
	struct rxe_member *member = hlist_entry_safe(rcu_dereference_raw(*link), struct rxe_member,
						     node);

	hlist_for_each_entry_from_rcu(member, node)
		if (member->qp->id.dev == dev && ipv6_addr_equal(&member->addr, addr))
			break;
	return member;
}

static int add_member(struct rxe_member *new)
{
	struct rxe_id *id = &new->qp->id;
	struct rxe_member *member = NULL;
	int count = 0, err;

	guard(mutex)(&members_lock);
	while ((member = rxe_group_next(id->dev, &new->addr, member))) {
		/* The core passes on a repeated attachment only if it will detach it separately. */
		if (member->qp == new->qp)
			return rxe_refuse(id, -EINVAL, "it is attached to %pI6c with another LID",
					  &new->addr);
		count++;
	}
	if (count == RXE_MAX_MCAST_QPS)
		return rxe_refuse(id, -ENOMEM, "group %pI6c has its limit of %u QPs", &new->addr,
				  RXE_MAX_MCAST_QPS);

	/* The stack counts the joins of a group. */
	err = rxe_group_join(id->dev, &new->addr);
	if (err)
		return rxe_refuse(id, err, "the netdev cannot join %pI6c", &new->addr);
	hlist_add_head_rcu(&new->node, bucket(id->dev, &new->addr));
	return 0;
}

int rxe_group_attach(struct rxe_qp *qp, const struct in6_addr *addr)
{
	struct rxe_member *member;
	int err;

	/* The core counts them. The limit is the QP's, so no process can use up another's. */
	if (atomic_read(&qp->ibqp->usecnt) >= RXE_MAX_MCAST_GROUPS)
		return rxe_refuse(&qp->id, -ENOMEM, "it has its limit of %u multicast groups",
				  RXE_MAX_MCAST_GROUPS);

	member = kzalloc(max_t(size_t, sizeof(*member), RXE_MEMCG_PAD), RXE_GFP_CHARGED);
	if (!member)
		return rxe_refuse(&qp->id, -ENOMEM, "no memory for a multicast group");
	member->addr = *addr;
	member->qp = qp;

	err = add_member(member);
	if (err)
		kfree(member);
	return err;
}

int rxe_group_detach(struct rxe_qp *qp, const struct in6_addr *addr)
{
	struct rxe_member *member = NULL;

	guard(mutex)(&members_lock);
	do {
		member = rxe_group_next(qp->id.dev, addr, member);
		if (!member)
			return rxe_refuse(&qp->id, -EINVAL, "it is not attached to %pI6c", addr);
	} while (member->qp != qp);

	hash_del_rcu(&member->node);
	rxe_group_leave(qp->id.dev, addr);
	kfree_rcu(member, rcu);
	return 0;
}
