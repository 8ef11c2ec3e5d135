/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Building and validating messages. These functions have no side effects. A parser fills in
 * its result and returns NULL, or returns a string that describes the error.
 */
#ifndef RTRS_MSG_H
#define RTRS_MSG_H

#include <linux/errno.h>
#include <linux/log2.h>

#include "rtrs-proto.h"
#include "rtrs.h"

/**
 * struct rtrs_connect - a connect request, in host byte order
 * @sess_uuid: identifies the session
 * @path_uuid: identifies the path
 * @cid: id of this connection
 * @nr_cons: number of connections in the link
 * @attempt: the path's count of connect attempts
 * @credits: the client's offer of packed messages, or 0
 * @may_create_sess: the server may create the session if it does not have it
 */
struct rtrs_connect {
	uuid_t sess_uuid;
	uuid_t path_uuid;
	u16 cid;
	u16 nr_cons;
	u16 attempt;
	u16 credits;
	bool may_create_sess;
};

/**
 * struct rtrs_limits - what a server announces in its accept
 * @queue_depth: number of chunks
 * @max_io_size: maximum data length of a request
 * @max_hdr_size: maximum length of the user message plus the header
 * @token: identifies the path in a fence; 0 if the server does not support fences
 * @credits: the server's offer of packed messages on this connection, or 0
 * @new_rkey: each response carries the chunk's next rkey
 * @has_nonce: the server supports path authentication
 * @nonce: the server's challenge for path authentication
 */
struct rtrs_limits {
	u32 queue_depth;
	u32 max_io_size;
	u32 max_hdr_size;
	u32 token;
	u16 credits;
	bool new_rkey;
	bool has_nonce;
	u8 nonce[RTRS_NONCE_SIZE];
};

/**
 * struct rtrs_challenge - the input of a path's authentication proofs
 * @sess_uuid: identifies the session
 * @path_uuid: identifies the path
 * @server_nonce: from the accept
 * @client_nonce: from the info request
 */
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

/**
 * struct rtrs_remote_buf - the target of an RDMA WRITE
 * @addr: remote address
 * @rkey: remote key
 */
struct rtrs_remote_buf {
	u64 addr;
	u32 rkey;
};

/**
 * struct rtrs_request - a validated request header
 * @reply: the client's buffer for read data
 * @reply_len: length of @reply; 0 unless this is a read with data
 * @data_len: length of the data, at the start of the chunk
 * @usr_len: length of the user message, which follows the data
 * @read: true for a read, false for a write
 * @invalidate: the client asks the server to invalidate the rkey of @reply
 */
struct rtrs_request {
	struct rtrs_remote_buf reply;
	u32 reply_len;
	u32 data_len;
	u16 usr_len;
	bool read;
	bool invalidate;
};

/**
 * struct rtrs_cursor - the part of a packed message that has not been parsed yet
 * @pos: its start
 * @left: its length
 */
struct rtrs_cursor {
	const void *pos;
	u32 left;
};

/**
 * struct rtrs_packed_req - a validated request record
 * @req: the header
 * @id: the chunk id, which has not been checked against the queue depth
 * @usr: the user message, in the receive buffer
 * @data: the data of an inline write, in the receive buffer; otherwise NULL
 */
struct rtrs_packed_req {
	struct rtrs_request req;
	u32 id;
	const void *usr;
	const void *data;
};

/**
 * struct rtrs_packed_rsp - a response record, not yet checked against its request
 * @result: chunk id and errno, encoded as in immediate data
 * @rkey: the key for the chunk's next use
 * @len: length of @data
 * @data: the data of an inline read, in the receive buffer
 */
struct rtrs_packed_rsp {
	u32 result;
	u32 rkey;
	u32 len;
	const void *data;
};

/* Whether a request on a connection with packed messages has its data in the records */
static inline bool rtrs_is_inline(u32 data_len, u32 usr_len)
{
	return data_len <= RTRS_INLINE_DATA_MAX && usr_len <= RTRS_INLINE_USR_MAX;
}

static inline u32 rtrs_imm(enum rtrs_imm_type type, u32 payload)
{
	return FIELD_PREP(RTRS_IMM_TYPE, type) | FIELD_PREP(RTRS_IMM_PAYLOAD, payload);
}

/*
 * A request's immediate data has the header's offset in this many low bits, and the chunk
 * id above them.
 */
static inline unsigned int rtrs_offset_bits(u32 queue_depth)
{
	return RTRS_IMM_PAYLOAD_BITS - order_base_2(queue_depth);
}

static inline u32 rtrs_response_payload(u32 id, int status)
{
	/* Larger values do not fit in the field: -512 would be truncated to success. */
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
const char *rtrs_parse_packed_req(struct rtrs_cursor *cursor, u32 max_io_size,
				  struct rtrs_packed_req *record);
const char *rtrs_parse_packed_rsp(struct rtrs_cursor *cursor, struct rtrs_packed_rsp *record);

#endif /* RTRS_MSG_H */
