// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <regex.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <time.h>

#include "system.h"

#define TRACING		"/sys/kernel/tracing/"

/* All that a file has given so far */
struct stream {
	int fd;
	char *bytes;
	size_t len;
};

struct override {
	const char *path;
	const char *old_content;
	pid_t owner;
};

char *text(const char *fmt, ...)
{
	va_list args;
	char *result;

	va_start(args, fmt);
	CHECK(vasprintf(&result, fmt, args) >= 0);
	va_end(args);
	return result;
}

static char *stream_read(struct stream *stream)
{
	const size_t chunk = 8 * KIB;
	ssize_t len;

	do {
		stream->bytes = realloc(stream->bytes, stream->len + chunk + 1);
		CHECK(stream->bytes);
		len = read(stream->fd, stream->bytes + stream->len, chunk);
		stream->len += MAX(len, 0);
	} while (len > 0);
	stream->bytes[stream->len] = 0;
	return stream->bytes;
}

static int open_file(const char *path, int flags)
{
	int fd = open(path, flags);

	if (fd < 0)
		FAIL("cannot open %s: %m", path);
	return fd;
}

static char *read_and_close(int fd)
{
	struct stream stream = { fd };

	stream_read(&stream);
	close(fd);
	if (stream.len && stream.bytes[stream.len - 1] == '\n')
		stream.bytes[stream.len - 1] = 0;
	return stream.bytes;
}

char *read_file(const char *path_fmt, ...)
{
	char path[PATH_MAX];
	va_list args;

	va_start(args, path_fmt);
	vsnprintf(path, sizeof(path), path_fmt, args);
	va_end(args);
	return read_and_close(open_file(path, O_RDONLY));
}

void write_file(const char *path, const char *content)
{
	int fd = open_file(path, O_WRONLY | O_TRUNC);

	while (*content) {
		ssize_t len = write(fd, content, strlen(content));

		if (len <= 0)
			FAIL("cannot write \"%s\" to %s: %m", content, path);
		content += len;
	}
	close(fd);
}

static void restore_file(int status, void *data)
{
	struct override *override = data;

	if (override->owner == getpid())
		write_file(override->path, override->old_content);
}

static void write_at_exit(const char *path, const char *content)
{
	struct override *override = malloc(sizeof(*override));

	CHECK(override);
	*override = (struct override){ path, content, getpid() };
	CHECK(!on_exit(restore_file, override));
}

void override_file(const char *path, const char *content)
{
	write_at_exit(path, read_file("%s", path));
	write_file(path, content);
}

char *run_argv(const char *const *argv)
{
	int ends[2], status;
	char *output;
	pid_t pid;

	CHECK(!pipe2(ends, O_CLOEXEC));
	pid = fork();
	CHECK(pid >= 0);
	if (!pid) {
		dup2(ends[1], STDOUT_FILENO);
		execvp(argv[0], (char *const *)argv);
		_exit(127);
	}
	close(ends[1]);
	output = read_and_close(ends[0]);
	CHECK_EQ(waitpid(pid, &status, 0), pid);
	if (status)
		FAIL("%s %s ended with status %#x", argv[0], argv[1], status);
	return output;
}

void stay_on_cpu(int cpu)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	CHECK(!sched_setaffinity(0, sizeof(cpus), &cpus));
}

char *device_file(const char *device, const char *name)
{
	return text("/sys/class/infiniband/%s/%s", device, name);
}

char *device_netdev(const char *device)
{
	return read_file("%s", device_file(device, "parent"));
}

static long current_tick(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return now.tv_nsec;
}

u64 counter(const char *device, const char *name)
{
	long tick = current_tick();

	/* The core keeps a copy for 10 ms, and even with no lifespan until the next tick. */
	write_file(device_file(device, "ports/1/hw_counters/lifespan"), "0");
	WAIT_UNTIL(current_tick() != tick);
	return strtoull(read_file("%s/%s", device_file(device, "ports/1/hw_counters"), name),
			NULL, 10);
}

char *qp_resource(const char *device, u32 qpn)
{
	return COMMAND("rdma", "-dd", "resource", "show", "qp", "link", text("%s/1", device),
		       "lqpn", text("%u", qpn));
}

u64 number_after(const char *haystack, const char *label)
{
	const char *found = strstr(haystack, label);

	if (!found)
		FAIL("no \"%s\" in: %s", label, haystack);
	return strtoull(found + strlen(label), NULL, 0);
}

u64 meminfo_kib(const char *label)
{
	write_file("/proc/sys/vm/stat_refresh", "1");
	return number_after(read_file("/proc/meminfo"), label);
}

u64 slab_bytes(void)
{
	char *line, *caches = read_file("/proc/slabinfo");
	u64 sum = 0, objects, size;

	while ((line = strsep(&caches, "\n")))
		if (sscanf(line, "%*s %llu %*u %llu", &objects, &size) == 2)
			sum += objects * size;
	return sum;
}

const char *kernel_log(void)
{
	static struct stream log;

	if (!log.fd) {
		log.fd = open_file("/dev/kmsg", O_RDONLY | O_NONBLOCK);
		lseek(log.fd, 0, SEEK_END);
	}
	return stream_read(&log);
}

void trace_start(const char *events)
{
	write_file(TRACING "trace", "");
	write_at_exit(TRACING "set_event", "");
	write_file(TRACING "set_event", events);
}

const char *trace_so_far(void)
{
	static struct stream trace;

	if (!trace.fd)
		trace.fd = open_file(TRACING "trace_pipe", O_RDONLY | O_NONBLOCK);
	return stream_read(&trace);
}

u32 count_lines(const char *lines, const char *regex)
{
	regmatch_t match;
	regex_t compiled;
	u32 count = 0;

	CHECK(!regcomp(&compiled, regex, REG_EXTENDED | REG_NEWLINE));
	for (; *lines && !regexec(&compiled, lines, 1, &match, 0); count++) {
		lines = strchrnul(lines + match.rm_so, '\n');
		lines += !!*lines;
	}
	regfree(&compiled);
	return count;
}

void await_line_at(const char *where, const char *(*source)(void), const char *regex)
{
	u64 since = now_ms();

	while (!count_lines(source(), regex)) {
		if (now_ms() - since > PATIENCE_MS) {
			note("%s", source());
			fail_at(where, "no line matches /%s/", regex);
		}
		usleep(5000);
	}
}
