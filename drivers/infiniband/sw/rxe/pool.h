/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Object numbers, and lookup by number under RCU.
 *
 * Numbers that appear on the wire (QPNs and key indices) are random. This keeps an attacker from
 * guessing them, and keeps a rebooted host from reusing numbers that its peers are still connected
 * to. Other numbers are allocated cyclically, so that a stale number is reused as late as possible.
 *
 * With random 24-bit indices, an xarray would need about 1 KiB per entry. So only the low 10, 14,
 * 18 or 22 bits of a random number are used as the index, depending on how full the pool was at
 * allocation. The top two bits of the number encode that width, and the other 22 are random.
 */
#ifndef RXE_POOL_H
#define RXE_POOL_H

#include <linux/xarray.h>

#define RXE_RANDOM_BITS	22

struct rxe_dev;

/**
 * struct rxe_pool - a number space for one type of object
 * @objects: maps indices to objects; a reserved or hidden entry reads as NULL
 * @capacity: maximum number of objects
 * @first: lowest index that is allocated
 * @random: numbers are random; each object must then start with its &struct rxe_id
 * @cluster: if not 0, supplies the bits above the index for every random number
 * @count: number of objects; protected by the xarray's lock
 * @next: cursor for cyclic allocation; protected by the xarray's lock
 */
struct rxe_pool {
	struct xarray objects;
	u32 capacity;
	u32 first;
	bool random;
	u32 cluster;

	u32 count;
	u32 next;
};

/**
 * struct rxe_id - identifies an object in log lines and tracepoints
 * @dev: the device that owns the object
 * @kind: the object's type, such as "qp"
 * @num: the object's number, or 0 until one has been allocated
 */
struct rxe_id {
	struct rxe_dev *dev;
	const char *kind;
	u32 num;
};

#define RXE_ID(device, name)	((struct rxe_id){ .dev = (device), .kind = (name) })

void rxe_pool_init(struct rxe_pool *pool, u32 capacity);
void rxe_pool_init_random(struct rxe_pool *pool, u32 capacity, u32 first);
void rxe_pool_cluster(struct rxe_pool *pool);
void rxe_pool_destroy(struct rxe_pool *pool);
int rxe_pool_reserve(struct rxe_pool *pool, struct rxe_id *id, gfp_t gfp);
int rxe_pool_reserve_at(struct rxe_pool *pool, struct rxe_id *id, u32 num);
void rxe_pool_publish(struct rxe_pool *pool, const struct rxe_id *id, void *object);
void rxe_pool_remove(struct rxe_pool *pool, const struct rxe_id *id);

/* Returns the mask that extracts the xarray index from the random number @num. */
static inline u32 rxe_pool_index_mask(u32 num)
{
	return BIT(10 + 4 * (num >> RXE_RANDOM_BITS & 3)) - 1;
}

static inline u32 rxe_pool_index(const struct rxe_pool *pool, u32 num)
{
	return pool->random ? num & rxe_pool_index_mask(num) : num;
}

/* Returns the object with number @num, or NULL. The caller must be in an RCU read section. */
static inline void *rxe_pool_find(struct rxe_pool *pool, u32 num)
{
	struct rxe_id *object = xa_load(&pool->objects, rxe_pool_index(pool, num));

	return object && pool->random && object->num != num ? NULL : object;
}

#endif /* RXE_POOL_H */
