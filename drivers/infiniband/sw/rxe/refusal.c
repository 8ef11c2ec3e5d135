// SPDX-License-Identifier: GPL-2.0-only
/*
 * Logs why a verb has failed. The reason is known where a check fails, but the verb's name only
 * where the call returns. So rxe_refuse() saves the reason here, keyed by the calling task, and
 * rxe_verb_done() fetches and logs it.
 */
#include <linux/ctype.h>
#include <linux/stringhash.h>

#include "hooks.h"

/* A saved reason is lost only if this many others are saved before its verb returns. */
#define MAX_PENDING	32
#define MAX_LOGGED	16

struct pending_reason {
	const struct task_struct *task;	/* NULL once the reason has been fetched */
	int result;
	char text[RXE_REASON_LEN];
};

struct logged_reason {
	pid_t tgid;
	u32 hash;
	unsigned long until;		/* in jiffies */
};

/* Protects both rings. It is IRQ-safe, because kernel consumers post from any context. */
static DEFINE_SPINLOCK(refusal_lock);
static struct pending_reason pending[MAX_PENDING];
static struct logged_reason logged[MAX_LOGGED];
static unsigned int pending_end, logged_end;

/* Saves the reason why the current task's verb is about to return @result. */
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

/* Search from the newest entry, because an interrupt can nest one verb inside another. */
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

/*
 * Returns true if this process has recently logged the same failure. Digits are ignored, because
 * libraries probe for a limit by trying many values.
 */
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

/* Logs the failure of @verb, which must be a string constant. @limit is that verb's rate limit. */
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
