// SPDX-License-Identifier: GPL-2.0-only
/* Global variables that every layer uses. They are documented in device.h and hooks.h. */
#include "hooks.h"

DEFINE_XARRAY(rxe_devices);
struct workqueue_struct *rxe_wq __read_mostly;

#ifdef CONFIG_RDMA_RXE_DIAG
const struct rxe_hooks *rxe_hooks __ro_after_init;
DEFINE_STATIC_KEY_FALSE(rxe_faults_key);
#endif
