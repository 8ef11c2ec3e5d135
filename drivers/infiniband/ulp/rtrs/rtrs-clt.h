/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The RTRS client. A session has permits and paths. A path lasts until it is
 * removed, and makes a new link for each attempt to connect. A permit describes
 * a request; the link's slot of the same id is that request on the wire.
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
	RTRS_CLT_IDLE,		/* down until told otherwise */
	RTRS_CLT_WAITING,	/* for the next attempt */
	RTRS_CLT_CONNECTING,
	RTRS_CLT_CONNECTED,
	RTRS_CLT_FAILING,	/* its requests are being moved */
};

enum rtrs_clt_policy {
	RTRS_CLT_ROUND_ROBIN,
	RTRS_CLT_MIN_INFLIGHT,
	RTRS_CLT_MIN_LATENCY,
};

/**
 * struct rtrs_permit - the right to use one chunk id, and the request that does
 * @refs: the user's, and one for each of @nr_stale; the last frees the id
 * @nr_stale: copies of the request that the server may still be running, though
 *	nobody waits for them; under the session's stale_lock
 * @extent: what the request changes
 * @link: carries the request, or is NULL
 * @last_link: the id of the link on which the last request completed
 * @ops: how the request completes
 * @sg: its data
 * @sg_cnt: entries in @sg
 * @data_len: bytes in @sg
 * @usr_len: bytes of user message in @msg
 * @msg: the user message, then the header; mapped by every link
 * @id: the chunk id
 * @cid: the connection to use, on any path
 * @cpu: where the permit was taken
 * @dir: %READ or %WRITE
 * @expired: the request must not be sent again
 * @moved: it has been
 * @pdu: the user's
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
	void *msg;
	u32 id;
	unsigned int cid;
	unsigned int cpu;
	u8 dir;
	bool expired;
	bool moved;
	u8 pdu[] __aligned(__alignof__(u64));
};

/**
 * struct rtrs_clt_slot - a request on one link
 * @permit: the request, or NULL
 * @con: where it was posted
 * @waits: enum rtrs_clt_wait; whoever clears the last goes on with the request
 * @status: from the response
 * @nr_runs: entries in the DMA-mapped scatterlist, 0 without data
 * @registered: the data goes through @mr
 * @abandoned: the request is stale, and keeps the slot until its response
 * @ended: and its user has been told
 * @first_fence: the first fence that is posted ahead of the request
 * @nr_fences: how many are
 * @mr: for the data
 * @msg_dma: the permit's message
 * @send: the request, and later the invalidation
 * @cqe: likewise
 */
struct rtrs_clt_slot {
	struct rtrs_permit *permit;
	struct rtrs_con *con;
	atomic_t waits;
	int status;
	unsigned int nr_runs;
	bool registered;
	bool abandoned;
	bool ended;
	unsigned int first_fence;
	unsigned int nr_fences;
	struct ib_mr *mr;
	u64 msg_dma;
	struct rtrs_send send;
	struct ib_cqe cqe;
};

/**
 * struct rtrs_clt_con - a client's connection
 * @con: the shared part
 * @cm_event: how the connection manager answered our last call, or -1
 * @resolve_tries: address resolutions that timed out
 * @fenced: the session's fences before this number have been posted here
 * @poll_lock: keeps to one completion handler, on a polled connection
 * @probing: @probe has not been acknowledged yet
 * @probed_at: when it was sent
 * @silent_ms: how long nothing has completed since
 * @probe: an empty write, which any peer's device acknowledges
 * @probe_cqe: for it
 */
struct rtrs_clt_con {
	struct rtrs_con con;
	int cm_event;
	unsigned int resolve_tries;
	atomic_t fenced;
	spinlock_t poll_lock;	/* only ever tried */
	bool probing;
	unsigned long probed_at;
	unsigned int silent_ms;
	struct rtrs_send probe;
	struct ib_cqe probe_cqe;
} ____cacheline_aligned;

/**
 * struct rtrs_clt_drain - the requests of a failed link to a server without fences
 * @entry: in the session's list
 * @seq: its place there
 * @uuid: of the link's path
 * @ids: the chunk ids that are stale until the server has let go of that path
 */
struct rtrs_clt_drain {
	struct list_head entry;
	u64 seq;
	uuid_t uuid;
	unsigned long ids[];
};

/**
 * struct rtrs_clt_link - a client's link
 * @link: the shared part
 * @path: its path
 * @limits: the server's
 * @id: unique in the session; 0 if the server knows no proofs
 * @key_id: the session's key that its server has proved, or 0
 * @max_segments: what each slot's region holds
 * @max_gather: data segments that one write can gather
 * @nr_slots: how many of @slots are set up
 * @slots: by chunk id
 * @chunks: the server's buffers, by chunk id
 * @drain: ready for the link's failure, if the server has no fences
 * @sink: takes the data of abandoned reads
 * @sink_sg: @sink, @max_segments times
 * @info_req: for set-up
 * @info_rsp: for set-up
 * @info_cqe: for the receive of @info_rsp
 * @info_len: bytes received there, or -1 before that
 * @stale_qpn: the server's host refused a QP number that it believes to be connected
 * @reap_entry: in the path's list of dead links
 * @rcu: a permit may name the link until its request has moved
 * @cons: by connection id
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
	struct rtrs_clt_drain *drain;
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
 * @entry: in the session's list, which is in the order of @seq
 * @sess: its session
 * @seq: its place in the round robin
 * @state: changed by rtrs_clt_set_state()
 * @link: set while connecting, connected or failing
 * @inflight: requests on @link
 * @wanted: it should be connected
 * @adding: rtrs_clt_path_add() has not done with it
 * @removed: somebody has undertaken to free it
 * @resolved: @dir's route has its source, and is unique in the session
 * @established: it has been connected at least once
 * @uuid: names it to the server
 * @attempt: counts every attempt, for the server
 * @retries: failed attempts since it was lost
 * @lost_at: when it was
 * @connect_work: the next attempt
 * @failover_work: ends the failing state
 * @drain_work: asks the server which of the session's failed links it still has
 * @reap_work: destroys @dead_links
 * @dead_links: quiet, but not yet destroyed
 * @stats: per CPU
 * @failovers: requests that moved here
 * @reconnects: attempts that succeeded, without the first
 * @failed_reconnects: attempts that did not
 * @name: starts its log lines and trace events
 * @dir: in sysfs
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
	struct delayed_work drain_work;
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
 * @paths: also read under RCU
 * @nr_paths: in @paths
 * @last_seq: the newest path's
 * @nr_connected: paths in that state
 * @nr_failing: paths in that state
 * @fell: the last path fell, and the user has not been told yet
 * @opened: rtrs_clt_open() has succeeded
 * @closing: no path may be added
 * @attrs: the least that any link has allowed
 * @last_id: the latest id of a link or a key
 * @key_id: stands for @key, or is 0 if there is none
 * @key: what a new path and its server must prove
 * @nr_fences: links ever abandoned whose server knows fences
 * @fences: the tokens of the latest
 * @wait: woken when a state, @fell or @paths changes
 * @event_work: calls the user's link_ev, and owns @reported_up
 * @reported_up: what the user believes
 * @ops: the user's
 * @notice: the user's too, or NULL
 * @permits: by chunk id; set up by the first path
 * @free_permits: which are taken
 * @permit_wait: woken when one is returned
 * @stale_lock: protects the members from @nr_stale to @last_drain
 * @nr_stale: ids in @stale_ids; also read without the lock
 * @stale_ids: the permits whose nr_stale is not 0
 * @drains: struct rtrs_clt_drain, oldest first
 * @last_drain: the newest one's seq
 * @server_depth: the server's queue depth, which may exceed the permits
 * @msg_size: the size of a permit's message buffer
 * @pdu_size: the user's room in a permit
 * @nr_io_cons: connections that follow the first
 * @nr_poll_cons: connections that follow those
 * @policy: how a path is chosen
 * @last_used: the seq of the path that this CPU chose last
 * @max_reconnect_attempts: as in sysfs
 * @reconnect_delay: in seconds
 * @port: the server's, for added paths
 * @net: its opener's network namespace, in which every path connects
 * @uuid: names the session to the server
 * @name: likewise, and to the operator
 * @entry: in the list of names in use
 * @path_type: the sysfs files of each path
 * @paths_dir: in sysfs
 * @dev: in sysfs; its release frees the session
 */
struct rtrs_clt_sess {
	spinlock_t lock;	/* taken from any context */
	struct list_head paths;
	unsigned int nr_paths;
	unsigned int last_seq;
	unsigned int nr_connected;
	unsigned int nr_failing;
	bool fell;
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
	struct list_head drains;
	u64 last_drain;
	u32 server_depth;
	u32 msg_size;
	size_t pdu_size;

	unsigned int nr_io_cons;
	unsigned int nr_poll_cons;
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

static inline u32 rtrs_clt_hdr_size(const struct rtrs_permit *permit)
{
	if (permit->dir == WRITE)
		return RTRS_WRITE_HDR_SIZE;
	return permit->data_len ? sizeof(struct rtrs_wire_request) : RTRS_READ_HDR_SIZE;
}

/* The link of a connected path, or NULL. It lasts for the RCU read section. */
static inline struct rtrs_clt_link *rtrs_clt_live_link(struct rtrs_clt_path *path)
{
	/* Pairs with the release in rtrs_clt_set_state(). */
	if (smp_load_acquire(&path->state) != RTRS_CLT_CONNECTED)
		return NULL;
	return rcu_dereference(path->link);
}

/* Each file calls only those that are listed after it, and rtrs-clt.c comes first. */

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
void rtrs_clt_drain_work(struct work_struct *work);

/* rtrs-clt-connect.c */
struct rtrs_clt_link *rtrs_clt_link_alloc(struct rtrs_clt_path *path,
					  const struct rtrs_link_ops *ops, unsigned int nr_cons);
int rtrs_clt_con_connect(struct rtrs_clt_link *cl, unsigned int cid,
			 const struct rtrs_connect *hello, unsigned long deadline);
int rtrs_clt_link_connect(struct rtrs_clt_link *cl, const struct rtrs_connect *hello, bool retry);
void rtrs_clt_link_free(struct rtrs_clt_link *cl);

/* rtrs-clt-proof.c */
/* What the server must answer to show that it has the key with this id */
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

/* rtrs-clt-slot.c */
int rtrs_clt_submit(struct rtrs_clt_link *cl, struct rtrs_permit *permit);
bool rtrs_clt_recv(struct rtrs_con *con, u32 imm, const struct rtrs_wire_rkey_rsp *msg);
bool rtrs_clt_abandon_slot(struct rtrs_clt_link *cl, struct rtrs_clt_slot *slot);
struct rtrs_permit *rtrs_clt_vacate(struct rtrs_clt_link *cl, struct rtrs_clt_slot *slot);
void rtrs_clt_complete(struct rtrs_clt_link *cl, struct rtrs_permit *permit, int status);
int rtrs_clt_poll(struct rtrs_clt_con *cc);

/* rtrs-clt-stale.c */
void rtrs_clt_mark_stale(struct rtrs_clt_sess *sess, struct rtrs_permit *permit);
void rtrs_clt_clear_stale(struct rtrs_clt_sess *sess, struct rtrs_permit *permit);
bool rtrs_clt_must_wait(struct rtrs_clt_sess *sess, const struct rtrs_permit *permit);
void rtrs_clt_begin_drain(struct rtrs_clt_link *cl);
void rtrs_clt_end_drains(struct rtrs_clt_sess *sess, const uuid_t *uuid, u64 up_to);
bool rtrs_clt_next_drain(struct rtrs_clt_sess *sess, u64 *seq, uuid_t *uuid);

/* rtrs-clt-permit.c */
int rtrs_clt_alloc_permits(struct rtrs_clt_sess *sess, const struct rtrs_limits *limits);
void rtrs_clt_free_permits(struct rtrs_clt_sess *sess);

/* rtrs-clt-state.c */
bool rtrs_clt_set_state(struct rtrs_clt_path *path, enum rtrs_clt_state new);
void rtrs_clt_path_give_up(struct rtrs_clt_path *path);
int rtrs_clt_path_claim_route(struct rtrs_clt_path *path, const struct sockaddr_storage *src);

/* For work that allocates or destroys, and for the user's events, which that may wait for */
extern struct workqueue_struct *rtrs_clt_wq;
extern struct workqueue_struct *rtrs_clt_event_wq;

#endif /* RTRS_CLT_H */
