// SPDX-License-Identifier: GPL-2.0-only
/* The checker's global lock. */
#include <time.h>

#include "base.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread int saved_errno;

struct call current;
__thread bool in_library;

/* Takes the lock. leave() restores the program's errno. */
void enter(struct call call)
{
	saved_errno = errno;
	in_library = true;
	pthread_mutex_lock(&lock);
	current = call;
}

void leave(void)
{
	pthread_mutex_unlock(&lock);
	in_library = false;
	errno = saved_errno;
}

/* Drops the lock for a millisecond. The raw system call is not a cancellation point. */
void nap(void)
{
	const struct timespec time = { .tv_nsec = 1000000 };
	struct call call = current;

	leave();
	syscall(SYS_nanosleep, &time, NULL);
	enter(call);
}

/* Returns the next serial number. Serial numbers order objects and requests by creation. */
uint64_t next_serial(void)
{
	static uint64_t serial;

	return ++serial;
}
