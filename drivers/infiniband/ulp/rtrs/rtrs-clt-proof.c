// SPDX-License-Identifier: GPL-2.0-only
/*
 * A session's key. While one path is up, another joins only if its server proves the key.
 *
 * A server that has forgotten the session has no key either. So after the last path has
 * fallen, and the user has been told, any link is accepted and the key is dropped. The user
 * must then find out again who the server is.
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

/* Returns whether there is a proof to send with the info request. */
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

/* For a link that is set up, and is about to carry requests. */
int rtrs_clt_admit_link(struct rtrs_clt_link *cl)
{
	struct rtrs_clt_sess *sess = cl->path->sess;

	lockdep_assert_held(&sess->lock);
	if (sess->key_id && cl->key_id != sess->key_id) {
		if (sess->nr_connected) {
			rtrs_err(&cl->link, "its server has not proved that it is the session's");
			return -EKEYREJECTED;
		}
		sess->key_id = 0;
	}
	if (cl->limits.has_nonce)
		cl->id = rtrs_clt_next_id(sess);
	return 0;
}

/**
 * rtrs_clt_link_of() - name the link that has answered a request
 * @permit: of a request that has succeeded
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
 * rtrs_clt_set_key() - make every further path of a session prove a key
 * @clt: the session
 * @link: from rtrs_clt_link_of(), for a request whose answer has shown who the server is
 * @key: copied; the server has passed the same to rtrs_srv_set_key()
 *
 * Every other path is ended, and comes back if its server proves the key. The key lasts until
 * the server has forgotten the session. With a server that knows no proofs, nothing happens.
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
 * rtrs_clt_has_key() - whether a session's paths prove a key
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
