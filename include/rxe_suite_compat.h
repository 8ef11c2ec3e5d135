/* SPDX-License-Identifier: GPL-2.0-only */
/* The suite's version, and every difference between the kernels it supports. */
#ifndef RXE_SUITE_COMPAT_H
#define RXE_SUITE_COMPAT_H

#define RXE_SUITE_VERSION "1.0.0-rxe-suite"

#ifndef HAVE_HRTIMER_SETUP
#include <linux/hrtimer.h>

static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

#endif /* RXE_SUITE_COMPAT_H */
