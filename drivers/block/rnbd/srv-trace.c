// SPDX-License-Identifier: GPL-2.0-only
/*
 * Instantiates the server's tracepoints. This is a file of its own so that every layer
 * can use them.
 */

#include "srv.h"

#define CREATE_TRACE_POINTS
#include <trace/events/rnbd_srv.h>
