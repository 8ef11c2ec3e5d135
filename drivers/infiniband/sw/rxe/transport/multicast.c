// SPDX-License-Identifier: GPL-2.0-only
/* Tracks which UD QPs are attached to which multicast groups. */
#include <linux/hashtable.h>
#include <net/ipv6.h>

#include "log.h"
#include "link/address.h"
#include "transport/multicast.h"

static DEFINE_MUTEX(members_lock);
/* The attachments of all devices, hashed by device and group. Readers hold members_lock or RCU. */
static DEFINE_HASHTABLE(members, 12);

static struct hlist_head *bucket(const struct rxe_dev *dev, const struct in6_addr *addr)
{
	return &members[__ipv6_addr_jhash(addr, hash32_ptr(dev)) % HASH_SIZE(members)];
}

/**
 * rxe_group_next() - Iterate over the QPs that are attached to a group.
 * @dev: the device
 * @addr: the group's GID
 * @previous: the result of the previous call, or NULL to start
 *
 * Context: RCU read section, or members_lock held.
 * Return: The next member, or NULL.
 */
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
		/* The core filters out repeated attachments, unless the LID differs. */
		if (member->qp == new->qp)
			return rxe_refuse(id, -EINVAL, "it is attached to %pI6c with another LID",
					  &new->addr);
		count++;
	}
	if (count == RXE_MAX_MCAST_QPS)
		return rxe_refuse(id, -ENOMEM, "group %pI6c has reached its limit of %u QPs",
				  &new->addr, RXE_MAX_MCAST_QPS);

	/* Join once per QP. The IP stack keeps a reference count for each group. */
	err = rxe_group_join(id->dev, &new->addr);
	if (err)
		return rxe_refuse(id, err, "the netdev cannot join %pI6c", &new->addr);
	hlist_add_head_rcu(&new->node, bucket(id->dev, &new->addr));
	return 0;
}

/* Attaches @qp to a group, and joins the group on the netdev. May sleep. */
int rxe_group_attach(struct rxe_qp *qp, const struct in6_addr *addr)
{
	struct rxe_member *member;
	int err;

	/*
	 * The core counts attachments in usecnt. The limit is per QP, so that one process cannot
	 * exhaust it for others.
	 */
	if (atomic_read(&qp->ibqp->usecnt) >= RXE_MAX_MCAST_GROUPS)
		return rxe_refuse(&qp->id, -ENOMEM, "the limit of %u multicast groups is reached",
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

/* Undoes rxe_group_attach(). May sleep. */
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
