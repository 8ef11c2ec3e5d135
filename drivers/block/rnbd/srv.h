/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The RNBD server. A session is one client. An export is one session's use of
 * one block device, and a device is what the exports of a block device share.
 *
 * Lock order: rnbd_srv_session.lock, then rnbd_srv_devices_lock. I/O takes
 * neither: it finds its export under RCU and holds rnbd_srv_export.active.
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
	/* Held by RTRS while connected, and by each export until it is freed. */
	struct kref kref;
	/* Serialises opening and closing; protects @next_id and @exports. */
	struct mutex lock;
	struct xarray exports;
	u32 next_id;
	u8 version;
	/* Admin requests may block for long, so RTRS's threads only queue them. */
	struct llist_head admin_requests;
	struct work_struct admin_work;
	char name[RNBD_NAME_SIZE];
};

/* Exists while it has exports; protected by rnbd_srv_devices_lock. */
struct rnbd_srv_device {
	struct list_head node;
	struct block_device *bdev;
	struct list_head exports;
	struct kobject *dir;
	struct kobject *sessions_dir;
};

struct rnbd_srv_export {
	struct file *file;
	struct block_device *bdev;
	/* One for each bio, and one until closing begins. */
	refcount_t active;
	enum rnbd_access access;
	u32 id;
	struct completion drained;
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
void rnbd_srv_session_put(struct rnbd_srv_session *sess);

/* srv-export.c */
int rnbd_srv_export_open(struct rnbd_srv_session *sess, const char *path,
			 enum rnbd_access access,
			 struct rnbd_wire_open_rsp *rsp);
void rnbd_srv_export_close(struct rnbd_srv_session *sess, u32 id);
void rnbd_srv_export_release(struct kobject *kobj);

/* srv-io.c */
int rnbd_srv_io_init(void);
void rnbd_srv_io_exit(void);
int rnbd_srv_submit(struct rnbd_srv_session *sess, struct rtrs_srv_op *op,
		    const struct rnbd_srv_raw *raw, void *data);
void rnbd_srv_drain(struct rnbd_srv_export *export);

/* srv-sysfs.c */
extern const struct kobj_type rnbd_srv_export_ktype;

int rnbd_srv_sysfs_init(void);
void rnbd_srv_sysfs_exit(void);
int rnbd_srv_sysfs_add_device(struct rnbd_srv_device *device);
void rnbd_srv_sysfs_del_device(struct rnbd_srv_device *device);

#endif /* RNBD_SRV_H */
