// SPDX-License-Identifier: GPL-2.0-only
/*
 * On-demand paging (ODP). An on-demand region mirrors the process's page table in an xarray, which
 * the data path reads without sleeping. An implicit region does the same for the whole address
 * space.
 *
 * The driver copies through the kernel's direct map, which does not contain every page that a
 * process can map. So pages are looked up with get_user_pages_remote(), which rejects the same
 * pages as pinning does.
 *
 * A file system can block a page fault indefinitely, so nothing ever waits for one. A fault holds a
 * reference on its region while it is being handled. When a QP is reset or destroyed, it cancels
 * its fault or, if the fault has already started, detaches from it.
 */
#include <linux/memcontrol.h>
#include <linux/mmu_notifier.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "log.h"
#include "memory/odp.h"

#define FAULT_PAGES	64
/* Upper bound on the extra pages that a fault needs for page tables and xarray nodes. */
#define TABLE_PAGES	16
/* An xarray entry is a value: the PFN shifted left by one, plus this flag. */
#define ENTRY_WRITABLE	1UL

struct rxe_odp {
	struct mmu_interval_notifier notifier;
	struct rxe_region *region;
	struct rxe_pager *pager;
	struct pid *tgid;	/* the process that registered the region */
	struct mutex lock;	/* serialises filling and invalidating @pages */
	struct xarray pages;	/* by virtual page number */
};

struct rxe_fault {
	struct work_struct work;
	struct rxe_dev *dev;		/* valid while @resume is not NULL */
	u32 key;			/* identifies the region */
	unsigned long page;
	unsigned int count;
	bool write;

	struct kref ref;		/* held by the work item and by the waiter */
	spinlock_t lock;		/* protects the members below */
	struct work_struct *resume;	/* NULL once the waiter has detached */
	bool done;
	int err;			/* a permanent error, or 0 */
};

static struct page *entry_page(void *entry)
{
	return pfn_to_page(xa_to_value(entry) >> 1);
}

static bool entry_writable(void *entry)
{
	return xa_to_value(entry) & ENTRY_WRITABLE;
}

static bool invalidate_range(struct mmu_interval_notifier *notifier,
			     const struct mmu_notifier_range *range, unsigned long seq)
{
	struct rxe_odp *odp = container_of(notifier, struct rxe_odp, notifier);
	unsigned long index;
	void *entry;

	if (!mmu_notifier_range_blockable(range))
		return false;

	guard(mutex)(&odp->lock);
	mmu_interval_set_seq(notifier, seq);
	xa_for_each_range(&odp->pages, index, entry, range->start >> PAGE_SHIFT,
			  (range->end - 1) >> PAGE_SHIFT) {
		xa_erase(&odp->pages, index);
		/*
		 * The driver's writes do not set the PTE's dirty bit. Mark the page here; it cannot
		 * be cleaned before this function returns.
		 */
		if (entry_writable(entry))
			set_page_dirty(entry_page(entry));
		cond_resched();
	}
	rxe_region_wait_for_copies(odp->region);
	return true;
}

static const struct mmu_interval_notifier_ops notifier_ops = {
	.invalidate = invalidate_range,
};

/*
 * Adds @pages to the xarray. Returns @count, -EBUSY if there has been an invalidation since @seq,
 * or -ENOMEM.
 */
static int install_pages(struct rxe_odp *odp, unsigned long seq, unsigned long first,
			 struct page **pages, unsigned int count, bool write)
{
	unsigned int i;
	int err = 0;

	/* Reclaim can take odp->lock through the notifier, so allocate before taking it. */
	for (i = 0; i < count && !err; i++)
		err = xa_reserve(&odp->pages, first + i, RXE_GFP_CHARGED);

	guard(mutex)(&odp->lock);
	if (!err && mmu_interval_read_retry(&odp->notifier, seq))
		err = -EBUSY;

	for (i = 0; i < count; i++) {
		unsigned long pfn = page_to_pfn(pages[i]);
		void *entry = xa_mk_value(pfn << 1 | (write ? ENTRY_WRITABLE : 0));

		if (err)
			xa_release(&odp->pages, first + i);
		else if (write || !xa_load(&odp->pages, first + i))
			err = xa_err(xa_store(&odp->pages, first + i, entry, GFP_NOWAIT));
	}
	return err ?: count;
}

/* GUP is not allowed to drop the mmap lock here, so it never waits for a userfaultfd handler. */
static int fault_in(struct rxe_odp *odp, unsigned long first, unsigned int count,
		    unsigned int gup_flags)
{
	struct mm_struct *mm = odp->notifier.mm;
	struct page *pages[FAULT_PAGES];
	unsigned long seq;
	int found, result;

	seq = mmu_interval_read_begin(&odp->notifier);
	mmap_read_lock(mm);
	found = get_user_pages_remote(mm, first << PAGE_SHIFT, count, gup_flags, pages, NULL);
	mmap_read_unlock(mm);

	if (found > 0)
		result = install_pages(odp, seq, first, pages, found, gup_flags & FOLL_WRITE);
	else
		result = found ?: -EFAULT;
	while (found > 0)
		put_page(pages[--found]);
	return result;
}

/*
 * Returns false once the process has exited or called exec. Overlapping faults could keep its
 * address space alive after that, and what they allocate would be charged to the root cgroup.
 */
static bool process_has_mm(const struct rxe_odp *odp)
{
	struct task_struct *leader, *thread;

	guard(rcu)();
	leader = pid_task(odp->tgid, PIDTYPE_TGID);
	if (!leader)
		return false;
	for_each_thread(leader, thread)
		if (READ_ONCE(thread->mm) == odp->notifier.mm)
			return true;
	return false;
}

/* Faults in and mirrors pages from @first. Returns how many, at least one, or a negative errno. */
static int mirror_pages(struct rxe_odp *odp, unsigned long first, unsigned int count,
			unsigned int gup_flags)
{
	struct mm_struct *mm = odp->notifier.mm;
	struct mem_cgroup *memcg, *old;
	int result;

	/* An implicit region also covers addresses beyond the end of user space. */
	if (first >= PFN_DOWN(mm->task_size) || !process_has_mm(odp) || !mmget_not_zero(mm))
		return -EFAULT;
	count = min_t(unsigned long, count, PFN_DOWN(mm->task_size) - first);

	/*
	 * Page tables are charged to the allocating task. Charge the process instead of this
	 * worker.
	 */
	memcg = get_mem_cgroup_from_mm(mm);
	old = set_active_memcg(memcg);
	/* Pages that are already mapped need no room, and the check for room is slow. */
	result = fault_in(odp, first, count, gup_flags | FOLL_NOFAULT);
	if (result < 0 && !(gup_flags & FOLL_NOFAULT))
		result = rxe_charge_check(memcg, count + TABLE_PAGES) ?:
			 fault_in(odp, first, count, gup_flags);
	set_active_memcg(old);
	mem_cgroup_put(memcg);
	mmput_async(mm);
	return result;
}

static bool is_transient(int err)
{
	return err == -EBUSY || err == -ENOMEM;
}

static void free_fault(struct kref *ref)
{
	kfree(container_of(ref, struct rxe_fault, ref));
}

/*
 * Looks up the fault's region and takes a reference. A queued fault holds none, so that it can be
 * cancelled without sleeping.
 */
static struct rxe_region *get_region(struct rxe_fault *fault)
{
	struct rxe_region *region;

	guard(spinlock_bh)(&fault->lock);
	guard(rcu)();
	region = fault->resume ? rxe_region_find(fault->dev, fault->key) : NULL;
	if (region && region->kind == RXE_REGION_ON_DEMAND && region->key == fault->key &&
	    kref_get_unless_zero(&region->ref))
		return region;
	return NULL;
}

static void serve_fault(struct work_struct *work)
{
	struct rxe_fault *fault = container_of(work, struct rxe_fault, work);
	struct rxe_region *region = get_region(fault);
	int err = 0;

	if (region) {
		/* Only the first page is required, so a partial result counts as success. */
		err = min(mirror_pages(region->odp, fault->page, fault->count,
				       fault->write ? FOLL_WRITE : 0), 0);
		rxe_region_put(region);
	}
	scoped_guard(spinlock_bh, &fault->lock) {
		fault->done = true;
		fault->err = is_transient(err) ? 0 : err;
		if (fault->resume)
			queue_work(rxe_wq, fault->resume);
	}
	kref_put(&fault->ref, free_fault);
}

/**
 * rxe_fault_abandon() - Detach a QP half from its page fault, if it has one.
 * @waiter: the half's waiter
 *
 * After this returns, no fault queues the waiter's work item.
 *
 * Context: The half must be locked. Does not sleep.
 */
void rxe_fault_abandon(struct rxe_fault_waiter *waiter)
{
	struct rxe_fault *fault = waiter->fault;

	if (!fault)
		return;
	scoped_guard(spinlock_bh, &fault->lock)
		fault->resume = NULL;
	waiter->fault = NULL;
	/* Cancel it, or a QP that is reset repeatedly could queue any number of faults. */
	if (cancel_work(&fault->work))
		kref_put(&fault->ref, free_fault);
	kref_put(&fault->ref, free_fault);
}

/*
 * Returns -EAGAIN if @fault is still in progress, its error if it has failed on this very page, or
 * 0 if a new fault should be started.
 */
static int last_fault_result(struct rxe_fault *fault, const struct rxe_region *region,
			     unsigned long page)
{
	guard(spinlock)(&fault->lock);
	if (!fault->done)
		return -EAGAIN;
	return fault->key == region->key && fault->page == page ? fault->err : 0;
}

static int start_fault(struct rxe_region *region, unsigned long addr, u64 wanted, bool write,
		       struct rxe_fault_waiter *waiter)
{
	struct rxe_fault *fault = waiter->fault;
	int err = fault ? last_fault_result(fault, region, addr >> PAGE_SHIFT) : 0;

	if (err != -EAGAIN)
		rxe_fault_abandon(waiter);
	if (err)
		return err;

	fault = kzalloc(sizeof(*fault), GFP_ATOMIC | __GFP_NOWARN);
	if (!fault) {
		queue_work(rxe_wq, waiter->resume);
		return -EAGAIN;
	}
	INIT_WORK(&fault->work, serve_fault);
	fault->dev = region->id.dev;
	fault->key = region->key;
	kref_init(&fault->ref);
	kref_get(&fault->ref);
	spin_lock_init(&fault->lock);
	fault->resume = waiter->resume;
	fault->page = addr >> PAGE_SHIFT;
	fault->count = min_t(u64, PFN_UP(offset_in_page(addr) + wanted), FAULT_PAGES);
	fault->write = write;
	waiter->fault = fault;
	rxe_count(region->id.dev, RXE_PAGE_FAULTS, 1);
	queue_work(region->odp->pager->wq, &fault->work);
	return -EAGAIN;
}

/**
 * rxe_odp_address() - Translate a user address in an on-demand region.
 * @region: the region, which the caller has entered
 * @addr: the user address
 * @wanted: number of bytes that the caller will access; used to fault in pages ahead
 * @write: the caller will write
 * @waiter: the calling half's waiter
 *
 * Context: The half must be locked. Does not sleep.
 * Return: The kernel address, valid up to the end of the page, or an ERR_PTR(). -EAGAIN means that
 *	the page is being faulted in, and that @waiter will be resumed. -EDQUOT means that the
 *	process's memory cgroup has no room for the page.
 */
u8 *rxe_odp_address(struct rxe_region *region, u64 addr, u64 wanted, bool write,
		    struct rxe_fault_waiter *waiter)
{
	void *entry = xa_load(&region->odp->pages, addr >> PAGE_SHIFT);

	if (!entry || (write && !entry_writable(entry)))
		return ERR_PTR(start_fault(region, addr, wanted, write, waiter));
	return page_address(entry_page(entry)) + offset_in_page(addr);
}

/**
 * rxe_odp_prefetch() - Mirror pages ahead of their use, for advise_mr.
 * @region: an on-demand region; the caller holds a reference
 * @addr: user address of the first byte
 * @length: number of bytes
 * @fault: fault in missing pages instead of skipping them
 * @write: map the pages writable
 *
 * Context: Process context. May sleep.
 * Return: 0 or a negative errno.
 */
int rxe_odp_prefetch(struct rxe_region *region, u64 addr, u64 length, bool fault, bool write)
{
	unsigned long page = addr >> PAGE_SHIFT;
	unsigned long end = page + PFN_UP(offset_in_page(addr) + length);
	unsigned int flags = (fault ? 0 : FOLL_NOFAULT) | (write ? FOLL_WRITE : 0);

	while (page < end) {
		unsigned int count = min_t(unsigned long, end - page, FAULT_PAGES);
		int done = mirror_pages(region->odp, page, count, flags);

		if (done > 0)
			page += done;
		else if (done == -EFAULT && !fault)
			page++;
		else if (done == -EDQUOT)
			return -ENOMEM;
		else if (done != -EBUSY)
			return done;
		if (fatal_signal_pending(current))
			return -EINTR;
		cond_resched();
	}
	return 0;
}

static void release_odp(struct rxe_region *region)
{
	struct rxe_odp *odp = region->odp;
	unsigned long index;
	void *entry;

	/*
	 * Clear the entries before removing the notifier. They hold no page references, so only the
	 * notifier keeps them valid.
	 */
	scoped_guard(mutex, &odp->lock) {
		xa_for_each(&odp->pages, index, entry)
			if (entry_writable(entry))
				set_page_dirty(entry_page(entry));
		xa_destroy(&odp->pages);
	}
	mmu_interval_notifier_remove(&odp->notifier);
	rxe_pager_put(odp->pager);
	put_pid(odp->tgid);
	mutex_destroy(&odp->lock);
	kfree(odp);
}

/**
 * rxe_odp_map() - Set up an on-demand region in the current process.
 * @region: an unpublished region, with its length set
 * @start: user address of the first byte
 * @pager: passed to rxe_pager_get()
 *
 * After a failure, rxe_region_put() undoes the partial work.
 *
 * Context: Process context. May sleep.
 * Return: 0 or a negative errno.
 */
int rxe_odp_map(struct rxe_region *region, u64 start, struct rxe_pager **pager)
{
	struct rxe_odp *odp;
	unsigned long end;
	int err;

	if (!start && region->length == U64_MAX)
		region->length = ULONG_MAX;
	if (!region->length || check_add_overflow(start, region->length, &end))
		return rxe_refuse(&region->id, -EINVAL, "%#llx+%llu is empty or wraps",
				  start, region->length);

	odp = kzalloc(sizeof(*odp), RXE_GFP_CHARGED);
	if (!odp)
		return rxe_refuse(&region->id, -ENOMEM, "no memory for a page table");
	odp->region = region;
	mutex_init(&odp->lock);
	xa_init_flags(&odp->pages, XA_FLAGS_ACCOUNT);

	err = mmu_interval_notifier_insert(&odp->notifier, current->mm, start, region->length,
					   &notifier_ops);
	if (err) {
		kfree(odp);
		return rxe_refuse(&region->id, err, "cannot register an MMU notifier");
	}
	odp->tgid = get_task_pid(current, PIDTYPE_TGID);
	region->odp = odp;
	region->release = release_odp;
	region->offset = start;

	odp->pager = rxe_pager_get(pager);
	if (!odp->pager)
		return rxe_refuse(&region->id, -ENOMEM, "no memory for page fault threads");
	return 0;
}
