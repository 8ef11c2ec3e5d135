/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the library knows of the program's objects. An object that it has not seen being created,
 * such as one of a vendor's direct verbs, is left alone.
 */
#ifndef RXE_CHECK_OBJECTS_H
#define RXE_CHECK_OBJECTS_H

#include <infiniband/verbs.h>

#include "base.h"

/* The function of libibverbs that has this name. The lock must not be held. */
#define REAL(name) ({ static void *address; (typeof(name) *)real_verb(&address, #name); })

/* The name of the constant @value, as an element of a table. */
#define NAMED(value)	\
	[value] = #value

enum kind { CONTEXT, PD, CHANNEL, CQ, SRQ, QP, MR, AH };

/* Events that the program has got, and not acknowledged. */
struct events {
	unsigned int count;
	struct call got;		/* the last of them */
	pthread_t thread;		/* likewise */
};

/* This is the first member of each kind. It is never freed, but reused for the same handle. */
struct object {
	struct object *next;		/* in its hash bucket */
	void *handle;			/* the program's struct ibv_* */
	enum kind kind;
	enum { UNKNOWN, LIVE, DESTROYED } state;
	uint64_t serial;
	struct context *context;
	struct list sibling;		/* among the live objects of @context, or the contexts */
	struct call created, destroyed;
	struct events async_events;
	struct ibv_async_event last_async_event;
	struct events cq_events;
};

struct context {
	struct object object;
	struct list objects;
	struct list orphans;		/* receives of SRQs that have been destroyed */
	uint64_t device;		/* a number for it, in the upper half */
	bool iwarp;
	/* The provider's functions. */
	struct ibv_context_ops ops;
	struct verbs_context extended;
	typeof(ibv_query_qp) *query_qp;
};

struct pd {
	struct object object;
	struct pool *pool;		/* of bounce buffers; NULL until one is needed */
	unsigned int num_queues;
};

struct channel {
	struct object object;
	struct list cqs;
};

struct cq {
	struct object object;
	pthread_mutex_t poll_lock;	/* keeps the pollers in order; taken before the lock */
	struct ibv_cq_ex extended;	/* the provider's functions, if it has those */
	bool may_overrun;
	bool has_srq;
	bool was_too_small;		/* for all that was posted */
	unsigned int signaled, receives;	/* outstanding */
	unsigned int streak;		/* the last completions that came with no empty poll */
	bool in_streak;
	bool quiet;			/* another empty poll would change nothing */
	struct list orphans;		/* requests of QPs that were reset or destroyed */
	uint64_t newest_orphan;		/* a serial number; 0 if there is none */

	struct channel *channel;
	struct list in_channel;
	pthread_t last_user;		/* the last thread to create, arm or poll it */
	bool armed, was_ever_armed, solicited_only, polled_since_arming;
	bool armed_late;		/* only what was posted before can complete */
	struct call last_signaled_post;
	unsigned int made_up_events;	/* that the library has given, and are not acknowledged */
	bool has_peeked;
	struct ibv_wc peeked;		/* taken from the provider, and not yet by the program */
};

/* A send queue, a receive queue or an SRQ. */
struct queue {
	struct object *owner;
	struct qp *qp;			/* NULL for an SRQ */
	struct cq *cq;			/* likewise, or if the CQ is unknown */
	struct ibv_pd *pd;
	struct list requests;		/* outstanding, oldest first */
	unsigned int count, capacity, max_sge;
	uint64_t suspicion;		/* the ID for report_suspicion() */
	bool suspected;
	/* Of receives. */
	bool datagrams;
	bool had_write_with_imm;
	bool twice_had_data;		/* a message has gone into a buffer that was posted twice */
};

struct srq {
	struct object object;
	struct queue queue;
	unsigned int num_qps;		/* that can still take a receive */
};

/* The members of struct ibv_qp_ex behind wr_abort, which came with rdma-core 44 and 45. */
struct newer_wr_ops {
	void (*wr_atomic_write)(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr,
				const void *value);
	void (*wr_flush)(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t remote_addr, size_t length,
			 uint8_t type, uint8_t level);
};

struct qp {
	struct object object;
	struct queue send, receive;
	struct srq *srq;
	uint32_t number;
	enum ibv_qp_type type;
	bool signal_all;
	bool stopped;			/* the device no longer uses the buffers of its requests */
	struct range address;		/* its GID and number, once it is connected */
	uint64_t peer_address;

	pthread_mutex_t send_lock;	/* keeps posts in order; taken before the lock */
	struct range *remote_reads;	/* what the READs since the last fence read */
	uint64_t fenced_at;		/* the serial number of the last request with a fence */
	unsigned int num_messages;	/* outstanding sends that need a receive at the peer */
	unsigned int num_bounced;	/* outstanding READs that have a bounce buffer */
	uint64_t refused_wr_id;		/* for lack of room, if @send is suspected */

	/* The ibv_wr_*() interface. */
	struct ibv_qp_ex extended;	/* the provider's functions */
	struct newer_wr_ops newer;
	struct list batch;		/* requests since ibv_wr_start() */
	unsigned int batch_len;
	int batch_error;
};

struct region {
	struct object object;
	struct ibv_pd pd;		/* a copy, which identifies it */
	uintptr_t address;
	uint64_t iova, length;
	unsigned int access;
	bool foreign;			/* only its keys are known */
	bool opaque;			/* the CPU may be unable to reach its memory */
	bool on_stack;
	struct range memory, lkey, rkey;	/* each is in its tree if its end is not 0 */
	struct range *holes;		/* where its pages have been unmapped */
	struct list pieces;		/* of the requests that use it */
};

struct ah {
	struct object object;
	struct list requests;
};

/* object.c. The first five do not need the lock, and object_destroy() takes it. */
void *real_verb(void **cache, const char *name);
void *object_find(const void *handle, enum kind kind);
void *object_tracked(const void *handle, enum kind kind);
bool object_refuses(const void *handle, enum kind kind, struct call call);
bool object_keeps_block(void *block, size_t size);
int object_destroy(void *handle, enum kind kind, void *verb, struct call call);
void *object_create(void *handle, enum kind kind, struct ibv_context *context);
bool object_is_inherited(uint64_t serial);
const char *object_type(const struct object *object);
void objects_after_fork(void);
void objects_at_exit(void);

/* What each kind does before the provider destroys it, and after that has succeeded. */
void context_destroyed(struct object *object);
void pd_destroying(struct object *object);
void ah_destroying(struct object *object);
void cq_destroyed(struct object *object);
void srq_destroyed(struct object *object);
void qp_destroying(struct object *object);
void qp_destroyed(struct object *object);
void region_destroying(struct object *object);
void region_destroyed(struct object *object);
void region_forget(struct region *region);

/* The functions that take the place of the provider's in a context. */
int check_post_send(struct ibv_qp *handle, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
int check_bind_mw(struct ibv_qp *handle, struct ibv_mw *mw, struct ibv_mw_bind *bind);
int check_post_recv(struct ibv_qp *handle, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);
int check_post_srq_recv(struct ibv_srq *handle, struct ibv_recv_wr *wr,
			struct ibv_recv_wr **bad_wr);
int check_poll_cq(struct ibv_cq *handle, int wanted, struct ibv_wc *wc);
int check_req_notify_cq(struct ibv_cq *handle, int solicited_only);
struct ibv_cq_ex *check_create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);
struct ibv_qp *check_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
struct ibv_srq *check_create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr);
struct ibv_mw *check_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type);
struct ibv_mr *check_alloc_null_mr(struct ibv_pd *pd);
struct ibv_mr *check_reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset, size_t length,
			       unsigned int access);

/* Each handle begins with its context, which the library knows if its functions are called. */
static inline struct context *context_of(const void *handle)
{
	return object_find(*(struct ibv_context * const *)handle, CONTEXT);
}

/* event.c */
void events_settle(struct object *object);
void events_at_exit(struct object *object);

/* qp.c */
enum ibv_qp_state qp_state(struct qp *qp);
bool qp_is_final(const struct qp *qp, enum ibv_qp_state state);
bool qp_has_failed(struct qp *qp);
void qp_stop(struct qp *qp);
struct qp *qp_peer(const struct qp *qp);
void queues_at_exit(struct object *object);

/* wr.c */
void wr_intercept(struct qp *qp, uint64_t send_ops);

/* memory.c */
void memory_start_watching(void);
bool memory_is_readable(uintptr_t start, size_t length);
void memory_free(void *block);
void memory_freed(uintptr_t start, size_t size, struct call call);
bool memory_is_claimed(uintptr_t start, size_t size);

/* asan.c */
bool asan_attach(void);
void asan_poison(uintptr_t start, size_t length);
void asan_unpoison(uintptr_t start, size_t length);
void asan_ignore_leak(const void *block);

#endif
