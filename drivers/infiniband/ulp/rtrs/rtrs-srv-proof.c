// SPDX-License-Identifier: GPL-2.0-only
/* Path authentication on the server. With a key, the session's UUID is not enough to join it. */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "rtrs-srv-priv.h"

/**
 * rtrs_srv_check_proof() - authenticate a path whose info request has arrived
 * @path: the path
 *
 * Return: 0, or -EKEYREJECTED, which has failed the link.
 */
int rtrs_srv_check_proof(struct rtrs_srv_path *path)
{
	struct rtrs_srv_sess *sess = path->sess;
	struct rtrs_challenge challenge = { .sess_uuid = sess->uuid, .path_uuid = path->uuid };
	struct rtrs_wire_proof msg;

	memcpy(&msg, path->info_req.cpu + sizeof(struct rtrs_wire_info_req), sizeof(msg));
	memcpy(challenge.server_nonce, path->nonce, RTRS_NONCE_SIZE);
	memcpy(challenge.client_nonce, msg.nonce, RTRS_NONCE_SIZE);

	scoped_guard(spinlock_irq, &sess->lock) {
		/* If the session gets a key after this, rtrs_srv_set_key() ends the path. */
		if (!sess->has_key)
			return 0;
		path->has_proof = path->info_len == path->info_req.size &&
			msg.proof == rtrs_prove(&sess->key, &challenge, RTRS_CLIENT_PROVES);
		path->proof = rtrs_prove(&sess->key, &challenge, RTRS_SERVER_PROVES);
	}
	if (path->has_proof)
		return 0;
	return rtrs_link_abort(&path->link, -EKEYREJECTED,
			       "the client did not prove the session key");
}

/**
 * rtrs_srv_set_key() - require new paths of a session to authenticate with a key
 * @op: the unanswered request that authenticated the client
 * @key: copied; the client must pass the same to rtrs_clt_set_key()
 *
 * All paths except that of @op are closed, and start no more requests. The real client
 * reconnects them and proves that it has the key.
 *
 * Context: Process context. Calls for one session must not overlap.
 * Return: 0, or -ECONNABORTED if the path of @op has been closed. Nothing has changed then.
 */
int rtrs_srv_set_key(struct rtrs_srv_op *op, const struct rtrs_path_key *key)
{
	struct rtrs_link *kept = container_of(op, struct rtrs_srv_chunk, op)->con->con.link;
	struct rtrs_srv_sess *sess = to_srv_path(kept)->sess;
	struct rtrs_srv_path *path;

	scoped_guard(spinlock_irq, &sess->lock) {
		if (rtrs_link_error(kept))
			return -ECONNABORTED;
		sess->key = *key;
		sess->has_key = true;
	}

	guard(rcu)();
	list_for_each_entry_rcu(path, &sess->paths, entry)
		if (&path->link != kept)
			rtrs_link_fail(&path->link, -EKEYEXPIRED);
	return 0;
}
EXPORT_SYMBOL(rtrs_srv_set_key);
