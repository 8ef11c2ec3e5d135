// SPDX-License-Identifier: GPL-2.0-only
/*
 * What is remembered of a handle that its client did not close. That client will
 * ask to resume it, and must be refused if the operator has closed it, or if
 * another client has opened the disk for writing meanwhile.
 */

#include "srv.h"

#include <linux/slab.h>

/* Clients choose their names, so there is no natural bound. */
#define RNBD_MAX_CLAIMS		4096

struct rnbd_srv_claim {
	struct list_head node;
	struct rnbd_srv_span span;
	enum rnbd_access access;
	bool fenced;
	char session[RNBD_NAME_SIZE];
};

/* Oldest first; under rnbd_srv_devices_lock. */
static LIST_HEAD(rnbd_srv_claims);
static unsigned int rnbd_srv_nr_claims;

/* Ahead of time, since closing cannot fail. For kfree(). */
struct rnbd_srv_claim *rnbd_srv_claim_alloc(void)
{
	return kzalloc(sizeof(struct rnbd_srv_claim), GFP_KERNEL);
}

static void rnbd_srv_forget(struct rnbd_srv_claim *claim)
{
	list_del(&claim->node);
	rnbd_srv_nr_claims--;
	kfree(claim);
}

/* The oldest that is no fence, if there is one. */
static struct rnbd_srv_claim *rnbd_srv_least_needed(void)
{
	struct rnbd_srv_claim *claim;

	list_for_each_entry(claim, &rnbd_srv_claims, node)
		if (!claim->fenced)
			return claim;
	return list_first_entry(&rnbd_srv_claims, struct rnbd_srv_claim, node);
}

void rnbd_srv_leave_claim(struct rnbd_srv_handle *handle, bool fenced)
{
	struct rnbd_srv_claim *claim = handle->claim;

	lockdep_assert_held(&rnbd_srv_devices_lock);
	if (rnbd_srv_nr_claims == RNBD_MAX_CLAIMS)
		rnbd_srv_forget(rnbd_srv_least_needed());

	handle->claim = NULL;
	claim->span = rnbd_srv_span_of(handle->bdev);
	claim->access = handle->access;
	claim->fenced = fenced;
	strscpy(claim->session, handle->sess->name, sizeof(claim->session));
	list_add_tail(&claim->node, &rnbd_srv_claims);
	rnbd_srv_nr_claims++;
}

static bool rnbd_srv_is_own(const struct rnbd_srv_claim *claim,
			    const struct rnbd_srv_handle *handle)
{
	struct rnbd_srv_span span = rnbd_srv_span_of(handle->bdev);

	return claim->span.diskseq == span.diskseq && claim->span.start == span.start &&
	       !strcmp(claim->session, handle->sess->name);
}

bool rnbd_srv_is_fenced(const struct rnbd_srv_handle *handle)
{
	const struct rnbd_srv_claim *claim;

	lockdep_assert_held(&rnbd_srv_devices_lock);
	list_for_each_entry(claim, &rnbd_srv_claims, node)
		if (claim->fenced && rnbd_srv_is_own(claim, handle))
			return true;
	return false;
}

static bool rnbd_srv_may_share(enum rnbd_access a, enum rnbd_access b)
{
	return a == RNBD_ACCESS_RO || b == RNBD_ACCESS_RO ||
	       (a == RNBD_ACCESS_MIGRATION && b == RNBD_ACCESS_MIGRATION);
}

/* @handle has been admitted. A client that resumes may yet find that this is not its disk. */
void rnbd_srv_settle_claims(const struct rnbd_srv_handle *handle, bool resume)
{
	struct rnbd_srv_claim *claim, *next;

	lockdep_assert_held(&rnbd_srv_devices_lock);
	list_for_each_entry_safe(claim, next, &rnbd_srv_claims, node) {
		if (rnbd_srv_is_own(claim, handle))
			rnbd_srv_forget(claim);
		else if (!resume && !rnbd_srv_may_share(claim->access, handle->access))
			claim->fenced |= rnbd_srv_span_overlaps(&claim->span, handle->bdev);
	}
}

void rnbd_srv_claims_exit(void)
{
	struct rnbd_srv_claim *claim, *next;

	list_for_each_entry_safe(claim, next, &rnbd_srv_claims, node)
		rnbd_srv_forget(claim);
}
