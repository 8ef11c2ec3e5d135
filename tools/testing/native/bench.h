/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef NATIVE_BENCH_H
#define NATIVE_BENCH_H

#include "wire/crc.h"
#include "wire/packet.h"

#define MAX_PACKETS	1024
#define SOURCE_PAGE	4096
#define PIECES_PER_CALL	8

/* A range of IPv4 packets whose BTHs are written, and the source of their payloads. */
struct message {
	u32 count;
	u32 payload_len;
	u32 wire_len;
	u16 ip_id;
	u8 net_headers[28];
	u8 *source;
	u8 *wire;
};

/* What a contender puts behind each payload. */
enum trailer {
	NOTHING,
	PAYLOAD_CRC,
	ICRC,
};

struct contender {
	const char *name;
	enum trailer trailer;
	enum rxe_crc_engine engine;
	void (*send)(const struct message *message);
	bool (*check)(const struct message *message);	/* NULL if another row has it */
};

extern const struct contender contenders[];

void tables_init(void);
void tables_send(const struct message *message);
bool tables_check(const struct message *message);

enum job {
	SEND,
	CHECK,
};

u32 messages_per_sample(const struct message *message, bool cold);
double sample(const struct contender *contender, enum job job, const struct message *message,
	      bool cold);
double sample_nothing(void);

#endif /* NATIVE_BENCH_H */
