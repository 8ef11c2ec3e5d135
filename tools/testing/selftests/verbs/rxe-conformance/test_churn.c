// SPDX-License-Identifier: GPL-2.0-only
/* Connections through rdma_cm, which runs over the kernel's own QP 1. */
#include <rdma/rdma_cma.h>

#include "endpoint.h"
#include "suites.h"
#include "system.h"

#define PORT	18601

static struct rdma_event_channel *near_events, *far_events;
static struct sockaddr_in near_address, far_address;
static struct endpoint a, b;

static struct rdma_cm_id *await(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	CHECK(readable(channel->fd, PATIENCE_MS));
	CHECK(!rdma_get_cm_event(channel, &event));
	if (event->event != type)
		FAIL("got %s, expected %s", rdma_event_str(event->event), rdma_event_str(type));
	id = event->id;
	rdma_ack_cm_event(event);
	return id;
}

static struct sockaddr_in address_of(const struct endpoint *ep, u16 port)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(port) };

	memcpy(&address.sin_addr, ep->gid.raw + 12, sizeof(address.sin_addr));
	return address;
}

static void listen_far(int backlog)
{
	struct rdma_cm_id *listener;

	pair_open_default(&a, &b, IBV_QPT_RC);
	near_address = address_of(&a, 0);
	far_address = address_of(&b, PORT);
	near_events = rdma_create_event_channel();
	far_events = rdma_create_event_channel();
	CHECK(near_events && far_events);
	CHECK(!rdma_create_id(far_events, &listener, NULL, RDMA_PS_TCP));
	CHECK(!rdma_bind_addr(listener, (struct sockaddr *)&far_address));
	CHECK(!rdma_listen(listener, backlog));
}

static struct rdma_cm_id *resolve(struct rdma_event_channel *channel)
{
	struct rdma_cm_id *id;

	CHECK(!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	CHECK(!rdma_resolve_addr(id, (struct sockaddr *)&near_address,
				 (struct sockaddr *)&far_address, PATIENCE_MS));
	await(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
	CHECK(!rdma_resolve_route(id, PATIENCE_MS));
	await(channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
	return id;
}

static void give_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .cap = { 1, 1, 1, 1 } };

	CHECK(!rdma_create_qp(id, NULL, &attr));
}

static void cycle(void)
{
	struct ibv_send_wr write = { .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED };
	struct rdma_cm_id *client = resolve(near_events), *server;
	struct ibv_send_wr *bad;

	give_qp(client);
	CHECK(!rdma_connect(client, NULL));
	server = await(far_events, RDMA_CM_EVENT_CONNECT_REQUEST);
	give_qp(server);
	CHECK(!rdma_accept(server, NULL));
	await(near_events, RDMA_CM_EVENT_ESTABLISHED);
	await(far_events, RDMA_CM_EVENT_ESTABLISHED);
	CHECK_EQ(ibv_post_send(client->qp, &write, &bad), 0);
	CHECK_EQ(next_completion(client->send_cq).status, IBV_WC_SUCCESS);

	CHECK(!rdma_disconnect(client));
	await(far_events, RDMA_CM_EVENT_DISCONNECTED);
	CHECK(!rdma_disconnect(server));
	await(near_events, RDMA_CM_EVENT_DISCONNECTED);
	rdma_destroy_qp(client);
	rdma_destroy_qp(server);
	CHECK(!rdma_destroy_id(client) && !rdma_destroy_id(server));
}

/*
 * The kernel keeps the vmap_area of a freed queue until a lazy TLB flush, and pools it after that.
 * Thousands of them wait so, and VmallocUsed shows whether the queues themselves are freed.
 */
static u64 kernel_memory_kib(void)
{
	const char *cache = strstr(read_file("/proc/slabinfo"), "\nvmap_area ");
	u64 objects, size;

	CHECK(cache && sscanf(cache, "%*s %*u %llu %llu", &objects, &size) == 2);
	return meminfo_kib("SUnreclaim:") - objects * size / 1024 + meminfo_kib("VmallocUsed:");
}

static void cycles_leave_nothing_behind(void)
{
	const u32 cycles = options.scale > 1 ? 10000 : 100;
	/* Slabs that are partly free */
	const u32 slack_kib = 768;
	const char *resources;
	u64 before;

	listen_far(1);
	for (int i = 0; i < 10; i++)
		cycle();
	resources = COMMAND("rdma", "resource");
	before = kernel_memory_kib();
	for (u32 i = 0; i < cycles; i++) {
		step("cycle %u", i);
		cycle();
	}
	CHECK(!strcmp(COMMAND("rdma", "resource"), resources));
	WAIT_UNTIL(kernel_memory_kib() <= before + slack_kib);
	note("%u cycles: memory use changed by %lld KiB", cycles, kernel_memory_kib() - before);
}

/* Nobody accepts them, so all but the backlog are dropped. */
static void request_flood_disturbs_nothing(void)
{
	struct rdma_conn_param request = { .qp_num = 0x1000 };

	listen_far(4);
	kernel_log();
	for (u32 i = 0; i < 40 * options.scale; i++) {
		struct rdma_event_channel *channel = rdma_create_event_channel();
		struct rdma_cm_id *id = resolve(channel);

		request.qp_num++;
		CHECK(!rdma_connect(id, &request));
		if (i % 10 == 0)
			pair_check_works(&a, &b);
		CHECK(!rdma_destroy_id(id));
		rdma_destroy_event_channel(channel);
	}
	pair_check_mix(&a, &b);
	CHECK_EQ(count_lines(kernel_log(), "rxe"), 0);
}

void suite_churn(void)
{
	RUN(cycles_leave_nothing_behind);
	RUN(request_flood_disturbs_nothing);
}
