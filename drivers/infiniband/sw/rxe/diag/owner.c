// SPDX-License-Identifier: GPL-2.0-only
/*
 * Access control for reports, which contain keys and memory addresses. An administrator may read
 * all reports. Any other user may read only those about the user's own processes in the same PID
 * namespace.
 */
#include <linux/pid_namespace.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>

#include "diag/owner.h"

static void describe(struct rxe_process *process, struct pid *pid, kuid_t uid)
{
	*process = (struct rxe_process){ .uid = uid, .comm = "kernel" };
	if (!pid)
		return;
	process->pid = pid_nr(pid);
	process->local_pid = pid_nr_ns(pid, ns_of_pid(pid));
	process->pid_ns = ns_of_pid(pid)->ns.inum;
}

void rxe_process_of_qp(struct rxe_process *process, const struct rxe_qp *qp)
{
	describe(process, qp->owner.pid, qp->owner.uid);
	strscpy(process->comm, qp->owner.comm, sizeof(process->comm));
}

void rxe_process_of_caller(struct rxe_process *process)
{
	if (!in_task() || current->flags & PF_KTHREAD) {
		describe(process, NULL, GLOBAL_ROOT_UID);
		return;
	}
	describe(process, task_tgid(current), current_euid());
	strscpy_pad(process->comm, current->group_leader->comm, sizeof(process->comm));
}

static bool reader_is_admin(const struct seq_file *file)
{
	const struct cred *cred = file->file->f_cred;

	return cred->user_ns == &init_user_ns && cap_raised(cred->cap_effective, CAP_SYS_ADMIN);
}

static bool shares_pid_ns(const struct seq_file *file, const struct rxe_process *process)
{
	return process->pid_ns == proc_pid_ns(file_inode(file->file)->i_sb)->ns.inum;
}

bool rxe_process_is_visible(const struct seq_file *file, const struct rxe_process *process)
{
	return reader_is_admin(file) ||
	       (shares_pid_ns(file, process) && uid_eq(file->file->f_cred->euid, process->uid));
}

/* Prints "field=text ". The text is escaped, because users can choose names with any bytes. */
void rxe_show_text(struct seq_file *file, const char *field, const char *text)
{
	seq_printf(file, "%s=", field);
	seq_escape(file, text, " \t\n\v\f\r\\");
	seq_putc(file, ' ');
}

void rxe_process_show(struct seq_file *file, const struct rxe_process *process)
{
	seq_printf(file, "pid=%d ",
		   shares_pid_ns(file, process) ? process->local_pid : process->pid);
	rxe_show_text(file, "comm", process->comm);
}
