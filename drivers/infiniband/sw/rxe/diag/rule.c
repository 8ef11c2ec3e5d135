// SPDX-License-Identifier: GPL-2.0-only
/* Decides whether a rule fires. This code takes no lock, because it can run in any context. */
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

/* Returns true if @rule applies to @qp or, if @qp is NULL, to the current process. */
bool rxe_rule_covers(const struct rxe_rule *rule, const struct rxe_dev *dev,
		     const struct rxe_qp *qp)
{
	if (rule->device != RXE_ANY_DEVICE && rule->device != dev->ibdev.index)
		return false;
	if (!qp)
		return !rule->pid || (in_task() && descends_from(current, rule->pid));
	/* Apply only packet faults to QP1, because nothing would recover it from an error state. */
	if (qp->type == IB_QPT_GSI && !(BIT(rule->fault) & RXE_PACKET_FAULTS))
		return false;
	if (rule->qpn && rule->qpn != qp->id.num)
		return false;
	if (rule->fault == RXE_FAULT_SRQ_ERROR && qp->receiver.rq == &qp->receiver.own_rq)
		return false;
	return !rule->pid || descends_from(pid_task(qp->owner.pid, PIDTYPE_TGID), rule->pid);
}

static void record_hit(struct rxe_rule *rule, u64 earlier, u64 nth, const struct rxe_qp *qp)
{
	if (earlier < RXE_MAX_HITS) {
		rule->hits[earlier].nth = nth;
		rule->hits[earlier].qpn = qp ? qp->id.num : 0;
	}
}

void rxe_rule_count_hit(struct rxe_rule *rule, u64 nth, const struct rxe_qp *qp)
{
	record_hit(rule, atomic64_fetch_inc(&rule->fired), nth, qp);
}

/*
 * Numbers the user contexts of a device in the order in which they first matched @rule, and returns
 * the number of @qp's context. Unlike a PID, it is the same in every run of a program.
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

/*
 * Decides whether this match is among the rule's "ppm" share. Packets are numbered per QP, so the
 * hash includes the context, to treat two processes differently.
 */
static bool is_selected(struct rxe_rule *rule, const struct rxe_site *site, u32 nth)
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

/**
 * rxe_rule_fires() - Match a rule against one injection site, and count the result.
 * @rule: the rule
 * @site: the site
 *
 * Context: RCU read section.
 * Return: true if the caller must inject the rule's fault.
 */
bool rxe_rule_fires(struct rxe_rule *rule, const struct rxe_site *site)
{
	s64 nth, earlier, max_hits = rule->times ?: S64_MAX;

	if (!(site->faults & BIT(rule->fault)) || site->incoming != rule->incoming ||
	    !strstr(site->name, rule->filter) || !covers_site(rule, site))
		return false;
	/* An event rule without "nth" has already fired, when it was added. */
	if (BIT(rule->fault) & RXE_EVENT_FAULTS && !rule->nth)
		return false;

	nth = atomic64_inc_return(&rule->matched);
	if (rule->nth && rule->nth != nth)
		return false;
	if (rule->ppm && !is_selected(rule, site, nth))
		return false;
	earlier = atomic64_fetch_add_unless(&rule->fired, 1, max_hits);
	if (earlier == max_hits)
		return false;
	record_hit(rule, earlier, nth, site->qp);
	return true;
}
