/* SPDX-License-Identifier: GPL-2.0-only */
/* What the QEMU plugins share. Each takes one argument, out=PATH, and needs a one-CPU guest. */
#ifndef BENCH_PLUGIN_H
#define BENCH_PLUGIN_H

#include <string.h>

#include "../lib/measure.h"

/* This is version 4 of QEMU's plugin interface, whose header Debian does not ship. */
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

/* Call begin or end whenever this block runs, if it contains that mark of a load generator. */
static inline void watch_marks(struct qemu_plugin_tb *tb, void (*begin)(unsigned int, void *),
			       void (*end)(unsigned int, void *))
{
	for (size_t i = 0; i < qemu_plugin_tb_n_insns(tb); i++) {
		unsigned char code[5] = {};
		uint32_t mark;

		qemu_plugin_insn_data(qemu_plugin_tb_get_insn(tb, i), code, sizeof(code));
		memcpy(&mark, code + 1, sizeof(mark));
		if (code[0] == MOV_TO_EAX && (mark == PROFILE_BEGIN || mark == PROFILE_END))
			qemu_plugin_register_vcpu_tb_exec_cb(tb, mark == PROFILE_END ? end : begin,
							     0, NULL);
	}
}

/* Returns a copy of PATH, or NULL if the arguments are wrong. */
static inline char *output_path(int argc, char **argv)
{
	return argc == 1 && !strncmp(argv[0], "out=", 4) ? strdup(argv[0] + 4) : NULL;
}

#endif
