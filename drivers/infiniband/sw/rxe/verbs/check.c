// SPDX-License-Identifier: GPL-2.0-only
/*
 * Argument checks that many verbs share. Each returns 0, or records a reason with rxe_refuse() and
 * returns a negative errno.
 */
#include "verbs/verbs.h"

int rxe_check_limit(const struct rxe_id *id, const char *name, u64 value, u64 min, u64 max)
{
	if (value < min)
		return rxe_refuse(id, -EINVAL, "%s %llu is below the minimum of %llu", name, value,
				  min);
	if (value > max)
		return rxe_refuse(id, -EINVAL, "%s %llu is above the limit of %llu", name, value,
				  max);
	return 0;
}

int rxe_check_flags(const struct rxe_id *id, const char *name, u64 flags, u64 supported)
{
	if (flags & ~supported)
		return rxe_refuse(id, -EOPNOTSUPP, "%s %#llx: %#llx is not supported, only %#llx",
				  name, flags, flags & ~supported, supported);
	return 0;
}

int rxe_check_port(const struct rxe_id *id, u32 port)
{
	if (port != RXE_PORT)
		return rxe_refuse(id, -EINVAL, "port %u does not exist, only port %u", port,
				  RXE_PORT);
	return 0;
}

/* Checks the udata of a verb that takes no driver input and returns @response_len bytes. */
int rxe_check_udata(const struct rxe_id *id, const struct ib_udata *udata, size_t response_len)
{
	if (!udata)
		return 0;
	if (udata->inlen)
		return rxe_refuse(id, -EINVAL, "udata has %zu bytes of input, expected 0",
				  udata->inlen);
	if (udata->outlen < response_len)
		return rxe_refuse(id, -EINVAL, "udata has room for %zu bytes, and needs %zu",
				  udata->outlen, response_len);
	return 0;
}

/*
 * Allocates a number and RXE_MEMCG_PAD bytes of padding for an object that has no ring. After
 * success, the caller must free *@memcg_pad with the object. May sleep.
 */
int rxe_reserve_with_pad(struct rxe_pool *pool, struct rxe_id *id, void **memcg_pad)
{
	int err;

	*memcg_pad = kmalloc(RXE_MEMCG_PAD, RXE_GFP_CHARGED);
	if (!*memcg_pad)
		return rxe_refuse(id, -ENOMEM, "no memory for the %s", id->kind);

	err = rxe_pool_reserve(pool, id, RXE_GFP_CHARGED);
	if (err)
		kfree(*memcg_pad);
	return err;
}

/* Copies a verb's response to user space. Does nothing for a kernel consumer. */
int rxe_respond(const struct rxe_id *id, struct ib_udata *udata, const void *response, size_t len)
{
	if (udata && ib_copy_to_udata(udata, (void *)response, len))
		return rxe_refuse(id, -EFAULT, "cannot copy the %zu-byte response to udata", len);
	return 0;
}
