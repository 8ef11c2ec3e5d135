// SPDX-License-Identifier: GPL-2.0-only
/* Persistent reservations follow the rules of SCSI (SPC-4), but without unit attentions. */

#include "srv-pr.h"

static bool rnbd_pr_is_all_regs(u8 type)
{
	return type == PR_WRITE_EXCLUSIVE_ALL_REGS || type == PR_EXCLUSIVE_ACCESS_ALL_REGS;
}

static bool rnbd_pr_is_holder(const struct rnbd_reservation *state, int client)
{
	return state->type && client != RNBD_UNREGISTERED &&
	       (rnbd_pr_is_all_regs(state->type) || client == state->holder);
}

/**
 * rnbd_pr_denied() - find out what a reservation forbids a client
 * @state: the reservation
 * @client: the client's index among the registrants, or %RNBD_UNREGISTERED
 *
 * Return: a mask of BIT(READ) and BIT(WRITE).
 */
unsigned int rnbd_pr_denied(const struct rnbd_reservation *state, int client)
{
	bool registered = client != RNBD_UNREGISTERED, holder = rnbd_pr_is_holder(state, client);

	switch (state->type) {
	case PR_WRITE_EXCLUSIVE:
		return holder ? 0 : BIT(WRITE);
	case PR_EXCLUSIVE_ACCESS:
		return holder ? 0 : BIT(READ) | BIT(WRITE);
	case PR_WRITE_EXCLUSIVE_REG_ONLY:
	case PR_WRITE_EXCLUSIVE_ALL_REGS:
		return registered ? 0 : BIT(WRITE);
	case PR_EXCLUSIVE_ACCESS_REG_ONLY:
	case PR_EXCLUSIVE_ACCESS_ALL_REGS:
		return registered ? 0 : BIT(READ) | BIT(WRITE);
	default:
		return 0;
	}
}

/* Removes a registration. The reservation is released if no holder is left. */
static void rnbd_pr_unregister(struct rnbd_reservation *state, int client)
{
	struct rnbd_registrant *registrants = state->registrants;
	int last = --state->nr_registrants;

	memmove(&registrants[client], &registrants[client + 1],
		(last - client) * sizeof(*registrants));
	memset(&registrants[last], 0, sizeof(*registrants));
	if (client < state->holder) {
		state->holder--;
	} else if (client == state->holder) {
		state->holder = 0;
		if (!last || !rnbd_pr_is_all_regs(state->type))
			state->type = 0;
	}
}

static int rnbd_pr_register(struct rnbd_reservation *state, int sender,
			    const struct rnbd_registrant *candidate, __le64 key)
{
	if (!key) {
		if (sender != RNBD_UNREGISTERED)
			rnbd_pr_unregister(state, sender);
		return 0;
	}
	if (sender == RNBD_UNREGISTERED) {
		if (state->nr_registrants == RNBD_MAX_REGISTRANTS)
			return -ENOSPC;
		sender = state->nr_registrants++;
		state->registrants[sender] = *candidate;
	}
	state->registrants[sender].key = key;
	return 0;
}

static int rnbd_pr_reserve(struct rnbd_reservation *state, int sender, u8 type)
{
	if (state->type)
		return rnbd_pr_is_holder(state, sender) && state->type == type ? 0 : -EBADE;
	state->type = type;
	state->holder = sender;
	return 0;
}

static int rnbd_pr_release(struct rnbd_reservation *state, int sender, u8 type)
{
	if (!rnbd_pr_is_holder(state, sender))
		return 0;
	if (state->type != type)
		return -EDOM;
	state->type = 0;
	return 0;
}

/*
 * Removes the registrations that have the key @victim. If @victim is the holder's key,
 * or 0 for an all-registrants reservation, the sender also takes over the reservation.
 */
static int rnbd_pr_preempt(struct rnbd_reservation *state, int sender, u8 type, __le64 victim)
{
	bool takes_over, found = false;

	if (rnbd_pr_is_all_regs(state->type))
		takes_over = !victim;
	else
		takes_over = state->type && victim == state->registrants[state->holder].key;
	if (takes_over) {
		state->type = type;
		state->holder = sender;
	} else if (!victim) {
		return -EDOM;
	}

	for (int i = state->nr_registrants - 1; i >= 0; i--) {
		if ((victim && state->registrants[i].key != victim) || (takes_over && i == sender))
			continue;
		rnbd_pr_unregister(state, i);
		found = true;
	}
	return takes_over || found ? 0 : -EBADE;
}

static int rnbd_pr_clear(struct rnbd_reservation *state)
{
	while (state->nr_registrants)
		rnbd_pr_unregister(state, 0);
	return 0;
}

/**
 * rnbd_pr_execute() - execute any reservation command except %RNBD_PR_READ
 * @state: the reservation, which is unchanged if the command fails
 * @sender: the client's index among the registrants, or %RNBD_UNREGISTERED
 * @candidate: the registrant to add if the command registers a new client
 * @cmd: the command, not yet validated
 *
 * Return: 0, -EBADE for a reservation conflict, -EDOM for an invalid field, or -ENOSPC
 * if there are too many registrants.
 */
int rnbd_pr_execute(struct rnbd_reservation *state, int sender,
		    const struct rnbd_registrant *candidate, const struct rnbd_wire_pr *cmd)
{
	__le64 own_key = sender == RNBD_UNREGISTERED ? 0 : state->registrants[sender].key;
	bool has_type = cmd->action >= RNBD_PR_RESERVE && cmd->action <= RNBD_PR_PREEMPT;
	int err;

	if (cmd->action > RNBD_PR_CLEAR ||
	    (has_type && (!cmd->type || cmd->type > RNBD_LAST_PR_TYPE)))
		return -EDOM;
	if (cmd->action != RNBD_PR_REGISTER_IGNORE_KEY &&
	    (cmd->key != own_key || (!own_key && cmd->action != RNBD_PR_REGISTER)))
		return -EBADE;

	switch (cmd->action) {
	case RNBD_PR_RESERVE:
		return rnbd_pr_reserve(state, sender, cmd->type);
	case RNBD_PR_RELEASE:
		return rnbd_pr_release(state, sender, cmd->type);
	case RNBD_PR_PREEMPT:
		err = rnbd_pr_preempt(state, sender, cmd->type, cmd->action_key);
		break;
	case RNBD_PR_CLEAR:
		err = rnbd_pr_clear(state);
		break;
	default:
		err = rnbd_pr_register(state, sender, candidate, cmd->action_key);
	}
	if (!err)
		le32_add_cpu(&state->generation, 1);
	return err;
}

/**
 * rnbd_pr_report() - fill in the reply to %RNBD_PR_READ
 * @state: the reservation
 * @rsp: the zeroed reply
 */
void rnbd_pr_report(const struct rnbd_reservation *state, struct rnbd_wire_pr_rsp *rsp)
{
	rsp->generation = state->generation;
	rsp->type = state->type;
	rsp->nr_keys = state->nr_registrants;
	if (state->type && !rnbd_pr_is_all_regs(state->type))
		rsp->holder = state->registrants[state->holder].key;
	for (unsigned int i = 0; i < state->nr_registrants; i++)
		rsp->keys[i] = state->registrants[i].key;
}
