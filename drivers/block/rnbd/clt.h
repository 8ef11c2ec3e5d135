/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The RNBD client. A session is one RTRS session. A device is one mapping in a
 * session, and one disk with its own tags.
 *
 * Lock order: rnbd_clt_device.reopen_lock or .pr_lock, rnbd_clt_session.admin_lock,
 * rnbd_clt_session.lock. Held I/O waits for recovery, which takes them all, so
 * nothing done under any may wait for block I/O: no queue freeze, and no reclaim
 * that writes. I/O takes none of them.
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

/* How long unmapping waits for a server that does not answer. */
#define RNBD_UNMAP_GRACE	(2 * HZ)

struct rnbd_clt_session {
	struct rtrs_clt_sess *rtrs;
	/* Admin requests that wait for a permit. I/O stands back for them. */
	atomic_t admin_waiters;
	/* Permits that we hold, of @queue_depth. */
	atomic_t inflight;
	unsigned int queue_depth;
	/* A device that has found no permit at all, and when; only ever compared. */
	const struct rnbd_clt_device *starved;
	unsigned long starved_at;
	unsigned int max_segments;
	unsigned int nr_poll_queues;
	u16 port;
	/* Only ever compared. RTRS holds it. */
	const struct net *net;
	/* Has each device ask the server what has changed. */
	struct work_struct notice_work;

	/* Allows one conversation with the server at a time. */
	struct mutex admin_lock;
	/* The @epoch in which SESS_INFO last succeeded; under @admin_lock. */
	unsigned int greeted_epoch;
	/* Likewise, the one in which a clash of session names was last logged. */
	unsigned int clash_epoch;
	/* The server's, as it sent it. Readers check a copy, since it may change meanwhile. */
	struct rnbd_wire_release release;

	/* Protects @epoch and each device's state. Never held for long. */
	struct mutex lock;
	/* Counts link losses: what the server said before one is void after it. */
	unsigned int epoch;
	/* Changed under both locks, so either allows a walk. */
	struct list_head devices;

	/* Under rnbd_clt_sessions_lock. No users: connecting or closing. */
	struct list_head node;
	unsigned int users;
	char name[RNBD_NAME_SIZE];
};

/**
 * enum rnbd_clt_state - what becomes of a device's I/O
 * @RNBD_CLT_INIT: there is none yet
 * @RNBD_CLT_OPEN: it goes to the server
 * @RNBD_CLT_HOLDING: it waits for the device to be opened again
 * @RNBD_CLT_LOST: it fails until the device has been opened again
 * @RNBD_CLT_CLOSED: it fails, and only a remap or a new link tries an OPEN;
 *	if the device is fenced, only a remap
 */
enum rnbd_clt_state {
	RNBD_CLT_INIT,
	RNBD_CLT_OPEN,
	RNBD_CLT_HOLDING,
	RNBD_CLT_LOST,
	RNBD_CLT_CLOSED,
};

/* Why a device stays closed although a path is up. */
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

/* Of reads, and as many of writes. */
#define RNBD_SAMPLES		4

/* A sector whose content we know, or will when @pending has completed. */
struct rnbd_sample {
	sector_t sector;
	/* 0: unused. More than 1 only while a read is pending. */
	unsigned int sectors;
	u64 hash;
	const struct request *pending;
};

/* How to tell the disk from another. */
struct rnbd_evidence {
	/* Protects the samples; I/O looks at their ranges without it. */
	spinlock_t lock;
	/* These are by READ or WRITE. */
	struct rnbd_sample samples[2][RNBD_SAMPLES];
	unsigned long sampled_at[2];
	unsigned long rotated_at;
	unsigned int turn;
	/* Spans the writes that have failed, which the server may yet make; under @lock. */
	sector_t failed_start;
	sector_t failed_end;
	/* From the last OPEN; under the reopen lock. */
	struct rnbd_wire_identity identity;
	bool extended;
	u64 disk_id;
	/* Likewise, but changed under @lock too. */
	uuid_t uuid;
};

/**
 * struct rnbd_cache - what we know of the server's write cache
 * @written: counts the acknowledged writes that may be only there
 * @flushed: how many of those a successful flush has covered
 * @write_back: the server has last said that it has one
 * @write_through: the operator wants no write to stay in it
 * @lost: the server's disk has failed a flush
 * @verifier: from the last OPEN; under the reopen lock
 * @idle_work: flushes when no more writes come
 * @idle_mark: @written when that work last ran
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

struct rnbd_clt_device {
	/* Valid until @remove_work, which first removes every way to use it. */
	struct rnbd_clt_session *sess;
	struct gendisk *disk;
	struct blk_mq_tag_set tag_set;
	/* Stands for the disk in extents, also across a new mapping of its path. */
	u32 object;
	atomic_t inflight;
	/* Since when it has been refused a permit, or 0. */
	unsigned long short_since;
	/* When a request last had to wait for a permit, and for a stale write. */
	unsigned long short_at;
	unsigned long overlapped_at;
	struct rnbd_evidence evidence;
	struct rnbd_cache cache;
	/* Its user, such as md, marks requests as failfast. */
	bool failfast;
	/* Protects @held: the requests that wait for the device to be opened again. */
	spinlock_t held_lock;
	struct list_head held;
	/* Names this mapping to the server, which knows its claim by it. */
	uuid_t owner;

	/* Written under the session's lock, and read by I/O without it. */
	enum rnbd_clt_state state;
	u32 id;
	/* Counts successful OPENs, since a server may give out an id again. */
	unsigned int generation;
	bool unmapping;
	enum rnbd_clt_refusal refusal;
	/* Under the session's lock. */
	bool announced;
	struct rnbd_limits limits;
	unsigned long deadline;

	/* The server may hold an export for us; under the admin lock. */
	bool exported;
	/* Changed under the admin lock and the session's, so either allows its use. */
	struct rnbd_secret *secret;

	/* Allows one attempt to open it again at a time, and protects the next three. */
	struct mutex reopen_lock;
	/* As last heard. The operator may have chosen a smaller capacity. */
	sector_t server_sectors;
	unsigned long reopen_delay;
	int reopen_err;
	struct delayed_work reopen_work;

	/* Allows one command on the reservation at a time, and protects their count. */
	struct mutex pr_lock;
	u32 pr_sequence;

	unsigned int hold_time;
	/* The newest generation whose I/O the server answered with -ENOTCONN. */
	unsigned int revoked;
	/* By enum req_op: what the server has offered, and then refused. */
	unsigned long unsupported;
	atomic_long_t io_errors;
	struct rnbd_stats __percpu *stats;
	/* Negative once a normal unmap has found none. */
	atomic_t openers;

	struct delayed_work deadline_work;
	struct work_struct close_work;
	struct work_struct unsupported_work;
	struct work_struct refresh_work;
	struct work_struct limits_work;
	struct work_struct remove_work;
	struct completion mapped;
	struct completion removed;

	struct list_head session_node;
	/* Under rnbd_clt_devices_lock. */
	struct list_head node;
	/* The disk's rnbd directory. Owns this structure. */
	struct kobject kobj;
	int index;
	bool index_returned;
	enum rnbd_access access;
	char path[RNBD_NAME_SIZE];
	char alias[RNBD_NAME_SIZE];
	char link_name[2 * RNBD_NAME_SIZE];
};

#define rnbd_clt_log(level, dev, fmt, ...)				\
	pr_##level##_ratelimited("rnbd%d: " fmt, (dev)->index, ##__VA_ARGS__)

/* clt-main.c */
extern unsigned int rnbd_clt_admin_timeout;
/* For work that I/O may wait for, and for work that may wait for I/O. */
extern struct workqueue_struct *rnbd_clt_recovery_wq;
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
int rnbd_clt_go_open(struct rnbd_clt_device *dev,
		     const struct rnbd_export_info *info, unsigned int epoch);
void rnbd_clt_follow(struct rnbd_clt_device *dev, const struct rnbd_export_info *info);
void rnbd_clt_note_revoked(struct rnbd_clt_device *dev, unsigned int generation);
void rnbd_clt_announce(struct rnbd_clt_device *dev);
int rnbd_clt_begin_unmap(struct rnbd_clt_device *dev);
void rnbd_clt_link_event(void *priv, enum rtrs_clt_link_ev event);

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
unsigned int rnbd_clt_count_held(const struct rnbd_clt_device *dev);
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

struct rnbd_call_args {
	struct kvec msg;
	void *reply;
	size_t reply_len;
	/* The RTRS direction. It is READ, which is 0, for all but CLOSE. */
	int dir;
	/* If given, receives rtrs_clt_link_of() for a call that succeeds. */
	u32 *link;
	/* One of the three below. */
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
