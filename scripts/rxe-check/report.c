// SPDX-License-Identifier: GPL-2.0-only
/*
 * Appends findings to the file named by RXE_CHECK_LOG. "rxe check" reads that file, resolves
 * function names, applies suppressions and decides the exit status. Each record is written with one
 * write(), and ends with an empty line.
 */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base.h"

static char log_path[PATH_MAX], program[PATH_MAX];
static char record[(2 * MAX_FRAMES + 2) * PATH_MAX];
static size_t record_len;
/* Hashes of earlier findings, so that a mistake in a loop is reported only once. */
static struct range *reported;

/* This runs before the program can change its environment. The lock is not needed. */
void report_init(void)
{
	snprintf(log_path, sizeof(log_path), "%s", getenv("RXE_CHECK_LOG") ?: "");
	if (readlink("/proc/self/exe", program, sizeof(program) - 1) > 0)
		*strchrnul(program, '\n') = '\0';
}

static void add_list(const char *format, va_list arguments)
{
	record_len += vsnprintf(record + record_len, sizeof(record) - record_len, format,
				arguments);
}

static PRINTF(1, 2) void add(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	add_list(format, arguments);
	va_end(arguments);
}

/* Open the file for each record, because programs may close descriptors that they do not know. */
static void write_record(void)
{
	int fd = syscall(SYS_openat, AT_FDCWD, log_path, O_WRONLY | O_APPEND | O_CLOEXEC);

	add("\n");
	if (syscall(SYS_write, fd, record, record_len) != (long)record_len)
		fprintf(stderr, "rxe check: cannot write to '%s':\n%s", log_path, record);
	syscall(SYS_close, fd);
	record_len = 0;
}

bool report_is_new(const struct finding *finding)
{
	uint64_t key = scramble(scramble((uintptr_t)finding->check) + finding->suspicion);

	key = scramble(key + (uintptr_t)current.stack);
	key = scramble(key + (uintptr_t)(finding->earlier ? finding->earlier->stack : NULL)) >> 1;
	if (range_exact(reported, key, key + 1))
		return false;
	range_insert(&reported, heap_alloc(sizeof(struct range)), key, key + 1);
	return true;
}

void report_write(const struct finding *finding, const char *format, ...)
{
	const struct call *earlier = finding->earlier;
	va_list arguments;

	add("%s %d %lu %s ", finding->level, getpid(), finding->suspicion, finding->check);
	va_start(arguments, format);
	add_list(format, arguments);
	va_end(arguments);
	add("\nprogram %s\n", program);
	if (current.stack)
		add("stack in %s\n%s", current.function, stack_text(current.stack));
	if (earlier)
		add("stack %s by %s\n%s", finding->label, earlier->function,
		    stack_text(earlier->stack));
	write_record();
}

void report_withdraw(uint64_t id)
{
	add("withdraw %d %lu\n", getpid(), id);
	write_record();
}

void report_opened(bool worst_case)
{
	add("opened %d %d\n", getpid(), worst_case);
	write_record();
}
