// SPDX-License-Identifier: GPL-2.0-only
/*
 * Path authentication on the client. While a session has a key and a connected path, a new
 * path is accepted only if its server proves that it has the key.
 *
 * A server that has dropped the session no longer has the key. So once all paths are down
 * and the user has been told, any link is accepted and the key is discarded. The user must
 * then authenticate the server again.
 */

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/random.h>

#include "rtrs-clt.h"

static u32 rtrs_clt_next_id(struct rtrs_clt_sess *sess)
{
	lockdep_assert_held(&sess->lock);
	sess->last_id = sess->last_id + 1 ?: 1;
	return sess->last_id;
}

/**
 * rtrs_clt_prove() - compute the proofs for a link's info exchange
 * @cl: the link
 * @msg: receives the client's nonce and proof
 * @expected: receives the proof that the server must send
 *
 * Return: true if @msg is to be appended to the info request.
 */
bool rtrs_clt_prove(struct rtrs_clt_link *cl, struct rtrs_wire_proof *msg,
		    struct rtrs_clt_expected *expected)
{
	struct rtrs_clt_sess *sess = cl->path->sess;
	struct rtrs_challenge challenge = { .sess_uuid = sess->uuid, .path_uuid = cl->path->uuid };

	get_random_bytes(msg->nonce, RTRS_NONCE_SIZE);
	memcpy(challenge.server_nonce, cl->limits.nonce, RTRS_NONCE_SIZE);
	memcpy(challenge.client_nonce, msg->nonce, RTRS_NONCE_SIZE);

	guard(spinlock_irq)(&sess->lock);
	if (!sess->key_id || !cl->limits.has_nonce)
		return false;
	msg->proof = rtrs_prove(&sess->key, &challenge, RTRS_CLIENT_PROVES);
	expected->proof = rtrs_prove(&sess->key, &challenge, RTRS_SERVER_PROVES);
	expected->key_id = sess->key_id;
	return true;
}

/**
 * rtrs_clt_admit_link() - check a new link's authentication before it carries requests
 * @cl: the link
 *
 * Context: The session's lock is held.
 * Return: 0, or -EKEYREJECTED.
 */
int rtrs_clt_admit_link(struct rtrs_clt_link *cl)
{
	struct rtrs_clt_sess *sess = cl->path->sess;

	lockdep_assert_held(&sess->lock);
	if (sess->key_id && cl->key_id != sess->key_id) {
		if (sess->nr_connected) {
			rtrs_err(&cl->link, "the server did not prove the session key");
			return -EKEYREJECTED;
		}
		sess->key_id = 0;
	}
	if (cl->limits.has_nonce)
		cl->id = rtrs_clt_next_id(sess);
	return 0;
}

/**
 * rtrs_clt_link_of() - identify the link that answered a request
 * @permit: the permit of a request that has succeeded
 *
 * Context: Any.
 * Return: a value for rtrs_clt_set_key().
 */
u32 rtrs_clt_link_of(const struct rtrs_permit *permit)
{
	return permit->last_link;
}
EXPORT_SYMBOL(rtrs_clt_link_of);

/**
 * rtrs_clt_set_key() - require new paths of a session to authenticate with a key
 * @clt: the session
 * @link: from rtrs_clt_link_of(), for the request that authenticated the server
 * @key: copied; the server has passed the same to rtrs_srv_set_key()
 *
 * Every other path is closed, and reconnects if its server proves the key. The key is used
 * until the server drops the session. If the server does not support path authentication,
 * nothing happens.
 *
 * Context: Process context.
 */
void rtrs_clt_set_key(struct rtrs_clt_sess *clt, u32 link, const struct rtrs_path_key *key)
{
	struct rtrs_clt_path *path;
	u32 key_id;

	if (!link)
		return;
	spin_lock_irq(&clt->lock);
	key_id = rtrs_clt_next_id(clt);
	clt->key_id = key_id;
	clt->key = *key;
	spin_unlock_irq(&clt->lock);

	guard(rcu)();
	list_for_each_entry_rcu(path, &clt->paths, entry) {
		struct rtrs_clt_link *cl = rtrs_clt_live_link(path);

		if (cl && cl->id != link && cl->key_id != key_id)
			rtrs_link_fail(&cl->link, -EKEYEXPIRED);
	}
}
EXPORT_SYMBOL(rtrs_clt_set_key);

/**
 * rtrs_clt_has_key() - check whether a session authenticates its paths
 * @clt: the session
 *
 * Context: Any.
 * Return: false before rtrs_clt_set_key(), and once the key has been dropped.
 */
bool rtrs_clt_has_key(struct rtrs_clt_sess *clt)
{
	return READ_ONCE(clt->key_id);
}
EXPORT_SYMBOL(rtrs_clt_has_key);
