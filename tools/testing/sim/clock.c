// SPDX-License-Identifier: GPL-2.0-only
#include <unistd.h>

#include "clock.h"

struct event {
	u64 when;
	u64 serial;
	void (*function)(void *argument);
	void *argument;
};

u64 now;
u64 seed;
bool ladder;

/* A binary heap. Events of one moment keep their order. */
static struct event *events;
static u32 count, room;
static u64 serial, state;

void clock_reset(u64 new_seed)
{
	seed = new_seed;
	state = new_seed * 0xd1342543de82ef95;
	count = 0;
	now = SEC;
}

static bool sooner(const struct event *a, const struct event *b)
{
	return a->when != b->when ? a->when < b->when : a->serial < b->serial;
}

void schedule(u64 when, void (*function)(void *), void *argument)
{
	struct event event = { max(when, now), serial++, function, argument };
	u32 at;

	if (count == room) {
		room = 2 * room + 1024;
		events = reallocarray(events, room, sizeof(*events));
	}
	for (at = count++; at && sooner(&event, &events[(at - 1) / 2]); at = (at - 1) / 2)
		events[at] = events[(at - 1) / 2];
	events[at] = event;
}

bool run_next_event(u64 limit)
{
	struct event first, last;
	u32 at = 0, child;

	if (!count || events[0].when > limit)
		return false;

	first = events[0];
	last = events[--count];
	for (; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && sooner(&events[child + 1], &events[child]);
		if (!sooner(&events[child], &last))
			break;
		events[at] = events[child];
	}
	events[at] = last;
	now = first.when;
	first.function(first.argument);
	return true;
}

/* SplitMix64. */
u32 random_below(u32 limit)
{
	u64 bits = state += 0x9e3779b97f4a7c15;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return ((bits ^ bits >> 31) >> 32) * limit >> 32;
}

u64 random_scale(u64 low, u64 high)
{
	u64 base = low << random_below(64 - __builtin_clzll(high / low));

	return min(base + base * random_below(1024) / 1024, high);
}

bool chance(u32 ppm)
{
	return ppm && random_below(1000000) < ppm;
}

void print_line(const char *format, ...)
{
	va_list arguments;

	printf("%14.3f us  ", (now - SEC) / 1e3);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
}

void violation(const char *format, ...)
{
	va_list arguments;

	printf("seed %llu, at %.3f us: ", seed, (now - SEC) / 1e3);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
	fflush(stdout);
	_exit(1);
}
