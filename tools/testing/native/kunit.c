// SPDX-License-Identifier: GPL-2.0-only
/* icrc-test: the ICRC's KUnit cases on this CPU, which may have what QEMU's lacks. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kunit.h"
#include "wire/icrc.h"

/* The byte after it faults. */
void *kunit_kmalloc(struct kunit *test, size_t len, int flags)
{
	size_t page = getpagesize(), room = round_up(len, page);
	u8 *start = mmap(NULL, room + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (start == MAP_FAILED || mprotect(start, room, PROT_READ | PROT_WRITE))
		err(EXIT_FAILURE, "mmap");
	return start + room - len;
}

int hex2bin(u8 *bytes, const char *text, size_t len)
{
	for (; len; len--, text += 2)
		if (sscanf(text, "%2hhx", bytes++) != 1)
			return -1;
	return 0;
}

const void *memchr_inv(const u8 *bytes, u8 value, size_t len)
{
	for (; len; len--, bytes++)
		if (*bytes != value)
			return bytes;
	return NULL;
}

int main(void)
{
	const struct kunit_case *test;
	bool failed = false;

	/* As in the kernel, where this lets the shortest packets reach every engine. */
	rxe_icrc_init();
	for (test = suite->test_cases; test->run; test++) {
		pid_t child = fork();
		bool skipped;
		int status;

		if (!child) {
			test->run(NULL);
			exit(EXIT_SUCCESS);
		}
		if (child < 0 || waitpid(child, &status, 0) < 0)
			err(EXIT_FAILURE, "fork");
		skipped = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED;
		failed |= status && !skipped;
		dprintf(STDOUT_FILENO, "%s %s\n",
			skipped ? "skipped" : status ? "failed" : "passed", test->name);
	}
	return failed;
}
