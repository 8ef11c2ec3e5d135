// SPDX-License-Identifier: GPL-2.0-only
/* Parses and matches the server's address lists, and resolves the paths that clients send. */

#include "srv-access.h"

#include <kunit/visibility.h>
#include <linux/blkdev.h>
#include <linux/cleanup.h>
#include <linux/inet.h>
#include <linux/namei.h>
#include <linux/seq_buf.h>
#include <net/ipv6.h>
#include <rdma/ib.h>

#define RNBD_SESSION_TOKEN	"%SESSNAME%"
#define RNBD_IPV4_BITS		32
#define RNBD_IPV6_BITS		128

/*
 * The holder for exclusive opens by path. All sessions use the same one, because the
 * access modes decide which of them may share a disk.
 */
static char rnbd_srv_holder;

/**
 * rnbd_srv_parse_network() - parse ADDRESS or ADDRESS/BITS
 * @text: an IPv4 or IPv6 address, with an optional prefix length
 * @net: receives the result
 *
 * Return: 0 or -EINVAL.
 */
int rnbd_srv_parse_network(const char *text, struct rnbd_srv_network *net)
{
	unsigned int bits, prefix_len;
	const char *end;
	__be32 ipv4;

	if (in4_pton(text, -1, (u8 *)&ipv4, '/', &end)) {
		ipv6_addr_set_v4mapped(ipv4, &net->addr);
		bits = RNBD_IPV4_BITS;
	} else if (in6_pton(text, -1, net->addr.s6_addr, '/', &end)) {
		bits = RNBD_IPV6_BITS;
	} else {
		return -EINVAL;
	}

	prefix_len = bits;
	if (*end && (*end != '/' || kstrtouint(end + 1, 10, &prefix_len)))
		return -EINVAL;
	if (prefix_len > bits)
		return -EINVAL;
	net->prefix_len = RNBD_IPV6_BITS - bits + prefix_len;
	return 0;
}

/**
 * rnbd_srv_parse_allow_list() - parse the allowed_clients parameter
 * @text: addresses or networks, separated by commas
 * @list: receives the result
 *
 * Return: 0, -ENOMEM, or -EINVAL after logging the invalid entry.
 */
int rnbd_srv_parse_allow_list(const char *text,
			      struct rnbd_srv_allow_list *list)
{
	char *copy __free(kfree) = kstrdup(text, GFP_KERNEL);
	char *rest, *item;

	if (!copy)
		return -ENOMEM;
	list->count = 0;
	rest = strim(copy);
	if (!*rest)
		return 0;

	while ((item = strsep(&rest, ","))) {
		item = strim(item);
		if (list->count == ARRAY_SIZE(list->networks)) {
			pr_err("allowed_clients: more than %u entries\n",
			       list->count);
			return -EINVAL;
		}
		if (rnbd_srv_parse_network(item, &list->networks[list->count]))
			return rnbd_refuse_value("allowed_clients", item,
						 strlen(item),
						 "ADDRESS or ADDRESS/BITS");
		list->count++;
	}
	return 0;
}
EXPORT_SYMBOL_IF_KUNIT(rnbd_srv_parse_allow_list);

/**
 * rnbd_srv_address_of() - convert a peer's address to the form that the rules use
 * @peer: an IPv4, IPv6 or InfiniBand socket address
 * @addr: receives the address
 *
 * Return: false if the address family is unknown.
 */
bool rnbd_srv_address_of(const struct sockaddr *peer, struct in6_addr *addr)
{
	const struct sockaddr_in6 *sin6 = (const struct sockaddr_in6 *)peer;
	const struct sockaddr_in *sin = (const struct sockaddr_in *)peer;
	const struct sockaddr_ib *sib = (const struct sockaddr_ib *)peer;

	switch (peer->sa_family) {
	case AF_INET:
		ipv6_addr_set_v4mapped(sin->sin_addr.s_addr, addr);
		return true;
	case AF_INET6:
		*addr = sin6->sin6_addr;
		return true;
	case AF_IB:
		memcpy(addr, &sib->sib_addr, sizeof(*addr));
		return true;
	default:
		return false;
	}
}

/**
 * rnbd_srv_network_has() - match an address against a network
 * @net: the network
 * @addr: the address
 *
 * Return: true if @addr is in @net.
 */
bool rnbd_srv_network_has(const struct rnbd_srv_network *net, const struct in6_addr *addr)
{
	return ipv6_prefix_equal(addr, &net->addr, net->prefix_len);
}

/**
 * rnbd_srv_network_equal() - compare two networks, ignoring their host bits
 * @a: one network
 * @b: the other network
 *
 * Return: true if they contain the same addresses.
 */
bool rnbd_srv_network_equal(const struct rnbd_srv_network *a, const struct rnbd_srv_network *b)
{
	return a->prefix_len == b->prefix_len && rnbd_srv_network_has(a, &b->addr);
}

/**
 * rnbd_srv_print_network() - format a network as ADDRESS/BITS
 * @net: the network
 * @buf: the output buffer
 * @size: the size of @buf
 *
 * Return: the number of characters written.
 */
int rnbd_srv_print_network(const struct rnbd_srv_network *net, char *buf, size_t size)
{
	const unsigned int mapped_bits = RNBD_IPV6_BITS - RNBD_IPV4_BITS;

	if (ipv6_addr_v4mapped(&net->addr) && net->prefix_len >= mapped_bits)
		return scnprintf(buf, size, "%pI4/%u", &net->addr.s6_addr32[3],
				 net->prefix_len - mapped_bits);
	return scnprintf(buf, size, "%pI6c/%u", &net->addr, net->prefix_len);
}

/**
 * rnbd_srv_allows() - check whether a client may connect
 * @list: the allowed networks
 * @peer: the client's address
 *
 * Return: true if @list contains @peer or is empty.
 */
bool rnbd_srv_allows(const struct rnbd_srv_allow_list *list,
		     const struct sockaddr *peer)
{
	struct in6_addr addr;

	if (!list->count)
		return true;
	if (!rnbd_srv_address_of(peer, &addr))
		return false;
	for (unsigned int i = 0; i < list->count; i++)
		if (rnbd_srv_network_has(&list->networks[i], &addr))
			return true;
	return false;
}
EXPORT_SYMBOL_IF_KUNIT(rnbd_srv_allows);

static int rnbd_srv_add_rule(struct rnbd_srv_rights *rights, char *rule)
{
	const char *address = strsep(&rule, " \t");
	const char *word = skip_spaces(rule ?: "");
	struct rnbd_srv_network net;
	int right = RNBD_NO_RIGHT;

	if (rnbd_srv_parse_network(address, &net))
		return rnbd_refuse_value("clients", address, strlen(address),
					 "ADDRESS or ADDRESS/BITS");
	if (strcmp(word, "none")) {
		right = rnbd_parse_access_name(word);
		if (right < 0)
			return rnbd_refuse_value("clients", word, strlen(word),
						 "none, ro, rw or migration");
	}
	for (unsigned int i = 0; i < rights->count; i++) {
		if (rnbd_srv_network_equal(&rights->rules[i].network, &net))
			return rnbd_refuse_value("clients", address, strlen(address),
						 "a network that is not listed twice");
	}
	if (rights->count == ARRAY_SIZE(rights->rules)) {
		pr_err("clients: more than %u entries\n", rights->count);
		return -EINVAL;
	}
	rights->rules[rights->count].network = net;
	rights->rules[rights->count++].right = right;
	return 0;
}

/**
 * rnbd_srv_parse_rights() - parse an export's access control list
 * @text: "NETWORK RIGHT" rules, separated by commas or newlines
 * @rights: receives the result
 *
 * Return: 0, -ENOMEM, or -EINVAL after logging the invalid rule.
 */
int rnbd_srv_parse_rights(const char *text, struct rnbd_srv_rights *rights)
{
	char *copy __free(kfree) = kstrdup(text, GFP_KERNEL);
	char *rest = copy, *rule;
	int err = 0;

	if (!copy)
		return -ENOMEM;
	rights->count = 0;
	while (!err && (rule = strsep(&rest, ",\n"))) {
		rule = strim(rule);
		if (*rule)
			err = rnbd_srv_add_rule(rights, rule);
	}
	return err;
}
EXPORT_SYMBOL_IF_KUNIT(rnbd_srv_parse_rights);

/**
 * rnbd_srv_print_rights() - format an access control list, one rule on each line
 * @rights: the list
 * @buf: the output buffer
 * @size: the size of @buf
 *
 * Return: the number of characters written.
 */
int rnbd_srv_print_rights(const struct rnbd_srv_rights *rights, char *buf, size_t size)
{
	int len = 0;

	for (unsigned int i = 0; i < rights->count; i++) {
		int right = rights->rules[i].right;

		len += rnbd_srv_print_network(&rights->rules[i].network, buf + len, size - len);
		len += scnprintf(buf + len, size - len, " %s\n",
				 right == RNBD_NO_RIGHT ? "none" : rnbd_access_name(right));
	}
	return len;
}
EXPORT_SYMBOL_IF_KUNIT(rnbd_srv_print_rights);

/**
 * rnbd_srv_right_of() - look up an address in an access control list
 * @rights: the list
 * @addr: the client's address
 *
 * Return: the right of the rule with the longest matching prefix, or %RNBD_NO_RIGHT.
 */
int rnbd_srv_right_of(const struct rnbd_srv_rights *rights, const struct in6_addr *addr)
{
	int right = RNBD_NO_RIGHT;
	unsigned int longest = 0;

	for (unsigned int i = 0; i < rights->count; i++) {
		const struct rnbd_srv_network *net = &rights->rules[i].network;

		if (net->prefix_len >= longest && rnbd_srv_network_has(net, addr)) {
			longest = net->prefix_len;
			right = rights->rules[i].right;
		}
	}
	return right;
}
EXPORT_SYMBOL_IF_KUNIT(rnbd_srv_right_of);

static void rnbd_merge_slashes(char *path)
{
	char *out = path;

	for (const char *in = path; *in; in++)
		if (in[0] != '/' || in[1] != '/')
			*out++ = *in;
	*out = '\0';
}

/**
 * rnbd_srv_full_path() - build the local path for a device path that a client has sent
 * @search_path: dev_search_path, in which the session name replaces each SESSNAME token
 * @session: the session name
 * @path: the client's path
 *
 * Return: a string for the caller to kfree(), or an ERR_PTR().
 */
char *rnbd_srv_full_path(const char *search_path, const char *session,
			 const char *path)
{
	char *full __free(kfree) = NULL;
	struct seq_buf buf;
	const char *token;

	/* Reject paths and session names that could escape from the session's directory. */
	if (strstr(path, "..") || !*session || strpbrk(session, "/."))
		return ERR_PTR(-EINVAL);

	full = kmalloc(PATH_MAX, GFP_KERNEL);
	if (!full)
		return ERR_PTR(-ENOMEM);
	seq_buf_init(&buf, full, PATH_MAX);

	/* As on mainline's server, the session name always starts a new path component. */
	while ((token = strstr(search_path, RNBD_SESSION_TOKEN))) {
		seq_buf_printf(&buf, "%.*s/%s", (int)(token - search_path),
			       search_path, session);
		search_path = token + strlen(RNBD_SESSION_TOKEN);
	}
	if (seq_buf_printf(&buf, "%s/%s", search_path, path))
		return ERR_PTR(-EINVAL);

	rnbd_merge_slashes(full);
	return_ptr(full);
}
EXPORT_SYMBOL_IF_KUNIT(rnbd_srv_full_path);

static int rnbd_srv_find(const char *search_path, const char *session,
			 const char *path, struct path *found)
{
	char *full __free(kfree) = rnbd_srv_full_path(search_path, session, path);

	if (IS_ERR(full))
		return PTR_ERR(full);
	return kern_path(full, LOOKUP_FOLLOW, found);
}

/* Resolves @path to a device number. Fails if a symlink leads out of the search path. */
static int rnbd_srv_find_confined(const char *search_path, const char *session,
				  const char *path, dev_t *dev)
{
	struct path root, node;
	int err;

	err = rnbd_srv_find(search_path, session, "", &root);
	if (err)
		return err;

	err = rnbd_srv_find(search_path, session, path, &node);
	if (!err) {
		if (!path_is_under(&node, &root))
			err = -EACCES;
		*dev = d_backing_inode(node.dentry)->i_rdev;
		path_put(&node);
	}
	path_put(&root);
	return err;
}

/**
 * rnbd_srv_open_bdev() - open the block device at a path that a client has sent
 * @policy: the search path and the restrictions
 * @session: the session name
 * @path: the client's path
 * @writable: open the device for writing too
 *
 * Return: a file for the caller to release with bdev_fput(), or an ERR_PTR().
 */
struct file *rnbd_srv_open_bdev(const struct rnbd_srv_open_policy *policy,
				const char *session, const char *path,
				bool writable)
{
	char *full __free(kfree) = NULL;
	blk_mode_t mode = BLK_OPEN_READ;
	struct file *file;
	dev_t allowed = 0;
	int err;

	full = rnbd_srv_full_path(policy->search_path, session, path);
	if (IS_ERR(full))
		return ERR_CAST(full);
	if (policy->confine) {
		err = rnbd_srv_find_confined(policy->search_path, session, path, &allowed);
		if (err)
			return ERR_PTR(err);
	}

	if (writable)
		mode |= BLK_OPEN_WRITE;
	/* Writers open exclusively: they would corrupt a file system mounted on this host. */
	file = bdev_file_open_by_path(full, mode,
				      writable || policy->exclusive ? &rnbd_srv_holder : NULL,
				      NULL);

	/* The open resolved the path a second time, and a symlink may have changed. */
	if (policy->confine && !IS_ERR(file) && file_bdev(file)->bd_dev != allowed) {
		bdev_fput(file);
		return ERR_PTR(-EACCES);
	}
	return file;
}
