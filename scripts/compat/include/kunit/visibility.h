/* SPDX-License-Identifier: GPL-2.0-only */
/* Before Linux 6.2. The KUnit modules are not built there. */
#define VISIBLE_IF_KUNIT static
#define EXPORT_SYMBOL_IF_KUNIT(symbol)
