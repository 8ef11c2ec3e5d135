// SPDX-License-Identifier: GPL-2.0-only
/*
 * Captures the program's call stack, and converts its frames to files and offsets.
 *
 * Unwinding costs more than a post. So each stack is cached with the locations of its return
 * addresses, and is reused if those locations still hold the same addresses.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unwind.h>

#include "base.h"

#define NUM_BUCKETS	4096

/* Stacks are added under the lock and never removed, so they can be found without it. */
static struct stack *buckets[NUM_BUCKETS];

struct walk {
	uintptr_t first;		/* earlier frames belong to the checker */
	struct stack *stack;
};

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument)
{
	const uintptr_t *slot = (const uintptr_t *)_Unwind_GetCFA(context) - 1;
	uintptr_t address = _Unwind_GetIP(context);
	struct walk *walk = argument;
	struct stack *stack = walk->stack;

	if (!address || stack->depth == MAX_FRAMES)
		return _URC_END_OF_STACK;
	if (stack->depth || address == walk->first) {
		stack->frames[stack->depth].address = address;
		stack->frames[stack->depth++].slot = *slot == address ? slot : NULL;
	}
	return _URC_NO_REASON;
}

/* Checks the innermost frame first. Each match shows that the next slot is safe to read. */
static bool is_current(const struct stack *stack)
{
	for (int i = 0; i < stack->depth; i++)
		if (!stack->frames[i].slot || *stack->frames[i].slot != stack->frames[i].address)
			return false;
	return true;
}

static struct stack *unwind(struct stack **bucket, const void *frame, uintptr_t return_address)
{
	union {
		struct stack stack;
		char room[offsetof(struct stack, frames[MAX_FRAMES])];
	} fresh = { .stack.frame = frame };
	struct walk walk = { return_address, &fresh.stack };
	struct stack *stack;
	size_t size;

	in_library = true;
	_Unwind_Backtrace(add_frame, &walk);
	if (!fresh.stack.depth)
		fresh.stack.frames[fresh.stack.depth++].address = return_address;
	size = fresh.stack.depth * sizeof(stack->frames[0]);

	enter((struct call){});
	for (stack = *bucket; stack; stack = stack->next)
		if (stack->frame == frame && stack->depth == fresh.stack.depth &&
		    !memcmp(stack->frames, fresh.stack.frames, size))
			break;
	if (!stack) {
		size += sizeof(*stack);
		fresh.stack.next = *bucket;
		stack = memcpy(heap_alloc(size), &fresh, size);
		__atomic_store_n(bucket, stack, __ATOMIC_RELEASE);
	}
	leave();
	return stack;
}

/* The lock must not be held. */
struct stack *stack_capture(const void *frame, const void *return_address)
{
	uint64_t hash = scramble(scramble((uintptr_t)frame) + (uintptr_t)return_address);
	struct stack **bucket = &buckets[hash % NUM_BUCKETS], *stack;

	for (stack = __atomic_load_n(bucket, __ATOMIC_ACQUIRE); stack; stack = stack->next)
		if (stack->frame == frame && is_current(stack))
			return stack;
	return unwind(bucket, frame, (uintptr_t)return_address);
}

/* The lock must not be held. */
bool is_on_own_stack(const void *address)
{
	static __thread size_t size;
	static __thread void *base;
	pthread_attr_t attr;

	if (!size && !pthread_getattr_np(pthread_self(), &attr)) {
		pthread_attr_getstack(&attr, &base, &size);
		pthread_attr_destroy(&attr);
	}
	return (uintptr_t)address - (uintptr_t)base < size;
}

struct mapping {
	uintptr_t start, end;
	uintptr_t base;			/* address of the start of its file */
	const char *path;
};

/* Calls @visit for each line of /proc/self/maps. */
static void read_mappings(void (*visit)(const struct mapping *mapping, void *argument),
			  void *argument)
{
	int fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
	static char text[2 * PATH_MAX], last_path[PATH_MAX];
	struct mapping mapping = {};
	ssize_t kept = 0, got;

	last_path[0] = '\0';
	while ((got = syscall(SYS_read, fd, text + kept, sizeof(text) - 1 - kept)) > 0) {
		char *line = text, *end, *field;

		text[kept + got] = '\0';
		for (; (end = strchr(line, '\n')); line = end + 1) {
			*end = '\0';
			mapping.start = strtoul(line, &field, 16);
			mapping.end = strtoul(field + 1, &field, 16);
			mapping.path = strchrnul(field, '/');
			if (*mapping.path && strcmp(mapping.path, last_path)) {
				mapping.base = mapping.start;
				snprintf(last_path, sizeof(last_path), "%s", mapping.path);
			}
			visit(&mapping, argument);
		}
		kept = strlen(line);
		memmove(text, line, kept);
	}
	syscall(SYS_close, fd);
}

static void extend(const struct mapping *mapping, void *argument)
{
	uintptr_t *span = argument;

	if (mapping->start == span[0])
		span[1] = mapping->end;
}

/* Returns the end of the mapping that starts at @address, or @address if there is none. */
uintptr_t mapping_end(uintptr_t address)
{
	uintptr_t span[] = { address, address };

	read_mappings(extend, span);
	return span[1];
}

static char frame_lines[MAX_FRAMES][PATH_MAX];

static void name_frames(const struct mapping *mapping, void *argument)
{
	const struct stack *stack = argument;

	for (int i = 0; i < stack->depth; i++) {
		/* The byte before the return address belongs to the call. */
		uintptr_t address = stack->frames[i].address - 1;

		if (address >= mapping->start && address < mapping->end && *mapping->path)
			snprintf(frame_lines[i], PATH_MAX, "frame %lx %lx %.4000s\n", address,
				 mapping->base, mapping->path);
	}
}

/* Returns the stack in the log's format: one line for each frame that is in a mapped file. */
const char *stack_text(struct stack *stack)
{
	size_t size = 1;
	char *end;

	if (stack->text)
		return stack->text;
	for (int i = 0; i < stack->depth; i++)
		frame_lines[i][0] = '\0';
	read_mappings(name_frames, stack);
	for (int i = 0; i < stack->depth; i++)
		size += strlen(frame_lines[i]);
	stack->text = heap_alloc(size);
	end = stack->text;
	for (int i = 0; i < stack->depth; i++)
		end = mempcpy(end, frame_lines[i], strlen(frame_lines[i]));
	*end = '\0';
	return stack->text;
}
