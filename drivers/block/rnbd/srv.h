/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The RNBD server. Its objects are:
 *
 * session	One connected client.
 * handle	One block device, opened by one session.
 * disk		The state that all handles of one block device share.
 * export	A block device that the administrator offers by name to listed clients.
 * claim	A record in the state file that lets a writer resume after an outage.
 *		A writer whose claim has been taken away is "fenced".
 *
 * The prototypes below are grouped by file, lowest layer first. A file calls only the
 * files that are listed before it.
 *
 * Lock order: rnbd_srv_session.lock, then rnbd_srv_disks_lock, then rnbd_srv_store_lock.
 * The I/O path takes none of these locks: it looks up its handle under RCU and holds a
 * count of rnbd_srv_handle.active. No code waits for an exported disk while it holds one
 * of the locks, and only the session's lock may be held while the state file is written.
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

/* The protocol can neither describe zones nor keep writes in order. */
#define RNBD_ZONED_REFUSAL	"is a zoned disk, which RNBD cannot serve"

/**
 * struct rnbd_srv_session - one connected client
 */
struct rnbd_srv_session {
	/** @rtrs: the RTRS session, which stays valid while this session has a handle */
	struct rtrs_srv_sess *rtrs;
	/** @kref: held by RTRS while the client is connected, and by each handle */
	struct kref kref;
	/** @lock: keeps the handles in @handles from being closed */
	struct mutex lock;
	/** @handles: the open handles, indexed by device ID */
	struct xarray handles;
	/** @nr_handles: counts the handles in @handles and those that are still closing */
	atomic_t nr_handles;
	/**
	 * @release: the client's module version, as received. It can change at any
	 * time, so readers validate a copy.
	 */
	struct rnbd_wire_release release;
	/**
	 * @admin_requests: messages other than I/O. They can block for a long time, so
	 * RTRS's threads only queue them here.
	 */
	struct llist_head admin_requests;
	/** @admin_work: executes @admin_requests; it alone uses the next four members */
	struct work_struct admin_work;
	/** @next_id: where the search for a free device ID starts */
	u32 next_id;
	/** @has_path_key: new paths of this session must authenticate themselves */
	bool has_path_key;
	/** @challenged: @nonce has been sent, and no AUTH_OPEN has used it yet */
	bool challenged;
	/** @nonce: the nonce of the last CHALLENGE */
	u8 nonce[RNBD_NONCE_SIZE];
	/** @name: the session name that the client chose */
	char name[RNBD_NAME_SIZE];
	/** @attrs: from rtrs_srv_query() */
	struct rtrs_srv_attrs attrs;
	/** @nr_addresses: number of entries in @addresses; under rnbd_srv_disks_lock */
	unsigned int nr_addresses;
	/** @addresses: the client's address on every path that the session has ever had */
	struct in6_addr addresses[RNBD_SRV_MAX_ADDRESSES];
};

/**
 * struct rnbd_srv_export - a block device that is offered by name
 *
 * The members are protected by rnbd_srv_disks_lock.
 */
struct rnbd_srv_export {
	/** @kref: held by the table of exports, and by each handle until it has closed */
	struct kref kref;
	/** @index: index in the table, which LIST uses as its cursor */
	u32 index;
	/** @enabled: clients can open the export */
	bool enabled;
	/** @rights: which clients may open it, and in which access mode */
	struct rnbd_srv_rights rights;
	/** @secret: the secret that all clients share, or NULL */
	struct rnbd_secret *secret;
	/** @client_secrets: secrets for individual clients, or NULL */
	struct rnbd_srv_secrets *client_secrets;
	/** @handles: the handles that use this export */
	struct list_head handles;
	/** @nr_revoked: number of revoked handles that have not finished closing */
	atomic_t nr_revoked;
	/**
	 * @file: the block device, opened exclusively. This and the next four members
	 * change only while the export is disabled and has no handles.
	 */
	struct file *file;
	/** @device: the path by which @file was opened */
	char *device;
	/** @identity: the identity of the block device */
	struct rnbd_srv_identity identity;
	/** @uuid: the UUID that clients see */
	uuid_t uuid;
	/** @uuid_is_set: the administrator set @uuid; otherwise it is random */
	bool uuid_is_set;
	/**
	 * @name_hash: rnbd_srv_hash() of @name, which identifies the export in the
	 * state file
	 */
	u64 name_hash;
	/** @name: the name that clients use as their device_path */
	char name[RNBD_NAME_SIZE];
};

/**
 * struct rnbd_srv_disk - a block device that has at least one handle
 * @node: entry in the list of disks
 * @bdev: the block device
 * @handles: the handles of all sessions
 * @flush_errors: number of failed flushes; updated without the lock
 * @dir: the disk's sysfs directory in ctl/devices
 * @sessions_dir: its "sessions" subdirectory
 *
 * The members are protected by rnbd_srv_disks_lock.
 */
struct rnbd_srv_disk {
	struct list_head node;
	struct block_device *bdev;
	struct list_head handles;
	atomic_t flush_errors;
	struct kobject *dir;
	struct kobject *sessions_dir;
};

/**
 * enum rnbd_srv_closer - why a handle is closed, which decides what happens to its
 *	claim
 * @RNBD_CLOSED_BY_CLIENT: the client sent CLOSE. The claim is removed.
 * @RNBD_CLOSED_BY_OUTAGE: the session ended. The claim is kept, so the client can
 *	resume.
 * @RNBD_CLOSED_BY_OPERATOR: the administrator wrote force_close. The client is fenced.
 * @RNBD_CLOSED_BY_REVOCATION: the client lost its access. The client is fenced.
 */
enum rnbd_srv_closer {
	RNBD_CLOSED_BY_CLIENT,
	RNBD_CLOSED_BY_OUTAGE,
	RNBD_CLOSED_BY_OPERATOR,
	RNBD_CLOSED_BY_REVOCATION,
};

/**
 * enum rnbd_srv_proof - the secret with which a client authenticated when it opened a
 *	handle
 * @RNBD_PROVED_NOTHING: none
 * @RNBD_PROVED_SHARED: the export's shared secret
 * @RNBD_PROVED_OWN: a secret for this client alone
 */
enum rnbd_srv_proof {
	RNBD_PROVED_NOTHING,
	RNBD_PROVED_SHARED,
	RNBD_PROVED_OWN,
};

/**
 * struct rnbd_srv_handle - one block device, opened by one session
 */
struct rnbd_srv_handle {
	/** @export: the export, or NULL if the device was opened by path */
	struct rnbd_srv_export *export;
	/** @file: the device if it was opened by path, otherwise NULL */
	struct file *file;
	/** @bdev: the block device */
	struct block_device *bdev;
	/** @active: one count for each bio in flight, and one until closing begins */
	refcount_t active;
	/** @access: the access mode that the client requested */
	enum rnbd_access access;
	/** @id: the device ID that the client uses */
	u32 id;
	/** @stats: per-CPU I/O counters */
	struct rnbd_stats __percpu *stats;

	/** @submit_wq: submits the bios whose submission may block */
	struct workqueue_struct *submit_wq;
	/** @inflight: bios in flight, by the @epoch in which they started */
	atomic_t inflight[2];
	/** @epoch: flipped periodically by @watch_work, to find bios that are old */
	bool epoch;
	/** @stuck: a bio has been in flight for longer than the watch interval */
	bool stuck;
	/** @watch_work: updates @epoch and @stuck */
	struct delayed_work watch_work;

	/**
	 * @write_through: every write gets FUA, so the claim need not be marked as
	 * unflushed
	 */
	bool write_through;
	/** @written: the client has written through this handle */
	bool written;
	/** @unflushed: a write without FUA has completed since the last flush started */
	unsigned int unflushed;
	/** @flush_errors: the disk's flush_errors when the client last opened or remapped it */
	int flush_errors;
	/** @flush_work: flushes the disk before the handle closes */
	struct work_struct flush_work;

	/**
	 * @reserved: the export has a persistent reservation. Writers of this and the
	 * next two members hold both rnbd_srv_disks_lock and rnbd_srv_store_lock.
	 */
	bool reserved;
	/** @registered: this client has registered a reservation key */
	bool registered;
	/** @denied: BIT(READ) and BIT(WRITE), for what the reservation forbids this client */
	unsigned int denied;
	/** @admitted: bios in flight that passed the check of @denied, by direction */
	atomic_t admitted[2];
	/** @pr_sequence: number of the last reservation command; under the session's lock */
	__le32 pr_sequence;
	/** @pr_status: result of that command, returned again if the client repeats it */
	int pr_status;

	/** @described: the client has sent DESCRIBE, so it understands RTRS notices */
	bool described;
	/** @described_cache: the cache mode in the last DESCRIBE reply */
	bool described_cache;
	/** @described_sectors: the size in the last DESCRIBE reply */
	sector_t described_sectors;
	/** @change_work: polls for a change of the disk's size or cache mode */
	struct delayed_work change_work;

	/** @resume: the client opened the handle automatically, to resume a mapping */
	bool resume;
	/** @present: the last OPEN had RNBD_OPEN_PRESENT */
	bool present;
	/** @has_owner: the client sent the ID of its mapping */
	bool has_owner;
	/** @owner: that ID, or else the UUID of the RTRS session */
	uuid_t owner;
	/** @name: hash of the export's name or of the full path, as stored in the claim */
	u64 name;
	/** @identity: the identity of @bdev */
	struct rnbd_srv_identity identity;
	/** @verifier: the claim's write verifier, for DESCRIBE; under the session's lock */
	u64 verifier;
	/** @shared: the value of RNBD_DESCRIBE_SHARED; under the session's lock */
	bool shared;

	/**
	 * @closing: closing has begun. This and the next six members are under
	 * rnbd_srv_disks_lock.
	 */
	bool closing;
	/** @proved: the secret with which the client authenticated */
	enum rnbd_srv_proof proved;
	/** @revoked: the client has lost its access to the export */
	bool revoked;
	/** @export_node: entry in the export's list of handles */
	struct list_head export_node;
	/** @claim: the writer's claim; NULL for a read-only handle */
	struct rnbd_srv_entry *claim;
	/** @disk: the disk, while the handle is attached to it */
	struct rnbd_srv_disk *disk;
	/** @disk_node: entry in the disk's list of handles */
	struct list_head disk_node;

	/** @closer: why the handle is being closed */
	enum rnbd_srv_closer closer;
	/** @close_op: the CLOSE message to answer when closing has finished, or NULL */
	struct rtrs_srv_op *close_op;
	/** @close_work: finishes closing, after the last bio and the final flush */
	struct work_struct close_work;
	/** @closed: completed by @close_work */
	struct completion closed;

	/** @sess: the session, on which the handle holds a reference */
	struct rnbd_srv_session *sess;
	/** @kobj: the handle's sysfs directory. Its release frees this structure. */
	struct kobject kobj;
	/** @rcu: delays the freeing, because the I/O path looks up handles under RCU */
	struct rcu_head rcu;
	/** @path: the path or export name that the client sent */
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
void rnbd_srv_fence_other_writers(const struct rnbd_srv_handle *handle);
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

/**
 * rnbd_srv_session_right() - find the highest access mode that a session may request
 * @sess: the session
 * @export: the export
 *
 * A request can arrive on any path, so a session gets the lowest right that any of its
 * addresses has.
 *
 * Context: The caller holds rnbd_srv_disks_lock.
 * Return: an &enum rnbd_access, or %RNBD_NO_RIGHT.
 */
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
void rnbd_srv_record_proof(struct rnbd_srv_handle *handle);
int rnbd_srv_prove(const struct rnbd_srv_handle *handle, const struct rnbd_srv_admin_cmd *cmd,
		   struct rnbd_wire_auth_open_rsp *rsp);
int rnbd_srv_set_path_key(const struct rnbd_srv_handle *handle,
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
const char *rnbd_srv_path_access(void);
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
void rnbd_srv_enforce_removal(struct rnbd_srv_export *export, bool withdrawn);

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
