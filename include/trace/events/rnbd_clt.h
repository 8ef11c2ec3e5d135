/* SPDX-License-Identifier: GPL-2.0-only */
/* Tracepoints of the RNBD client. The rq field matches a submission to its completion. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rnbd

#if !defined(_TRACE_RNBD_CLT_H) || defined(TRACE_HEADER_MULTI_READ)
#define _TRACE_RNBD_CLT_H

#include <linux/blk-mq.h>
#include <linux/tracepoint.h>

TRACE_DEFINE_ENUM(RNBD_CLT_INIT);
TRACE_DEFINE_ENUM(RNBD_CLT_OPEN);
TRACE_DEFINE_ENUM(RNBD_CLT_HOLDING);
TRACE_DEFINE_ENUM(RNBD_CLT_LOST);
TRACE_DEFINE_ENUM(RNBD_CLT_CLOSED);

#define show_rnbd_clt_state(state)					\
	__print_symbolic(state,						\
			 { RNBD_CLT_INIT, "init" },			\
			 { RNBD_CLT_OPEN, "open" },			\
			 { RNBD_CLT_HOLDING, "holding" },		\
			 { RNBD_CLT_LOST, "lost" },			\
			 { RNBD_CLT_CLOSED, "closed" })

TRACE_EVENT(rnbd_clt_state,
	    TP_PROTO(int index, int from, int to),
	    TP_ARGS(index, from, to),
	    TP_STRUCT__entry(__field(int, index)
			     __field(int, from)
			     __field(int, to)),
	    TP_fast_assign(__entry->index = index;
			   __entry->from = from;
			   __entry->to = to;),
	    TP_printk("rnbd%d %s -> %s", __entry->index,
		      show_rnbd_clt_state(__entry->from),
		      show_rnbd_clt_state(__entry->to)));

TRACE_EVENT(rnbd_clt_submit,
	    TP_PROTO(int index, const struct request *rq, u32 op_flags),
	    TP_ARGS(index, rq, op_flags),
	    TP_STRUCT__entry(__field(const void *, rq)
			     __field(u64, sector)
			     __field(int, index)
			     __field(u32, length)
			     __field(u32, op_flags)),
	    TP_fast_assign(__entry->rq = rq;
			   __entry->sector = blk_rq_pos(rq);
			   __entry->index = index;
			   __entry->length = blk_rq_bytes(rq);
			   __entry->op_flags = op_flags;),
	    TP_printk("rnbd%d rq=%p op_flags=%#x sector=%llu length=%u",
		      __entry->index, __entry->rq, __entry->op_flags,
		      __entry->sector, __entry->length));

TRACE_EVENT(rnbd_clt_complete,
	    TP_PROTO(int index, const struct request *rq, int err),
	    TP_ARGS(index, rq, err),
	    TP_STRUCT__entry(__field(const void *, rq)
			     __field(int, index)
			     __field(int, err)),
	    TP_fast_assign(__entry->rq = rq;
			   __entry->index = index;
			   __entry->err = err;),
	    TP_printk("rnbd%d rq=%p err=%d", __entry->index, __entry->rq,
		      __entry->err));

#endif /* _TRACE_RNBD_CLT_H */

#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE rnbd_clt
#include <trace/define_trace.h>
