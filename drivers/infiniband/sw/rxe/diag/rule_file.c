// SPDX-License-Identifier: GPL-2.0-only
/* The debugfs file "faults". Each write adds or removes one rule, and a read lists all rules. */
#include <linux/module.h>
#include <linux/seq_file.h>
#include <linux/string_helpers.h>

#include "diag/fault.h"
#include "diag/owner.h"

#define MAX_RULE_LEN	512
#define DEFAULT_HOLD_MS	10
#define MAX_MS		(3600 * MSEC_PER_SEC)

#define ANY_FAULT	GENMASK(RXE_NUM_FAULTS - 1, 0)
#define HOLDING_FAULTS	(BIT(RXE_FAULT_DELAY) | BIT(RXE_FAULT_REORDER))

/* Protects changes to rxe_rules, and the "file" member of each rule. */
static DEFINE_MUTEX(rules_lock);

static const char * const fault_names[RXE_NUM_FAULTS] = {
	[RXE_FAULT_DROP] = "drop",
	[RXE_FAULT_DELAY] = "delay",
	[RXE_FAULT_REORDER] = "reorder",
	[RXE_FAULT_DUPLICATE] = "duplicate",
	[RXE_FAULT_CORRUPT] = "corrupt",
	[RXE_FAULT_RNR] = "rnr",
	[RXE_FAULT_FAIL] = "fail",
	[RXE_FAULT_ERROR] = "error",
	[RXE_FAULT_QP_ERROR] = "qp_error",
	[RXE_FAULT_CQ_ERROR] = "cq_error",
	[RXE_FAULT_SRQ_ERROR] = "srq_error",
	[RXE_FAULT_PORT_DOWN] = "port_down",
	[RXE_FAULT_FATAL] = "fatal",
};

static int parse_device(struct rxe_rule *rule, const char *text)
{
	unsigned long index;
	struct rxe_dev *dev;

	guard(rcu)();
	xa_for_each(&rxe_devices, index, dev) {
		if (!strcmp(dev->ibdev.name, text)) {
			rule->device = index;
			strscpy(rule->device_name, text, sizeof(rule->device_name));
			return 0;
		}
	}
	return -ENODEV;
}

static int parse_pid(struct rxe_rule *rule, const char *text)
{
	struct task_struct *task;
	int nr;

	if (kstrtoint(text, 10, &nr))
		return -EINVAL;
	guard(rcu)();
	task = pid_task(find_vpid(nr), PIDTYPE_PID);
	rule->pid = task ? get_task_pid(task, PIDTYPE_TGID) : NULL;
	return rule->pid ? 0 : -ESRCH;
}

static int parse_incoming(struct rxe_rule *rule, const char *text)
{
	return kstrtobool(text, &rule->incoming);
}

static int parse_transient(struct rxe_rule *rule, const char *text)
{
	return kstrtobool(text, &rule->transient);
}

static int set_filter(struct rxe_rule *rule, const char *text)
{
	return strscpy(rule->filter, text, sizeof(rule->filter)) > 0 ? 0 : -EINVAL;
}

static int parse_opcode(struct rxe_rule *rule, const char *text)
{
	bool packet = BIT(rule->fault) & RXE_PACKET_FAULTS;
	int opcode;

	if (!packet && !strcmp(text, "RECV")) {
		rule->incoming = true;
		return set_filter(rule, text);
	}
	for (opcode = 0; opcode < ARRAY_SIZE(rxe_opcodes); opcode++) {
		const char *name = packet ? rxe_opcodes[opcode].name : rxe_wr_name(opcode);

		if (name && strcmp(name, "UNKNOWN") && strstr(name, text))
			return set_filter(rule, text);
	}
	return -EINVAL;
}

static int parse_object(struct rxe_rule *rule, const char *text)
{
	static const char * const kinds[] = {
		"context", "pd", "mr", "mw", "cq", "qp", "srq", "ah",
	};

	return match_string(kinds, ARRAY_SIZE(kinds), text) < 0 ? -EINVAL : set_filter(rule, text);
}

static int parse_status(struct rxe_rule *rule, const char *text)
{
	for (rule->status = IB_WC_SUCCESS + 1; rule->status <= IB_WC_GENERAL_ERR; rule->status++)
		if (strcmp(text, "UNKNOWN") && !strcmp(text, rxe_status_name(rule->status)))
			return 0;
	return -EINVAL;
}

/* An option without a parse function is a u32 at @offset in struct rxe_rule. */
static const struct option {
	const char *name;
	unsigned long faults;		/* faults that accept the option */
	int (*parse)(struct rxe_rule *rule, const char *text);
	size_t offset;
	u32 min, max;
} options[] = {
	{ "device", ANY_FAULT, parse_device },
	{ "pid", ANY_FAULT, parse_pid },
	{ "transient", ANY_FAULT, parse_transient },
	{ "incoming", BIT(RXE_FAULT_DROP), parse_incoming },
	{ "opcode", RXE_PACKET_FAULTS | (RXE_REQUEST_FAULTS & ~BIT(RXE_FAULT_SRQ_ERROR)),
	  parse_opcode },
	{ "object", BIT(RXE_FAULT_FAIL), parse_object },
	{ "status", BIT(RXE_FAULT_ERROR), parse_status },
	{ "qp", ANY_FAULT & ~BIT(RXE_FAULT_FAIL), NULL, offsetof(struct rxe_rule, qpn), 1,
	  RXE_QPN_MASK },
	{ "nth", ANY_FAULT, NULL, offsetof(struct rxe_rule, nth), 1, U32_MAX },
	{ "ppm", ~RXE_EVENT_FAULTS, NULL, offsetof(struct rxe_rule, ppm), 1, 1000000 },
	{ "seed", ~RXE_EVENT_FAULTS, NULL, offsetof(struct rxe_rule, seed), 0, U32_MAX },
	{ "times", ~RXE_EVENT_FAULTS, NULL, offsetof(struct rxe_rule, times), 1, U32_MAX },
	{ "ms", HOLDING_FAULTS | BIT(RXE_FAULT_PORT_DOWN), NULL, offsetof(struct rxe_rule, ms), 1,
	  MAX_MS },
	{ "errno", BIT(RXE_FAULT_FAIL), NULL, offsetof(struct rxe_rule, error), 1, EHWPOISON },
};

/* Parses one "name=value". @seen is a bitmap of the options so far, to reject duplicates. */
static int parse_option(struct rxe_rule *rule, char *text, unsigned long *seen)
{
	const char *name = strsep(&text, "=");
	const struct option *option = options;
	u32 *value;

	while (strcmp(option->name, name))
		if (++option == options + ARRAY_SIZE(options))
			return -EINVAL;
	if (!text || !(option->faults & BIT(rule->fault)) ||
	    __test_and_set_bit(option - options, seen))
		return -EINVAL;

	string_unescape_inplace(text, UNESCAPE_OCTAL);
	if (option->parse)
		return option->parse(rule, text);
	value = (void *)rule + option->offset;
	return kstrtou32(text, 10, value) || *value < option->min || *value > option->max ?
	       -EINVAL : 0;
}

static int parse_rule(struct rxe_rule *rule, char *text)
{
	int err = match_string(fault_names, RXE_NUM_FAULTS, strsep(&text, " "));
	unsigned long seen = 0;

	if (err < 0)
		return err;
	rule->fault = err;
	rule->device = RXE_ANY_DEVICE;
	rule->incoming = rule->fault == RXE_FAULT_SRQ_ERROR;
	rule->ms = BIT(rule->fault) & HOLDING_FAULTS ? DEFAULT_HOLD_MS : 0;
	rule->status = IB_WC_GENERAL_ERR;
	rule->error = ENOMEM;
	while (text) {
		err = parse_option(rule, strsep(&text, " "), &seen);
		if (err)
			return err;
	}
	/* A device-wide event that no request triggers must name its device. */
	if (rule->fault >= RXE_FAULT_PORT_DOWN && !rule->nth && rule->device == RXE_ANY_DEVICE)
		return -EINVAL;
	return rule->nth && rule->ppm ? -EINVAL : 0;
}

static void free_rule(struct rxe_rule *rule)
{
	put_pid(rule->pid);
	kfree(rule);
}

static int add_rule(const struct file *file, char *text)
{
	struct rxe_rule *rule = kzalloc(sizeof(*rule), GFP_KERNEL);
	int err;

	if (!rule)
		return -ENOMEM;
	rule->file = file;
	err = parse_rule(rule, text);
	if (!err)
		err = rxe_fault_add(rule);
	if (err)
		free_rule(rule);
	return err;
}

static void remove_rule(struct rxe_rule *rule)
{
	rxe_fault_remove(rule);
	free_rule(rule);
}

static int remove_by_id(const char *text)
{
	struct rxe_rule *rule;
	u32 id;

	if (kstrtou32(text, 10, &id))
		return -EINVAL;
	list_for_each_entry(rule, &rxe_rules, node) {
		if (rule->id == id && !rule->transient) {
			remove_rule(rule);
			return 0;
		}
	}
	return -ENOENT;
}

/* Removes all rules at module exit. The file can no longer be open, so no lock is needed. */
void rxe_rules_clear(void)
{
	while (!list_empty(&rxe_rules))
		remove_rule(list_first_entry(&rxe_rules, struct rxe_rule, node));
}

static ssize_t rules_write(struct file *file, const char __user *buf, size_t count, loff_t *offset)
{
	char *copy, *text;
	size_t prefix;
	int err;

	if (count > MAX_RULE_LEN)
		return -EINVAL;
	copy = memdup_user_nul(buf, count);
	if (IS_ERR(copy))
		return PTR_ERR(copy);
	text = strim(copy);
	prefix = str_has_prefix(text, "remove ");

	mutex_lock(&rules_lock);
	err = prefix ? remove_by_id(text + prefix) : add_rule(file, text);
	mutex_unlock(&rules_lock);
	kfree(copy);
	return err ?: count;
}

static void show_settings(struct seq_file *file, const struct rxe_rule *rule)
{
	const struct option *option;

	if (rule->device != RXE_ANY_DEVICE)
		rxe_show_text(file, "device", rule->device_name);
	if (rule->pid)
		seq_printf(file, "pid=%d ", pid_vnr(rule->pid));
	if (rule->transient)
		seq_puts(file, "transient=1 ");
	if (rule->fault == RXE_FAULT_DROP && rule->incoming)
		seq_puts(file, "incoming=1 ");
	if (*rule->filter)
		rxe_show_text(file, rule->fault == RXE_FAULT_FAIL ? "object" : "opcode",
			      rule->filter);
	if (rule->fault == RXE_FAULT_ERROR)
		seq_printf(file, "status=%s ", rxe_status_name(rule->status));

	for (option = options; option < options + ARRAY_SIZE(options); option++) {
		const u32 *value = (const void *)rule + option->offset;

		/* 0 is a valid seed, so show the seed whenever "ppm" is set. */
		if (!option->parse && option->faults & BIT(rule->fault) &&
		    (value == &rule->seed ? rule->ppm : *value))
			seq_printf(file, "%s=%u ", option->name, *value);
	}
}

static int rules_show(struct seq_file *file, void *unused)
{
	const struct rxe_rule *rule;
	int i;

	guard(mutex)(&rules_lock);
	list_for_each_entry(rule, &rxe_rules, node) {
		s64 fired = atomic64_read(&rule->fired);

		seq_printf(file, "id=%u fault=%s ", rule->id, fault_names[rule->fault]);
		show_settings(file, rule);
		seq_printf(file, "own=%d matched=%lld fired=%lld hits=", rule->file == file->file,
			   atomic64_read(&rule->matched), fired);
		for (i = 0; i < min_t(s64, fired, RXE_MAX_HITS); i++)
			seq_printf(file, "%s%llu/%u", i ? "," : "", rule->hits[i].nth,
				   rule->hits[i].qpn);
		seq_putc(file, '\n');
	}
	return 0;
}

static int rules_open(struct inode *inode, struct file *file)
{
	return single_open(file, rules_show, NULL);
}

static int rules_release(struct inode *inode, struct file *file)
{
	struct rxe_rule *rule, *next;

	guard(mutex)(&rules_lock);
	list_for_each_entry_safe(rule, next, &rxe_rules, node) {
		if (rule->file != file)
			continue;
		rule->file = NULL;
		if (rule->transient)
			remove_rule(rule);
	}
	return single_release(inode, file);
}

const struct file_operations rxe_rules_fops = {
	.owner = THIS_MODULE,
	.open = rules_open,
	.read = seq_read,
	.llseek = seq_lseek,
	.write = rules_write,
	.release = rules_release,
};
