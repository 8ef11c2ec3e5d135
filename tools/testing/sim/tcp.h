/* SPDX-License-Identifier: GPL-2.0-only */
/* A TCP flow that sends messages, as a competitor and a yardstick. */
#ifndef SIM_TCP_H
#define SIM_TCP_H

#include "network.h"

struct tcp_settings {
	u32 message_len;
	u32 depth;		/* messages in flight */
	u32 max_window;		/* in bytes */
	u64 min_rto;
	u64 handshake_rtt;
	u64 start_at;
	bool from_responder;	/* the data takes the direction of READ responses */
};

/* Returns the sender, whose peer is the receiver. */
struct host *tcp_start(const struct tcp_settings *settings, u32 index);

#endif
