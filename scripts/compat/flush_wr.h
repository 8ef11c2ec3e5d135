/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Includes a rdma_user_rxe.h from before Linux 6.2, and adds the member "flush" to the
 * union in struct rxe_send_wr. The macro inserts it after the member "rdma". The union
 * keeps its size.
 */
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/socket.h>
#include <linux/types.h>

#define rdma				\
rdma;					\
struct {				\
	__aligned_u64 remote_addr;	\
	__u32 length;			\
	__u32 rkey;			\
	__u8 type;			\
	__u8 level;			\
} flush
#include <rdma/rdma_user_rxe.h>
#undef rdma
