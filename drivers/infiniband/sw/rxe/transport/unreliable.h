/* SPDX-License-Identifier: GPL-2.0-only */
/* The unreliable services, UC and UD. */
#ifndef RXE_TRANSPORT_UNRELIABLE_H
#define RXE_TRANSPORT_UNRELIABLE_H

#include "transport/qp.h"

extern const struct rxe_service rxe_uc_service;
extern const struct rxe_service rxe_ud_service;

#endif /* RXE_TRANSPORT_UNRELIABLE_H */
