/* SPDX-License-Identifier: GPL-2.0-only */
/* What an operator sees and sets: files, commands, counters, the log and the trace. */
#ifndef CONFORMANCE_SYSTEM_H
#define CONFORMANCE_SYSTEM_H

#include "runner.h"

/* Texts are allocated and never freed: a case is a short-lived process. */
char *text(const char *fmt, ...) __printf(1, 2);
char *read_file(const char *path_fmt, ...) __printf(1, 2);
void write_file(const char *path, const char *content);
/* Writes the file, and its old content when the case ends. */
void override_file(const char *path, const char *content);

/* Runs a program, without a shell, and returns what it printed. It must succeed. */
char *run_argv(const char *const *argv);
#define COMMAND(...) run_argv((const char *const[]){ __VA_ARGS__, NULL })

void stay_on_cpu(int cpu);

char *device_netdev(const char *device);
char *device_file(const char *device, const char *name);
u64 counter(const char *device, const char *name);
/* What "rdma resource" shows of a QP */
char *qp_resource(const char *device, u32 qpn);
/* The number that follows @label in @haystack */
u64 number_after(const char *haystack, const char *label);
u64 meminfo_kib(const char *label);
/* In objects that are in use */
u64 slab_bytes(void);

/* The kernel's log lines since the first call */
const char *kernel_log(void);
/* Records @events ("rxe:*", say) until the case ends. */
void trace_start(const char *events);
const char *trace_so_far(void);

/* How many lines match the extended regular expression */
u32 count_lines(const char *lines, const char *regex);
void await_line_at(const char *where, const char *(*source)(void), const char *regex);
#define AWAIT_LOG(...)		await_line_at(HERE, kernel_log, text(__VA_ARGS__))
#define AWAIT_TRACE(...)	await_line_at(HERE, trace_so_far, text(__VA_ARGS__))

#endif
