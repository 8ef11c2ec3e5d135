# SPDX-License-Identifier: GPL-2.0-only
#
# The programs that guests run; the harness runs this file. $(O)/bin/NAME is made
# from AREA/NAME.c, or from AREA/NAME/*.c unless that is a kernel module, and is
# linked with AREA/lib/*.c and lib/*.c. Tests build what is in AREA/extra themselves.

O ?= ../../../build/programs
CFLAGS := -O2 -Wall -Wextra -Werror -D_GNU_SOURCE \
	-Wno-sign-compare -Wno-unused-parameter -Wno-missing-field-initializers
LDLIBS := -libverbs -lrdmacm -lpthread -lz

not_programs := $(dir $(wildcard */*/Kbuild)) %/extra/ %/lib/ lib/%
programs := $(basename $(filter-out lib/%,$(wildcard */*.c))) \
	$(patsubst %/,%,$(filter-out $(not_programs),$(sort $(dir $(wildcard */*/*.c))))) \
	../bench/rdma-load ../bench/request-load $(basename $(wildcard ../bench/*.c))
sources = $(wildcard $(1).c $(1)/*.c $(dir $(1))lib/*.c lib/*.c)

all: agent $(addprefix $(O)/bin/,$(notdir $(programs)))
agent: $(O)/agent

$(O)/agent: ../guest/agent.c
	$(CC) $(CFLAGS) -static -s -o $@ $< -lpthread

$(O)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -MMD -MP -I$(firstword $(subst /, ,$*))/lib -Ilib -c -o $@ $<

define program
$(O)/bin/$(notdir $(1)): $(patsubst %.c,$(O)/obj/%.o,$(call sources,$(1)))
	@mkdir -p $$(@D)
	$$(CC) -o $$@ $$^ $$(LDLIBS)
endef
$(foreach name,$(programs),$(eval $(call program,$(name))))

-include $(wildcard $(O)/obj/*/*.d $(O)/obj/*/*/*.d $(O)/bench/*.d $(O)/bench/*/*.d)
.PHONY: all agent
