// SPDX-License-Identifier: GPL-2.0-only
/* Deciding whether a rule fires. This takes no lock, since AHs are created in any context. */
#include <linux/jhash.h>

#include "diag/rule.h"

LIST_HEAD(rxe_rules);

static bool descends_from(struct task_struct *task, const struct pid *pid)
{
	for (; task && task->pid && pid_alive(task); task = rcu_dereference(task->real_parent))
		if (task_tgid(task) == pid)
			return true;
	return false;
}

/* Without a @qp, it is the current process that counts. */
bool rxe_rule_covers(const struct rxe_rule *rule, const struct rxe_dev *dev,
		     const struct rxe_qp *qp)
{
	if (rule->device != RXE_ANY_DEVICE && rule->device != dev->ibdev.index)
		return false;
	if (!qp)
		return !rule->pid || (in_task() && descends_from(current, rule->pid));
	/* Nobody would bring QP1 back from an error. */
	if (qp->type == IB_QPT_GSI && !(BIT(rule->fault) & RXE_PACKET_FAULTS))
		return false;
	if (rule->qpn && rule->qpn != qp->id.num)
		return false;
	if (rule->fault == RXE_FAULT_SRQ_ERROR && qp->receiver.rq == &qp->receiver.own_rq)
		return false;
	return !rule->pid || descends_from(pid_task(qp->owner.pid, PIDTYPE_TGID), rule->pid);
}

static void note_hit(struct rxe_rule *rule, u64 earlier, u64 nth, const struct rxe_qp *qp)
{
	if (earlier < RXE_MAX_HITS) {
		rule->hits[earlier].nth = nth;
		rule->hits[earlier].qpn = qp ? qp->id.num : 0;
	}
}

void rxe_rule_count_hit(struct rxe_rule *rule, u64 nth, const struct rxe_qp *qp)
{
	note_hit(rule, atomic64_fetch_inc(&rule->fired), nth, qp);
}

/*
 * The order in which @qp's context first met the rule, among the contexts of its device. Unlike a
 * PID, that is the same in each run of a program.
 */
static u32 rank_of_context(struct rxe_rule *rule, const struct rxe_qp *qp)
{
	s64 key = (s64)(qp->id.dev->ibdev.index + 1) << 32 | qp->owner.context;
	u32 i, rank = 0;

	for (i = 0; i < RXE_MAX_RANKED; i++) {
		s64 known = atomic64_read(&rule->contexts[i]);

		if (!known)
			known = atomic64_cmpxchg(&rule->contexts[i], 0, key);
		if (!known || known == key)
			return rank;
		rank += known >> 32 == key >> 32;
	}
	return RXE_MAX_RANKED + qp->owner.context;
}

/* Packets are numbered within their QP, so the context tells those of two processes apart. */
static bool is_in_share(struct rxe_rule *rule, const struct rxe_site *site, u32 nth)
{
	const char *device = site->dev->ibdev.name;
	u32 origin = 0;

	if (site->index)
		origin = jhash(device, strnlen(device, IB_DEVICE_NAME_MAX),
			       rank_of_context(rule, site->connected ?: site->qp));
	return reciprocal_scale(jhash_3words(site->stream, site->index ?: nth, origin, rule->seed),
				1000000) < rule->ppm;
}

static bool covers_site(const struct rxe_rule *rule, const struct rxe_site *site)
{
	return rxe_rule_covers(rule, site->dev, site->qp) ||
	       (site->connected && rule->pid && rxe_rule_covers(rule, site->dev, site->connected));
}

bool rxe_rule_fires(struct rxe_rule *rule, const struct rxe_site *site)
{
	s64 nth, earlier, most = rule->times ?: S64_MAX;

	if (!(site->faults & BIT(rule->fault)) || site->incoming != rule->incoming ||
	    !strstr(site->name, rule->filter) || !covers_site(rule, site))
		return false;
	/* It has fired when it was added. */
	if (BIT(rule->fault) & RXE_EVENT_FAULTS && !rule->nth)
		return false;

	nth = atomic64_inc_return(&rule->matched);
	if (rule->nth && rule->nth != nth)
		return false;
	if (rule->ppm && !is_in_share(rule, site, nth))
		return false;
	earlier = atomic64_fetch_add_unless(&rule->fired, 1, most);
	if (earlier == most)
		return false;
	note_hit(rule, earlier, nth, site->qp);
	return true;
}
