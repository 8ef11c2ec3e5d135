/* SPDX-License-Identifier: GPL-2.0-only */
/* The two ends of a small program. A program changes their attributes before it connects them. */
#ifndef ENDS_H
#define ENDS_H

#include <err.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BUFFER_LEN	65536
#define DEPTH		16
#define QKEY		0x1111
#define GRH_LEN		40
#define ALL_ACCESS	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | \
			 IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

#define MUST(condition) do {				\
	if (!(condition))				\
		err(2, "line %d", __LINE__);		\
} while (0)

struct end {
	const char *device;
	int cqe;
	int depth;
	bool shared;			/* it receives from an SRQ */
	bool notifies;			/* its CQ has a completion channel */
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	struct ibv_ah *ah;
	unsigned char *buffer;
	union ibv_gid gid;
	struct ibv_qp_attr attr;
};

struct request {
	struct ibv_send_wr wr;
	struct ibv_sge sge;
};

struct program {
	const char *name;
	void (*run)(void);
};

#define PROGRAM(function) { #function, function }

/* a sends, and b receives. */
extern struct end a, b;
extern const struct program bugs[], loads[], waits[];

void open_context(struct end *end);
void open_end(struct end *end, enum ibv_qp_type type);
void aim(struct end *end, const union ibv_gid *gid, uint32_t qpn);
void open_both(enum ibv_qp_type type);
void connect_end(struct end *end);
void connect_both(void);
void start(enum ibv_qp_type type);

struct ibv_send_wr *prepare(struct request *request, enum ibv_wr_opcode opcode, uint32_t len);
void post(struct ibv_send_wr *wr);
void post_plain(enum ibv_wr_opcode opcode, uint32_t len);
void post_receive(uint32_t offset, uint32_t len);
bool poll_for(struct end *end, struct ibv_wc *wc, int ms);
struct ibv_wc complete(struct end *end);
long now_us(void);
void await_line(const char *prompt);

#endif
