// SPDX-License-Identifier: GPL-2.0-only
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "measure.h"

#ifdef __x86_64__
#define profile_mark(mark) ({ asm volatile("movl %0, %%eax" : : "i"(mark) : "eax"); })
#else
#define profile_mark(mark) ((void)(mark))
#endif

volatile uint64_t completed;
static const char *result_label;
static uint64_t start_ns;
static volatile uint64_t window_messages, window_ns;

uint64_t clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000ULL * NS_PER_MS + now.tv_nsec;
}

void sleep_until(uint64_t ns)
{
	struct timespec when = { ns / (1000 * NS_PER_MS), ns % (1000 * NS_PER_MS) };

	check(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &when, NULL), "clock_nanosleep");
}

uint64_t parse_number(const char *name, const char *text, uint64_t min, uint64_t max)
{
	uint64_t value;
	char *end;

	errno = 0;
	value = strtoull(text, &end, 0);
	if (errno || end == text || *end || value < min || value > max)
		errx(2, "%s must be from %" PRIu64 " to %" PRIu64 ", not '%s'", name, min, max,
		     text);
	return value;
}

void parse_settings(char **words, const struct setting *settings, const char *usage)
{
	for (; *words; words++) {
		const struct setting *setting = settings;
		char *text = *words;
		const char *name = strsep(&text, "=");

		while (setting->name && strcmp(name, setting->name))
			setting++;
		if (!setting->name || !text)
			errx(2, "no setting '%s'\n%s", name, usage);
		*setting->value = parse_number(name, text, setting->min, setting->max);
	}
}

uint32_t parse_choice(const char *word, const char * const *names, const char *usage)
{
	for (uint32_t i = 0; names[i]; i++)
		if (!strcmp(word, names[i]))
			return i;
	errx(2, "%s", usage);
}

void *need(void *object, const char *what)
{
	if (!object)
		err(1, "%s", what);
	return object;
}

void check(int result, const char *what)
{
	if (result > 0)
		errno = result;
	if (result)
		err(1, "%s", what);
}

char *allocate(size_t size)
{
	char *data = mmap(NULL, size, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	if (data == MAP_FAILED)
		err(1, "%zu bytes of memory", size);
	return data;
}

/* The pattern has no zeroes, and its period divides no page or packet size. */
static char pattern(size_t offset)
{
	return 1 + offset % 251;
}

void fill_pattern(char *data, size_t size)
{
	for (size_t i = 0; i < size; i++)
		data[i] = pattern(i);
}

void check_pattern(const char *data, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (data[i] != pattern(i))
			errx(1, "wrong data at byte %zu", i);
}

static void report(bool finished)
{
	uint64_t elapsed = window_ns ?: clock_ns() - start_ns;

	profile_mark(PROFILE_END);
	dprintf(STDOUT_FILENO, "%s messages=%" PRIu64 " ns=%" PRIu64 " finished=%d\n",
		result_label, window_ns ? window_messages : completed, elapsed, finished);
}

static void give_up(int signal)
{
	report(false);
	_exit(0);
}

static void run_for(const struct workload *workload, uint64_t duration_ms)
{
	struct itimerval limit = {
		.it_value = { workload->limit_ms / 1000, workload->limit_ms % 1000 * 1000 },
	};

	setitimer(ITIMER_REAL, &limit, NULL);
	completed = 0;
	profile_mark(PROFILE_BEGIN);
	start_ns = clock_ns();
	workload->run(workload->context, start_ns + duration_ms * NS_PER_MS);
}

/* This runs in a thread, because a timer signal would interrupt the workload's system calls. */
static void *watch_window(void *argument)
{
	const struct workload *workload = argument;
	uint64_t opens = clock_ns() + workload->lead_ms * NS_PER_MS, before;

	sleep_until(opens);
	before = completed;
	sleep_until(opens + workload->duration_ms * NS_PER_MS);
	window_messages = completed - before;
	window_ns = clock_ns() - opens;
	return NULL;
}

static void measure_once(const struct workload *workload)
{
	pthread_t thread;

	if (workload->warmup_ms)
		run_for(workload, workload->warmup_ms);
	if (workload->windowed)
		check(pthread_create(&thread, NULL, watch_window, (void *)workload), "a thread");
	run_for(workload, workload->lead_ms + workload->duration_ms);
	alarm(0);
	if (workload->windowed)
		pthread_join(thread, NULL);
	report(true);
}

void measure(const struct workload *workload, const char *label)
{
	result_label = label;
	signal(SIGALRM, give_up);
	if (!workload->paced) {
		measure_once(workload);
		return;
	}
	dprintf(STDERR_FILENO, "ready\n");
	while (getchar() == '\n')
		measure_once(workload);
}
