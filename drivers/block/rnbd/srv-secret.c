// SPDX-License-Identifier: GPL-2.0-only
/*
 * The secrets that an export's clients have for themselves, and which secret a session must
 * prove. Once any client has its own, none gets in without a secret. So taking one client's
 * away shuts it out, unless it also has the export's shared secret.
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

void rnbd_srv_secrets_free(struct rnbd_srv_secrets *secrets)
{
	for (unsigned int i = 0; secrets && i < secrets->count; i++)
		rnbd_secret_free(secrets->rules[i].secret);
	kfree(secrets);
}

/* The log never repeats a wrong rule, since it may hold the secret itself. */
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
						 "each network once");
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

/* Takes "NETWORK KEY" rules, with commas or line ends between them. No rule gives NULL. */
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

int rnbd_srv_print_secrets(const struct rnbd_srv_secrets *secrets, char *buf, size_t size)
{
	int len = 0;

	for (unsigned int i = 0; secrets && i < secrets->count; i++) {
		len += rnbd_srv_print_network(&secrets->rules[i].network, buf + len, size - len);
		len += scnprintf(buf + len, size - len, " %s\n", secrets->rules[i].secret->name);
	}
	return len;
}

/* The longest prefix decides. An address that none matches has the shared secret, if any. */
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

/* Whether @addr has the same secret as the session's first address. */
bool rnbd_srv_shares_secret(const struct rnbd_srv_export *export,
			    const struct rnbd_srv_session *sess, const struct in6_addr *addr)
{
	const struct rnbd_secret *first = rnbd_srv_secret_of(export, &sess->addresses[0]);
	const struct rnbd_secret *other = rnbd_srv_secret_of(export, addr);

	return first && other ? !strcmp(first->name, other->name) : first == other;
}

/*
 * Returns the secret that the session must prove, NULL if the export needs none, or
 * ERR_PTR(-ENOKEY) if it needs one and the session's addresses do not all have the same.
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

/* Judges the proof in an OPEN or an AUTH_OPEN, or the lack of one. */
int rnbd_srv_check_proof(const struct rnbd_srv_export *export, const struct rnbd_srv_session *sess,
			 const struct rnbd_srv_admin_cmd *cmd)
{
	const struct rnbd_secret *secret = rnbd_srv_find_secret(export, sess);
	int err;

	if (IS_ERR(secret)) {
		rnbd_srv_log(warn, sess,
			     "export %s has no one secret for all its addresses; see rnbdctl export --client-secret\n",
			     export->name);
		return PTR_ERR(secret);
	}
	if (cmd->type != RNBD_MSG_AUTH_OPEN) {
		if (secret)
			rnbd_srv_log(warn, sess,
				     "export %s needs a secret, which mainline's client cannot give\n",
				     export->name);
		return secret ? -ENOKEY : 0;
	}
	if (!secret)
		return -EPROTONOSUPPORT;
	err = rnbd_secret_verify(secret, sess->name, &cmd->auth, NULL, cmd->auth.proof);
	if (err || secret == export->secret || sess->has_path_key ||
	    (cmd->flags & RNBD_OPEN_NEW_PATH_KEY))
		return err;

	/* Another client could join its session, and so pose as it. */
	rnbd_srv_log(warn, sess,
		     "its own secret for export %s needs a client that proves its paths; upgrade it\n",
		     export->name);
	return -ENOKEY;
}

/* Whether what a handle has proved is still enough. A secret that was replaced is. */
bool rnbd_srv_is_authenticated(const struct rnbd_srv_handle *handle)
{
	const struct rnbd_secret *secret = rnbd_srv_find_secret(handle->export, handle->sess);

	if (IS_ERR_OR_NULL(secret))
		return !secret;
	if (secret == handle->export->secret)
		return handle->proved == RNBD_PROVED_SHARED;
	return handle->proved != RNBD_PROVED_NOTHING;
}

/* For an OPEN that has passed rnbd_srv_check_proof(). */
void rnbd_srv_note_proof(struct rnbd_srv_handle *handle)
{
	const struct rnbd_secret *secret = rnbd_srv_find_secret(handle->export, handle->sess);

	if (!secret)
		handle->proved = RNBD_PROVED_NOTHING;
	else if (secret == handle->export->secret)
		handle->proved = RNBD_PROVED_SHARED;
	else
		handle->proved = RNBD_PROVED_OWN;
}

/* The secret may have changed since the OPEN was judged, and we prove no other than that. */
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

/*
 * Closes the session's other paths, and makes new ones prove a key, if the client has asked.
 * This is the last step of an OPEN that can fail, since only a reply gives the client the key.
 */
int rnbd_srv_guard_paths(const struct rnbd_srv_handle *handle, const struct rnbd_srv_admin_cmd *cmd)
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
