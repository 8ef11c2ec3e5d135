// SPDX-License-Identifier: GPL-2.0-only
/* The kernel's timers and work items, in virtual time, and its search tree. */
#include "clock.h"

static bool postponed(const struct period *paused, void (*function)(void *), void *argument)
{
	if (!paused || !within(*paused))
		return false;
	schedule(paused->until, function, argument);
	return true;
}

static void run_work(void *argument)
{
	struct work_struct *work = argument;

	if (!work->pending || postponed(work->paused, run_work, work))
		return;
	work->pending = false;
	work->function(work);
}

void start_work(struct work_struct *work)
{
	if (!work->pending)
		schedule(now + 1, run_work, work);
	work->pending = true;
}

/* An event cannot be cancelled, so it may find that its timer has run or has been moved. */
static void run_timer(void *argument)
{
	struct hrtimer *timer = argument;

	if (!timer->expires || now < timer->expires || postponed(timer->paused, run_timer, timer))
		return;
	timer->expires = 0;
	timer->function(timer);
}

void start_timer(struct hrtimer *timer, u64 expires)
{
	check(expires > now, "a deadline has passed, and nothing was done about it");
	timer->expires = expires;
	schedule(expires, run_timer, timer);
}

struct rb_node *rb_find(const void *key, const struct rb_root *root,
			int (*compare)(const void *key, const struct rb_node *node))
{
	struct rb_node *node = root->top;

	for (int order; node && (order = compare(key, node));)
		node = node->child[order > 0];
	return node;
}

/* The shape of the tree changes no result, so it may depend on addresses. */
static u64 priority_of(const struct rb_node *node)
{
	u64 bits = (uintptr_t)node * 0x9e3779b97f4a7c15;

	return (bits ^ bits >> 32) * 0xd1342543de82ef95;
}

static void find_leftmost(struct rb_root_cached *root)
{
	root->leftmost = root->rb_root.top;
	while (root->leftmost && root->leftmost->child[0])
		root->leftmost = root->leftmost->child[0];
}

void rb_add_cached(struct rb_node *node, struct rb_root_cached *root,
		   bool (*less)(struct rb_node *a, const struct rb_node *b))
{
	struct rb_node **at = &root->rb_root.top, *rest;
	struct rb_node **sides[] = { &node->child[0], &node->child[1] };

	while (*at && priority_of(*at) > priority_of(node))
		at = &(*at)->child[!less(node, *at)];
	/* The node takes this place, and what was there is split between its two sides. */
	for (rest = *at; rest;) {
		bool right = less(node, rest);

		check(right || less(rest, node), "a packet is kept twice");
		*sides[right] = rest;
		sides[right] = &rest->child[!right];
		rest = rest->child[!right];
	}
	*sides[0] = NULL;
	*sides[1] = NULL;
	*at = node;
	find_leftmost(root);
}

void rb_erase_cached(struct rb_node *node, struct rb_root_cached *root)
{
	struct rb_node **at = &root->rb_root.top;

	while (*at != node)
		at = &(*at)->child[0];
	*at = node->child[1];
	find_leftmost(root);
}
