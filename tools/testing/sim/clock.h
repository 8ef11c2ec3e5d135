/* SPDX-License-Identifier: GPL-2.0-only */
/* Virtual time, and the one source of chance. A seed decides both. */
#ifndef SIM_CLOCK_H
#define SIM_CLOCK_H

#define US	NSEC_PER_USEC
#define MS	NSEC_PER_MSEC
#define SEC	NSEC_PER_SEC

extern u64 seed;
extern bool ladder;

void clock_reset(u64 new_seed);
void schedule(u64 when, void (*function)(void *), void *argument);
/* Returns false if there is no event up to @limit. */
bool run_next_event(u64 limit);

static inline bool within(struct period period)
{
	return now >= period.from && now < period.until;
}

u32 random_below(u32 limit);
/* Each doubling from @low to @high is about as likely as another. */
u64 random_scale(u64 low, u64 high);
/* @ppm is in parts per million. */
bool chance(u32 ppm);
#define PERCENT	10000

#define trace(...)	(ladder ? print_line(__VA_ARGS__) : (void)0)
void print_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define check(condition, ...)	((condition) ? (void)0 : violation(__VA_ARGS__))
void violation(const char *format, ...) __attribute__((format(printf, 1, 2), noreturn));

#endif
