# SPDX-License-Identifier: GPL-2.0-only
#
# The simulator, from the driver's own protocol sources. $(O)/sim has ASan and UBSan;
# $(O)/sim-fast has neither. RC may name another copy of transport/rc's sources.

O ?= ../../../build/sim
DRIVER := ../../../drivers/infiniband/sw/rxe
RC ?= $(DRIVER)/transport/rc
CFLAGS := -O2 -g -Wall -Wextra -Werror -D_GNU_SOURCE -I$(DRIVER) -I$(O)/include -include kernel.h \
	-Wno-sign-compare -Wno-unused-parameter -Wno-missing-field-initializers
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all

# kernel.h stands in for all of these. The core may include no others.
stubs := $(addprefix $(O)/include/,rdma/ib_pack.h $(addprefix linux/,bitops.h bits.h limits.h \
	list.h math64.h minmax.h time64.h types.h))
headers := $(stubs) $(wildcard *.h $(DRIVER)/transport/rc/*.h $(DRIVER)/wire/*.h)
objects := $(notdir $(patsubst %.c,%.o,$(wildcard *.c $(RC)/*.c)))
vpath %.c $(RC)

all: $(O)/sim

$(stubs):
	@mkdir -p $(@D) && touch $@

$(O)/checked/%.o: %.c $(headers)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(SANITIZE) -c -o $@ $<

$(O)/fast/%.o: %.c $(headers)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -c -o $@ $<

$(O)/sim: $(addprefix $(O)/checked/,$(objects))
	$(CC) $(SANITIZE) -o $@ $^

$(O)/sim-fast: $(addprefix $(O)/fast/,$(objects))
	$(CC) -o $@ $^

.PHONY: all
