// SPDX-License-Identifier: GPL-2.0-only
/* Linked into the driver when its KUnit tests are built: what they call directly. */
#include <kunit/visibility.h>

#include "link.h"
#include "transport/qp.h"

EXPORT_SYMBOL_IF_KUNIT(rxe_link_add);

EXPORT_SYMBOL_IF_KUNIT(rxe_opcodes);
EXPORT_SYMBOL_IF_KUNIT(rxe_packet_parse);
EXPORT_SYMBOL_IF_KUNIT(rxe_packet_build);
EXPORT_SYMBOL_IF_KUNIT(rxe_rnr_delay_us);
EXPORT_SYMBOL_IF_KUNIT(rxe_icrc_make_seed);
EXPORT_SYMBOL_IF_KUNIT(rxe_icrc);

EXPORT_SYMBOL_IF_KUNIT(rxe_ring_create);
EXPORT_SYMBOL_IF_KUNIT(rxe_ring_destroy);
EXPORT_SYMBOL_IF_KUNIT(rxe_ring_adopt);

EXPORT_SYMBOL_IF_KUNIT(rxe_cursor_seek);
EXPORT_SYMBOL_IF_KUNIT(rxe_cursor_refill);
EXPORT_SYMBOL_IF_KUNIT(rxe_cursor_release);

EXPORT_SYMBOL_IF_KUNIT(rxe_congestion_init);
EXPORT_SYMBOL_IF_KUNIT(rxe_congestion_measured);
EXPORT_SYMBOL_IF_KUNIT(rxe_congestion_acked);
EXPORT_SYMBOL_IF_KUNIT(rxe_congestion_lost);
EXPORT_SYMBOL_IF_KUNIT(rxe_congestion_marked);
EXPORT_SYMBOL_IF_KUNIT(rxe_congestion_timed_out);
