// SPDX-License-Identifier: GPL-2.0-only
/*
 * The files in /proc/driver/rdma_rxe, each of which covers all devices. They are not in debugfs,
 * because only root can read that, and users must be able to read about their own processes.
 */
#include <linux/proc_fs.h>
#include <linux/rcupdate_wait.h>
#include <linux/seq_file.h>
#include <net/net_namespace.h>

#include "diag/cm.h"
#include "diag/history.h"
#include "diag/owner.h"
#include "diag/peer.h"
#include "diag/recent.h"
#include "diag/reports.h"
#include "diag/watch.h"

/* A position in "qps" has the device index in its high bits, and the pool index of a QP below. */
#define QPN_BITS	24

static struct proc_dir_entry *directory;

static struct rxe_qp *qp_from(loff_t *position)
{
	unsigned long index = *position >> QPN_BITS, first = index;
	struct rxe_dev *dev;

	xa_for_each_start(&rxe_devices, index, dev, first) {
		unsigned long qpn = index == first ? *position & RXE_QPN_MASK : 0;
		struct rxe_qp *qp = xa_find(&dev->qps.objects, &qpn, RXE_QPN_MASK, XA_PRESENT);

		if (qp) {
			*position = (loff_t)index << QPN_BITS | qpn;
			return qp;
		}
	}
	return NULL;
}

static void *qps_start(struct seq_file *file, loff_t *position) __acquires(RCU)
{
	rcu_read_lock();
	return qp_from(position);
}

static void *qps_next(struct seq_file *file, void *qp, loff_t *position)
{
	/* One read() may skip a million QPs that belong to other users. */
	cond_resched_rcu();
	++*position;
	return qp_from(position);
}

static void qps_stop(struct seq_file *file, void *qp) __releases(RCU)
{
	rcu_read_unlock();
}

static bool is_visible(const struct seq_file *file, const struct rxe_qp *qp)
{
	struct rxe_process process;

	rxe_process_of_qp(&process, qp);
	return rxe_process_is_visible(file, &process);
}

/* A QP in RESET may be in the middle of destruction, and its CQs may already be gone. */
static void show_cq(struct seq_file *file, const struct rxe_qp *qp, const char *name,
		    struct rxe_cq *cq)
{
	struct rxe_cq_status status = {};

	if (qp->state != IB_QPS_RESET)
		rxe_cq_query(cq, &status);
	seq_printf(file, "%s=%u %s_index=%u %s_unpolled=%u ", name, status.num, name,
		   status.consumer, name, status.unpolled);
	seq_printf(file, "%s_channel=%d %s_armed=%u %s_announced=%d ", name, status.has_channel,
		   name, status.armed, name, status.announced);
}

static int qps_show(struct seq_file *file, void *item)
{
	struct rxe_qp *qp = item;
	const struct rxe_sender *sender = &qp->sender;
	struct rxe_requester_status status;
	struct rxe_reason reason;
	const char *error;
	u32 expected_psn;

	if (!is_visible(file, qp))
		return SEQ_SKIP;

	rxe_qp_lock(qp);
	qp->service->query(qp, &status, &expected_psn);
	seq_printf(file, "type=%s state=%s strict=%d ", rxe_type_name(qp->type),
		   rxe_state_name(qp->state), !!qp->strict);
	seq_printf(file, "out_messages=%llu out_bytes=%llu in_messages=%llu in_bytes=%llu ",
		   sender->traffic.messages, sender->traffic.bytes, qp->receiver.traffic.messages,
		   qp->receiver.traffic.bytes);
	seq_printf(file, "retransmitted=%llu rtt_us=%lu send_depth=%u unsignaled=%u ",
		   rxe_half_debug(&sender->half)->retransmitted,
		   DIV_ROUND_UP(status.srtt_ns, NSEC_PER_USEC), sender->watch.depth,
		   (u32)sender->traffic.messages - sender->watch.signaled_at);
	seq_printf(file, "outstanding=%u ", sender->num_wqes);
	show_cq(file, qp, "send_cq", qp->send_cq);
	show_cq(file, qp, "recv_cq", qp->recv_cq);
	error = rxe_watch_diagnose(qp, &reason);
	rxe_report_show(file, qp, error, &reason);
	rxe_qp_unlock(qp);
	return 0;
}

static const struct seq_operations qps_sops = {
	.start = qps_start,
	.next = qps_next,
	.stop = qps_stop,
	.show = qps_show,
};

static int recent_show(struct seq_file *file, void *qp)
{
	if (!is_visible(file, qp))
		return SEQ_SKIP;

	rxe_qp_lock(qp);
	rxe_recent_show(file, qp);
	rxe_qp_unlock(qp);
	return 0;
}

static const struct seq_operations recent_sops = {
	.start = qps_start,
	.next = qps_next,
	.stop = qps_stop,
	.show = recent_show,
};

static int devices_show(struct seq_file *file, void *unused)
{
	unsigned long index;
	struct rxe_dev *dev;

	guard(rcu)();
	xa_for_each(&rxe_devices, index, dev) {
		struct net_device *ndev = ib_device_get_netdev(&dev->ibdev, RXE_PORT);
		unsigned long bad_icrc_at = READ_ONCE(dev->bad_icrc_at);

		rxe_show_text(file, "device", dev->ibdev.name);
		rxe_show_text(file, "netdev", ndev ? ndev->name : "");
		if (bad_icrc_at)
			seq_printf(file, "bad_icrc_age_s=%lu ", (jiffies - bad_icrc_at) / HZ);
		seq_printf(file, "net=%u\n", dev->net->ns.inum);
		dev_put(ndev);
	}
	return 0;
}

void rxe_reports_init(void)
{
	directory = proc_mkdir("driver/" KBUILD_MODNAME, NULL);
	if (!directory)
		return;
	proc_create_single("devices", 0444, directory, devices_show);
	proc_create_seq("qps", 0444, directory, &qps_sops);
	proc_create_seq("recent", 0444, directory, &recent_sops);
	proc_create_single("failures", 0444, directory, rxe_history_show);
	proc_create_single("connections", 0444, directory, rxe_cm_show);
}

void rxe_reports_exit(void)
{
	proc_remove(directory);
}
