/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The checker's record of the program's verbs objects. Objects whose creation it did not see, such
 * as those from a vendor's direct verbs, are not checked.
 */
#ifndef RXE_CHECK_OBJECTS_H
#define RXE_CHECK_OBJECTS_H

#include <infiniband/verbs.h>

#include "base.h"

/* Returns the real libibverbs function with this name. The lock must not be held. */
#define REAL(name) ({ static void *address; (typeof(name) *)real_verb(&address, #name); })

/* An array initialiser that maps the constant @value to its name. */
#define NAMED(value)	\
	[value] = #value

enum kind { CONTEXT, PD, CHANNEL, CQ, SRQ, QP, MR, AH };

/* Events that the program has received but not acknowledged. */
struct events {
	unsigned int count;
	struct call got;		/* the call that received the last one */
	pthread_t thread;		/* the thread that made that call */
};

/*
 * The first member of every kind of object. Objects are never freed, only reused for the same
 * handle.
 */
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
	uint64_t device;		/* hash of its name, in the upper 32 bits */
	bool iwarp;
	/* The provider's functions. */
	struct ibv_context_ops ops;
	struct verbs_context extended;
	typeof(ibv_query_qp) *query_qp;
};

struct pd {
	struct object object;
	struct pool *pool;		/* bounce buffers; NULL until one is needed */
	unsigned int num_queues;
};

struct channel {
	struct object object;
	struct list cqs;
};

struct cq {
	struct object object;
	pthread_mutex_t poll_lock;	/* serialises polls; taken before the global lock */
	struct ibv_cq_ex extended;	/* an extended CQ's original functions */
	bool may_overrun;
	bool has_srq;
	bool was_too_small;		/* more was posted than the CQ can hold */
	unsigned int signaled, receives;	/* outstanding requests */
	unsigned int streak;		/* length of the last run without an empty poll */
	bool in_streak;
	bool quiet;			/* another empty poll would change nothing */
	struct list orphans;		/* requests of QPs that were reset or destroyed */
	uint64_t newest_orphan;		/* a serial number; 0 if there is none */

	struct channel *channel;
	struct list in_channel;
	pthread_t last_user;		/* the last thread to create, arm or poll it */
	bool armed, was_ever_armed, solicited_only, polled_since_arming;
	bool armed_late;		/* armed after the last signaled post */
	struct call last_signaled_post;
	unsigned int made_up_events;	/* faked by the checker, and not yet acknowledged */
	bool has_peeked;
	struct ibv_wc peeked;		/* polled by the checker, not yet by the program */
};

/* A send queue, a receive queue or an SRQ. */
struct queue {
	struct object *owner;
	struct qp *qp;			/* NULL for an SRQ */
	struct cq *cq;			/* NULL for an SRQ or an unknown CQ */
	struct ibv_pd *pd;
	struct list requests;		/* outstanding, oldest first */
	unsigned int count, capacity, max_sge;
	uint64_t suspicion;		/* the ID for report_suspicion() */
	bool suspected;
	/* The rest is for receive queues only. */
	bool datagrams;
	bool had_write_with_imm;
	bool twice_had_data;		/* a message has gone into a buffer that was posted twice */
};

struct srq {
	struct object object;
	struct queue queue;
	unsigned int num_qps;		/* QPs that can still consume its receives */
};

/* The members of struct ibv_qp_ex after wr_abort, which were added in rdma-core 44 and 45. */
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

	pthread_mutex_t send_lock;	/* serialises posts; taken before the global lock */
	struct range *remote_reads;	/* remote ranges of the READs since the last fence */
	uint64_t fenced_at;		/* the serial number of the last request with a fence */
	unsigned int num_messages;	/* outstanding sends that need a receive at the peer */
	unsigned int num_bounced;	/* outstanding READs that have a bounce buffer */
	uint64_t refused_wr_id;		/* the post that found the send queue full */

	/* The ibv_wr_*() interface. */
	struct ibv_qp_ex extended;	/* the provider's functions */
	struct newer_wr_ops newer;
	struct list batch;		/* requests since ibv_wr_start() */
	unsigned int batch_len;
	int batch_error;
};

struct region {
	struct object object;
	struct ibv_pd pd;		/* a copy of the PD, for comparison */
	uintptr_t address;
	uint64_t iova, length;
	unsigned int access;
	bool foreign;			/* only its keys are known */
	bool opaque;			/* the CPU may be unable to reach its memory */
	bool on_stack;
	struct range memory, lkey, rkey;	/* in their trees if end is not 0 */
	struct range *holes;		/* where its pages have been unmapped */
	struct list pieces;		/* SGEs of the requests that use it */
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

/*
 * Per-kind hooks. *_destroying() runs before the provider's call, and *_destroyed() after success.
 */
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

/* Replacements for the provider's functions in a context. */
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

/* Every handle starts with its context pointer. An intercepted call always has a known context. */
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
