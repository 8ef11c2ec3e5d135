/* SPDX-License-Identifier: GPL-2.0-only */
/* Found only before 6.2, where the KUnit modules are not built. */
#define VISIBLE_IF_KUNIT static
#define EXPORT_SYMBOL_IF_KUNIT(...)
