/* SPDX-License-Identifier: GPL-2.0-only */
/* RTRS trace events. The path name and chunk id identify the events of one request. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rtrs

#if !defined(_TRACE_RTRS_H) || defined(TRACE_HEADER_MULTI_READ)
#define _TRACE_RTRS_H

#include <linux/tracepoint.h>

/* A server's path may be renamed after the string was measured, so bound the copy. */
#define rtrs_assign_path() strscpy(__get_str(path), path, __get_dynamic_array_len(path))

DECLARE_EVENT_CLASS(rtrs_state_class,
		    TP_PROTO(const char *path, const char *from, const char *to),
		    TP_ARGS(path, from, to),
		    TP_STRUCT__entry(__string(path, path)
				     __array(char, from, 12)
				     __array(char, to, 12)),
		    TP_fast_assign(rtrs_assign_path();
				   strscpy(__entry->from, from, sizeof(__entry->from));
				   strscpy(__entry->to, to, sizeof(__entry->to));),
		    TP_printk("%s: %s -> %s", __get_str(path), __entry->from, __entry->to));

DEFINE_EVENT(rtrs_state_class, rtrs_clt_path_state,
	     TP_PROTO(const char *path, const char *from, const char *to),
	     TP_ARGS(path, from, to));

DEFINE_EVENT(rtrs_state_class, rtrs_srv_path_state,
	     TP_PROTO(const char *path, const char *from, const char *to),
	     TP_ARGS(path, from, to));

TRACE_EVENT(rtrs_link_failed,
	    TP_PROTO(const char *path, int err),
	    TP_ARGS(path, err),
	    TP_STRUCT__entry(__string(path, path)
			     __field(int, err)),
	    TP_fast_assign(rtrs_assign_path();
			   __entry->err = err;),
	    TP_printk("%s: err=%d", __get_str(path), __entry->err));

DECLARE_EVENT_CLASS(rtrs_request_class,
		    TP_PROTO(const char *path, u32 cid, u32 id, bool write, u32 data_len,
			     u32 usr_len),
		    TP_ARGS(path, cid, id, write, data_len, usr_len),
		    TP_STRUCT__entry(__string(path, path)
				     __field(u32, cid)
				     __field(u32, id)
				     __field(u32, data_len)
				     __field(u32, usr_len)
				     __field(bool, write)),
		    TP_fast_assign(rtrs_assign_path();
				   __entry->cid = cid;
				   __entry->id = id;
				   __entry->data_len = data_len;
				   __entry->usr_len = usr_len;
				   __entry->write = write;),
		    TP_printk("%s: id=%u cid=%u %s data_len=%u usr_len=%u", __get_str(path),
			      __entry->id, __entry->cid, __entry->write ? "write" : "read",
			      __entry->data_len, __entry->usr_len));

#define DEFINE_RTRS_REQUEST_EVENT(name)						\
	DEFINE_EVENT(rtrs_request_class, name,					\
		     TP_PROTO(const char *path, u32 cid, u32 id, bool write,	\
			      u32 data_len, u32 usr_len),			\
		     TP_ARGS(path, cid, id, write, data_len, usr_len))

DEFINE_RTRS_REQUEST_EVENT(rtrs_clt_request);
DEFINE_RTRS_REQUEST_EVENT(rtrs_srv_hold);
DEFINE_RTRS_REQUEST_EVENT(rtrs_srv_request);

DECLARE_EVENT_CLASS(rtrs_status_class,
		    TP_PROTO(const char *path, u32 id, int status),
		    TP_ARGS(path, id, status),
		    TP_STRUCT__entry(__string(path, path)
				     __field(u32, id)
				     __field(int, status)),
		    TP_fast_assign(rtrs_assign_path();
				   __entry->id = id;
				   __entry->status = status;),
		    TP_printk("%s: id=%u status=%d", __get_str(path), __entry->id,
			      __entry->status));

#define DEFINE_RTRS_STATUS_EVENT(name)					\
	DEFINE_EVENT(rtrs_status_class, name,				\
		     TP_PROTO(const char *path, u32 id, int status),	\
		     TP_ARGS(path, id, status))

DEFINE_RTRS_STATUS_EVENT(rtrs_clt_failover);
DEFINE_RTRS_STATUS_EVENT(rtrs_clt_complete);
DEFINE_RTRS_STATUS_EVENT(rtrs_srv_response);
DEFINE_RTRS_STATUS_EVENT(rtrs_mr_translate_failed);

DECLARE_EVENT_CLASS(rtrs_map_class,
		    TP_PROTO(const char *path, int asked, int mapped),
		    TP_ARGS(path, asked, mapped),
		    TP_STRUCT__entry(__string(path, path)
				     __field(int, asked)
				     __field(int, mapped)),
		    TP_fast_assign(rtrs_assign_path();
				   __entry->asked = asked;
				   __entry->mapped = mapped;),
		    TP_printk("%s: asked=%d mapped=%d", __get_str(path), __entry->asked,
			      __entry->mapped));

DEFINE_EVENT(rtrs_map_class, rtrs_dma_map_failed,
	     TP_PROTO(const char *path, int asked, int mapped),
	     TP_ARGS(path, asked, mapped));

DEFINE_EVENT(rtrs_map_class, rtrs_mr_map_sg_failed,
	     TP_PROTO(const char *path, int asked, int mapped),
	     TP_ARGS(path, asked, mapped));

TRACE_EVENT(rtrs_mr_alloc_failed,
	    TP_PROTO(const char *path, bool gaps, u32 max_segments, int err),
	    TP_ARGS(path, gaps, max_segments, err),
	    TP_STRUCT__entry(__string(path, path)
			     __field(u32, max_segments)
			     __field(int, err)
			     __field(bool, gaps)),
	    TP_fast_assign(rtrs_assign_path();
			   __entry->max_segments = max_segments;
			   __entry->err = err;
			   __entry->gaps = gaps;),
	    TP_printk("%s: type=%s max_segments=%u err=%d", __get_str(path),
		      __entry->gaps ? "SG_GAPS" : "MEM_REG", __entry->max_segments, __entry->err));

TRACE_EVENT(rtrs_mr_dereg_failed,
	    TP_PROTO(const char *path, u32 rkey, int err),
	    TP_ARGS(path, rkey, err),
	    TP_STRUCT__entry(__string(path, path)
			     __field(u32, rkey)
			     __field(int, err)),
	    TP_fast_assign(rtrs_assign_path();
			   __entry->rkey = rkey;
			   __entry->err = err;),
	    TP_printk("%s: rkey=%#x err=%d", __get_str(path), __entry->rkey, __entry->err));

#endif /* _TRACE_RTRS_H */

#include <trace/define_trace.h>
