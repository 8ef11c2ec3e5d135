// SPDX-License-Identifier: GPL-2.0-only
/*
 * Per-client secrets, and the server's side of authentication.
 *
 * Once an export has a secret for any one client, every client must authenticate.
 * Removing a client's own secret therefore locks that client out, unless it also knows
 * the export's shared secret.
 */

#include "srv.h"

#include <linux/cleanup.h>

struct rnbd_srv_secrets {
	unsigned int count;
	struct {
		struct rnbd_srv_network network;
		struct rnbd_secret *secret;
	} rules[RNBD_SRV_MAX_NETWORKS];
};

/**
 * rnbd_srv_secrets_free() - free the result of rnbd_srv_parse_secrets()
 * @secrets: the secrets, or NULL
 */
void rnbd_srv_secrets_free(struct rnbd_srv_secrets *secrets)
{
	for (unsigned int i = 0; secrets && i < secrets->count; i++)
		rnbd_secret_free(secrets->rules[i].secret);
	kfree(secrets);
}

/* A malformed rule is never logged, because the user may have typed the secret itself. */
static int rnbd_srv_add_secret(struct rnbd_srv_secrets *secrets, char *rule)
{
	const char *address = strsep(&rule, " \t");
	const char *name = skip_spaces(rule ?: "");
	struct rnbd_srv_network net;
	struct rnbd_secret *secret;

	if (rnbd_srv_parse_network(address, &net) || !rnbd_is_key_name(name)) {
		pr_err("client_keys: expected ADDRESS[/BITS], and " RNBD_KEY_SYNTAX "\n");
		return -EINVAL;
	}
	for (unsigned int i = 0; i < secrets->count; i++) {
		if (rnbd_srv_network_equal(&secrets->rules[i].network, &net))
			return rnbd_refuse_value("client_keys", address, strlen(address),
						 "a network that is not listed twice");
	}
	if (secrets->count == ARRAY_SIZE(secrets->rules)) {
		pr_err("client_keys: more than %u entries\n", secrets->count);
		return -EINVAL;
	}
	secret = rnbd_secret_find(name);
	if (IS_ERR(secret))
		return PTR_ERR(secret);
	secrets->rules[secrets->count].network = net;
	secrets->rules[secrets->count++].secret = secret;
	return 0;
}

/**
 * rnbd_srv_parse_secrets() - parse the client_keys attribute, and look up its keys
 * @text: "NETWORK KEY" rules, separated by commas or newlines
 *
 * Return: the secrets, NULL if @text has no rules, or an ERR_PTR().
 */
struct rnbd_srv_secrets *rnbd_srv_parse_secrets(const char *text)
{
	char *copy __free(kfree) = kstrdup(text, GFP_KERNEL);
	struct rnbd_srv_secrets *secrets = kzalloc(sizeof(*secrets), GFP_KERNEL);
	int err = secrets && copy ? 0 : -ENOMEM;
	char *rest = copy, *rule;

	while (!err && (rule = strsep(&rest, ",\n"))) {
		rule = strim(rule);
		if (*rule)
			err = rnbd_srv_add_secret(secrets, rule);
	}
	if (!err && secrets->count)
		return secrets;
	rnbd_srv_secrets_free(secrets);
	return err ? ERR_PTR(err) : NULL;
}

/**
 * rnbd_srv_print_secrets() - format the networks and key names, one rule on each line
 * @secrets: the secrets, or NULL
 * @buf: the output buffer
 * @size: the size of @buf
 *
 * Return: the number of characters written.
 */
int rnbd_srv_print_secrets(const struct rnbd_srv_secrets *secrets, char *buf, size_t size)
{
	int len = 0;

	for (unsigned int i = 0; secrets && i < secrets->count; i++) {
		len += rnbd_srv_print_network(&secrets->rules[i].network, buf + len, size - len);
		len += scnprintf(buf + len, size - len, " %s\n", secrets->rules[i].secret->name);
	}
	return len;
}

/*
 * Returns the secret of the rule with the longest prefix that matches @addr. If no rule
 * matches, returns the export's shared secret, which may be NULL.
 */
static const struct rnbd_secret *rnbd_srv_secret_of(const struct rnbd_srv_export *export,
						    const struct in6_addr *addr)
{
	const struct rnbd_srv_secrets *secrets = export->client_secrets;
	const struct rnbd_secret *secret = export->secret;
	unsigned int longest = 0;

	lockdep_assert_held(&rnbd_srv_disks_lock);
	for (unsigned int i = 0; secrets && i < secrets->count; i++) {
		const struct rnbd_srv_network *net = &secrets->rules[i].network;

		if (net->prefix_len >= longest && rnbd_srv_network_has(net, addr)) {
			longest = net->prefix_len;
			secret = secrets->rules[i].secret;
		}
	}
	return secret;
}

/**
 * rnbd_srv_shares_secret() - check that an address needs the same secret as its session
 * @export: the export
 * @sess: the session
 * @addr: an address of the session, or one that wants to join it
 *
 * Context: The caller holds rnbd_srv_disks_lock.
 * Return: true if @addr has the same secret as the session's first address.
 */
bool rnbd_srv_shares_secret(const struct rnbd_srv_export *export,
			    const struct rnbd_srv_session *sess, const struct in6_addr *addr)
{
	const struct rnbd_secret *first = rnbd_srv_secret_of(export, &sess->addresses[0]);
	const struct rnbd_secret *other = rnbd_srv_secret_of(export, addr);

	return first && other ? !strcmp(first->name, other->name) : first == other;
}

/*
 * Returns the secret with which the session must authenticate, or NULL if the export
 * needs none. Returns ERR_PTR(-ENOKEY) if the export needs a secret, but no single
 * secret covers all the session's addresses.
 */
static const struct rnbd_secret *rnbd_srv_find_secret(const struct rnbd_srv_export *export,
						      const struct rnbd_srv_session *sess)
{
	if (!export->client_secrets)
		return export->secret;
	for (unsigned int i = 1; i < sess->nr_addresses; i++)
		if (!rnbd_srv_shares_secret(export, sess, &sess->addresses[i]))
			return ERR_PTR(-ENOKEY);
	return rnbd_srv_secret_of(export, &sess->addresses[0]) ?: ERR_PTR(-ENOKEY);
}

/**
 * rnbd_srv_check_proof() - authenticate the client that has sent an OPEN or an
 *	AUTH_OPEN
 * @export: the export
 * @sess: the session
 * @cmd: the decoded message
 *
 * Context: The caller holds rnbd_srv_disks_lock.
 * Return: 0, -ENOKEY if the client has not used a required secret, -EKEYREJECTED if its
 * proof is wrong, -EPROTONOSUPPORT if it sent a proof although the export has no
 * secret, or the error of a revoked or expired key.
 */
int rnbd_srv_check_proof(const struct rnbd_srv_export *export, const struct rnbd_srv_session *sess,
			 const struct rnbd_srv_admin_cmd *cmd)
{
	const struct rnbd_secret *secret = rnbd_srv_find_secret(export, sess);
	int err;

	if (IS_ERR(secret)) {
		rnbd_srv_log(warn, sess,
			     "export %s has no single secret for all addresses of this session; see rnbdctl export --client-secret\n",
			     export->name);
		return PTR_ERR(secret);
	}
	if (cmd->type != RNBD_MSG_AUTH_OPEN) {
		if (secret)
			rnbd_srv_log(warn, sess,
				     "export %s needs a secret, but the client sent none\n",
				     export->name);
		return secret ? -ENOKEY : 0;
	}
	if (!secret)
		return -EPROTONOSUPPORT;
	err = rnbd_secret_verify(secret, sess->name, &cmd->auth, NULL, cmd->auth.proof);
	if (err || secret == export->secret || sess->has_path_key ||
	    (cmd->flags & RNBD_OPEN_NEW_PATH_KEY))
		return err;

	/* Without a path key, another client could join this session and use its access. */
	rnbd_srv_log(warn, sess,
		     "a per-client secret for export %s needs path authentication; upgrade the client\n",
		     export->name);
	return -ENOKEY;
}

/**
 * rnbd_srv_is_authenticated() - check whether a handle's authentication is still
 *	sufficient
 * @handle: a handle of an export
 *
 * Replacing a secret does not affect the result, so that secrets can be rotated.
 *
 * Context: The caller holds rnbd_srv_disks_lock.
 * Return: false if the export now requires a kind of secret that the client has not
 * used.
 */
bool rnbd_srv_is_authenticated(const struct rnbd_srv_handle *handle)
{
	const struct rnbd_secret *secret = rnbd_srv_find_secret(handle->export, handle->sess);

	if (IS_ERR_OR_NULL(secret))
		return !secret;
	if (secret == handle->export->secret)
		return handle->proved == RNBD_PROVED_SHARED;
	return handle->proved != RNBD_PROVED_NOTHING;
}

/**
 * rnbd_srv_record_proof() - record the kind of secret with which a client has
 *	authenticated
 * @handle: a handle whose OPEN has passed rnbd_srv_check_proof()
 *
 * Context: The caller still holds rnbd_srv_disks_lock.
 */
void rnbd_srv_record_proof(struct rnbd_srv_handle *handle)
{
	const struct rnbd_secret *secret = rnbd_srv_find_secret(handle->export, handle->sess);

	if (!secret)
		handle->proved = RNBD_PROVED_NOTHING;
	else if (secret == handle->export->secret)
		handle->proved = RNBD_PROVED_SHARED;
	else
		handle->proved = RNBD_PROVED_OWN;
}

/**
 * rnbd_srv_prove() - add the server's proof to the reply to an AUTH_OPEN
 * @handle: the handle
 * @cmd: the decoded AUTH_OPEN
 * @rsp: the otherwise complete reply
 *
 * The secret may have changed since the client's proof was checked. That check is
 * repeated here, so that the server never sends a proof for a secret that the client
 * does not know.
 *
 * Return: 0 or a negative errno.
 */
int rnbd_srv_prove(const struct rnbd_srv_handle *handle, const struct rnbd_srv_admin_cmd *cmd,
		   struct rnbd_wire_auth_open_rsp *rsp)
{
	const struct rnbd_srv_session *sess = handle->sess;
	int err;

	guard(mutex)(&rnbd_srv_disks_lock);
	err = rnbd_srv_check_proof(handle->export, sess, cmd);
	if (err)
		return err;
	return rnbd_secret_prove(rnbd_srv_find_secret(handle->export, sess), sess->name, &cmd->auth,
				 &rsp->open, rsp->proof);
}

/**
 * rnbd_srv_set_path_key() - make the session's paths authenticate, if the client asked
 *	for it
 * @handle: the handle that is being opened
 * @cmd: the decoded OPEN or AUTH_OPEN
 *
 * This closes the session's other paths. It must be the last step of an OPEN that can
 * fail, because the client installs the same key only after a successful reply.
 *
 * Return: 0 or a negative errno.
 */
int rnbd_srv_set_path_key(const struct rnbd_srv_handle *handle,
			  const struct rnbd_srv_admin_cmd *cmd)
{
	struct rnbd_srv_session *sess = handle->sess;
	struct rtrs_path_key key;
	int err;

	if (cmd->type != RNBD_MSG_AUTH_OPEN || !(cmd->flags & RNBD_OPEN_NEW_PATH_KEY))
		return 0;
	mutex_lock(&rnbd_srv_disks_lock);
	err = rnbd_srv_check_proof(handle->export, sess, cmd);
	if (!err)
		err = rnbd_secret_derive(rnbd_srv_find_secret(handle->export, sess), sess->name,
					 &cmd->auth, &key);
	mutex_unlock(&rnbd_srv_disks_lock);
	if (!err)
		err = rtrs_srv_set_key(cmd->op, &key);
	if (!err)
		sess->has_path_key = true;
	memzero_explicit(&key, sizeof(key));
	return err;
}
