// SPDX-License-Identifier: GPL-2.0-only
/* Bounce buffers. Each PD has a pool of them, which grows by registering slabs. */
#include <fcntl.h>
#include <sys/resource.h>

#include "requests.h"

#define MIN_SLAB_SIZE	(16 * KIB)
#define MAX_SLAB_SIZE	MIB
#define MAX_TOTAL_SIZE	(1024 * MIB)
#define ALIGNMENT	64

struct slab {
	struct slab *next;
	char *memory;
	size_t size, used;
	struct ibv_mr *mr;
};

struct pool {
	struct slab *slabs;		/* newest first */
	struct bounce *free[NUM_SIZE_CLASSES];
	size_t size;
	size_t users;			/* one for the PD, and one per buffer in use */
	bool exhausted;			/* registering a slab has failed */
};

static size_t total_size;

/*
 * Returns the limit for all slabs. They count as locked memory, and the program needs most of that.
 */
static size_t allowance(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_MEMLOCK, &limit);
	return geteuid() ? MIN(limit.rlim_cur / 4, MAX_TOTAL_SIZE) : MAX_TOTAL_SIZE;
}

/* Drops the lock temporarily, because the provider calls malloc(). */
static bool add_slab(struct pd *pd, size_t least)
{
	struct pool *pool = pd->pool;
	size_t size = MAX(least, MIN(MAX(pool->size, MIN_SLAB_SIZE), MAX_SLAB_SIZE));
	/* On iWARP, the response to a READ is a remote write. */
	unsigned int access = IBV_ACCESS_LOCAL_WRITE |
			      (pd->object.context->iwarp ? IBV_ACCESS_REMOTE_WRITE : 0);
	struct call call = current;
	struct ibv_mr *mr;
	struct slab *slab;
	char *memory;

	if (pool->exhausted || total_size + size > allowance())
		return false;
	memory = pages_map(size);
	leave();
	mr = REAL(ibv_reg_mr_iova2)(pd->object.handle, memory, size, (uintptr_t)memory, access);
	asan_ignore_leak(mr);
	enter(call);
	if (!mr) {
		pages_unmap(memory, size);
		pool->exhausted = true;
		return false;
	}
	slab = heap_alloc(sizeof(*slab));
	*slab = (struct slab){ pool->slabs, memory, size, 0, mr };
	pool->slabs = slab;
	pool->size += size;
	total_size += size;
	return true;
}

static struct bounce *carve(struct pd *pd, size_t size)
{
	struct slab *slab = pd->pool->slabs;
	struct bounce *bounce;

	size = roundup(size, ALIGNMENT);
	if ((!slab || size > slab->size - slab->used) && !add_slab(pd, size))
		return NULL;
	slab = pd->pool->slabs;
	bounce = heap_alloc(sizeof(*bounce));
	bounce->pool = pd->pool;
	bounce->sge.addr = (uintptr_t)slab->memory + slab->used;
	bounce->sge.lkey = slab->mr->lkey;
	slab->used += size;
	return bounce;
}

/* Returns a bounce buffer, or NULL if none is available. May drop the lock temporarily. */
struct bounce *bounce_get(struct ibv_pd *handle, size_t length)
{
	struct pd *pd = object_tracked(handle, PD);
	struct bounce *bounce, **list;
	size_t size;

	if (!pd)
		return NULL;
	if (!pd->pool) {
		pd->pool = heap_zalloc(sizeof(*pd->pool));
		pd->pool->users = 1;
	}
	list = &pd->pool->free[size_class(length, &size)];
	bounce = *list;
	if (bounce)
		*list = bounce->next;
	else
		bounce = carve(pd, size);
	if (!bounce)
		return NULL;
	bounce->sge.length = length;
	pd->pool->users++;
	return bounce;
}

static void pool_put(struct pool *pool)
{
	if (--pool->users)
		return;
	for (int class = 0; class < NUM_SIZE_CLASSES; class++) {
		for (struct bounce *bounce = pool->free[class], *next; bounce; bounce = next) {
			next = bounce->next;
			heap_free(bounce, sizeof(*bounce));
		}
	}
	for (struct slab *slab = pool->slabs, *next; slab; slab = next) {
		next = slab->next;
		pages_unmap(slab->memory, slab->size);
		heap_free(slab, sizeof(*slab));
	}
	heap_free(pool, sizeof(*pool));
}

void bounce_put(struct bounce *bounce)
{
	size_t size;
	struct bounce **list = &bounce->pool->free[size_class(bounce->sge.length, &size)];

	bounce->next = *list;
	*list = bounce;
	pool_put(bounce->pool);
}

/*
 * Deregisters the slabs, which would make ibv_dealloc_pd() fail. If the PD still has a queue, that
 * call fails anyway, so keep them.
 */
void pd_destroying(struct object *object)
{
	struct pd *pd = (struct pd *)object;
	struct pool *pool = pd->pool;
	struct call call = current;

	if (!pool || pd->num_queues)
		return;
	pd->pool = NULL;
	leave();
	for (struct slab *slab = pool->slabs; slab; slab = slab->next)
		REAL(ibv_dereg_mr)(slab->mr);
	enter(call);
	total_size -= pool->size;
	pool_put(pool);
}

/*
 * Returns a fill pattern that real data is very unlikely to contain: a hash of a private address.
 */
static uint64_t mark_of(const struct bounce *bounce)
{
	return scramble(scramble((uintptr_t)bounce));
}

/* Prepares the buffer of a READ for bounce_is_filled(). */
void bounce_mark(struct bounce *bounce)
{
	uint64_t *words = (uint64_t *)(uintptr_t)bounce->sge.addr, mark = mark_of(bounce);
	size_t count = howmany((size_t)bounce->sge.length, sizeof(mark));

	for (size_t i = 0; i < count; i++)
		words[i] = mark;
}

/*
 * Returns true if a READ has overwritten the whole pattern. The tail is the partial word at the
 * end. It can be so short that real data matches the pattern, so checking it is optional.
 */
bool bounce_is_filled(const struct bounce *bounce, bool with_tail)
{
	const uint64_t *words = (uint64_t *)(uintptr_t)bounce->sge.addr, mark = mark_of(bounce);
	size_t count = bounce->sge.length / sizeof(mark);

	if (with_tail && bounce->sge.length % sizeof(mark))
		count++;
	while (count--)
		if (__atomic_load_n(&words[count], __ATOMIC_ACQUIRE) == mark)
			return false;
	return true;
}

/* Writes through /proc/self/mem, which ignores mprotect(), as a device does. */
static void force_copy(uintptr_t to, const void *from, size_t length)
{
	int fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/mem", O_WRONLY | O_CLOEXEC);

	syscall(SYS_pwrite64, fd, from, length, to);
	syscall(SYS_close, fd);
}

/* Copies the first @length bytes to the program's buffer. */
void bounce_deliver(struct request *request, size_t length)
{
	const char *from = (char *)(uintptr_t)request->bounce->sge.addr;

	for (int i = 0; i < request->num_pieces && !request->lost; i++) {
		struct piece *piece = &request->pieces[i];
		size_t part = MIN(length, piece->length);

		if (!part)
			continue;
		asan_unpoison(piece->address, part);
		if (request->protected)
			force_copy(piece->address, from, part);
		else
			memcpy((void *)piece->address, from, part);
		from += part;
		length -= part;
	}
	request->delivered = true;
	if (request->queue && request->opcode == IBV_WR_RDMA_READ)
		request->queue->qp->num_bounced--;
}
