/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Logging. Each line starts with the object that it is about, such as "qp#17". The helpers are
 * macros so that each call site has its own rate limit and its own dynamic debug switch.
 */
#ifndef RXE_LOG_H
#define RXE_LOG_H

#include "device.h"

/* Buffer size for the text of a reason, including the terminating NUL. */
#define RXE_REASON_LEN	148

#define rxe_log(print, id, fmt, ...) do {					\
	const struct rxe_id *__id = (id);					\
										\
	print(&__id->dev->ibdev, "%s#%u: " fmt "\n", __id->kind, __id->num,	\
	      ##__VA_ARGS__);							\
} while (0)

#define rxe_err(id, fmt, ...)	rxe_log(ibdev_err_ratelimited, id, fmt, ##__VA_ARGS__)
#define rxe_dbg(id, fmt, ...)	rxe_log(ibdev_dbg, id, fmt, ##__VA_ARGS__)

/**
 * rxe_refuse() - Record why the current verb fails.
 * @id: the object that the verb acts on
 * @result: the negative errno that the verb will return
 * @fmt: printf format of the reason
 * @...: arguments for @fmt
 *
 * The reason is logged by rxe_verb_done() when the verb returns.
 *
 * Context: Any context.
 * Return: @result.
 */
#define rxe_refuse(id, result, fmt, ...) ({			\
	int __errno = (result);					\
								\
	rxe_save_refusal(id, __errno, fmt, ##__VA_ARGS__);	\
	__errno;						\
})

__printf(3, 4) __cold
void rxe_save_refusal(const struct rxe_id *id, int result, const char *fmt, ...);
__cold void rxe_log_refusal(const struct rxe_id *id, const char *verb, int result,
			    struct ratelimit_state *limit);

const char *rxe_wr_name(u32 opcode);
const char *rxe_status_name(enum ib_wc_status status);
const char *rxe_state_name(enum ib_qp_state state);
const char *rxe_type_name(enum ib_qp_type type);

#endif /* RXE_LOG_H */
