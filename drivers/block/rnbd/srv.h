/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The RNBD server. A session is one client. A handle is one session's use of
 * one block device, and a device is what the handles of a block device share.
 *
 * Lock order: rnbd_srv_session.lock, then rnbd_srv_devices_lock. I/O takes
 * neither: it finds its handle under RCU and holds rnbd_srv_handle.active.
 * Nothing waits for a disk's I/O under either.
 */
#ifndef RNBD_SRV_H
#define RNBD_SRV_H

#include "common.h"

#include <linux/blkdev.h>
#include <linux/completion.h>
#include <linux/kobject.h>
#include <linux/llist.h>
#include <linux/xarray.h>

#include "rtrs-srv.h"
#include "srv-access.h"
#include "srv-message.h"

struct rnbd_srv_session {
	/* Held by RTRS while connected, and by each handle until it is freed. */
	struct kref kref;
	/* Serialises opening and closing; protects @next_id and @handles. */
	struct mutex lock;
	struct xarray handles;
	u32 next_id;
	/* Also those that are closing, and no longer in @handles. */
	atomic_t nr_handles;
	u8 version;
	/* Admin requests may block for long, so RTRS's threads only queue them. */
	struct llist_head admin_requests;
	struct work_struct admin_work;
	char name[RNBD_NAME_SIZE];
};

/* Exists while it has handles; protected by rnbd_srv_devices_lock. */
struct rnbd_srv_device {
	struct list_head node;
	struct block_device *bdev;
	struct list_head handles;
	struct kobject *dir;
	struct kobject *sessions_dir;
};

/* A disk, or a partition's part of one. */
struct rnbd_srv_span {
	u64 diskseq;
	sector_t start;
	sector_t end;
};

enum rnbd_srv_closer {
	RNBD_CLOSED_BY_CLIENT,
	RNBD_CLOSED_BY_OUTAGE,
	RNBD_CLOSED_BY_OPERATOR,
};

struct rnbd_srv_handle {
	struct file *file;
	struct block_device *bdev;
	/* One for each bio, and one until closing begins. */
	refcount_t active;
	enum rnbd_access access;
	u32 id;

	/* Submits the bios whose submission may block. */
	struct workqueue_struct *submit_wq;
	/* Bios by the @epoch in which they began; see rnbd_srv_watch_work(). */
	atomic_t inflight[2];
	bool epoch;
	bool stuck;
	struct delayed_work watch_work;

	/* These two are under rnbd_srv_devices_lock. */
	bool closing;
	struct rnbd_srv_claim *claim;
	/* The CLOSE to answer in the end, if any. */
	struct rtrs_srv_op *close_op;
	struct work_struct close_work;
	struct completion closed;

	struct rnbd_srv_session *sess;
	struct rnbd_srv_device *device;
	struct list_head device_node;
	/* Owns this structure. */
	struct kobject kobj;
	struct rcu_head rcu;
	char path[RNBD_NAME_SIZE];
};

#define rnbd_srv_log(level, sess, fmt, ...) do {			\
	const char *_name = (sess)->name;				\
									\
	pr_##level##_ratelimited("session " RNBD_TEXT_FMT ": " fmt,	\
				 (int)strlen(_name), _name,		\
				 ##__VA_ARGS__);			\
} while (0)

/* srv-main.c */
extern struct rnbd_srv_open_policy rnbd_srv_policy;
extern struct workqueue_struct *rnbd_srv_wq;

/* srv-session.c */
int rnbd_srv_link_event(struct rtrs_srv_sess *rtrs, enum rtrs_srv_link_ev event,
			void *priv);
int rnbd_srv_request(void *priv, struct rtrs_srv_op *op, void *data,
		     size_t data_len, const void *msg, size_t msg_len);
void rnbd_srv_close_handles(void *priv);
void rnbd_srv_session_put(struct rnbd_srv_session *sess);

/* srv-handle.c */
extern struct mutex rnbd_srv_devices_lock;

int rnbd_srv_handle_open(struct rnbd_srv_session *sess,
			 const struct rnbd_srv_admin_cmd *cmd,
			 struct rnbd_wire_open_rsp *rsp);
void rnbd_srv_handle_close(struct rnbd_srv_session *sess, u32 id,
			   enum rnbd_srv_closer closer, struct rtrs_srv_op *op);
void rnbd_srv_handle_release(struct kobject *kobj);

/* srv-fence.c */
struct rnbd_srv_claim *rnbd_srv_claim_alloc(void);
void rnbd_srv_leave_claim(struct rnbd_srv_handle *handle, bool fenced);
bool rnbd_srv_is_fenced(const struct rnbd_srv_handle *handle);
void rnbd_srv_settle_claims(const struct rnbd_srv_handle *handle, bool resume);
void rnbd_srv_claims_exit(void);

/* srv-identity.c */
struct rnbd_srv_span rnbd_srv_span_of(struct block_device *bdev);
bool rnbd_srv_span_overlaps(const struct rnbd_srv_span *span,
			    struct block_device *bdev);
void rnbd_srv_identify(struct block_device *bdev,
		       struct rnbd_wire_identity *identity);

/* srv-io.c */
int rnbd_srv_io_init(void);
void rnbd_srv_io_exit(void);
int rnbd_srv_submit(struct rnbd_srv_session *sess, struct rtrs_srv_op *op,
		    const struct rnbd_srv_raw *raw, void *data);
int rnbd_srv_handle_io_init(struct rnbd_srv_handle *handle);
void rnbd_srv_handle_io_exit(struct rnbd_srv_handle *handle);

/* srv-sysfs.c */
extern const struct kobj_type rnbd_srv_handle_ktype;

int rnbd_srv_sysfs_init(void);
void rnbd_srv_sysfs_exit(void);
int rnbd_srv_sysfs_add_device(struct rnbd_srv_device *device);
void rnbd_srv_sysfs_del_device(struct rnbd_srv_device *device);

#endif /* RNBD_SRV_H */
