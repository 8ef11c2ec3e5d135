/* SPDX-License-Identifier: GPL-2.0-only */
#include "../../../assign_str.h"
#include_next <trace/events/rnbd_srv.h>
