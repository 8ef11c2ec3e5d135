/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Before Linux 6.10, __assign_str() takes the source as a second argument. The tracing
 * code redefines it on each pass over a trace header, so the files in wrappers/ include
 * this before each pass. On the pass that fills in an entry, __string() copies the string
 * instead, because only that macro is given the source.
 */
#if defined(RXE_NO_SHORT_ASSIGN_STR) && defined(__assign_str)
#undef __string
#undef __assign_str
#define __string(item, source)							\
	__dynamic_array(char, item, -1)						\
	strscpy(__get_str(item), (source) ?: "(null)", __get_dynamic_array_len(item));
#define __assign_str(item) ((void)__get_str(item))
#endif
