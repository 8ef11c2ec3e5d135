// SPDX-License-Identifier: GPL-2.0-only
/* User contexts. A process gets one each time that it opens the device. */
#include "memory/pager.h"
#include "queue/ring.h"
#include "verbs/verbs.h"

static int rxe_alloc_ucontext(struct ib_ucontext *ibcontext, struct ib_udata *udata)
{
	struct rxe_context *context = to_rxe_context(ibcontext);
	struct rxe_id *id = &context->id;

	*id = RXE_ID(to_rxe_dev(ibcontext->device), "context");
	return rxe_verb_done(alloc_ucontext, id,
			     rxe_reserve_with_pad(&id->dev->contexts, id, &context->memcg_pad));
}

static void rxe_dealloc_ucontext(struct ib_ucontext *ibcontext)
{
	struct rxe_context *context = to_rxe_context(ibcontext);
	struct rxe_id *id = &context->id;

	rxe_pool_remove(&id->dev->contexts, id);
	rxe_pager_put(context->pager);
	kfree(context->memcg_pad);
	rxe_verb_done(dealloc_ucontext, id, 0);
}

static int rxe_mmap(struct ib_ucontext *ibcontext, struct vm_area_struct *vma)
{
	struct rxe_id *id = &to_rxe_context(ibcontext)->id;

	return rxe_verb_done(mmap, id, rxe_ring_mmap(id, ibcontext, vma));
}

/*
 * The presence of this op lets the core remove the device while a process has it open. There is
 * nothing to revoke: the mapped rings become ordinary memory that the driver no longer reads.
 */
static void rxe_disassociate_ucontext(struct ib_ucontext *ibcontext)
{
}

const struct ib_device_ops rxe_context_ops = {
	.alloc_ucontext = rxe_alloc_ucontext,
	.dealloc_ucontext = rxe_dealloc_ucontext,
	.disassociate_ucontext = rxe_disassociate_ucontext,
	.mmap = rxe_mmap,
	.mmap_free = rxe_ring_mmap_free,
	INIT_RDMA_OBJ_SIZE(ib_ucontext, rxe_context, ibcontext),
};
