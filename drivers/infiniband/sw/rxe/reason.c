// SPDX-License-Identifier: GPL-2.0-only
/* The names of the causes, and helpers to record a reason. */
#include "reason.h"

static const char * const cause_names[RXE_NUM_CAUSES] = {
	[RXE_CAUSE_NONE] = "",
	[RXE_CAUSE_BAD_KEY] = "bad_key",
	[RXE_CAUSE_BAD_RANGE] = "bad_range",
	[RXE_CAUSE_BAD_RIGHTS] = "bad_rights",
	[RXE_CAUSE_BAD_PD] = "bad_pd",
	[RXE_CAUSE_BAD_PAGE] = "bad_page",
	[RXE_CAUSE_BAD_KEY_CHANGE] = "bad_key_change",
	[RXE_CAUSE_BAD_WQE] = "bad_wqe",
	[RXE_CAUSE_BAD_PACKET] = "bad_packet",
	[RXE_CAUSE_MISALIGNED] = "misaligned",
	[RXE_CAUSE_NOT_ENABLED] = "not_enabled",
	[RXE_CAUSE_TOO_MANY_READS] = "too_many_reads",
	[RXE_CAUSE_RECEIVE_TOO_SHORT] = "receive_too_short",
	[RXE_CAUSE_NO_RECEIVE] = "no_receive",
	[RXE_CAUSE_MTU_TOO_LARGE] = "mtu_too_large",
	[RXE_CAUSE_MTU_MISMATCH] = "mtu_mismatch",
	[RXE_CAUSE_PSN_MISMATCH] = "psn_mismatch",
	[RXE_CAUSE_QPN_MISMATCH] = "qpn_mismatch",
	[RXE_CAUSE_QKEY_MISMATCH] = "qkey_mismatch",
	[RXE_CAUSE_ADDRESS_MISMATCH] = "address_mismatch",
	[RXE_CAUSE_TYPE_MISMATCH] = "type_mismatch",
	[RXE_CAUSE_NOT_READY] = "not_ready",
	[RXE_CAUSE_NO_PEER_QP] = "no_peer_qp",
	[RXE_CAUSE_PEER_FAILED] = "peer_failed",
	[RXE_CAUSE_PEER_REFUSED] = "peer_refused",
	[RXE_CAUSE_PORT_DOWN] = "port_down",
	[RXE_CAUSE_NO_ROUTE] = "no_route",
	[RXE_CAUSE_NO_NEIGHBOUR] = "no_neighbour",
	[RXE_CAUSE_FIREWALL] = "firewall",
	[RXE_CAUSE_NO_ANSWER] = "no_answer",
	[RXE_CAUSE_CQ_OVERFLOW] = "cq_overflow",
	[RXE_CAUSE_INJECTED] = "injected",
};

const struct rxe_debug_state rxe_empty_debug_state;

/**
 * rxe_debug_state_get() - Return a half's debug state, and allocate it on first use.
 * @debug: the half's pointer to its debug state
 *
 * Context: The half's lock must be held.
 * Return: The debug state, or NULL if there is no memory.
 */
struct rxe_debug_state *rxe_debug_state_get(struct rxe_debug_state **debug)
{
	struct rxe_debug_state *new;

	if (*debug)
		return *debug;
	new = kzalloc(sizeof(*new), GFP_ATOMIC | __GFP_NOWARN);
	if (!new)
		return NULL;
	/* Pairs with the acquire in rxe_half_debug(). */
	smp_store_release(debug, new);
	return new;
}

/*
 * Returns the reason in a half's debug state, which is allocated if necessary. Returns NULL if
 * @debug is NULL or there is no memory. The half's lock must be held.
 */
struct rxe_reason *rxe_reason_of(struct rxe_debug_state **debug)
{
	return debug && rxe_debug_state_get(debug) ? &(*debug)->reason : NULL;
}

const char *rxe_cause_name(enum rxe_cause cause)
{
	return cause_names[cause];
}

/* Stores @cause and a formatted message in @reason, unless that is NULL. Returns @cause. */
enum rxe_cause rxe_reason_set(struct rxe_reason *reason, enum rxe_cause cause, const char *fmt,
			      ...)
{
	va_list args;

	if (!reason)
		return cause;
	va_start(args, fmt);
	vsnprintf(reason->text, sizeof(reason->text), fmt, args);
	va_end(args);
	WRITE_ONCE(reason->cause, cause);
	return cause;
}
