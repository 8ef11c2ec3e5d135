// SPDX-License-Identifier: GPL-2.0-only
/* Working with AddressSanitizer. Its functions are weak, and null in a program without it. */
#include "requests.h"

#define WEAK	__attribute__((weak, visibility("default")))

WEAK void __asan_poison_memory_region(uintptr_t start, size_t length);
WEAK void __asan_unpoison_memory_region(uintptr_t start, size_t length);
WEAK void __asan_set_error_report_callback(void (*callback)(const char *text));
WEAK uintptr_t __asan_get_report_address(void);
WEAK int __asan_get_report_access_type(void);
WEAK void __lsan_ignore_object(const void *block);
WEAK int __sanitizer_get_ownership(const void *block);
WEAK size_t __sanitizer_get_allocated_size(const void *block);
WEAK int __sanitizer_install_malloc_and_free_hooks(void (*on_malloc)(const void *, size_t),
						   void (*on_free)(const void *));

void asan_poison(uintptr_t start, size_t length)
{
	if (__asan_poison_memory_region)
		__asan_poison_memory_region(start, length);
}

void asan_unpoison(uintptr_t start, size_t length)
{
	if (__asan_unpoison_memory_region)
		__asan_unpoison_memory_region(start, length);
}

/* For a block to which only the library points: LeakSanitizer does not search its memory. */
void asan_ignore_leak(const void *block)
{
	if (__lsan_ignore_object && block)
		__lsan_ignore_object(block);
}

/* AddressSanitizer can only say "use-after-poison". This adds whose buffer it is. */
static void on_report(const char *text)
{
	uintptr_t address = __asan_get_report_address();
	struct request *request;

	if (in_library)
		return;
	enter(THIS_CALL("the access"));
	request = buffer_owner(address, address + 1);
	if (request && has_target(request) && !request->released)
		report_error(__asan_get_report_access_type() ? buffer_write_check(request) :
							       "buffer_read_early",
			     "posted", &request->posted,
			     "the buffer of %s is %s at %p before its completion was polled",
			     request_name(request),
			     __asan_get_report_access_type() ? "written" : "read",
			     (void *)address);
	leave();
}

/* The hooks can only be installed as a pair. */
static void on_malloc(const void *block, size_t size)
{
}

static void on_free(const void *block)
{
	size_t size;

	if (in_library || !__sanitizer_get_ownership(block))
		return;
	size = __sanitizer_get_allocated_size(block);
	if (memory_is_claimed((uintptr_t)block, size))
		memory_freed((uintptr_t)block, size, THIS_CALL("free"));
}

/* Returns whether a sanitizer has the heap. Its free() may be in the program, ahead of ours. */
bool asan_attach(void)
{
	if (__asan_set_error_report_callback)
		__asan_set_error_report_callback(on_report);
	return __sanitizer_install_malloc_and_free_hooks && __sanitizer_get_ownership &&
	       __sanitizer_install_malloc_and_free_hooks(on_malloc, on_free);
}
