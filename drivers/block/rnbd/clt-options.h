/* SPDX-License-Identifier: GPL-2.0-only */
/* Parser for the options that are written to map_device and to the discovery device. */
#ifndef RNBD_CLT_OPTIONS_H
#define RNBD_CLT_OPTIONS_H

#include <linux/stringify.h>

#include "common.h"
#include "rtrs.h"

#define RNBD_MAX_PATHS		6
#define RNBD_MAX_HOLD_TIME	86400
#define RNBD_HOLD_TIME_SYNTAX	"0 to " __stringify(RNBD_MAX_HOLD_TIME) " seconds"

/**
 * struct rnbd_map_options - the parsed options of a mapping
 * @session: sessname=
 * @device_path: device_path=
 * @alias: alias=, or empty
 * @key: key=, or empty
 * @access: access_mode=
 * @nr_poll_queues: nr_poll_queues=, with -1 replaced by the number of CPUs
 * @hold_time: hold_time=, in seconds
 * @write_through: write_through=
 * @port: dest_port=
 * @nr_paths: number of entries in @paths
 * @paths: one entry for each path=
 * @storage.src: source address of a path
 * @storage.dst: destination address of a path
 * @storage: the addresses that @paths points to
 *
 * Do not copy this structure: @paths would still point into the original.
 */
struct rnbd_map_options {
	char session[RNBD_NAME_SIZE];
	char device_path[RNBD_NAME_SIZE];
	char alias[RNBD_NAME_SIZE];
	char key[RNBD_NAME_SIZE];
	enum rnbd_access access;
	unsigned int nr_poll_queues;
	unsigned int hold_time;
	bool write_through;
	u16 port;
	unsigned int nr_paths;
	struct rtrs_addr paths[RNBD_MAX_PATHS];
	struct {
		struct sockaddr_storage src;
		struct sockaddr_storage dst;
	} storage[RNBD_MAX_PATHS];
};

int rnbd_clt_parse_options(const char *text, size_t len,
			   struct rnbd_map_options *opts);
int rnbd_clt_parse_session_options(const char *text, size_t len,
				   struct rnbd_map_options *opts);
int rnbd_clt_parse_hold_time(const char *value, unsigned int *seconds);

#endif /* RNBD_CLT_OPTIONS_H */
