// SPDX-License-Identifier: GPL-2.0-only
/* Which UD QPs are attached to which multicast groups. */
#include <net/ipv6.h>

#include "log.h"
#include "net/address.h"
#include "transport/multicast.h"

struct rxe_group *rxe_group_find(struct rxe_dev *dev, const struct in6_addr *addr)
{
	struct rxe_group *group;

	list_for_each_entry_rcu(group, &dev->groups, node, lockdep_is_held(&dev->groups_lock))
		if (ipv6_addr_equal(&group->addr, addr))
			return group;
	return NULL;
}

/* The place of @qp, or with NULL a free place. */
static struct rxe_qp __rcu **find_member(struct rxe_group *group, const struct rxe_qp *qp)
{
	int i;

	for (i = 0; i < RXE_MAX_MCAST_QPS; i++)
		if (rcu_access_pointer(group->members[i]) == qp)
			return &group->members[i];
	return NULL;
}

static struct rxe_group *create_group(const struct rxe_qp *qp, const struct in6_addr *addr)
{
	struct rxe_dev *dev = qp->id.dev;
	struct rxe_group *group;
	int err;

	if (dev->num_groups == RXE_MAX_MCAST_GROUPS)
		return rxe_refuse(&qp->id, ERR_PTR(-ENOMEM), "all %u multicast groups are in use",
				  RXE_MAX_MCAST_GROUPS);

	group = kzalloc(sizeof(*group), GFP_KERNEL_ACCOUNT);
	if (!group)
		return rxe_refuse(&qp->id, ERR_PTR(-ENOMEM), "no memory for a multicast group");

	err = rxe_group_join(dev, addr);
	if (err) {
		kfree(group);
		return rxe_refuse(&qp->id, ERR_PTR(err), "the netdev cannot join %pI6c", addr);
	}
	group->addr = *addr;
	list_add_rcu(&group->node, &dev->groups);
	dev->num_groups++;
	return group;
}

int rxe_group_attach(struct rxe_qp *qp, const struct in6_addr *addr)
{
	struct rxe_qp __rcu **place;
	struct rxe_group *group;

	guard(mutex)(&qp->id.dev->groups_lock);
	group = rxe_group_find(qp->id.dev, addr) ?: create_group(qp, addr);
	if (IS_ERR(group))
		return PTR_ERR(group);

	place = find_member(group, qp) ?: find_member(group, NULL);
	if (!place)
		return rxe_refuse(&qp->id, -ENOMEM, "group %pI6c has its limit of %u QPs", addr,
				  RXE_MAX_MCAST_QPS);
	rcu_assign_pointer(*place, qp);
	return 0;
}

static bool leave_group(struct rxe_group *group, const struct rxe_qp *qp)
{
	struct rxe_qp __rcu **place = find_member(group, qp);
	struct rxe_dev *dev = qp->id.dev;

	if (!place)
		return false;

	RCU_INIT_POINTER(*place, NULL);
	if (!memchr_inv(group->members, 0, sizeof(group->members))) {
		list_del_rcu(&group->node);
		dev->num_groups--;
		rxe_group_leave(dev, &group->addr);
		kfree_rcu(group, rcu);
	}
	return true;
}

int rxe_group_detach(struct rxe_qp *qp, const struct in6_addr *addr)
{
	struct rxe_group *group;

	guard(mutex)(&qp->id.dev->groups_lock);
	group = rxe_group_find(qp->id.dev, addr);
	if (!group || !leave_group(group, qp))
		return rxe_refuse(&qp->id, -EINVAL, "it is not attached to %pI6c", addr);
	return 0;
}

/* The core detaches a process's QPs before it destroys them, but not a kernel consumer's. */
void rxe_groups_detach_all(struct rxe_qp *qp)
{
	struct rxe_group *group, *next;

	guard(mutex)(&qp->id.dev->groups_lock);
	list_for_each_entry_safe(group, next, &qp->id.dev->groups, node)
		leave_group(group, qp);
}
