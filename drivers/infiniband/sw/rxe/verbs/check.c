// SPDX-License-Identifier: GPL-2.0-only
/* The checks that many verbs make, each with its reason. */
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

/* For the verbs that take no driver data and return @response_len bytes of it. */
int rxe_check_udata(const struct rxe_id *id, const struct ib_udata *udata, size_t response_len)
{
	if (!udata)
		return 0;
	if (udata->inlen)
		return rxe_refuse(id, -EINVAL, "udata brings %zu bytes, where 0 are expected",
				  udata->inlen);
	if (udata->outlen < response_len)
		return rxe_refuse(id, -EINVAL, "udata has room for %zu bytes, and needs %zu",
				  udata->outlen, response_len);
	return 0;
}

/* Numbers an object that allocates nothing else. Its owner frees *@memcg_pad with it. */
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

int rxe_respond(const struct rxe_id *id, struct ib_udata *udata, const void *response, size_t len)
{
	if (udata && ib_copy_to_udata(udata, (void *)response, len))
		return rxe_refuse(id, -EFAULT, "udata's %zu bytes of response cannot be written",
				  len);
	return 0;
}
