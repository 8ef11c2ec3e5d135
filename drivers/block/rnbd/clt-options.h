/* SPDX-License-Identifier: GPL-2.0-only */
/* The text written to map_device, and to the discovery device. */
#ifndef RNBD_CLT_OPTIONS_H
#define RNBD_CLT_OPTIONS_H

#include <linux/stringify.h>

#include "common.h"
#include "rtrs.h"

#define RNBD_MAX_PATHS		6
#define RNBD_MAX_HOLD_TIME	86400
#define RNBD_HOLD_TIME_SYNTAX	"0 to " __stringify(RNBD_MAX_HOLD_TIME) " seconds"

/* @paths points into @storage, so this is never copied. */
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
