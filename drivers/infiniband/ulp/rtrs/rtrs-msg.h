/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Encoding, and the checks on all that a peer sends. These are pure functions.
 * A parser returns NULL and fills its result, or says in words what is wrong.
 */
#ifndef RTRS_MSG_H
#define RTRS_MSG_H

#include <linux/errno.h>
#include <linux/log2.h>

#include "rtrs-proto.h"
#include "rtrs.h"

struct rtrs_connect {
	uuid_t sess_uuid;
	uuid_t path_uuid;
	u16 cid;
	u16 nr_cons;
	u16 attempt;
	bool may_create_sess;
};

/* What a server announces for a path */
struct rtrs_limits {
	u32 queue_depth;
	u32 max_io_size;
	u32 max_hdr_size;
	u32 token;		/* names the path in a fence; 0 if there are none */
	bool new_rkey;
	bool has_nonce;		/* the server knows the proofs of paths */
	u8 nonce[RTRS_NONCE_SIZE];
};

/* What the proofs of a path cover */
struct rtrs_challenge {
	uuid_t sess_uuid;
	uuid_t path_uuid;
	u8 server_nonce[RTRS_NONCE_SIZE];
	u8 client_nonce[RTRS_NONCE_SIZE];
};

enum rtrs_prover {
	RTRS_CLIENT_PROVES,
	RTRS_SERVER_PROVES,
};

struct rtrs_remote_buf {
	u64 addr;
	u32 rkey;
};

struct rtrs_request {
	struct rtrs_remote_buf reply;
	u32 reply_len;		/* 0 unless a read with data */
	u32 data_len;
	u16 usr_len;
	bool read;
	bool invalidate;	/* the client wants reply.rkey invalidated */
};

static inline u32 rtrs_imm(enum rtrs_imm_type type, u32 payload)
{
	return FIELD_PREP(RTRS_IMM_TYPE, type) | FIELD_PREP(RTRS_IMM_PAYLOAD, payload);
}

/* A request's payload is its chunk id above this many bits of header offset. */
static inline unsigned int rtrs_offset_bits(u32 queue_depth)
{
	return RTRS_IMM_PAYLOAD_BITS - order_base_2(queue_depth);
}

static inline u32 rtrs_response_payload(u32 id, int status)
{
	/* Cut down to the field, -512 would read as success. */
	if (status > 0 || status < -(int)FIELD_MAX(RTRS_IMM_RSP_ERRNO))
		status = -EIO;
	return FIELD_PREP(RTRS_IMM_RSP_ERRNO, -status) | FIELD_PREP(RTRS_IMM_RSP_ID, id);
}

static inline bool rtrs_attempt_after(u16 a, u16 b)
{
	return (s16)(a - b) > 0;
}

static inline bool rtrs_extents_overlap(const struct rtrs_extent *a, const struct rtrs_extent *b)
{
	return a->object == b->object && a->length && b->length &&
	       (a->start - b->start < b->length || b->start - a->start < a->length);
}

bool rtrs_name_valid(const char *name);
bool rtrs_chunks_addressable(u32 queue_depth, u64 chunk_size);

void rtrs_build_connect(struct rtrs_wire_connect *msg, const struct rtrs_connect *req);
const char *rtrs_parse_connect(const void *data, size_t len, struct rtrs_connect *req);
void rtrs_build_accept(struct rtrs_wire_reply *msg, const struct rtrs_limits *limits);
const char *rtrs_parse_accept(const void *data, size_t len, struct rtrs_limits *limits);
void rtrs_build_reject(struct rtrs_wire_reply *msg, int err);
int rtrs_reject_errno(const void *data, size_t len);
const char *rtrs_parse_info_req(const struct rtrs_wire_info_req *msg, size_t len,
				char name[RTRS_NAME_SIZE]);
const char *rtrs_parse_info_rsp(const struct rtrs_wire_info_rsp *msg, size_t len,
				const struct rtrs_limits *limits, struct rtrs_remote_buf *chunks);
__le64 rtrs_prove(const struct rtrs_path_key *key, const struct rtrs_challenge *challenge,
		  enum rtrs_prover prover);
const char *rtrs_parse_request(const void *chunk, u32 chunk_size, u32 offset,
			       struct rtrs_request *req);

#endif /* RTRS_MSG_H */
