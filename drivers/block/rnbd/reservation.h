/* SPDX-License-Identifier: GPL-2.0-only */
/* Formats the "reservation" attribute for both the client and the server. */
#ifndef RNBD_RESERVATION_H
#define RNBD_RESERVATION_H

#include <linux/blkdev.h>
#include <linux/pr.h>

#include "common.h"

#define RNBD_LAST_PR_TYPE	PR_EXCLUSIVE_ACCESS_ALL_REGS

/* Prints @rsp, whose type and number of keys the caller has validated. */
static inline ssize_t rnbd_show_reservation(const struct rnbd_wire_pr_rsp *rsp, char *buf)
{
	static const char * const types[] = {
		"none",
		[PR_WRITE_EXCLUSIVE] = "write-exclusive",
		[PR_EXCLUSIVE_ACCESS] = "exclusive-access",
		[PR_WRITE_EXCLUSIVE_REG_ONLY] = "write-exclusive-reg-only",
		[PR_EXCLUSIVE_ACCESS_REG_ONLY] = "exclusive-access-reg-only",
		[PR_WRITE_EXCLUSIVE_ALL_REGS] = "write-exclusive-all-regs",
		[PR_EXCLUSIVE_ACCESS_ALL_REGS] = "exclusive-access-all-regs",
	};
	int len = sprintf(buf, "generation %u\ntype %s\nholder 0x%llx\nkeys",
			  le32_to_cpu(rsp->generation), types[rsp->type], le64_to_cpu(rsp->holder));

	for (unsigned int i = 0; i < rsp->nr_keys; i++)
		len += sprintf(buf + len, " 0x%llx", le64_to_cpu(rsp->keys[i]));
	return len + sprintf(buf + len, "\n");
}

#endif /* RNBD_RESERVATION_H */
