/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A shared secret, and the proofs of a three-pass mutual authentication: each
 * side sends a nonce, and an HMAC-SHA-256 that covers both.
 *
 * The secret is a "logon" key, which userspace cannot read back. It is copied into
 * the transform when it is named, so proving allocates nothing and loads no module:
 * swap may be waiting for the reconnect.
 */
#ifndef RNBD_SECRET_H
#define RNBD_SECRET_H

#include <crypto/algapi.h>
#include <crypto/hash.h>
#include <keys/user-type.h>
#include <linux/slab.h>

#include "common.h"
#include "rtrs.h"

/* Keeps other subsystems' keys from being used. */
#define RNBD_KEY_PREFIX		"rnbd:"
#define RNBD_KEY_SYNTAX		"the name of a logon key, which starts with " RNBD_KEY_PREFIX
#define RNBD_MIN_SECRET		16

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

/* Searches the calling process's keyrings. */
static inline struct rnbd_secret *rnbd_secret_find(const char *name)
{
	struct rnbd_secret *secret = kzalloc(sizeof(*secret), GFP_KERNEL);
	int err;

	if (!secret)
		return ERR_PTR(-ENOMEM);
	strscpy(secret->name, name, sizeof(secret->name));
	secret->key = request_key(&key_type_logon, name, NULL);
	err = PTR_ERR_OR_ZERO(secret->key);
	if (!err) {
		secret->hmac = crypto_alloc_shash("hmac(sha256)", 0, 0);
		err = PTR_ERR_OR_ZERO(secret->hmac) ?: rnbd_secret_set_key(secret);
	}
	if (!err)
		return secret;

	pr_err("key: %s needs hmac(sha256), and a logon key of %d bytes or more: %pe\n",
	       name, RNBD_MIN_SECRET, ERR_PTR(err));
	rnbd_secret_free(secret);
	return ERR_PTR(err);
}

/* Each use of the secret has a @label of its own. @rsp may be NULL. */
static inline int rnbd_secret_mac(const struct rnbd_secret *secret, const char *label,
				  const char *session, const struct rnbd_wire_auth_open *msg,
				  const struct rnbd_wire_open_rsp *rsp, u8 proof[RNBD_PROOF_SIZE])
{
	SHASH_DESC_ON_STACK(desc, secret->hmac);
	int err;

	desc->tfm = secret->hmac;
	err = key_validate(secret->key) ?:
	      crypto_shash_init(desc) ?:
	      crypto_shash_update(desc, label, strlen(label) + 1) ?:
	      crypto_shash_update(desc, session, strlen(session) + 1) ?:
	      crypto_shash_update(desc, (const u8 *)msg, offsetof(typeof(*msg), proof)) ?:
	      (rsp ? crypto_shash_update(desc, (const u8 *)rsp, sizeof(*rsp)) : 0) ?:
	      crypto_shash_final(desc, proof);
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

/* The client's proof has no @rsp, and the server's has. */
static inline int rnbd_secret_prove(const struct rnbd_secret *secret, const char *session,
				    const struct rnbd_wire_auth_open *msg,
				    const struct rnbd_wire_open_rsp *rsp,
				    u8 proof[RNBD_PROOF_SIZE])
{
	return rnbd_secret_mac(secret, rsp ? "RNBD server" : "RNBD client", session, msg, rsp,
			       proof);
}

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

/* For a "key" file. Empty text gives NULL. The log never repeats it: it may be the secret. */
static inline struct rnbd_secret *rnbd_secret_from_text(const char *text, size_t len)
{
	char copy[RNBD_NAME_SIZE + 2], *name;

	if (strscpy(copy, text, sizeof(copy)) >= 0 && !rnbd_hides_text(text, len)) {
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
