// SPDX-License-Identifier: GPL-2.0-only
/*
 * Usage: reserve_op [DEVICE ACTION TYPE KEY OTHER_KEY]...
 *
 * Issues commands on persistent reservations. For each it prints the status, or the negative
 * errno. The actions "read" and "write" try one block of direct I/O instead.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/pr.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static int run(int fd, const char *action, __u32 type, __u64 key, __u64 other)
{
	static char block[4096] __attribute__((aligned(4096)));

	if (!strcmp(action, "register"))
		return ioctl(fd, IOC_PR_REGISTER, &(struct pr_registration){ key, other });
	if (!strcmp(action, "replace"))
		return ioctl(fd, IOC_PR_REGISTER,
			     &(struct pr_registration){ key, other, PR_FL_IGNORE_KEY });
	if (!strcmp(action, "reserve"))
		return ioctl(fd, IOC_PR_RESERVE, &(struct pr_reservation){ key, type });
	if (!strcmp(action, "release"))
		return ioctl(fd, IOC_PR_RELEASE, &(struct pr_reservation){ key, type });
	if (!strcmp(action, "preempt"))
		return ioctl(fd, IOC_PR_PREEMPT, &(struct pr_preempt){ key, other, type });
	if (!strcmp(action, "abort"))
		return ioctl(fd, IOC_PR_PREEMPT_ABORT, &(struct pr_preempt){ key, other, type });
	if (!strcmp(action, "clear"))
		return ioctl(fd, IOC_PR_CLEAR, &(struct pr_clear){ key });
	if (!strcmp(action, "read"))
		return read(fd, block, sizeof(block)) < 0 ? -1 : 0;
	if (!strcmp(action, "write"))
		return write(fd, memset(block, key, sizeof(block)), sizeof(block)) < 0 ? -1 : 0;
	errx(1, "unknown action %s", action);
}

int main(int argc, char **argv)
{
	for (argv++; argc > 5; argc -= 5, argv += 5) {
		int fd = open(argv[0], O_DIRECT | (strcmp(argv[1], "write") ? O_RDONLY : O_RDWR));
		int status;

		if (fd < 0)
			err(1, "%s", argv[0]);
		status = run(fd, argv[1], atoi(argv[2]), atoll(argv[3]), atoll(argv[4]));
		printf("%d\n", status < 0 ? -errno : status);
		close(fd);
	}
	return 0;
}
