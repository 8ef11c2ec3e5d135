// SPDX-License-Identifier: GPL-2.0-only
/* One sample of the thread's CPU time, with warm or cold caches. */
#include <time.h>

#include "bench.h"

#define CACHE_LINE	64
/* A warm sample repeats its message until it has moved this much, counting each call too. */
#define SAMPLE_BYTES	(512 * 1024)
#define CALL_BYTES	1024

/* The linker's: between them lie all tables, the driver's and the kernel's. */
extern const u8 etext[], end[];

static void evict(const u8 *from, const u8 *to)
{
	for (from -= (uintptr_t)from % CACHE_LINE; from < to; from += CACHE_LINE)
#ifdef __x86_64__
		asm volatile("clflush (%0)" : : "r" (from) : "memory");
	asm volatile("mfence" : : : "memory");
#else
		asm volatile("dc civac, %0" : : "r" (from) : "memory");
	asm volatile("dsb sy" : : : "memory");
#endif
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

static void run(const struct contender *contender, enum job job, const struct message *message,
		u32 times)
{
	while (times--) {
		if (job == SEND)
			contender->send(message);
		else
			contender->check(message);
		return_to_user();
	}
	/* Stores that are still on their way count too. */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
}

u32 messages_per_sample(const struct message *message, bool cold)
{
	return cold ? 1 : 1 + SAMPLE_BYTES / (message->count * message->wire_len + CALL_BYTES);
}

/* Nanoseconds, which include reading the clock. */
double sample(const struct contender *contender, enum job job, const struct message *message,
	      bool cold)
{
	struct contender local = *contender;
	u32 times = messages_per_sample(message, cold);
	double start;

	rxe_crc_engine = contender->engine;
	contender->send(message);
	run(contender, job, message, 1);
	if (cold) {
		evict(message->source, message->source + message->count * message->payload_len);
		evict(message->wire, message->wire + message->count * message->wire_len);
		evict(etext, end);
	}
	/* The first reading warms the clock's own path. */
	now();
	start = now();
	run(&local, job, message, times);
	return now() - start;
}

double sample_nothing(void)
{
	double start;

	now();
	start = now();
	run(NULL, SEND, NULL, 0);
	return now() - start;
}
