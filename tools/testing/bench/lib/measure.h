/* SPDX-License-Identifier: GPL-2.0-only */
/* What the load generators share: the clock, the data pattern and the line of results. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* plugin/profile.c looks for these immediates in the code that the guest runs. */
#define PROFILE_BEGIN 0x7c0b6e01
#define PROFILE_END 0x7c0b6e02

uint64_t clock_ns(void);
uint64_t parse_number(const char *name, const char *text, uint64_t min, uint64_t max);

/* Page-aligned, zeroed and resident. */
char *allocate(size_t size);
void fill_pattern(char *data, size_t size);
void check_pattern(const char *data, size_t size);

/* Both runs start and end with nothing in flight; the second is the measured one. */
struct workload {
	void (*run)(void *context, uint64_t until_ns);
	void *context;
	uint64_t warmup_ms;
	uint64_t duration_ms;
	uint64_t limit_ms;
};

/* The workload counts here what has completed. */
extern volatile uint64_t completed;

/* Print "messages=N ns=N finished=B"; past the limit, print it and exit. */
void measure(const struct workload *workload, const char *label);

#endif
