# SPDX-License-Identifier: GPL-2.0-only
#
# The external build. Kconfig does not run here, so this file makes the
# choices that it would make in a kernel tree.

lacking = $(strip $(foreach option,$(addprefix CONFIG_,$(1)),$(if $($(option)),,$(option))))

# "make clean" reads no configuration.
ifdef CONFIG_MODULES
provider_lacks := $(call lacking,INET NETDEVICES INFINIBAND INFINIBAND_VIRT_DMA NET_UDP_TUNNEL \
				 CRC32)
storage_lacks := $(call lacking,INFINIBAND_ADDR_TRANS BLOCK)
endif
ifneq ($(provider_lacks),)
$(error rdma_rxe needs a kernel with $(provider_lacks))
endif

export CONFIG_RDMA_RXE := m
export CONFIG_INFINIBAND_RTRS := m
export CONFIG_INFINIBAND_RTRS_CLIENT := m
export CONFIG_INFINIBAND_RTRS_SERVER := m
export CONFIG_BLK_DEV_RNBD_CLIENT := m
export CONFIG_BLK_DEV_RNBD_SERVER := m

ifneq ($(DIAG),0)
export CONFIG_RDMA_RXE_DIAG := y
subdir-ccflags-y += -DCONFIG_RDMA_RXE_DIAG
endif

ifdef CONFIG_KUNIT
export CONFIG_RDMA_RXE_KUNIT_TEST := m
export CONFIG_INFINIBAND_RTRS_KUNIT_TEST := m
export CONFIG_BLK_DEV_RNBD_KUNIT_TEST := m
endif

subdir-ccflags-y += -I$(src)/scripts/compat/wrappers -I$(src)/include
subdir-ccflags-y += -idirafter $(src)/scripts/compat/include
subdir-ccflags-y += -include $(obj)/probes.h
# guard() declares a variable after statements, which older kernels warn about.
subdir-ccflags-y += -Wno-declaration-after-statement
# Only RNBD needs the block layer's part of the compatibility header.
$(obj)/drivers/block/rnbd: private KBUILD_CFLAGS += -DRXE_SUITE_BLOCK

# No header shows an option that is off. This one exists only for real-time kernels.
ifneq ($(shell grep -s 'CONFIG_PREEMPT_RT_NEEDS_BH_LOCK is not set' $(objtree)/.config),)
probe-flags := -DRXE_RT_WITHOUT_BH_LOCK
endif

obj-m += drivers/infiniband/sw/rxe/
ifneq ($(storage_lacks),)
$(info RTRS and RNBD are left out: they need a kernel with $(storage_lacks))
else ifneq ($(PROVIDER_ONLY),1)
obj-m += drivers/infiniband/ulp/rtrs/
obj-m += drivers/block/rnbd/
endif

# How this kernel differs from 6.12; see scripts/compat/rxe_suite_compat.h.
quiet_cmd_probe = PROBE   $@
      cmd_probe = $(CONFIG_SHELL) $(src)/scripts/compat/probe.sh $< $(CC) $(NOSTDINC_FLAGS) \
		  $(LINUXINCLUDE) $(KBUILD_CPPFLAGS) $(KBUILD_CFLAGS) -DMODULE $(probe-flags) \
		  -idirafter $(src)/scripts/compat/include -DKBUILD_MODNAME='"probes"' >$@

targets += probes.h
$(obj)/probes.h: $(src)/scripts/compat/probes.c $(src)/scripts/compat/probe.sh \
		 $(objtree)/include/generated/utsrelease.h FORCE
	$(call if_changed,probe)

$(addprefix $(obj)/,$(obj-m:/=)): $(obj)/probes.h
