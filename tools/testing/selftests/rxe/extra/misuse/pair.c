// SPDX-License-Identifier: GPL-2.0-only
/*
 * Usage: PROGRAM ADDRESS rxe | siw [NAME...]
 * Runs each program in a process of its own, and prints its name, process ID and status.
 */
#include <arpa/inet.h>
#include <sys/wait.h>

#include "pair.h"

#define QKEY		0x1111
#define TIMEOUT_S	120

struct end a, b;

void *map(void *address, size_t length)
{
	address = mmap(address, length, PROT_READ | PROT_WRITE,
		       MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
	MUST(address != MAP_FAILED);
	return address;
}

void use_memory(struct end *end, void *memory, size_t length, int access)
{
	end->buffer = memory;
	end->mr = ibv_reg_mr(end->pd, memory, length, access);
	MUST(end->mr);
}

static void open_end(struct end *end, struct ibv_context *context, enum setup setup)
{
	struct ibv_srq_init_attr srq = { .attr = { 4 * DEPTH, 1 } };
	struct ibv_cq_init_attr_ex cq = { setup & SMALL_CQ ? 2 : 16 * DEPTH };
	struct ibv_qp_init_attr_ex qp = {
		.cap = { DEPTH, 4 * DEPTH, 2, 2, 32 },
		.qp_type = setup & DATAGRAMS ? IBV_QPT_UD : IBV_QPT_RC,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
	};

	end->pd = ibv_alloc_pd(context);
	end->channel = ibv_create_comp_channel(context);
	MUST(end->pd && end->channel);
	if (setup & EXTENDED) {
		cq.channel = end->channel;
		end->cq_ex = ibv_create_cq_ex(context, &cq);
		end->cq = ibv_cq_ex_to_cq(end->cq_ex);
		qp.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
		qp.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE |
				    IBV_QP_EX_WITH_RDMA_READ;
	} else {
		end->cq = ibv_create_cq(context, cq.cqe, NULL, end->channel, 0);
	}
	end->srq = setup & WITH_SRQ && end == &b ? ibv_create_srq(end->pd, &srq) : NULL;
	qp.pd = end->pd;
	qp.send_cq = end->cq;
	qp.recv_cq = end->cq;
	qp.srq = end->srq;
	MUST(end->cq);
	if (setup & DATAGRAMS) {
		end->qp = ibv_create_qp_ex(context, &qp);
	} else {
		MUST(!rdma_create_qp_ex(end->id, &qp));
		end->qp = end->id->qp;
	}
	MUST(end->qp);
	end->qp_ex = setup & EXTENDED ? ibv_qp_to_qp_ex(end->qp) : NULL;
	end->cap = qp.cap;
	use_memory(end, map(NULL, LEN), LEN, ALL_ACCESS);
}

static struct rdma_cm_id *expect(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	MUST(!rdma_get_cm_event(channel, &event) && event->event == type);
	id = event->id;
	rdma_ack_cm_event(event);
	return id;
}

static void start_datagrams(struct end *end, const struct ibv_ah_attr *path)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1, .qkey = QKEY };

	MUST(!ibv_modify_qp(end->qp, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY));
	set_state(end, IBV_QPS_RTR);
	attr.qp_state = IBV_QPS_RTS;
	MUST(!ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN));
	end->ah = ibv_create_ah(end->pd, (struct ibv_ah_attr *)path);
	MUST(end->ah);
}

static void open_datagram_ends(enum setup setup)
{
	struct ibv_ah_attr path = { .is_global = 1, .port_num = 1, .grh.hop_limit = 1 };

	while (!ibv_query_gid(a.id->verbs, 1, path.grh.sgid_index, &path.grh.dgid) &&
	       !IN6_IS_ADDR_V4MAPPED((struct in6_addr *)path.grh.dgid.raw))
		path.grh.sgid_index++;
	open_end(&b, a.id->verbs, setup);
	start_datagrams(&a, &path);
	start_datagrams(&b, &path);
}

/* Through rdma_cm, since that works on iWARP too. */
static void connect_ends(const char *ip, enum setup setup)
{
	struct rdma_conn_param param = {
		.responder_resources = 8, .initiator_depth = 8, .retry_count = 6,
		.rnr_retry_count = 7,
	};
	struct sockaddr_in address = { AF_INET, 0, { inet_addr(ip) } };
	struct rdma_event_channel *active = rdma_create_event_channel();
	struct rdma_event_channel *passive = rdma_create_event_channel();
	struct rdma_cm_id *listener;
	uint8_t timeout = 15;

	MUST(active && passive && !rdma_create_id(passive, &listener, NULL, RDMA_PS_TCP) &&
	     !rdma_create_id(active, &a.id, NULL, RDMA_PS_TCP));
	MUST(!rdma_bind_addr(listener, (struct sockaddr *)&address) && !rdma_listen(listener, 1));
	MUST(!rdma_resolve_addr(a.id, (struct sockaddr *)&address, rdma_get_local_addr(listener),
				60000));
	expect(active, RDMA_CM_EVENT_ADDR_RESOLVED);
	MUST(!rdma_set_option(a.id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1));
	MUST(!rdma_resolve_route(a.id, 60000));
	expect(active, RDMA_CM_EVENT_ROUTE_RESOLVED);
	open_end(&a, a.id->verbs, setup);
	if (setup & DATAGRAMS) {
		open_datagram_ends(setup);
		return;
	}
	MUST(!rdma_connect(a.id, &param));
	b.id = expect(passive, RDMA_CM_EVENT_CONNECT_REQUEST);
	open_end(&b, b.id->verbs, setup);
	MUST(!rdma_accept(b.id, &param));
	expect(active, RDMA_CM_EVENT_ESTABLISHED);
	expect(passive, RDMA_CM_EVENT_ESTABLISHED);
}

static int post_extended(const struct ibv_send_wr *wr)
{
	const struct ibv_sge *sge = wr->sg_list;

	ibv_wr_start(a.qp_ex);
	a.qp_ex->wr_id = wr->wr_id;
	a.qp_ex->wr_flags = wr->send_flags;
	if (wr->opcode == IBV_WR_SEND)
		ibv_wr_send(a.qp_ex);
	else if (wr->opcode == IBV_WR_RDMA_READ)
		ibv_wr_rdma_read(a.qp_ex, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	else
		ibv_wr_rdma_write(a.qp_ex, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
	if (wr->send_flags & IBV_SEND_INLINE)
		ibv_wr_set_inline_data(a.qp_ex, (void *)sge->addr, sge->length);
	else
		ibv_wr_set_sge(a.qp_ex, sge->lkey, sge->addr, sge->length);
	MUST(a.qp_ex->wr_id == wr->wr_id);
	return ibv_wr_complete(a.qp_ex);
}

/* From @offset in a's buffer, to the start of b's. */
int try_post(enum ibv_wr_opcode opcode, uint64_t wr_id, size_t offset, uint32_t length, int flags)
{
	struct ibv_sge sge = { (uintptr_t)a.buffer + offset, length, a.mr->lkey };
	struct ibv_send_wr *bad, wr = {
		wr_id, NULL, &sge, 1, opcode, flags, .wr.rdma = { (uintptr_t)b.buffer, b.mr->rkey }
	};
	int error;

	if (a.qp_ex)
		return post_extended(&wr);
	if (a.ah) {
		wr.wr.ud.ah = a.ah;
		wr.wr.ud.remote_qpn = b.qp->qp_num;
		wr.wr.ud.remote_qkey = QKEY;
	} else if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.compare_add = 1;
		wr.wr.atomic.rkey = b.mr->rkey;
	}
	error = ibv_post_send(a.qp, &wr, &bad);
	MUST(!error || bad == &wr);
	return error;
}

/* The wr_id is @offset, here and for a receive. */
void post(enum ibv_wr_opcode opcode, size_t offset, uint32_t length, int flags)
{
	errno = try_post(opcode, offset, offset, length, flags);
	MUST(!errno);
}

void post_receive(struct end *end, size_t offset, uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)end->buffer + offset, length, end->mr->lkey };
	struct ibv_recv_wr *bad, wr = { offset, NULL, &sge, 1 };

	MUST(!(end->srq ? ibv_post_srq_recv(end->srq, &wr, &bad) :
			  ibv_post_recv(end->qp, &wr, &bad)));
}

bool try_poll(struct end *end, struct ibv_wc *wc)
{
	if (!end->cq_ex)
		return ibv_poll_cq(end->cq, 1, wc) > 0;
	if (ibv_start_poll(end->cq_ex, &(struct ibv_poll_cq_attr){}))
		return false;
	*wc = (struct ibv_wc){ end->cq_ex->wr_id, end->cq_ex->status };
	ibv_end_poll(end->cq_ex);
	return true;
}

struct ibv_wc await(struct end *end)
{
	struct ibv_wc wc;

	while (!try_poll(end, &wc))
		usleep(100);
	return wc;
}

struct ibv_wc succeed(struct end *end)
{
	struct ibv_wc wc = await(end);

	if (wc.status)
		errx(2, "%s", ibv_wc_status_str(wc.status));
	return wc;
}

void await_event(struct end *end)
{
	struct ibv_cq *cq;
	void *context;

	MUST(!ibv_get_cq_event(end->channel, &cq, &context) && cq == end->cq);
}

void set_state(struct end *end, enum ibv_qp_state state)
{
	MUST(!ibv_modify_qp(end->qp, &(struct ibv_qp_attr){ state }, IBV_QP_STATE));
}

static void *call(void *function)
{
	((void (*)(void))function)();
	return NULL;
}

void in_thread(void (*function)(void))
{
	pthread_t thread;

	MUST(!pthread_create(&thread, NULL, call, function) && !pthread_join(thread, NULL));
}

bool is_all(const unsigned char *bytes, int value, size_t length)
{
	return *bytes == value && !memcmp(bytes, bytes + 1, length - 1);
}

static bool is_chosen(const struct program *program, char **argv)
{
	if (!argv[3])
		return !(program->setup & RACY) &&
		       (program->setup < EXTENDED || strcmp(argv[2], "siw"));
	for (argv += 3; *argv; argv++)
		if (!strcmp(*argv, program->name))
			return true;
	return false;
}

static int run_programs(const struct program *program, char **argv)
{
	int status, failed = 0;

	for (; program->name; program++) {
		pid_t pid = is_chosen(program, argv) ? fork() : -1;

		if (!pid) {
			alarm(TIMEOUT_S);
			connect_ends(argv[1], program->setup);
			program->run();
			exit(0);
		}
		if (pid > 0 && waitpid(pid, &status, 0) == pid) {
			printf("%s %d %d\n", program->name, pid,
			       WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
			failed |= !!status;
		}
	}
	return failed;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: %s ADDRESS rxe | siw [NAME...]", argv[0]);
	setlinebuf(stdout);
	return run_programs(faulty, argv) | run_programs(correct, argv);
}
