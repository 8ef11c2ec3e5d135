/* SPDX-License-Identifier: GPL-2.0-only */
/* Two connected ends in one process, for the programs that "rxe check" is tested with. */
#ifndef PAIR_H
#define PAIR_H

#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define LEN		(256 * 1024)
#define DEPTH		16
#define SIGNALED	IBV_SEND_SIGNALED
#define ALL_ACCESS	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | \
			 IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

#define MUST(condition) do {					\
	if (!(condition))					\
		err(2, "%s:%d", __FILE__, __LINE__);		\
} while (0)

/* How the ends are made. siw has only the first two. */
enum setup {
	WITH_SRQ = 1,
	SMALL_CQ = 2,
	EXTENDED = 4,			/* ibv_wr_*() and ibv_start_poll() */
	DATAGRAMS = 8,
	ROCE = 16,			/* the program needs what iWARP lacks */
	RACY = 32,			/* it runs only by name, for the worst case */
};

struct end {
	struct rdma_cm_id *id;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_cq_ex *cq_ex;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_qp_ex *qp_ex;
	struct ibv_qp_cap cap;
	struct ibv_ah *ah;
	struct ibv_mr *mr;		/* that posts use */
	unsigned char *buffer;		/* a mapping of LEN bytes */
};

struct program {
	const char *name;
	void (*run)(void);
	enum setup setup;
};

#define PROGRAM(function, setup)		{ #function, function, setup }
#define VARIANT(function, suffix, setup)	{ #function "_" #suffix, function, setup }

/* a sends, and b receives. The remote address is always in b's buffer. */
extern struct end a, b;
extern const struct program faulty[], correct[];

void *map(void *address, size_t length);
void use_memory(struct end *end, void *memory, size_t length, int access);
int try_post(enum ibv_wr_opcode opcode, uint64_t wr_id, size_t offset, uint32_t length, int flags);
void post(enum ibv_wr_opcode opcode, size_t offset, uint32_t length, int flags);
void post_receive(struct end *end, size_t offset, uint32_t length);
bool try_poll(struct end *end, struct ibv_wc *wc);
struct ibv_wc await(struct end *end);
struct ibv_wc succeed(struct end *end);
void await_event(struct end *end);
void set_state(struct end *end, enum ibv_qp_state state);
void in_thread(void (*function)(void));
bool is_all(const unsigned char *bytes, int value, size_t length);

#endif
