/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The RNBD server. A session is one client. A handle is one session's use of
 * one block device, and a device is what the handles of a block device share. An
 * export is a block device that the operator offers by name, to certain clients.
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
#include <linux/uuid.h>
#include <linux/xarray.h>

#include "rtrs-srv.h"
#include "secret.h"
#include "srv-access.h"
#include "srv-message.h"

#define RNBD_SRV_MAX_ADDRESSES	128

struct rnbd_srv_session {
	/* Valid for as long as it has a handle. */
	struct rtrs_srv_sess *rtrs;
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
	/* The challenge that has not been answered, if any; that work's. */
	bool challenged;
	u8 nonce[RNBD_NONCE_SIZE];
	char name[RNBD_NAME_SIZE];
	/* Of every path that it has had; under rnbd_srv_devices_lock. */
	unsigned int nr_addresses;
	struct in6_addr addresses[RNBD_SRV_MAX_ADDRESSES];
};

/* Protected by rnbd_srv_devices_lock. */
struct rnbd_srv_export {
	/* Held by the table, and by each handle until it has closed. */
	struct kref kref;
	u32 index;
	bool enabled;
	struct rnbd_srv_rights rights;
	struct rnbd_secret *secret;
	struct list_head handles;
	/* Handles that have lost their right, and still have I/O. */
	atomic_t nr_barred;
	/* These three change only while it is disabled and has no handle. */
	struct file *file;
	char *device;
	uuid_t uuid;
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
	RNBD_CLOSED_BY_REVOCATION,
};

struct rnbd_srv_handle {
	/* It has one or the other. */
	struct rnbd_srv_export *export;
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

	/* Set by the first DESCRIBE: the client takes notices. */
	bool described;
	sector_t described_sectors;
	struct delayed_work size_work;

	/* These five are under rnbd_srv_devices_lock. */
	bool closing;
	bool authenticated;
	bool barred;
	struct list_head export_node;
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

int rnbd_srv_is_listening(void);
int rnbd_srv_set_listening(bool listening);

/* srv-configfs.c */
#if IS_REACHABLE(CONFIG_CONFIGFS_FS)
int rnbd_srv_configfs_init(void);
void rnbd_srv_configfs_exit(void);
#else
static inline int rnbd_srv_configfs_init(void) { return 0; }
static inline void rnbd_srv_configfs_exit(void) {}
#endif

/* srv-export.c */
struct rnbd_srv_export *rnbd_srv_export_create(const char *name);
void rnbd_srv_export_destroy(struct rnbd_srv_export *export);
void rnbd_srv_export_put(struct rnbd_srv_export *export);
int rnbd_srv_export_set_device(struct rnbd_srv_export *export, const char *path);
int rnbd_srv_export_set_uuid(struct rnbd_srv_export *export, const uuid_t *uuid);
int rnbd_srv_export_set_rights(struct rnbd_srv_export *export,
			       const struct rnbd_srv_rights *rights);
int rnbd_srv_export_set_secret(struct rnbd_srv_export *export, struct rnbd_secret *secret);
int rnbd_srv_export_set_enabled(struct rnbd_srv_export *export, bool enabled);
int rnbd_srv_authorize(struct rnbd_srv_handle *handle, const struct rnbd_srv_admin_cmd *cmd);
int rnbd_srv_check_handle(const struct rnbd_srv_handle *handle);
int rnbd_srv_prove(const struct rnbd_srv_handle *handle, const struct rnbd_srv_admin_cmd *cmd,
		   struct rnbd_wire_auth_open_rsp *rsp);
int rnbd_srv_join(void *priv, const struct sockaddr *client);
int rnbd_srv_list(const struct rnbd_srv_session *sess, u32 cursor, struct rnbd_wire_list_rsp *rsp);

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
			 struct rnbd_wire_auth_open_rsp *rsp);
int rnbd_srv_handle_describe(struct rnbd_srv_session *sess, u32 id,
			     struct rnbd_wire_describe_rsp *rsp);
const struct rnbd_srv_handle *rnbd_srv_find_opened_by_path(struct block_device *bdev);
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
extern atomic_t rnbd_srv_nr_stuck;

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
