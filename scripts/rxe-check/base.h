/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Basic facilities of the checker, the library that "rxe check" preloads: its lock, memory
 * allocator, containers and reports.
 *
 * One lock protects all of the checker's state. Functions expect it to be held unless their comment
 * says otherwise. The wrappers of free() and munmap() take it, possibly while an allocator or the
 * dynamic linker holds its own locks. So never call malloc() or dlsym() with the lock held.
 */
#ifndef RXE_CHECK_BASE_H
#define RXE_CHECK_BASE_H

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef __LP64__
#error "the checker needs a 64-bit host"
#endif

#define EXPORT		__attribute__((visibility("default")))
#define PRINTF(a, b)	__attribute__((format(printf, a, b)))
#define KIB		((size_t)1024)
#define MIB		(1024 * KIB)

/* Returns the @type that contains @member at @pointer, like the kernel's container_of(). */
#define OWNER(pointer, type, member)	((type *)((char *)(pointer) - offsetof(type, member)))

/* A circular list. The head and the nodes have the same type. */
struct list {
	struct list *next, *prev;
};

static inline void list_init(struct list *head)
{
	head->next = head;
	head->prev = head;
}

static inline bool list_is_empty(const struct list *head)
{
	return head->next == head;
}

static inline void list_append(struct list *head, struct list *node)
{
	node->next = head;
	node->prev = head->prev;
	head->prev->next = node;
	head->prev = node;
}

static inline void list_remove(struct list *node)
{
	node->prev->next = node->next;
	node->next->prev = node->prev;
	list_init(node);
}

static inline uint64_t scramble(uint64_t value)
{
	value *= 0x9e3779b97f4a7c15;
	return value ^ (value >> 32);
}

/* range.c: a tree of intervals, which may overlap. A key is an interval of length 1. */
struct range {
	uint64_t start, end;
	uint64_t max_end;		/* highest end in the subtree */
	struct range *left, *right;
};

void range_insert(struct range **root, struct range *range, uint64_t start, uint64_t end);
void range_remove(struct range **root, struct range *range);
struct range *range_exact(struct range *root, uint64_t start, uint64_t end);
struct range *range_next(struct range *root, uint64_t start, uint64_t end,
			 const struct range *after);

/* heap.c */
size_t size_class(size_t size, size_t *rounded);
void *pages_map(size_t size);
void pages_unmap(void *pages, size_t size);
void *heap_alloc(size_t size);
void *heap_zalloc(size_t size);
void heap_free(void *block, size_t size);

#define NUM_SIZE_CLASSES	(4 * 64)

/* stack.c */
#define MAX_FRAMES	32

struct stack {
	struct stack *next;
	const void *frame;		/* frame address of the wrapper that was called */
	char *text;			/* cached result of stack_text() */
	int depth;
	struct {
		uintptr_t address;	/* return address */
		const uintptr_t *slot;	/* its location on the stack, or NULL */
	} frames[];
};

/* A call that the program has made. */
struct call {
	const char *function;
	struct stack *stack;
};

struct stack *stack_capture(const void *frame, const void *return_address);
const char *stack_text(struct stack *stack);
uintptr_t mapping_end(uintptr_t address);
bool is_on_own_stack(const void *address);

/*
 * Captures the current call. Use it only in the function that the program called, without the lock.
 */
#define THIS_CALL(name)	\
	((struct call){ name, stack_capture(__builtin_frame_address(0), \
					    __builtin_return_address(0)) })

/* lock.c */
extern struct call current;		/* the call on whose behalf the lock is held */
extern __thread bool in_library;	/* this thread has the lock, or is unwinding */

void enter(struct call call);
void leave(void);
void nap(void);
uint64_t next_serial(void);

/* report.c */
struct finding {
	const char *level;
	uint64_t suspicion;		/* an ID for report_withdraw(), or 0 */
	const char *check;
	const char *label;		/* what the earlier call did, such as "posted" */
	const struct call *earlier;	/* may be NULL */
};

/* Reports a finding once. For a repeated one, the message's arguments are not evaluated. */
#define REPORT(level, suspicion, check, label, earlier, ...) do {		\
	const struct finding finding = { level, suspicion, check, label, earlier };	\
										\
	if (report_is_new(&finding))						\
		report_write(&finding, __VA_ARGS__);				\
} while (0)

#define report_error(...)		REPORT("error", 0, __VA_ARGS__)
#define report_note(...)		REPORT("note", 0, __VA_ARGS__)
/* Reports an error that report_withdraw() can later downgrade to a note. */
#define report_suspicion(id, ...)	REPORT("error", id, __VA_ARGS__)

bool report_is_new(const struct finding *finding);
PRINTF(2, 3) void report_write(const struct finding *finding, const char *format, ...);
void report_withdraw(uint64_t id);
void report_init(void);
void report_opened(bool worst_case);

#endif
