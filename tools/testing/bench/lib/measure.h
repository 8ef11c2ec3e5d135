/* SPDX-License-Identifier: GPL-2.0-only */
/* What the load generators share: the clock, the data pattern and the line of results. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The QEMU plugins find the start and the end of a run by these immediate operands. */
#define PROFILE_BEGIN 0x7c0b6e01
#define PROFILE_END 0x7c0b6e02

#define NS_PER_MS 1000000ULL
#define MAX_MS 3600000

uint64_t clock_ns(void);
void sleep_until(uint64_t ns);
uint64_t parse_number(const char *name, const char *text, uint64_t min, uint64_t max);

/* A table of settings ends with an empty entry. */
struct setting {
	const char *name;
	uint32_t *value;
	uint32_t min, max;
};

/* Parse a NULL-terminated list of NAME=NUMBER words, or exit. */
void parse_settings(char **words, const struct setting *settings, const char *usage);
/* Return the index of the word in a NULL-terminated list of names, or exit. */
uint32_t parse_choice(const char *word, const char * const *names, const char *usage);

/* These exit with a message if a call has failed by returning NULL, or non-zero. */
void *need(void *object, const char *what);
void check(int result, const char *what);

/* The memory is page-aligned, zeroed and resident. */
char *allocate(size_t size);
void fill_pattern(char *data, size_t size);
void check_pattern(const char *data, size_t size);

/* run() is called to warm up and then to measure. It must leave nothing in flight. */
struct workload {
	void (*run)(void *context, uint64_t until_ns);
	void *context;
	uint64_t warmup_ms;
	uint64_t duration_ms;
	uint64_t limit_ms;
	/* Count only the completions in a window of duration_ms that opens after lead_ms. */
	bool windowed;
	uint64_t lead_ms;
	/* Print "ready" to stderr, and then do both runs again for each line of input. */
	bool paced;
};

/* The workload adds each completed message to this counter. */
extern volatile uint64_t completed;

/* Print "messages=N ns=N finished=B"; past the limit, print it and exit. */
void measure(const struct workload *workload, const char *label);

#endif
