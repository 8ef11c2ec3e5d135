/* SPDX-License-Identifier: GPL-2.0-only */
/* RTRS, a multipath request/response transport over RDMA: the kernel API. */
#ifndef RTRS_H
#define RTRS_H

#include <linux/scatterlist.h>
#include <linux/socket.h>
#include <linux/types.h>
#include <linux/uuid.h>

struct kvec;
struct rtrs_clt_sess;
struct rtrs_permit;
struct rtrs_srv_ctx;
struct rtrs_srv_op;
struct rtrs_srv_sess;

/**
 * struct rtrs_addr - the two ends of a path
 * @src: the client's address, or NULL to let routing choose it
 * @dst: the server's address, with its port
 */
struct rtrs_addr {
	struct sockaddr_storage *src;
	struct sockaddr_storage *dst;
};

int rtrs_addr_to_sockaddr(const char *str, size_t len, u16 port, struct rtrs_addr *addr);
int sockaddr_to_str(const struct sockaddr *addr, char *buf, size_t len);
int rtrs_addr_to_str(const struct rtrs_addr *addr, char *buf, size_t len);

/**
 * struct rtrs_extent - the range that a request modifies, used to order it after stale
 * requests
 * @start: start of the range, in a unit of the user's choice
 * @length: length of the range; 0 if the request modifies nothing
 * @object: identifies the user's object, such as a disk
 */
struct rtrs_extent {
	u64 start;
	u32 length;
	u32 object;
};

/**
 * struct rtrs_path_key - the secret that authenticates new paths of a session
 * @bytes: agreed between the client's and the server's user; never sent on the wire
 */
struct rtrs_path_key {
	u8 bytes[16];
};

/**
 * enum rtrs_clt_link_ev - what happened to a client session
 * @RTRS_CLT_LINK_EV_RECONNECTED: a path has connected after all paths were down. The server
 *	may have dropped the session meanwhile. This event is not sent during
 *	rtrs_clt_open(). The callback may wait for permits and submit requests.
 * @RTRS_CLT_LINK_EV_DISCONNECTED: the last path has failed, or the session is being closed,
 *	and every request has completed. The callback must not wait for a reconnect, because
 *	no path connects until it returns.
 */
enum rtrs_clt_link_ev {
	RTRS_CLT_LINK_EV_RECONNECTED,
	RTRS_CLT_LINK_EV_DISCONNECTED,
};

/**
 * struct rtrs_clt_ops - callbacks of a client session
 * @priv: passed to @link_ev
 * @link_ev: reports link events. Calls are serialised, alternate between the
 *	two events, and may sleep.
 */
struct rtrs_clt_ops {
	void *priv;
	void (*link_ev)(void *priv, enum rtrs_clt_link_ev ev);
};

/**
 * enum wait_type - what rtrs_clt_get_permit() does when every permit is taken
 * @RTRS_PERMIT_NOWAIT: return NULL; safe in any context
 * @RTRS_PERMIT_WAIT: sleep until one is free
 * @RTRS_PERMIT_WAIT_KILLABLE: sleep, but return NULL on a fatal signal
 */
enum wait_type {
	RTRS_PERMIT_NOWAIT,
	RTRS_PERMIT_WAIT,
	RTRS_PERMIT_WAIT_KILLABLE,
};

/**
 * enum rtrs_clt_con_type - the connection that a permit's requests use
 * @RTRS_ADMIN_CON: connection 0, which carries no I/O
 * @RTRS_IO_CON: the I/O connection of the CPU that took the permit
 */
enum rtrs_clt_con_type {
	RTRS_ADMIN_CON,
	RTRS_IO_CON,
};

/**
 * struct rtrs_clt_req_ops - completion callback of a request
 * @priv: passed to @conf_fn
 * @conf_fn: receives 0 or a negative errno: the server's, -ECONNABORTED if no
 *	path was left, or -ETIMEDOUT after rtrs_clt_expire() or
 *	rtrs_clt_abandon(). It must not sleep, and may run before the call that
 *	caused it returns. Neither the device nor
 *	the server can reach the request's data any more.
 */
struct rtrs_clt_req_ops {
	void *priv;
	void (*conf_fn)(void *priv, int err);
};

/**
 * struct rtrs_attrs - a client session's limits
 * @queue_depth: the number of permits
 * @max_io_size: maximum data length of a request, in bytes
 * @max_segments: maximum number of scatterlist entries in a request
 */
struct rtrs_attrs {
	u32 queue_depth;
	u32 max_io_size;
	u32 max_segments;
};

struct rtrs_clt_sess *rtrs_clt_open(struct rtrs_clt_ops *ops, const char *name,
				    const struct rtrs_addr *paths, size_t nr_paths, u16 port,
				    size_t pdu_sz, u8 reconnect_delay_sec,
				    s16 max_reconnect_attempts, u32 nr_poll_queues);
void rtrs_clt_close(struct rtrs_clt_sess *clt);
int rtrs_clt_query(struct rtrs_clt_sess *clt, struct rtrs_attrs *attrs);
void rtrs_clt_on_notice(struct rtrs_clt_sess *clt, void (*notice)(void *priv));
u32 rtrs_clt_link_of(const struct rtrs_permit *permit);
void rtrs_clt_set_key(struct rtrs_clt_sess *clt, u32 link, const struct rtrs_path_key *key);
bool rtrs_clt_has_key(struct rtrs_clt_sess *clt);

struct rtrs_permit *rtrs_clt_get_permit(struct rtrs_clt_sess *clt,
					enum rtrs_clt_con_type con_type, enum wait_type wait);
void rtrs_clt_put_permit(struct rtrs_clt_sess *clt, struct rtrs_permit *permit);
void rtrs_clt_set_polled(struct rtrs_clt_sess *clt, struct rtrs_permit *permit,
			 unsigned int index);
void rtrs_clt_set_extent(struct rtrs_permit *permit, const struct rtrs_extent *extent);
void rtrs_clt_set_more(struct rtrs_permit *permit);
void *rtrs_permit_to_pdu(struct rtrs_permit *permit);

int rtrs_clt_request(int dir, struct rtrs_clt_req_ops *ops, struct rtrs_clt_sess *clt,
		     struct rtrs_permit *permit, const struct kvec *vec, size_t nr,
		     size_t data_len, struct scatterlist *sg, unsigned int sg_cnt);
void rtrs_clt_flush(struct rtrs_clt_sess *clt);
void rtrs_clt_expire(struct rtrs_clt_sess *clt, struct rtrs_permit *permit);
void rtrs_clt_abandon(struct rtrs_clt_sess *clt, struct rtrs_permit *permit);
bool rtrs_clt_fail_over(struct rtrs_clt_sess *clt, struct rtrs_permit *permit);
bool rtrs_clt_is_silent(struct rtrs_clt_sess *clt, struct rtrs_permit *permit);
unsigned int rtrs_clt_count_stale(struct rtrs_clt_sess *clt, u32 object, unsigned int *of_object);
int rtrs_clt_rdma_cq_direct(struct rtrs_clt_sess *clt, unsigned int index);

/**
 * enum rtrs_srv_link_ev - what happened to a server session
 * @RTRS_SRV_LINK_EV_CONNECTED: its first path is about to carry requests. The
 *	callback's priv is NULL, and a non-zero result refuses the path.
 * @RTRS_SRV_LINK_EV_DISCONNECTED: its last path is gone and every request has
 *	been answered
 */
enum rtrs_srv_link_ev {
	RTRS_SRV_LINK_EV_CONNECTED,
	RTRS_SRV_LINK_EV_DISCONNECTED,
};

/**
 * struct rtrs_srv_ops - callbacks and options of a server
 * @rdma_ev: receives a request, and may sleep. 0 promises one call of
 *	rtrs_srv_resp_rdma(); an error is sent to the client instead. Both
 *	buffers last until the response. The data is page-aligned, physically
 *	contiguous and directly mapped. The user message is unaligned, and the
 *	client may still be able to change it: copy it before checking it.
 * @link_ev: reports link events. Calls for one session are serialised and may
 *	sleep.
 * @admit: optional, and may sleep. Called with the client's address for each connect
 *	request, before anything is allocated for it. A negative errno rejects the request
 *	and is returned to the client's caller. On RoCE it is called twice: with the address
 *	that the client claims, and with the address of its GID.
 * @extent: optional. Fills in the zeroed extent of a request from its user
 *	message. With it, a request waits only for those of a closed path that
 *	it overlaps; without it, for all of them.
 * @orphaned: optional, and may sleep. Called if requests are still unanswered some seconds
 *	after the session lost its last path. The client can no longer rejoin the session,
 *	and its name is released on return. From then on the user must keep a new session's
 *	requests from overtaking the old ones. DISCONNECTED still follows.
 * @join: optional, and may sleep. Called with the same addresses as @admit, once the path's
 *	session is known and before the path carries a request. A negative errno closes the
 *	path.
 * @share_names: accept a client whose session name is already in use, instead of refusing
 *	it. The two sessions stay separate and get different labels.
 */
struct rtrs_srv_ops {
	int (*rdma_ev)(void *priv, struct rtrs_srv_op *op, void *data, size_t data_len,
		       const void *usr, size_t usr_len);
	int (*link_ev)(struct rtrs_srv_sess *srv, enum rtrs_srv_link_ev ev, void *priv);
	int (*admit)(const struct sockaddr *client);
	void (*extent)(const void *usr, size_t usr_len, struct rtrs_extent *extent);
	void (*orphaned)(void *priv);
	int (*join)(void *priv, const struct sockaddr *client);
	bool share_names;
};

/* Room for a session's name, a dot, a number and a NUL */
#define RTRS_LABEL_SIZE	266

/**
 * struct rtrs_srv_attrs - identifies the client of a server session
 * @uuid: chosen by the client when it opens the session, and kept when it reconnects
 * @local: every path comes from this kernel's own RTRS client, and not from another
 *	host or from a process
 * @label: the session's directory in sysfs: its name, followed by ``.NUMBER`` if
 *	another session had that name first
 */
struct rtrs_srv_attrs {
	uuid_t uuid;
	bool local;
	char label[RTRS_LABEL_SIZE];
};

struct rtrs_srv_ctx *rtrs_srv_open(struct rtrs_srv_ops *ops, u16 port);
void rtrs_srv_close(struct rtrs_srv_ctx *ctx);
bool rtrs_srv_resp_rdma(struct rtrs_srv_op *op, int status);
void rtrs_srv_set_sess_priv(struct rtrs_srv_sess *srv, void *priv);
int rtrs_srv_get_path_name(struct rtrs_srv_sess *srv, char *name, size_t len);
void rtrs_srv_query(struct rtrs_srv_sess *srv, struct rtrs_srv_attrs *attrs);
int rtrs_srv_get_queue_depth(struct rtrs_srv_sess *srv);
void rtrs_srv_notify(struct rtrs_srv_sess *srv);
int rtrs_srv_set_key(struct rtrs_srv_op *op, const struct rtrs_path_key *key);

#endif /* RTRS_H */
