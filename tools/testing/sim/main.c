// SPDX-License-Identifier: GPL-2.0-only
/* A simulator for the driver's RC transport. */
#include <err.h>

#include "clock.h"
#include "sim.h"

static const char usage[] =
	"usage: sim seeds FIRST COUNT             check that many scenarios\n"
	"       sim ladder SEED                   check one, and print its packets\n"
	"       sim stream [NAME=NUMBER...]       measure streams over one path\n"
	"       sim stream-ladder [NAME=NUMBER...]  the same, and print the packets";

static u64 parse_number(const char *text)
{
	u64 number;
	char *end;

	errno = 0;
	number = strtoull(text, &end, 10);
	if (errno || *end || *text < '0' || *text > '9')
		errx(2, "'%s' is not a number\n%s", text, usage);
	return number;
}

int main(int argc, char **argv)
{
	const char *command = argc > 1 ? argv[1] : "";

	ladder = strstr(command, "ladder");
	if (argc == 4 && !strcmp(command, "seeds")) {
		u64 first = parse_number(argv[2]), count = parse_number(argv[3]);

		for (u64 i = 0; i < count; i++)
			run_seed(first + i);
		printf("%llu seeds from %llu: no violation\n", count, first);
		return 0;
	}
	if (argc == 3 && !strcmp(command, "ladder")) {
		run_seed(parse_number(argv[2]));
		return 0;
	}
	if (!strcmp(command, "stream") || !strcmp(command, "stream-ladder")) {
		for (char **word = argv + 2; *word; word++) {
			char *value = *word, *name = strsep(&value, "=");

			set_stream_setting(name, parse_number(value ?: name));
		}
		run_streams();
		return 0;
	}
	errx(2, "%s", usage);
}
