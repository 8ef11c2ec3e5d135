// SPDX-License-Identifier: GPL-2.0-only
/*
 * Cooperation with AddressSanitizer (ASan). Its functions are weak symbols, which are NULL if the
 * program does not use it.
 */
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

/*
 * Hides a block that only the checker points to. LeakSanitizer does not scan the checker's memory.
 */
void asan_ignore_leak(const void *block)
{
	if (__lsan_ignore_object && block)
		__lsan_ignore_object(block);
}

/*
 * ASan reports only "use-after-poison". Add a finding that names the request that owns the buffer.
 */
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

/*
 * Returns true if a sanitizer manages the heap. Its free() may be linked into the program and
 * bypass our wrapper, so frees are then seen through its hook.
 */
bool asan_attach(void)
{
	if (__asan_set_error_report_callback)
		__asan_set_error_report_callback(on_report);
	return __sanitizer_install_malloc_and_free_hooks && __sanitizer_get_ownership &&
	       __sanitizer_install_malloc_and_free_hooks(on_malloc, on_free);
}
