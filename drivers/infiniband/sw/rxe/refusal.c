// SPDX-License-Identifier: GPL-2.0-only
/*
 * The error line of a refused verb. The reason is known where the check fails, and the verb only
 * where the call ends, so the reason is kept here in between under the calling task.
 */
#include <linux/ctype.h>
#include <linux/stringhash.h>

#include "hooks.h"

/* A reason is lost only if this many others are given before its verb has returned. */
#define MAX_PENDING	32
#define MAX_LOGGED	16

struct pending_reason {
	const struct task_struct *task;	/* NULL once the verb has taken it */
	int result;
	char text[RXE_REASON_LEN];
};

struct logged_reason {
	pid_t tgid;
	u32 hash;
	unsigned long until;		/* in jiffies */
};

/* It covers both rings. Kernel consumers post from any context. */
static DEFINE_SPINLOCK(refusal_lock);
static struct pending_reason pending[MAX_PENDING];
static struct logged_reason logged[MAX_LOGGED];
static unsigned int pending_end, logged_end;

/* Keeps the reason why the current verb is about to return @result. */
void rxe_save_refusal(const struct rxe_id *id, int result, const char *fmt, ...)
{
	struct pending_reason reason = { .task = current, .result = result };
	va_list args;

	va_start(args, fmt);
	vsnprintf(reason.text, sizeof(reason.text), fmt, args);
	va_end(args);
	rxe_dbg(id, "%s", reason.text);

	guard(spinlock_irqsave)(&refusal_lock);
	pending[pending_end++ % MAX_PENDING] = reason;
}

/* The search begins with the newest, because an interrupt can nest one verb in another. */
static void take_reason(int result, char text[RXE_REASON_LEN])
{
	unsigned int age;

	guard(spinlock_irqsave)(&refusal_lock);
	for (age = 1; age <= MAX_PENDING; age++) {
		struct pending_reason *reason = &pending[(pending_end - age) % MAX_PENDING];

		if (reason->task == current && reason->result == result) {
			reason->task = NULL;
			strscpy(text, reason->text, RXE_REASON_LEN);
			return;
		}
	}
}

static unsigned long hash_words(const char *text, unsigned long hash)
{
	for (; *text; text++)
		if (!isdigit(*text))
			hash = partial_name_hash(*text, hash);
	return hash;
}

/* Libraries find a limit by trying many values, so reasons that differ only in numbers are one. */
static bool is_repeated(const char *verb, const char *text)
{
	u32 hash = end_name_hash(hash_words(text, hash_words(verb, 0)));
	int i;

	guard(spinlock_irqsave)(&refusal_lock);
	for (i = 0; i < MAX_LOGGED; i++)
		if (logged[i].tgid == current->tgid && logged[i].hash == hash &&
		    time_before(jiffies, logged[i].until))
			return true;
	logged[logged_end++ % MAX_LOGGED] = (struct logged_reason){
		current->tgid, hash, jiffies + DEFAULT_RATELIMIT_INTERVAL
	};
	return false;
}

/* Logs that @verb, a constant, has failed. @limit is the rate limit of that verb. */
void rxe_log_refusal(const struct rxe_id *id, const char *verb, int result,
		     struct ratelimit_state *limit)
{
	char text[RXE_REASON_LEN] = "";

	take_reason(result, text);
	if (is_repeated(verb, text))
		return;
	rxe_notify(refuse, id, verb, text);
	if (__ratelimit(limit))
		rxe_log(ibdev_err, id, "%s failed: %pe%s%s", verb, ERR_PTR(result),
			*text ? ": " : "", text);
}
