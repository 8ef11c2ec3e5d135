/* SPDX-License-Identifier: GPL-2.0-only */
/* The suite's version, and every difference between the kernels it supports. */
#ifndef RXE_SUITE_COMPAT_H
#define RXE_SUITE_COMPAT_H

#define RXE_SUITE_VERSION "1.0.0-rxe-suite"

#endif /* RXE_SUITE_COMPAT_H */
