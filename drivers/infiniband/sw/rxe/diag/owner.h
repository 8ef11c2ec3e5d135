/* SPDX-License-Identifier: GPL-2.0-only */
/* The process that a report is about, and who may read the report. */
#ifndef RXE_DIAG_OWNER_H
#define RXE_DIAG_OWNER_H

#include "transport/qp.h"

/* A copy that outlives the process. The numbers are 0 for a kernel consumer. */
struct rxe_process {
	pid_t pid;			/* in the initial PID namespace */
	pid_t local_pid;		/* in its own */
	unsigned int pid_ns;		/* the inode of that namespace */
	kuid_t uid;
	char comm[TASK_COMM_LEN];
};

void rxe_process_of_qp(struct rxe_process *process, const struct rxe_qp *qp);
void rxe_process_of_caller(struct rxe_process *process);
bool rxe_process_is_visible(const struct seq_file *file, const struct rxe_process *process);
void rxe_process_show(struct seq_file *file, const struct rxe_process *process);
void rxe_show_text(struct seq_file *file, const char *field, const char *text);

#endif /* RXE_DIAG_OWNER_H */
