// SPDX-License-Identifier: GPL-2.0-only
/*
 * What lies below the transport: the simulator's link, on-demand pages and the allocator. Each
 * fails or stalls at random, and the link checks what it is given to send.
 */
#include "driver.h"
#include "memory/payload.h"
#include "transport/dispatch.h"

u32 allocation_failures, holding_failures;
struct rxe_region_slot rxe_region_slots[2];

bool allocation_fails(gfp_t gfp)
{
	bool fails = gfp & __GFP_NOMEMALLOC ? chance(holding_failures) :
		     gfp & GFP_ATOMIC && now < network.heal_at && chance(allocation_failures);

	network_counts.faults += fails;
	return fails;
}

static void resume_work(void *work)
{
	start_work(work);
}

/* Whether a stall that ends at *@until goes on, or a new one begins. @resume then follows it. */
static bool stalls(struct driver *driver, u32 ppm, u64 *until, struct work_struct *resume)
{
	if (now >= *until && now < network.heal_at && chance(ppm)) {
		*until = now + 1 + random_below(driver->flow->work.stall_time);
		trace("%2u the %s waits for %s", driver->host.flow,
		      driver->host.responds ? "responder" : "requester",
		      until == &driver->fault_until ? "a page" : "room in its host");
	}
	if (now < *until)
		schedule(*until, resume_work, resume);
	return now < *until;
}

u8 *rxe_odp_address(struct rxe_region *region, u64 addr, u64 wanted, bool write,
		    struct rxe_fault_waiter *waiter)
{
	struct rxe_cursor *cursor = container_of(waiter, struct rxe_cursor, waiter);
	struct driver *driver = driver_of_qp(cursor->who.id);

	if (!stalls(driver, driver->flow->work.page_fault[driver->host.responds],
		    &driver->fault_until, waiter->resume))
		return flow_memory(driver->flow, driver->host.responds, addr, write);
	/* A requester that cannot read its own pages gives its peer no chance to answer. */
	network_counts.faults += !driver->host.responds;
	return ERR_PTR(-EAGAIN);
}

void rxe_fault_abandon(struct rxe_fault_waiter *waiter)
{
}

/* The local requests of a flow are there for their place in the queue, and change no key. */
int rxe_key_invalidate(const struct rxe_accessor *who, const struct ib_pd *pd, u32 key)
{
	return 0;
}

bool rxe_key_was_retired(const struct rxe_dev *dev, u32 key)
{
	return false;
}

/* The Makefile lists what this stands for. */
void unreached(void)
{
	violation("the transport has called something that the simulator lacks");
}

void rxe_save_refusal(const struct rxe_id *id, int result, const char *fmt, ...)
{
	violation("a verb was refused: %s", fmt);
}

void trace_retransmit(const struct rxe_id *id, u32 psn, u32 count, u32 window, const char *reason)
{
	struct driver *driver = driver_of_qp(id);

	check(strcmp(reason, "timeout") || psn != driver->repair_psn ||
	      now >= driver->first_repair_at + MIN_TIMEOUT, "a repair got no time for its answer");
	if (psn != driver->repair_psn) {
		driver->repair_psn = psn;
		driver->first_repair_at = strcmp(reason, "probe") ? now : 0;
	}
	trace("%2u repairs %lu+%u for %s; window %u, srtt %u us", driver->host.flow,
	      psn & RXE_PSN_MASK, count, reason, window,
	      rxe_requester_status(&driver->qp->sender.rc).srtt_ns / 1000);
}

static void note_progress(struct driver *driver)
{
	driver->una = rxe_requester_status(&driver->qp->sender.rc).unacked_psn;
	driver->progress_at = now;
}

static void send_request(struct driver *driver, const struct rxe_packet *pkt)
{
	const struct rxe_requester *req = &driver->qp->sender.rc;
	bool new = pkt->psn == driver->flow->sent_psn;

	check(pkt->psn - req->una < RXE_MAX_WINDOW, "the window is exceeded");
	check(!new || rxe_opcodes[pkt->opcode].traits & RXE_HAS_PAYLOAD ||
	      req->num_reads < driver->flow->work.attr.max_dest_rd_atomic,
	      "too many reads are outstanding");
	if (new && pkt->psn == req->una)
		note_progress(driver);
	flow_send_request(driver->flow, pkt);
}

static void send_response(struct driver *driver, const struct rxe_packet *pkt)
{
	bool acknowledges = pkt->opcode == IB_OPCODE_RC_ACKNOWLEDGE;

	if (acknowledges && pkt->syndrome == RXE_NAK_SEQUENCE) {
		check(!driver->nak_sent || pkt->psn != driver->nak_psn, "PSN %u got a second NAK",
		      pkt->psn);
		driver->nak_sent = true;
		driver->nak_psn = pkt->psn;
		driver->highest_since_nak = pkt->psn - 1;
	} else if (acknowledges && pkt->syndrome == RXE_ACK_NO_CREDITS &&
		   driver->qp->receiver.rc.quirks && driver->nak_sent) {
		check(!rxe_psn_before(driver->highest_since_nak, pkt->psn),
		      "the ACK of %u is ahead of what mainline has sent again", pkt->psn);
	}
	flow_send_response(driver->flow, pkt);
}

static int link_send(struct rxe_tx *tx, struct rxe_part *part)
{
	struct driver *driver = driver_of_qp(tx->owner);

	for (; part->sent < part->limit; part->sent++) {
		struct rxe_packet pkt;
		u8 payload[MTU];
		int err;

		if (stalls(driver, driver->flow->work.host_full, &driver->full_until, tx->resume)) {
			network_counts.faults++;
			return -ENOBUFS;
		}
		rxe_part_range(part, part->sent + 1);
		pkt = part->pkt;
		pkt.migrated = true;
		err = network.carries_data ? rxe_payload_copy(&pkt, payload) : 0;
		if (err) {
			pkt.source->failure = 0;
			return err;
		}

		if (pkt.opcode == RXE_OPCODE_CNP)
			host_send(&driver->host, &pkt);
		else if (driver->host.responds)
			send_response(driver, &pkt);
		else
			send_request(driver, &pkt);
	}
	return 0;
}

/* Every run of a half ends here. */
static u64 link_flush(struct rxe_tx *tx)
{
	struct driver *driver = driver_of_qp(tx->owner);
	const struct rxe_requester *req = &driver->qp->sender.rc;

	check(!driver->host.responds || rxe_requester_status(req).window == RXE_INITIAL_WINDOW,
	      "the window of a QP that sends no request has changed");
	if (driver->una != req->una) {
		note_progress(driver);
		/* The NAK that is still to be acted on may have come earlier. */
		driver->naks = req->nak || req->retries;
	}
	return RXE_NEVER;
}

static void link_query(struct rxe_tx *tx, struct rxe_link_status *status)
{
}

static void link_reset(struct rxe_tx *tx)
{
}

void rxe_tx_init(struct rxe_tx *tx, const struct rxe_id *owner, struct work_struct *resume)
{
	static const struct rxe_link_ops link = { link_send, link_flush, link_query, link_reset };

	tx->owner = owner;
	tx->resume = resume;
	tx->link = &link;
}

void rxe_local_close(struct rxe_local *local)
{
}

struct delivery {
	struct rxe_rx rx;
	struct driver *driver;
};

static bool next_range(struct rxe_rx *rx, struct rxe_packet *pkt)
{
	struct driver *driver = container_of(rx, struct delivery, rx)->driver;
	bool marked;
	u32 last;

	if (!host_receive(&driver->host, pkt, &marked))
		return false;
	rx->path.traffic_class = marked ? INET_ECN_MASK : 0;
	pkt->pkey = RXE_DEFAULT_PKEY;
	pkt->qpn = driver->qp->id.num;

	last = rxe_psn_widen(pkt->psn + pkt->count - 1, driver->flow->sent_psn);
	driver->highest_since_nak = rxe_psn_max(driver->highest_since_nak, last);
	if (pkt->opcode == IB_OPCODE_RC_ACKNOWLEDGE && pkt->syndrome == RXE_NAK_SEQUENCE)
		driver->naks++;
	return true;
}

void link_receive(struct host *host)
{
	struct driver *driver = driver_of(host);
	struct delivery delivery = { { .dev = driver->dev, .next = next_range }, driver };
	struct rxe_packet pkt;

	next_range(&delivery.rx, &pkt);
	rxe_receive(&delivery.rx, &pkt);
	check(!driver->dev->counters->value[RXE_DROP_BAD_OPCODE],
	      "a good response was taken for a bad one");
}
