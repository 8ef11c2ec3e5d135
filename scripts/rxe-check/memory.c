// SPDX-License-Identifier: GPL-2.0-only
/*
 * Wrappers of the libc functions that free or unmap memory. They do nothing but forward the call
 * until the program has opened a device.
 *
 * Freeing registered memory is harmless as long as the allocator keeps the pages. The allocator
 * releases pages through internal calls that cannot be wrapped, so the pages are checked after each
 * free().
 */
#include <dlfcn.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/uio.h>

#include "requests.h"

/* Returns the libc function that our wrapper of this name overrides. */
#define NEXT(name) ({ static void *address; (typeof(name) *)next_function(&address, #name); })

/* The end of glibc's main heap. */
extern void *__curbrk;

static bool watching, watching_heap;
static uintptr_t page_size;

static void *next_function(void **cache, const char *name)
{
	static __thread volatile bool looking;
	void *address = __atomic_load_n(cache, __ATOMIC_RELAXED);

	/* dlsym() may call free(), which then has to let the block leak. */
	if (address || looking)
		return address;
	looking = true;
	address = dlsym(RTLD_NEXT, name);
	looking = false;
	__atomic_store_n(cache, address, __ATOMIC_RELAXED);
	return address;
}

/* From here on, call every function except memory_is_readable() without the lock. */
void memory_start_watching(void)
{
	page_size = getpagesize();
	__atomic_store_n(&watching_heap, !asan_attach(), __ATOMIC_RELEASE);
	__atomic_store_n(&watching, true, __ATOMIC_RELEASE);
}

static bool is_on(const bool *flag)
{
	return __atomic_load_n(flag, __ATOMIC_ACQUIRE) && !in_library;
}

/* Reads one byte of each page through a system call, which fails instead of crashing. */
bool memory_is_readable(uintptr_t start, size_t length)
{
	uintptr_t end = start + length;
	struct iovec pages[64];
	char bytes[64];

	while (start < end) {
		struct iovec copy = { bytes };
		long got;

		while (start < end && copy.iov_len < sizeof(bytes)) {
			pages[copy.iov_len++] = (struct iovec){ (void *)start, 1 };
			start += page_size - start % page_size;
		}
		got = syscall(SYS_process_vm_readv, getpid(), &copy, 1L, pages, copy.iov_len, 0L);
		if (got < 0 ? errno == EFAULT : (size_t)got != copy.iov_len)
			return false;
	}
	return true;
}

/* Whether requests or regions used a range of memory at the time of @serial. */
struct interest {
	uint64_t serial;
	bool claimed, registered;
};

static struct interest interest_in(uintptr_t start, size_t size)
{
	struct interest interest;

	enter((struct call){});
	interest.serial = next_serial();
	interest.claimed = buffer_owner(start, start + size);
	interest.registered = regions_overlap(start, start + size);
	leave();
	return interest;
}

static bool matters(const void *start, size_t size)
{
	struct interest interest;

	if (!is_on(&watching) || !size)
		return false;
	interest = interest_in((uintptr_t)start, roundup(size, page_size));
	return interest.claimed || interest.registered;
}

bool memory_is_claimed(uintptr_t start, size_t size)
{
	return interest_in(start, size).claimed;
}

static void freed_before(uintptr_t start, size_t size, uint64_t serial, struct call call)
{
	enter(call);
	buffers_revoke(start, start + size, serial, false);
	leave();
}

void memory_freed(uintptr_t start, size_t size, struct call call)
{
	freed_before(start, size, UINT64_MAX, call);
}

/*
 * Handles an unmapped range. Another thread may already have mapped and registered it again, so
 * only requests and regions older than @serial are affected.
 */
static void unmapped(uintptr_t start, uintptr_t end, uint64_t serial, struct call call)
{
	enter(call);
	buffers_revoke(start, roundup(end, page_size), serial, true);
	regions_unmapped(start, roundup(end, page_size), serial);
	leave();
}

/* Records the pages between @start and @end that a call has released while they were registered. */
static void find_dropped_pages(uintptr_t start, uintptr_t end, uint64_t serial, struct call call)
{
	enter(call);
	regions_check_pages(start, end, serial);
	leave();
}

/* Returns true if the heap has shrunk from @old_end, and the released part was in use by RDMA. */
static bool was_trimmed(const char *old_end)
{
	const char *end = __curbrk;

	return end < old_end && matters(end, old_end - end);
}

static uintptr_t heap_end(void)
{
	return roundup((uintptr_t)__curbrk, page_size);
}

/* Frees a block without any check. */
void memory_free(void *block)
{
	typeof(free) *next_free = NEXT(free);

	if (next_free)
		next_free(block);
}

EXPORT void free(void *block)
{
	uintptr_t start = (uintptr_t)block;
	const char *old_end = __curbrk;
	struct interest interest;
	size_t size;

	if (!block || !is_on(&watching_heap)) {
		memory_free(block);
		return;
	}
	size = malloc_usable_size(block);
	if (object_keeps_block(block, size))
		return;
	interest = interest_in(start, size);
	if (interest.claimed)
		memory_freed(start, size, THIS_CALL(__func__));
	memory_free(block);
	if (interest.registered)
		find_dropped_pages(start, start + size, interest.serial, THIS_CALL(__func__));
	if (was_trimmed(old_end))
		unmapped(heap_end(), (uintptr_t)old_end, interest.serial, THIS_CALL(__func__));
}

EXPORT void *realloc(void *block, size_t new_size)
{
	uintptr_t start = (uintptr_t)block;
	struct interest interest;
	size_t size, kept;
	void *result;

	if (!block || !is_on(&watching_heap))
		return NEXT(realloc)(block, new_size);
	size = malloc_usable_size(block);
	interest = interest_in(start, size);
	result = NEXT(realloc)(block, new_size);
	kept = (uintptr_t)result == start ? new_size : 0;
	if (kept >= size || (!result && new_size))
		return result;
	if (interest.claimed)
		freed_before(start + kept, size - kept, interest.serial, THIS_CALL(__func__));
	if (interest.registered)
		find_dropped_pages(start + kept, start + size, interest.serial,
				   THIS_CALL(__func__));
	return result;
}

EXPORT int munmap(void *address, size_t length)
{
	uintptr_t start = (uintptr_t)address;

	if (matters(address, length) && !(start % page_size))
		unmapped(start, start + length, UINT64_MAX, THIS_CALL(__func__));
	return NEXT(munmap)(address, length);
}

/* A new mapping in a registered range means that the old one is gone, even if we missed that. */
EXPORT void *mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	void *result = NEXT(mmap)(address, length, protection, flags, fd, offset);

	if (result != MAP_FAILED && matters(result, length))
		unmapped((uintptr_t)result, (uintptr_t)result + length, UINT64_MAX,
			 THIS_CALL(__func__));
	return result;
}

EXPORT typeof(mmap64) mmap64 __attribute__((alias("mmap")));

EXPORT void *mremap(void *old, size_t old_size, size_t new_size, int flags, ...)
{
	uint64_t serial = is_on(&watching) ? interest_in(0, 0).serial : 0;
	uintptr_t start = (uintptr_t)old;
	va_list arguments;
	void *result;
	size_t kept;

	va_start(arguments, flags);
	result = NEXT(mremap)(old, old_size, new_size, flags, va_arg(arguments, void *));
	va_end(arguments);
	if (result == MAP_FAILED || !serial)
		return result;
	kept = result == old ? roundup(new_size, page_size) : 0;
	if (kept < old_size && matters((char *)old + kept, old_size - kept))
		unmapped(start + kept, start + old_size, serial, THIS_CALL(__func__));
	if (result != old && matters(result, new_size))
		unmapped((uintptr_t)result, (uintptr_t)result + new_size, serial,
			 THIS_CALL(__func__));
	return result;
}

/* Check residency afterwards, because a shared mapping keeps its pages through MADV_DONTNEED. */
EXPORT int madvise(void *address, size_t length, int advice)
{
	uintptr_t start = (uintptr_t)address;
	int err = NEXT(madvise)(address, length, advice);

	if (!err && (advice == MADV_DONTNEED || advice == MADV_REMOVE) && matters(address, length))
		find_dropped_pages(start, start + roundup(length, page_size), UINT64_MAX,
				   THIS_CALL(__func__));
	return err;
}

EXPORT int shmdt(const void *address)
{
	uintptr_t start = (uintptr_t)address, end;

	if (is_on(&watching)) {
		enter((struct call){});
		end = mapping_end(start);
		leave();
		if (matters(address, end - start))
			unmapped(start, end, UINT64_MAX, THIS_CALL(__func__));
	}
	return NEXT(shmdt)(address);
}

EXPORT int mprotect(void *address, size_t length, int protection)
{
	uintptr_t start = (uintptr_t)address;

	if (~protection & (PROT_READ | PROT_WRITE) && matters(address, length)) {
		enter((struct call){});
		regions_protected(start, start + roundup(length, page_size));
		buffers_protected(start, start + roundup(length, page_size));
		leave();
	}
	return NEXT(mprotect)(address, length, protection);
}
