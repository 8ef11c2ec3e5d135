/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The RNBD client. A session wraps one RTRS session. A device is one mapping in a
 * session; it has its own gendisk and tag set.
 *
 * Lock order: rnbd_clt_device.reopen_lock or .pr_lock, then
 * rnbd_clt_session.admin_lock, then rnbd_clt_session.lock.
 *
 * During an outage, block I/O is held until recovery finishes, and recovery takes these
 * locks. Code that holds one of them must therefore not wait for block I/O: it must not
 * freeze a queue or enter reclaim that writes. The I/O path takes none of these locks.
 */
#ifndef RNBD_CLT_H
#define RNBD_CLT_H

#include "common.h"

#include <linux/blk-mq.h>
#include <linux/completion.h>
#include <linux/kobject.h>
#include <linux/mutex.h>
#include <linux/uio.h>
#include <linux/workqueue.h>

#include "clt-message.h"
#include "clt-options.h"
#include "rtrs.h"
#include "secret.h"
#include "stats.h"

/* How long an unmap waits for a server that does not answer. */
#define RNBD_UNMAP_GRACE	(2 * HZ)

/**
 * struct rnbd_clt_session - an RTRS session, and the devices that are mapped through it
 */
struct rnbd_clt_session {
	/** @rtrs: the RTRS session */
	struct rtrs_clt_sess *rtrs;
	/** @admin_waiters: admin calls waiting for a permit; I/O leaves that many free */
	atomic_t admin_waiters;
	/** @inflight: RTRS permits in use, out of @queue_depth */
	atomic_t inflight;
	/** @queue_depth: total number of RTRS permits */
	unsigned int queue_depth;
	/** @starved: a device that holds no permit and failed to get one; never dereferenced */
	const struct rnbd_clt_device *starved;
	/** @starved_at: when @starved last failed to get a permit, in jiffies */
	unsigned long starved_at;
	/** @max_segments: most scatterlist entries in one request */
	unsigned int max_segments;
	/** @nr_poll_queues: number of hardware queues for polled I/O */
	unsigned int nr_poll_queues;
	/** @port: the server's port */
	u16 port;
	/** @net: the session's namespace; never dereferenced. RTRS holds the reference. */
	const struct net *net;
	/** @notice_work: after an RTRS notice, makes each open device send a DESCRIBE */
	struct work_struct notice_work;

	/** @admin_lock: serializes the exchanges that open and close devices */
	struct mutex admin_lock;
	/** @sess_info_epoch: the @epoch of the last successful SESS_INFO; under @admin_lock */
	unsigned int sess_info_epoch;
	/** @clash_epoch: the @epoch in which a name clash was last logged; under @admin_lock */
	unsigned int clash_epoch;
	/**
	 * @release: the server's module version, as received. It can change at any
	 * time, so readers validate a copy.
	 */
	struct rnbd_wire_release release;

	/** @lock: protects @epoch and the state of each device; held only briefly */
	struct mutex lock;
	/**
	 * @epoch: incremented each time the last path is lost. Device IDs and other
	 * replies from an earlier epoch are no longer valid.
	 */
	unsigned int epoch;
	/**
	 * @devices: the mapped devices. Writers hold both @admin_lock and @lock;
	 * readers hold either.
	 */
	struct list_head devices;

	/** @node: entry in the list of sessions; under rnbd_clt_sessions_lock */
	struct list_head node;
	/**
	 * @users: reference count, under rnbd_clt_sessions_lock. It is 0 while the
	 * session is connecting or closing.
	 */
	unsigned int users;
	/** @name: the sessname= option */
	char name[RNBD_NAME_SIZE];
};

/**
 * enum rnbd_clt_state - the state of a device, which decides what happens to its I/O
 * @RNBD_CLT_INIT: the device is being mapped and has no I/O yet
 * @RNBD_CLT_OPEN: I/O is sent to the server
 * @RNBD_CLT_HOLDING: I/O waits while the client tries to reopen the device
 * @RNBD_CLT_LOST: I/O fails while the client tries to reopen the device
 * @RNBD_CLT_CLOSED: I/O fails. The client tries to reopen the device only after a remap
 *	or, unless the device is fenced, after the next reconnect.
 */
enum rnbd_clt_state {
	RNBD_CLT_INIT,
	RNBD_CLT_OPEN,
	RNBD_CLT_HOLDING,
	RNBD_CLT_LOST,
	RNBD_CLT_CLOSED,
};

/**
 * enum rnbd_clt_refusal - why a device stays closed although a path is up
 * @RNBD_NOT_REFUSED: nothing keeps the device closed
 * @RNBD_FENCED: the server no longer lets this mapping use the disk
 * @RNBD_OTHER_BLOCK_SIZE: the disk's logical block size has changed
 * @RNBD_SHRUNK: the disk is smaller than before
 * @RNBD_OTHER_DISK: the disk's identity or a sampled sector has changed
 * @RNBD_UNPROVEN_DISK: the client cannot verify that the disk is unchanged
 * @RNBD_OTHER_EXPORT: the export's UUID has changed
 * @RNBD_LOST_WRITES: the server may have lost writes that it had acknowledged
 */
enum rnbd_clt_refusal {
	RNBD_NOT_REFUSED,
	RNBD_FENCED,
	RNBD_OTHER_BLOCK_SIZE,
	RNBD_SHRUNK,
	RNBD_OTHER_DISK,
	RNBD_UNPROVEN_DISK,
	RNBD_OTHER_EXPORT,
	RNBD_LOST_WRITES,
};

/* The client keeps this many samples from reads, and this many from writes. */
#define RNBD_SAMPLES		4

/**
 * struct rnbd_sample - the hash of a sector that this mapping has read or written
 * @sector: the sampled sector, or the first sector of a pending read
 * @sectors: 1 for a sample, 0 for an unused slot, or the length of a pending read
 * @hash: hash of the sector's data
 * @pending: the request that the sample is taken from, until that request completes
 */
struct rnbd_sample {
	sector_t sector;
	unsigned int sectors;
	u64 hash;
	const struct request *pending;
};

/**
 * struct rnbd_evidence - what the client uses to verify that a reopened disk is
 *	unchanged
 */
struct rnbd_evidence {
	/**
	 * @lock: protects the samples. The I/O path first checks their sector ranges
	 * without it.
	 */
	spinlock_t lock;
	/** @samples: indexed by the direction of the sampled request, READ or WRITE */
	struct rnbd_sample samples[2][RNBD_SAMPLES];
	/** @sampled_at: when a sample was last taken in each direction, in jiffies */
	unsigned long sampled_at[2];
	/** @rotated_at: when one of the older write samples was last replaced, in jiffies */
	unsigned long rotated_at;
	/** @turn: selects the older write sample to replace next */
	unsigned int turn;
	/**
	 * @failed_start: start of a range that covers all failed writes, which the
	 * server may still execute; under @lock
	 */
	sector_t failed_start;
	/** @failed_end: the sector after that range, or 0 if no write has failed */
	sector_t failed_end;
	/** @identity: from the last OPEN; under the device's reopen_lock */
	struct rnbd_wire_identity identity;
	/**
	 * @extended: the last OPEN was followed by a full DESCRIBE reply; locked like
	 * @identity
	 */
	bool extended;
	/** @disk_id: from that DESCRIBE reply; locked like @identity */
	u64 disk_id;
	/** @uuid: the export's UUID. Writers hold both reopen_lock and @lock. */
	uuid_t uuid;
};

/**
 * struct rnbd_cache - the client's view of the server's write cache
 * @written: number of writes without FUA that the server has acknowledged
 * @flushed: how many of those writes a successful flush has covered
 * @write_back: the server last reported that its disk has a volatile write cache
 * @write_through: the administrator wants every write to be sent with FUA
 * @lost: the server's disk has failed a flush
 * @verifier: the write verifier from the last OPEN; under the device's reopen_lock
 * @idle_work: sends a flush once the device has stopped writing
 * @idle_mark: the value of @written when @idle_work last ran
 */
struct rnbd_cache {
	atomic_long_t written;
	atomic_long_t flushed;
	bool write_back;
	bool write_through;
	bool lost;
	u64 verifier;
	struct delayed_work idle_work;
	unsigned long idle_mark;
};

/**
 * struct rnbd_clt_device - one mapping of a server's disk, which appears as /dev/rnbdN
 */
struct rnbd_clt_device {
	/** @sess: the session. @remove_work drops it after it has stopped all its users. */
	struct rnbd_clt_session *sess;
	/** @disk: the local disk */
	struct gendisk *disk;
	/** @tag_set: not shared, so that a stuck disk cannot use up another disk's tags */
	struct blk_mq_tag_set tag_set;
	/**
	 * @object: hash of @path, which identifies the disk in RTRS extents. A later
	 * mapping of the same path gets the same value.
	 */
	u32 object;
	/** @inflight: RTRS permits that this device's requests hold */
	atomic_t inflight;
	/** @waiting: requests that the block layer has issued, and that cannot be sent yet */
	atomic_t waiting;
	/** @short_since: when the current shortage of permits began, in jiffies, or 0 */
	unsigned long short_since;
	/** @short_at: when a request last failed to get a permit, in jiffies */
	unsigned long short_at;
	/** @overlapped_at: when a request last had to wait for a stale write, in jiffies */
	unsigned long overlapped_at;
	/** @evidence: used to verify the disk after an outage */
	struct rnbd_evidence evidence;
	/** @cache: used to detect lost writes after an outage */
	struct rnbd_cache cache;
	/** @failfast: the disk's user, such as md or dm-multipath, sends failfast requests */
	bool failfast;
	/** @held_lock: protects @held */
	spinlock_t held_lock;
	/** @held: requests that wait for the device to be reopened */
	struct list_head held;
	/** @owner: random ID of this mapping, by which the server finds its claim */
	uuid_t owner;

	/**
	 * @state: this and the next four members are written under the session's lock,
	 * and read by the I/O path without it
	 */
	enum rnbd_clt_state state;
	/** @id: the device ID from the last OPEN */
	u32 id;
	/** @generation: counts successful OPENs, because a server may reuse an ID */
	unsigned int generation;
	/** @unmapping: an unmap has started */
	bool unmapping;
	/** @refusal: why the device stays closed */
	enum rnbd_clt_refusal refusal;
	/** @announced: the sysfs files exist and uevents are sent; under the session's lock */
	bool announced;
	/** @limits: the queue limits that @limits_work applies; under the session's lock */
	struct rnbd_limits limits;
	/** @deadline: when @deadline_work is due, in jiffies; under the session's lock */
	unsigned long deadline;

	/** @exported: the server may have the device open; under the session's admin_lock */
	bool exported;
	/**
	 * @secret: the shared secret, or NULL. Writers hold both the session's locks;
	 * readers hold either.
	 */
	struct rnbd_secret *secret;

	/** @reopen_lock: serializes reopens, and protects the next three members */
	struct mutex reopen_lock;
	/**
	 * @server_sectors: the size that the server last reported. The administrator
	 * may have set a smaller capacity.
	 */
	sector_t server_sectors;
	/** @reopen_delay: the current back-off between reopen attempts, in jiffies */
	unsigned long reopen_delay;
	/** @reopen_err: the result of the last automatic reopen attempt */
	int reopen_err;
	/** @reopen_work: reopens the device after an outage */
	struct delayed_work reopen_work;

	/** @pr_lock: serializes reservation commands, and protects @pr_sequence */
	struct mutex pr_lock;
	/** @pr_sequence: sequence number of the last reservation command */
	u32 pr_sequence;

	/** @hold_time: seconds for which I/O is held during an outage */
	unsigned int hold_time;
	/** @revoked: the latest @generation whose I/O the server failed with -ENOTCONN */
	unsigned int revoked;
	/**
	 * @unsupported: bitmap by enum req_op of operations that the server advertised
	 * but then rejected
	 */
	unsigned long unsupported;
	/** @io_errors: number of failed requests */
	atomic_long_t io_errors;
	/** @stats: per-CPU I/O counters */
	struct rnbd_stats __percpu *stats;
	/** @openers: open count of the disk. A normal unmap sets it to -1 to block opens. */
	atomic_t openers;

	/** @deadline_work: ends the hold time, or the grace period of an unmap */
	struct delayed_work deadline_work;
	/** @close_work: closes the device after I/O has found it fenced, or a flush failed */
	struct work_struct close_work;
	/** @unsupported_work: clears the limits of the operations in @unsupported */
	struct work_struct unsupported_work;
	/** @refresh_work: sends a DESCRIBE to learn the current size and cache mode */
	struct work_struct refresh_work;
	/** @limits_work: applies @limits to the request queue */
	struct work_struct limits_work;
	/** @remove_work: tears the device down */
	struct work_struct remove_work;
	/** @mapped: completed when rnbd_clt_map() has finished, successfully or not */
	struct completion mapped;
	/** @removed: completed when @remove_work has finished */
	struct completion removed;

	/** @session_node: entry in the session's list of devices */
	struct list_head session_node;
	/** @node: entry in the list of all devices; under rnbd_clt_devices_lock */
	struct list_head node;
	/** @kobj: the disk's "rnbd" sysfs directory. Its release frees this structure. */
	struct kobject kobj;
	/** @index: the N of rnbdN */
	int index;
	/** @index_returned: @index has been freed for reuse */
	bool index_returned;
	/** @access: the access_mode= option */
	enum rnbd_access access;
	/** @path: the device_path= option */
	char path[RNBD_NAME_SIZE];
	/** @alias: the alias= option, or empty */
	char alias[RNBD_NAME_SIZE];
	/** @link_name: name of the device's link in ctl/devices */
	char link_name[2 * RNBD_NAME_SIZE];
};

#define rnbd_clt_log(level, dev, fmt, ...)				\
	pr_##level##_ratelimited("rnbd%d: " fmt, (dev)->index, ##__VA_ARGS__)

/* clt-main.c */
extern unsigned int rnbd_clt_admin_timeout;
/* Runs work that block I/O may be waiting for. */
extern struct workqueue_struct *rnbd_clt_recovery_wq;
/* Runs work that may itself wait for block I/O. */
extern struct workqueue_struct *rnbd_clt_disk_wq;

/* clt-sysfs.c */
extern const struct kobj_type rnbd_clt_device_ktype;
extern const struct attribute_group *rnbd_clt_disk_groups[];

int rnbd_clt_sysfs_init(void);
void rnbd_clt_sysfs_stop_mapping(void);
void rnbd_clt_sysfs_exit(void);
int rnbd_clt_sysfs_add(struct rnbd_clt_device *dev);
void rnbd_clt_sysfs_del(struct rnbd_clt_device *dev);

/* clt-device.c */
int rnbd_clt_map(const struct rnbd_map_options *opts);
int rnbd_clt_unmap(struct rnbd_clt_device *dev, bool force);
void rnbd_clt_unmap_all(void);
bool rnbd_clt_is_multipath(const struct rnbd_clt_device *dev);
void rnbd_clt_return_index(struct rnbd_clt_device *dev);
void rnbd_clt_device_release(struct kobject *kobj);

/* clt-session.c */
struct rnbd_clt_session *rnbd_clt_session_get(const struct rnbd_map_options *opts);
void rnbd_clt_session_put(struct rnbd_clt_session *sess);

/* clt-state.c */
void rnbd_clt_state_init(struct rnbd_clt_device *dev);
void rnbd_clt_state_exit(struct rnbd_clt_device *dev);
const char *rnbd_clt_state_name(const struct rnbd_clt_device *dev);
const char *rnbd_clt_closed_reason(const struct rnbd_clt_device *dev);
int rnbd_clt_refuse(struct rnbd_clt_device *dev, enum rnbd_clt_refusal refusal,
		    unsigned int epoch);
int rnbd_clt_mark_open(struct rnbd_clt_device *dev,
		       const struct rnbd_export_info *info, unsigned int epoch);
void rnbd_clt_apply_describe(struct rnbd_clt_device *dev, const struct rnbd_export_info *info);
void rnbd_clt_note_revoked(struct rnbd_clt_device *dev, unsigned int generation);
void rnbd_clt_announce(struct rnbd_clt_device *dev);
int rnbd_clt_begin_unmap(struct rnbd_clt_device *dev);
void rnbd_clt_link_event(void *priv, enum rtrs_clt_link_ev event);

/* Returns true if the client is trying to reopen @dev automatically. */
static inline bool rnbd_clt_awaits_reopen(const struct rnbd_clt_device *dev)
{
	enum rnbd_clt_state state = READ_ONCE(dev->state);

	return state == RNBD_CLT_HOLDING || state == RNBD_CLT_LOST;
}

/* clt-reopen.c */
int rnbd_clt_remap(struct rnbd_clt_device *dev);
int rnbd_clt_resize(struct rnbd_clt_device *dev, sector_t sectors);
void rnbd_clt_reopen_work(struct work_struct *work);
void rnbd_clt_refresh_work(struct work_struct *work);

/* clt-identity.c */
bool rnbd_clt_sample_start(struct rnbd_evidence *evidence, struct request *rq);
void rnbd_clt_sample_end(struct rnbd_evidence *evidence, struct request *rq,
			 bool sampled, int err);
void rnbd_clt_sample_failed(struct rnbd_evidence *evidence, const struct request *rq);
void rnbd_clt_forget_samples(struct rnbd_evidence *evidence);
int rnbd_clt_check_identity(struct rnbd_clt_device *dev,
			    const struct rnbd_export_info *info);

/* clt-cache.c */
unsigned long rnbd_clt_count_unflushed(const struct rnbd_clt_device *dev);
void rnbd_clt_note_write(struct rnbd_clt_device *dev);
int rnbd_clt_note_flush(struct rnbd_clt_device *dev, unsigned long mark, int err);
void rnbd_clt_flush_when_idle(struct rnbd_clt_device *dev);
void rnbd_clt_idle_work(struct work_struct *work);
bool rnbd_clt_may_have_lost_writes(const struct rnbd_clt_device *dev,
				   const struct rnbd_export_info *info, bool same_attachment);
void rnbd_clt_forget_writes(struct rnbd_clt_device *dev);

/* clt-share.c */
struct rtrs_permit *rnbd_clt_get_permit(struct rnbd_clt_device *dev);
void rnbd_clt_put_permit(struct rnbd_clt_device *dev, struct rtrs_permit *permit);
const char *rnbd_clt_held_reason(const struct rnbd_clt_device *dev);

/* clt-disk.c */
int rnbd_clt_disk_alloc(struct rnbd_clt_device *dev,
			const struct rnbd_limits *limits);
int rnbd_clt_disk_add(struct rnbd_clt_device *dev);
int rnbd_clt_disk_bar_openers(struct rnbd_clt_device *dev);
void rnbd_clt_limits_work(struct work_struct *work);

/* clt-reservation.c */
extern const struct pr_ops rnbd_clt_pr_ops;

int rnbd_clt_read_reservation(struct rnbd_clt_device *dev, struct rnbd_wire_pr_rsp *rsp);

/* clt-discover.c */
int rnbd_clt_discover_init(void);
void rnbd_clt_discover_exit(void);

/* clt-call.c */
struct rnbd_call;

/**
 * struct rnbd_call_args - the arguments of rnbd_call()
 * @msg: the message to send
 * @reply: buffer for the reply, or NULL
 * @reply_len: size of @reply
 * @dir: the RTRS direction: WRITE for CLOSE, and READ (0) for all other messages
 * @link: if not NULL, receives the rtrs_clt_link_of() of a successful call
 * @wait: one of the rnbd_call_wait_*() functions, which decides how long to wait
 */
struct rnbd_call_args {
	struct kvec msg;
	void *reply;
	size_t reply_len;
	int dir;
	u32 *link;
	int (*wait)(struct rnbd_call *call);
};

int rnbd_call_wait_or_reset(struct rnbd_call *call);
int rnbd_call_wait_briefly(struct rnbd_call *call);
int rnbd_call_wait_until_unmapped(struct rnbd_call *call);
int rnbd_call(struct rnbd_clt_session *sess, const struct rnbd_clt_device *dev,
	      const struct rnbd_call_args *args);

/* clt-admin.c */
int rnbd_clt_describe(struct rnbd_clt_device *dev, struct rnbd_export_info *info,
		      int (*wait)(struct rnbd_call *call));
int rnbd_clt_send_open(struct rnbd_clt_device *dev, bool resume,
		       struct rnbd_export_info *info, unsigned int *epoch);
void rnbd_clt_send_close(struct rnbd_clt_device *dev, u32 id);
int rnbd_clt_send_flush(struct rnbd_clt_device *dev, u32 id);
int rnbd_clt_read_block(struct rnbd_clt_device *dev, u32 id, sector_t sector,
			void *block, u32 size);

/* clt-io.c */
int rnbd_clt_alloc_tags(struct rnbd_clt_device *dev);
void rnbd_clt_release_held(struct rnbd_clt_device *dev);
void rnbd_clt_abandon_io(struct rnbd_clt_device *dev);

#endif /* RNBD_CLT_H */
