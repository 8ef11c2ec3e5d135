/* SPDX-License-Identifier: GPL-2.0-only */
/* Handing a finished skb to the stack. Both functions consume it, and answer as IP does. */
#ifndef RXE_NET_OUTPUT_H
#define RXE_NET_OUTPUT_H

#include "net/path.h"

int rxe_output(const struct rxe_flow *flow, struct sk_buff *skb);
int rxe_output_to_self(const struct rxe_flow *flow, struct sk_buff *skb);

#endif /* RXE_NET_OUTPUT_H */
