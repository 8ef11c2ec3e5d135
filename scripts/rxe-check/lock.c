// SPDX-License-Identifier: GPL-2.0-only
/* The library's lock. */
#include <time.h>

#include "base.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static __thread int saved_errno;

struct call current;
__thread bool in_library;

/* Whatever happens until leave(), the program's errno is kept. */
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

/* Lets other threads have the lock for a millisecond. The thread cannot be cancelled here. */
void nap(void)
{
	const struct timespec time = { .tv_nsec = 1000000 };
	struct call call = current;

	leave();
	syscall(SYS_nanosleep, &time, NULL);
	enter(call);
}

/* Objects and requests are numbered in the order in which they were made. */
uint64_t next_serial(void)
{
	static uint64_t serial;

	return ++serial;
}
