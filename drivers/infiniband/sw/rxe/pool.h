/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Numbered objects. Numbers are given out cyclically, so that a stale one
 * stays unused for as long as possible. Lookups run under RCU.
 */
#ifndef RXE_POOL_H
#define RXE_POOL_H

#include <linux/xarray.h>

struct rxe_dev;

struct rxe_pool {
	struct xarray objects;
	struct xa_limit limit;
	u32 next;
};

/* How logs and traces name an object. @num is 0 until it has been created. */
struct rxe_id {
	struct rxe_dev *dev;
	const char *kind;
	u32 num;
};

#define RXE_ID(device, name)	((struct rxe_id){ .dev = (device), .kind = (name) })

void rxe_pool_init(struct rxe_pool *pool, u32 first, u32 count);
void rxe_pool_destroy(struct rxe_pool *pool);
int rxe_pool_reserve(struct rxe_pool *pool, struct rxe_id *id, gfp_t gfp);
int rxe_pool_reserve_at(struct rxe_pool *pool, struct rxe_id *id, u32 num);
void rxe_pool_publish(struct rxe_pool *pool, const struct rxe_id *id, void *object);
void rxe_pool_remove(struct rxe_pool *pool, const struct rxe_id *id);

static inline void *rxe_pool_find(struct rxe_pool *pool, u32 num)
{
	return xa_load(&pool->objects, num);
}

#endif /* RXE_POOL_H */
