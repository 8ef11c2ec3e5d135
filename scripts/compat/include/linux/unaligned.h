/* SPDX-License-Identifier: GPL-2.0-only */
/* Found only if the kernel has no header of this name, as before 6.12. */
#include <asm/unaligned.h>
