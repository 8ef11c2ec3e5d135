# SPDX-License-Identifier: GPL-2.0-only
#
# Compiler options for parts of the debug kernel; make reads this through MAKEFILES.
# An emulator pays most for function calls, and over half of a fully checked
# kernel's are one checker looking at another. The suite's modules, and all code
# that is handed their memory, keep every check.

debug_header := -include $(dir $(lastword $(MAKEFILE_LIST)))debug.h

# These are never handed the suite's memory. lockdep sees a lock only beside the
# code that takes it, which is checked.
unsanitized := $(addsuffix /%.o, arch/x86 fs mm io_uring security net/9p net/unix \
		$(addprefix drivers/, acpi char pci pnp rtc tty virtio) \
		$(addprefix kernel/, entry events futex irq power printk)) \
	$(addprefix kernel/, context_tracking.o exit.o extable.o fork.o signal.o stacktrace.o \
		locking/lockdep.o sched/build_policy.o sched/core.o sched/fair.o \
		trace/trace_preemptirq.o) \
	lib/maple_tree.o
$(unsanitized): KASAN_SANITIZE := n
$(unsanitized): UBSAN_SANITIZE := n

# Of those directories, these are.
sanitized := $(addsuffix /%.o, $(addprefix fs/, configfs debugfs kernfs sysfs)) \
	fs/file_table.o $(addprefix mm/, gup.o hmm.o mempool.o mmu_notifier.o usercopy.o util.o)
$(sanitized): KASAN_SANITIZE := y
$(sanitized): UBSAN_SANITIZE := y

checkers := $(addprefix kernel/, context_tracking.o locking/lockdep.o locking/spinlock_debug.o \
		rcu/tree.o rcu/update.o trace/trace_preemptirq.o) \
	lib/debugobjects.o mm/kasan/common.o mm/kasan/quarantine.o mm/kmemleak.o
$(checkers): KBUILD_CFLAGS += $(debug_header)

# With lockdep, even a tracepoint that is off asks RCU whether it could fire.
kernel/locking/lockdep.o kernel/trace/trace_preemptirq.o: KBUILD_CFLAGS += -DNOTRACE
mm/kasan/common.o: KBUILD_CFLAGS += -DSTACK_FRAMES=12
mm/kmemleak.o: KBUILD_CFLAGS += -DNO_KASAN_CALLS
