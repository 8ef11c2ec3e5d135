/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The server's access rules: who may connect, what each client may do, and which device
 * a client's path refers to.
 */
#ifndef RNBD_SRV_ACCESS_H
#define RNBD_SRV_ACCESS_H

#include <linux/in6.h>
#include <linux/socket.h>

#include "common.h"

#define RNBD_SRV_MAX_NETWORKS	64

/**
 * struct rnbd_srv_network - an address prefix
 * @addr: an IPv6 address or a GID. IPv4 addresses are IPv4-mapped, as in a RoCE GID.
 * @prefix_len: number of significant bits, out of 128
 */
struct rnbd_srv_network {
	struct in6_addr addr;
	unsigned int prefix_len;
};

/**
 * struct rnbd_srv_allow_list - the parsed allowed_clients parameter
 * @count: number of entries in @networks; 0 allows every client
 * @networks: the networks that may connect
 */
struct rnbd_srv_allow_list {
	unsigned int count;
	struct rnbd_srv_network networks[RNBD_SRV_MAX_NETWORKS];
};

/*
 * A client's right is the highest enum rnbd_access that it may request, or this value
 * if it has no access.
 */
#define RNBD_NO_RIGHT		(-1)

/**
 * struct rnbd_srv_rights - an export's access control list
 * @count: number of entries in @rules
 * @rules.network: the addresses that a rule applies to
 * @rules.right: the highest &enum rnbd_access that they may request, or %RNBD_NO_RIGHT
 * @rules: the rules; the longest matching prefix applies
 */
struct rnbd_srv_rights {
	unsigned int count;
	struct {
		struct rnbd_srv_network network;
		int right;
	} rules[RNBD_SRV_MAX_NETWORKS];
};

/**
 * struct rnbd_srv_open_policy - the module parameters that control opening a disk by
 *	path
 * @search_path: dev_search_path
 * @confine: confine_symlinks
 * @exclusive: exclusive_open
 */
struct rnbd_srv_open_policy {
	const char *search_path;
	bool confine;
	bool exclusive;
};

int rnbd_srv_parse_network(const char *text, struct rnbd_srv_network *net);
int rnbd_srv_print_network(const struct rnbd_srv_network *net, char *buf, size_t size);
bool rnbd_srv_network_has(const struct rnbd_srv_network *net, const struct in6_addr *addr);
bool rnbd_srv_network_equal(const struct rnbd_srv_network *a, const struct rnbd_srv_network *b);

int rnbd_srv_parse_allow_list(const char *text,
			      struct rnbd_srv_allow_list *list);
bool rnbd_srv_allows(const struct rnbd_srv_allow_list *list,
		     const struct sockaddr *peer);

bool rnbd_srv_address_of(const struct sockaddr *peer, struct in6_addr *addr);
int rnbd_srv_parse_rights(const char *text, struct rnbd_srv_rights *rights);
int rnbd_srv_print_rights(const struct rnbd_srv_rights *rights, char *buf, size_t size);
int rnbd_srv_right_of(const struct rnbd_srv_rights *rights, const struct in6_addr *addr);

char *rnbd_srv_full_path(const char *search_path, const char *session,
			 const char *path);
struct file *rnbd_srv_open_bdev(const struct rnbd_srv_open_policy *policy,
				const char *session, const char *path,
				bool writable);

#endif /* RNBD_SRV_ACCESS_H */
