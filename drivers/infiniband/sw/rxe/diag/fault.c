// SPDX-License-Identifier: GPL-2.0-only
/* Injects faults into verbs, work requests and packets, and raises the resulting events. */
#include <linux/rcupdate_wait.h>

#include "diag/cm.h"
#include "diag/fault.h"
#include "verbs/objects.h"
#include "verbs/port.h"

#define MAX_RULES	64

/* Returns the errno with which creating the object @id must fail, or 0. */
int rxe_inject_create(const struct rxe_id *id)
{
	struct rxe_site site = { .faults = BIT(RXE_FAULT_FAIL), .dev = id->dev, .name = id->kind };
	struct rxe_rule *rule;
	int err = 0;

	guard(rcu)();
	list_for_each_entry_rcu(rule, &rxe_rules, node) {
		if (rule->fault == RXE_FAULT_FATAL &&
		    READ_ONCE(rule->hit_device) == id->dev->ibdev.index)
			err = -EIO;
		else if (rxe_rule_fires(rule, &site))
			err = -rule->error;
	}
	return err ? rxe_refuse(id, err, "refused by an injected fault") : 0;
}

bool rxe_inject_rnr(struct rxe_qp *qp)
{
	struct rxe_site site = { BIT(RXE_FAULT_RNR), qp->id.dev, qp, "" };
	struct rxe_rule *rule;
	bool fired = false;

	guard(rcu)();
	list_for_each_entry_rcu(rule, &rxe_rules, node)
		fired |= rxe_rule_fires(rule, &site);
	return fired;
}

/* QP1 carries the CM messages of every process, so a rule for any process may apply to it. */
static bool may_cover(const struct rxe_rule *rule, const struct rxe_qp *qp)
{
	if (qp->type == IB_QPT_GSI && rule->pid)
		return rule->device == RXE_ANY_DEVICE || rule->device == qp->id.dev->ibdev.index;
	return rxe_rule_covers(rule, qp->id.dev, qp);
}

bool rxe_inject_covers_packets(struct rxe_tx *tx)
{
	const struct rxe_qp *qp = container_of(tx->owner, struct rxe_qp, id);
	struct rxe_rule *rule;

	guard(rcu)();
	list_for_each_entry_rcu(rule, &rxe_rules, node)
		if (BIT(rule->fault) & RXE_PACKET_FAULTS && may_cover(rule, qp))
			return true;
	return atomic_read(&qp->id.dev->forced_down);
}

struct rxe_impairment rxe_inject_packet(struct rxe_tx *tx, const struct rxe_packet *pkt,
					bool incoming, u32 series, u32 index)
{
	struct rxe_qp *qp = container_of(tx->owner, struct rxe_qp, id);
	struct rxe_site site = {
		.faults = RXE_PACKET_FAULTS,
		.dev = qp->id.dev,
		.qp = qp,
		.name = rxe_opcodes[pkt->opcode].name,
		.incoming = incoming,
		.stream = qp->ordinal << 3 | series << 1 | (tx == &qp->sender.half.tx),
		.index = index,
	};
	struct rxe_impairment result = {};
	struct rxe_rule *rule;

	if (atomic_read(&site.dev->forced_down))
		return (struct rxe_impairment){ .drop = true };

	guard(rcu)();
	if (qp->type == IB_QPT_GSI)
		site.connected = rxe_cm_find_qp(site.dev, pkt, incoming, &site.index);
	if (site.connected)
		site.stream = ~(u32)site.connected->ordinal;
	list_for_each_entry_rcu(rule, &rxe_rules, node) {
		if (!rxe_rule_fires(rule, &site))
			continue;
		result.drop |= rule->fault == RXE_FAULT_DROP;
		result.corrupt |= rule->fault == RXE_FAULT_CORRUPT;
		result.duplicate |= rule->fault == RXE_FAULT_DUPLICATE;
		if (rule->fault == RXE_FAULT_DELAY)
			result.delay_ns += (u64)rule->ms * NSEC_PER_MSEC;
		else if (rule->fault == RXE_FAULT_REORDER)
			result.reorder_ns += (u64)rule->ms * NSEC_PER_MSEC;
	}
	return result;
}

/* @half must be locked. The QP is not in RESET, so its queues cannot be freed meanwhile. */
static void fail_qp(const struct rxe_rule *rule, struct rxe_qp *qp, struct rxe_half *half)
{
	static const char * const victims[] = {
		[RXE_FAULT_QP_ERROR] = "it",
		[RXE_FAULT_CQ_ERROR] = "its CQ",
		[RXE_FAULT_SRQ_ERROR] = "its SRQ",
		[RXE_FAULT_FATAL] = "its device",
	};

	if (rxe_qp_state(qp) == IB_QPS_ERR)
		return;
	rxe_record_cause(&half->cursor.who, RXE_CAUSE_INJECTED, 0,
			 "injected fault %u has failed %s", rule->id, victims[rule->fault]);
	if (!rxe_qp_fail(qp, half))
		return;
	if (rule->fault == RXE_FAULT_FATAL)
		rxe_qp_save_error(qp, half, "DEVICE_FATAL");
	else
		rxe_qp_report(qp, half, IB_EVENT_QP_FATAL, "QP_FATAL");
}

static void fail_queue(const struct rxe_rule *rule, struct rxe_qp *qp)
{
	if (rule->fault == RXE_FAULT_CQ_ERROR)
		rxe_cq_fail(rule->incoming ? qp->recv_cq : qp->send_cq);
	else if (rule->fault == RXE_FAULT_SRQ_ERROR)
		rxe_srq_fail(to_rxe_srq(qp->ibqp->srq));
}

/* From now on, the device drops all packets (port_down) or refuses new objects (fatal). */
static void hit_device(struct rxe_rule *rule, struct rxe_dev *dev)
{
	WRITE_ONCE(rule->hit_device, dev->ibdev.index);
	if (rule->fault == RXE_FAULT_PORT_DOWN)
		atomic_inc(&dev->forced_down);
}

/* Returns the status with which a request of @half is to complete, or 0. */
enum ib_wc_status rxe_inject_request(struct rxe_qp *qp, struct rxe_half *half, const char *opcode)
{
	struct rxe_site site = {
		RXE_REQUEST_FAULTS, qp->id.dev, qp, opcode, .incoming = half == &qp->receiver.half
	};
	enum ib_wc_status status = IB_WC_SUCCESS;
	struct rxe_rule *rule;

	guard(rcu)();
	list_for_each_entry_rcu(rule, &rxe_rules, node) {
		if (status || !rxe_rule_fires(rule, &site))
			continue;
		if (rule->fault == RXE_FAULT_ERROR) {
			status = rule->status;
			rxe_record_cause(&half->cursor.who, RXE_CAUSE_INJECTED, 0,
					 "injected fault %u has failed a %s", rule->id, opcode);
			continue;
		}
		if (rule->fault != RXE_FAULT_PORT_DOWN) {
			fail_queue(rule, qp);
			fail_qp(rule, qp, half);
			status = IB_WC_WR_FLUSH_ERR;
		}
		hit_device(rule, qp->id.dev);
		schedule_delayed_work(&rule->work, 0);
	}
	return status;
}

static bool shares_the_fault(const struct rxe_rule *rule, const struct rxe_qp *qp)
{
	if (rule->fault == RXE_FAULT_FATAL)
		return qp->type != IB_QPT_GSI;
	if (rule->fault == RXE_FAULT_SRQ_ERROR)
		return qp->ibqp->srq && READ_ONCE(to_rxe_srq(qp->ibqp->srq)->failed);
	return rule->fault == RXE_FAULT_CQ_ERROR &&
	       (READ_ONCE(qp->send_cq->failed) || READ_ONCE(qp->recv_cq->failed));
}

/* Calls @visit for each QP of @dev that is not in RESET, with both halves locked. */
static void visit_qps(struct rxe_rule *rule, struct rxe_dev *dev,
		      void (*visit)(struct rxe_rule *rule, struct rxe_qp *qp))
{
	unsigned long qpn;
	struct rxe_qp *qp;

	rcu_read_lock();
	xa_for_each(&dev->qps.objects, qpn, qp) {
		rxe_qp_lock(qp);
		if (qp->state != IB_QPS_RESET)
			visit(rule, qp);
		rxe_qp_unlock(qp);
		cond_resched_rcu();
	}
	rcu_read_unlock();
}

static void fail_if_sharing(struct rxe_rule *rule, struct rxe_qp *qp)
{
	if (shares_the_fault(rule, qp))
		fail_qp(rule, qp, &qp->sender.half);
}

static void fail_if_covered(struct rxe_rule *rule, struct rxe_qp *qp)
{
	if (qp->state == IB_QPS_ERR || !rxe_rule_covers(rule, qp->id.dev, qp))
		return;
	rxe_rule_count_hit(rule, 0, qp);
	fail_queue(rule, qp);
	fail_qp(rule, qp, &qp->sender.half);
}

/*
 * Returns the first registered device with an index from *@index to @last, or NULL. The caller must
 * call ib_device_put().
 */
static struct rxe_dev *get_device_from(unsigned long *index, unsigned long last)
{
	struct rxe_dev *dev;

	guard(rcu)();
	for (; (dev = xa_find(&rxe_devices, index, last, XA_PRESENT)); ++*index)
		if (ib_device_try_get(&dev->ibdev))
			break;
	return dev;
}

static struct rxe_dev *get_device_at(unsigned long index)
{
	return get_device_from(&index, index);
}

static void announce(struct rxe_rule *rule, struct rxe_dev *dev)
{
	struct ib_event event = {
		.device = &dev->ibdev,
		.element.port_num = RXE_PORT,
		.event = IB_EVENT_DEVICE_FATAL,
	};

	rule->announced = true;
	if (rule->fault == RXE_FAULT_PORT_DOWN) {
		rxe_port_notify_fault(dev);
		if (rule->ms)
			schedule_delayed_work(&rule->work, msecs_to_jiffies(rule->ms));
		return;
	}
	if (rule->fault == RXE_FAULT_FATAL)
		ib_dispatch_event(&event);
	visit_qps(rule, dev, fail_if_sharing);
}

static void restore_port(struct rxe_rule *rule, struct rxe_dev *dev)
{
	WRITE_ONCE(rule->hit_device, RXE_ANY_DEVICE);
	atomic_dec(&dev->forced_down);
	rxe_port_notify_fault(dev);
}

static void run_event(struct work_struct *work)
{
	struct rxe_rule *rule = container_of(work, struct rxe_rule, work.work);
	struct rxe_dev *dev = get_device_at(rule->hit_device);

	if (!dev)
		return;
	if (rule->announced)
		restore_port(rule, dev);
	else
		announce(rule, dev);
	ib_device_put(&dev->ibdev);
}

/* Fires an event rule that has no "nth" option. It hits everything that the rule covers at once. */
static void fire_event_now(struct rxe_rule *rule)
{
	bool any = rule->device == RXE_ANY_DEVICE;
	unsigned long index = any ? 0 : rule->device;
	struct rxe_dev *dev;

	for (; (dev = get_device_from(&index, rule->device)); index++) {
		if (rule->fault >= RXE_FAULT_PORT_DOWN) {
			rxe_rule_count_hit(rule, 0, NULL);
			hit_device(rule, dev);
			announce(rule, dev);
		} else {
			visit_qps(rule, dev, fail_if_covered);
			visit_qps(rule, dev, fail_if_sharing);
		}
		ib_device_put(&dev->ibdev);
	}
}

/* Undoes a port outage. The rule is off the list, so it cannot fire again. */
static void end_event(struct rxe_rule *rule)
{
	struct rxe_dev *dev;

	cancel_delayed_work_sync(&rule->work);
	dev = rule->fault == RXE_FAULT_PORT_DOWN ? get_device_at(rule->hit_device) : NULL;
	if (dev) {
		restore_port(rule, dev);
		ib_device_put(&dev->ibdev);
	}
}

/* Activates @rule. Returns 0 or -ENOSPC. The caller must hold rules_lock. May sleep. */
int rxe_fault_add(struct rxe_rule *rule)
{
	static u32 last_id;

	if (static_key_count(&rxe_faults_key.key) == MAX_RULES)
		return -ENOSPC;

	rule->id = ++last_id;
	rule->hit_device = RXE_ANY_DEVICE;
	INIT_DELAYED_WORK(&rule->work, run_event);
	static_branch_inc(&rxe_faults_key);
	list_add_tail_rcu(&rule->node, &rxe_rules);
	if (BIT(rule->fault) & RXE_EVENT_FAULTS && !rule->nth)
		fire_event_now(rule);
	return 0;
}

/* Deactivates @rule, after which it may be freed. The caller must hold rules_lock. Sleeps. */
void rxe_fault_remove(struct rxe_rule *rule)
{
	list_del_rcu(&rule->node);
	/* Wait for readers that could still fire the rule or queue its work. */
	synchronize_rcu();
	end_event(rule);
	static_branch_dec(&rxe_faults_key);
}
