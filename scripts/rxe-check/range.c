// SPDX-License-Identifier: GPL-2.0-only
/* An interval tree. It is a treap, ordered by start, end and the node's address. */
#include "base.h"

static bool is_before(const struct range *a, const struct range *b)
{
	if (a->start != b->start)
		return a->start < b->start;
	return a->end != b->end ? a->end < b->end : (uintptr_t)a < (uintptr_t)b;
}

static bool outranks(const struct range *a, const struct range *b)
{
	return scramble(scramble((uintptr_t)a)) > scramble(scramble((uintptr_t)b));
}

static struct range *update(struct range *node)
{
	node->max_end = node->end;
	if (node->left)
		node->max_end = MAX(node->max_end, node->left->max_end);
	if (node->right)
		node->max_end = MAX(node->max_end, node->right->max_end);
	return node;
}

static void split(struct range *node, const struct range *at, struct range **before,
		  struct range **after)
{
	if (!node) {
		*before = NULL;
		*after = NULL;
	} else if (is_before(node, at)) {
		split(node->right, at, &node->right, after);
		*before = update(node);
	} else {
		split(node->left, at, before, &node->left);
		*after = update(node);
	}
}

static struct range *join(struct range *before, struct range *after)
{
	if (!before || !after)
		return before ?: after;
	if (outranks(before, after)) {
		before->right = join(before->right, after);
		return update(before);
	}
	after->left = join(before, after->left);
	return update(after);
}

void range_insert(struct range **root, struct range *range, uint64_t start, uint64_t end)
{
	range->start = start;
	range->end = end;
	while (*root && outranks(*root, range)) {
		(*root)->max_end = MAX((*root)->max_end, end);
		root = is_before(range, *root) ? &(*root)->left : &(*root)->right;
	}
	split(*root, range, &range->left, &range->right);
	*root = update(range);
}

void range_remove(struct range **root, struct range *range)
{
	struct range *node = *root;

	if (node == range) {
		*root = join(range->left, range->right);
		return;
	}
	range_remove(is_before(range, node) ? &node->left : &node->right, range);
	update(node);
}

struct range *range_exact(struct range *root, uint64_t start, uint64_t end)
{
	while (root && (root->start != start || root->end != end))
		root = start < root->start || (start == root->start && end < root->end) ?
		       root->left : root->right;
	return root;
}

/* Returns the first interval after @after that overlaps [@start, @end). @after may be NULL. */
struct range *range_next(struct range *root, uint64_t start, uint64_t end,
			 const struct range *after)
{
	for (; root && root->max_end > start; root = root->right) {
		struct range *found;

		if (after && !is_before(after, root))
			continue;
		found = range_next(root->left, start, end, after);
		if (found || root->start >= end)
			return found;
		if (root->end > start)
			return root;
	}
	return NULL;
}
