/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Shared secrets and three-pass mutual authentication. Each side sends a nonce, and a
 * proof: an HMAC-SHA-256 that covers both nonces.
 *
 * The secret is a "logon" key, which userspace cannot read back. It is copied into the
 * HMAC transform when the administrator names the key. Computing a proof therefore
 * allocates no memory and loads no module, which matters when swap I/O is waiting for
 * the reconnect.
 */
#ifndef RNBD_SECRET_H
#define RNBD_SECRET_H

#include <crypto/algapi.h>
#include <crypto/hash.h>
#include <keys/user-type.h>
#include <linux/slab.h>

#include "common.h"
#include "rtrs.h"

/* Requiring this prefix keeps RNBD from using another subsystem's keys. */
#define RNBD_KEY_PREFIX		"rnbd:"
#define RNBD_KEY_SYNTAX		"the name of a logon key, which starts with " RNBD_KEY_PREFIX
#define RNBD_MIN_SECRET		16

/**
 * struct rnbd_secret - a shared secret that is ready for use
 * @key: the logon key, kept so that its revocation or expiry is noticed
 * @hmac: an hmac(sha256) transform, keyed with the secret
 * @name: the key's description
 */
struct rnbd_secret {
	struct key *key;
	struct crypto_shash *hmac;
	char name[RNBD_NAME_SIZE];
};

static inline bool rnbd_is_key_name(const char *name)
{
	return rnbd_is_plain_name(name) && str_has_prefix(name, RNBD_KEY_PREFIX);
}

#if IS_ENABLED(CONFIG_KEYS) && IS_REACHABLE(CONFIG_CRYPTO_HASH)

static inline int rnbd_secret_set_key(struct rnbd_secret *secret)
{
	const struct user_key_payload *payload;
	int err;

	down_read(&secret->key->sem);
	payload = user_key_payload_locked(secret->key);
	if (!payload)
		err = -EKEYREVOKED;
	else if (payload->datalen < RNBD_MIN_SECRET)
		err = -EINVAL;
	else
		err = crypto_shash_setkey(secret->hmac, payload->data, payload->datalen);
	up_read(&secret->key->sem);
	return err;
}

static inline void rnbd_secret_free(struct rnbd_secret *secret)
{
	if (!secret)
		return;
	if (!IS_ERR_OR_NULL(secret->hmac))
		crypto_free_shash(secret->hmac);
	if (!IS_ERR(secret->key))
		key_put(secret->key);
	kfree(secret);
}

/**
 * rnbd_secret_find() - look up a logon key in the calling process's keyrings
 * @name: the key's description
 *
 * Return: a secret for the caller to release with rnbd_secret_free(), or an ERR_PTR().
 */
static inline struct rnbd_secret *rnbd_secret_find(const char *name)
{
	struct rnbd_secret *secret = kzalloc(sizeof(*secret), GFP_KERNEL);
	int err;

	if (!secret)
		return ERR_PTR(-ENOMEM);
	strscpy(secret->name, name, sizeof(secret->name));
	secret->key = request_key(&key_type_logon, name, NULL);
	if (IS_ERR(secret->key)) {
		err = PTR_ERR(secret->key);
		goto free_secret;
	}
	secret->hmac = crypto_alloc_shash("hmac(sha256)", 0, 0);
	if (IS_ERR(secret->hmac)) {
		err = PTR_ERR(secret->hmac);
		goto free_secret;
	}
	err = rnbd_secret_set_key(secret);
	if (err)
		goto free_secret;
	return secret;

free_secret:
	pr_err("key: %s needs hmac(sha256), and a logon key of %d bytes or more: %pe\n",
	       name, RNBD_MIN_SECRET, ERR_PTR(err));
	rnbd_secret_free(secret);
	return ERR_PTR(err);
}

/*
 * Computes the HMAC of @label, @session, @msg without its proof, and @rsp unless that
 * is NULL. Each use of the secret has its own @label, so that one result cannot be
 * replayed as another.
 */
static inline int rnbd_secret_mac(const struct rnbd_secret *secret, const char *label,
				  const char *session, const struct rnbd_wire_auth_open *msg,
				  const struct rnbd_wire_open_rsp *rsp, u8 proof[RNBD_PROOF_SIZE])
{
	SHASH_DESC_ON_STACK(desc, secret->hmac);
	int err;

	err = key_validate(secret->key);
	if (err)
		return err;

	desc->tfm = secret->hmac;
	err = crypto_shash_init(desc);
	if (!err)
		err = crypto_shash_update(desc, label, strlen(label) + 1);
	if (!err)
		err = crypto_shash_update(desc, session, strlen(session) + 1);
	if (!err)
		err = crypto_shash_update(desc, (const u8 *)msg, offsetof(typeof(*msg), proof));
	if (!err && rsp)
		err = crypto_shash_update(desc, (const u8 *)rsp, sizeof(*rsp));
	if (!err)
		err = crypto_shash_final(desc, proof);
	shash_desc_zero(desc);
	return err;
}

#else

static inline void rnbd_secret_free(struct rnbd_secret *secret) {}

static inline struct rnbd_secret *rnbd_secret_find(const char *name)
{
	pr_err("key: this kernel lacks CONFIG_KEYS or CONFIG_CRYPTO_HMAC\n");
	return ERR_PTR(-EOPNOTSUPP);
}

static inline int rnbd_secret_mac(const struct rnbd_secret *secret, const char *label,
				  const char *session, const struct rnbd_wire_auth_open *msg,
				  const struct rnbd_wire_open_rsp *rsp, u8 *proof)
{
	return -EOPNOTSUPP;
}

#endif

/**
 * rnbd_secret_prove() - compute the client's or the server's proof
 * @secret: the shared secret
 * @session: the session name
 * @msg: the AUTH_OPEN message
 * @rsp: the reply, for the server's proof; NULL for the client's proof
 * @proof: receives the proof
 *
 * Return: 0 or a negative errno.
 */
static inline int rnbd_secret_prove(const struct rnbd_secret *secret, const char *session,
				    const struct rnbd_wire_auth_open *msg,
				    const struct rnbd_wire_open_rsp *rsp,
				    u8 proof[RNBD_PROOF_SIZE])
{
	return rnbd_secret_mac(secret, rsp ? "RNBD server" : "RNBD client", session, msg, rsp,
			       proof);
}

/**
 * rnbd_secret_verify() - check the peer's proof
 * @secret: the shared secret
 * @session: the session name
 * @msg: the AUTH_OPEN message
 * @rsp: the reply, for the server's proof; NULL for the client's proof
 * @proof: the proof that the peer sent
 *
 * Return: 0, -EKEYREJECTED if the proof is wrong, or another negative errno.
 */
static inline int rnbd_secret_verify(const struct rnbd_secret *secret, const char *session,
				     const struct rnbd_wire_auth_open *msg,
				     const struct rnbd_wire_open_rsp *rsp,
				     const u8 proof[RNBD_PROOF_SIZE])
{
	u8 right[RNBD_PROOF_SIZE];
	int err = rnbd_secret_prove(secret, session, msg, rsp, right);

	if (!err && crypto_memneq(right, proof, sizeof(right)))
		err = -EKEYREJECTED;
	memzero_explicit(right, sizeof(right));
	return err;
}

/**
 * rnbd_secret_derive() - derive the key that authenticates a session's RTRS paths
 * @secret: the shared secret
 * @session: the session name
 * @msg: a successful AUTH_OPEN, whose nonces make the key unique
 * @key: receives the key
 *
 * Return: 0 or a negative errno.
 */
static inline int rnbd_secret_derive(const struct rnbd_secret *secret, const char *session,
				     const struct rnbd_wire_auth_open *msg,
				     struct rtrs_path_key *key)
{
	u8 mac[RNBD_PROOF_SIZE] = {};
	int err = rnbd_secret_mac(secret, "RNBD paths", session, msg, NULL, mac);

	memcpy(key->bytes, mac, sizeof(key->bytes));
	memzero_explicit(mac, sizeof(mac));
	return err;
}

/**
 * rnbd_secret_from_text() - look up the key whose name was written to a "key" attribute
 * @text: the written text. It is never logged, in case the user wrote the secret
 *	itself.
 * @len: the length of @text
 *
 * Return: the secret, NULL if @text is empty, or an ERR_PTR().
 */
static inline struct rnbd_secret *rnbd_secret_from_text(const char *text, size_t len)
{
	char copy[RNBD_NAME_SIZE + 2], *name;

	if (strscpy(copy, text, sizeof(copy)) >= 0 && !rnbd_has_embedded_nul(text, len)) {
		name = strim(copy);
		if (!*name)
			return NULL;
		if (rnbd_is_key_name(name))
			return rnbd_secret_find(name);
	}
	pr_err("key: expected " RNBD_KEY_SYNTAX "\n");
	return ERR_PTR(-EINVAL);
}

#endif /* RNBD_SECRET_H */
