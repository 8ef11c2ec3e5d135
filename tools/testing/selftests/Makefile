# SPDX-License-Identifier: GPL-2.0-only
#
# The programs that guests run. Each AREA/NAME.c becomes $(O)/bin/NAME, linked
# with AREA/lib/*.c and lib/*.c. The harness runs this file.

O ?= ../../../build
CFLAGS := -O2 -g -Wall -Wextra -Werror -D_GNU_SOURCE -MMD -MP
LDLIBS := -libverbs -lrdmacm -lpthread

vpath %.c . ..
programs := $(filter-out lib/%,$(wildcard */*.c)) $(patsubst ../%,%,$(wildcard ../bench/*.c))
library = $(patsubst %.c,$(O)/obj/%.o,$(wildcard $(dir $(1))lib/*.c lib/*.c))

all: $(O)/agent $(addprefix $(O)/bin/,$(notdir $(programs:.c=)))

$(O)/agent: ../guest/agent.c
	$(CC) $(filter-out -M%,$(CFLAGS)) -static -s -o $@ $< -lpthread

$(O)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -I$(firstword $(subst /, ,$*))/lib -Ilib -c -o $@ $<

define program
$(O)/bin/$(notdir $(1:.c=)): $(O)/obj/$(1:.c=.o) $(call library,$(1))
	@mkdir -p $$(@D)
	$$(CC) -o $$@ $$^ $$(LDLIBS)
endef
$(foreach source,$(programs),$(eval $(call program,$(source))))

-include $(wildcard $(O)/obj/*/*.d $(O)/obj/*/lib/*.d)
.PHONY: all
