// SPDX-License-Identifier: GPL-2.0-only
/* Selects cases by name, runs them and prints their verdicts as TAP. */
#include <fnmatch.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <time.h>

#include "far.h"
#include "suites.h"

#define EXIT_SKIP	4
#define CASE_SECONDS	300

struct options options = { .patience = 60, .timeout = 14, .scale = 1 };

static const char *current_suite;
static char current_step[160];
static char **globs;
static bool *glob_matched;
static bool list_only;
static unsigned int cases, failures;

u64 now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000ULL + now.tv_nsec / 1000;
}

u64 now_ms(void)
{
	return now_us() / 1000;
}

void note(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	printf("# ");
	vprintf(fmt, args);
	printf("\n");
	va_end(args);
}

void step(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vsnprintf(current_step, sizeof(current_step), fmt, args);
	va_end(args);
}

void fail_at(const char *where, const char *fmt, ...)
{
	char text[1024];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	note("%s: %s", where, text);
	if (*current_step)
		note("during: %s", current_step);
	exit(EXIT_FAILURE);
}

void skip(const char *why)
{
	note("skipped: %s", why);
	exit(EXIT_SKIP);
}

void check_at(const char *where, const char *text, bool holds)
{
	if (!holds)
		fail_at(where, "%s is false (errno: %m)", text);
}

void check_equal_at(const char *where, const char *text, long long value,
		    long long expected)
{
	if (value != expected)
		fail_at(where, "%s is %lld (%#llx), expected %lld (%#llx)", text, value,
			value, expected, expected);
}

void check_range_at(const char *where, const char *text, long long value,
		    long long least, long long most)
{
	if (value < least)
		fail_at(where, "%s is %lld, expected at least %lld", text, value, least);
	if (value > most)
		fail_at(where, "%s is %lld, expected at most %lld", text, value, most);
}

void check_bytes_at(const char *where, const void *got, const void *expected,
		    size_t len)
{
	const u8 *a = got, *b = expected;
	size_t i = 0;

	if (!memcmp(got, expected, len))
		return;
	while (i < len - 1 && a[i] == b[i])
		i++;
	fail_at(where, "byte %zu of %zu is %#x, expected %#x", i, len, a[i], b[i]);
}

void wait_step_at(const char *where, const char *text, u64 since_ms)
{
	u64 waited = now_ms() - since_ms;

	if (waited > PATIENCE_MS)
		fail_at(where, "gave up waiting for %s", text);
	usleep(waited < 20 ? 200 : 5000);
}

/* The last glob that matches decides; one that starts with '!' excludes. */
static bool selected(const char *name)
{
	bool wanted = false;

	for (size_t i = 0; globs[i]; i++) {
		bool excludes = *globs[i] == '!';

		if (fnmatch(globs[i] + excludes, name, 0))
			continue;
		wanted = !excludes;
		glob_matched[i] = true;
	}
	return wanted;
}

/* A case that has been renamed must not drop out of a run unnoticed. */
static bool all_globs_matched(void)
{
	bool all = true;

	for (size_t i = 0; globs[i]; i++) {
		if (!glob_matched[i])
			fprintf(stderr, "no case matches %s\n", globs[i]);
		all &= glob_matched[i];
	}
	return all;
}

static void report(const char *name, int status, u64 took_ms)
{
	int code = WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;

	if (WIFSIGNALED(status))
		note("ended by: %s", strsignal(WTERMSIG(status)));
	if (code == EXIT_SKIP) {
		printf("ok %u %s # SKIP see above\n", ++cases, name);
		return;
	}
	printf("%sok %u %s # %llu ms\n", code ? "not " : "", ++cases, name, took_ms);
	failures += !!code;
}

void run_row(const char *name, void (*fn)(const void *row), const void *row)
{
	u64 start = now_ms();
	char full_name[128];
	int status;
	pid_t pid;

	snprintf(full_name, sizeof(full_name), "%s/%s", current_suite, name);
	if (!selected(full_name))
		return;
	if (list_only) {
		puts(full_name);
		return;
	}

	pid = fork();
	CHECK(pid >= 0);
	if (!pid) {
		alarm(CASE_SECONDS * options.scale);
		random_seed(options.seed, full_name);
		fn(row);
		exit(EXIT_SUCCESS);
	}
	CHECK_EQ(waitpid(pid, &status, 0), pid);
	report(full_name, status, now_ms() - start);
}

static void call_plain(const void *row)
{
	void (*const *fn)(void) = row;

	(*fn)();
}

void run_case(const char *name, void (*fn)(void))
{
	run_row(name, call_plain, &fn);
}

void run_table(const char *prefix, void (*fn)(const void *row), const void *rows,
	       size_t row_size, size_t table_size)
{
	char name[96];

	for (const void *row = rows; row < rows + table_size; row += row_size) {
		snprintf(name, sizeof(name), "%s/%s", prefix, row_name(row));
		run_row(name, fn, row);
	}
}

static noreturn void show_help(void)
{
	fputs("usage: rxe-conformance [OPTION]... GLOB...\n"
	      "Runs the cases whose names match; !GLOB leaves cases out.\n"
	      "  -a DEVICE   the device that makes requests\n"
	      "  -b DEVICE   the device that answers (default: the same)\n"
	      "  -c ADDRESS  let the server at ADDRESS answer (data and model cases)\n"
	      "  -S ADDRESS  be that server, with the device of -a\n"
	      "  -p DEVICE   the device that faces the scripted peer\n"
	      "  -i NETDEV   the peer's end of that device's veth pair\n"
	      "  -f DIR      a file system that cases may freeze\n"
	      "  -d DEVICE   a DAX device that cases may overwrite\n"
	      "  -6          use IPv6 GIDs\n"
	      "  -B          no batches on the packet socket, which Linux 6.1 refuses\n"
	      "  -F          leave out FLUSH, which Linux 6.1 lacks\n"
	      "  -N          no fences, which stop mainline's requester once it sends again\n"
	      "  -s SEED     seed of the generators (default: the clock)\n"
	      "  -x FACTOR   let the generators do FACTOR times the work\n"
	      "  -t EXPONENT QPs time out after 4.096 us << EXPONENT (default: 14)\n"
	      "  -w SECONDS  how long to wait for anything (default: 60)\n"
	      "  -P SECONDS  the clock counts instructions, and a teardown may take this long\n"
	      "  -l          list the cases instead\n", stderr);
	exit(2);
}

int main(int argc, char **argv)
{
	const char *listen_address = NULL;
	int option;

	options.seed = time(NULL);
	while ((option = getopt(argc, argv, "a:b:c:S:p:i:f:d:6BFNs:x:t:w:P:l")) != -1) {
		switch (option) {
		case 'a':
			options.near_device = optarg;
			break;
		case 'b':
			options.far_device = optarg;
			break;
		case 'c':
			options.server = optarg;
			break;
		case 'S':
			listen_address = optarg;
			break;
		case 'p':
			options.peer_device = optarg;
			break;
		case 'i':
			options.peer_netdev = optarg;
			break;
		case 'f':
			options.scratch = optarg;
			break;
		case 'd':
			options.dax = optarg;
			break;
		case '6':
			options.ipv6 = true;
			break;
		case 'B':
			options.no_batches = true;
			break;
		case 'F':
			options.no_flush = true;
			break;
		case 'N':
			options.no_fences = true;
			break;
		case 's':
			options.seed = strtoull(optarg, NULL, 0);
			break;
		case 'x':
			options.scale = MAX(atoi(optarg), 1);
			break;
		case 't':
			options.timeout = atoi(optarg);
			break;
		case 'w':
			options.patience = atoi(optarg);
			break;
		case 'P':
			options.prompt = atoi(optarg);
			break;
		case 'l':
			list_only = true;
			break;
		default:
			show_help();
		}
	}
	globs = argv + optind;
	glob_matched = calloc(argc, sizeof(*glob_matched));
	CHECK(glob_matched);
	if (!*globs && !listen_address)
		show_help();
	if (!options.far_device)
		options.far_device = options.near_device;

	setvbuf(stdout, NULL, _IOLBF, 0);
	if (!list_only) {
		pattern_init();
		devices_init();
		if (listen_address)
			far_serve(listen_address);
		note("seed %llu", options.seed);
	}
	for (const struct suite *suite = suites; suite->name; suite++) {
		current_suite = suite->name;
		suite->run();
	}
	if (list_only)
		return !all_globs_matched();
	printf("1..%u\n", cases);
	return !all_globs_matched() || failures || !cases;
}
