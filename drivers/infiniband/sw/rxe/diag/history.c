// SPDX-License-Identifier: GPL-2.0-only
/* The history of failures. A report is a self-contained copy, so it outlives its QP and device. */
#include <linux/seq_file.h>

#include "diag/history.h"
#include "diag/owner.h"
#include "diag/peer.h"

#define HISTORY_LEN	64

struct rxe_report {
	u64 at;
	u32 device_index;
	u32 qpn;
	u32 peer_qpn;
	pid_t peer_pid;
	u32 mtu;
	u64 rnr_naks;
	const char *error;		/* failed status, event or verb; NULL for a stall */
	const char *name;		/* name of the cause */
	char device[IB_DEVICE_NAME_MAX];
	char peer_device[IB_DEVICE_NAME_MAX];
	char peer_address[INET6_ADDRSTRLEN];
	struct rxe_process process;
	struct rxe_reason reason;
};

/* Taken from any context. No other lock is taken while it is held. */
static DEFINE_SPINLOCK(history_lock);
static struct rxe_report history[HISTORY_LEN];
static unsigned int history_end;

static void fill_report(struct rxe_report *report, const struct rxe_qp *qp, const char *error,
			const char *name, const struct rxe_reason *reason)
{
	struct rxe_peer peer;

	guard(rcu)();
	rxe_peer_of(&peer, qp);
	report->at = ktime_get_ns();
	report->device_index = qp->id.dev->ibdev.index;
	report->qpn = qp->id.num;
	report->peer_qpn = peer.qpn;
	report->mtu = BIT(qp->mtu_shift);
	report->peer_pid = peer.qp ? pid_nr(peer.qp->owner.pid) : 0;
	/* The caller may hold only the receive half's lock. */
	report->rnr_naks = data_race(rxe_half_debug(&qp->sender.half)->rnr_naks);
	report->error = error;
	report->name = name;
	strscpy(report->device, qp->id.dev->ibdev.name, sizeof(report->device));
	strscpy(report->peer_device, peer.dev ? peer.dev->ibdev.name : "",
		sizeof(report->peer_device));
	strscpy(report->peer_address, peer.address, sizeof(report->peer_address));
	rxe_process_of_qp(&report->process, qp);
	report->reason = *reason;
}

static void show_report(struct seq_file *file, const struct rxe_report *report)
{
	rxe_show_text(file, "device", report->device);
	rxe_process_show(file, &report->process);
	seq_printf(file, "qp=%u mtu=%u peer=%s ", report->qpn, report->mtu, report->peer_address);
	rxe_show_text(file, "peer_device", report->peer_device);
	seq_printf(file, "peer_qp=%u peer_pid=%d rnr_naks=%llu error=%s cause=%s reason=",
		   report->peer_qpn, report->peer_pid, report->rnr_naks, report->error ?: "",
		   report->name);
	seq_escape(file, report->reason.text, "\n\\");
	seq_putc(file, '\n');
}

/* Prints a report on @qp in the format of the history, followed by a newline. */
void rxe_report_show(struct seq_file *file, const struct rxe_qp *qp, const char *error,
		     const struct rxe_reason *reason)
{
	struct rxe_report report;

	fill_report(&report, qp, error, rxe_cause_name(reason->cause), reason);
	show_report(file, &report);
}

static void append_report(const struct rxe_report *report)
{
	guard(spinlock_irqsave)(&history_lock);
	history[history_end++ % HISTORY_LEN] = *report;
}

/* Implements the on_report hook. The half that owns @reason must be locked. */
void rxe_history_add(const struct rxe_qp *qp, const char *error, const char *name,
		     const struct rxe_reason *reason)
{
	struct rxe_report report;

	fill_report(&report, qp, error, name, reason);
	append_report(&report);
}

void rxe_history_add_refusal(const struct rxe_id *id, const char *verb, const char *text)
{
	struct rxe_report report = {
		.at = ktime_get_ns(),
		.device_index = id->dev->ibdev.index,
		.qpn = strcmp(id->kind, "qp") ? 0 : id->num,
		.error = verb,
		.name = "refused",
	};

	strscpy(report.device, id->dev->ibdev.name, sizeof(report.device));
	strscpy(report.reason.text, text, sizeof(report.reason.text));
	rxe_process_of_caller(&report.process);
	append_report(&report);
}

/*
 * Looks for a failure within the last second of QP @qpn, whose peer was @peer_qpn. If there is one,
 * stores its reason and the QP's owner, and returns true.
 */
bool rxe_history_find(const struct rxe_dev *dev, u32 qpn, u32 peer_qpn, struct rxe_reason *reason,
		      kuid_t *uid)
{
	u64 now = ktime_get_ns();
	unsigned int age;

	guard(spinlock_irqsave)(&history_lock);
	for (age = 1; age <= HISTORY_LEN; age++) {
		const struct rxe_report *report = &history[(history_end - age) % HISTORY_LEN];

		if (report->error && report->device_index == dev->ibdev.index &&
		    report->qpn == qpn && report->peer_qpn == peer_qpn &&
		    report->at + NSEC_PER_SEC > now) {
			*reason = report->reason;
			*uid = report->process.uid;
			return true;
		}
	}
	return false;
}

/* Shows the "failures" file, oldest entry first. */
int rxe_history_show(struct seq_file *file, void *unused)
{
	unsigned int i, first = READ_ONCE(history_end);
	struct rxe_report report;

	for (i = 0; i < HISTORY_LEN; i++) {
		spin_lock_irq(&history_lock);
		report = history[(first + i) % HISTORY_LEN];
		spin_unlock_irq(&history_lock);
		if (!report.name || !rxe_process_is_visible(file, &report.process))
			continue;
		seq_printf(file, "age_ms=%llu ",
			   div_u64(ktime_get_ns() - report.at, NSEC_PER_MSEC));
		show_report(file, &report);
	}
	return 0;
}
