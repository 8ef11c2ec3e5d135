/* SPDX-License-Identifier: GPL-2.0-only */
/* The version of rdma_rxe, RTRS and RNBD. Tools use its suffix to tell them from mainline's. */
#ifndef RDMA_RXE_SUITE_H
#define RDMA_RXE_SUITE_H

#define RXE_SUITE_VERSION "1.2.0-rxe-suite"

#endif /* RDMA_RXE_SUITE_H */
