// SPDX-License-Identifier: GPL-2.0-only
/* Building and checking RTRS messages. */

#include <linux/err.h>
#include <linux/export.h>
#include <linux/minmax.h>
#include <linux/siphash.h>
#include <linux/string.h>
#include <linux/unaligned.h>

#include "rtrs-msg.h"

/**
 * rtrs_name_valid() - check a session name
 * @name: the name, which need not be terminated
 *
 * Return: true if it can be used as the name of a sysfs directory.
 */
bool rtrs_name_valid(const char *name)
{
	size_t len = strnlen(name, RTRS_NAME_SIZE);

	return len && len < RTRS_NAME_SIZE && !strpbrk(name, "/.");
}
EXPORT_SYMBOL_GPL(rtrs_name_valid);

/**
 * rtrs_chunks_addressable() - check that chunk id and offset fit in the immediate data
 * @queue_depth: number of chunks
 * @chunk_size: size of a chunk in bytes
 *
 * Return: true if a request can address every byte of every chunk.
 */
bool rtrs_chunks_addressable(u32 queue_depth, u64 chunk_size)
{
	return queue_depth && queue_depth <= U16_MAX &&
	       chunk_size <= BIT(rtrs_offset_bits(queue_depth));
}
EXPORT_SYMBOL_GPL(rtrs_chunks_addressable);

static const char *rtrs_check_protocol(__le16 magic, __le16 version)
{
	if (le16_to_cpu(magic) != RTRS_MAGIC)
		return "wrong magic number";
	if ((le16_to_cpu(version) ^ RTRS_VERSION) & RTRS_VERSION_MAJOR)
		return "unsupported protocol version";
	return NULL;
}

static struct rtrs_wire_offer rtrs_build_offer(u16 credits)
{
	return (struct rtrs_wire_offer) {
		.magic = cpu_to_le32(credits ? RTRS_PACKED_MAGIC : 0),
		.credits = cpu_to_le16(credits),
	};
}

static u16 rtrs_parse_offer(const struct rtrs_wire_offer *offer)
{
	return le32_to_cpu(offer->magic) == RTRS_PACKED_MAGIC ? le16_to_cpu(offer->credits) : 0;
}

/**
 * rtrs_build_connect() - encode a connect request
 * @msg: receives the rdma_cm private data
 * @req: the request
 */
void rtrs_build_connect(struct rtrs_wire_connect *msg, const struct rtrs_connect *req)
{
	*msg = (struct rtrs_wire_connect) {
		.magic = cpu_to_le16(RTRS_MAGIC),
		.version = cpu_to_le16(RTRS_VERSION),
		.cid = cpu_to_le16(req->cid),
		.nr_cons = cpu_to_le16(req->nr_cons),
		.attempt = cpu_to_le16(req->attempt),
		.path_uuid = req->path_uuid,
		.sess_uuid = req->sess_uuid,
		.first_conn = req->may_create_sess ? RTRS_FIRST_CONN : 0,
		.offer = rtrs_build_offer(req->credits),
	};
}
EXPORT_SYMBOL_GPL(rtrs_build_connect);

/**
 * rtrs_parse_connect() - validate and decode a connect request
 * @data: the rdma_cm private data
 * @len: length of the message
 * @req: receives the request
 *
 * Return: NULL, or a description of the error.
 */
const char *rtrs_parse_connect(const void *data, size_t len, struct rtrs_connect *req)
{
	const struct rtrs_wire_connect *msg = data;
	const char *error;

	if (len < sizeof(*msg))
		return "short connect request";
	error = rtrs_check_protocol(msg->magic, msg->version);
	if (error)
		return error;

	*req = (struct rtrs_connect) {
		.sess_uuid = msg->sess_uuid,
		.path_uuid = msg->path_uuid,
		.cid = le16_to_cpu(msg->cid),
		.nr_cons = le16_to_cpu(msg->nr_cons),
		.attempt = le16_to_cpu(msg->attempt),
		.credits = rtrs_parse_offer(&msg->offer),
		.may_create_sess = msg->first_conn & (RTRS_FIRST_CONN | RTRS_FIRST_CONN_BE),
	};
	if (req->nr_cons > RTRS_MAX_CONS)
		return "too many connections";
	if (req->cid >= req->nr_cons)
		return "connection id out of range";
	return NULL;
}
EXPORT_SYMBOL_GPL(rtrs_parse_connect);

/**
 * rtrs_build_accept() - encode an accept
 * @msg: receives the rdma_cm private data
 * @limits: what the server announces
 */
void rtrs_build_accept(struct rtrs_wire_reply *msg, const struct rtrs_limits *limits)
{
	*msg = (struct rtrs_wire_reply) {
		.magic = cpu_to_le16(RTRS_MAGIC),
		.version = cpu_to_le16(RTRS_VERSION),
		.queue_depth = cpu_to_le16(limits->queue_depth),
		.max_io_size = cpu_to_le32(limits->max_io_size),
		.max_hdr_size = cpu_to_le32(limits->max_hdr_size),
		.flags = cpu_to_le32(limits->new_rkey ? RTRS_ACCEPT_NEW_RKEY : 0),
		.offer = rtrs_build_offer(limits->credits),
		.nonce_magic = cpu_to_le32(RTRS_NONCE_MAGIC),
		.fence_magic = cpu_to_le32(RTRS_FENCE_MAGIC),
		.fence_token = cpu_to_le32(limits->token),
	};
	memcpy(msg->nonce, limits->nonce, sizeof(msg->nonce));
}
EXPORT_SYMBOL_GPL(rtrs_build_accept);

/**
 * rtrs_parse_accept() - validate and decode an accept
 * @data: the rdma_cm private data
 * @len: length of the message
 * @limits: receives what the server announced
 *
 * Return: NULL, or a description of the error.
 */
const char *rtrs_parse_accept(const void *data, size_t len, struct rtrs_limits *limits)
{
	const struct rtrs_wire_reply *msg = data;
	const char *error;

	if (len < sizeof(*msg))
		return "short accept";
	error = rtrs_check_protocol(msg->magic, msg->version);
	if (error)
		return error;
	if (msg->error)
		return "accept carries an error";

	*limits = (struct rtrs_limits) {
		.queue_depth = le16_to_cpu(msg->queue_depth),
		.max_io_size = le32_to_cpu(msg->max_io_size),
		.max_hdr_size = le32_to_cpu(msg->max_hdr_size),
		.credits = rtrs_parse_offer(&msg->offer),
		.new_rkey = le32_to_cpu(msg->flags) & RTRS_ACCEPT_NEW_RKEY,
	};
	if (le32_to_cpu(msg->fence_magic) == RTRS_FENCE_MAGIC)
		limits->token = le32_to_cpu(msg->fence_token) & RTRS_IMM_PAYLOAD;
	limits->has_nonce = le32_to_cpu(msg->nonce_magic) == RTRS_NONCE_MAGIC;
	memcpy(limits->nonce, msg->nonce, sizeof(limits->nonce));

	if (!limits->queue_depth)
		return "queue depth is zero";
	if (!limits->max_io_size)
		return "max_io_size is zero";
	if (limits->max_hdr_size < sizeof(struct rtrs_wire_request))
		return "max_hdr_size is too small";
	if (!rtrs_chunks_addressable(limits->queue_depth,
				     (u64)limits->max_io_size + limits->max_hdr_size))
		return "chunks too large for the queue depth";
	return NULL;
}
EXPORT_SYMBOL_GPL(rtrs_parse_accept);

/**
 * rtrs_build_reject() - encode a reject
 * @msg: receives the rdma_cm private data
 * @err: negative errno for the client
 */
void rtrs_build_reject(struct rtrs_wire_reply *msg, int err)
{
	*msg = (struct rtrs_wire_reply) {
		.magic = cpu_to_le16(RTRS_MAGIC),
		.version = cpu_to_le16(RTRS_VERSION),
		.error = cpu_to_le16(err),
	};
}
EXPORT_SYMBOL_GPL(rtrs_build_reject);

/**
 * rtrs_reject_errno() - extract the errno from a reject
 * @data: the rdma_cm private data, or NULL
 * @len: length of the message
 *
 * The result may be returned from a system call. Kernel-internal codes such as -ERESTARTSYS
 * would restart that call, so they are not accepted from a peer.
 *
 * Return: the server's errno, or -ECONNRESET if the reject has no valid one.
 */
int rtrs_reject_errno(const void *data, size_t len)
{
	const struct rtrs_wire_reply *msg = data;
	s16 err;

	if (!msg || len < offsetofend(struct rtrs_wire_reply, error) ||
	    le16_to_cpu(msg->magic) != RTRS_MAGIC)
		return -ECONNRESET;
	err = le16_to_cpu(msg->error);
	return err < 0 && err > -ERESTARTSYS ? err : -ECONNRESET;
}
EXPORT_SYMBOL_GPL(rtrs_reject_errno);

/**
 * rtrs_parse_info_req() - validate an info request
 * @msg: the message
 * @len: length of the message
 * @name: receives the session name
 *
 * Return: NULL, or a description of the error.
 */
const char *rtrs_parse_info_req(const struct rtrs_wire_info_req *msg, size_t len,
				char name[RTRS_NAME_SIZE])
{
	if (len != sizeof(*msg) && len != sizeof(*msg) + sizeof(struct rtrs_wire_proof))
		return "info request of the wrong size";
	if (le16_to_cpu(msg->type) != RTRS_MSG_INFO_REQ)
		return "not an info request";
	memcpy(name, msg->name, RTRS_NAME_SIZE);
	return rtrs_name_valid(name) ? NULL : "invalid session name";
}
EXPORT_SYMBOL_GPL(rtrs_parse_info_req);

/**
 * rtrs_parse_info_rsp() - validate an info response, and locate each chunk
 * @msg: the message, in which a descriptor may cover several adjacent chunks
 * @len: length of the message
 * @limits: from the server's accept
 * @chunks: receives the address and rkey of each chunk
 *
 * Return: NULL, or a description of the error.
 */
const char *rtrs_parse_info_rsp(const struct rtrs_wire_info_rsp *msg, size_t len,
				const struct rtrs_limits *limits, struct rtrs_remote_buf *chunks)
{
	u32 chunk_size = limits->max_io_size + limits->max_hdr_size;
	u32 nr_descs, id = 0;

	if (len < sizeof(*msg))
		return "short info response";
	if (le16_to_cpu(msg->type) != RTRS_MSG_INFO_RSP)
		return "not an info response";
	nr_descs = le16_to_cpu(msg->nr_descs);
	if (len < struct_size(msg, descs, nr_descs))
		return "info response lacks descriptors";
	if (limits->new_rkey && nr_descs != limits->queue_depth)
		return "NEW_RKEY needs one descriptor per chunk";

	for (u32 i = 0; i < nr_descs; i++) {
		u64 addr = le64_to_cpu(msg->descs[i].addr);
		u32 rkey = le32_to_cpu(msg->descs[i].rkey);
		u32 left = le32_to_cpu(msg->descs[i].len);

		if (!left || left % chunk_size)
			return "descriptor is not a run of whole chunks";
		if (left - 1 > U64_MAX - addr)
			return "descriptor wraps around";
		if (left / chunk_size > limits->queue_depth - id)
			return "more chunks than the queue depth";
		for (; left; left -= chunk_size, addr += chunk_size)
			chunks[id++] = (struct rtrs_remote_buf) { .addr = addr, .rkey = rkey };
	}
	return id == limits->queue_depth ? NULL : "fewer chunks than the queue depth";
}
EXPORT_SYMBOL_GPL(rtrs_parse_info_rsp);

/**
 * rtrs_prove() - compute one side's proof that it has the session key
 * @key: the session key
 * @challenge: the UUIDs and nonces
 * @prover: the side that sends the proof
 *
 * SipHash needs no allocation and no other module, so a path that swap depends on can still
 * reconnect. 64 bits are enough, because each nonce allows only one guess.
 *
 * Return: the proof.
 */
__le64 rtrs_prove(const struct rtrs_path_key *key, const struct rtrs_challenge *challenge,
		  enum rtrs_prover prover)
{
	const siphash_key_t words = {
		{ get_unaligned_le64(key->bytes), get_unaligned_le64(key->bytes + sizeof(u64)) }
	};
	const struct {
		struct rtrs_challenge challenge;
		u8 prover;
	} covered = { *challenge, prover };

	return cpu_to_le64(siphash(&covered, offsetofend(typeof(covered), prover), &words));
}
EXPORT_SYMBOL_GPL(rtrs_prove);

static const char *rtrs_parse_read(const struct rtrs_wire_request *hdr, u32 room,
				   struct rtrs_request *req)
{
	u16 nr_descs = le16_to_cpu(hdr->nr_descs);

	if (nr_descs > 1)
		return "read with several descriptors";
	if (room < RTRS_READ_HDR_SIZE + nr_descs * sizeof(hdr->desc))
		return "header runs past the chunk";

	req->read = true;
	req->invalidate = le16_to_cpu(hdr->flags) & RTRS_READ_NEED_INVAL;
	if (!nr_descs)
		return req->data_len || req->invalidate ? "read lacks its descriptor" : NULL;

	req->reply.addr = le64_to_cpu(hdr->desc.addr);
	req->reply.rkey = le32_to_cpu(hdr->desc.rkey);
	req->reply_len = le32_to_cpu(hdr->desc.len);
	if (!req->reply_len || req->reply_len > req->data_len)
		return "descriptor length out of range";
	return NULL;
}

/**
 * rtrs_parse_request() - validate and decode a request header
 * @chunk: the chunk's buffer
 * @chunk_size: its size
 * @offset: the header's offset, from the immediate data
 * @req: receives the header
 *
 * The client may still be writing to @chunk, so the header is copied once and only the copy
 * is used.
 *
 * Return: NULL, or a description of the error.
 */
const char *rtrs_parse_request(const void *chunk, u32 chunk_size, u32 offset,
			       struct rtrs_request *req)
{
	struct rtrs_wire_request hdr = {};
	u32 room;

	if (offset > chunk_size - RTRS_WRITE_HDR_SIZE)
		return "header runs past the chunk";
	room = chunk_size - offset;
	memcpy(&hdr, chunk + offset, min_t(size_t, room, sizeof(hdr)));
	barrier_data(&hdr);

	*req = (struct rtrs_request) { .usr_len = le16_to_cpu(hdr.usr_len) };
	if (req->usr_len > offset)
		return "user message starts before the chunk";
	req->data_len = offset - req->usr_len;

	switch (le16_to_cpu(hdr.type)) {
	case RTRS_MSG_WRITE:
		return NULL;
	case RTRS_MSG_READ:
		return rtrs_parse_read(&hdr, room, req);
	default:
		return "unknown request type";
	}
}
EXPORT_SYMBOL_GPL(rtrs_parse_request);

/* Returns the next @len bytes of a packed message, or NULL if fewer are left. */
static const void *rtrs_cursor_take(struct rtrs_cursor *cursor, u32 len)
{
	const void *start = cursor->pos;

	if (len > cursor->left)
		return NULL;
	cursor->pos += len;
	cursor->left -= len;
	return start;
}

/**
 * rtrs_parse_packed_req() - validate and decode the next record of a client's packed message
 * @cursor: the rest of the message; advanced past the record
 * @max_io_size: the server's limit on the data length
 * @record: receives the request
 *
 * Return: NULL, or a description of the error.
 */
const char *rtrs_parse_packed_req(struct rtrs_cursor *cursor, u32 max_io_size,
				  struct rtrs_packed_req *record)
{
	const struct rtrs_wire_packed_req *hdr = rtrs_cursor_take(cursor, sizeof(*hdr));
	u32 data_len, usr_len;
	u16 type;

	if (!hdr)
		return "truncated header";
	type = le16_to_cpu(hdr->type);
	data_len = le32_to_cpu(hdr->data_len);
	usr_len = le32_to_cpu(hdr->usr_len);
	if (type != RTRS_MSG_READ && type != RTRS_MSG_WRITE)
		return "unknown request type";
	if (data_len > max_io_size || usr_len > RTRS_PACKED_USR_MAX)
		return "request too large";

	*record = (struct rtrs_packed_req) {
		.req = { .data_len = data_len, .usr_len = usr_len, .read = type == RTRS_MSG_READ },
		.id = le16_to_cpu(hdr->id),
		.usr = rtrs_cursor_take(cursor, usr_len),
	};
	if (!record->usr)
		return "truncated user message";

	if (type == RTRS_MSG_READ) {
		record->req.reply.addr = le64_to_cpu(hdr->addr);
		record->req.reply.rkey = le32_to_cpu(hdr->rkey);
		record->req.reply_len = data_len;
	} else if (rtrs_is_inline(data_len, usr_len)) {
		record->data = rtrs_cursor_take(cursor, data_len);
		if (!record->data)
			return "truncated data";
	}
	return NULL;
}
EXPORT_SYMBOL_GPL(rtrs_parse_packed_req);

/**
 * rtrs_parse_packed_rsp() - decode the next record of a server's packed message
 * @cursor: the rest of the message; advanced past the record
 * @record: receives the response
 *
 * Return: NULL, or a description of the error.
 */
const char *rtrs_parse_packed_rsp(struct rtrs_cursor *cursor, struct rtrs_packed_rsp *record)
{
	const struct rtrs_wire_packed_rsp *hdr = rtrs_cursor_take(cursor, sizeof(*hdr));

	if (!hdr)
		return "truncated header";
	record->result = le32_to_cpu(hdr->result);
	record->rkey = le32_to_cpu(hdr->rkey);
	record->len = le32_to_cpu(hdr->len);
	if (FIELD_GET(RTRS_IMM_TYPE, record->result) != RTRS_IMM_RESPONSE)
		return "unknown response type";
	record->data = rtrs_cursor_take(cursor, record->len);
	return record->data ? NULL : "truncated data";
}
EXPORT_SYMBOL_GPL(rtrs_parse_packed_rsp);
