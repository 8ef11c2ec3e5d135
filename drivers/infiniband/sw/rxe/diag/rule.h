/* SPDX-License-Identifier: GPL-2.0-only */
/* A rule says which fault to inject, where and when. Rules are read under RCU. */
#ifndef RXE_DIAG_RULE_H
#define RXE_DIAG_RULE_H

#include "transport/qp.h"

#define RXE_ANY_DEVICE	U32_MAX
#define RXE_MAX_HITS	16
#define RXE_MAX_RANKED	64

enum rxe_injection {
	RXE_FAULT_DROP,
	RXE_FAULT_DELAY,
	RXE_FAULT_REORDER,
	RXE_FAULT_DUPLICATE,
	RXE_FAULT_CORRUPT,
	RXE_FAULT_RNR,
	RXE_FAULT_FAIL,
	RXE_FAULT_ERROR,
	/* These are events, and fire once. */
	RXE_FAULT_QP_ERROR,
	RXE_FAULT_CQ_ERROR,
	RXE_FAULT_SRQ_ERROR,
	RXE_FAULT_PORT_DOWN,
	RXE_FAULT_FATAL,
	RXE_NUM_FAULTS
};

#define RXE_PACKET_FAULTS	GENMASK(RXE_FAULT_CORRUPT, RXE_FAULT_DROP)
#define RXE_EVENT_FAULTS	GENMASK(RXE_FAULT_FATAL, RXE_FAULT_QP_ERROR)
#define RXE_REQUEST_FAULTS	(RXE_EVENT_FAULTS | BIT(RXE_FAULT_ERROR))

struct rxe_rule {
	struct list_head node;
	u32 id;
	enum rxe_injection fault;
	const struct file *file;	/* that it was written to, while that is open */
	bool transient;			/* it ends with @file */

	/* Where. Zero means anywhere. */
	u32 device;			/* its index, or RXE_ANY_DEVICE */
	char device_name[IB_DEVICE_NAME_MAX];
	struct pid *pid;
	u32 qpn;
	bool incoming;
	char filter[40];		/* a part of an opcode's name, or a kind of object */

	/* When. Zero means always. */
	u32 nth;
	u32 ppm;
	u32 seed;
	u32 times;

	u32 ms;
	enum ib_wc_status status;
	u32 error;

	atomic64_t matched;
	atomic64_t fired;
	struct {
		u64 nth;
		u32 qpn;
	} hits[RXE_MAX_HITS];
	/* The device and context of each user whose packets it has met, in that order. */
	atomic64_t contexts[RXE_MAX_RANKED];

	/* An event spreads from the QP that set it off to the rest of its device. */
	struct delayed_work work;
	u32 hit_device;			/* RXE_ANY_DEVICE before that */
	bool announced;
};

/* A chance for a fault. */
struct rxe_site {
	unsigned long faults;		/* a bit for each that can happen here */
	struct rxe_dev *dev;
	struct rxe_qp *qp;		/* NULL while an object is created */
	const char *name;
	bool incoming;
	/* For a seeded share: the same in each run of a program. */
	u32 stream;
	u32 index;
	/* For a message of the connection manager, the QP that is being connected. */
	const struct rxe_qp *connected;
};

extern struct list_head rxe_rules;

/* rule.c */
bool rxe_rule_covers(const struct rxe_rule *rule, const struct rxe_dev *dev,
		     const struct rxe_qp *qp);
bool rxe_rule_fires(struct rxe_rule *rule, const struct rxe_site *site);
void rxe_rule_count_hit(struct rxe_rule *rule, u64 nth, const struct rxe_qp *qp);

/* rule_file.c */
extern const struct file_operations rxe_rules_fops;
void rxe_rules_clear(void);

#endif /* RXE_DIAG_RULE_H */
