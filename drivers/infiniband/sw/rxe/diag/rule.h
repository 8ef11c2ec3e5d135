/* SPDX-License-Identifier: GPL-2.0-only */
/* A rule specifies which fault to inject, where and when. The rule list is read under RCU. */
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
	/* The remaining faults are events, which fire only once. */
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

/**
 * struct rxe_rule - a fault injection rule
 * @node: entry in rxe_rules
 * @id: number by which the user removes the rule
 * @fault: the fault to inject
 * @file: the open debugfs file that the rule was written to; NULL once that is closed
 * @transient: remove the rule when @file is closed
 * @device: match only the device with this index, or RXE_ANY_DEVICE
 * @device_name: name of that device
 * @pid: match only this process and its descendants; NULL matches all
 * @qpn: match only this QP; 0 matches all
 * @incoming: match received packets and receive WQEs instead of sent ones
 * @filter: match only opcode names or object types that contain this string
 * @nth: fire only at the nth match; 0 means every match
 * @ppm: fire at this share of the matches, in parts per million; 0 means all
 * @seed: selects the matches that make up that share
 * @times: fire at most this often; 0 means no limit
 * @ms: duration of a delay, a reordering or a port outage
 * @status: completion status for RXE_FAULT_ERROR
 * @error: positive errno for RXE_FAULT_FAIL
 * @matched: number of matches so far
 * @fired: number of times that the rule has fired
 * @hits: match number and QPN of the first hits
 * @contexts: the user contexts whose packets have matched, in order of their first match
 * @work: spreads an event from the QP that triggered it to the rest of the device, and later ends a
 *	port outage
 * @hit_device: index of the device on which the event has fired, or RXE_ANY_DEVICE
 * @announced: the event has been reported to the device's consumers
 */
struct rxe_rule {
	struct list_head node;
	u32 id;
	enum rxe_injection fault;
	const struct file *file;
	bool transient;

	u32 device;
	char device_name[IB_DEVICE_NAME_MAX];
	struct pid *pid;
	u32 qpn;
	bool incoming;
	char filter[40];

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
	atomic64_t contexts[RXE_MAX_RANKED];

	struct delayed_work work;
	u32 hit_device;
	bool announced;
};

/**
 * struct rxe_site - a point at which a fault could be injected
 * @faults: mask of the faults that can occur here
 * @dev: the device
 * @qp: the QP, or NULL while an object is being created
 * @name: opcode name or object type, to compare with a rule's filter
 * @incoming: this is a received packet or a receive WQE
 * @stream: identifies the packet's flow, in the same way in every run of a program
 * @index: position of the packet in that flow; 0 if this is not a packet
 * @connected: for a CM message on QP1, the QP that is being connected
 */
struct rxe_site {
	unsigned long faults;
	struct rxe_dev *dev;
	struct rxe_qp *qp;
	const char *name;
	bool incoming;
	u32 stream;
	u32 index;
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
