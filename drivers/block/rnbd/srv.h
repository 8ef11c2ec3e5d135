/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The RNBD server. A session is one client. A handle is one session's use of one
 * block device, and a disk is what the handles of a block device share. An export
 * is a block device that the operator offers by name, to certain clients. A claim
 * is the stored right of a writer to resume after an outage.
 *
 * The functions below are listed from the lowest file up. A file calls only those
 * before it.
 *
 * Lock order: rnbd_srv_session.lock, rnbd_srv_disks_lock, rnbd_srv_store_lock. I/O
 * takes none of them: it finds its handle under RCU and holds rnbd_srv_handle.active.
 * Nothing waits for an exported disk under any, and only the first is held while the
 * state file is written.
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
#include "srv-identity.h"
#include "srv-message.h"
#include "srv-store.h"
#include "stats.h"

#define RNBD_SRV_MAX_ADDRESSES	128

/* The protocol has no way to describe zones, or to keep writes in order. */
#define RNBD_ZONED_REFUSAL	"is a zoned disk, which RNBD cannot serve"

struct rnbd_srv_session {
	/* Valid for as long as it has a handle. */
	struct rtrs_srv_sess *rtrs;
	/* Held by RTRS while connected, and by each handle until it is freed. */
	struct kref kref;
	/* Protects the handles in @handles from being closed. */
	struct mutex lock;
	struct xarray handles;
	/* Also those that are closing, and no longer in @handles. */
	atomic_t nr_handles;
	u8 version;
	/* The client's, as it sent it. Readers check a copy, since it may change meanwhile. */
	struct rnbd_wire_release release;
	/* Admin requests may block for long, so RTRS's threads only queue them. */
	struct llist_head admin_requests;
	struct work_struct admin_work;
	/* These four are that work's. The nonce is of a challenge that has not been answered. */
	u32 next_id;
	bool has_path_key;
	bool challenged;
	u8 nonce[RNBD_NONCE_SIZE];
	char name[RNBD_NAME_SIZE];
	struct rtrs_srv_attrs attrs;
	/* Of every path that it has had; under rnbd_srv_disks_lock. */
	unsigned int nr_addresses;
	struct in6_addr addresses[RNBD_SRV_MAX_ADDRESSES];
};

/* Protected by rnbd_srv_disks_lock. */
struct rnbd_srv_export {
	/* Held by the table, and by each handle until it has closed. */
	struct kref kref;
	u32 index;
	bool enabled;
	struct rnbd_srv_rights rights;
	/* Either may be NULL. */
	struct rnbd_secret *secret;
	struct rnbd_srv_secrets *client_secrets;
	struct list_head handles;
	/* Handles that have lost their right, and still have I/O. */
	atomic_t nr_barred;
	/* These five change only while it is disabled and has no handle. */
	struct file *file;
	char *device;
	struct rnbd_srv_identity identity;
	uuid_t uuid;
	bool uuid_is_chosen;
	u64 name_hash;
	char name[RNBD_NAME_SIZE];
};

/* Exists while it has handles; protected by rnbd_srv_disks_lock. */
struct rnbd_srv_disk {
	struct list_head node;
	struct block_device *bdev;
	struct list_head handles;
	/* Counts the flushes that have failed, without the lock. */
	atomic_t flush_errors;
	struct kobject *dir;
	struct kobject *sessions_dir;
};

enum rnbd_srv_closer {
	RNBD_CLOSED_BY_CLIENT,
	RNBD_CLOSED_BY_OUTAGE,
	RNBD_CLOSED_BY_OPERATOR,
	RNBD_CLOSED_BY_REVOCATION,
};

enum rnbd_srv_proof {
	RNBD_PROVED_NOTHING,
	RNBD_PROVED_SHARED,
	RNBD_PROVED_OWN,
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
	struct rnbd_stats __percpu *stats;

	/* Submits the bios whose submission may block. */
	struct workqueue_struct *submit_wq;
	/* Bios by the @epoch in which they began; see rnbd_srv_watch_work(). */
	atomic_t inflight[2];
	bool epoch;
	bool stuck;
	struct delayed_work watch_work;

	/* Its claim is not marked as unflushed, so each write gets FUA. */
	bool write_through;
	/* Whether it has had a write at all, and one since the last flush began. */
	bool written;
	unsigned int unflushed;
	/* The disk's count of failed flushes that its client has accepted. */
	int flush_errors;
	struct work_struct flush_work;

	/*
	 * The export has a reservation; this client has a key; and BIT(READ) and BIT(WRITE) for
	 * what it may not do. These change under both rnbd_srv_disks_lock and the store's.
	 */
	bool reserved;
	bool registered;
	unsigned int denied;
	/* By direction, the bios that @denied has let pass and that have not ended. */
	atomic_t admitted[2];
	/* The last command on the reservation, and its result; under the session's lock. */
	__le32 pr_sequence;
	int pr_status;

	/* Set by the first DESCRIBE: the client takes notices. */
	bool described;
	bool described_cache;
	sector_t described_sectors;
	struct delayed_work change_work;

	/* The OPEN was marked as one that no operator had asked for. */
	bool resume;
	/* The last OPEN had RNBD_OPEN_PRESENT. */
	bool present;
	/* The client has named its mapping. If not, @owner is its RTRS session. */
	bool has_owner;
	uuid_t owner;
	/* A hash of the export's name, or of the full path. */
	u64 name;
	struct rnbd_srv_identity identity;
	/* From the claim, for DESCRIBE; under the session's lock. */
	u64 verifier;
	bool shared;

	/* These seven are under rnbd_srv_disks_lock. Only a writer has a claim. */
	bool closing;
	enum rnbd_srv_proof proved;
	bool barred;
	struct list_head export_node;
	struct rnbd_srv_entry *claim;
	struct rnbd_srv_disk *disk;
	struct list_head disk_node;

	enum rnbd_srv_closer closer;
	/* The CLOSE to answer in the end, if any. */
	struct rtrs_srv_op *close_op;
	struct work_struct close_work;
	struct completion closed;

	struct rnbd_srv_session *sess;
	/* Owns this structure. */
	struct kobject kobj;
	struct rcu_head rcu;
	char path[RNBD_NAME_SIZE];
};

#define rnbd_srv_log(level, sess, fmt, ...) do {			\
	const char *_label = (sess)->attrs.label;			\
									\
	pr_##level##_ratelimited("session " RNBD_TEXT_FMT ": " fmt,	\
				 (int)strlen(_label), _label,		\
				 ##__VA_ARGS__);			\
} while (0)

/* srv-claim.c */
int rnbd_srv_claim_check(const struct rnbd_srv_handle *handle);
bool rnbd_srv_claim_renew(const struct rnbd_srv_handle *handle);
int rnbd_srv_claim_find(struct rnbd_srv_handle *handle);
void rnbd_srv_fence_rivals(const struct rnbd_srv_handle *handle);
int rnbd_srv_claim_take(struct rnbd_srv_handle *handle);
void rnbd_srv_claim_release(struct rnbd_srv_handle *handle, enum rnbd_srv_closer closer,
			    bool flushed);
void rnbd_srv_claims_revoke(u64 name, const struct rnbd_srv_rights *rights);
int rnbd_srv_adopt(const struct rnbd_srv_export *export, const char *session,
		   const struct rnbd_srv_rights *client);
int rnbd_srv_bind(u64 name, const uuid_t *settings, const struct rnbd_srv_identity *identity);

/* srv-disk.c */
/* Protects the disks, their sysfs directories, the exports and the sessions' addresses. */
extern struct mutex rnbd_srv_disks_lock;

static inline int rnbd_srv_session_right(const struct rnbd_srv_session *sess,
					 const struct rnbd_srv_export *export)
{
	int right = export->enabled ? RNBD_ACCESS_MIGRATION : RNBD_NO_RIGHT;

	lockdep_assert_held(&rnbd_srv_disks_lock);
	for (unsigned int i = 0; i < sess->nr_addresses; i++)
		right = min(right, rnbd_srv_right_of(&export->rights, &sess->addresses[i]));
	return right;
}

int rnbd_srv_disks_init(void);
void rnbd_srv_disks_exit(void);
int rnbd_srv_disk_attach(struct rnbd_srv_handle *handle);
int rnbd_srv_disk_grant(struct rnbd_srv_handle *handle);
void rnbd_srv_disk_detach(struct rnbd_srv_handle *handle, enum rnbd_srv_closer closer);
bool rnbd_srv_disk_lost_writes(const struct rnbd_srv_handle *handle);
const struct rnbd_srv_handle *rnbd_srv_find_opened_by_path(struct block_device *bdev);

/* srv-io.c */
extern struct workqueue_struct *rnbd_srv_wq;
extern atomic_t rnbd_srv_nr_stuck;

int rnbd_srv_io_init(void);
void rnbd_srv_io_exit(void);
int rnbd_srv_submit(struct rnbd_srv_session *sess, struct rtrs_srv_op *op,
		    const struct rnbd_srv_raw *raw, void *data);
void rnbd_srv_leave(struct rnbd_srv_handle *handle);
int rnbd_srv_handle_io_init(struct rnbd_srv_handle *handle);
void rnbd_srv_handle_io_exit(struct rnbd_srv_handle *handle);

/* srv-path.c */
void rnbd_srv_paths_init(void);
bool rnbd_srv_paths_offered(void);
int rnbd_srv_open_by_path(struct rnbd_srv_handle *handle);

/* srv-reservation.c */
void rnbd_srv_apply_reservation(struct rnbd_srv_handle *handle);
void rnbd_srv_read_reservation(const struct rnbd_srv_export *export, struct rnbd_wire_pr_rsp *rsp);
int rnbd_srv_reservation(struct rnbd_srv_session *sess, const struct rnbd_wire_pr *cmd,
			 struct rnbd_wire_pr_rsp *rsp);

/* srv-secret.c */
struct rnbd_srv_secrets *rnbd_srv_parse_secrets(const char *text);
int rnbd_srv_print_secrets(const struct rnbd_srv_secrets *secrets, char *buf, size_t size);
void rnbd_srv_secrets_free(struct rnbd_srv_secrets *secrets);
bool rnbd_srv_shares_secret(const struct rnbd_srv_export *export,
			    const struct rnbd_srv_session *sess, const struct in6_addr *addr);
int rnbd_srv_check_proof(const struct rnbd_srv_export *export, const struct rnbd_srv_session *sess,
			 const struct rnbd_srv_admin_cmd *cmd);
bool rnbd_srv_is_authenticated(const struct rnbd_srv_handle *handle);
void rnbd_srv_note_proof(struct rnbd_srv_handle *handle);
int rnbd_srv_prove(const struct rnbd_srv_handle *handle, const struct rnbd_srv_admin_cmd *cmd,
		   struct rnbd_wire_auth_open_rsp *rsp);
int rnbd_srv_guard_paths(const struct rnbd_srv_handle *handle,
			 const struct rnbd_srv_admin_cmd *cmd);

/* srv-export.c */
struct rnbd_srv_export *rnbd_srv_export_create(const char *name);
void rnbd_srv_export_destroy(struct rnbd_srv_export *export);
int rnbd_srv_export_set_device(struct rnbd_srv_export *export, const char *path);
int rnbd_srv_export_set_uuid(struct rnbd_srv_export *export, const uuid_t *uuid);
int rnbd_srv_export_adopt(struct rnbd_srv_export *export, const char *session,
			  const struct rnbd_srv_rights *client);
void rnbd_srv_export_set_rights(struct rnbd_srv_export *export,
				const struct rnbd_srv_rights *rights);
void rnbd_srv_export_set_secret(struct rnbd_srv_export *export, struct rnbd_secret *secret);
void rnbd_srv_export_set_client_secrets(struct rnbd_srv_export *export,
					struct rnbd_srv_secrets *secrets);
int rnbd_srv_export_enable(struct rnbd_srv_export *export);
bool rnbd_srv_export_disable(struct rnbd_srv_export *export);
const char *rnbd_srv_path_audience(void);
int rnbd_srv_authorize(struct rnbd_srv_handle *handle, const struct rnbd_srv_admin_cmd *cmd);
void rnbd_srv_export_leave(struct rnbd_srv_handle *handle);
int rnbd_srv_check_handle(const struct rnbd_srv_handle *handle);
int rnbd_srv_join(void *priv, const struct sockaddr *client);
int rnbd_srv_list(const struct rnbd_srv_session *sess, u32 cursor, struct rnbd_wire_list_rsp *rsp);

/* srv-handle.c */
void rnbd_srv_session_put(struct rnbd_srv_session *sess);
void rnbd_srv_handle_init(struct rnbd_srv_handle *handle, struct rnbd_srv_session *sess);
void rnbd_srv_handle_put_bdev(struct rnbd_srv_handle *handle);
int rnbd_srv_handle_describe(struct rnbd_srv_session *sess, u32 id,
			     struct rnbd_wire_describe_rsp *rsp);
void rnbd_srv_handle_close(struct rnbd_srv_session *sess, u32 id,
			   enum rnbd_srv_closer closer, struct rtrs_srv_op *op);
void rnbd_srv_handle_release(struct kobject *kobj);

/* srv-sysfs.c */
extern const struct kobj_type rnbd_srv_handle_ktype;

/* srv-open.c */
int rnbd_srv_handle_open(struct rnbd_srv_session *sess, const struct rnbd_srv_admin_cmd *cmd,
			 struct rnbd_wire_auth_open_rsp *rsp);

/* srv-revoke.c */
int rnbd_srv_enforce(struct rnbd_srv_export *export, bool withdrawn);
void rnbd_srv_enforce_briefly(struct rnbd_srv_export *export, bool withdrawn);

/* srv-session.c */
int rnbd_srv_link_event(struct rtrs_srv_sess *rtrs, enum rtrs_srv_link_ev event,
			void *priv);
int rnbd_srv_request(void *priv, struct rtrs_srv_op *op, void *data,
		     size_t data_len, const void *msg, size_t msg_len);
void rnbd_srv_close_handles(void *priv);

/* srv-listen.c */
int rnbd_srv_listen_init(void);
void rnbd_srv_stop_listening(void);
int rnbd_srv_is_listening(void);
int rnbd_srv_set_listening(bool listening);
bool rnbd_srv_is_stopped(void);

/* srv-configfs.c */
#if IS_REACHABLE(CONFIG_CONFIGFS_FS)
int rnbd_srv_configfs_init(void);
void rnbd_srv_configfs_exit(void);
#else
static inline int rnbd_srv_configfs_init(void) { return 0; }
static inline void rnbd_srv_configfs_exit(void) {}
#endif

#endif /* RNBD_SRV_H */
