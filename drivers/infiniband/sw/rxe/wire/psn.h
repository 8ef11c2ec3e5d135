/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Packet sequence number (PSN) arithmetic. A PSN has 24 bits on the wire, and one message can span
 * half of that space, which would make comparisons ambiguous. So the transport counts in 32 bits,
 * and widens each PSN as it arrives.
 */
#ifndef RXE_WIRE_PSN_H
#define RXE_WIRE_PSN_H

#include <linux/bitops.h>
#include <linux/types.h>

#define RXE_PSN_MASK	GENMASK(23, 0)

/* Returns the 32-bit PSN nearest to @near whose low 24 bits are @wire_psn. */
static inline u32 rxe_psn_widen(u32 wire_psn, u32 near)
{
	return near + sign_extend32(wire_psn - near, 23);
}

static inline bool rxe_psn_before(u32 a, u32 b)
{
	return (s32)(a - b) < 0;
}

/* Returns true if @psn is in [@first, @end). */
static inline bool rxe_psn_within(u32 psn, u32 first, u32 end)
{
	return psn - first < end - first;
}

static inline u32 rxe_psn_min(u32 a, u32 b)
{
	return rxe_psn_before(a, b) ? a : b;
}

static inline u32 rxe_psn_max(u32 a, u32 b)
{
	return rxe_psn_before(a, b) ? b : a;
}

/* Returns the number of PSNs that a message uses. An empty message uses one. */
static inline u32 rxe_psn_span(u32 length, unsigned int mtu_shift)
{
	return length ? ((length - 1) >> mtu_shift) + 1 : 1;
}

#endif /* RXE_WIRE_PSN_H */
