/* SPDX-License-Identifier: GPL-2.0-only */
/* The limits that a device advertises and enforces. They can be lowered to match an HCA's. */
#ifndef RXE_VERBS_LIMITS_H
#define RXE_VERBS_LIMITS_H

#include "device.h"

u32 rxe_limit_default(enum rxe_limit limit);
void rxe_limits_init(struct rxe_dev *dev);
int rxe_limit_set(struct rxe_dev *dev, enum rxe_limit limit, u32 value);
void rxe_limits_advertise(const struct rxe_dev *dev, struct ib_device_attr *attr);

static inline u32 rxe_limit(const struct rxe_dev *dev, enum rxe_limit limit)
{
	return READ_ONCE(dev->limits[limit]);
}

#endif /* RXE_VERBS_LIMITS_H */
