// SPDX-License-Identifier: GPL-2.0-only
/* Checks keys when a request is posted. Deregistered keys are remembered for a while. */
#include "requests.h"

/* Regions, indexed by device number and key. */
static struct range *lkeys, *rkeys;
/* Window keys are not tracked, so once a window exists, an unknown rkey may be valid. */
static bool has_windows;

static void forget(struct range **tree, struct range *key)
{
	if (key && key->end) {
		range_remove(tree, key);
		key->end = 0;
	}
}

static void add(struct range **tree, struct range *key, uint64_t value)
{
	forget(tree, range_exact(*tree, value, value + 1));
	range_insert(tree, key, value, value + 1);
}

void key_add(struct region *region, uint32_t lkey, uint32_t rkey)
{
	add(&lkeys, &region->lkey, region->object.context->device | lkey);
	add(&rkeys, &region->rkey, region->object.context->device | rkey);
}

void region_forget(struct region *region)
{
	forget(&lkeys, &region->lkey);
	forget(&rkeys, &region->rkey);
}

struct ibv_mw *check_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	__atomic_store_n(&has_windows, true, __ATOMIC_RELAXED);
	return context_of(pd)->ops.alloc_mw(pd, type);
}

/* The access to a region that a request needs. */
struct access {
	const char *key_name;
	uint32_t key;
	uint64_t address, length;
	unsigned int right;
	const struct ibv_pd *pd;
};

static const char *right_name(unsigned int right)
{
	static const char * const names[] = {
		NAMED(IBV_ACCESS_LOCAL_WRITE), NAMED(IBV_ACCESS_REMOTE_WRITE),
		NAMED(IBV_ACCESS_REMOTE_READ), NAMED(IBV_ACCESS_REMOTE_ATOMIC),
	};

	return names[right];
}

static bool is_allowed(const struct request *request, const struct region *region,
		       const struct access *access)
{
	const struct call *registered = region ? &region->object.created : NULL, *unmapped;
	uint64_t offset;

	if (!region || region->object.state != LIVE) {
		report_error("bad_key", "deregistered", region ? &region->object.destroyed : NULL,
			     "%s has the %s %#x, %s", request_name(request), access->key_name,
			     access->key, region ? "whose ibv_mr has been deregistered" :
						   "which no ibv_mr of the device has");
		return false;
	}
	/* Compare by context and handle, which a parent domain shares with its PD. */
	if (region->pd.context != access->pd->context || region->pd.handle != access->pd->handle) {
		report_error("bad_pd", "registered", registered,
			     "%s has the %s %#x, whose ibv_mr belongs to another ibv_pd than the queue",
			     request_name(request), access->key_name, access->key);
		return false;
	}
	if (region->foreign)
		return true;

	offset = access->address - region->iova;
	if (offset > region->length || access->length > region->length - offset) {
		report_error("bad_range", "registered", registered,
			     "%s has %lu bytes at %#lx, but the ibv_mr with the %s %#x has %lu at %#lx",
			     request_name(request), access->length, access->address,
			     access->key_name, access->key, region->length, region->iova);
		return false;
	}
	if (access->right & ~region->access) {
		report_error("bad_rights", "registered", registered,
			     "%s needs %s, which the ibv_mr with the %s %#x lacks",
			     request_name(request), right_name(access->right), access->key_name,
			     access->key);
		return false;
	}
	offset += region->address;
	unmapped = region_hole(region, offset, offset + access->length);
	if (unmapped)
		report_error("stale_region", "unmapped", unmapped,
			     "%s has the %s %#x for %#lx, which %s has unmapped since ibv_reg_mr; the device still uses the old pages",
			     request_name(request), access->key_name, access->key, access->address,
			     unmapped->function);
	return !unmapped;
}

/*
 * Checks an SGE. If it is valid, sets the region of @piece, and its address if the CPU can read it.
 */
void key_check_local(struct piece *piece, const struct ibv_sge *sge)
{
	struct request *request = piece->request;
	uint64_t value = request->queue->owner->context->device | sge->lkey;
	struct range *key = range_exact(lkeys, value, value + 1);
	struct region *region = key ? OWNER(key, struct region, lkey) : NULL;
	const struct access access = {
		"lkey", sge->lkey, sge->addr, sge->length,
		has_target(request) ? IBV_ACCESS_LOCAL_WRITE : 0, request->queue->pd
	};
	uintptr_t address;

	if (!is_allowed(request, region, &access)) {
		request->blamed = true;
		return;
	}
	if (object_is_inherited(region->object.serial))
		return;
	piece->region = region;
	list_append(&region->pieces, &piece->in_region);
	address = region->address + (sge->addr - region->iova);
	if (!region->foreign && !region->opaque &&
	    (!(region->access & IBV_ACCESS_ON_DEMAND) || memory_is_readable(address, sge->length)))
		piece->address = address;
}

/* An rkey can be checked at the post only if the other end is in this process too. */
void key_check_remote(struct request *request)
{
	struct qp *peer = qp_peer(request->queue->qp);
	struct access access = { "rkey", request->rkey, request->remote_addr, request->length };
	struct region *region;
	struct range *key;
	uint64_t value;

	if (!peer || !request->length)
		return;
	value = peer->object.context->device | request->rkey;
	key = range_exact(rkeys, value, value + 1);
	region = key ? OWNER(key, struct region, rkey) : NULL;
	if ((!region || region->object.state != LIVE) &&
	    __atomic_load_n(&has_windows, __ATOMIC_RELAXED))
		return;

	access.pd = peer->send.pd;
	access.right = is_atomic(request) ? IBV_ACCESS_REMOTE_ATOMIC :
		       has_target(request) ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
	request->blamed |= !is_allowed(request, region, &access);
}
