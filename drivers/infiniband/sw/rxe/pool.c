// SPDX-License-Identifier: GPL-2.0-only
/*
 * Object number allocation. The xarray lock is IRQ-safe, because kernel consumers create and
 * destroy AHs in any context.
 */
#include <linux/random.h>

#include "hooks.h"
#include "log.h"
#include "pool.h"

/* Initialises a zeroed pool that allocates the numbers 1 to @capacity cyclically. */
void rxe_pool_init(struct rxe_pool *pool, u32 capacity)
{
	xa_init_flags(&pool->objects, XA_FLAGS_ALLOC | XA_FLAGS_LOCK_IRQ | XA_FLAGS_ACCOUNT);
	pool->capacity = capacity;
	pool->first = 1;
}

/*
 * Initialises a zeroed pool of random numbers whose indices start at @first. @capacity must not
 * exceed half of BIT(RXE_RANDOM_BITS).
 */
void rxe_pool_init_random(struct rxe_pool *pool, u32 capacity, u32 first)
{
	rxe_pool_init(pool, capacity);
	pool->first = first;
	pool->random = true;
}

/*
 * Makes the random numbers of a pool share their high bits.
 *
 * The RDMA core keeps its own xarray indexed by the full QPN, and does not charge it to any cgroup.
 * Scattered QPNs would make it large. So choose the bits above the index once per pool, and use an
 * index of at least 14 bits.
 */
void rxe_pool_cluster(struct rxe_pool *pool)
{
	pool->cluster = BIT(RXE_RANDOM_BITS) | get_random_u32() % BIT(RXE_RANDOM_BITS);
}

/* The pool must be empty. A failed allocation may still have left empty nodes in the xarray. */
void rxe_pool_destroy(struct rxe_pool *pool)
{
	WARN_ON(pool->count);
	xa_destroy(&pool->objects);
}

static int alloc_random(struct rxe_pool *pool, u32 *num, gfp_t gfp)
{
	u32 base = pool->cluster ?: get_random_u32() % BIT(RXE_RANDOM_BITS), mask, next;
	int err;

	/* Widen the index until at most half of its values are in use. */
	while (pool->count > rxe_pool_index_mask(base) / 2 + 1)
		base += BIT(RXE_RANDOM_BITS);
	mask = rxe_pool_index_mask(base);
	next = get_random_u32() & mask;

	/* Never allocate all ones: that is the multicast QPN, and UCX treats it as "no key". */
	err = __xa_alloc_cyclic(&pool->objects, num, NULL, XA_LIMIT(pool->first, mask - 1), &next,
				gfp);
	*num |= base & ~mask;
	return err;
}

static int alloc_number(struct rxe_pool *pool, u32 *num, gfp_t gfp)
{
	int err;

	if (pool->count == pool->capacity)
		return -EBUSY;

	/* The allocation may drop the lock, so count the object first. */
	pool->count++;
	if (pool->random)
		err = alloc_random(pool, num, gfp);
	else
		err = __xa_alloc_cyclic(&pool->objects, num, NULL,
					XA_LIMIT(pool->first, pool->capacity), &pool->next, gfp);
	if (err < 0)
		pool->count--;
	return err;
}

/**
 * rxe_pool_reserve() - Allocate a number for a new object.
 * @pool: the pool
 * @id: the object's ID, whose number is set on success
 * @gfp: allocation flags
 *
 * Lookups find nothing under the number until rxe_pool_publish() is called.
 *
 * Context: Any context that @gfp allows.
 * Return: 0 or a negative errno. -ENOMEM also means that the pool is full.
 */
int rxe_pool_reserve(struct rxe_pool *pool, struct rxe_id *id, gfp_t gfp)
{
	unsigned long flags;
	u32 num = 0;
	int err;

	err = rxe_faults_on() ? rxe_hooks->fail_create(id) : 0;
	if (err)
		return err;

	xa_lock_irqsave(&pool->objects, flags);
	err = alloc_number(pool, &num, gfp);
	xa_unlock_irqrestore(&pool->objects, flags);
	if (err == -EBUSY)
		return rxe_refuse(id, -ENOMEM, "the limit of %u objects is reached",
				  pool->capacity);
	if (err < 0)
		return rxe_refuse(id, err, "no memory to allocate an object number");
	id->num = num;
	return 0;
}

/* Reserves the fixed QPN @num, which is below pool->first and is not counted. May sleep. */
int rxe_pool_reserve_at(struct rxe_pool *pool, struct rxe_id *id, u32 num)
{
	int err = xa_insert_irq(&pool->objects, num, NULL, GFP_KERNEL);

	if (err)
		return rxe_refuse(id, err, "QPN %u is in use", num);
	id->num = num;
	return 0;
}

/* Makes lookups of a reserved number return @object, or nothing if it is NULL. Never allocates. */
void rxe_pool_publish(struct rxe_pool *pool, const struct rxe_id *id, void *object)
{
	unsigned long flags;

	xa_lock_irqsave(&pool->objects, flags);
	__xa_store(&pool->objects, rxe_pool_index(pool, id->num), object, GFP_NOWAIT);
	xa_unlock_irqrestore(&pool->objects, flags);
}

/* Frees the number of @id. RCU readers may still be using the object afterwards. */
void rxe_pool_remove(struct rxe_pool *pool, const struct rxe_id *id)
{
	unsigned long flags;

	xa_lock_irqsave(&pool->objects, flags);
	__xa_erase(&pool->objects, rxe_pool_index(pool, id->num));
	if (id->num >= pool->first)
		pool->count--;
	xa_unlock_irqrestore(&pool->objects, flags);
}
