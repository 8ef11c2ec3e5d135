/* SPDX-License-Identifier: GPL-2.0-only */
/* Identifies the process that a report is about, and decides who may read the report. */
#ifndef RXE_DIAG_OWNER_H
#define RXE_DIAG_OWNER_H

#include "transport/qp.h"

/**
 * struct rxe_process - a process's identity, copied so that it outlives the process
 * @pid: PID in the initial PID namespace
 * @local_pid: PID in the process's own PID namespace
 * @pid_ns: inode number of that namespace
 * @uid: effective user ID
 * @comm: command name
 *
 * For a kernel consumer, the numbers are all 0.
 */
struct rxe_process {
	pid_t pid;
	pid_t local_pid;
	unsigned int pid_ns;
	kuid_t uid;
	char comm[TASK_COMM_LEN];
};

void rxe_process_of_qp(struct rxe_process *process, const struct rxe_qp *qp);
void rxe_process_of_caller(struct rxe_process *process);
bool rxe_process_is_visible(const struct seq_file *file, const struct rxe_process *process);
void rxe_process_show(struct seq_file *file, const struct rxe_process *process);
void rxe_show_text(struct seq_file *file, const char *field, const char *text);

#endif /* RXE_DIAG_OWNER_H */
