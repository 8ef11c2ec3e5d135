/* SPDX-License-Identifier: GPL-2.0-only */
/* Tracepoints of the RNBD server. The op field matches a submission to its completion. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rnbd

#if !defined(_TRACE_RNBD_SRV_H) || defined(TRACE_HEADER_MULTI_READ)
#define _TRACE_RNBD_SRV_H

#include <linux/blkdev.h>
#include <linux/tracepoint.h>

TRACE_EVENT(rnbd_srv_open,
	    TP_PROTO(const char *session, const char *path, u8 access, u32 id, int err),
	    TP_ARGS(session, path, access, id, err),
	    TP_STRUCT__entry(__string(session, session)
			     __string(path, path)
			     __field(u8, access)
			     __field(u32, id)
			     __field(int, err)),
	    TP_fast_assign(__assign_str(session);
			   __assign_str(path);
			   __entry->access = access;
			   __entry->id = id;
			   __entry->err = err;),
	    TP_printk("session=%s path=%s access=%s id=%u err=%d",
		      __get_str(session), __get_str(path),
		      __print_symbolic(__entry->access,
				       { 0, "ro" }, { 1, "rw" }, { 2, "migration" }),
		      __entry->id, __entry->err));

TRACE_EVENT(rnbd_srv_close,
	    TP_PROTO(const char *session, u32 id),
	    TP_ARGS(session, id),
	    TP_STRUCT__entry(__string(session, session)
			     __field(u32, id)),
	    TP_fast_assign(__assign_str(session);
			   __entry->id = id;),
	    TP_printk("session=%s id=%u", __get_str(session), __entry->id));

TRACE_EVENT(rnbd_srv_refuse,
	    TP_PROTO(const char *session, int type, u32 msg_len, u32 data_len, int err),
	    TP_ARGS(session, type, msg_len, data_len, err),
	    TP_STRUCT__entry(__string(session, session)
			     __field(int, type)
			     __field(u32, msg_len)
			     __field(u32, data_len)
			     __field(int, err)),
	    TP_fast_assign(__assign_str(session);
			   __entry->type = type;
			   __entry->msg_len = msg_len;
			   __entry->data_len = data_len;
			   __entry->err = err;),
	    TP_printk("session=%s type=%d msg_len=%u data_len=%u err=%d",
		      __get_str(session), __entry->type, __entry->msg_len,
		      __entry->data_len, __entry->err));

TRACE_DEFINE_ENUM(__REQ_SYNC);
TRACE_DEFINE_ENUM(__REQ_FUA);
TRACE_DEFINE_ENUM(__REQ_PREFLUSH);
TRACE_DEFINE_ENUM(__REQ_NOUNMAP);

TRACE_EVENT(rnbd_srv_submit,
	    TP_PROTO(const void *op, u32 id, const struct bio *bio),
	    TP_ARGS(op, id, bio),
	    TP_STRUCT__entry(__field(const void *, op)
			     __field(u64, sector)
			     __field(u32, id)
			     __field(u32, length)
			     __field(u32, flags)
			     __field(u16, ioprio)
			     __string(kind, blk_op_str(bio_op(bio)))),
	    TP_fast_assign(__entry->op = op;
			   __entry->sector = bio->bi_iter.bi_sector;
			   __entry->id = id;
			   __entry->length = bio->bi_iter.bi_size;
			   __entry->flags = (__force u32)(bio->bi_opf & ~REQ_OP_MASK);
			   __entry->ioprio = bio->bi_ioprio;
			   __assign_str(kind);),
	    TP_printk("op=%p id=%u %s sector=%llu length=%u flags=%s ioprio=%#x",
		      __entry->op, __entry->id, __get_str(kind), __entry->sector,
		      __entry->length,
		      __print_flags(__entry->flags, "|",
				    { 1UL << __REQ_SYNC, "SYNC" },
				    { 1UL << __REQ_FUA, "FUA" },
				    { 1UL << __REQ_PREFLUSH, "PREFLUSH" },
				    { 1UL << __REQ_NOUNMAP, "NOUNMAP" }),
		      __entry->ioprio));

TRACE_EVENT(rnbd_srv_complete,
	    TP_PROTO(const void *op, int err),
	    TP_ARGS(op, err),
	    TP_STRUCT__entry(__field(const void *, op)
			     __field(int, err)),
	    TP_fast_assign(__entry->op = op;
			   __entry->err = err;),
	    TP_printk("op=%p err=%d", __entry->op, __entry->err));

#endif /* _TRACE_RNBD_SRV_H */

#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_FILE rnbd_srv
#include <trace/define_trace.h>
