/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A scripted RoCE peer for one QP, the "subject". Both directions start at the
 * same PSN, and cases count PSNs from there: 0 is the first packet.
 */
#ifndef CONFORMANCE_PEER_H
#define CONFORMANCE_PEER_H

#include "endpoint.h"
#include "link.h"

#define MTU		1024
#define PEER_ADDRESS	0x123456789000ULL
#define PEER_RKEY	0xabcdef01

extern struct endpoint subject;
extern u32 peer_qpn;
/* Its packets then have MigReq 0. */
extern bool peer_is_mainline;

/* A subject that never times out, so that a slow machine causes no retries. */
struct setup peer_setup(enum ibv_qp_type type);
struct address peer_address(void);
/* Leaves the subject in INIT. */
void peer_prepare(const struct setup *setup);
void peer_start(const struct setup *setup);
void peer_start_default(enum ibv_qp_type type);

/* The message that the peer sends, and that the subject is given to send. */
const u8 *message(u32 offset);
/* Aimed at the start of the subject's buffer, with @len bytes of message() for that PSN. */
struct packet packet_for(u8 opcode, u32 psn, u32 len);
void peer_send(const struct packet *packet);
void peer_send_batch(const struct packet *packets, u32 count);
void peer_put(u8 opcode, u32 psn, u32 len);
/* The same, with AckReq */
void peer_ask(u8 opcode, u32 psn, u32 len);
void peer_write_first(u32 psn, u32 total_len);
void peer_read(u32 psn, u32 offset, u32 len);
void peer_answer(u8 syndrome, u32 psn);

/* Packets from the subject. Their PSNs are converted too. */
bool peer_poll(struct packet *packet, int timeout_ms);
struct packet peer_next(void);
/* Skips requests that the subject has sent before: it may probe at any time. */
struct packet peer_next_new(void);
/* Skips RNR NAKs, which a page fault draws when the machine is slow. */
struct packet peer_next_past_faults(void);
void peer_discard(void);

struct packet expect_packet_at(const char *where, u8 opcode, u32 psn);
struct packet expect_answer_at(const char *where, u8 syndrome, u32 psn);
struct packet expect_resend_at(const char *where, u32 psn);
#define EXPECT_PACKET(opcode, psn)	expect_packet_at(HERE, opcode, psn)
#define EXPECT_ANSWER(syndrome, psn)	expect_answer_at(HERE, syndrome, psn)
/* Waits for another copy of that request, skipping whatever else arrives. */
#define EXPECT_RESEND(psn)		expect_resend_at(HERE, psn)

/* Has an empty write acknowledged, and fails if anything new arrives before that. */
void peer_check_quiet(u32 psn);
/* Returns once the device has taken in all that was sent, by asking another QP. */
void peer_barrier(void);

#endif
