/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The RTRS server. A session exists while it has paths. A path is one link with
 * its own chunks, and is replaced, never revived, when its client comes back.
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
#define RTRS_SRV_BATCH		16

enum rtrs_srv_state {
	RTRS_SRV_CONNECTING,
	RTRS_SRV_ANNOUNCING,	/* to the user and to sysfs */
	RTRS_SRV_CONNECTED,
	RTRS_SRV_CLOSING,
};

/**
 * struct rtrs_srv_chunk - a buffer that the client writes to, and its request
 * @op: what the user sees
 * @busy: bit 0 is set from a request's arrival until its response is posted
 * @con: where the request arrived
 * @offset: of its header
 * @req: that header, checked
 * @extent: what the request changes
 * @status: the user's answer
 * @entry: in the connection's queue, or among its held requests
 * @send: the invalidation, and later the response
 * @cqe: for the invalidation
 * @page: the buffer
 * @dma: its address for the device
 * @mr: its region
 * @id: its index in the path
 */
struct rtrs_srv_chunk {
	struct rtrs_srv_op op;
	unsigned long busy;
	struct rtrs_srv_con *con;
	u32 offset;
	struct rtrs_request req;
	struct rtrs_extent extent;
	int status;
	struct llist_node entry;
	struct rtrs_send send;
	struct ib_cqe cqe;

	struct page *page;
	u64 dma;
	struct ib_mr *mr;
	u32 id;
};

/* The work requests of one response, in the order in which they are posted */
struct rtrs_srv_response {
	struct ib_rdma_wr data;
	struct ib_send_wr invalidate;
	struct ib_reg_wr reg;
	struct ib_rdma_wr notice;
	struct ib_sge data_sge;
	struct ib_sge key_sge;
};

/**
 * struct rtrs_srv_batch - responses that are posted together
 * @owner: the task that may add to it, or NULL; it alone touches the rest
 * @nr: how many there are
 * @send: for them all
 * @chunks: their requests
 * @responses: their work requests
 */
struct rtrs_srv_batch {
	struct task_struct *owner;
	unsigned int nr;
	struct rtrs_send send;
	struct rtrs_srv_chunk *chunks[RTRS_SRV_BATCH];
	struct rtrs_srv_response responses[RTRS_SRV_BATCH];
};

/**
 * struct rtrs_srv_con - a server's connection
 * @con: the shared part
 * @queue: requests that have arrived
 * @deliver_work: takes them to the user, who may sleep
 * @held: requests that wait for stale ones, newest first; that work's
 * @holding: run that work when a stale request ends
 * @batch: the answers that come meanwhile
 */
struct rtrs_srv_con {
	struct rtrs_con con;
	struct llist_head queue;
	struct work_struct deliver_work;
	struct llist_head held;
	bool holding;
	struct rtrs_srv_batch batch;
};

/**
 * struct rtrs_srv_path - a server's path
 * @link: its connections, which are added under rtrs_srv_mutex
 * @sess: its session
 * @entry: in the session's list
 * @state: changed by rtrs_srv_set_state(), under the session's lock
 * @uuid: the client's name for it
 * @attempt: the client's count of attempts
 * @peer: on RoCE, where its packets go; otherwise AF_UNSPEC
 * @token: our name for it, for fences
 * @nonce: for its client's proof
 * @has_proof: the client has proved the session's key
 * @proof: ours, in return
 * @born: when the first connect request came
 * @charged: bytes of the memory limit that it holds, under rtrs_srv_mutex
 * @running: one for each request that the user has, and one until it closes
 * @running_ids: the chunks of those requests
 * @nr_held: requests that wait for another path's
 * @users: one until @running is zero, and one until @close_work has run
 * @chunks: by id
 * @table: the chunks' pages
 * @mapped: @table is mapped for DMA
 * @keys: a key response for each chunk
 * @info_req: for set-up
 * @info_rsp: for set-up
 * @info_cqe: for the receive of @info_req
 * @info_len: bytes received there
 * @reap_work: closes it if set-up stalls
 * @setup_work: answers the info request
 * @close_work: frees all but what its running requests need
 * @orphan_work: gives its session up, if those take long
 * @free_work: frees the rest
 * @notice: for rtrs_srv_notify()
 * @notice_queued: bit 0 is set until that is posted
 * @stats: per CPU
 * @dir: in sysfs, under the session's mutex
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
	unsigned long born;
	u64 charged;
	refcount_t running;
	unsigned long *running_ids;
	atomic_t nr_held;
	refcount_t users;

	struct rtrs_srv_chunk *chunks;
	struct sg_table table;
	bool mapped;
	struct rtrs_buf keys;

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
 * @ctx: its server
 * @entry: in rtrs_srv_sessions
 * @uuid: the client's name for it
 * @name: the operator's; empty until set once, under rtrs_srv_mutex
 * @namesake: tells it from other sessions with @name; set together with that
 * @local: its client is this kernel
 * @lock: protects the paths' states, @has_key and @key
 * @has_key: a new path must prove @key
 * @key: from the user
 * @paths: changed under both @lock and rtrs_srv_mutex, and read under either
 *	or RCU; once empty, it stays so
 * @nr_paths: in @paths
 * @owners: by chunk id, the token of the path on which it is in use, or 0
 * @nr_stale: closed paths whose requests the user is still running
 * @orphaned: it takes no more paths; under rtrs_srv_mutex
 * @name_is_free: another session may have @name; likewise
 * @mutex: serialises the user's link_ev, and changes in sysfs
 * @announced: the user has accepted the session
 * @priv: the user's
 * @paths_dir: in sysfs, or NULL
 * @dev: in sysfs; its release frees the session
 */
struct rtrs_srv_sess {
	struct rtrs_srv_ctx *ctx;
	struct list_head entry;
	uuid_t uuid;
	char name[RTRS_NAME_SIZE];
	unsigned int namesake;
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
 * @ops: its user's
 * @ip_listener: for IPv4 and IPv6
 * @ib_listener: for GIDs
 * @nr_sessions: under rtrs_srv_mutex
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

/* How much of the chunk its request can reach, whatever the offset claims */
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
u64 rtrs_srv_chunk_bytes(void);
int rtrs_srv_create_chunks(struct rtrs_srv_path *path);
void rtrs_srv_unmap_chunks(struct rtrs_srv_path *path);
u64 rtrs_srv_free_chunks(struct rtrs_srv_path *path);

/* rtrs-srv-spare.c */
struct page *rtrs_srv_get_buffer(void);
void rtrs_srv_put_buffer(struct page *page);
void rtrs_srv_spares_exit(void);

/* rtrs-srv-io.c */
bool rtrs_srv_recv(struct rtrs_con *con, u32 imm, const struct rtrs_wire_rkey_rsp *msg);
void rtrs_srv_deliver_work(struct work_struct *work);

/* rtrs-srv-stale.c */
bool rtrs_srv_must_wait(struct rtrs_srv_chunk *chunk);
bool rtrs_srv_begin_request(struct rtrs_srv_path *path, struct rtrs_srv_chunk *chunk);
void rtrs_srv_end_request(struct rtrs_srv_path *path, struct rtrs_srv_chunk *chunk);

/* rtrs-srv-rsp.c */
void rtrs_srv_begin_batch(struct rtrs_srv_con *sc);
void rtrs_srv_end_batch(struct rtrs_srv_con *sc);

/* rtrs-srv-sysfs.c */
extern const struct attribute_group *rtrs_srv_sess_groups[];
extern const struct kobj_type rtrs_srv_path_type;

#endif /* RTRS_SRV_PRIV_H */
