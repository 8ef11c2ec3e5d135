/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The RNBD client. A session is one RTRS session and one tag set. A device is
 * one mapping in a session, and one disk.
 *
 * Lock order: rnbd_clt_session.admin_lock, then rnbd_clt_session.lock. Held
 * I/O waits for recovery, which takes both, so nothing done under either may
 * wait for block I/O: no queue freeze, and no reclaim that writes. I/O takes
 * no lock.
 */
#ifndef RNBD_CLT_H
#define RNBD_CLT_H

#include "common.h"

#include <linux/blk-mq.h>
#include <linux/completion.h>
#include <linux/kobject.h>
#include <linux/mutex.h>
#include <linux/workqueue.h>

#include "clt-message.h"
#include "clt-options.h"
#include "rtrs.h"

#define RNBD_MINORS		64

/* How long unmapping waits for a server that does not answer. */
#define RNBD_UNMAP_GRACE	(2 * HZ)

struct rnbd_clt_session {
	struct rtrs_clt_sess *rtrs;
	/* Admin requests that wait for a permit. I/O stands back for them. */
	atomic_t admin_waiters;
	unsigned int max_segments;
	unsigned int nr_poll_queues;
	struct blk_mq_tag_set tag_set;
	/* Carries no I/O; see rnbd_clt_queues_init(). */
	struct request_queue *anchor;

	/* Allows one conversation with the server at a time. */
	struct mutex admin_lock;
	/* The @epoch in which SESS_INFO last succeeded; under @admin_lock. */
	unsigned int greeted_epoch;
	struct delayed_work reopen_work;
	unsigned long reopen_delay;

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
 * @RNBD_CLT_CLOSED: it fails, and only a remap or a new link tries an OPEN
 */
enum rnbd_clt_state {
	RNBD_CLT_INIT,
	RNBD_CLT_OPEN,
	RNBD_CLT_HOLDING,
	RNBD_CLT_LOST,
	RNBD_CLT_CLOSED,
};

struct rnbd_clt_device {
	/* Valid until @remove_work, which first removes every way to use it. */
	struct rnbd_clt_session *sess;
	struct gendisk *disk;

	/* Written under the session's lock, and read by I/O without it. */
	enum rnbd_clt_state state;
	u32 id;
	/* Counts successful OPENs, since a server may give out an id again. */
	unsigned int generation;
	bool unmapping;
	/* Under the session's lock. */
	bool announced;
	struct rnbd_limits limits;
	unsigned long deadline;

	/* The server may hold an export for us; under the admin lock. */
	bool exported;
	int reopen_err;

	unsigned int hold_time;
	/* The newest generation whose I/O the server answered with -ENOTCONN. */
	unsigned int revoked;
	/* Negative once a normal unmap has found none. */
	atomic_t openers;

	struct delayed_work deadline_work;
	struct work_struct revoke_work;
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

int rnbd_clt_sysfs_init(void);
void rnbd_clt_sysfs_stop_mapping(void);
void rnbd_clt_sysfs_exit(void);
int rnbd_clt_sysfs_add(struct rnbd_clt_device *dev);
void rnbd_clt_sysfs_del(struct rnbd_clt_device *dev);

/* clt-device.c */
int rnbd_clt_map(const struct rnbd_map_options *opts);
int rnbd_clt_unmap(struct rnbd_clt_device *dev, bool force);
void rnbd_clt_unmap_all(void);
void rnbd_clt_return_index(struct rnbd_clt_device *dev);
void rnbd_clt_device_release(struct kobject *kobj);

/* clt-session.c */
struct rnbd_clt_session *rnbd_clt_session_get(const struct rnbd_map_options *opts);
void rnbd_clt_session_put(struct rnbd_clt_session *sess);

/* clt-state.c */
void rnbd_clt_state_init(struct rnbd_clt_device *dev);
void rnbd_clt_state_exit(struct rnbd_clt_device *dev);
const char *rnbd_clt_state_name(const struct rnbd_clt_device *dev);
int rnbd_clt_go_open(struct rnbd_clt_device *dev,
		     const struct rnbd_export_info *info, unsigned int epoch);
void rnbd_clt_announce(struct rnbd_clt_device *dev);
int rnbd_clt_begin_unmap(struct rnbd_clt_device *dev);
int rnbd_clt_remap(struct rnbd_clt_device *dev);
int rnbd_clt_resize(struct rnbd_clt_device *dev, sector_t sectors);
void rnbd_clt_link_event(void *priv, enum rtrs_clt_link_ev event);
void rnbd_clt_reopen_work(struct work_struct *work);

/* clt-disk.c */
int rnbd_clt_disks_init(void);
void rnbd_clt_disks_exit(void);
int rnbd_clt_disk_alloc(struct rnbd_clt_device *dev,
			const struct rnbd_limits *limits);
int rnbd_clt_disk_add(struct rnbd_clt_device *dev);
int rnbd_clt_disk_bar_openers(struct rnbd_clt_device *dev);
void rnbd_clt_limits_work(struct work_struct *work);

/* clt-admin.c */
int rnbd_clt_send_open(struct rnbd_clt_device *dev,
		       struct rnbd_export_info *info, unsigned int *epoch);
void rnbd_clt_send_close(struct rnbd_clt_device *dev, u32 id, bool last);

/* clt-io.c */
int rnbd_clt_queues_init(struct rnbd_clt_session *sess,
			 const struct rtrs_attrs *attrs);
void rnbd_clt_queues_exit(struct rnbd_clt_session *sess);
void rnbd_clt_expire_io(struct rnbd_clt_device *dev);

#endif /* RNBD_CLT_H */
