# SPDX-License-Identifier: GPL-2.0-only
#
# The driver's ICRC as two host programs in O: icrc-bench and icrc-test.
# KERNEL_SOURCE is Linux 6.12, whose own CRC and memcpy() are linked in.

top := $(abspath ../../..)
driver := drivers/infiniband/sw/rxe
O ?= $(top)/build/native
KERNEL_SOURCE ?= $(shell $(top)/scripts/lab/prepare.sh source)
linux := $(KERNEL_SOURCE)
# The commit whose ICRC has tables, and sums through the crypto API.
tables := fa6dd06

CC := $(CROSS_COMPILE)gcc
arch := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
# kernel.h and macros.S stand in for these, which are empty files here.
stubs := $(addprefix $(O)/include/, crypto/hash.h generated/autoconf.h kunit/test.h \
	kunit/visibility.h rdma/ib_pack.h \
	$(addprefix asm/, alternative.h assembler.h cpufeature.h cpufeatures.h simd.h) \
	$(addprefix linux/, bitops.h bits.h cache.h cfi_types.h crc32.h export.h hex.h init.h \
		kasan-checks.h linkage.h log2.h module.h processor.h random.h string.h uio.h \
		unaligned.h))
headers := $(stubs) $(O)/include/linux/crc32poly.h Makefile \
	$(wildcard *.[hS] $(top)/$(driver)/wire/*.h)

includes := -I$(O)/include -I$(O) -I$(top)/$(driver)
CFLAGS := -O2 -g -std=gnu11 -Wall -Werror -Wno-pointer-sign -fno-strict-aliasing -fno-pie \
	-D_GNU_SOURCE $(includes) -include kernel.h
ASFLAGS := -Wa,--noexecstack $(includes) -include macros.S
LDFLAGS := -no-pie $(if $(CROSS_COMPILE),-static)

# As in the kernel, the compiler keeps to general registers.
as_kernel_x86_64 := -mgeneral-regs-only
as_kernel_aarch64 := -mgeneral-regs-only
objects_x86_64 := crc_x86.o linux-memcpy_64.o linux-memcpy_orig.o linux-crc32-pclmul_asm.o
objects_aarch64 := linux-arm64-crc32.o
common := $(addprefix $(O)/, crc.o icrc.o kernel.o linux-crc32.o $(objects_$(arch)))

ifeq ($(arch),x86_64)
ASFLAGS += $(if $(shell grep -m1 -ow fsrm /proc/cpuinfo),-DHAS_FSRM)
endif
ifndef CROSS_COMPILE
CFLAGS += -DHAS_LIBRARIES
libraries := -lisal -ldeflate
endif

all: $(O)/icrc-test $(if $(objects_$(arch)),$(O)/icrc-bench)

$(O)/icrc-bench: $(common) $(addprefix $(O)/, bench.o clock.o contenders.o tables.o)
	$(CC) $(LDFLAGS) -o $@ $^ $(libraries)

$(O)/icrc-test: $(common) $(O)/icrc_test.o $(O)/kunit.o
	$(CC) $(LDFLAGS) -o $@ $^

$(O)/%.o: %.c $(headers)
	$(CC) $(CFLAGS) -c -o $@ $<

$(O)/%.o: $(top)/$(driver)/wire/%.c $(headers)
	$(CC) $(CFLAGS) $(as_kernel_$(arch)) -c -o $@ $<

$(O)/%.o: $(top)/$(driver)/wire/%.S $(headers)
	$(CC) $(ASFLAGS) -c -o $@ $<

$(O)/icrc_test.o: $(top)/$(driver)/tests/icrc_test.c $(headers)
	$(CC) $(CFLAGS) -include kunit.h -c -o $@ $<

$(O)/tables.o: CFLAGS += $(as_kernel_$(arch))
$(O)/tables.o: $(O)/tables/icrc.c

$(O)/tables/icrc.c:
	mkdir -p $(@D)/wire
	git -C $(top) show $(tables):$(driver)/wire/icrc.h >$(@D)/wire/icrc.h
	git -C $(top) show $(tables):$(driver)/wire/icrc.c >$@

$(O)/linux-crc32.o: $(linux)/lib/crc32.c $(O)/crc32table.h $(headers)
	$(CC) $(CFLAGS) $(as_kernel_$(arch)) -w -DLINUX_CRC32 -c -o $@ $<

$(O)/crc32table.h: $(linux)/lib/gen_crc32table.c $(stubs)
	gcc -iquote $(O)/include -DCONFIG_CRC32_SLICEBY8 -o $(O)/gen $<
	$(O)/gen >$@

$(O)/linux-%.o: $(linux)/arch/x86/lib/%.S $(headers)
	$(CC) $(ASFLAGS) -c -o $@ $<

$(O)/linux-memcpy_orig.o: $(linux)/arch/x86/lib/memcpy_64.S $(headers)
	$(CC) $(ASFLAGS) -UHAS_FSRM -D__memcpy=memcpy_without_fsrm -c -o $@ $<

$(O)/linux-%.o: $(linux)/arch/x86/crypto/%.S $(headers)
	$(CC) $(ASFLAGS) -c -o $@ $<

$(O)/linux-arm64-%.o: $(linux)/arch/arm64/lib/%.S $(headers)
	$(CC) $(ASFLAGS) -c -o $@ $<

$(O)/include/linux/crc32poly.h: $(linux)/include/linux/crc32poly.h
	install -D -m 644 $< $@

$(stubs):
	install -D -m 644 /dev/null $@

.DELETE_ON_ERROR:
.PHONY: all
