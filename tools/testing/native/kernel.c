// SPDX-License-Identifier: GPL-2.0-only
/* The FPU's part in a system call, with the instructions that it costs the kernel. */

struct task_struct current[1];

#ifdef __x86_64__
/* x87, SSE and AVX */
#define COMPONENTS	7

static u8 task_state[1024] __aligned(64);
static bool in_use;

bool may_use_simd(void)
{
	return !in_use;
}

void kernel_fpu_begin(void)
{
	assert(!in_use);
	in_use = true;
	if (!current->flags) {
		asm volatile("xsaveopt64 %0" : "+m" (task_state) : "a" (COMPONENTS), "d" (0));
		current->flags = TIF_NEED_FPU_LOAD;
	}
	__builtin_ia32_ldmxcsr(0x1f80);
}

void kernel_fpu_end(void)
{
	assert(in_use);
	in_use = false;
}
#endif

void return_to_user(void)
{
#ifdef __x86_64__
	if (current->flags == TIF_NEED_FPU_LOAD) {
		asm volatile("xrstor64 %0" : : "m" (task_state), "a" (COMPONENTS), "d" (0));
		current->flags = 0;
	}
#endif
}
