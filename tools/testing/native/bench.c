// SPDX-License-Identifier: GPL-2.0-only
/* icrc-bench: what copying and summing a message costs on this CPU. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench.h"
#include "wire/icrc.h"

#define USAGE	"usage: icrc-bench [-k] [-o OFFSET] [-r ROUNDS] [PACKETSxBYTES...]\n"	\
		"  -k  as a kernel thread, which has no FPU state to save\n"		\
		"  -o  the source's offset in its page\n"				\
		"  -r  samples of each figure"
#define MAX_ROWS	20
#define MAX_MESSAGES	8
#define NAME_WIDTH	21
/*
 * As in an skb, payloads are aligned to 16 bytes. They start half a page from their
 * source, since some CPUs' memcpy() is slow when the two offsets are nearly the same.
 */
#define WIRE_OFFSET	(SOURCE_PAGE / 2 + 16 - RXE_BTH_LEN)

static struct message messages[MAX_MESSAGES];
static int message_count;
static enum rxe_crc_engine best_engine;

static u8 *random_pages(size_t len)
{
	u8 *pages = aligned_alloc(SOURCE_PAGE, round_up(len, SOURCE_PAGE));

	if (!pages)
		err(EXIT_FAILURE, "no memory");
	arc4random_buf(pages, len);
	return pages;
}

/* The masked fields are ones already, so that the headers can be summed as they are. */
static void add_message(const char *shape, u32 offset)
{
	struct message *message = &messages[message_count];
	u32 i, count, len;

	if (message_count++ == MAX_MESSAGES || sscanf(shape, "%ux%u", &count, &len) != 2 ||
	    !count || count > MAX_PACKETS || !len || len % 4 || len > RXE_MAX_MTU ||
	    (count > 1 && (len < RXE_MIN_MTU || len & (len - 1))))
		errx(EXIT_FAILURE, "%s: give up to %d messages, of one packet or of whole MTUs",
		     shape, MAX_MESSAGES);

	*message = (struct message){
		.count = count,
		.payload_len = len,
		.wire_len = RXE_BTH_LEN + len + RXE_ICRC_LEN,
		.ip_id = arc4random(),
		.source = random_pages(offset + count * len) + offset,
	};
	message->wire = random_pages(WIRE_OFFSET + count * message->wire_len) + WIRE_OFFSET;
	memset(message->net_headers, 0xff, sizeof(message->net_headers));
	for (i = 0; i < count; i++) {
		u8 *bth = message->wire + i * message->wire_len;

		memset(bth, 0xff, RXE_BTH_PSN_OFFSET);
		put_unaligned_be32(i, bth + RXE_BTH_PSN_OFFSET);
	}
}

static u32 right_trailer(const struct message *message, u32 index, enum trailer trailer)
{
	const u8 *wire = message->wire + index * message->wire_len;
	u8 headers[8 + sizeof(message->net_headers)];

	if (trailer == PAYLOAD_CRC)
		return ~crc32_le(U32_MAX, wire + RXE_BTH_LEN, message->payload_len);

	memset(headers, 0xff, sizeof(headers));
	put_unaligned_be16(28 + message->wire_len, headers + 8 + 2);
	put_unaligned_be16(message->ip_id + index, headers + 8 + 4);
	put_unaligned_be16(8 + message->wire_len, headers + 8 + 24);
	return ~crc32_le(crc32_le(U32_MAX, headers, sizeof(headers)), wire,
			 message->wire_len - RXE_ICRC_LEN);
}

static bool does_its_job(const struct contender *contender, const struct message *message)
{
	enum trailer trailer = contender->trailer;
	u32 i, len = message->payload_len;
	u8 *payload = NULL;

	rxe_crc_engine = contender->engine;
	arc4random_buf(message->source, message->count * len);
	contender->send(message);
	for (i = 0; i < message->count; i++) {
		payload = message->wire + i * message->wire_len + RXE_BTH_LEN;
		if (memcmp(payload, message->source + i * len, len))
			return false;
		if (trailer != NOTHING &&
		    get_unaligned_le32(payload + len) != right_trailer(message, i, trailer))
			return false;
	}
	if (!contender->check)
		return true;
	if (!contender->check(message))
		return false;
	*payload ^= 1;
	return !contender->check(message);
}

static bool takes_part(const struct contender *contender, enum job job)
{
	return contender->engine <= best_engine && (job == SEND || contender->check);
}

static void print_rule(void)
{
	printf("%.*s", NAME_WIDTH, "==============================");
	for (int column = 0; column < 2 * message_count; column++)
		printf("  =======");
	printf("\n");
}

static void print_heading(const char *title)
{
	print_rule();
	printf("%-*s", NAME_WIDTH, title);
	for (int column = 0; column < 2 * message_count; column++) {
		const struct message *message = &messages[column / 2];
		char shape[24];

		snprintf(shape, sizeof(shape), "%ux%u", message->count, message->payload_len);
		printf("  %7s", shape);
	}
	printf("\n%-*s", NAME_WIDTH, "ns per message");
	for (int column = 0; column < 2 * message_count; column++)
		printf("  %7s", column % 2 ? "cold" : "warm");
	printf("\n");
	print_rule();
}

static int ascending(const void *a, const void *b)
{
	const double *x = a, *y = b;

	return (*x > *y) - (*x < *y);
}

/* Not the very least: a guest's kernel takes stolen time off whichever sample is running. */
static double fifth_percentile(double *samples, u32 count)
{
	qsort(samples, count, sizeof(*samples), ascending);
	return samples[count / 20];
}

/* The contenders take turns, so that a busy neighbour or a change of clock meets them all. */
static void measure(const char *title, enum job job, u32 rounds)
{
	double (*samples)[2 * MAX_MESSAGES][rounds] = calloc(MAX_ROWS, sizeof(*samples));
	double *empty = calloc(rounds, sizeof(*empty));
	double overhead;
	int row, column;

	if (!samples || !empty)
		err(EXIT_FAILURE, "no memory");
	for (u32 round = 0; round < rounds; round++) {
		empty[round] = sample_nothing();
		for (row = 0; contenders[row].name; row++) {
			if (!takes_part(&contenders[row], job))
				continue;
			for (column = 0; column < 2 * message_count; column++)
				samples[row][column][round] = sample(&contenders[row], job,
								     &messages[column / 2],
								     column % 2);
		}
	}

	overhead = fifth_percentile(empty, rounds);
	print_heading(title);
	for (row = 0; contenders[row].name; row++) {
		if (!takes_part(&contenders[row], job))
			continue;
		printf("%-*s", NAME_WIDTH, contenders[row].name);
		for (column = 0; column < 2 * message_count; column++)
			printf("  %7.0f",
			       (fifth_percentile(samples[row][column], rounds) - overhead) /
			       messages_per_sample(&messages[column / 2], column % 2));
		printf("\n");
	}
	print_rule();
	free(empty);
	free(samples);
}

int main(int argc, char **argv)
{
	const struct contender *contender;
	u32 offset = 0, rounds = 1000;
	int option;

	while ((option = getopt(argc, argv, "ko:r:")) != -1) {
		if (option == 'k')
			current->flags = PF_KTHREAD;
		else if (option == 'o')
			offset = strtoul(optarg, NULL, 0) % SOURCE_PAGE;
		else if (option == 'r' && atoi(optarg) > 0)
			rounds = atoi(optarg);
		else
			errx(EXIT_FAILURE, USAGE);
	}
	for (; optind < argc; optind++)
		add_message(argv[optind], offset);
	if (!message_count) {
		add_message("1x64", offset);
		add_message("64x1024", offset);
		add_message("16x4096", offset);
	}

	rxe_icrc_init();
	tables_init();
	best_engine = rxe_crc_engine;
	for (contender = contenders; contender->name; contender++)
		for (int i = 0; i < message_count && takes_part(contender, SEND); i++)
			if (!does_its_job(contender, &messages[i]))
				errx(EXIT_FAILURE, "%s is wrong", contender->name);

	measure("Copy and sum", SEND, rounds);
	printf("\n");
	measure("Check", CHECK, rounds);
	return EXIT_SUCCESS;
}
