// SPDX-License-Identifier: GPL-2.0-only
/*
 * A QEMU plugin that counts the instructions run at each address, between the
 * marks of a load generator, and writes "ADDRESS COUNT" lines to the file out=PATH.
 * For one emulated CPU.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../lib/measure.h"

/* QEMU's plugin interface, version 4. Debian does not ship its header. */
struct qemu_plugin_tb;
struct qemu_plugin_insn;

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id,
					   void (*callback)(uint64_t, struct qemu_plugin_tb *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_plugin_tb *tb,
					  void (*callback)(unsigned int, void *), int flags,
					  void *data);
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *tb);
uint64_t qemu_plugin_tb_vaddr(const struct qemu_plugin_tb *tb);
struct qemu_plugin_insn *qemu_plugin_tb_get_insn(const struct qemu_plugin_tb *tb, size_t index);
size_t qemu_plugin_insn_data(const struct qemu_plugin_insn *insn, void *data, size_t size);

const int qemu_plugin_version = 4;

#define MOV_TO_EAX 0xb8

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

	for (size_t i = 0; i < block->instructions; i++) {
		unsigned char code[5] = {};
		uint32_t mark;

		qemu_plugin_insn_data(qemu_plugin_tb_get_insn(tb, i), code, sizeof(code));
		memcpy(&mark, code + 1, sizeof(mark));
		if (code[0] == MOV_TO_EAX && (mark == PROFILE_BEGIN || mark == PROFILE_END))
			qemu_plugin_register_vcpu_tb_exec_cb(tb, mark == PROFILE_END ? end : begin,
							     0, NULL);
	}
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
	if (argc != 1 || strncmp(argv[0], "out=", 4))
		return -1;
	path = strdup(argv[0] + 4);
	qemu_plugin_register_vcpu_tb_trans_cb(id, translate);
	return 0;
}
