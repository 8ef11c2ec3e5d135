/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the driver writes to the kernel log. An error line says what failed,
 * and a dynamic-debug line before it says why. These are macros so that each
 * call site has its own rate limit and its own dynamic-debug switch.
 */
#ifndef RXE_LOG_H
#define RXE_LOG_H

#include "device.h"

#define rxe_log(print, id, fmt, ...) do {					\
	const struct rxe_id *__id = (id);					\
										\
	print(&__id->dev->ibdev, "%s#%u: " fmt "\n", __id->kind, __id->num,	\
	      ##__VA_ARGS__);							\
} while (0)

#define rxe_err(id, fmt, ...)	rxe_log(ibdev_err_ratelimited, id, fmt, ##__VA_ARGS__)
#define rxe_dbg(id, fmt, ...)	rxe_log(ibdev_dbg, id, fmt, ##__VA_ARGS__)

/* Gives the reason for @result, and evaluates to it. */
#define rxe_refuse(id, result, fmt, ...) ({	\
	rxe_dbg(id, fmt, ##__VA_ARGS__);	\
	result;					\
})

const char *rxe_wr_name(u32 opcode);
const char *rxe_status_name(enum ib_wc_status status);
const char *rxe_state_name(enum ib_qp_state state);

#endif /* RXE_LOG_H */
