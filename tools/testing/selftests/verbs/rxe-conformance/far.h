/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The answering end of a connection, either in this process or, with -c, in a
 * server on another host. Cases written against it test any pair of providers.
 */
#ifndef CONFORMANCE_FAR_H
#define CONFORMANCE_FAR_H

#include "endpoint.h"

/* Byte ranges of an endpoint's buffer */
struct layout {
	u32 count;
	struct {
		u32 offset;
		u32 len;
	} piece[MAX_SGE];
};

noreturn void far_serve(const char *address);

/* Opens @near on the near device and connects it to a new far end. */
void far_connect(struct endpoint *near, const struct setup *setup);
void far_store(u32 offset, const void *bytes, u32 len);
void far_load(u32 offset, void *bytes, u32 len);
void far_post_recv(const struct layout *layout);
struct ibv_wc far_next_recv(void);
/* Returns the key of a new type 2 window over the whole buffer. */
u32 far_open_window(void);
void far_join(const union ibv_gid *group);

void layout_to_sges(const struct layout *layout, const struct endpoint *ep, struct ibv_sge *sges);

#endif
