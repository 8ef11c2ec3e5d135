// SPDX-License-Identifier: GPL-2.0-only
/* On-demand paging, with explicit and implicit regions. */
#include <fcntl.h>
#include <linux/fs.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include "ring.h"
#include "suites.h"
#include "system.h"

#define AREA_LEN	(256 * KIB)
#define PAGED_ACCESS	(ACCESS_ALL | ACCESS_FLUSH_IF_ANY | IBV_ACCESS_ON_DEMAND)

static struct endpoint a, b;

/* Swaps the endpoint's buffer for untouched memory behind an on-demand region. */
static void page_on_demand(struct endpoint *ep, bool implicit)
{
	ep->buffer = alloc_pages(AREA_LEN);
	if (implicit)
		ep->mr = ibv_reg_mr(ep->pd, NULL, SIZE_MAX, PAGED_ACCESS);
	else
		ep->mr = ibv_reg_mr(ep->pd, ep->buffer, AREA_LEN, PAGED_ACCESS);
	CHECK(ep->mr);
}

static void open_paged(const void *row, enum ibv_qp_type type)
{
	struct setup setup = default_setup(type);

	setup.map_rings = true;
	pair_open(&a, &b, &setup);
	page_on_demand(&a, row_is(row, "implicit"));
	page_on_demand(&b, row_is(row, "implicit"));
	a.remote = endpoint_address(&b);
	b.remote = endpoint_address(&a);
}

static void forget(struct endpoint *ep)
{
	CHECK(!madvise(ep->buffer, AREA_LEN, MADV_DONTNEED));
}

static u32 resident_pages(const struct endpoint *ep)
{
	u8 resident[AREA_LEN / 4096] = {};
	u32 count = 0;

	CHECK(!mincore(ep->buffer, AREA_LEN, resident));
	for (u32 i = 0; i < ARRAY_SIZE(resident); i++)
		count += resident[i] & 1;
	return count;
}

static void capabilities(void)
{
	const u32 rc = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_WRITE |
		       IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC | IBV_ODP_SUPPORT_SRQ_RECV;
	const u32 ud = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV;
	struct ibv_device_attr_ex attr;

	CHECK_EQ(ibv_query_device_ex(device_open(options.near_device), NULL, &attr), 0);
	CHECK_EQ(attr.odp_caps.general_caps, IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT);
	CHECK_EQ(attr.odp_caps.per_transport_caps.rc_odp_caps & rc, rc);
	CHECK_EQ(attr.odp_caps.per_transport_caps.ud_odp_caps & ud, ud);
}

static void move(u32 opcode, u32 offset, u32 len)
{
	struct endpoint *from = opcode == IBV_WR_RDMA_READ ? &b : &a;
	struct endpoint *to = from == &a ? &b : &a;
	const u8 *data = pattern(random_u64());
	struct request rq;

	step("opcode %u, %u bytes at %u", opcode, len, offset);
	memcpy(from->buffer + offset, data, len);
	if (opcode == IBV_WR_SEND)
		post_recv(&b, offset, len);
	prepare(&rq, &a, opcode, len);
	rq.sge.addr += offset;
	rq.wr.wr.rdma.remote_addr += offset;
	post(&a, &rq);
	SEND_DONE(&a);
	if (opcode == IBV_WR_SEND)
		RECV_DONE(&b);
	CHECK_BYTES(to->buffer + offset, data, len);
}

static void faults_in_and_follows_the_mapping(const void *row)
{
	static const u32 opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };

	open_paged(row, IBV_QPT_RC);
	CHECK_EQ(resident_pages(&b), 0);
	for (u32 i = 0; i < 9; i++) {
		move(opcodes[i % 3], random_below(100 * KIB), 1 + random_below(100 * KIB));
		forget(&a);
		CHECK(mmap(b.buffer, AREA_LEN, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == b.buffer);
	}
}

static void atomics_and_flush(const void *row)
{
	open_paged(row, IBV_QPT_RC);
	for (u64 i = 0; i < 3; i++) {
		forget(&a);
		post_op(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
		SEND_DONE(&a);
		CHECK_EQ(*(u64 *)a.buffer, i);
	}
	CHECK_EQ(*(u64 *)b.buffer, 3);

	forget(&b);
	memcpy(send_slot(&a, IBV_WR_ATOMIC_WRITE, 8)->dma.inline_data, pattern(0), 8);
	submit_send_slot(&a);
	if (!options.no_flush) {
		post_flush(&a, a.remote.buffer, a.remote.rkey, AREA_LEN, FLUSH_GLOBAL, FLUSH_RANGE);
		SEND_DONE(&a);
	}
	SEND_DONE(&a);
	CHECK_BYTES(b.buffer, pattern(0), 8);
}

static void datagrams(const void *row)
{
	open_paged(row, IBV_QPT_UD);
	for (int i = 0; i < 3; i++) {
		pair_check_works(&a, &b);
		forget(&a);
		forget(&b);
	}
}

/* A read maps the shared zero page, which a write must then leave alone. */
static void write_breaks_sharing(const void *row)
{
	static const u8 zeros[KIB];

	open_paged(row, IBV_QPT_RC);
	post_op(&a, IBV_WR_RDMA_READ, 64 * KIB);
	SEND_DONE(&a);
	move(IBV_WR_RDMA_WRITE, 0, KIB);
	CHECK_BYTES(b.buffer + 32 * KIB, zeros, KIB);
}

static void missing_memory_is_an_error(const void *row)
{
	for (int i = 0; i < 3; i++) {
		open_paged(row, IBV_QPT_RC);
		move(IBV_WR_RDMA_WRITE, 0, 20 * KIB);
		step("%s", i ? "at the responder" : "at the requester");
		if (i == 2)
			CHECK(!mprotect(b.buffer, AREA_LEN, PROT_READ));
		else
			CHECK(!munmap((i ? b.buffer : a.buffer) + 16 * KIB, 64 * KIB));
		post_op(&a, IBV_WR_RDMA_WRITE, 20 * KIB);
		EXPECT_SEND(&a, i ? IBV_WC_REM_ACCESS_ERR : IBV_WC_LOC_PROT_ERR);
	}
}

static void kernel_addresses_are_out_of_reach(void)
{
	static const char *const implicit = "implicit";
	const u64 addresses[] = { 0, 0xffff888000001000, 0xffffffff81000000, -4096 };
	struct request rq;

	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
		open_paged(&implicit, IBV_QPT_RC);
		prepare(&rq, &a, IBV_WR_RDMA_READ, 8);
		aim(&rq, addresses[i], a.remote.rkey);
		post(&a, &rq);
		EXPECT_SEND(&a, IBV_WC_REM_ACCESS_ERR);
	}
}

static void prefetch(const void *row)
{
	const u32 advice = IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, wait = IBV_ADVISE_MR_FLAG_FLUSH;
	const u32 pages = AREA_LEN / getpagesize();
	struct ibv_sge sge;

	open_paged(row, IBV_QPT_RC);
	sge = sge_at(&b, 0, AREA_LEN);
	CHECK_EQ(uverbs_advise_mr(b.pd, IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, wait, &sge), 0);
	CHECK_EQ(resident_pages(&b), 0);
	CHECK_EQ(uverbs_advise_mr(b.pd, advice, wait, &sge), 0);
	CHECK_EQ(resident_pages(&b), pages);
	forget(&b);
	CHECK_EQ(uverbs_advise_mr(b.pd, IBV_ADVISE_MR_ADVICE_PREFETCH, 0, &sge), 0);
	WAIT_UNTIL(resident_pages(&b) == pages);
	move(IBV_WR_RDMA_WRITE, 1, 50 * KIB);

	CHECK(uverbs_advise_mr(ibv_alloc_pd(b.context), advice, wait, &sge));
	sge.lkey = register_range(&b, 0, AREA_LEN, ACCESS_ALL)->lkey;
	CHECK(uverbs_advise_mr(b.pd, advice, wait, &sge));
}

static int frozen_file;

static void thaw(void)
{
	ioctl(frozen_file, FITHAW, 0);
}

/* Puts @b's buffer in a frozen file system, where a write fault waits until thaw(). */
static void hold_faults(void)
{
	if (!options.scratch)
		FAIL("this case needs a file system to freeze");
	frozen_file = open(options.scratch, O_RDWR | O_TMPFILE, 0600);
	CHECK(frozen_file >= 0 && !ftruncate(frozen_file, AREA_LEN));
	CHECK(mmap(b.buffer, AREA_LEN, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, frozen_file,
		   0) == b.buffer);
	atexit(thaw);
	CHECK(!ioctl(frozen_file, FIFREEZE, 0));
}

static void *churn(void *stop)
{
	while (!__atomic_load_n((bool *)stop, __ATOMIC_RELAXED)) {
		CHECK(!mprotect(b.buffer, AREA_LEN, PROT_READ | PROT_WRITE | PROT_EXEC));
		CHECK(!mprotect(b.buffer, AREA_LEN, PROT_READ | PROT_WRITE));
		usleep(random_below(20000));
	}
	return NULL;
}

static void invalidations_race_with_traffic(const void *row)
{
	pthread_t thread;
	bool stop = false;

	open_paged(row, IBV_QPT_RC);
	CHECK(!pthread_create(&thread, NULL, churn, &stop));
	for (u32 i = 0; i < 30 * options.scale; i++)
		move(RANDOM_OF(IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ),
		     random_below(100 * KIB), random_below(40 * KIB));
	__atomic_store_n(&stop, true, __ATOMIC_RELAXED);
	CHECK(!pthread_join(thread, NULL));
}

static void fault_stalls_only_its_qp(const void *row)
{
	struct setup setup = default_setup(IBV_QPT_RC);
	struct endpoint a2, b2;

	pair_open(&a, &b, &setup);
	pair_siblings(&a2, &b2, &a, &b);
	page_on_demand(&b, false);
	a.remote = endpoint_address(&b);
	hold_faults();
	memcpy(a.buffer + 8 * KIB, pattern(0), 8 * KIB);
	post_op(&a, IBV_WR_RDMA_WRITE, 16 * KIB);
	WAIT_UNTIL(resident_pages(&b));

	pair_check_works(&a2, &b2);
	CHECK(cq_is_empty(a.send_cq));
	if (row_is(row, "then_deregistered")) {
		CHECK_EQ(ibv_dereg_mr(b.mr), 0);
		EXPECT_SEND(&a, IBV_WC_REM_ACCESS_ERR);
		return;
	}
	thaw();
	SEND_DONE(&a);
	CHECK_BYTES(b.buffer + 8 * KIB, pattern(0), 8 * KIB);
}

/* A fault that is held keeps the mmap lock, which a growing heap would wait for. */
static void keep_heap_from_growing(void)
{
	mallopt(M_MMAP_MAX, 0);
	mallopt(M_TOP_PAD, 256 * MIB);
	CHECK(text("%*s", (int)MIB, ""));
}

/* The NAKs span several times what the requester's retries would have lasted. */
static void long_fault_gets_rnr_naks(void)
{
	u64 naks = counter(options.near_device, "rcvd_rnr_err");
	struct setup setup = default_setup(IBV_QPT_RC);

	setup.timeout = 14;
	setup.retry_cnt = 5;
	pair_open(&a, &b, &setup);
	page_on_demand(&b, false);
	a.remote = endpoint_address(&b);
	keep_heap_from_growing();
	hold_faults();
	memcpy(a.buffer, pattern(0), 8 * KIB);
	post_op(&a, IBV_WR_RDMA_WRITE, 8 * KIB);
	WAIT_UNTIL(counter(options.near_device, "rcvd_rnr_err") >= naks + 9 ||
		   qp_state(&a) == IBV_QPS_ERR);

	thaw();
	SEND_DONE(&a);
	CHECK_BYTES(b.buffer, pattern(0), 8 * KIB);
}

/* What waits for a fault gives its memory back. RC gets it again, and UC has lost it. */
static void held_packets_expire_in_a_stall(const void *row)
{
	u64 dropped = counter(options.far_device, "drop_out_of_sequence");

	pair_open_default(&a, &b, service_of(row));
	page_on_demand(&b, false);
	a.remote = endpoint_address(&b);
	keep_heap_from_growing();
	hold_faults();
	memcpy(a.buffer, pattern(0), 8 * KIB);
	post_op(&a, IBV_WR_RDMA_WRITE, 8 * KIB);
	WAIT_UNTIL(counter(options.far_device, "drop_out_of_sequence") >= dropped + 8);

	thaw();
	SEND_DONE(&a);
	if (row_is(row, "rc"))
		CHECK_BYTES(b.buffer, pattern(0), 8 * KIB);
	pair_check_works(&a, &b);
}

/* Only the driver knows of its writes, so a page that was cleaned meanwhile would lose them. */
static void writes_reach_the_file(const void *row)
{
	u8 *on_disk = alloc_pages(AREA_LEN);
	int fd;

	CHECK(options.scratch);
	open_paged(row, IBV_QPT_RC);
	fd = open(options.scratch, O_RDWR | O_TMPFILE | O_DIRECT, 0600);
	CHECK(fd >= 0 && !ftruncate(fd, AREA_LEN));
	CHECK(mmap(b.buffer, AREA_LEN, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd,
		   0) == b.buffer);
	for (int i = 0; i < 3; i++) {
		move(IBV_WR_RDMA_WRITE, 0, AREA_LEN);
		CHECK(!fsync(fd));
		CHECK_EQ(pread(fd, on_disk, AREA_LEN, 0), AREA_LEN);
		CHECK_BYTES(on_disk, a.buffer, AREA_LEN);
	}
}

struct stream {
	struct endpoint near, far;
	pthread_t thread;
	int cpu;
	u32 messages;
};

static void *stream(void *argument)
{
	struct stream *stream = argument;

	stay_on_cpu(stream->cpu);
	while (true) {
		post_op(&stream->near, IBV_WR_RDMA_WRITE, AREA_LEN / 2);
		SEND_DONE(&stream->near);
		__atomic_fetch_add(&stream->messages, 1, __ATOMIC_RELAXED);
	}
	return NULL;
}

static u32 streamed(struct stream *streams, int count)
{
	u32 least = UINT_MAX;

	while (count--)
		least = MIN(least, __atomic_load_n(&streams[count].messages, __ATOMIC_RELAXED));
	return least;
}

/* An emulator runs one CPU at a time, so each wait may also cost the others' turns. */
#define TURN_US	40000

/* Every other CPU streams through the region. An invalidation waits for one run of each. */
static void invalidation_is_not_starved(void)
{
	static const char *const implicit = "implicit";
	static struct stream streams[16];
	int count = MIN(get_nprocs() - 1, ARRAY_SIZE(streams));

	open_paged(&implicit, IBV_QPT_RC);
	for (int i = 0; i < count; i++) {
		pair_siblings(&streams[i].near, &streams[i].far, &a, &b);
		streams[i].cpu = 1 + i;
		CHECK(!pthread_create(&streams[i].thread, NULL, stream, &streams[i]));
	}
	stay_on_cpu(0);
	WAIT_UNTIL(streamed(streams, count));
	for (int i = 0; i < 20; i++) {
		u64 before;

		move(IBV_WR_RDMA_WRITE, AREA_LEN / 2, KIB);
		before = now_us();
		CHECK(!madvise(a.buffer + AREA_LEN / 2, KIB, MADV_DONTNEED));
		CHECK_LE(now_us() - before, count * TURN_US);
	}
}

static void nothing_is_pinned(void)
{
	const size_t len = 1024 * MIB;
	struct ibv_mr *mr;
	u64 pinned;

	pair_open_default(&a, &b, IBV_QPT_RC);
	pinned = number_after(read_file("/proc/self/status"), "VmPin:");
	b.buffer = alloc_pages(len);
	mr = ibv_reg_mr(b.pd, b.buffer, len, PAGED_ACCESS);
	CHECK(mr);
	b.mr = mr;
	b.buffer += len - AREA_LEN;
	pair_check_works(&a, &b);
	CHECK_EQ(number_after(read_file("/proc/self/status"), "VmPin:"), pinned);
	CHECK_EQ(ibv_dereg_mr(mr), 0);
}

static void *fault_without_the_first_thread(void *unused)
{
	WAIT_UNTIL(strstr(read_file("/proc/self/status"), "(zombie)"));
	CHECK_EQ(resident_pages(&b), 0);
	move(IBV_WR_RDMA_WRITE, 0, 100 * KIB);
	exit(EXIT_SUCCESS);
}

/* The thread that registered the regions leads the process, which goes on without it. */
static void first_thread_may_exit(void)
{
	pthread_t thread;

	open_paged(&(const char *){ "explicit" }, IBV_QPT_RC);
	CHECK(!pthread_create(&thread, NULL, fault_without_the_first_thread, NULL));
	pthread_exit(NULL);
}

void suite_paging(void)
{
	static const char *const kinds[] = { "explicit", "implicit" };
	static const char *const connected[] = { "rc", "uc" };
	static const char *const endings[] = { "then_served", "then_deregistered" };

	RUN(capabilities);
	RUN_TABLE(faults_in_and_follows_the_mapping, kinds);
	RUN_TABLE(atomics_and_flush, kinds);
	RUN_TABLE(datagrams, kinds);
	RUN_TABLE(write_breaks_sharing, kinds);
	RUN_TABLE(missing_memory_is_an_error, kinds);
	RUN(kernel_addresses_are_out_of_reach);
	RUN_TABLE(prefetch, kinds);
	RUN_TABLE(invalidations_race_with_traffic, kinds);
	RUN_TABLE(fault_stalls_only_its_qp, endings);
	RUN(long_fault_gets_rnr_naks);
	RUN_TABLE(held_packets_expire_in_a_stall, connected);
	RUN_TABLE(writes_reach_the_file, kinds);
	RUN(nothing_is_pinned);
	RUN(first_thread_may_exit);
	run_case("timed/invalidation_is_not_starved", invalidation_is_not_starved);
}
