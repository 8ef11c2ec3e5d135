/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The RTRS client. A session has permits and paths. A path exists until it is removed, and
 * gets a new link for each connect attempt. A permit describes a request. Each link has one
 * slot per permit, which holds the request's state on that link.
 */
#ifndef RTRS_CLT_H
#define RTRS_CLT_H

#include <linux/sbitmap.h>

#include "rtrs-mem.h"
#include "rtrs-msg.h"
#include "rtrs-sysfs.h"

/* A write of this many segments or fewer needs no registration. */
#define RTRS_CLT_GATHER_MAX	7
#define RTRS_CLT_PAGE_SIZE	SZ_4K
#define RTRS_CLT_FENCES		((unsigned int)RTRS_MAX_PATHS)

enum rtrs_clt_state {
	RTRS_CLT_IDLE,		/* disconnected, and not retrying */
	RTRS_CLT_WAITING,	/* waiting for the next attempt */
	RTRS_CLT_CONNECTING,
	RTRS_CLT_CONNECTED,
	RTRS_CLT_FAILING,	/* its requests are being failed over */
};

enum rtrs_clt_policy {
	RTRS_CLT_ROUND_ROBIN,
	RTRS_CLT_MIN_INFLIGHT,
	RTRS_CLT_MIN_LATENCY,
};

/**
 * struct rtrs_permit - a reserved chunk id, and the request that uses it
 * @refs: one for the user and one per @nr_stale; the last put frees the id
 * @nr_stale: number of stale copies of the request, which the server may still be running;
 *	protected by the session's stale_lock
 * @extent: the range that the request modifies
 * @link: the link that carries the request, or NULL
 * @last_link: the id of the link on which the last request completed
 * @ops: the completion callback
 * @sg: the request's data
 * @sg_cnt: entries in @sg
 * @data_len: bytes in @sg
 * @usr_len: length of the user message in @buf
 * @buf: what is sent for the request, DMA-mapped by every link. It has room for a record's
 *	header, then the user message, and then inline data or the plain protocol's header.
 * @id: the chunk id
 * @cid: the connection to use, on any path
 * @cpu: the CPU that took the permit
 * @dir: %READ or %WRITE
 * @expired: the request has timed out, and must not be resent
 * @moved: the request has been resent on another link
 * @more: rtrs_clt_set_more() has been called for the next request
 * @pdu: private area for the user
 */
struct rtrs_permit {
	refcount_t refs;
	unsigned int nr_stale;
	struct rtrs_extent extent;
	struct rtrs_clt_link __rcu *link;
	u32 last_link;
	struct rtrs_clt_req_ops ops;
	struct scatterlist *sg;
	unsigned int sg_cnt;
	u32 data_len;
	u32 usr_len;
	void *buf;
	u32 id;
	unsigned int cid;
	unsigned int cpu;
	u8 dir;
	bool expired;
	bool moved;
	bool more;
	u8 pdu[] __aligned(__alignof__(u64));
};

/**
 * enum rtrs_clt_wait - the events that a request can wait for
 * @RTRS_CLT_WAIT_POSTED: its batch has been posted. Without this, a premature response could
 *	free a queued request, or invalidate its MR before REG_MR is posted.
 * @RTRS_CLT_WAIT_RESPONSE: the response has arrived
 * @RTRS_CLT_WAIT_SENT: its RDMA WRITE has completed, so the device no longer reads the data
 * @RTRS_CLT_WAIT_REVOKED: it has been abandoned, and its MR has been invalidated
 * @RTRS_CLT_WAIT_COPIED: the data of an inline read has been copied to the user's buffer
 */
enum rtrs_clt_wait {
	RTRS_CLT_WAIT_POSTED	= BIT(0),
	RTRS_CLT_WAIT_RESPONSE	= BIT(1),
	RTRS_CLT_WAIT_SENT	= BIT(2),
	RTRS_CLT_WAIT_REVOKED	= BIT(3),
	RTRS_CLT_WAIT_COPIED	= BIT(4),
};

/**
 * struct rtrs_clt_slot - the state of a request on one link
 * @permit: the request, or NULL if the slot is free
 * @con: the connection on which it was posted
 * @waits: pending events, from enum rtrs_clt_wait. Whoever clears the last bit finishes the
 *	request.
 * @status: status from the response
 * @nr_mapped: number of DMA-mapped scatterlist entries; 0 if the data is absent or inline
 * @registered: the data is registered in @mr
 * @is_inline: the data is copied to or from a packed message
 * @abandoned: the request is stale, and keeps the slot until the response arrives
 * @ended: the abandoned request's conf_fn has been called
 * @first_fence: sequence number of the first fence to post before the request
 * @nr_fences: number of such fences
 * @mr: fast-registration MR for the data
 * @buf_dma: DMA address of the permit's buffer
 * @item: queues the request on @con
 * @send: posts the fences, and later the invalidation
 * @cqe: for the completion of the RDMA WRITE or of the invalidation
 * @sges: the gather list of the RDMA WRITE
 */
struct rtrs_clt_slot {
	struct rtrs_permit *permit;
	struct rtrs_con *con;
	atomic_t waits;
	int status;
	unsigned int nr_mapped;
	bool registered;
	bool is_inline;
	bool abandoned;
	bool ended;
	unsigned int first_fence;
	unsigned int nr_fences;
	struct ib_mr *mr;
	u64 buf_dma;
	struct rtrs_item item;
	struct rtrs_send send;
	struct ib_cqe cqe;
	struct ib_sge sges[RTRS_CLT_GATHER_MAX + 1];
};

/**
 * struct rtrs_clt_con - a client's connection
 * @con: the part shared with the server
 * @cm_event: the rdma_cm event that answered our last call, or -1
 * @peer_credits: the offer of packed messages in the server's accept, or 0
 * @resolve_tries: number of address resolutions that timed out
 * @fenced: fences with a lower sequence number have been posted on this connection
 * @poll_lock: serialises the completion handlers of a polled connection
 * @probing: @probe has not been acknowledged yet
 * @probed_at: when @probe was sent or the connection last made progress, in jiffies
 * @silent_ms: time since then without any completion
 * @probe: a zero-length RDMA WRITE, which the peer's device acknowledges
 * @probe_cqe: for the completion of @probe
 */
struct rtrs_clt_con {
	struct rtrs_con con;
	int cm_event;
	unsigned int peer_credits;
	unsigned int resolve_tries;
	atomic_t fenced;
	spinlock_t poll_lock;	/* only taken with spin_trylock() */
	bool probing;
	unsigned long probed_at;
	unsigned int silent_ms;
	struct rtrs_send probe;
	struct ib_cqe probe_cqe;
} ____cacheline_aligned;

/**
 * struct rtrs_clt_stale_set - the stale requests of a failed link whose server lacks fences
 * @entry: in the session's list
 * @seq: sequence number in that list
 * @uuid: UUID of the link's path
 * @ids: bitmap of the chunk ids, which stay stale until the server has freed that path
 */
struct rtrs_clt_stale_set {
	struct list_head entry;
	u64 seq;
	uuid_t uuid;
	unsigned long ids[];
};

/**
 * struct rtrs_clt_link - a client's link
 * @link: the part shared with the server
 * @path: the path that the link belongs to
 * @limits: from the server's accept
 * @id: unique in the session; 0 if the server does not support path authentication
 * @key_id: id of the session key with which the server authenticated, or 0
 * @max_segments: size of the page list of each slot's MR
 * @max_gather: maximum number of data SGEs in one RDMA WRITE
 * @nr_slots: number of initialised @slots
 * @slots: indexed by chunk id
 * @chunks: the server's buffers, indexed by chunk id
 * @held_cons: bitmap of the connections that may have requests for rtrs_clt_flush()
 * @stale_set: preallocated for the link's failure, if the server lacks fences
 * @sink: a page that receives the data of abandoned reads
 * @sink_sg: a scatterlist of @max_segments entries that all point to @sink
 * @info_req: the info request
 * @info_rsp: receives the info response
 * @info_cqe: for the receive of @info_rsp
 * @info_len: length of the info response, or -1 until it arrives
 * @stale_qpn: the server's CM rejected one of our QPNs as a stale connection
 * @reap_entry: in the path's list of dead links
 * @rcu: delays freeing, because permits point to the link under RCU
 * @cons: indexed by connection id
 */
struct rtrs_clt_link {
	struct rtrs_link link;
	struct rtrs_clt_path *path;
	struct rtrs_limits limits;
	u32 id;
	u32 key_id;
	u32 max_segments;
	u32 max_gather;
	u32 nr_slots;
	struct rtrs_clt_slot *slots;
	struct rtrs_remote_buf *chunks;
	unsigned long *held_cons;
	struct rtrs_clt_stale_set *stale_set;
	struct rtrs_buf sink;
	struct scatterlist *sink_sg;
	struct rtrs_buf info_req;
	struct rtrs_buf info_rsp;
	struct ib_cqe info_cqe;
	int info_len;
	bool stale_qpn;
	struct llist_node reap_entry;
	struct rcu_head rcu;
	struct rtrs_clt_con cons[];
};

struct rtrs_clt_stats {
	struct rtrs_io_stats io;
	atomic_t migrated_from;
	atomic_t migrated_to;
};

/**
 * struct rtrs_clt_path - a pair of addresses, connected or not
 * @entry: in the session's list, which is sorted by @seq
 * @sess: its session
 * @seq: position in the round-robin order
 * @state: changed by rtrs_clt_set_state()
 * @link: set while connecting, connected or failing
 * @inflight: number of requests on @link
 * @wanted: the path should be connected, so failures are retried
 * @adding: rtrs_clt_path_add() is still running
 * @removed: a caller has claimed the path's removal
 * @resolved: the source address in @dir is known, and the route is unique in the session
 * @established: the path has been connected at least once
 * @uuid: identifies the path to the server
 * @attempt: number of connect attempts, sent to the server
 * @retries: number of failed attempts since the link was lost
 * @lost_at: when the link was lost, in seconds
 * @connect_work: makes the next attempt
 * @failover_work: quiesces the failed link and resends its requests
 * @query_work: asks the server whether it has freed the session's failed paths
 * @reap_work: destroys @dead_links
 * @dead_links: links that are quiesced but not yet destroyed
 * @stats: per-CPU counters
 * @failovers: number of requests that failed over to this path
 * @reconnects: number of successful attempts, not counting the first
 * @failed_reconnects: number of failed attempts
 * @name: prefix of log messages and trace events
 * @dir: the sysfs directory
 *
 * The session's lock protects the members from @entry to @lost_at, though
 * requests read @entry, @state and @link under RCU.
 */
struct rtrs_clt_path {
	struct list_head entry;
	struct rtrs_clt_sess *sess;
	unsigned int seq;
	enum rtrs_clt_state state;
	struct rtrs_clt_link __rcu *link;
	atomic_t inflight;
	bool wanted;
	bool adding;
	bool removed;
	bool resolved;
	bool established;
	uuid_t uuid;
	u16 attempt;
	unsigned int retries;
	time64_t lost_at;

	struct delayed_work connect_work;
	struct work_struct failover_work;
	struct delayed_work query_work;
	struct work_struct reap_work;
	struct llist_head dead_links;

	struct rtrs_clt_stats __percpu *stats;
	atomic64_t failovers;
	atomic_t reconnects;
	atomic_t failed_reconnects;
	char name[RTRS_LINK_NAME_SIZE];
	struct rtrs_path_dir dir;
};

/**
 * struct rtrs_clt_sess - a client session
 * @lock: protects the paths' states, and the members from @paths to @fences
 * @paths: list of paths; also read under RCU
 * @nr_paths: length of @paths
 * @last_seq: seq of the newest path
 * @nr_connected: number of paths in %RTRS_CLT_CONNECTED
 * @nr_failing: number of paths in %RTRS_CLT_FAILING
 * @went_down: the last path has failed, and the user has not been told yet
 * @opened: rtrs_clt_open() has succeeded
 * @closing: no path may be added
 * @attrs: the minimum of the limits of all links so far
 * @last_id: the last id given to a link or a key
 * @key_id: identifies @key, or is 0 if there is no key
 * @key: authenticates new paths
 * @nr_fences: total number of failed links whose server supports fences
 * @fences: ring of the tokens of the most recent such links
 * @wait: woken when a state, @went_down or @paths changes
 * @event_work: calls the user's link_ev, and owns @reported_up
 * @reported_up: the state last reported to the user
 * @ops: the user's callbacks
 * @notice: the user's callback for notices, or NULL
 * @permits: indexed by chunk id; allocated when the first path connects
 * @free_permits: has a bit set for each permit that is taken
 * @permit_wait: woken when a permit is put
 * @stale_lock: protects the members from @nr_stale to @last_set_seq
 * @nr_stale: number of bits in @stale_ids; also read without the lock
 * @stale_ids: bitmap of the permits whose nr_stale is not 0
 * @stale_sets: list of struct rtrs_clt_stale_set, oldest first
 * @last_set_seq: seq of the newest of those
 * @server_depth: the server's queue depth, which may exceed the number of permits
 * @msg_size: maximum length of a user message plus the plain protocol's header
 * @pdu_size: size of the user's private area in a permit
 * @nr_io_cons: number of I/O connections, which follow connection 0
 * @nr_poll_cons: number of polled connections, which follow the I/O connections
 * @offer_packed: offer packed messages on those connections
 * @policy: the path selection policy
 * @last_used: the seq of the path that this CPU chose last
 * @max_reconnect_attempts: the sysfs attribute of that name
 * @reconnect_delay: reconnect_delay_sec of rtrs_clt_open()
 * @port: the server's port, for paths added through sysfs
 * @net: the network namespace of rtrs_clt_open()'s caller, used by all paths
 * @uuid: identifies the session to the server
 * @name: the session name
 * @entry: in rtrs_clt_names
 * @path_type: describes the sysfs files of each path
 * @paths_dir: the "paths" directory in sysfs
 * @dev: the sysfs device; its release frees the session
 */
struct rtrs_clt_sess {
	spinlock_t lock;	/* taken from any context */
	struct list_head paths;
	unsigned int nr_paths;
	unsigned int last_seq;
	unsigned int nr_connected;
	unsigned int nr_failing;
	bool went_down;
	bool opened;
	bool closing;
	struct rtrs_attrs attrs;
	u32 last_id;
	u32 key_id;
	struct rtrs_path_key key;
	unsigned int nr_fences;
	u32 fences[RTRS_CLT_FENCES];
	wait_queue_head_t wait;

	struct work_struct event_work;
	bool reported_up;
	struct rtrs_clt_ops ops;
	void (*notice)(void *priv);

	struct rtrs_permit **permits;
	struct sbitmap free_permits;
	wait_queue_head_t permit_wait;
	spinlock_t stale_lock;	/* taken from any context, innermost */
	unsigned int nr_stale;
	unsigned long *stale_ids;
	struct list_head stale_sets;
	u64 last_set_seq;
	u32 server_depth;
	u32 msg_size;
	size_t pdu_size;

	unsigned int nr_io_cons;
	unsigned int nr_poll_cons;
	bool offer_packed;
	enum rtrs_clt_policy policy;
	unsigned int __percpu *last_used;
	int max_reconnect_attempts;
	unsigned int reconnect_delay;
	u16 port;
	struct net *net;

	uuid_t uuid;
	char name[RTRS_NAME_SIZE];
	struct list_head entry;
	const struct kobj_type *path_type;
	struct kobject *paths_dir;
	struct device dev;
};

static inline struct rtrs_clt_link *to_clt_link(struct rtrs_link *link)
{
	return container_of(link, struct rtrs_clt_link, link);
}

static inline unsigned int rtrs_clt_poll_cid(const struct rtrs_clt_sess *sess, unsigned int index)
{
	return 1 + sess->nr_io_cons + index % sess->nr_poll_cons;
}

static inline enum dma_data_direction rtrs_clt_dma_dir(const struct rtrs_permit *permit)
{
	return permit->dir == READ ? DMA_FROM_DEVICE : DMA_TO_DEVICE;
}

/* The user message starts here in a permit's buffer. */
#define RTRS_CLT_USR_OFFSET	sizeof(struct rtrs_wire_packed_req)

static inline size_t rtrs_clt_buf_size(const struct rtrs_clt_sess *sess)
{
	return RTRS_CLT_USR_OFFSET +
	       max_t(u32, sess->msg_size, RTRS_INLINE_USR_MAX + RTRS_INLINE_DATA_MAX);
}

static inline u32 rtrs_clt_hdr_size(const struct rtrs_permit *permit)
{
	if (permit->dir == WRITE)
		return RTRS_WRITE_HDR_SIZE;
	return permit->data_len ? sizeof(struct rtrs_wire_request) : RTRS_READ_HDR_SIZE;
}

/* Returns the link of a connected path, or NULL. It is valid until rcu_read_unlock(). */
static inline struct rtrs_clt_link *rtrs_clt_live_link(struct rtrs_clt_path *path)
{
	/* Pairs with the release in rtrs_clt_set_state(). */
	if (smp_load_acquire(&path->state) != RTRS_CLT_CONNECTED)
		return NULL;
	return rcu_dereference(path->link);
}

/* A file calls only the files listed after it. rtrs-clt.c may call all of them. */

/* rtrs-clt-sysfs.c */
extern const struct attribute_group *rtrs_clt_sess_groups[];
extern const struct kobj_type rtrs_clt_path_type;

/* rtrs-clt-path.c */
int rtrs_clt_path_add(struct rtrs_clt_sess *sess, const struct rtrs_addr *addr);
void rtrs_clt_path_disconnect(struct rtrs_clt_path *path);
int rtrs_clt_path_reconnect(struct rtrs_clt_path *path);
bool rtrs_clt_path_claim_removal(struct rtrs_clt_path *path);
void rtrs_clt_path_remove(struct rtrs_clt_path *path);
void rtrs_clt_path_remove_all(struct rtrs_clt_sess *sess);
void rtrs_clt_path_release(struct kobject *kobj);

/* rtrs-clt-query.c */
void rtrs_clt_query_work(struct work_struct *work);

/* rtrs-clt-connect.c */
struct rtrs_clt_link *rtrs_clt_link_alloc(struct rtrs_clt_path *path,
					  const struct rtrs_link_ops *ops, unsigned int nr_cons);
int rtrs_clt_con_connect(struct rtrs_clt_link *cl, unsigned int cid,
			 const struct rtrs_connect *hello, unsigned long deadline);
int rtrs_clt_link_connect(struct rtrs_clt_link *cl, const struct rtrs_connect *hello, bool retry);
void rtrs_clt_link_free(struct rtrs_clt_link *cl);

/* rtrs-clt-proof.c */
/**
 * struct rtrs_clt_expected - the proof that the server must send
 * @key_id: the session key from which @proof was computed
 * @proof: the expected value
 */
struct rtrs_clt_expected {
	u32 key_id;
	__le64 proof;
};

bool rtrs_clt_prove(struct rtrs_clt_link *cl, struct rtrs_wire_proof *msg,
		    struct rtrs_clt_expected *expected);
int rtrs_clt_admit_link(struct rtrs_clt_link *cl);

/* rtrs-clt-io.c */
void rtrs_clt_move_requests(struct rtrs_clt_link *cl);

/* rtrs-clt-probe.c */
unsigned int rtrs_clt_probe_cons(struct rtrs_link *link, unsigned int tick_ms);
bool rtrs_clt_con_is_suspect(const struct rtrs_clt_con *cc);

/* rtrs-clt-submit.c */
int rtrs_clt_submit(struct rtrs_clt_link *cl, struct rtrs_permit *permit, bool more);
void rtrs_clt_build(struct rtrs_con *con, struct rtrs_item *item);

/* rtrs-clt-slot.c */
void rtrs_clt_write_done(struct ib_cq *cq, struct ib_wc *wc);
void rtrs_clt_posted(struct rtrs_con *con, struct rtrs_item *item);
const char *rtrs_clt_unpack(struct rtrs_con *con, struct rtrs_cursor *cursor);
bool rtrs_clt_recv(struct rtrs_con *con, u32 imm, const struct rtrs_wire_rkey_rsp *msg);
bool rtrs_clt_abandon_slot(struct rtrs_clt_link *cl, struct rtrs_clt_slot *slot);
struct rtrs_permit *rtrs_clt_release_slot(struct rtrs_clt_link *cl, struct rtrs_clt_slot *slot);
void rtrs_clt_complete(struct rtrs_clt_link *cl, struct rtrs_permit *permit, int status);
int rtrs_clt_poll(struct rtrs_clt_con *cc);

/* rtrs-clt-stale.c */
void rtrs_clt_mark_stale(struct rtrs_clt_sess *sess, struct rtrs_permit *permit);
void rtrs_clt_clear_stale(struct rtrs_clt_sess *sess, struct rtrs_permit *permit);
bool rtrs_clt_must_wait(struct rtrs_clt_sess *sess, const struct rtrs_permit *permit);
void rtrs_clt_add_stale_set(struct rtrs_clt_link *cl);
void rtrs_clt_free_stale_sets(struct rtrs_clt_sess *sess, const uuid_t *uuid, u64 up_to);
bool rtrs_clt_next_stale_set(struct rtrs_clt_sess *sess, u64 *seq, uuid_t *uuid);

/* rtrs-clt-permit.c */
int rtrs_clt_alloc_permits(struct rtrs_clt_sess *sess, const struct rtrs_limits *limits);
void rtrs_clt_free_permits(struct rtrs_clt_sess *sess);

/* rtrs-clt-state.c */
bool rtrs_clt_set_state(struct rtrs_clt_path *path, enum rtrs_clt_state new);
void rtrs_clt_path_give_up(struct rtrs_clt_path *path);
int rtrs_clt_path_claim_route(struct rtrs_clt_path *path, const struct sockaddr_storage *src);

/*
 * rtrs_clt_wq connects and destroys links. A connect attempt may wait for the user's
 * link_ev, so that runs on a separate workqueue.
 */
extern struct workqueue_struct *rtrs_clt_wq;
extern struct workqueue_struct *rtrs_clt_event_wq;

#endif /* RTRS_CLT_H */
