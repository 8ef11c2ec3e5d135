// SPDX-License-Identifier: GPL-2.0-only
/*
 * Whatever a process makes the kernel allocate or wait for is charged to it and
 * bounded for it. The tenant is an ordinary user's process in a small cgroup.
 * The case's own process is the bystander.
 */
#include <fcntl.h>
#include <glob.h>
#include <linux/fs.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "ring.h"
#include "suites.h"
#include "system.h"

#define CGROUP		"/sys/fs/cgroup/tenant"
#define NOBODY		65534
#define LIMIT		(2 * MIB)
#define GIB		(1ULL << 30)
#define PAGED_ACCESS	(ACCESS_ALL | IBV_ACCESS_ON_DEMAND)

static struct endpoint a, b;
static pid_t bystander;

static void remove_cgroup(void)
{
	if (getpid() != bystander)
		return;
	write_file(CGROUP "/cgroup.kill", "1");
	while (wait(NULL) > 0)
		;
	/* Linux 6.12 corrupts a list when a device goes after a cgroup that had a limit for it. */
	write_file(CGROUP "/rdma.max", text("%s hca_object=max", options.near_device));
	rmdir(CGROUP);
}

static void create_cgroup(u64 limit)
{
	if (access("/sys/fs/cgroup/cgroup.procs", F_OK))
		CHECK(!mount("none", "/sys/fs/cgroup", "cgroup2", 0, NULL));
	write_file("/sys/fs/cgroup/cgroup.subtree_control", "+memory +rdma");
	CHECK(!mkdir(CGROUP, 0755));
	bystander = getpid();
	atexit(remove_cgroup);
	write_file(CGROUP "/memory.max", text("%llu", limit));
}

/* The kernel's figures can be two seconds old, so conditions on them are waited for. */
static long long charged(const char *item)
{
	return number_after(read_file(CGROUP "/memory.stat"), text("\n%s ", item));
}

/* In the tenant: waits until the bystander calls resume(). */
static void pause_tenant(void)
{
	raise(SIGSTOP);
}

/* Lets the tenant run until it pauses or, if this is the @last time, exits. */
static void resume(pid_t tenant, bool last)
{
	int status;

	CHECK(!kill(tenant, SIGCONT));
	CHECK_EQ(waitpid(tenant, &status, WUNTRACED), tenant);
	CHECK_EQ(status, last ? 0 : W_STOPCODE(SIGSTOP));
}

/* The tenant is put into the cgroup at its first pause, so what it has by then is free. */
static pid_t start_tenant(void (*run)(const void *row), const void *row)
{
	pid_t tenant = fork();
	int status;

	CHECK(tenant >= 0);
	if (!tenant) {
		CHECK(!setgid(NOBODY) && !setuid(NOBODY));
		CHECK(!prctl(PR_SET_PDEATHSIG, SIGKILL));
		run(row);
		exit(EXIT_SUCCESS);
	}
	CHECK_EQ(waitpid(tenant, &status, WUNTRACED), tenant);
	CHECK_EQ(status, W_STOPCODE(SIGSTOP));
	write_file(CGROUP "/cgroup.procs", text("%d", tenant));
	return tenant;
}

static void use_on_demand(struct endpoint *ep, size_t len)
{
	ep->buffer = alloc_pages(len);
	ep->mr = ibv_reg_mr(ep->pd, ep->buffer, len, PAGED_ACCESS);
	CHECK(ep->mr);
}

/* The bystander gets one of everything, and has its page faults served. */
static void check_bystander(void)
{
	union ibv_gid group = { .raw = { [10] = 0xff, 0xff, 233, 252, 0, 7 } };
	struct setup setup = default_setup(IBV_QPT_UD);

	step("the bystander");
	setup.srq = true;
	pair_open(&a, &b, &setup);
	CHECK(ibv_alloc_mw(a.pd, IBV_MW_TYPE_2));
	CHECK_EQ(ibv_attach_mcast(a.qp, &group, 0), 0);
	use_on_demand(&a, 64 * KIB);
	use_on_demand(&b, 64 * KIB);
	pair_check_works(&a, &b);
	CHECK_EQ(number_after(read_file(CGROUP "/memory.events"), "oom_kill "), 0);
}

/*
 * These go round the library. Its own page faults and mmap() calls would meet
 * the limit first at times, and those end with the OOM killer.
 */
#define CREATE(command, response_len, ...) ({					\
	u64 response_[8];							\
	__auto_type cmd_ = __VA_ARGS__;						\
										\
	uverbs_write(a.context, IB_USER_VERBS_CMD_##command, &cmd_, sizeof(cmd_),	\
		     response_, response_len);					\
})

static u8 *zero_pages;

static int create_pd(void)
{
	return CREATE(ALLOC_PD, 4, (struct ib_uverbs_alloc_pd){});
}

static int create_ah(void)
{
	struct ib_uverbs_create_ah cmd = {
		.pd_handle = a.pd->handle,
		.attr = { .grh.sgid_index = a.gid_index, .is_global = 1, .port_num = 1 },
	};

	memcpy(cmd.attr.grh.dgid, &b.gid, sizeof(b.gid));
	return CREATE(CREATE_AH, 4, cmd);
}

static int create_cq(void)
{
	return CREATE(CREATE_CQ, 64, (struct ib_uverbs_create_cq){ .cqe = 1, .comp_channel = -1 });
}

static int create_srq(void)
{
	return CREATE(CREATE_SRQ, 64,
		      (struct ib_uverbs_create_srq){ .pd_handle = a.pd->handle, .max_wr = 1 });
}

static int create_qp(void)
{
	return CREATE(CREATE_QP, 64, (struct ib_uverbs_create_qp){
		.pd_handle = a.pd->handle,
		.send_cq_handle = a.send_cq->handle,
		.recv_cq_handle = a.recv_cq->handle,
		.qp_type = IBV_QPT_RC,
	});
}

static int register_zeros(u64 len, u32 access)
{
	return CREATE(REG_MR, 12, (struct ib_uverbs_reg_mr){
		.start = (uintptr_t)zero_pages,
		.length = len,
		.pd_handle = a.pd->handle,
		.access_flags = access,
	});
}

static int create_mr(void)
{
	return register_zeros(1, 0);
}

static int create_long_mr(void)
{
	return register_zeros(MIB, 0);
}

static int create_on_demand_mr(void)
{
	return register_zeros(MIB, IBV_ACCESS_ON_DEMAND);
}

static int create_mw(void)
{
	return CREATE(ALLOC_MW, 8, (struct ib_uverbs_alloc_mw){
		.pd_handle = a.pd->handle,
		.mw_type = IBV_MW_TYPE_2,
	});
}

static int create_attachment(void)
{
	static union ibv_gid group = { .raw = { [10] = 0xff, 0xff, 239, 1 } };

	if (!++group.raw[15])
		group.raw[14]++;
	return ibv_attach_mcast(a.qp, &group, 0);
}

struct object {
	const char *name;
	int (*create)(void);	/* returns 0 or an errno */
};

static void hoard(const void *row)
{
	const struct object *object = row;
	u32 count = 0;
	int error;

	pair_open_default(&a, &b, IBV_QPT_UD);
	pair_check_works(&a, &b);
	zero_pages = mmap(NULL, MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(!mlockall(MCL_CURRENT));
	pause_tenant();

	while (!(error = object->create()))
		CHECK_LE(++count, LIMIT / 256);
	CHECK_EQ(error, ENOMEM);
	CHECK_GE(count, 50);
	pair_check_works(&a, &b);
	pause_tenant();
}

static long long uncharged(u64 slab_before)
{
	return slab_bytes() - slab_before - charged("slab");
}

/* The RDMA core charges nobody for its part of an object. That must be the smaller part. */
static void check_uncharged(u64 slab_before)
{
	note("%lld bytes are charged, and %lld are not", charged("kernel"), uncharged(slab_before));
	WAIT_UNTIL(uncharged(slab_before) <= charged("kernel"));
}

static void objects(const void *row)
{
	pid_t tenant;
	u64 before;

	create_cgroup(LIMIT);
	tenant = start_tenant(hoard, row);
	before = slab_bytes();
	resume(tenant, false);
	CHECK_GE(number_after(read_file(CGROUP "/memory.events"), "\nmax "), 1);
	check_uncharged(before);
	check_bystander();
	resume(tenant, true);
}

static void hoard_contexts(const void *row)
{
	struct ibv_device *device = device_open(options.near_device)->device;

	pause_tenant();
	while (ibv_open_device(device))
		;
	CHECK_EQ(errno, EMFILE);
	pause_tenant();
}

/* Each takes two descriptors, whose own memory would meet the OOM killer at the cgroup's limit. */
static void contexts(void)
{
	struct rlimit files = { 2000, 2000 };
	pid_t tenant;
	u64 before;

	CHECK(!setrlimit(RLIMIT_NOFILE, &files));
	create_cgroup(32 * MIB);
	tenant = start_tenant(hoard_contexts, NULL);
	before = slab_bytes();
	resume(tenant, false);
	check_uncharged(before);
	check_bystander();
	resume(tenant, true);
}

#define OBJECT_QUOTA	20

static void use_the_quota(const void *row)
{
	const struct object *object = row;

	pair_open_default(&a, &b, IBV_QPT_UD);
	zero_pages = alloc_pages(MIB);
	pause_tenant();
	for (int i = 0; i < OBJECT_QUOTA; i++)
		CHECK_EQ(object->create(), 0);
	CHECK_EQ(object->create(), EAGAIN);
	pause_tenant();
}

static void rdma_cgroup(const void *row)
{
	pid_t tenant;

	create_cgroup(LIMIT);
	write_file(CGROUP "/rdma.max", text("%s hca_object=%d", options.near_device, OBJECT_QUOTA));
	tenant = start_tenant(use_the_quota, row);
	resume(tenant, false);
	check_bystander();
	resume(tenant, true);
}

/* One byte in each GiB needs two pages of page tables, and almost nothing else. */
static void touch_sparsely(const void *row)
{
	const u64 len = LIMIT / (4 * KIB) * GIB;
	bool prefetch = row_is(row, "prefetched");
	struct endpoint a2, b2;
	u64 offset;
	int error;

	pair_open_default(&a, &b, IBV_QPT_RC);
	pair_siblings(&a2, &b2, &a, &b);
	pair_check_works(&a2, &b2);
	CHECK(!mlockall(MCL_CURRENT));
	use_on_demand(&a, len);
	pause_tenant();

	for (offset = 0, error = 0; !error; offset += GIB) {
		struct request rq;

		CHECK_LE(offset, len / 2);
		prepare(&rq, &a, IBV_WR_RDMA_WRITE, 1);
		rq.sge.addr += offset;
		if (prefetch) {
			error = uverbs_advise_mr(a.pd, IBV_ADVISE_MR_ADVICE_PREFETCH,
						 IBV_ADVISE_MR_FLAG_FLUSH, &rq.sge);
			continue;
		}
		b.buffer[0] = 1;
		post(&a, &rq);
		error = next_completion(a.send_cq).status;
		CHECK_EQ(b.buffer[0], !!error);
	}
	CHECK_EQ(error, prefetch ? ENOMEM : IBV_WC_LOC_PROT_ERR);
	CHECK_GE(offset, len / 8);
	pair_check_works(&a2, &b2);
	pause_tenant();
}

static void page_tables(const void *row)
{
	pid_t tenant;

	create_cgroup(LIMIT);
	tenant = start_tenant(touch_sparsely, row);
	resume(tenant, false);
	WAIT_UNTIL(charged("pagetables") >= LIMIT / 2);
	/* This is the driver's mirror of them. */
	WAIT_UNTIL(charged("slab") >= LIMIT / 32);
	check_bystander();
	resume(tenant, true);
}

/* The driver serves this many faults of one context at a time. */
#define FAULT_THREADS	8

struct crowd {
	const char *name;
	int tenants;
	int faults;	/* of each */
	u8 rnr_retry;
};

static int frozen_file;

static void thaw(void)
{
	if (getpid() == bystander)
		ioctl(frozen_file, FITHAW, 0);
}

static void fault_on_the_file(const void *row)
{
	const struct crowd *crowd = row;
	struct endpoint *ends = calloc(2 * crowd->faults, sizeof(*ends));
	struct setup setup = default_setup(IBV_QPT_RC);

	pause_tenant();
	setup.depth = 1;
	setup.cq_depth = 1;
	setup.rnr_retry = crowd->rnr_retry;
	pair_open(&a, &b, &setup);
	use_on_demand(&b, 4 * KIB);
	CHECK(mmap(b.buffer, 4 * KIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, frozen_file,
		   0) == b.buffer);
	/* Once a fault is stuck, the process cannot map any more rings. */
	for (int i = 0; i < crowd->faults; i++)
		pair_siblings(&ends[2 * i], &ends[2 * i + 1], &a, &b);
	for (int i = 0; i < crowd->faults; i++)
		post_op(&ends[2 * i], IBV_WR_RDMA_WRITE, 1);
	pause_tenant();
	/* Some faults are cancelled, and the others stay queued after the process has gone. */
	for (int i = 0; i < crowd->faults; i += 2)
		set_qp_state(&ends[2 * i + 1], IBV_QPS_RESET);
	_exit(EXIT_SUCCESS);
}

static u32 threads_waiting_for_the_thaw(void)
{
	u32 count = 0;
	glob_t files;

	CHECK(!glob("/proc/[0-9]*/stack", 0, NULL, &files));
	for (size_t i = 0; i < files.gl_pathc; i++) {
		int fd = open(files.gl_pathv[i], O_RDONLY);
		char stack[4 * KIB] = {};

		/* A thread may have ended since it was listed. */
		count += read(fd, stack, sizeof(stack) - 1) > 0 && strstr(stack, "page_mkwrite");
		close(fd);
	}
	globfree(&files);
	return count;
}

/* The tenants take faults that do not end, and exit. */
static void stuck_faults(const void *row)
{
	const struct crowd *crowd = row;
	u64 faults = counter(options.far_device, "page_faults");
	u32 threads = crowd->tenants * FAULT_THREADS;
	pid_t tenants[crowd->tenants];

	CHECK(options.scratch);
	create_cgroup(128 * MIB);
	frozen_file = open(options.scratch, O_RDWR | O_TMPFILE, 0600);
	CHECK(frozen_file >= 0 && !ftruncate(frozen_file, 4 * KIB));
	atexit(thaw);
	CHECK(!ioctl(frozen_file, FIFREEZE, 0));

	for (int i = 0; i < crowd->tenants; i++) {
		tenants[i] = start_tenant(fault_on_the_file, row);
		resume(tenants[i], false);
	}
	faults += crowd->tenants * crowd->faults;
	WAIT_UNTIL(counter(options.far_device, "page_faults") >= faults);
	check_bystander();
	WAIT_UNTIL(threads_waiting_for_the_thaw() >= threads);
	for (int i = 0; i < crowd->tenants; i++)
		resume(tenants[i], true);

	check_bystander();
	CHECK_EQ(threads_waiting_for_the_thaw(), threads);
}

static void register_on_demand(const void *row)
{
	pair_open_default(&a, &b, IBV_QPT_RC);
	zero_pages = alloc_pages(MIB);
	pause_tenant();
	CHECK_EQ(create_on_demand_mr(), 0);
	pause_tenant();
}

/* Each has a stack of 16 KiB. */
static void fault_threads_are_charged(void)
{
	pid_t tenant;

	create_cgroup(LIMIT);
	tenant = start_tenant(register_on_demand, NULL);
	resume(tenant, false);
	WAIT_UNTIL(charged("kernel") >= FAULT_THREADS * 16 * KIB);
	resume(tenant, true);
}

void suite_neighbours(void)
{
	static const struct object kinds[] = {
		{ "pd", create_pd }, { "ah", create_ah }, { "cq", create_cq },
		{ "srq", create_srq }, { "qp", create_qp }, { "mr", create_mr },
		{ "long_mr", create_long_mr }, { "on_demand_mr", create_on_demand_mr },
		{ "mw", create_mw },
	};
	static const struct object attachment = { "attachment", create_attachment };
	static const struct crowd crowds[] = {
		{ "one_process", 1, 300, 7 }, { "many_processes", 70, FAULT_THREADS, 7 },
		{ "one_process_without_retries", 1, 300, 0 },
		{ "many_processes_without_retries", 70, FAULT_THREADS, 0 },
	};
	static const char *const faults[] = { "faulted", "prefetched" };

	RUN_TABLE(objects, kinds);
	run_row("objects/attachment", objects, &attachment);
	RUN(contexts);
	RUN_TABLE(rdma_cgroup, kinds);
	RUN_TABLE(page_tables, faults);
	RUN(fault_threads_are_charged);
	RUN_TABLE(stuck_faults, crowds);
}
