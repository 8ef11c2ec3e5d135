// SPDX-License-Identifier: GPL-2.0-only
/*
 * A QEMU plugin that writes how many nanoseconds of CPU time QEMU used between the marks of a
 * load generator. It adds no work to the code between the marks.
 */
#include <stdio.h>
#include <time.h>

#include "plugin.h"

static uint64_t start_ns;
static char *path;

/* All threads count, because the main thread emulates a part of each network card. */
static uint64_t cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
	return now.tv_sec * 1000 * NS_PER_MS + now.tv_nsec;
}

static void begin(unsigned int cpu, void *unused)
{
	start_ns = cpu_ns();
}

static void end(unsigned int cpu, void *unused)
{
	uint64_t used = cpu_ns() - start_ns;
	FILE *file = fopen(path, "w");

	if (!file) {
		perror(path);
		return;
	}
	fprintf(file, "%lu\n", used);
	fclose(file);
}

static void translate(uint64_t id, struct qemu_plugin_tb *tb)
{
	watch_marks(tb, begin, end);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
	path = output_path(argc, argv);
	qemu_plugin_register_vcpu_tb_trans_cb(id, translate);
	return path ? 0 : -1;
}
