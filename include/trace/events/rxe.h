/* SPDX-License-Identifier: GPL-2.0-only */
/* Tracepoints of rdma_rxe. Include the driver's device.h first. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rxe

#if !defined(_TRACE_RXE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _TRACE_RXE_H

#include <linux/tracepoint.h>

DECLARE_EVENT_CLASS(rxe_verb,
		    TP_PROTO(const struct rxe_id *id, u32 key, int result),
		    TP_ARGS(id, key, result),
		    TP_STRUCT__entry(__string(dev, dev_name(&id->dev->ibdev.dev))
				     __string(kind, id->kind)
				     __field(u32, num)
				     __field(u32, key)
				     __field(int, result)),
		    TP_fast_assign(__assign_str(dev);
				   __assign_str(kind);
				   __entry->num = id->num;
				   __entry->key = key;
				   __entry->result = result;),
		    TP_printk("%s: %s#%u: key=%#x result=%d", __get_str(dev), __get_str(kind),
			      __entry->num, __entry->key, __entry->result));

#define DEFINE_RXE_VERB(verb)							\
	DEFINE_EVENT(rxe_verb, verb,						\
		     TP_PROTO(const struct rxe_id *id, u32 key, int result),	\
		     TP_ARGS(id, key, result))

DEFINE_RXE_VERB(query_device);
DEFINE_RXE_VERB(modify_device);
DEFINE_RXE_VERB(query_port);
DEFINE_RXE_VERB(modify_port);
DEFINE_RXE_VERB(query_pkey);
DEFINE_RXE_VERB(add_gid);
DEFINE_RXE_VERB(del_gid);
DEFINE_RXE_VERB(alloc_ucontext);
DEFINE_RXE_VERB(dealloc_ucontext);
DEFINE_RXE_VERB(mmap);
DEFINE_RXE_VERB(alloc_pd);
DEFINE_RXE_VERB(dealloc_pd);
DEFINE_RXE_VERB(create_ah);
DEFINE_RXE_VERB(modify_ah);
DEFINE_RXE_VERB(query_ah);
DEFINE_RXE_VERB(destroy_ah);
DEFINE_RXE_VERB(create_cq);
DEFINE_RXE_VERB(resize_cq);
DEFINE_RXE_VERB(destroy_cq);
DEFINE_RXE_VERB(poll_cq);
DEFINE_RXE_VERB(peek_cq);
DEFINE_RXE_VERB(req_notify_cq);
DEFINE_RXE_VERB(create_srq);
DEFINE_RXE_VERB(modify_srq);
DEFINE_RXE_VERB(query_srq);
DEFINE_RXE_VERB(destroy_srq);
DEFINE_RXE_VERB(post_srq_recv);
DEFINE_RXE_VERB(create_qp);
DEFINE_RXE_VERB(modify_qp);
DEFINE_RXE_VERB(query_qp);
DEFINE_RXE_VERB(destroy_qp);
DEFINE_RXE_VERB(post_send);
DEFINE_RXE_VERB(post_recv);
DEFINE_RXE_VERB(get_dma_mr);
DEFINE_RXE_VERB(reg_user_mr);
DEFINE_RXE_VERB(rereg_user_mr);
DEFINE_RXE_VERB(alloc_mr);
DEFINE_RXE_VERB(map_mr_sg);
DEFINE_RXE_VERB(advise_mr);
DEFINE_RXE_VERB(dereg_mr);
DEFINE_RXE_VERB(alloc_mw);
DEFINE_RXE_VERB(dealloc_mw);
DEFINE_RXE_VERB(attach_mcast);
DEFINE_RXE_VERB(detach_mcast);

DEFINE_RXE_VERB(mr_alloc_failed);
DEFINE_RXE_VERB(mr_dereg_failed);

TRACE_EVENT(mr_map_sg_failed,
	    TP_PROTO(const struct rxe_id *id, u32 key, int asked, int mapped),
	    TP_ARGS(id, key, asked, mapped),
	    TP_STRUCT__entry(__string(dev, dev_name(&id->dev->ibdev.dev))
			     __field(u32, num)
			     __field(u32, key)
			     __field(int, asked)
			     __field(int, mapped)),
	    TP_fast_assign(__assign_str(dev);
			   __entry->num = id->num;
			   __entry->key = key;
			   __entry->asked = asked;
			   __entry->mapped = mapped;),
	    TP_printk("%s: mr#%u: key=%#x asked=%d mapped=%d", __get_str(dev), __entry->num,
		      __entry->key, __entry->asked, __entry->mapped));

TRACE_EVENT(mr_translate_failed,
	    TP_PROTO(const struct rxe_id *qp, u32 key, u64 addr, u64 length, const char *reason),
	    TP_ARGS(qp, key, addr, length, reason),
	    TP_STRUCT__entry(__string(dev, dev_name(&qp->dev->ibdev.dev))
			     __string(reason, reason)
			     __field(u32, qpn)
			     __field(u32, key)
			     __field(u64, addr)
			     __field(u64, length)),
	    TP_fast_assign(__assign_str(dev);
			   __assign_str(reason);
			   __entry->qpn = qp->num;
			   __entry->key = key;
			   __entry->addr = addr;
			   __entry->length = length;),
	    TP_printk("%s: qp#%u: key=%#x addr=%#llx length=%llu reason=%s", __get_str(dev),
		      __entry->qpn, __entry->key, __entry->addr, __entry->length,
		      __get_str(reason)));

/* Match a post_wr event to its complete_wr event by QP, queue and wr_id. */
TRACE_EVENT(post_wr,
	    TP_PROTO(const struct rxe_id *qp, u64 wr_id, const char *opcode, u32 length),
	    TP_ARGS(qp, wr_id, opcode, length),
	    TP_STRUCT__entry(__string(dev, dev_name(&qp->dev->ibdev.dev))
			     __string(opcode, opcode)
			     __field(u32, qpn)
			     __field(u32, length)
			     __field(u64, wr_id)),
	    TP_fast_assign(__assign_str(dev);
			   __assign_str(opcode);
			   __entry->qpn = qp->num;
			   __entry->length = length;
			   __entry->wr_id = wr_id;),
	    TP_printk("%s: qp#%u: wr_id=%#llx opcode=%s length=%u", __get_str(dev), __entry->qpn,
		      __entry->wr_id, __get_str(opcode), __entry->length));

TRACE_EVENT(complete_wr,
	    TP_PROTO(const struct rxe_id *qp, u64 wr_id, const char *opcode, const char *status),
	    TP_ARGS(qp, wr_id, opcode, status),
	    TP_STRUCT__entry(__string(dev, dev_name(&qp->dev->ibdev.dev))
			     __string(opcode, opcode)
			     __string(status, status)
			     __field(u32, qpn)
			     __field(u64, wr_id)),
	    TP_fast_assign(__assign_str(dev);
			   __assign_str(opcode);
			   __assign_str(status);
			   __entry->qpn = qp->num;
			   __entry->wr_id = wr_id;),
	    TP_printk("%s: qp#%u: wr_id=%#llx opcode=%s status=%s", __get_str(dev), __entry->qpn,
		      __entry->wr_id, __get_str(opcode), __get_str(status)));

/* qpn is the packet's destination QP. */
DECLARE_EVENT_CLASS(rxe_packet,
		    TP_PROTO(const struct rxe_dev *rxe, const char *opcode, u32 qpn, u32 psn,
			     u32 length),
		    TP_ARGS(rxe, opcode, qpn, psn, length),
		    TP_STRUCT__entry(__string(dev, dev_name(&rxe->ibdev.dev))
				     __string(opcode, opcode)
				     __field(u32, qpn)
				     __field(u32, psn)
				     __field(u32, length)),
		    TP_fast_assign(__assign_str(dev);
				   __assign_str(opcode);
				   __entry->qpn = qpn;
				   __entry->psn = psn & 0xffffff;
				   __entry->length = length;),
		    TP_printk("%s: %s dest_qp=%u psn=%u length=%u", __get_str(dev),
			      __get_str(opcode), __entry->qpn, __entry->psn, __entry->length));

DEFINE_EVENT(rxe_packet, packet_tx,
	     TP_PROTO(const struct rxe_dev *rxe, const char *opcode, u32 qpn, u32 psn, u32 length),
	     TP_ARGS(rxe, opcode, qpn, psn, length));

DEFINE_EVENT(rxe_packet, packet_rx,
	     TP_PROTO(const struct rxe_dev *rxe, const char *opcode, u32 qpn, u32 psn, u32 length),
	     TP_ARGS(rxe, opcode, qpn, psn, length));

TRACE_EVENT(drop,
	    TP_PROTO(const struct rxe_dev *rxe, u32 qpn, u32 psn, const char *reason),
	    TP_ARGS(rxe, qpn, psn, reason),
	    TP_STRUCT__entry(__string(dev, dev_name(&rxe->ibdev.dev))
			     __string(reason, reason)
			     __field(u32, qpn)
			     __field(u32, psn)),
	    TP_fast_assign(__assign_str(dev);
			   __assign_str(reason);
			   __entry->qpn = qpn;
			   __entry->psn = psn & 0xffffff;),
	    TP_printk("%s: qp#%u: psn=%u reason=%s", __get_str(dev), __entry->qpn, __entry->psn,
		      __get_str(reason)));

TRACE_EVENT(retransmit,
	    TP_PROTO(const struct rxe_id *qp, u32 psn, u32 packets, u32 window, const char *reason),
	    TP_ARGS(qp, psn, packets, window, reason),
	    TP_STRUCT__entry(__string(dev, dev_name(&qp->dev->ibdev.dev))
			     __string(reason, reason)
			     __field(u32, qpn)
			     __field(u32, psn)
			     __field(u32, packets)
			     __field(u32, window)),
	    TP_fast_assign(__assign_str(dev);
			   __assign_str(reason);
			   __entry->qpn = qp->num;
			   __entry->psn = psn & 0xffffff;
			   __entry->packets = packets;
			   __entry->window = window;),
	    TP_printk("%s: qp#%u: psn=%u packets=%u window=%u reason=%s", __get_str(dev),
		      __entry->qpn, __entry->psn, __entry->packets, __entry->window,
		      __get_str(reason)));

TRACE_EVENT(qp_state,
	    TP_PROTO(const struct rxe_id *qp, const char *from, const char *to),
	    TP_ARGS(qp, from, to),
	    TP_STRUCT__entry(__string(dev, dev_name(&qp->dev->ibdev.dev))
			     __string(from, from)
			     __string(to, to)
			     __field(u32, qpn)),
	    TP_fast_assign(__assign_str(dev);
			   __assign_str(from);
			   __assign_str(to);
			   __entry->qpn = qp->num;),
	    TP_printk("%s: qp#%u: %s -> %s", __get_str(dev), __entry->qpn, __get_str(from),
		      __get_str(to)));

#endif /* _TRACE_RXE_H */

#include <trace/define_trace.h>
