// SPDX-License-Identifier: GPL-2.0-only
/*
 * Tracks connection attempts by watching the CM messages that pass through QP1, because the CM
 * reports the outcome only to its caller.
 *
 * An outgoing REQ or REP contains a local QPN, which identifies the process, and creates an entry.
 * Later messages are matched to the entry by their communication ID. Received messages never create
 * an entry, so a peer cannot flood the table.
 */
#include <linux/seq_file.h>
#include <rdma/ib_cm.h>
#include <rdma/ibta_vol1_c12.h>

#include "diag/cm.h"
#include "diag/owner.h"
#include "diag/peer.h"

#define MAX_CONNECTIONS	256

union cm_message {
	struct ib_mad_hdr hdr;
	struct cm_req_msg req;
	struct cm_rep_msg rep;
	struct cm_rej_msg rej;
};

struct connection {
	const char *state;		/* NULL if the entry is unused */
	u32 device_index;
	u32 comm_id;
	u32 qpn;
	u32 tries;			/* number of times the REQ or REP was sent */
	u32 messages;			/* CM messages sent and received */
	u16 port;			/* port and mtu are set only for a REQ */
	u16 mtu;
	u16 reject_reason;
	u64 began;
	u64 last_message;
	struct in6_addr peer;
	struct rxe_process process;
	char device[IB_DEVICE_NAME_MAX];
};

/* Taken with bottom halves disabled. No other lock is taken while it is held. */
static DEFINE_SPINLOCK(connections_lock);
static struct connection connections[MAX_CONNECTIONS];
static unsigned int connections_end;

/*
 * Finds the entry for a CM message. Every message from REQ to DREP starts with the sender's
 * communication ID, and all but the REQ continue with the receiver's, so the REJ layout serves for
 * all of them.
 */
static struct connection *find(const struct rxe_dev *dev, const union cm_message *message,
			       bool incoming)
{
	u16 attribute = be16_to_cpu(message->hdr.attr_id);
	u32 comm_id = incoming ? IBA_GET(CM_REJ_REMOTE_COMM_ID, &message->rej) :
				 IBA_GET(CM_REJ_LOCAL_COMM_ID, &message->rej);
	int i;

	if (message->hdr.mgmt_class != IB_MGMT_CLASS_CM ||
	    attribute < be16_to_cpu(CM_REQ_ATTR_ID) + incoming ||
	    attribute > be16_to_cpu(CM_DREP_ATTR_ID))
		return NULL;
	for (i = 0; i < MAX_CONNECTIONS; i++)
		if (connections[i].state && connections[i].comm_id == comm_id &&
		    connections[i].device_index == dev->ibdev.index)
			return &connections[i];
	return NULL;
}

static struct connection *add(struct rxe_dev *dev, const union cm_message *message,
			      const struct in6_addr *peer)
{
	bool active = message->hdr.attr_id == CM_REQ_ATTR_ID;
	u32 qpn = active ? IBA_GET(CM_REQ_LOCAL_QPN, &message->req) :
			   IBA_GET(CM_REP_LOCAL_QPN, &message->rep);
	const struct rxe_qp *qp = rxe_pool_find(&dev->qps, qpn);
	struct connection *connection;

	if (!qp)
		return NULL;
	connection = &connections[connections_end++ % MAX_CONNECTIONS];
	*connection = (struct connection){
		.state = active ? "requested" : "replied",
		.device_index = dev->ibdev.index,
		.comm_id = IBA_GET(CM_REJ_LOCAL_COMM_ID, &message->rej),
		.qpn = qpn,
		.began = ktime_get_ns(),
		.peer = *peer,
	};
	if (active) {
		int mtu = ib_mtu_enum_to_int(IBA_GET(CM_REQ_PATH_PACKET_PAYLOAD_MTU,
						     &message->req));

		connection->port = IBA_GET(CM_REQ_SERVICE_ID, &message->req);
		connection->mtu = max(mtu, 0);
	}
	rxe_process_of_qp(&connection->process, qp);
	strscpy(connection->device, dev->ibdev.name, sizeof(connection->device));
	return connection;
}

static struct connection *record_sent(struct rxe_dev *dev, const union cm_message *message,
				      const struct in6_addr *peer)
{
	struct connection *connection = find(dev, message, false);

	if (message->hdr.attr_id != CM_REQ_ATTR_ID && message->hdr.attr_id != CM_REP_ATTR_ID)
		return connection;
	if (!connection)
		connection = add(dev, message, peer);
	if (connection)
		connection->tries++;
	return connection;
}

static struct connection *record_received(struct rxe_dev *dev, const union cm_message *message)
{
	struct connection *connection = find(dev, message, true);

	if (!connection)
		return NULL;
	if (message->hdr.attr_id == CM_REJ_ATTR_ID) {
		connection->state = "rejected";
		connection->reject_reason = IBA_GET(CM_REJ_REASON, &message->rej);
	} else if (message->hdr.attr_id == CM_MRA_ATTR_ID) {
		connection->state = "delayed";
	} else {
		connection->state = "established";
	}
	return connection;
}

/*
 * Copies a message out of its SGEs, after skipping @skip bytes. Only the core's MAD layer posts to
 * QP1, so the SGEs hold kernel virtual addresses.
 */
static bool gather(union cm_message *message, const struct rxe_sge *sge, u32 num_sge, u32 skip)
{
	u32 done = 0;

	for (; num_sge--; sge++) {
		u32 start = min(skip, sge->length);
		u32 len = min_t(u32, sge->length - start, sizeof(*message) - done);

		memcpy((u8 *)message + done, ib_virt_dma_to_ptr(sge->addr) + start, len);
		skip -= start;
		done += len;
	}
	return done == sizeof(*message);
}

/* Implements the on_mad hook. A received MAD has a NULL @destination and is preceded by a GRH. */
void rxe_cm_observe(struct rxe_dev *dev, const struct rxe_sge *sges, u32 num_sge,
		    const struct in6_addr *destination)
{
	struct connection *connection;
	union cm_message message;

	if (!gather(&message, sges, num_sge, destination ? 0 : sizeof(struct ib_grh)) ||
	    message.hdr.mgmt_class != IB_MGMT_CLASS_CM)
		return;

	guard(rcu)();
	guard(spinlock)(&connections_lock);
	connection = destination ? record_sent(dev, &message, destination) :
				   record_received(dev, &message);
	if (connection) {
		connection->messages++;
		connection->last_message = ktime_get_ns();
	}
}

/**
 * rxe_cm_find_qp() - Find the QP that a CM packet on QP1 is connecting.
 * @dev: the device
 * @pkt: the packet
 * @incoming: the packet has been received
 * @rank: set to the number of CM messages that the connection has had so far
 *
 * Context: RCU read section, with bottom halves disabled.
 * Return: The QP, or NULL.
 */
struct rxe_qp *rxe_cm_find_qp(struct rxe_dev *dev, const struct rxe_packet *pkt, bool incoming,
			      u32 *rank)
{
	const struct connection *connection;
	union cm_message message;

	if (pkt->source || pkt->len != sizeof(message))
		return NULL;
	memcpy(&message, pkt->payload, sizeof(message));

	guard(spinlock)(&connections_lock);
	connection = find(dev, &message, incoming);
	if (!connection)
		return NULL;
	*rank = connection->messages;
	return rxe_pool_find(&dev->qps, connection->qpn);
}

static void show_connection(struct seq_file *file, const struct connection *connection)
{
	char peer[INET6_ADDRSTRLEN];
	u64 now = ktime_get_ns();

	rxe_show_text(file, "device", connection->device);
	rxe_process_show(file, &connection->process);
	seq_printf(file, "qp=%u state=%s peer=%s port=%u mtu=%u tries=%u reject_reason=%u ",
		   connection->qpn, connection->state, rxe_address_text(peer, &connection->peer),
		   connection->port, connection->mtu, connection->tries, connection->reject_reason);
	seq_printf(file, "began_ms=%llu age_ms=%llu\n",
		   div_u64(now - connection->began, NSEC_PER_MSEC),
		   div_u64(now - connection->last_message, NSEC_PER_MSEC));
}

/* Shows the "connections" file, oldest entry first. */
int rxe_cm_show(struct seq_file *file, void *unused)
{
	unsigned int i, first = READ_ONCE(connections_end);
	struct connection copy;

	for (i = 0; i < MAX_CONNECTIONS; i++) {
		spin_lock_bh(&connections_lock);
		copy = connections[(first + i) % MAX_CONNECTIONS];
		spin_unlock_bh(&connections_lock);
		if (copy.state && rxe_process_is_visible(file, &copy.process))
			show_connection(file, &copy);
	}
	return 0;
}
