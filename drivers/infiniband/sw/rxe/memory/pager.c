// SPDX-License-Identifier: GPL-2.0-only
/*
 * A file system can block a page fault indefinitely, and a workqueue runs only a limited number of
 * items at once. So each user context has its own workqueue, and its faults cannot delay those of
 * another context.
 */
#include <linux/sched.h>
#include <linux/vmalloc.h>
#include <linux/wait_bit.h>

#include "memory/charge.h"
#include "memory/pager.h"

#define PAGER_THREADS	8

static struct workqueue_struct *free_wq;
static atomic_t num_pagers;

static void free_pager(struct work_struct *work)
{
	struct rxe_pager *pager = container_of(work, struct rxe_pager, free_work);

	destroy_workqueue(pager->wq);
	vfree(pager->memcg_pad);
	kfree(pager);
	if (atomic_dec_and_test(&num_pagers))
		wake_up_var(&num_pagers);
}

static struct rxe_pager *create_pager(void)
{
	struct rxe_pager *pager = kzalloc(sizeof(*pager), RXE_GFP_CHARGED);

	if (!pager)
		return NULL;

	/* Charge for the threads, and for the workqueue's small per-CPU structures. */
	pager->memcg_pad = __vmalloc(PAGER_THREADS * (THREAD_SIZE + sizeof(struct task_struct)) +
				     nr_cpu_ids * RXE_MEMCG_PAD, RXE_GFP_CHARGED);
	if (pager->memcg_pad)
		pager->wq = alloc_workqueue("rxe_fault", WQ_UNBOUND, PAGER_THREADS);
	if (!pager->wq) {
		vfree(pager->memcg_pad);
		kfree(pager);
		return NULL;
	}
	kref_init(&pager->ref);
	INIT_WORK(&pager->free_work, free_pager);
	atomic_inc(&num_pagers);
	return pager;
}

/**
 * rxe_pager_get() - Take a reference on a context's pager, and create it on first use.
 * @shared: the context's pointer to its pager, or NULL to create a private one
 *
 * Context: Process context. May sleep.
 * Return: The pager, or NULL if there is no memory.
 */
struct rxe_pager *rxe_pager_get(struct rxe_pager **shared)
{
	struct rxe_pager *pager;

	if (!shared)
		return create_pager();

	if (!READ_ONCE(*shared)) {
		pager = create_pager();
		if (!pager)
			return NULL;
		if (cmpxchg(shared, NULL, pager))
			rxe_pager_put(pager);
	}
	pager = READ_ONCE(*shared);
	kref_get(&pager->ref);
	return pager;
}

static void release_pager(struct kref *ref)
{
	queue_work(free_wq, &container_of(ref, struct rxe_pager, ref)->free_work);
}

void rxe_pager_put(struct rxe_pager *pager)
{
	if (pager)
		kref_put(&pager->ref, release_pager);
}

int rxe_pagers_init(void)
{
	free_wq = alloc_workqueue("rxe_pager", WQ_UNBOUND, 0);
	return free_wq ? 0 : -ENOMEM;
}

/* Waits for all pagers, because a blocked fault will return into this module's code. */
void rxe_pagers_exit(void)
{
	wait_var_event(&num_pagers, !atomic_read(&num_pagers));
	destroy_workqueue(free_wq);
}
