// SPDX-License-Identifier: GPL-2.0-only
/*
 * A QEMU plugin that counts the instructions executed at each address between the marks of a
 * load generator. It writes them as lines of "ADDRESS COUNT".
 */
#include <stdio.h>
#include <stdlib.h>

#include "plugin.h"

struct block {
	struct block *next;
	uint64_t address;
	uint64_t instructions;
	uint64_t runs;
};

static struct block *blocks;
static char *path;

static void count(unsigned int cpu, void *data)
{
	((struct block *)data)->runs++;
}

static void begin(unsigned int cpu, void *unused)
{
	for (struct block *block = blocks; block; block = block->next)
		block->runs = 0;
}

static void end(unsigned int cpu, void *unused)
{
	FILE *file = fopen(path, "w");

	if (!file) {
		perror(path);
		return;
	}
	for (struct block *block = blocks; block; block = block->next)
		if (block->runs)
			fprintf(file, "%lx %lu\n", block->address,
				block->runs * block->instructions);
	fclose(file);
}

static void translate(uint64_t id, struct qemu_plugin_tb *tb)
{
	struct block *block = malloc(sizeof(*block));

	if (!block)
		abort();
	*block = (struct block) { blocks, qemu_plugin_tb_vaddr(tb), qemu_plugin_tb_n_insns(tb) };
	blocks = block;
	qemu_plugin_register_vcpu_tb_exec_cb(tb, count, 0, block);
	watch_marks(tb, begin, end);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
	path = output_path(argc, argv);
	qemu_plugin_register_vcpu_tb_trans_cb(id, translate);
	return path ? 0 : -1;
}
