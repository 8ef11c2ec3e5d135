# SPDX-License-Identifier: GPL-2.0-only
#
# The simulator, from the driver's own sources. $(O)/sim has ASan and UBSan; $(O)/sim-fast has
# neither. DRIVER may name another copy of the driver.

O ?= ../../../build/sim
DRIVER ?= ../../../drivers/infiniband/sw/rxe
CFLAGS := -O2 -g -Wall -Werror -Wno-maybe-uninitialized -fno-strict-aliasing -D_GNU_SOURCE \
	-I$(O)/stubs -I$(DRIVER) -include kernel.h -include rdma.h
# The transport refers to these too, but no simulated QP reaches them.
unreached := fast_address group_next key_bind key_register path_init ring_copy tx_choose_link \
	uc_service ud_service
LDFLAGS := $(unreached:%=-Wl,--defsym=rxe_%=unreached) -lm
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all

driver := counters log reason memory/cursor memory/payload queue/cq queue/rq wire/packet \
	$(addprefix transport/,dispatch execute half held qp recv_queue reliable_recv \
	reliable_send run send_queue wqe) \
	$(patsubst $(DRIVER)/%.c,%,$(wildcard $(DRIVER)/transport/rc/*.c))
objects := $(patsubst %.c,%.o,$(wildcard *.c)) $(driver:%=%.o)
vpath %.c $(DRIVER)

# kernel.h and rdma.h stand in for the kernel's headers, and for those of the udp link.
stubs := $(addprefix $(O)/stubs/,link/address.h link/udp/udp.h wire/icrc.h \
	$(filter-out linux/types.h rdma/rdma_user_rxe.h, \
	$(sort $(shell grep -rhoP --include='*.[ch]' '^.include <\K[^>]*' $(DRIVER)))))

all: $(O)/sim

$(stubs):
	@mkdir -p $(@D) && touch $@

$(O)/checked/%.o: %.c Makefile | $(stubs)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(SANITIZE) -MMD -MP -c -o $@ $<

$(O)/fast/%.o: %.c Makefile | $(stubs)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -MMD -MP -c -o $@ $<

$(O)/sim: $(addprefix $(O)/checked/,$(objects))
	$(CC) $(SANITIZE) -o $@ $^ $(LDFLAGS)

$(O)/sim-fast: $(addprefix $(O)/fast/,$(objects))
	$(CC) -o $@ $^ $(LDFLAGS)

-include $(foreach kind,checked fast,$(objects:%.o=$(O)/$(kind)/%.d))

.PHONY: all
