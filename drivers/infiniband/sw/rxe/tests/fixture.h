/* SPDX-License-Identifier: GPL-2.0-only */
/* KUnit fixture: a kernel consumer, on a private device whose netdev discards all packets. */
#ifndef RXE_TESTS_FIXTURE_H
#define RXE_TESTS_FIXTURE_H

#include <kunit/test.h>

#include "device.h"

#define FIXTURE_BUFFER_LEN	SZ_128K
#define FIXTURE_DEPTH		7
#define FIXTURE_SGES		4
#define FIXTURE_QKEY		0x1234
#define FIXTURE_ACCESS		(IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ |	\
				 IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)

struct fixture_cq {
	struct ib_cq *cq;
	wait_queue_head_t wait;
};

struct fixture {
	struct ib_device *ibdev;
	struct ib_pd *pd;
	struct fixture_cq sends;
	struct fixture_cq receives;
	struct ib_qp *requester;	/* an RC QP, connected to the responder */
	struct ib_qp *responder;
	u8 *source;			/* random bytes */
	u8 *target;			/* zeros */
	unsigned long events;		/* bitmap of the event types raised so far */
	wait_queue_head_t event_wait;
};

int fixture_add_device(struct kunit_suite *suite);
void fixture_remove_device(struct kunit_suite *suite);
int fixture_init(struct kunit *test);

#define FIXTURE_SUITE(suite_name, cases) {		\
	.name = suite_name,				\
	.suite_init = fixture_add_device,		\
	.suite_exit = fixture_remove_device,		\
	.init = fixture_init,				\
	.test_cases = cases,				\
}

/* These objects are destroyed automatically when the test ends. */
struct ib_qp *fixture_qp(struct kunit *test, enum ib_qp_type type, struct ib_srq *srq);
struct ib_mr *fixture_mr(struct kunit *test, enum ib_mr_type type, u32 entries);
struct ib_ah *fixture_ah(struct kunit *test);
struct ib_srq *fixture_srq(struct kunit *test);

void fixture_dereg_now(struct kunit *test, struct ib_mr *mr);
struct rdma_ah_attr fixture_address(void);
void fixture_connect(struct kunit *test, struct ib_qp *qp, u32 remote_qpn);
struct ib_sge fixture_sge(struct kunit *test, void *addr, u32 length);
void fixture_post_receive(struct kunit *test, struct ib_qp *qp, void *addr, u32 length);
struct ib_wc fixture_completion(struct kunit *test, struct fixture_cq *cq);
enum ib_wc_status fixture_run(struct kunit *test, struct ib_qp *qp, struct ib_send_wr *wr);
enum ib_wc_status fixture_register(struct kunit *test, struct ib_mr *mr);
enum ib_wc_status fixture_rdma(struct kunit *test, enum ib_wr_opcode opcode, void *local,
			       u64 remote, u32 rkey, u32 length);
void fixture_expect_event(struct kunit *test, enum ib_event_type event);
void fixture_set_range(struct scatterlist *sg, void *addr, u32 length);
struct ib_mr *fixture_region(struct kunit *test, void *addr, u32 length);

#endif /* RXE_TESTS_FIXTURE_H */
