/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The RTRS server. A session exists while it has paths. A path is one link with its own
 * chunks. When the client reconnects, a new path replaces the old one.
 *
 * Lock order: a session's mutex, rtrs_srv_mutex, a session's lock.
 */
#ifndef RTRS_SRV_PRIV_H
#define RTRS_SRV_PRIV_H

#include "rtrs-mem.h"
#include "rtrs-msg.h"
#include "rtrs-srv.h"
#include "rtrs-sysfs.h"

#define RTRS_SRV_HDR_SIZE	SZ_4K

enum rtrs_srv_state {
	RTRS_SRV_CONNECTING,
	RTRS_SRV_ANNOUNCING,	/* being added to sysfs and reported to the user */
	RTRS_SRV_CONNECTED,
	RTRS_SRV_CLOSING,
};

/**
 * struct rtrs_srv_chunk - a buffer that the client writes to, and its request
 * @op: the part that the user sees
 * @busy: bit 0 is set from a request's arrival until its response is posted
 * @con: the connection on which the request arrived
 * @offset: total length of the data and the user message. In the plain protocol, this is
 *	the offset of the header, and is not validated until @req is filled in.
 * @req: the validated header
 * @is_inline: the data is in @private_page and the user message in @inline_usr
 * @data: the request's data
 * @usr: the request's user message
 * @extent: the range that the request modifies
 * @status: the status from rtrs_srv_resp_rdma()
 * @entry: in the connection's queue or held list
 * @item: queues the response on @con
 * @send: posts the invalidation
 * @cqe: for the completion of the invalidation
 * @page: the buffer that the client writes to
 * @dma: the buffer's DMA address
 * @mr: the buffer's MR
 * @private_page: if the path uses packed messages, a page that the client has no key for.
 *	It holds the data of an inline request, or the user message of any other packed one.
 * @private_dma: its DMA address
 * @id: the chunk id
 * @inline_usr: the user message of an inline request
 */
struct rtrs_srv_chunk {
	struct rtrs_srv_op op;
	unsigned long busy;
	struct rtrs_srv_con *con;
	u32 offset;
	struct rtrs_request req;
	bool is_inline;
	void *data;
	const void *usr;
	struct rtrs_extent extent;
	int status;
	struct llist_node entry;
	struct rtrs_item item;
	struct rtrs_send send;
	struct ib_cqe cqe;

	struct page *page;
	u64 dma;
	struct ib_mr *mr;
	struct page *private_page;
	u64 private_dma;
	u32 id;
	u8 inline_usr[RTRS_INLINE_USR_MAX];
};

/* The part of a response that is sent from the path's own memory */
union rtrs_srv_rsp_msg {
	struct rtrs_wire_rkey_rsp key;
	struct rtrs_wire_packed_rsp record;
};

/**
 * struct rtrs_srv_con - a server's connection
 * @con: the part shared with the client
 * @queue: received requests, waiting for @deliver_work
 * @deliver_work: calls the user's rdma_ev, which may sleep
 * @held: requests that wait for stale ones, newest first; owned by @deliver_work
 * @holding: @deliver_work must be queued when a stale request completes
 * @deliverer: the task that is running @deliver_work and will flush its responses, or NULL
 */
struct rtrs_srv_con {
	struct rtrs_con con;
	struct llist_head queue;
	struct work_struct deliver_work;
	struct llist_head held;
	bool holding;
	struct task_struct *deliverer;
};

/**
 * struct rtrs_srv_path - a server's path
 * @link: its connections, which are added under rtrs_srv_mutex
 * @sess: its session
 * @entry: in the session's list
 * @state: changed by rtrs_srv_set_state(), under the session's lock
 * @uuid: from the connect request
 * @attempt: from the connect request
 * @peer: on RoCE, the IP address of the client's GID; otherwise AF_UNSPEC
 * @token: identifies the path in a fence
 * @nonce: our challenge for path authentication
 * @has_proof: the client has proved that it has the session key
 * @proof: our proof, for the info response
 * @created: when the first connect request arrived, in jiffies
 * @charged: bytes charged against max_memory_mb; protected by rtrs_srv_mutex
 * @running: one reference for each request that the user has, and one until the path closes
 * @running_ids: bitmap of the chunks of those requests
 * @nr_held: number of requests that wait for stale requests of another path
 * @users: one reference until @running is zero, and one until @close_work has run
 * @chunks: indexed by chunk id
 * @table: the chunks' pages
 * @mapped: @table is mapped for DMA
 * @packed: a connection uses packed messages, so the chunks need private pages
 * @responses: a union rtrs_srv_rsp_msg for each chunk
 * @info_req: receives the info request
 * @info_rsp: the info response
 * @info_cqe: for the receive of @info_req
 * @info_len: length of the info request
 * @reap_work: closes the path if its set-up times out
 * @setup_work: answers the info request
 * @close_work: frees everything that running requests do not need
 * @orphan_work: orphans the session if those requests take long
 * @free_work: frees the rest
 * @notice: posts the message of rtrs_srv_notify()
 * @notice_queued: bit 0 is set while @notice must not be queued
 * @stats: per-CPU counters
 * @dir: the sysfs directory; protected by the session's mutex
 */
struct rtrs_srv_path {
	struct rtrs_link link;
	struct rtrs_srv_sess *sess;
	struct list_head entry;
	enum rtrs_srv_state state;
	uuid_t uuid;
	u16 attempt;
	struct sockaddr_storage peer;
	u32 token;
	u8 nonce[RTRS_NONCE_SIZE];
	bool has_proof;
	__le64 proof;
	unsigned long created;
	u64 charged;
	refcount_t running;
	unsigned long *running_ids;
	atomic_t nr_held;
	refcount_t users;

	struct rtrs_srv_chunk *chunks;
	struct sg_table table;
	bool mapped;
	bool packed;
	struct rtrs_buf responses;

	struct rtrs_buf info_req;
	struct rtrs_buf info_rsp;
	struct ib_cqe info_cqe;
	u32 info_len;

	struct delayed_work reap_work;
	struct work_struct setup_work;
	struct work_struct close_work;
	struct delayed_work orphan_work;
	struct work_struct free_work;
	struct rtrs_send notice;
	unsigned long notice_queued;
	struct rtrs_io_stats __percpu *stats;
	struct rtrs_path_dir dir;
};

/**
 * struct rtrs_srv_sess - a server session
 * @ctx: the server that accepted the session
 * @entry: in rtrs_srv_sessions
 * @uuid: from the connect request
 * @name: the session name; empty until it is set once, under rtrs_srv_mutex
 * @name_suffix: number that distinguishes sessions with the same @name; set with @name
 * @local: the client is this kernel
 * @lock: protects the paths' states, @has_key and @key
 * @has_key: a new path must authenticate with @key
 * @key: from rtrs_srv_set_key()
 * @paths: changed under both @lock and rtrs_srv_mutex, and read under either or under RCU.
 *	No path is added once the list has become empty.
 * @nr_paths: length of @paths
 * @owners: for each chunk id, the token of the path that is using it, or 0
 * @nr_stale: number of closed paths whose requests the user is still running
 * @orphaned: the session accepts no more paths; protected by rtrs_srv_mutex
 * @name_is_free: another session may take @name; protected by rtrs_srv_mutex
 * @mutex: serialises the user's link_ev, and changes in sysfs
 * @announced: the user has accepted the session
 * @priv: from rtrs_srv_set_sess_priv()
 * @paths_dir: the "paths" directory in sysfs, or NULL
 * @dev: the sysfs device; its release frees the session
 */
struct rtrs_srv_sess {
	struct rtrs_srv_ctx *ctx;
	struct list_head entry;
	uuid_t uuid;
	char name[RTRS_NAME_SIZE];
	unsigned int name_suffix;
	bool local;

	spinlock_t lock;	/* taken from any context */
	bool has_key;
	struct rtrs_path_key key;
	struct list_head paths;
	unsigned int nr_paths;
	u32 *owners;
	atomic_t nr_stale;
	bool orphaned;
	bool name_is_free;

	struct mutex mutex;	/* held while the user's link_ev runs */
	bool announced;
	void *priv;
	struct kobject *paths_dir;
	struct device dev;
};

/**
 * struct rtrs_srv_ctx - a server on one port
 * @ops: the user's callbacks
 * @ip_listener: for IPv4 and IPv6
 * @ib_listener: for GIDs
 * @nr_sessions: number of sessions; protected by rtrs_srv_mutex
 */
struct rtrs_srv_ctx {
	struct rtrs_srv_ops ops;
	struct rdma_cm_id *ip_listener;
	struct rdma_cm_id *ib_listener;
	unsigned int nr_sessions;
};

/* The module's parameters */
struct rtrs_srv_config {
	bool always_invalidate;
	int chunk_size;
	int queue_depth;
	unsigned int max_sessions;
	unsigned int max_connections;
	unsigned int max_memory_mb;
	unsigned int setup_timeout_ms;
};

static inline struct rtrs_srv_path *to_srv_path(struct rtrs_link *link)
{
	return container_of(link, struct rtrs_srv_path, link);
}

static inline struct rtrs_srv_con *to_srv_con(struct rtrs_con *con)
{
	return container_of(con, struct rtrs_srv_con, con);
}

static inline bool rtrs_srv_path_open(struct rtrs_srv_path *path)
{
	/* Pairs with the release in __rtrs_srv_set_state(). */
	return smp_load_acquire(&path->state) == RTRS_SRV_CONNECTED;
}

extern struct rtrs_srv_config rtrs_srv_config;

static inline u32 rtrs_srv_max_io_size(void)
{
	return rtrs_srv_config.chunk_size - RTRS_SRV_HDR_SIZE;
}

/* Length of the part of the chunk that the request uses. The client's offset is not trusted. */
static inline u32 rtrs_srv_used_len(const struct rtrs_srv_chunk *chunk)
{
	return min_t(u32, chunk->offset + sizeof(struct rtrs_wire_request),
		     rtrs_srv_config.chunk_size);
}

/* rtrs-srv.c */
extern struct class rtrs_srv_class;
extern struct workqueue_struct *rtrs_srv_wq;
extern struct workqueue_struct *rtrs_srv_io_wq;

/* rtrs-srv-accept.c */
int rtrs_srv_listener_event(struct rdma_cm_id *cm_id, struct rdma_cm_event *event);

/* rtrs-srv-sess.c */
extern struct mutex rtrs_srv_mutex;
struct rtrs_srv_sess *rtrs_srv_sess_find(struct rtrs_srv_ctx *ctx, const uuid_t *uuid);
struct rtrs_srv_sess *rtrs_srv_sess_create(struct rtrs_srv_ctx *ctx, const uuid_t *uuid,
					   bool local);
void rtrs_srv_sess_add_path(struct rtrs_srv_sess *sess, struct rtrs_srv_path *path);
void rtrs_srv_sess_del_path(struct rtrs_srv_path *path);
int rtrs_srv_sess_claim_name(struct rtrs_srv_path *path, const char *name);
int rtrs_srv_sess_announce(struct rtrs_srv_path *path);
void rtrs_srv_sess_orphan(struct rtrs_srv_sess *sess);
void rtrs_srv_sess_wake(void);
void rtrs_srv_sess_close_all(struct rtrs_srv_ctx *ctx);

/* rtrs-srv-path.c */
const char *rtrs_srv_state_name(const struct rtrs_srv_path *path);
struct rtrs_srv_path *rtrs_srv_path_alloc(const struct rtrs_connect *req,
					  const struct rtrs_route *route);
int rtrs_srv_path_expect_info(struct rtrs_srv_path *path);
void rtrs_srv_path_put(struct rtrs_srv_path *path);
void rtrs_srv_fence(struct rtrs_srv_sess *sess, u32 token);
void rtrs_srv_path_release(struct kobject *kobj);

/* rtrs-srv-proof.c */
int rtrs_srv_check_proof(struct rtrs_srv_path *path);

/* rtrs-srv-quota.c */
bool rtrs_srv_memory_fits(u64 bytes);
int rtrs_srv_charge(struct rtrs_srv_path *path, u64 bytes);
void rtrs_srv_uncharge(struct rtrs_srv_path *path, u64 kept);

/* rtrs-srv-chunk.c */
u64 rtrs_srv_chunk_bytes(bool packed);
int rtrs_srv_create_chunks(struct rtrs_srv_path *path);
void rtrs_srv_unmap_chunks(struct rtrs_srv_path *path);
u64 rtrs_srv_free_chunks(struct rtrs_srv_path *path);

/* rtrs-srv-spare.c */
struct page *rtrs_srv_get_buffer(void);
void rtrs_srv_put_buffer(struct page *page);
void rtrs_srv_spares_exit(void);

/* rtrs-srv-io.c */
bool rtrs_srv_recv(struct rtrs_con *con, u32 imm, const struct rtrs_wire_rkey_rsp *msg);
const char *rtrs_srv_unpack(struct rtrs_con *con, struct rtrs_cursor *cursor);
void rtrs_srv_deliver_work(struct work_struct *work);

/* rtrs-srv-stale.c */
bool rtrs_srv_must_wait(struct rtrs_srv_chunk *chunk);
bool rtrs_srv_begin_request(struct rtrs_srv_path *path, struct rtrs_srv_chunk *chunk);
void rtrs_srv_end_request(struct rtrs_srv_path *path, struct rtrs_srv_chunk *chunk);

/* rtrs-srv-rsp.c */
void rtrs_srv_build(struct rtrs_con *con, struct rtrs_item *item);

/* rtrs-srv-sysfs.c */
extern const struct attribute_group *rtrs_srv_sess_groups[];
extern const struct kobj_type rtrs_srv_path_type;

#endif /* RTRS_SRV_PRIV_H */
