// SPDX-License-Identifier: GPL-2.0-only
/*
 * The harness's hands inside a guest: runs processes and reads and writes files
 * on request. Each request has a thread, so one that hangs in the kernel does
 * not stop the host from asking why. harness/channel.py is the other end.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <dirent.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum request_type {
	SPAWN, SPAWN_WITH_INPUT, INPUT, END_INPUT, KILL, READ, WRITE, LIST, ACCESS, KERNEL_LOG
};

/* DONE ends every request; its value is an exit status or a negative errno. */
enum reply_type { DONE, STARTED, STDOUT, STDERR };

struct header {
	uint32_t type;
	uint32_t id;
	int32_t value;
	uint32_t length;
};

struct request {
	struct header header;
	char data[];	/* followed by a NUL */
};

#define CHUNK 32768
#define PORT 3		/* init has opened the serial port to the host */

static pthread_mutex_t reply_lock = PTHREAD_MUTEX_INITIALIZER;
static int kernel_log;

static int write_all(int fd, const void *data, size_t length)
{
	while (length) {
		ssize_t done = write(fd, data, length);

		if (done <= 0)
			return done ? -errno : -EIO;
		data += done;
		length -= done;
	}
	return 0;
}

static void receive(void *data, size_t length)
{
	while (length) {
		ssize_t done = read(PORT, data, length);

		if (done <= 0)
			errx(1, "the host has gone");
		data += done;
		length -= done;
	}
}

static void reply(const struct request *request, enum reply_type type, int value,
		  const void *data, size_t length)
{
	struct header header = { type, request->header.id, value, length };

	pthread_mutex_lock(&reply_lock);
	if (write_all(PORT, &header, sizeof(header)) || write_all(PORT, data, length))
		errx(1, "the host has gone");
	pthread_mutex_unlock(&reply_lock);
}

/* Returns the length of the chunk passed on, or a negative errno. */
static int forward(const struct request *request, enum reply_type type, int fd)
{
	char chunk[CHUNK];
	ssize_t length = read(fd, chunk, sizeof(chunk));

	if (length < 0)
		return -errno;
	if (length)
		reply(request, type, 0, chunk, length);
	return length;
}

static int forward_all(const struct request *request, enum reply_type type, int fd)
{
	int result;

	do {
		result = forward(request, type, fd);
	} while (result > 0);
	return result;
}

static int start_process(struct request *request, int in, int out, int error, pid_t *pid)
{
	char *end = request->data + request->header.length;
	char **argv = calloc(request->header.length + 1, sizeof(*argv));
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t signals;
	int count = 0;
	int result;

	if (!argv)
		return -ENOMEM;
	for (char *word = request->data; word < end; word += strlen(word) + 1)
		argv[count++] = word;

	sigfillset(&signals);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigdefault(&attributes, &signals);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
	posix_spawn_file_actions_init(&files);
	if (request->header.type == SPAWN_WITH_INPUT)
		posix_spawn_file_actions_adddup2(&files, in, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&files, out, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&files, error, STDERR_FILENO);
	result = posix_spawnp(pid, argv[0], &files, &attributes, argv, environ);
	posix_spawn_file_actions_destroy(&files);
	free(argv);
	return -result;
}

/* Pass on output until the process exits. Its children may hold the pipes longer. */
static int follow_process(const struct request *request, pid_t pid, int out, int error)
{
	struct pollfd fds[] = {
		{ .fd = out, .events = POLLIN },
		{ .fd = error, .events = POLLIN },
		{ .fd = syscall(SYS_pidfd_open, pid, 0), .events = POLLIN },
	};
	int status;

	if (fds[2].fd < 0)
		err(1, "pidfd_open");
	fcntl(out, F_SETFL, O_NONBLOCK);
	fcntl(error, F_SETFL, O_NONBLOCK);
	while (!fds[2].revents) {
		poll(fds, 3, -1);
		for (int i = 0; i < 2; i++)
			if (fds[i].revents && !forward_all(request, STDOUT + i, fds[i].fd))
				fds[i].fd = -1;
	}
	forward_all(request, STDOUT, out);
	forward_all(request, STDERR, error);
	close(fds[2].fd);
	waitpid(pid, &status, 0);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static int spawn(struct request *request)
{
	int in[2], out[2], error[2];
	int result;
	pid_t pid;

	if (pipe2(in, O_CLOEXEC) || pipe2(out, O_CLOEXEC) || pipe2(error, O_CLOEXEC))
		err(1, "pipe");
	result = start_process(request, in[0], out[1], error[1], &pid);
	close(in[0]);
	close(out[1]);
	close(error[1]);
	if (!result) {
		reply(request, STARTED, pid, &in[1], sizeof(in[1]));
		result = follow_process(request, pid, out[0], error[0]);
	}
	close(in[1]);
	close(out[0]);
	close(error[0]);
	return result;
}

static int read_file(const struct request *request)
{
	int fd = open(request->data, O_RDONLY | O_CLOEXEC);
	int result;

	if (fd < 0)
		return -errno;
	result = forward_all(request, STDOUT, fd);
	close(fd);
	return result;
}

static int write_file(const struct request *request)
{
	int fd = open(request->data, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
	size_t skip = strlen(request->data) + 1;
	int result;

	if (fd < 0)
		return -errno;
	result = write_all(fd, request->data + skip, request->header.length - skip);
	close(fd);
	return result;
}

static int list_directory(const struct request *request)
{
	DIR *directory = opendir(request->data);
	struct dirent *entry;

	if (!directory)
		return -errno;
	while ((entry = readdir(directory)))
		reply(request, STDOUT, 0, entry->d_name, strlen(entry->d_name) + 1);
	closedir(directory);
	return 0;
}

/* Fails with EPIPE if records were overwritten before they were read. */
static int read_kernel_log(const struct request *request)
{
	int result = forward_all(request, STDOUT, kernel_log);

	return result == -EAGAIN ? 0 : result;
}

static int execute(struct request *request)
{
	const struct header *header = &request->header;

	switch (header->type) {
	case SPAWN:
	case SPAWN_WITH_INPUT:
		return spawn(request);
	case INPUT:
		return write_all(header->value, request->data, header->length);
	case END_INPUT:
		/* This closes the pipe, and leaves spawn() a descriptor to close. */
		return dup3(STDIN_FILENO, header->value, O_CLOEXEC) < 0 ? -errno : 0;
	case KILL:
		return kill(header->value, atoi(request->data)) ? -errno : 0;
	case READ:
		return read_file(request);
	case WRITE:
		return write_file(request);
	case LIST:
		return list_directory(request);
	case ACCESS:
		return access(request->data, F_OK) ? -errno : 0;
	case KERNEL_LOG:
		return read_kernel_log(request);
	}
	return -EINVAL;
}

static void *serve(void *request)
{
	reply(request, DONE, execute(request), NULL, 0);
	free(request);
	return NULL;
}

int main(void)
{
	pthread_attr_t attributes;

	if (fcntl(PORT, F_SETFD, FD_CLOEXEC))
		err(1, "the port");
	kernel_log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (kernel_log < 0)
		err(1, "/dev/kmsg");
	signal(SIGPIPE, SIG_IGN);
	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, 8 * CHUNK);

	while (true) {
		struct request *request;
		struct header header;
		pthread_t thread;

		receive(&header, sizeof(header));
		request = calloc(1, sizeof(*request) + header.length + 1);
		if (!request)
			err(1, "request");
		request->header = header;
		receive(request->data, header.length);
		errno = pthread_create(&thread, &attributes, serve, request);
		if (errno)
			err(1, "thread");
	}
}
