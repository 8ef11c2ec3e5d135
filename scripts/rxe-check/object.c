// SPDX-License-Identifier: GPL-2.0-only
/*
 * The table of verbs objects, and their destruction.
 *
 * The memory of recently destroyed handles is quarantined instead of freed. So a program that uses
 * such a handle still reaches the checker, and no new object can get the same address.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "objects.h"

#define NUM_BUCKETS	65536
#define QUARANTINE_LEN	4096

static const struct {
	const char *type;
	size_t size;
	void (*destroying)(struct object *object);
	void (*destroyed)(struct object *object);
} kinds[] = {
	[CONTEXT] = { "ibv_context", sizeof(struct context), NULL, context_destroyed },
	[PD] = { "ibv_pd", sizeof(struct pd), pd_destroying },
	[CHANNEL] = { "ibv_comp_channel", sizeof(struct channel) },
	[CQ] = { "ibv_cq", sizeof(struct cq), NULL, cq_destroyed },
	[SRQ] = { "ibv_srq", sizeof(struct srq), NULL, srq_destroyed },
	[QP] = { "ibv_qp", sizeof(struct qp), qp_destroying, qp_destroyed },
	[MR] = { "ibv_mr", sizeof(struct region), region_destroying, region_destroyed },
	[AH] = { "ibv_ah", sizeof(struct ah), ah_destroying },
};

/* Objects are added under the lock and never removed, so they can be found without it. */
static struct object *buckets[NUM_BUCKETS];
static struct list contexts = { &contexts, &contexts };
static uint64_t forked_at;

/* The handle that this thread is destroying, and its heap block once the provider frees that. */
static __thread void *dying, *dying_block;

/* The program may have opened libibverbs with RTLD_LOCAL, where RTLD_NEXT does not look. */
void *real_verb(void **cache, const char *name)
{
	void *address = __atomic_load_n(cache, __ATOMIC_RELAXED);

	if (address)
		return address;
	address = dlsym(dlopen("libibverbs.so.1", RTLD_LAZY) ?: RTLD_NEXT, name);
	if (!address) {
		fprintf(stderr, "rxe check: libibverbs has no %s\n", name);
		abort();
	}
	__atomic_store_n(cache, address, __ATOMIC_RELAXED);
	return address;
}

static struct object **bucket_of(const void *handle)
{
	return &buckets[scramble((uintptr_t)handle) % NUM_BUCKETS];
}

/* Returns the object that has or last had this handle, or NULL. */
void *object_find(const void *handle, enum kind kind)
{
	struct object *object = __atomic_load_n(bucket_of(handle), __ATOMIC_ACQUIRE);

	while (object && (object->handle != handle || object->kind != kind))
		object = object->next;
	return object;
}

/* Returns true for objects and requests from before a fork(). The child does not check those. */
bool object_is_inherited(uint64_t serial)
{
	return serial < forked_at;
}

/* Returns the object if it is live and was created by this process, or NULL. */
void *object_tracked(const void *handle, enum kind kind)
{
	struct object *object = object_find(handle, kind);

	return object && object->state == LIVE && !object_is_inherited(object->serial) ? object :
											 NULL;
}

const char *object_type(const struct object *object)
{
	return kinds[object->kind].type;
}

/* If @handle has been destroyed, reports that, sets errno and returns true. The verb must fail. */
bool object_refuses(const void *handle, enum kind kind, struct call call)
{
	struct object *object = object_find(handle, kind);

	if (!object || object->state != DESTROYED)
		return false;
	enter(call);
	report_error("used_after_destroy", "destroyed", &object->destroyed,
		     "%s was given an %s that has been destroyed", call.function,
		     object_type(object));
	leave();
	errno = EINVAL;
	return true;
}

static void finish(struct object *object)
{
	if (kinds[object->kind].destroyed && !object_is_inherited(object->serial))
		kinds[object->kind].destroyed(object);
	list_remove(&object->sibling);
	object->state = DESTROYED;
	object->destroyed = current;
}

/*
 * Starts tracking @handle. Returns NULL if it is not tracked. A context passes itself as @context.
 */
void *object_create(void *handle, enum kind kind, struct ibv_context *context)
{
	struct object *object = object_find(handle, kind), **bucket = bucket_of(handle);
	struct context *parent = object_find(context, CONTEXT);
	const size_t kept = offsetof(struct object, state);

	if (!handle || (kind != CONTEXT && (!parent || parent->object.state != LIVE)))
		return NULL;
	if (!object) {
		object = heap_zalloc(kinds[kind].size);
		*object = (struct object){ *bucket, handle, kind };
		__atomic_store_n(bucket, object, __ATOMIC_RELEASE);
	}
	/*
	 * Another thread has destroyed the previous object at this address, but not yet recorded
	 * that.
	 */
	if (object->state == LIVE)
		finish(object);
	if (kind == MR)
		region_forget((struct region *)object);

	memset((char *)object + kept, 0, kinds[kind].size - kept);
	object->state = LIVE;
	object->serial = next_serial();
	object->context = kind == CONTEXT ? (struct context *)object : parent;
	object->created = current;
	list_append(kind == CONTEXT ? &contexts : &parent->objects, &object->sibling);
	return object;
}

/* Called by free(). Returns true if @block holds the handle being destroyed, and must be kept. */
bool object_keeps_block(void *block, size_t size)
{
	if (!dying || (uintptr_t)dying - (uintptr_t)block >= size)
		return false;
	dying_block = block;
	return true;
}

/* Quarantines @block. Returns the evicted block, which the caller must free without the lock. */
static void *quarantine(struct object *object, void *block)
{
	static struct {
		struct object *object;
		uint64_t serial;
		void *block;
	} ring[QUARANTINE_LEN];
	static unsigned int end;
	typeof(ring[0]) *slot = &ring[end++ % QUARANTINE_LEN], oldest = *slot;

	if (oldest.object && oldest.object->serial == oldest.serial) {
		oldest.object->state = UNKNOWN;
		if (oldest.object->kind == MR)
			region_forget((struct region *)oldest.object);
	}
	*slot = (typeof(oldest)){ object, object->serial, block };
	return oldest.block;
}

static void prepare(struct object *object)
{
	if (kinds[object->kind].destroying && !object_is_inherited(object->serial))
		kinds[object->kind].destroying(object);
}

static void note_leak(struct object *object)
{
	if (!object_is_inherited(object->serial))
		report_note("leak", "created", &object->created,
			    "an %s from %s was never destroyed", object_type(object),
			    object->created.function);
}

/* Closing a context destroys its objects. Go newest first, so each goes before its dependencies. */
static void close_objects(struct context *context)
{
	for (struct list *node = context->objects.prev; node != &context->objects;
	     node = node->prev) {
		struct object *object = OWNER(node, struct object, sibling);

		if (object->kind == QP)
			prepare(object);
	}
	while (!list_is_empty(&context->objects)) {
		struct object *object = OWNER(context->objects.prev, struct object, sibling);

		note_leak(object);
		if (object->kind == PD)
			prepare(object);
		finish(object);
	}
}

/* Checks and destroys an object. @verb is the libibverbs function that destroys this kind. */
int object_destroy(void *handle, enum kind kind, void *verb, struct call call)
{
	struct object *object = object_find(handle, kind);
	int (*destroy)(void *handle) = verb;
	void *evicted = NULL;
	uint64_t serial;
	int err;

	if (!object || object->state == UNKNOWN)
		return destroy(handle);

	enter(call);
	if (object->state == DESTROYED) {
		report_error("destroyed_twice", "destroyed", &object->destroyed,
			     "%s was given an %s that has been destroyed already", call.function,
			     object_type(object));
		leave();
		errno = EINVAL;
		return kind == CONTEXT ? -1 : EINVAL;
	}
	serial = object->serial;
	if (kind == CONTEXT)
		close_objects((struct context *)object);
	prepare(object);
	events_settle(object);
	leave();

	dying = handle;
	dying_block = NULL;
	err = destroy(handle);
	dying = NULL;

	enter(call);
	if (err == EBUSY)
		report_error("destroyed_in_use", "created", &object->created,
			     "%s failed with EBUSY, since the %s is still in use", call.function,
			     object_type(object));
	if (!err && object->serial == serial && object->state == LIVE) {
		finish(object);
		evicted = quarantine(object, dying_block);
	}
	leave();
	memory_free(evicted);
	return err;
}

void objects_after_fork(void)
{
	forked_at = next_serial();
}

/* Runs the final checks. Other threads may still be running, so it changes no object. */
void objects_at_exit(void)
{
	for (struct list *outer = contexts.next; outer != &contexts; outer = outer->next) {
		struct context *context = OWNER(outer, struct context, object.sibling);

		for (struct list *node = context->objects.next; node != &context->objects;
		     node = node->next) {
			struct object *object = OWNER(node, struct object, sibling);

			if (object_is_inherited(object->serial))
				continue;
			note_leak(object);
			events_at_exit(object);
			queues_at_exit(object);
		}
	}
}
