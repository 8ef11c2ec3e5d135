/* SPDX-License-Identifier: GPL-2.0-only */
/* Found only if the kernel has no header of this name. */
#error "this kernel lacks linux/cleanup.h; use 6.1.79 or a later 6.1, or 6.5 and later"
